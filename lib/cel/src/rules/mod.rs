//! The `x-kubernetes-validations` of a custom resource's schema.
//!
//! A rule sits at a place in the schema, and sees the value there as `self`. One that also names `oldSelf` is a
//! *transition rule*: it judges a change, and runs only where the old object had a value at the same place.
//!
//! Rules are compiled once (`declare`) into a tree of the places that have any, and that tree is then walked alongside
//! each object that is written (`enforce`).

mod declare;
mod enforce;
mod field_path;

use std::sync::Arc;

use kicksled_model::field_error::{FieldError, Reason};
use serde_json::Value;

use crate::program::Op;
use crate::shape::{Identity, Shape};

/// The field is empty for the root. `shown` stands for the value, where the reason shows one.
fn field_error(field: String, reason: Reason, shown: &str, detail: &str) -> FieldError {
    let shown = (!matches!(reason, Reason::Required | Reason::Forbidden)).then(|| Value::from(shown));
    FieldError::worded(field, reason, shown.as_ref(), if reason == Reason::Duplicate { "" } else { detail })
}

/// All the rules of one version of a custom resource.
///
/// ```
/// use kicksled_cel::Rules;
/// use serde_json::json;
///
/// let size = json!({"type": "integer", "x-kubernetes-validations": [{"rule": "self >= oldSelf"}]});
/// let (rules, errors) = Rules::compile(&json!({"type": "object", "properties": {"size": size}}));
/// assert_eq!(errors, []);
///
/// let errors = rules.check(&json!({"size": 1}), Some(&json!({"size": 2})));
/// assert_eq!(errors[0].field, "size");
/// assert_eq!(errors[0].message, r#"Invalid value: "integer": failed rule: self >= oldSelf"#);
/// ```
pub struct Rules(Option<RuleTree>);

impl Rules {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Takes a whole resource, pruned and defaulted, and for an update the one that it replaces.
    pub fn check(&self, object: &Value, old: Option<&Value>) -> Vec<FieldError> {
        self.check_and_tolerate(object, old).0
    }

    /// The errors, and then the failures that ratcheting has tolerated.
    pub fn check_and_tolerate(&self, object: &Value, old: Option<&Value>) -> (Vec<FieldError>, Vec<FieldError>) {
        self.0.as_ref().map(|root| enforce::check(root, object, old)).unwrap_or_default()
    }
}

/// A place in the schema that has rules, or is on the way to some.
struct RuleTree {
    /// The schema's `type`, which messages show in place of the value.
    type_name: String,
    /// Only at or below a rule, for nothing else is ever read.
    shape: Option<Arc<Shape>>,
    rules: Vec<Rule>,
    properties: Vec<(String, RuleTree)>,
    /// For the items of a list, or the values of a map.
    element: Option<Box<RuleTree>>,
    identity: Identity,
}

struct Rule {
    /// Or why it does not compile.
    test: Result<Op, String>,
    is_transition: bool,
    /// `optionalOldSelf`: it runs without an old value too, and `oldSelf` is an optional.
    old_is_optional: bool,
    /// What errors call it: its message, or else its source.
    name: String,
    has_message: bool,
    message_expression: Option<Op>,
    reason: Reason,
    /// What `fieldPath` adds to the field of an error.
    field: String,
}

/// The path of a field. Either part may be empty.
fn child(path: &str, name: &str) -> String {
    if path.is_empty() || name.is_empty() { format!("{path}{name}") } else { format!("{path}.{name}") }
}
