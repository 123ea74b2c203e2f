//! Walks an object, and runs each rule on the values at its place.
//!
//! On an update each value is paired with its old value: fields by name, and the items of a list by their keys if they
//! have any. The pairing serves transition rules, and also *ratcheting*. A rule may be newer than an object that
//! breaks it, and that must not block changes elsewhere, so a failure is tolerated where the value has not changed.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use kicksled_model::field_error::{FieldError, Reason};
use kicksled_model::json::items;
use serde_json::Value;

use super::{Rule, RuleTree, child, field_error};
use crate::meter::{Error, Result};
use crate::program::{Op, Run};
use crate::shape::{Identity, Kind, Shape};
use crate::value::Val;

/// As upstream, for all the rules on one object.
const MAX_OBJECT_COST: u64 = 10_000_000;
/// As upstream, for what a `messageExpression` gives.
const MAX_MESSAGE: usize = 5 * 1024;
/// A list of a million bad items must not get a million messages.
const MAX_ERRORS: usize = 1000;

pub(super) fn check(root: &RuleTree, object: &Value, old: Option<&Value>) -> (Vec<FieldError>, Vec<FieldError>) {
    let mut walk = Walk { ratchets: true, ..Walk::default() };
    walk.visit(root, "", &Pair::new(root, object, old, None));
    (walk.errors, walk.tolerated)
}

#[derive(Default)]
pub(super) struct Walk {
    pub(super) errors: Vec<FieldError>,
    tolerated: Vec<FieldError>,
    ratchets: bool,
    spent: u64,
    is_over: bool,
}

/// A value, and its old value.
struct Pair<'a> {
    tree: &'a RuleTree,
    new: &'a Value,
    old: Option<&'a Value>,
    parent: Option<&'a Pair<'a>>,
    is_unchanged: OnceCell<bool>,
}

impl<'a> Pair<'a> {
    fn new(tree: &'a RuleTree, new: &'a Value, old: Option<&'a Value>, parent: Option<&'a Self>) -> Self {
        Self { tree, new, old: old.filter(|old| !old.is_null()), parent, is_unchanged: OnceCell::new() }
    }

    /// A value with no old value, such as an item of a plain list, is unchanged if the whole list is.
    fn is_unchanged(&self) -> bool {
        *self.is_unchanged.get_or_init(|| match self.old {
            Some(old) => is_same(self.new, old, self.tree.shape.as_deref()),
            None => self.parent.is_some_and(Self::is_unchanged),
        })
    }
}

impl Walk {
    /// A default must pass both as a new value and as one that an update keeps.
    pub(super) fn check_default(&mut self, tree: &RuleTree, path: &str, default: &Value) {
        let before = self.errors.len();
        for old in [Some(default), None] {
            if self.errors.len() == before {
                self.visit(tree, path, &Pair::new(tree, default, old, None));
            }
        }
    }

    fn visit(&mut self, tree: &RuleTree, path: &str, pair: &Pair) {
        if pair.new.is_null() || self.is_over {
            return;
        }
        if let Some(shape) = &tree.shape {
            tree.rules.iter().for_each(|rule| self.apply(rule, shape, path, pair));
        }
        let old_field = |name: &str| pair.old.and_then(|old| old.get(name));
        for (name, tree) in &tree.properties {
            if let Some(new) = pair.new.get(name) {
                self.visit(tree, &child(path, name), &Pair::new(tree, new, old_field(name), Some(pair)));
            }
        }
        let Some(element) = &tree.element else { return };
        for (key, new) in pair.new.as_object().into_iter().flatten() {
            self.visit(element, &format!("{path}[{key}]"), &Pair::new(element, new, old_field(key), Some(pair)));
        }
        let old_item = old_items(&tree.identity, pair.old.unwrap_or(&Value::Null));
        for (index, new) in items(pair.new).enumerate() {
            self.visit(element, &format!("{path}[{index}]"), &Pair::new(element, new, old_item(new), Some(pair)));
        }
    }

