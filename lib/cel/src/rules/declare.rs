//! Compiles the rules of a schema, and finds what is wrong with them.
//!
//! A rule inside a list runs once for each item, so its cost is multiplied by the bounds of all the lists and maps
//! around it. That product has a limit, and so has its sum over the schema.

use std::sync::Arc;

use kicksled_model::field_error::{FieldError, Reason};
use kicksled_model::json::items;
use serde_json::Value;

use super::enforce::Walk;
use super::{Rule, RuleTree, Rules, child, field_error, field_path};
use crate::check::{self, Program, Refusal};
use crate::shape::{Identity, MAX_REQUEST, Shape, bound};
use crate::types::Type;

const RULES: &str = "x-kubernetes-validations";
/// Its place among a rule's variables.
const OLD_SELF: usize = 1;
const MAX_EXPRESSION_COST: u64 = 10_000_000;
const MAX_SCHEMA_COST: u64 = 100_000_000;

const REASONS: [Reason; 4] = [Reason::Duplicate, Reason::Forbidden, Reason::Invalid, Reason::Required];

impl Rules {
    /// Takes a structural `openAPIV3Schema`. The errors are the reasons to refuse its definition, with fields such as
    /// `properties[spec].x-kubernetes-validations[0].rule`.
    pub fn compile(schema: &Value) -> (Self, Vec<FieldError>) {
        let mut found = Findings::default();
        let around =
            Inherited { path: String::new(), shape: None, repeats: Some(1), uncorrelated: None, takes_defaults: true };
        let root = found.tree(schema, &around);
        found.limit_total();
        // As upstream, which compiles the rules only if the defaults are valid.
        let mut errors = if found.defaults.errors.is_empty() { found.compilation } else { found.defaults.errors };
        errors.extend(found.wording);
        (Self(root), errors)
    }
}

/// The errors so far, grouped by the stage at which upstream would find them.
#[derive(Default)]
struct Findings {
    defaults: Walk,
    wording: Vec<FieldError>,
    compilation: Vec<FieldError>,
    /// Of each expression, with its field.
    costs: Vec<(u64, String)>,
}

/// What a place inherits from those around it.
struct Inherited<'a> {
    path: String,
    shape: Option<&'a Arc<Shape>>,
    /// How often it can occur in one object. `None` below a list or map without a bound.
    repeats: Option<u64>,
    /// The outermost list around it whose items have no keys, so that a new item cannot be paired with an old one.
    uncorrelated: Option<&'a str>,
    takes_defaults: bool,
}

