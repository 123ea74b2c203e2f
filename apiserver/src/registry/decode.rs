//! From a body to a tree that a strategy can trust: of the path's type, in its namespace, and fitted to its schema.

use kicksled_model::field_error::abridged;
use kicksled_model::schema::Schema;
use kicksled_model::{ConformError, conform};
use serde_json::{Map, Value};

use super::{Action, BodyText, FieldValidation, Preparation, Request, meta};
use crate::ApiError;

impl Preparation<'_> {
    /// Gives the body the shape that its schema promises, its namespace, and the kind's defaults.
    pub(super) fn decode(&mut self, mut body: Value) -> Result<Value, String> {
        let kind = self.kind;
        // `[]` clears the record as `[{}]` does, but would not survive being conformed.
        if let Some(Value::Array(record)) = body.pointer_mut("/metadata/managedFields")
            && record.is_empty()
        {
            record.push(Value::Object(Map::new()));
        }
        self.fit(&kind.api_version, &kind.resource.kind, kind.schema(), &mut body)?;
        self.set_namespace(&mut body)?;
        kind.strategy.default(&mut body, kind.schema());
        Ok(body)
    }

    /// The same for a body that is not the object but a small request about it, such as a Scale.
    pub(super) fn decode_request(&mut self, api_version: &str, kind: &str, mut body: Value) -> Result<Value, ApiError> {
        self.fit(api_version, kind, builtin_schema(api_version, kind)?, &mut body).map_err(ApiError::bad_request)?;
        self.set_namespace(&mut body).map_err(ApiError::bad_request)?;
        self.check_name(&body).map(|()| body)
    }

    /// Checks that the body is of a type, and deals with unknown fields as the request asks.
    pub(super) fn fit(
        &mut self,
        api_version: &str,
        kind: &str,
        schema: Schema<'_>,
        body: &mut Value,
    ) -> Result<(), String> {
        let Request { field_validation, duplicates, text, .. } = self.request;
        let warnings = decode_text([api_version, kind], schema, body, *field_validation, duplicates, text);
        warnings.map(|warnings| self.warnings = warnings).map_err(|why| {
            // What a patch comes to is not what its client sent, and no program reads what a manifest file is told.
            if self.request.user.is_none() || matches!(self.request.write.action, Action::Patch(_)) {
                return why;
            }
            let given =
                |field: &str, usual| abridged(body[field].as_str().filter(|it| !it.is_empty()).unwrap_or(usual));
            let (given_kind, given_version) = (given("kind", kind), given("apiVersion", api_version));
            let version = given_version.rsplit('/').next().unwrap_or_default();
            format!("{given_kind} in version {version:?} cannot be handled as a {kind}: {why}")
        })
    }

    pub(super) fn set_namespace(&self, body: &mut Value) -> Result<(), String> {
        set_namespace(body, self.kind.resource.namespaced.then(|| self.key().scope()))
    }

    pub(super) fn check_name(&self, body: &Value) -> Result<(), ApiError> {
        let why = match (meta(body, "name"), self.key().name()) {
            (given, wanted) if given == wanted => return Ok(()),
            ("", wanted) => format!("({wanted} based on URL) was undeterminable: name must be provided"),
            (given, wanted) => format!("({given}) does not match the name on the URL ({wanted})"),
        };
        Err(ApiError::bad_request(format!("the name of the object {why}")))
    }

    /// Drops the nulls and empty values that our own edits have left.
    pub(super) fn prune(&self, tree: &mut Value) -> Result<(), ApiError> {
        conform(self.kind.schema(), tree).map(drop).map_err(ApiError::internal)
    }
}

/// Checks that a body is of a type, and prunes it to that type's schema. Returns the warnings about its fields.
pub(crate) fn decode_body(
    types: [&str; 2],
    schema: Schema<'_>,
    body: &mut Value,
    validation: FieldValidation,
    duplicates: &[String],
) -> Result<Vec<String>, String> {
    decode_text(types, schema, body, validation, duplicates, &BodyText::Ignored)
}

fn decode_text(
    [api_version, kind]: [&str; 2],
    schema: Schema<'_>,
    body: &mut Value,
    validation: FieldValidation,
    duplicates: &[String],
    text: &BodyText,
) -> Result<Vec<String>, String> {
    if !body.is_object() {
        return Err(format!("a {kind} must be an object"));
    }
    for (field, wanted) in [("apiVersion", api_version), ("kind", kind)] {
        match &body[field] {
            given if given.is_null() || given == "" || given == wanted => body[field] = wanted.into(),
            given => return Err(format!("{field} is {given}, but this path takes {wanted:?}")),
        }
    }
    let unknown = conform(schema, body).map_err(undecodable)?;

    let problems = text.describe(duplicates, &unknown);
    match validation {
        FieldValidation::Strict if !problems.is_empty() => {
            Err(format!("strict decoding error: {}", problems.join(", ")))
        }
        FieldValidation::Warn => Ok(problems),
        _ => Ok(Vec::new()),
    }
}

/// Gives a body the request's namespace, and refuses one that names another. With none, the body's is dropped.
pub(crate) fn set_namespace(body: &mut Value, namespace: Option<&str>) -> Result<(), String> {
    if namespace.is_some_and(|namespace| !["", namespace].contains(&meta(body, "namespace"))) {
        return Err("the namespace of the provided object does not match the namespace sent on the request".to_owned());
    }
    body["metadata"]["namespace"] = namespace.unwrap_or_default().into();
    Ok(())
}

/// Go's words for a value of the wrong form, and then ours, which name the field.
fn undecodable(error: ConformError) -> String {
    let phrase = match error.problem {
        problem if problem.contains("quantity") => "quantities must match the regular expression of their format",
        problem if problem.contains("base64") => "illegal base64 data",
        _ => "json: cannot unmarshal a value",
    };
    format!("{phrase}: {error}")
}

pub(crate) fn builtin_schema(api_version: &str, kind: &str) -> Result<Schema<'static>, ApiError> {
    Schema::builtin(api_version, kind).ok_or_else(ApiError::no_such_path)
}
