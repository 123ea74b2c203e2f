//! One admission webhook of a configuration, and which requests it asks to see.

use std::sync::{Arc, Mutex};

use kicksled_cel::{Compiler, Facts};
use kicksled_model::Object;
use kicksled_model::json::{items, text};
use kicksled_model::schema::Resource;
use kicksled_store::{Entry, lock};
use serde_json::Value;

use super::{Conditions, Filter};
use crate::ApiError;
use crate::admission::Operation;
use crate::webhooks::Endpoint;

pub(crate) struct Hook {
    pub endpoint: Arc<Endpoint>,
    pub(super) fails_open: bool,
    /// It wants to see an object again if a later webhook changes it.
    pub is_reinvoked: bool,
    pub(super) filter: Filter,
    conditions: Conditions,
    /// The failure that was last logged, if the webhook has not worked since.
    logged_failure: Mutex<Option<String>>,
}

impl Hook {
    pub(crate) fn all_of(configuration: &Arc<Entry<Object>>) -> Vec<Arc<Self>> {
        items(&configuration.value.view::<Value>()["webhooks"]).map(Self::new).map(Arc::new).collect()
    }

    fn new(hook: &Value) -> Self {
        Self {
            endpoint: Arc::new(Endpoint::of_admission(hook)),
            fails_open: hook["failurePolicy"] == "Ignore",
            is_reinvoked: hook["reinvocationPolicy"] == "IfNeeded",
            filter: Filter::new(hook, Some(&hook["rules"])),
            conditions: Conditions::new(&hook["matchConditions"], &Compiler::new(false)),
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
        self.filter.names(operation, resource, subresource)
    }

    pub(super) fn conditions_hold(&self, facts: Facts<'_>) -> Result<bool, String> {
        self.conditions.hold(facts, &Value::Null).map_err(|(condition, why)| {
            format!("matchCondition {:?} of webhook {:?} failed: {why}", text(&condition["name"]), self.endpoint.name)
        })
    }
}
