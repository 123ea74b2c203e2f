//! One admission webhook of a configuration, and which requests it asks to see.

use std::sync::{Arc, Mutex};

use kicksled_cel::{Condition, Facts};
use kicksled_model::Object;
use kicksled_model::json::{items, text};
use kicksled_model::schema::Resource;
use kicksled_model::selector::LabelSelector;
use kicksled_store::{Entry, lock};
use serde_json::Value;

use crate::ApiError;
use crate::admission::Operation;
use crate::webhooks::Endpoint;

pub(crate) struct Hook {
    pub endpoint: Arc<Endpoint>,
    pub(super) fails_open: bool,
    /// It wants to see an object again if a later webhook changes it.
    pub is_reinvoked: bool,
    /// It wants requests in other versions too, converted to one that it names.
    pub(super) takes_equivalents: bool,
    rules: Value,
    pub(super) namespaces: LabelSelector,
    objects: LabelSelector,
    conditions: Vec<(String, Result<Condition, String>)>,
    /// The failure that was last logged, if the webhook has not worked since.
    logged_failure: Mutex<Option<String>>,
}

impl Hook {
    pub(crate) fn all_of(configuration: &Arc<Entry<Object>>) -> Vec<Arc<Self>> {
        items(&configuration.value.view::<Value>()["webhooks"]).map(Self::new).map(Arc::new).collect()
    }

    fn new(hook: &Value) -> Self {
        let condition = |it: &Value| (text(&it["name"]).to_owned(), Condition::compile(text(&it["expression"])));
        Self {
            endpoint: Arc::new(Endpoint::of_admission(hook)),
            fails_open: hook["failurePolicy"] == "Ignore",
            is_reinvoked: hook["reinvocationPolicy"] == "IfNeeded",
            takes_equivalents: hook["matchPolicy"] != "Exact",
            rules: hook["rules"].clone(),
            namespaces: LabelSelector::from_field(&hook["namespaceSelector"]).unwrap_or_default(),
            objects: LabelSelector::from_field(&hook["objectSelector"]).unwrap_or_default(),
            conditions: items(&hook["matchConditions"]).map(condition).collect(),
            logged_failure: Mutex::default(),
        }
    }

    /// It has given no usable answer. Its `failurePolicy` says whether the request goes on, with no result.
    pub(super) fn failed<T>(&self, why: &str) -> Result<Option<T>, ApiError> {
        let name = &self.endpoint.name;
        if !self.fails_open {
            return Err(ApiError::internal(format!("Internal error occurred: failed calling webhook {name:?}: {why}")));
        }
        // A webhook that is down fails for every write, so a failure that only repeats the last is no warning.
        let last = lock(&self.logged_failure).replace(why.to_owned());
        if last.as_deref() == Some(why) {
            tracing::debug!("failed calling webhook {name:?} again: {why}");
        } else {
            tracing::warn!("failed calling webhook {name:?}, and going on since its failurePolicy is Ignore: {why}");
        }
        Ok(None)
    }

    pub(super) fn note_success(&self) {
        *lock(&self.logged_failure) = None;
    }

    pub(crate) fn names(&self, operation: Operation, resource: &Resource, subresource: &str) -> bool {
        let is = |pattern: &str, name: &str| pattern == "*" || pattern == name;
        items(&self.rules).any(|rule| {
            let has = |list: &str, name: &str| items(&rule[list]).any(|pattern| is(text(pattern), name));
            let mut paths = items(&rule["resources"]).map(text).map(|path| path.split_once('/').unwrap_or((path, "")));
            has("operations", operation.name())
                && has("apiGroups", &resource.group)
                && has("apiVersions", &resource.version)
                && paths.any(|(plural, sub)| is(plural, &resource.plural) && is(sub, subresource))
                && rule["scope"] != if resource.namespaced { "Cluster" } else { "Namespaced" }
        })
    }

    /// Either of an update's two versions will do.
    pub(super) fn selects_either(&self, objects: [&Value; 2]) -> bool {
        let mut metadata = objects.into_iter().filter_map(|object| object.get("metadata"));
        self.objects.is_empty() || metadata.any(|metadata| self.objects.matches(|key| metadata["labels"][key].as_str()))
    }

    /// One condition that is false settles it, even if another cannot be evaluated.
    pub(super) fn conditions_hold(&self, facts: &Facts<'_>) -> Result<bool, String> {
        let mut verdict = Ok(true);
        for (name, condition) in &self.conditions {
            match condition.as_ref().map_err(String::clone).and_then(|condition| condition.holds(facts)) {
                Ok(true) => {}
                Ok(false) => return Ok(false),
                Err(why) => {
                    verdict = Err(format!("matchCondition {name:?} of webhook {:?} failed: {why}", self.endpoint.name))
                }
            }
        }
        verdict
    }
}
