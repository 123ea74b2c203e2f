//! One binding of a policy, and the parameters that it finds for a request.

use std::sync::Arc;

use kicksled_model::Object;
use kicksled_model::json::{items, text};
use kicksled_model::selector::LabelSelector;
use kicksled_store::Entry;
use serde_json::Value;

use crate::admission::webhook::Filter;
use crate::admission::{Context, meta};
use crate::{ApiError, Stop};

pub(super) struct Binding {
    pub name: String,
    pub policy: String,
    pub filter: Filter,
    actions: Value,
    /// Null if it gives no parameters.
    param_ref: Value,
}

impl Binding {
    pub(super) fn new(binding: &Value) -> Self {
        let spec = &binding["spec"];
        Self {
            name: meta(binding, "name").to_owned(),
            policy: text(&spec["policyName"]).to_owned(),
            filter: Filter::new(&spec["matchResources"], spec["matchResources"].get("resourceRules")),
            actions: spec["validationActions"].clone(),
            param_ref: spec["paramRef"].clone(),
        }
    }

    /// Whether a failure leads to this action: `Deny`, `Warn` or `Audit`.
    pub(super) fn takes(&self, action: &str) -> bool {
        items(&self.actions).any(|it| it == action)
    }

    /// The policy is evaluated once for each of these. One that has no parameters is evaluated once, with null.
    pub(super) fn params(&self, param_kind: &Value, namespace: &str, cx: &Context<'_>) -> Result<Vec<Value>, Stop> {
        if param_kind.is_null() {
            return Ok(vec![Value::Null]);
        }
        let fail = |why: &str| Err(ApiError::bad_request(why).into());
        let (api_version, name) = (text(&param_kind["apiVersion"]), text(&param_kind["kind"]));
        let Some(kind) = cx.catalog.at(cx.unguarded).by_type(api_version, name) else {
            return fail(&format!("failed to find resource referenced by paramKind: '{api_version}, Kind={name}'"));
        };
        if self.param_ref.is_null() {
            return Ok(vec![Value::Null]);
        }
        let namespace = match (kind.resource.namespaced, text(&self.param_ref["namespace"])) {
            (true, "") if namespace.is_empty() => {
                return fail("cannot use namespaced paramRef in policy binding that matches cluster-scoped resources");
            }
            (true, "") => namespace,
            (true, given) | (false, given @ "") => given,
            (false, _) => return fail("paramRef.namespace must not be provided for a cluster-scoped `paramKind`"),
        };
        let found: Vec<_> = if let Some(name) = self.param_ref["name"].as_str() {
            cx.unguarded.get(&kind.key(namespace, name)).into_iter().collect()
        } else {
            let selector = LabelSelector::from_field(&self.param_ref["selector"]).unwrap_or_default();
            cx.unguarded
                .under(&kind.prefix(namespace))
                .filter(|it| selector.matches(|key| it.value.label(key)))
                .collect()
        };
        if found.is_empty() && self.param_ref["parameterNotFoundAction"] == "Deny" {
            return fail("no params found for policy binding with `Deny` parameterNotFoundAction");
        }
        let read = |entry: &Arc<Entry<Object>>| {
            let mut params = kind.read(&entry.value, cx.replies)?;
            params["metadata"]["resourceVersion"] = entry.revision.to_string().into();
            Ok(params)
        };
        found.into_iter().map(read).collect()
    }
}
