//! FlowSchema and PriorityLevelConfiguration, with which upstream sorts and queues requests. Here they do nothing.

use std::collections::HashSet;

use kicksled_model::names::{dns_label, dns_subdomain};
use kicksled_model::schema::Schema;
use serde_json::Value;

use super::ratchet::ratchet;
use super::table::or;
use super::{Column, Strategy, spec_changed};
use crate::cursor::{Cursor, Edit};

const VERBS: [&str; 9] = ["create", "delete", "deletecollection", "get", "list", "patch", "proxy", "update", "watch"];
/// Upstream deals a flow its queues from a hash of this many bits.
const MAX_HASH_BITS: f64 = 60.0;

const SHARED: Strategy = Strategy {
    generation: Some(spec_changed),
    warning: |_| Some("kicksled does not sort requests into flows or priority levels"),
    validate_status: |object, old| {
        ratchet(object, Some(old), |object| {
            let mut types = HashSet::new();
            object.at("status").at("conditions").each(|it| _ = it.at("type").required().distinct(&mut types));
        });
    },
    ..Strategy::NONE
};

pub(super) static SCHEMA_STRATEGY: Strategy = Strategy {
    default: |mut schema| _ = schema.make("spec").default_if_empty("matchingPrecedence", 1000),
    validate: |schema, old| ratchet(schema, old, validate_schema),
    columns: &[
        Column::NAME,
        Column::new("PriorityLevel", |it, _| it.at("spec").at("priorityLevelConfiguration").at("name").str().into()),
        Column::new("MatchingPrecedence", |it, _| it.at("spec").at("matchingPrecedence").into()),
        Column::new("DistinguisherMethod", |it, _| {
            or(it.at("spec").at("distinguisherMethod").at("type").str(), "<none>")
        }),
        Column::AGE,
        Column::new("MissingPL", |schema, _| {
            schema.at("status").at("conditions").find("type", "Dangling").map_or("?", |it| it.at("status").str()).into()
        }),
    ],
    ..SHARED
};

pub(super) static LEVEL_STRATEGY: Strategy = Strategy {
    default: default_level,
    validate: |level, old| {
        // A stored level may lack the defaults, and what they make invalid is no fault of this update.
        let schema = Schema::builtin("flowcontrol.apiserver.k8s.io/v1", "PriorityLevelConfiguration");
        let schema = schema.expect("it is built in");
        let mut old = old.map(|old| old.value().clone());
        old.iter_mut().for_each(|old| default_level(Edit::new(old, schema)));
        ratchet(level, old.as_ref().map(|old| Cursor::new(old, schema)), validate_level);
    },
    columns: &[
        Column::NAME,
        Column::new("Type", |level, _| level.at("spec").at("type").str().into()),
        Column::new("NominalConcurrencyShares", |it, _| {
            or_none(it.at("spec").at("limited").at("nominalConcurrencyShares"))
        }),
        Column::new("Queues", |level, _| queuing_cell(level, "queues")),
        Column::new("HandSize", |level, _| queuing_cell(level, "handSize")),
        Column::new("QueueLengthLimit", |level, _| queuing_cell(level, "queueLengthLimit")),
        Column::AGE,
    ],
    ..SHARED
};

fn validate_schema(schema: Cursor) {
    let spec = schema.at("spec");
    let precedence = spec.at("matchingPrecedence").in_range(1..=10_000);
    precedence.must(
        precedence.int() != 1 || is_exempt(schema),
        "only the schema named 'exempt' may have matchingPrecedence 1",
    );
    spec.at("distinguisherMethod").with(|method| _ = method.at("type").required().one_of(&["ByNamespace", "ByUser"]));
    spec.at("priorityLevelConfiguration").at("name").required().is(dns_subdomain);
    for rule in spec.at("rules").items() {
        rule.at("subjects").required().each(subject);
        let (on_resources, on_paths) = (rule.at("resourceRules"), rule.at("nonResourceRules"));
        if on_resources.is_empty() && on_paths.is_empty() {
            rule.missing("at least one of resourceRules and nonResourceRules has to be non-empty");
        }
        for rule in on_resources.items() {
            verbs(rule.at("verbs"));
            for list in ["apiGroups", "resources"] {
                named(rule.at(list).required(), |_| Ok(()));
            }
            named(rule.at("namespaces").required_if(!rule.at("clusterScope").is_true()), dns_label);
        }
        for rule in on_paths.items() {
            verbs(rule.at("verbs"));
            named(rule.at("nonResourceURLs").required(), path_pattern);
        }
    }
}

