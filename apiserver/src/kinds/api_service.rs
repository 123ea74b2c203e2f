//! APIService: says which server answers for one version of a group.

use kicksled_model::names::{dns_1035_label, dns_subdomain, path_segment};
use serde_json::{Value, json};

use super::{Column, Strategy};
use crate::cursor::{Cursor, Edit};

/// The reason and the message of an APIService that has no Service.
pub(crate) const LOCAL: (&str, &str) = ("Local", "Local APIServices are always available");

pub(super) static STRATEGY: Strategy = Strategy {
    name: path_segment,
    unconditional_update: false,
    bare_finalizers: true,
    default: |mut api| _ = api.at("spec").at("service").default("port", 443),
    prepare,
    validate,
    validate_status: |api, _| {
        for condition in api.at("status").at("conditions").items() {
            condition.at("status").one_of(&["True", "False", "Unknown"]);
        }
    },
    columns: &[
        Column::NAME,
        Column::new("Service", |api, _| {
            let name = |service: Cursor| format!("{}/{}", service.at("namespace").str(), service.at("name").str());
            api.at("spec").at("service").if_set().map_or("Local".to_owned(), name).into()
        }),
        Column::new("Available", |api, _| availability(api)),
        Column::AGE,
    ],
    ..Strategy::NONE
};

fn prepare(mut api: Edit, old: Option<Cursor>) {
    if old.is_none() && !api.get("spec").at("service").is_set() {
        let ((reason, message), now) = (LOCAL, api.get("metadata").at("creationTimestamp").value().clone());
        let available = json!({"type": "Available", "status": "True", "lastTransitionTime": now, "reason": reason, "message": message});
        api.set("status", json!({"conditions": [available]}));
    }
}

fn validate(api: Cursor, old: Option<Cursor>) {
    let spec = api.at("spec");
    if old.is_some_and(|old| spec.equals(old.at("spec"))) {
        return;
    }
    let (group, version) = (spec.at("group"), spec.at("version"));
    let (name, wanted) = (api.at("metadata").at("name"), format!("{}.{}", version.str(), group.str()));
    name.must(name.str() == wanted, format_args!("must be `spec.version+\".\"+spec.group`: {wanted:?}"));
    group.required_if(version.str() != "v1").is(dns_subdomain);
    version.expected().is(dns_1035_label);
    spec.at("groupPriorityMinimum").expected().in_range(1..=20_000);
    spec.at("versionPriority").expected().in_range(1..=1000);

    let (service, bundle, insecure) = (spec.at("service"), spec.at("caBundle"), spec.at("insecureSkipTLSVerify"));
    if service.is_set() {
        service.at("namespace").required();
        service.at("name").required();
        service.at("port").in_range(1..=65_535);
        insecure.must(!insecure.is_true() || bundle.is_empty(), "may not be true if caBundle is present");
    } else {
        bundle.must(bundle.is_empty(), "local APIServices may not have a caBundle");
        insecure.must(!insecure.is_true(), "local APIServices may not have insecureSkipTLSVerify");
    }
}

fn availability(api: Cursor) -> Value {
    let Some(condition) = api.at("status").at("conditions").find("type", "Available") else { return "Unknown".into() };
    match (condition.at("status").str(), condition.at("reason").str()) {
        (status @ "True", _) | (status, "") => status.into(),
        (status, reason) => format!("{status} ({reason})").into(),
    }
}
