//! MutatingWebhookConfiguration and ValidatingWebhookConfiguration. They are acted on in `crate::admission`.

use std::collections::HashSet;

use kicksled_cel::{Compiler, Purpose};
use kicksled_model::names::{dns_1035_label, dns_subdomain, qualified_name};
use serde_json::json;

use super::admission_policy::expression;
use super::stored::EXTENSION;
use super::table::Column;
use super::{Strategy, labels};
use crate::cursor::{Cursor, Edit};
use crate::webhooks::{REVIEW_VERSIONS, UNREADABLE_URL, parse_url};

pub(super) const VALIDATING_STRATEGY: Strategy = Strategy {
    generation: Some(|new, old| new["webhooks"] != old["webhooks"]),
    default: |mut configuration| configuration.each("webhooks").for_each(default),
    validate,
    columns: &[
        Column::NAME,
        Column::new("Webhooks", |configuration, _| configuration.at("webhooks").len().into()).integer(),
        Column::AGE,
    ],
    ..EXTENSION
};

pub(super) const MUTATING_STRATEGY: Strategy = Strategy {
    default: |mut configuration| {
        for mut webhook in configuration.each("webhooks") {
            webhook.default("reinvocationPolicy", "Never");
            default(webhook);
        }
    },
    validate: |configuration, _| {
        validate(configuration, None);
        let webhooks = configuration.at("webhooks");
        webhooks.each(|webhook| _ = webhook.at("reinvocationPolicy").one_of(&["IfNeeded", "Never"]));
    },
    ..VALIDATING_STRATEGY
};

fn default(mut webhook: Edit) {
    webhook.default("failurePolicy", "Fail").default("timeoutSeconds", 10);
    webhook.at("clientConfig").at("service").default("port", 443);
    default_match(webhook, &["rules"]);
}

/// Which requests a webhook or a policy is for: by default, all that its lists of rules allow.
pub(super) fn default_match(mut filter: Edit, lists: &[&str]) {
    filter.default("matchPolicy", "Equivalent");
    filter.default("namespaceSelector", json!({})).default("objectSelector", json!({}));
    for list in lists {
        filter.each(list).for_each(|mut rule| _ = rule.default("scope", "*"));
    }
}

fn validate(configuration: Cursor, _: Option<Cursor>) {
    let mut names = HashSet::new();
    for webhook in configuration.at("webhooks").items() {
        let name = webhook.at("name").required().is(dns_subdomain).distinct(&mut names);
        let has_three_parts = name.str().split('.').count() >= 3;
        name.must(has_three_parts, "must be a domain of at least three parts, such as pods.example.com");
        webhook.at("failurePolicy").one_of(&["Fail", "Ignore"]);
        webhook.at("matchPolicy").one_of(&["Equivalent", "Exact"]);
        webhook.at("timeoutSeconds").in_range(1..=30);
        webhook.at("sideEffects").present("").one_of(&["None", "NoneOnDryRun"]);
        webhook.at("namespaceSelector").with(labels::selector);
        webhook.at("objectSelector").with(labels::selector);
        webhook.at("rules").each(rule);
        webhook.at("matchConditions").with(|list| conditions(list, &Compiler::new(false)));
        review_versions(webhook.at("admissionReviewVersions"));
        client(webhook.at("clientConfig"));
    }
}

/// An admission webhook's or a conversion webhook's.
pub(super) fn review_versions(versions: Cursor) {
    let mut seen = HashSet::new();
    versions.each(|version| _ = version.is(dns_1035_label).must(seen.insert(version.str()), "is given twice"));
    versions.required().must(versions.strs().any(|it| REVIEW_VERSIONS.contains(&it)), "must include v1 or v1beta1");
}

/// Of an admission webhook or a conversion webhook.
pub(super) fn client(config: Cursor) {
    let (url, service) = (config.at("url"), config.at("service"));
    if url.is_set() == service.is_set() {
        return config.missing("exactly one of url or service is required");
    } else if url.is_set() {
        return match parse_url(url.str()) {
            Err(why @ UNREADABLE_URL) => url.missing(why),
            Err(why) => url.invalid(why),
            Ok(_) => {}
        };
    }
    service.at("name").required();
    service.at("namespace").required();
    service.at("port").in_range(1..=65535);
    let path = service.at("path").unless_empty();
    let is_sound = |rest: &str| rest.strip_suffix('/').unwrap_or(rest).split('/').all(|it| dns_subdomain(it).is_ok());
    let why = "must begin with a slash, and have a DNS subdomain for each segment";
    path.must(path.str() == "/" || path.str().strip_prefix('/').is_some_and(is_sound), why);
}

pub(super) fn rule(rule: Cursor) {
    for list in ["operations", "apiGroups", "apiVersions"].map(|name| rule.at(name)) {
        list.required().must(list.len() == 1 || list.strs().all(|it| it != "*"), "may have nothing else beside \"*\"");
    }
    rule.at("operations").each(|it| _ = it.one_of(&["*", "CONNECT", "CREATE", "DELETE", "UPDATE"]));
    rule.at("apiVersions").each(|version| _ = version.required());
    rule.at("scope").one_of(&["*", "Cluster", "Namespaced"]);

    // As upstream, a wildcard forbids only those resources that it covers and that come after it.
    let (resources, mut seen) = (rule.at("resources").required(), HashSet::new());
    for resource in resources.items() {
        if let Some((plural, part)) = resource.required().str().split_once('/') {
            let is_covered = seen.contains(&*format!("{plural}/*")) || seen.contains(&*format!("*/{part}"));
            resource.must(!is_covered, "is covered by a wildcard before it");
        }
        seen.insert(resource.str());
    }
    let last_whole = resources.strs().filter(|resource| !resource.contains('/')).last();
    resources.must(!seen.contains("*") || last_whole == Some("*"), "may have only subresources after \"*\"");
    resources.must(!seen.contains("*/*") || resources.len() == 1, "may have nothing else beside \"*/*\"");
}

pub(super) fn conditions(conditions: Cursor, compiler: &Compiler) {
    let mut names = HashSet::new();
    for condition in conditions.max_items(64).items() {
        condition.at("name").required().is(qualified_name).distinct(&mut names);
        expression(condition.at("expression"), |source| compiler.compile(source, Purpose::MatchCondition).map(drop));
    }
}