impl Findings {
    fn tree(&mut self, schema: &Value, around: &Inherited) -> Option<RuleTree> {
        let has_rules = items(&schema[RULES]).next().is_some();
        let shape = around.shape.cloned().or_else(|| has_rules.then(|| Shape::new(schema, around.path.is_empty())));
        let earlier_errors = self.wording.len();

        let mut properties = Vec::new();
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            let path = child(&around.path, &format!("properties[{name}]"));
            let shape = shape.as_ref().and_then(|shape| shape.property(name));
            properties
                .extend(self.tree(property, &Inherited { path, shape, ..*around }).map(|tree| (name.clone(), tree)));
        }
        let identity = Identity::of(schema);
        let element = self.element(schema, shape.as_deref(), &identity, around);
        if !has_rules && properties.is_empty() && element.is_none() {
            return None;
        }
        let rules = shape.as_ref().map_or_else(Vec::new, |shape| self.rules(schema, shape, around, earlier_errors));
        let tree = RuleTree { type_name: text(schema, "type").to_owned(), shape, rules, properties, element, identity };
        if around.takes_defaults && !schema["default"].is_null() {
            self.defaults.check_default(&tree, &child(&around.path, "default"), &schema["default"]);
        }
        Some(tree)
    }

    fn element(
        &mut self,
        schema: &Value,
        shape: Option<&Shape>,
        identity: &Identity,
        around: &Inherited,
    ) -> Option<Box<RuleTree>> {
        let is_list = schema["items"].is_object();
        let (name, limit) = if is_list { ("items", "maxItems") } else { ("additionalProperties", "maxProperties") };
        let element = schema.get(name)?;
        let has_no_keys = is_list && !matches!(identity, Identity::Keys(_));
        let around = Inherited {
            path: child(&around.path, name),
            shape: shape.and_then(Shape::element),
            repeats: around.repeats.zip(bound(schema, limit)).map(|(outer, own)| outer.saturating_mul(own)),
            uncorrelated: around.uncorrelated.or(has_no_keys.then_some(&around.path)),
            takes_defaults: around.takes_defaults && is_list,
        };
        self.tree(element, &around).map(Box::new)
    }

    fn rules(&mut self, schema: &Value, shape: &Shape, around: &Inherited, earlier_errors: usize) -> Vec<Rule> {
        let (errors_before, costs_before) = (self.compilation.len(), self.costs.len());
        let mut rules = Vec::new();
        for (index, written) in items(&schema[RULES]).enumerate() {
            let path = child(&around.path, &format!("{RULES}[{index}]"));
            self.check_wording(written, schema, &path);
            if !text(written, "rule").trim().is_empty() {
                rules.push(self.rule(written, schema, shape, &path, around));
            }
        }
        // Upstream compiles nothing at or above a rule that is badly worded.
        if self.wording.len() > earlier_errors {
            self.compilation.truncate(errors_before);
            self.costs.truncate(costs_before);
        }
        rules
    }

    fn check_wording(&mut self, written: &Value, schema: &Value, path: &str) {
        let mut refuse = |name: &str, reason, detail: &str| {
            self.wording.push(field_error(child(path, name), reason, text(written, name), detail));
        };
        let is_blank = |name| !text(written, name).is_empty() && text(written, name).trim().is_empty();
        let has_breaks = |text: &str| text.contains(['\n', '\r']);
        let (rule, message) = (text(written, "rule").trim(), text(written, "message").trim());
        if rule.is_empty() {
            refuse("rule", Reason::Required, "rule is not specified");
        } else if is_blank("message") {
            refuse("message", Reason::Invalid, "must be non-empty if specified");
        } else if has_breaks(message) {
            refuse("message", Reason::Invalid, "must not contain line breaks");
        } else if has_breaks(rule) && message.is_empty() {
            refuse("message", Reason::Required, "message must be specified if rule contains line breaks");
        }
        if is_blank("messageExpression") {
            refuse("messageExpression", Reason::Required, "messageExpression must be non-empty if specified");
        }
        if written["reason"].is_string() && reason(written).is_none() {
            let known = REASONS.map(|reason| format!("{:?}", reason.as_str())).join(", ");
            refuse("reason", Reason::NotSupported, &format!("supported values: {known}"));
        }
        let field = text(written, "fieldPath");
        if has_breaks(field) || field_path::resolve(field, schema).is_none() {
            let why = "must be a valid path, such as .a.b or .a['b.c'], to a declared field";
            refuse("fieldPath", Reason::Invalid, why);
        }
    }

    fn rule(&mut self, written: &Value, schema: &Value, shape: &Shape, path: &str, around: &Inherited) -> Rule {
        let (source, message) = (text(written, "rule"), text(written, "message"));
        // Without a bound, as many as fit in a request with a comma between them.
        let repeats = around.repeats.unwrap_or(MAX_REQUEST / (shape.min_json + 1));
        let test = self.expression(written, "rule", shape, path, repeats);
        let is_transition = test.as_ref().is_ok_and(|program| program.reads[OLD_SELF]);
        if is_transition && let Some(list) = around.uncorrelated {
            let detail = format!("oldSelf cannot be used on the uncorrelatable portion of the schema within {list}");
            self.compilation.push(field_error(child(path, "rule"), Reason::Invalid, source, &detail));
        }
        if !is_transition && let Some(is_set) = written["optionalOldSelf"].as_bool() {
            let message = format!("Invalid value: {is_set}: may not be set if oldSelf is not used in rule");
            self.compilation.push(FieldError::new(child(path, "optionalOldSelf"), Reason::Invalid, message));
        }
        let has_expression = test.is_ok() && !text(written, "messageExpression").is_empty();
        let expression = has_expression.then(|| self.expression(written, "messageExpression", shape, path, 1));
        Rule {
            test: test.map(|program| program.node),
            is_transition,
            old_is_optional: written["optionalOldSelf"] == true,
            name: if message.is_empty() { source } else { message }.trim().to_owned(),
            has_message: !message.is_empty(),
            message_expression: expression.and_then(Result::ok).map(|program| program.node),
            reason: reason(written).unwrap_or(Reason::Invalid),
            field: field_path::resolve(text(written, "fieldPath"), schema).unwrap_or_default(),
        }
    }

    /// Compiles the `rule` or the `messageExpression`, and notes its cost or its error.
    fn expression(
        &mut self,
        written: &Value,
        name: &str,
        shape: &Shape,
        path: &str,
        repeats: u64,
    ) -> Result<Program, String> {
        let field = child(path, name);
        let program = program(written, name, shape);
        match &program {
            Ok(program) => {
                let cost = program.max_cost.saturating_mul(repeats);
                self.limit(&field, &format!("estimated {name} cost"), cost, MAX_EXPRESSION_COST);
                self.costs.push((cost, field));
            }
            Err(problem) => self.compilation.push(field_error(field, Reason::Invalid, text(written, name), problem)),
        }
        program
    }

    fn limit_total(&mut self) {
        let total = self.costs.iter().fold(0_u64, |sum, (cost, _)| sum.saturating_add(*cost));
        if total <= MAX_SCHEMA_COST {
            return;
        }
        // The four most expensive are named, if each makes up a hundredth of the limit.
        self.costs.retain(|(cost, _)| *cost >= MAX_SCHEMA_COST / 100);
        for _ in 0..4 {
            let Some(costliest) = (0..self.costs.len()).rev().max_by_key(|index| self.costs[*index].0) else { break };
            let detail = "contributed to estimated rule cost total exceeding cost limit for entire OpenAPIv3 schema";
            self.compilation.push(field_error(self.costs.remove(costliest).1, Reason::Forbidden, "", detail));
        }
        let what = format!("{RULES} estimated rule cost total for entire OpenAPIv3 schema");
        self.limit("", &what, total, MAX_SCHEMA_COST);
    }

    fn limit(&mut self, field: &str, what: &str, cost: u64, limit: u64) {
        let factor = match cost as f64 / limit as f64 {
            _ if cost <= limit => return,
            factor @ ..1.5 => format!("{factor:.6}"),
            factor @ ..=100.0 => format!("{factor:.1}"),
            _ => "more than 100".to_owned(),
        };
        let detail = format!(
            "{what} exceeds budget by factor of {factor}x (bound the lists, maps and strings that it reads with \
             maxItems, maxProperties and maxLength, or simplify it)"
        );
        self.compilation.push(field_error(field.to_owned(), Reason::Forbidden, "", &detail));
    }
}

fn program(written: &Value, name: &str, shape: &Shape) -> Result<Program, String> {
    let ty = shape.ty().ok_or("a rule needs a type for self, and the schema gives none here")?;
    let old = if written["optionalOldSelf"] == true { Type::optional(ty.clone()) } else { ty.clone() };
    let is_rule = name == "rule";
    let result = if is_rule { "bool" } else { "string" };
    check::compile(text(written, name), &[("self", ty), ("oldSelf", old)], shape, result).map_err(|refusal| {
        match refusal {
            Refusal::Invalid(problem) if is_rule => format!("compilation failed: {problem}"),
            Refusal::Invalid(problem) => format!("{name} compilation failed: {problem}"),
            Refusal::Gives(ty) if is_rule => format!("cel expression must evaluate to a bool, not {ty}"),
            Refusal::Gives(ty) => format!("{name} must evaluate to a string, not {ty}"),
        }
    })
}

fn reason(written: &Value) -> Option<Reason> {
    REASONS.into_iter().find(|reason| written["reason"] == reason.as_str())
}

fn text<'a>(object: &'a Value, name: &str) -> &'a str {
    object[name].as_str().unwrap_or_default()
}
