//! One policy, compiled, and what it makes of one request.

use kicksled_cel::{Compiler, Expression, Facts, Failure as CelFailure, Purpose};
use kicksled_model::json::{items, text};
use serde_json::Value;

use super::reason_named;
use crate::StatusReason;
use crate::admission::webhook::{Conditions, Filter};

/// As upstream. A longer result of a `messageExpression` gives way to the plain message, and an annotation is cut.
const MAX_MESSAGE_BYTES: usize = 5 << 10;
const MAX_ANNOTATION_BYTES: usize = 10 << 10;

pub(super) struct Policy {
    pub filter: Filter,
    /// Null if it takes no parameters.
    pub param_kind: Value,
    fails_open: bool,
    compiler: Compiler,
    conditions: Conditions,
    validations: Vec<Validation>,
    annotations: Vec<Annotation>,
}

struct Validation {
    source: String,
    expression: Expression,
    message_expression: Option<Expression>,
    message: String,
    reason: StatusReason,
}

struct Annotation {
    key: String,
    source: String,
    expression: Expression,
}

/// A validation that is false, or an error that the `failurePolicy` does not ignore.
pub(super) struct Failure {
    pub message: String,
    pub reason: StatusReason,
}

#[derive(Default)]
pub(super) struct Outcome<'a> {
    pub failures: Vec<Failure>,
    pub annotations: Vec<(&'a str, String)>,
    /// As upstream, it denies the request whatever the binding's actions are.
    pub annotation_error: Option<Failure>,
}

impl Policy {
    /// `None` if an expression does not compile, which validation rules out.
    pub(super) fn new(policy: &Value) -> Option<Self> {
        let (spec, constraints) = (&policy["spec"], &policy["spec"]["matchConstraints"]);
        let mut compiler = Compiler::new(!spec["paramKind"].is_null());
        for variable in items(&spec["variables"]) {
            compiler.define(text(&variable["name"]), text(&variable["expression"])).ok()?;
        }
        let validation = |it: &Value| {
            let source = text(&it["expression"]);
            let message = it["message"].as_str().map(|message| message.trim().to_owned());
            Some(Validation {
                source: source.to_owned(),
                expression: compiler.compile(source, Purpose::Validation).ok()?,
                message_expression: it["messageExpression"]
                    .as_str()
                    .and_then(|it| compiler.compile(it, Purpose::Message).ok()),
                message: message.unwrap_or_else(|| format!("failed expression: {}", source.trim())),
                reason: reason_named(text(&it["reason"])),
            })
        };
        let annotation = |it: &Value| {
            let (key, source) = (text(&it["key"]).to_owned(), text(&it["valueExpression"]).to_owned());
            Some(Annotation { expression: compiler.compile(&source, Purpose::AuditAnnotation).ok()?, key, source })
        };
        Some(Self {
            filter: Filter::new(constraints, Some(&constraints["resourceRules"])),
            param_kind: spec["paramKind"].clone(),
            fails_open: spec["failurePolicy"] == "Ignore",
            conditions: Conditions::new(&spec["matchConditions"], &compiler),
            validations: items(&spec["validations"]).map(validation).collect::<Option<_>>()?,
            annotations: items(&spec["auditAnnotations"]).map(annotation).collect::<Option<_>>()?,
            compiler,
        })
    }

    /// `None` if its `failurePolicy` is to ignore errors.
    pub(super) fn error(&self, message: String) -> Option<Failure> {
        (!self.fails_open).then_some(Failure { message, reason: StatusReason::Invalid })
    }

    pub(super) fn evaluate(&self, facts: Facts<'_>, params: &Value, namespace: &Value) -> Outcome<'_> {
        let outcome = match self.conditions.hold(facts, params) {
            Ok(true) => self.run(facts, params, namespace).map_err(|why| why.to_string()),
            Ok(false) => Ok(Outcome::default()),
            Err((condition, why)) => Err(resulted_in(text(&condition["expression"]), &why)),
        };
        outcome.unwrap_or_else(|why| Outcome { failures: self.error(why).into_iter().collect(), ..Outcome::default() })
    }

    /// Fails only if the budget runs out.
    fn run(&self, facts: Facts<'_>, params: &Value, namespace: &Value) -> Result<Outcome<'_>, CelFailure> {
        let mut outcome = Outcome::default();
        let mut evaluation = self.compiler.evaluation(facts, params, namespace);
        for validation in &self.validations {
            match within_budget(evaluation.holds(&validation.expression))? {
                Ok(true) => {}
                Ok(false) => {
                    let computed = validation.message_expression.as_ref().map(|it| within_budget(evaluation.text(it)));
                    let is_usable = |it: &String| (1..=MAX_MESSAGE_BYTES).contains(&it.len()) && !it.contains('\n');
                    let message = computed.transpose()?.and_then(Result::ok).filter(is_usable);
                    let message = message.unwrap_or_else(|| validation.message.clone());
                    outcome.failures.push(Failure { message, reason: validation.reason });
                }
                Err(why) => outcome.failures.extend(self.error(resulted_in(&validation.source, &why))),
            }
        }
        if self.annotations.is_empty() {
            return Ok(outcome);
        }
        // Annotations have a budget of their own.
        let mut evaluation = self.compiler.evaluation(facts, params, namespace);
        for Annotation { key, source, expression } in &self.annotations {
            match within_budget(evaluation.text(expression))? {
                Ok(value) if value.is_empty() => {}
                Ok(value) => {
                    outcome.annotations.push((key, value[..value.floor_char_boundary(MAX_ANNOTATION_BYTES)].into()))
                }
                Err(why) => {
                    outcome.annotation_error = outcome.annotation_error.or(self.error(resulted_in(source, &why)))
                }
            }
        }
        Ok(outcome)
    }
}

/// Separates the failure that ends a whole evaluation from that of one expression.
fn within_budget<T>(result: Result<T, CelFailure>) -> Result<Result<T, String>, CelFailure> {
    match result {
        Err(CelFailure::Error(why)) => Ok(Err(why)),
        result => result.map(Ok),
    }
}

fn resulted_in(source: &str, why: &str) -> String {
    format!("expression '{source}' resulted in error: {why}")
}