fn subject(subject: Cursor) {
    let kind = subject.at("kind").required().one_of(&["Group", "ServiceAccount", "User"]).str();
    for (field, its_kind) in [("group", "Group"), ("serviceAccount", "ServiceAccount"), ("user", "User")] {
        let who = subject.at(field).present_if(kind == its_kind, "");
        who.only_if(kind == its_kind, format_args!("is only for the kind {its_kind}"))
            .with(|who| _ = who.at("name").required());
    }
    subject.at("serviceAccount").with(|account| {
        account.at("name").is(|name| if name == "*" { Ok(()) } else { dns_subdomain(name) });
        account.at("namespace").required().is(dns_label);
    });
}

/// A list is either `*` alone, or names that each take this form.
fn named(list: Cursor, form: fn(&str) -> Result<(), &'static str>) {
    if list.strs().any(|name| name == "*") {
        list.must(list.len() == 1, "may have nothing else beside \"*\"");
    } else {
        list.each_is(form);
    }
}

fn verbs(verbs: Cursor) {
    named(verbs.required(), |_| Ok(()));
    if verbs.strs().any(|verb| verb != "*" && !VERBS.contains(&verb)) {
        verbs.unsupported(format_args!("supported values: \"{}\"", VERBS.join("\", \"")));
    }
}

fn path_pattern(path: &str) -> Result<(), &'static str> {
    let has_inner_wildcard = path.strip_suffix("/*").unwrap_or(path).contains('*');
    if !path.starts_with('/') || path.contains(' ') || path.contains("//") || has_inner_wildcard {
        return Err(
            "must begin with a slash, and may have no space, no empty segment, and no \"*\" but as its last segment",
        );
    }
    Ok(())
}

fn default_level(mut level: Edit) {
    let mut spec = level.at("spec");
    spec.at("exempt").default("nominalConcurrencyShares", 0).default("lendablePercent", 0);
    let mut limited = spec.at("limited");
    let mut response =
        limited.default("nominalConcurrencyShares", 30).default("lendablePercent", 0).at("limitResponse");
    response
        .at("queuing")
        .default_if_empty("handSize", 8)
        .default_if_empty("queues", 64)
        .default_if_empty("queueLengthLimit", 50);
}

fn validate_level(level: Cursor) {
    let spec = level.at("spec");
    let kind = spec.at("type").required().one_of(&["Exempt", "Limited"]);
    kind.must((kind.str() == "Exempt") == is_exempt(level), "must be 'Exempt' if and only if `name` is 'exempt'");
    let is_limited = kind.str() == "Limited";
    let exempt = spec.at("exempt").only_if(!is_limited, "is only for the type Exempt");
    let limited = spec.at("limited").present_if(is_limited, "").only_if(is_limited, "is only for the type Limited");
    for shares in [exempt, limited] {
        shares.at("nominalConcurrencyShares").at_least(0);
        shares.at("lendablePercent").in_range(0..=100);
    }
    limited.at("borrowingLimitPercent").at_least(0);
    limited.with(|limited| {
        let response = limited.at("limitResponse");
        let queues = response.at("type").required().one_of(&["Queue", "Reject"]).str() == "Queue";
        response.at("queuing").present_if(queues, "").only_if(queues, "is only for the type Queue").with(queuing);
    });
}

fn queuing(queuing: Cursor) {
    queuing.at("queueLengthLimit").at_least(1);
    let queues = queuing.at("queues").in_range(1..=10_000_000).int().max(1);
    let hand = queuing.at("handSize").in_range(1..=queues);
    let bits = (queues as f64).log2() * hand.int() as f64;
    hand.must(
        bits <= MAX_HASH_BITS,
        format_args!("times the binary logarithm of queues must be at most {MAX_HASH_BITS}"),
    );
}

fn is_exempt(object: Cursor) -> bool {
    object.at("metadata").at("name").str() == "exempt"
}

fn queuing_cell(level: Cursor, field: &'static str) -> Value {
    let limited = level.at("spec").at("limited").if_set();
    limited.map_or("<none>".into(), |it| or_none(it.at("limitResponse").at("queuing").at(field)))
}

fn or_none(field: Cursor) -> Value {
    field.if_set().map_or("<none>".into(), Value::from)
}