    fn apply(&mut self, rule: &Rule, shape: &Shape, path: &str, pair: &Pair) {
        if self.is_over || rule.is_transition && pair.old.is_none() && !rule.old_is_optional {
            return;
        }
        let name = &rule.name;
        let verdict = rule.test.as_ref().map(|test| self.run(test, shape, pair, rule.old_is_optional)?.truth());
        let problem = match verdict {
            _ if self.spent > MAX_OBJECT_COST => {
                self.is_over = true;
                "validation failed due to running out of cost budget, no further validation rules will be run"
                    .to_owned()
            }
            Ok(Ok(true)) => return,
            Ok(Ok(false)) if self.ratchets && !rule.is_transition && pair.is_unchanged() => {
                if self.tolerated.len() < FieldError::MAX_REPORTED {
                    self.report_failure(rule, shape, path, pair);
                    // A failure that has ended the walk stays an error, since the other rules have not run.
                    self.tolerated.extend(self.errors.pop_if(|_| !self.is_over));
                }
                return;
            }
            Ok(Ok(false)) => return self.report_failure(rule, shape, path, pair),
            Ok(Err(error @ Error::Exhausted)) => {
                self.is_over = true;
                format!(
                    "'{error}': no further validation rules will be run due to call cost exceeds limit for rule: {name}"
                )
            }
            Ok(Err(error @ Error::NoOverload)) => {
                format!(
                    "'{error}': call arguments did not match a supported operator, function or macro signature \
                     for rule: {name}"
                )
            }
            Ok(Err(error)) => format!("{error} evaluating rule: {name}"),
            Err(problem) => format!("rule compile error: {problem}"),
        };
        self.report(field_error(path.to_owned(), Reason::Invalid, &pair.tree.type_name, &problem));
    }

    fn report_failure(&mut self, rule: &Rule, shape: &Shape, path: &str, pair: &Pair) {
        let is_fit = |message: &str| (1..=MAX_MESSAGE).contains(&message.len()) && !message.contains('\n');
        // Upstream gives a message the plain old value, even where the rule got an optional.
        let (reason, message) = match rule.message_expression.as_ref().map(|node| self.run(node, shape, pair, false)) {
            Some(Ok(Val::String(message))) if is_fit(message.trim()) => (rule.reason, message.trim().to_owned()),
            Some(Err(Error::Exhausted)) => {
                self.is_over = true;
                let problem =
                    "no further validation rules will be run due to call cost exceeds limit for messageExpression";
                (Reason::Invalid, problem.to_owned())
            }
            // A message that goes wrong must not hide that the rule failed.
            _ if rule.has_message => (rule.reason, rule.name.clone()),
            _ => (rule.reason, format!("failed rule: {}", rule.name)),
        };
        self.report(field_error(child(path, &rule.field), reason, &pair.tree.type_name, &message));
    }

    fn report(&mut self, error: FieldError) {
        self.errors.push(error);
        self.is_over |= self.errors.len() >= MAX_ERRORS;
    }

    fn run<'a>(&mut self, node: &'a Op, shape: &'a Shape, pair: &Pair<'a>, old_is_optional: bool) -> Result<Val<'a>> {
        let old = match pair.old.map(|old| Val::view(old, shape)) {
            old if old_is_optional => old.transpose().map(Val::optional),
            old => old.unwrap_or(Err(Error::NoOverload)),
        };
        let mut run = Run::new(vec![Val::view(pair.new, shape), old]);
        let value = run.value(node);
        self.spent += run.meter.spent();
        value
    }
}

/// Returns a function that finds the old item with the same keys as a new one. Without keys it finds none.
fn old_items<'a>(identity: &'a Identity, list: &'a Value) -> impl Fn(&Value) -> Option<&'a Value> {
    let key = |item: &Value| identity.key(item.as_object()?);
    // Of several items with one key, the first counts.
    let by_key: BTreeMap<_, _> = items(list).rev().filter_map(|item| Some((key(item)?, item))).collect();
    move |new| by_key.get(&key(new)?).copied()
}

/// Equal, but for the order of items that have keys.
fn is_same(new: &Value, old: &Value, shape: Option<&Shape>) -> bool {
    match (new, old, shape.map(|shape| &shape.kind)) {
        (Value::Array(items), Value::Array(others), Some(Kind::List(shape, identity @ Identity::Keys(_)))) => {
            let old_item = old_items(identity, old);
            items.len() == others.len()
                && items.iter().all(|item| old_item(item).is_some_and(|old| is_same(item, old, Some(shape))))
        }
        (Value::Object(fields), Value::Object(others), Some(_)) => {
            let inner = |name| shape.and_then(|shape| shape.element().or(shape.property(name))).map(|shape| &**shape);
            fields.len() == others.len()
                && fields.iter().all(|(name, new)| others.get(name).is_some_and(|old| is_same(new, old, inner(name))))
        }
        _ => new == old,
    }
}
