//! The expressions of admission: a policy's, and the `matchConditions` that webhooks have too.
//!
//! A policy may name expressions of its own, as `variables.NAME`. Each is evaluated when it is first read, and at most
//! once in an [`Evaluation`].

use std::sync::Arc;

use serde_json::{Value, json};

use crate::check;
use crate::library;
use crate::meter::{Error, Meter};
use crate::program::{Definition, Definitions, Op, Run};
use crate::shape::{DYNAMIC, Shape, is_reserved};
use crate::types::Type;
use crate::value::Val;

/// As upstream, for all the validations of one policy with one parameter, and for all its match conditions.
const BUDGET: u64 = 10_000_000;
const MATCH_BUDGET: u64 = 2_500_000;

/// What an expression can see of a request.
#[derive(Clone, Copy)]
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

/// Where an expression stands, which decides what it may read and what it must give.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    MatchCondition,
    Variable,
    Validation,
    Message,
    AuditAnnotation,
}

/// Compiles the expressions of one policy, and keeps its variables.
pub struct Compiler {
    request: Arc<Shape>,
    namespace: Arc<Shape>,
    /// `None` is any JSON.
    object: Option<Arc<Shape>>,
    params: Option<Arc<Shape>>,
    has_params: bool,
    definitions: Definitions,
}

/// An expression that has been compiled. It may be evaluated only with its own [`Compiler`].
pub struct Expression(Op);

impl Compiler {
    pub fn new(has_params: bool) -> Self {
        let [request, namespace] = request_and_namespace_schemas().map(|schema| Shape::new(&schema, false));
        Self { request, namespace, object: None, params: None, has_params, definitions: Definitions::default() }
    }

    /// Checks `object`, `oldObject` and `params` against these OpenAPI schemas, which have no references.
    pub fn with_schemas(self, object: &Value, params: Option<&Value>) -> Self {
        Self { object: Some(Shape::new(object, true)), params: params.map(|it| Shape::new(it, true)), ..self }
    }

    /// Adds a variable, which later expressions may read. One that does not compile is added too, and fails them.
    pub fn define(&mut self, name: &str, source: &str) -> Result<(), String> {
        let (node, ty, height) = match self.check(source, Purpose::Variable) {
            Ok((program, ty)) => (Ok(program.node), ty.without_schema(), program.height),
            Err(why) => (Err(why), Type::Dyn, 0),
        };
        let outcome = node.as_ref().map(drop).map_err(String::clone);
        self.definitions.add(Definition { name: name.to_owned(), node, ty, height });
        outcome
    }

    pub fn compile(&self, source: &str, purpose: Purpose) -> Result<Expression, String> {
        let (program, ty) = self.check(source, purpose)?;
        let (fits, wanted) = match purpose {
            Purpose::Variable => (true, ""),
            Purpose::MatchCondition | Purpose::Validation => (ty.is("bool"), "bool"),
            Purpose::Message => (ty.is("string"), "string"),
            Purpose::AuditAnnotation => (ty.is("string") || ty.is("null_type"), "one of [string null_type]"),
        };
        if fits { Ok(Expression(program.node)) } else { Err(format!("must evaluate to {wanted} but got {ty}")) }
    }

    fn check(&self, source: &str, purpose: Purpose) -> Result<(check::Program, Type<'_>), String> {
        let [object, params] = [&self.object, &self.params].map(|it| it.as_deref().map_or(Type::Dyn, Type::Object));
        // Every expression has the same stack. What it may not read is there under a name that it cannot write.
        let only_if = |holds: bool, name| if holds { name } else { "" };
        let variables = [
            ("object", object.clone()),
            ("oldObject", object),
            ("request", Type::Object(&self.request)),
            ("namespaceObject", Type::Object(&self.namespace)),
            (only_if(self.has_params, "params"), params),
            (
                only_if(purpose != Purpose::MatchCondition && !self.definitions.all.is_empty(), "variables"),
                Type::VARIABLES,
            ),
            (only_if(purpose != Purpose::Message, "authorizer"), Type::Named("Authorizer")),
            (only_if(purpose != Purpose::Message, "authorizer.requestResource"), Type::Named("ResourceCheck")),
        ];
        check::infer(source, &variables, &self.definitions, &DYNAMIC)
            .map_err(|why| format!("compilation failed: {why}"))
    }

