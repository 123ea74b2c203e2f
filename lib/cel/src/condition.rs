//! The `matchConditions` of an admission webhook, which decide whether it is called for a request.

use serde_json::Value;

use crate::check::{self, Refusal};
use crate::library;
use crate::program::{Op, Run};
use crate::shape::{DYNAMIC, Shape};
use crate::types::Type;
use crate::value::Val;

/// The part of an AdmissionRequest that a condition may name.
const REQUEST: &str = r#"{"type": "object", "properties": {
    "kind": KIND, "resource": RESOURCE, "subResource": TEXT,
    "requestKind": KIND, "requestResource": RESOURCE, "requestSubResource": TEXT,
    "name": TEXT, "namespace": TEXT, "operation": TEXT,
    "dryRun": {"type": "boolean"},
    "options": {"x-kubernetes-int-or-string": true},
    "userInfo": {"type": "object", "properties": {
        "username": TEXT, "uid": TEXT, "groups": LIST, "extra": {"type": "object", "additionalProperties": LIST}
    }}
}}"#;
const PARTS: [(&str, &str); 4] = [
    ("KIND", r#"{"type": "object", "properties": {"group": TEXT, "version": TEXT, "kind": TEXT}}"#),
    ("RESOURCE", r#"{"type": "object", "properties": {"group": TEXT, "version": TEXT, "resource": TEXT}}"#),
    ("LIST", r#"{"type": "array", "items": TEXT}"#),
    ("TEXT", r#"{"type": "string"}"#),
];

/// One `matchConditions` expression, compiled.
pub struct Condition(Op);

/// What a condition can see of a request.
pub struct Facts<'a> {
    /// Null for a deletion.
    pub object: &'a Value,
    /// Null for a creation.
    pub old_object: &'a Value,
    /// The AdmissionRequest.
    pub request: &'a Value,
    /// Answers the spec of a SubjectAccessReview.
    pub authorize: &'a dyn Fn(&Value) -> bool,
}

impl Condition {
    pub fn compile(source: &str) -> Result<Self, String> {
        let schema = PARTS.iter().fold(REQUEST.to_owned(), |schema, (name, part)| schema.replace(name, part));
        let request = Shape::new(&serde_json::from_str(&schema).expect("the request's schema is JSON"), false);
        let variables = [
            ("object", Type::Dyn),
            ("oldObject", Type::Dyn),
            ("namespaceObject", Type::Dyn),
            ("request", Type::Object(&request)),
            ("authorizer", Type::Named("Authorizer")),
            ("authorizer.requestResource", Type::Named("ResourceCheck")),
        ];
        match check::compile(source, &variables, &DYNAMIC, "bool") {
            Ok(program) => Ok(Self(program.node)),
            Err(Refusal::Invalid(problem)) => Err(format!("compilation failed: {problem}")),
            Err(Refusal::Gives(ty)) => Err(format!("must evaluate to bool but got {ty}")),
        }
    }

    /// Fails if the expression does, as when it reads a field that the object lacks.
    pub fn holds(&self, facts: &Facts<'_>) -> Result<bool, String> {
        // Upstream declares `namespaceObject` for webhooks too, but fills it only for policies.
        let seen = [facts.object, facts.old_object, &Value::Null, facts.request].map(|json| Val::view(json, &DYNAMIC));
        let variables = seen.into_iter().chain(library::authorizers(facts.request).map(Ok)).collect();
        Run { authorize: facts.authorize, ..Run::new(variables) }.truth(&self.0).map_err(|error| error.to_string())
    }
}
