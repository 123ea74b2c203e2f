//! Converts a custom object between the version that a client speaks and the one that it is stored in.
//!
//! An object is stored in whichever version was the storage version when it was last written. Reading it takes that
//! version's defaults as they are today, and then a conversion. Nearly always neither would change anything, since the
//! object is newer than its definition and in the version asked for. Then its bytes are served as they are.

use std::cmp::Reverse;

use kicksled_model::json::{items, text};
use kicksled_model::{Object, conform};
use kicksled_store::Entry;
use serde_json::{Value, json};

use super::Custom;
use crate::webhooks::{Call, Replies, Reply};
use crate::{ApiError, StatusReason, Stop};

impl Custom {
    /// Whether the stored bytes are what a client of this version should see.
    pub(crate) fn serves_as_stored(&self, entry: &Entry<Object>) -> bool {
        entry.revision > self.definition().revision && self.is_version_of(&entry.value)
    }

    /// Without one, a conversion changes only `apiVersion`.
    pub(crate) fn has_conversion_webhook(&self) -> bool {
        self.shared.converter.is_some()
    }

    pub(crate) fn is_version_of(&self, object: &Object) -> bool {
        self.is_named(object.api_version().unwrap_or_default())
    }

    /// Stored objects, in this version.
    pub(crate) fn read(&self, objects: &[&Object], replies: &Replies) -> Result<Vec<Value>, Stop> {
        let mut trees = Vec::from_iter(objects.iter().map(|object| self.read_unconverted(object)));
        self.convert(&mut trees, replies)?;
        Ok(trees)
    }

    /// A stored object, in the version that it is stored in.
    pub(crate) fn read_unconverted(&self, object: &Object) -> Value {
        let mut tree: Value = object.view();
        tree["kind"] = self.names().kind.as_str().into();
        if let Some(stored) = self.siblings().find(|sibling| sibling.is_version_of(object)) {
            if let Err(error) = conform(stored.schema(), &mut tree) {
                tracing::warn!("a stored {} no longer fits its definition: {error}", self.names().kind);
            }
            stored.schema().fill_defaults(&mut tree);
        }
        tree
    }

    pub(crate) fn store(&self, mut tree: Value, replies: &Replies) -> Result<Object, Stop> {
        let storage = self.siblings().find(|sibling| sibling.version().storage);
        let storage = storage.as_ref().unwrap_or(self);
        storage.convert(std::slice::from_mut(&mut tree), replies)?;
        storage.schema().fill_defaults(&mut tree);
        Ok(Object::in_version(tree, &storage.api_version()).map_err(ApiError::internal)?)
    }

    /// Brings objects to this version from any other, with at most one call of the webhook.
    pub(crate) fn convert(&self, trees: &mut [Value], replies: &Replies) -> Result<(), Stop> {
        let mut others = Vec::from_iter(trees.iter_mut().filter(|tree| !self.is_named(text(&tree["apiVersion"]))));
        let (wanted, kind) = (self.api_version(), &self.names().kind);
        let failure = |why: &str| {
            ApiError::new(StatusReason::Unknown, format!("conversion webhook for {wanted}, Kind={kind} failed: {why}"))
        };

        if let Some(converter) = self.shared.converter.as_ref().filter(|_| !others.is_empty()) {
            let call = Call::new(converter, json!({"desiredAPIVersion": wanted, "objects": others}));
            match replies.to_one(&call)? {
                Reply::Response(response) => {
                    take_converted(&mut others, response, &wanted).map_err(|why| failure(&why))?
                }
                Reply::Failure(why) => return Err(failure(why).into()),
                Reply::Skipped => {}
            }
        }
        for tree in others {
            tree["apiVersion"] = wanted.as_str().into();
            conform(self.schema(), tree).map_err(|error| failure(&error.to_string()))?;
        }
        Ok(())
    }

    fn is_named(&self, api_version: &str) -> bool {
        api_version.rsplit('/').next() == Some(&self.version().name)
    }

    fn siblings(&self) -> impl Iterator<Item = Self> {
        (0..self.shared.compiled.len()).map(|index| Self { shared: self.shared.clone(), index })
    }
}

/// Of the metadata, a webhook may change only the labels and the annotations.
fn take_converted(originals: &mut [&mut Value], response: &Value, wanted: &str) -> Result<(), String> {
    let (result, converted) = (&response["result"], items(&response["convertedObjects"]));
    if result["status"] != "Success" {
        return Err(result["message"].as_str().unwrap_or("its result.status is not Success").to_owned());
    } else if converted.len() != originals.len() {
        return Err(format!("it returned {} objects for {}", converted.len(), originals.len()));
    }
    for (original, converted) in originals.iter_mut().zip(converted) {
        if converted["apiVersion"] != wanted {
            return Err(format!("it returned an object whose apiVersion is {}", converted["apiVersion"]));
        }
        let identity = ["/kind", "/metadata/name", "/metadata/namespace", "/metadata/uid"];
        // An empty namespace is the same as none.
        let differs =
            |field: &&&str| converted.pointer(field).map_or("", text) != original.pointer(field).map_or("", text);
        if let Some(field) = identity.iter().find(differs) {
            return Err(format!("it changed an object's {}", field[1..].replace('/', ".")));
        }
        let mut metadata = original["metadata"].take();
        for field in ["labels", "annotations"] {
            metadata[field] = converted["metadata"][field].clone();
        }
        if let Some(error) = crate::kinds::label_error(&metadata) {
            return Err(format!("it returned an object with {}: {}", error.field, error.message));
        }
        **original = converted.clone();
        original["metadata"] = metadata;
    }
    Ok(())
}

/// Sorts versions with the preferred first: `v2`, `v1`, `v2beta1`, `v1beta2`, `v1beta1`, `v1alpha1`, and then any
/// that are not of this form, by name.
pub(crate) fn precedence(version: &str) -> impl Ord + use<> {
    let number = |digits: &str| digits.parse::<u64>().ok().filter(|_| !digits.starts_with('+'));
    let rank = version.strip_prefix('v').and_then(|rest| {
        let mut stages = ["alpha", "beta"].into_iter().zip(0..);
        match stages.find_map(|(word, stage)| Some((stage, rest.split_once(word)?))) {
            Some((stage, (major, minor))) => Some((stage, number(major)?, number(minor)?)),
            None => Some((2, number(rest)?, 0)),
        }
    });
    (Reverse(rank), version.to_owned())
}