    /// `params` and `namespace` are null if there is none.
    pub fn evaluation<'a>(&'a self, facts: Facts<'a>, params: &'a Value, namespace: &'a Value) -> Evaluation<'a> {
        let mut run = start(facts, params, namespace);
        run.defined.reset(&self.definitions.all, run.variables.len(), BUDGET);
        Evaluation(run)
    }
}

fn start<'a>(facts: Facts<'a>, params: &'a Value, namespace: &'a Value) -> Run<'a> {
    let seen = [facts.object, facts.old_object, facts.request, namespace, params, &Value::Null];
    let seen = seen.map(|json| Val::view(json, &DYNAMIC));
    let variables = seen.into_iter().chain(library::authorizers(facts.request).map(Ok)).collect();
    Run { authorize: facts.authorize, ..Run::new(variables) }
}

/// Whether a policy's variable may have this name.
pub fn is_identifier(name: &str) -> bool {
    let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_word && name.starts_with(|first: char| !first.is_ascii_digit()) && !is_reserved(name)
}

/// The expressions of one policy, for one request and one parameter. They share a budget, and their variables' values.
pub struct Evaluation<'a>(Run<'a>);

/// Why an expression has no value.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// As when it reads a field that the object lacks, or costs too much by itself.
    #[error("{0}")]
    Error(String),
    #[error("validation failed due to running out of cost budget, no further validation rules will be run")]
    OutOfBudget,
}

impl<'a> Evaluation<'a> {
    /// As upstream, match conditions find `namespaceObject` null.
    pub fn of_match_conditions(facts: Facts<'a>, params: &'a Value) -> Self {
        let mut run = start(facts, params, &Value::Null);
        run.defined.budget = Some(MATCH_BUDGET);
        Self(run)
    }

    pub fn holds(&mut self, expression: &'a Expression) -> Result<bool, Failure> {
        self.evaluate(expression, |value| value.truth())
    }

    /// Null counts as empty.
    pub fn text(&mut self, expression: &'a Expression) -> Result<String, Failure> {
        self.evaluate(expression, |value| match value {
            Val::String(text) => Ok(text.trim().to_owned()),
            Val::Null => Ok(String::new()),
            _ => Err(Error::NoOverload),
        })
    }

    fn evaluate<T>(&mut self, expression: &'a Expression, read: fn(Val) -> Result<T, Error>) -> Result<T, Failure> {
        let run = &mut self.0;
        run.defined.budget.ok_or(Failure::OutOfBudget)?;
        run.meter = Meter::default();
        let value = run.value(&expression.0).and_then(read);
        run.defined.spend(&run.meter).ok_or(Failure::OutOfBudget)?;
        value.map_err(|error| Failure::Error(error.to_string()))
    }
}

/// The parts of an AdmissionRequest and of a Namespace that an expression may name.
fn request_and_namespace_schemas() -> [Value; 2] {
    let object = |properties| json!({"type": "object", "properties": properties});
    let array = |items| json!({"type": "array", "items": items});
    let map = |values| json!({"type": "object", "additionalProperties": values});
    let (text, number) = (json!({"type": "string"}), json!({"type": "integer"}));
    let (texts, time) = (array(text.clone()), json!({"type": "string", "format": "date-time"}));
    let kind = object(json!({"group": text, "version": text, "kind": text}));
    let resource = object(json!({"group": text, "version": text, "resource": text}));
    let request = json!({
        "kind": kind, "resource": resource, "subResource": text,
        "requestKind": kind, "requestResource": resource, "requestSubResource": text,
        "name": text, "namespace": text, "operation": text,
        "dryRun": {"type": "boolean"},
        "options": {"x-kubernetes-int-or-string": true},
        "userInfo": object(json!({"username": text, "uid": text, "groups": texts, "extra": map(texts.clone())})),
    });
    let condition = json!({"type": text, "status": text, "reason": text, "message": text, "lastTransitionTime": time});
    let namespace = json!({
        "metadata": object(json!({
            "name": text, "generateName": text, "namespace": text, "UID": text, "resourceVersion": text,
            "labels": map(text.clone()), "annotations": map(text.clone()), "finalizers": texts, "generation": number,
            "creationTimestamp": time, "deletionTimestamp": time, "deletionGracePeriodSeconds": number,
        })),
        "spec": object(json!({"finalizers": texts})),
        "status": object(json!({"phase": text, "conditions": array(object(condition))})),
    });
    [request, namespace].map(object)
}
