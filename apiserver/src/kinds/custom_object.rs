//! What all custom kinds have in common. What sets one apart is in its definition, and in `crate::custom`.

use kicksled_model::field_error::FieldError;
use kicksled_model::names::{dns_1035_label, path_segment};
use kicksled_model::schema::Schema;
use serde_json::Value;

use super::stored::EXTENSION;
use super::{Strategy, SubresourceStrategy, labels, metadata};
use crate::cursor::Cursor;

pub(crate) const STRATEGY: Strategy = Strategy {
    generation: Some(|new, old| !content(new).eq(content(old))),
    // Unlike a built-in kind's, this takes nothing of the metadata either.
    subresources: &[SubresourceStrategy {
        name: "status",
        take: |mut kept, sent| _ = kept.copy("status", sent),
        validate: |_, _| {},
    }],
    ..EXTENSION
};

fn content(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten().filter(|(name, _)| *name != "metadata")
}

/// What is wrong with each `x-kubernetes-embedded-resource` in a value, and perhaps with the value if it is one itself.
pub(crate) fn embedded_errors(schema: Schema<'_>, value: &Value, includes_itself: bool) -> Vec<FieldError> {
    let mut errors = Vec::new();
    schema.each_resource(value, &mut |path, resource| {
        if includes_itself || !path.is_empty() {
            let found = resource_errors(resource).into_iter().take(FieldError::MAX_REPORTED - errors.len());
            errors.extend(found.map(|error| error.within(&path)));
        }
    });
    errors
}

/// An embedded resource needs an apiVersion and a kind, but no name.
fn resource_errors(resource: &Value) -> Vec<FieldError> {
    Cursor::check(resource, any_object(), |resource| {
        let (api_version, kind) = (resource.at("apiVersion"), resource.at("kind"));
        for field in [api_version, kind] {
            field.present("").must(!field.str().is_empty(), "must be text, and not empty");
        }
        api_version.must(api_version.str().matches('/').count() < 2, "must be VERSION or GROUP/VERSION");
        kind.unless_empty().is(kind_name);
        resource.at("metadata").at("name").is(path_segment);
        resource.at("metadata").at("generateName").is(path_segment);
        resource.at("metadata").with(metadata::validate_all_but_name);
    })
}

/// The first thing that is wrong with the labels and annotations of some metadata.
pub(crate) fn label_error(metadata: &Value) -> Option<FieldError> {
    let errors = Cursor::check(metadata, any_object().field("metadata")?, |metadata| {
        metadata.at("labels").with(labels::validate);
        metadata.at("annotations").with(metadata::annotations);
    });
    errors.into_iter().next()
}

pub(super) fn kind_name(name: &str) -> Result<(), &'static str> {
    dns_1035_label(&name.to_ascii_lowercase()).map_err(|_| "must be letters, digits and dashes, from a letter on")
}

fn any_object() -> Schema<'static> {
    Schema::builtin("v1", "Secret").expect("Secrets are built in")
}
