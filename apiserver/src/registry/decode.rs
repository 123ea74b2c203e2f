//! From a body to a tree that rules can trust: of the path's type, in its namespace, and fitted to its schema.

use kicksled_model::conform;
use kicksled_model::schema::Schema;
use serde_json::{Map, Value};

use super::{Attempt, FieldValidation, meta};
use crate::ApiError;

impl Attempt<'_> {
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
        self.place(&mut body)?;
        kind.rules.default(&mut body, kind.schema());
        Ok(body)
    }

    /// The same for a body that is not the object but a small request about it, such as a Scale.
    pub(super) fn decode_request(&mut self, api_version: &str, kind: &str, mut body: Value) -> Result<Value, ApiError> {
        self.fit(api_version, kind, builtin_schema(api_version, kind)?, &mut body).map_err(ApiError::bad_request)?;
        self.place(&mut body).map_err(ApiError::bad_request)?;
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
        let request = self.request;
        if !body.is_object() {
            return Err(format!("a {kind} must be an object"));
        }
        for (field, wanted) in [("apiVersion", api_version), ("kind", kind)] {
            match &body[field] {
                given if given.is_null() || given == "" || given == wanted => body[field] = wanted.into(),
                given => return Err(format!("{field} is {given}, but this path takes {wanted:?}")),
            }
        }
        let unknown = conform(schema, body).map_err(|error| error.to_string())?;

        let duplicate = request.duplicates.iter().map(|path| format!("duplicate field {path:?}"));
        let faults: Vec<String> =
            duplicate.chain(unknown.iter().map(|path| format!("unknown field {path:?}"))).collect();
        match request.field_validation {
            FieldValidation::Strict if !faults.is_empty() => {
                return Err(format!("strict decoding error: {}", faults.join(", ")));
            }
            FieldValidation::Warn => self.warnings = faults,
            _ => {}
        }
        Ok(())
    }

    /// Gives a body the request's namespace, and refuses one that names another.
    pub(super) fn place(&self, body: &mut Value) -> Result<(), String> {
        let namespace = self.key().scope();
        match meta(body, "namespace") {
            given if given.is_empty() || given == namespace || !self.kind.resource.namespaced => {
                body["metadata"]["namespace"] = namespace.into();
                Ok(())
            }
            given => Err(format!("the object's namespace is {given:?}, but the request's is {namespace:?}")),
        }
    }

    pub(super) fn check_name(&self, body: &Value) -> Result<(), ApiError> {
        match (meta(body, "name"), self.key().name()) {
            (given, wanted) if given == wanted => Ok(()),
            (given, wanted) => {
                Err(ApiError::bad_request(format!("the object's name is {given:?}, but the request's is {wanted:?}")))
            }
        }
    }

    /// Drops the nulls and empty values that our own edits have left.
    pub(super) fn tidy(&self, tree: &mut Value) -> Result<(), ApiError> {
        conform(self.kind.schema(), tree).map(drop).map_err(ApiError::internal)
    }
}

pub(super) fn builtin_schema(api_version: &str, kind: &str) -> Result<Schema<'static>, ApiError> {
    Schema::builtin(api_version, kind).ok_or_else(ApiError::no_such_path)
}
