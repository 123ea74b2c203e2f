//! Which requests a webhook, a policy or a binding is for. All three say it in the same way.

use std::sync::Arc;

use kicksled_cel::{Compiler, Evaluation, Expression, Facts, Purpose};
use kicksled_model::Object;
use kicksled_model::json::{items, text};
use kicksled_model::schema::Resource;
use kicksled_model::selector::LabelSelector;
use kicksled_store::{Key, Snapshot};
use serde_json::Value;

use crate::Kind;
use crate::admission::{Attributes, Context, Operation};
use crate::kinds::NAMESPACES;

pub(crate) struct Filter {
    /// `None` allows every resource.
    rules: Option<Value>,
    excluded: Value,
    /// It wants requests in other versions too, converted to one that it names.
    takes_equivalents: bool,
    namespaces: LabelSelector,
    objects: LabelSelector,
}

/// The version of its kind in which a request is wanted. `None` is the request's own.
pub(crate) type View = Option<Arc<Kind>>;

impl Filter {
    /// `fields` is a webhook, or a policy's or binding's MatchResources.
    pub(crate) fn new(fields: &Value, rules: Option<&Value>) -> Self {
        Self {
            rules: rules.cloned(),
            excluded: fields["excludeResourceRules"].clone(),
            takes_equivalents: fields["matchPolicy"] != "Exact",
            namespaces: LabelSelector::from_field(&fields["namespaceSelector"]).unwrap_or_default(),
            objects: LabelSelector::from_field(&fields["objectSelector"]).unwrap_or_default(),
        }
    }

    /// Whether its rules name this operation on some objects of a resource.
    pub(crate) fn names(&self, operation: Operation, resource: &Resource, subresource: &str) -> bool {
        self.rules.as_ref().is_none_or(|rules| items(rules).any(|rule| covers(rule, operation, resource, subresource)))
    }

    /// `None` if the request is not for it.
    pub(crate) fn select(&self, request: &Attributes<'_>, object: &Value, cx: &Context<'_>) -> Option<View> {
        let is_selected = self.selects_either([object, request.old])
            && self.selects_namespace(request, object, cx.unguarded)
            && self.view_in(&self.excluded, request, object, cx).is_none();
        is_selected.then(|| self.rules.as_ref().map_or(Some(None), |rules| self.view_in(rules, request, object, cx)))?
    }

    fn view_in(&self, rules: &Value, request: &Attributes<'_>, object: &Value, cx: &Context<'_>) -> Option<View> {
        let has_name = |names: &Value| names.is_null() || items(names).any(|name| name == request.name(object));
        let is_named = |kind: &Kind| {
            let mut rules = items(rules).filter(|rule| has_name(&rule["resourceNames"]));
            rules.any(|rule| covers(rule, request.operation, &kind.resource, request.subresource))
        };
        if is_named(request.kind) {
            Some(None)
        } else if self.takes_equivalents && !rules.is_null() {
            cx.catalog.at(cx.unguarded).views_of(request.kind).into_iter().find(|view| is_named(view)).map(Some)
        } else {
            None
        }
    }

    /// Either of an update's two versions will do.
    fn selects_either(&self, objects: [&Value; 2]) -> bool {
        let mut metadata = objects.into_iter().filter_map(|object| object.get("metadata"));
        self.objects.is_empty() || metadata.any(|metadata| self.objects.matches(|key| metadata["labels"][key].as_str()))
    }

    /// A Namespace is in itself, and other objects that have none are in all.
    fn selects_namespace(&self, request: &Attributes<'_>, object: &Value, snapshot: &Snapshot<Object>) -> bool {
        if request.kind.collection() == NAMESPACES && request.subresource.is_empty() && !object.is_null() {
            return self.namespaces.matches(|key| object["metadata"]["labels"][key].as_str());
        }
        let namespace = snapshot.get(&Key::new(NAMESPACES, "", request.namespace(object)));
        namespace.is_none_or(|namespace| self.namespaces.matches(|key| namespace.value.label(key)))
    }
}

fn covers(rule: &Value, operation: Operation, resource: &Resource, subresource: &str) -> bool {
    let is = |pattern: &str, name: &str| pattern == "*" || pattern == name;
    let has = |list: &str, name: &str| items(&rule[list]).any(|pattern| is(text(pattern), name));
    let mut paths = items(&rule["resources"]).map(text).map(|path| path.split_once('/').unwrap_or((path, "")));
    has("operations", operation.name())
        && has("apiGroups", &resource.group)
        && has("apiVersions", &resource.version)
        && paths.any(|(plural, sub)| is(plural, &resource.plural) && is(sub, subresource))
        && rule["scope"] != if resource.namespaced { "Cluster" } else { "Namespaced" }
}

/// The `matchConditions` of a webhook or a policy: each as it was written, and compiled.
pub(crate) struct Conditions(Vec<(Value, Result<Expression, String>)>);

impl Conditions {
    pub(crate) fn new(conditions: &Value, compiler: &Compiler) -> Self {
        let compile = |it: &Value| (it.clone(), compiler.compile(text(&it["expression"]), Purpose::MatchCondition));
        Self(items(conditions).map(compile).collect())
    }

    /// One condition that is false settles it, even if another cannot be evaluated. An error has that condition, and why.
    pub(crate) fn hold(&self, facts: Facts<'_>, params: &Value) -> Result<bool, (&Value, String)> {
        let mut verdict = Ok(true);
        if self.0.is_empty() {
            return verdict;
        }
        let mut evaluation = Evaluation::of_match_conditions(facts, params);
        for (condition, compiled) in &self.0 {
            let compiled = compiled.as_ref().map_err(String::clone);
            match compiled.and_then(|it| evaluation.holds(it).map_err(|why| why.to_string())) {
                Ok(true) => {}
                Ok(false) => return Ok(false),
                Err(why) => verdict = Err((condition, why)),
            }
        }
        verdict
    }
}
