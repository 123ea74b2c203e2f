//! The `matchConditions` of an admission webhook, which decide whether it is called for a request.

use serde_json::{Value, json};

use crate::check::{self, Refusal};
use crate::library;
use crate::program::{Op, Run};
use crate::shape::{DYNAMIC, Shape};
use crate::types::Type;
use crate::value::Val;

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
        let request = Shape::new(&request_schema(), false);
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

/// The part of an AdmissionRequest that a condition may name.
fn request_schema() -> Value {
    let object = |properties| json!({"type": "object", "properties": properties});
    let text = json!({"type": "string"});
    let list = json!({"type": "array", "items": text});
    let extra = json!({"type": "object", "additionalProperties": list});
    let kind = object(json!({"group": text, "version": text, "kind": text}));
    let resource = object(json!({"group": text, "version": text, "resource": text}));
    object(json!({
        "kind": kind, "resource": resource, "subResource": text,
        "requestKind": kind, "requestResource": resource, "requestSubResource": text,
        "name": text, "namespace": text, "operation": text,
        "dryRun": {"type": "boolean"},
        "options": {"x-kubernetes-int-or-string": true},
        "userInfo": object(json!({"username": text, "uid": text, "groups": list, "extra": extra})),
    }))
}
