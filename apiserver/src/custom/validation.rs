//! Whether a custom object is what its definition demands.

use kicksled_model::field_error::{FieldError, Reason};
use serde_json::Value;

use super::Custom;
use crate::kinds;

impl Custom {
    /// A write to the status is validated only against the status's schema, but against every CEL rule. A rule that an
    /// unchanged value breaks gives only a warning.
    pub(crate) fn validate(
        &self,
        new: &Value,
        old: Option<&Value>,
        is_status: bool,
        warnings: &mut Vec<String>,
    ) -> Vec<FieldError> {
        let (schema, rules) = (self.schema(), &self.compiled().rules);
        let mut errors = match (is_status, schema.field("status"), new.get("status")) {
            (false, ..) => schema.violations("", new, old),
            (true, Some(schema), Some(status)) => {
                schema.violations("status", status, old.and_then(|it| it.get("status")))
            }
            (true, ..) => Vec::new(),
        };
        errors.extend(kinds::embedded_errors(schema, new, false));
        errors.extend(self.scale_errors(new, is_status));

        // Rules take the schema on trust, and their cost was estimated from its limits.
        let is_unsafe =
            |error: &FieldError| !matches!(error.reason, Reason::Invalid | Reason::Duplicate | Reason::Forbidden);
        if !errors.iter().any(is_unsafe) {
            let (failures, tolerated) = rules.check_and_tolerate(new, old);
            errors.extend(failures);
            warnings.extend(tolerated.into_iter().map(name_root).map(|it| format!("{}: {}", it.field, it.message)));
        } else if !rules.is_empty() {
            let why = "null: some validation rules were not checked because the object was invalid; \
                 correct the existing errors to complete validation";
            errors.push(FieldError::worded("", Reason::Invalid, None, why));
        }
        errors.truncate(FieldError::MAX_REPORTED);
        errors.into_iter().map(name_root).collect()
    }

    /// Other writes drop a null that its field cannot hold. An apply is refused for it.
    pub(crate) fn null_errors(&self, mut config: Value) -> Vec<FieldError> {
        self.schema().fill_defaults(&mut config);
        let mut errors = self.schema().violations("", &config, None);
        errors.retain(|error| error.reason == Reason::TypeInvalid && error.message.ends_with(r#": "null""#));
        errors.retain(|error| !error.field.starts_with("status") || self.version().subresources["status"].is_null());
        errors
    }

    fn scale_errors(&self, object: &Value, is_status: bool) -> Vec<FieldError> {
        let [wanted, existing, selector] = self.scale_paths();
        let error = |path: &str, fits: fn(&Value) -> bool, why: &str| {
            let value = object.pointer(&path.replace('.', "/")).filter(|value| !path.is_empty() && !fits(value))?;
            Some(FieldError::worded(path, Reason::Invalid, Some(value), why))
        };
        let is_count = |value: &Value| value.as_i64().is_some_and(|count| (0..=i32::MAX.into()).contains(&count));
        let count = |path| error(path, is_count, "should be a non-negative integer that fits in 32 bits");
        let faults = [
            count(wanted).filter(|_| !is_status),
            count(existing),
            error(selector, Value::is_string, "should be a string"),
        ];
        faults.into_iter().flatten().collect()
    }
}

/// This is what upstream calls a custom object as a whole.
fn name_root(error: FieldError) -> FieldError {
    if error.field.is_empty() { FieldError { field: "<nil>".to_owned(), ..error } } else { error }
}
