//! RuntimeClass: which runtime runs the Pods that name it, and what that adds to them.

use std::collections::HashSet;

use kicksled_model::names::dns_label;

use super::ratchet::ratchet;
use super::{Column, Strategy, labels, pod, resources};
use crate::cursor::Cursor;

pub(super) static STRATEGY: Strategy = Strategy {
    creates_on_update: true,
    unconditional_update: false,
    bare_finalizers: true,
    validate: |class, old| {
        ratchet(class, old, validate);
        if let Some(old) = old {
            class.at("handler").immutable(old.at("handler"));
        }
    },
    columns: &[Column::NAME, Column::new("Handler", |class, _| class.at("handler").into()), Column::AGE],
    ..Strategy::NONE
};

fn validate(class: Cursor) {
    class.at("handler").expected().is(dns_label);
    class.at("overhead").at("podFixed").with(resources::container_list);
    class.at("scheduling").at("nodeSelector").with(labels::validate);
    let mut seen = HashSet::new();
    for toleration in class.at("scheduling").at("tolerations").items() {
        let identity = ["key", "operator", "value", "effect"].map(|field| toleration.at(field).str());
        toleration.with(pod::toleration).unique(seen.insert(identity), "");
    }
}
