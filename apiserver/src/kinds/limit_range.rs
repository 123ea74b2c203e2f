//! LimitRange: defaults and bounds for each container, Pod or claim of a namespace. An admission plugin applies them.

use std::collections::HashSet;

use kicksled_model::names::qualified_name;
use serde_json::Value;

use super::ratchet::ratchet;
use super::resources::{self, container_resource, is_extended, is_huge_pages};
use super::{Column, Strategy, resource_quota};
use crate::cursor::{Cursor, Edit};

const LISTS: [&str; 5] = ["max", "min", "default", "defaultRequest", "maxLimitRequestRatio"];

/// Pairs of lists of which the first may not be the greater, and the one that is blamed if it is.
const ORDER: [[&str; 3]; 6] = [
    ["min", "max", "min"],
    ["min", "defaultRequest", "defaultRequest"],
    ["defaultRequest", "max", "defaultRequest"],
    ["defaultRequest", "default", "defaultRequest"],
    ["min", "default", "default"],
    ["default", "max", "default"],
];

pub(super) static STRATEGY: Strategy = Strategy {
    creates_on_update: true,
    default: |mut range| range.at("spec").each("limits").for_each(default_limit),
    validate: |range, old| ratchet(range, old, validate),
    columns: &[Column::NAME, Column::CREATED_AT],
    ..Strategy::NONE
};

/// A container's default limit falls back on the maximum, and its default request on that limit or else the minimum.
fn default_limit(mut limit: Edit) {
    for list in LISTS {
        resources::round_up(limit.at(list));
    }
    if limit.get("type").str() == "Container" {
        for (list, fallback) in [("default", "max"), ("defaultRequest", "default"), ("defaultRequest", "min")] {
            let Value::Object(amounts) = limit.get(fallback).into() else { continue };
            for (name, amount) in amounts {
                limit.make(list).default(&name, amount);
            }
        }
    }
}

fn validate(range: Cursor) {
    let mut types = HashSet::new();
    for item in range.at("spec").at("limits").items() {
        item.at("type").distinct(&mut types);
        validate_item(item);
    }
}

fn validate_item(item: Cursor) {
    let r#type = item.at("type").expected().is(qualified_name).str();
    let is_known = matches!(r#type, "Pod" | "Container" | "PersistentVolumeClaim") || r#type.contains('/');
    item.at("type").must(is_known, "must be a standard limit type or fully qualified");
    for (name, amount) in LISTS.into_iter().flat_map(|list| item.at(list).entries()) {
        amount.part_is(name, if matches!(r#type, "Pod" | "Container") { container_resource } else { any_resource });
    }
    for list in ["default", "defaultRequest"] {
        item.at(list).only_if(r#type != "Pod", "may not be specified when `type` is 'Pod'");
    }
    if r#type == "PersistentVolumeClaim" && !["min", "max"].iter().any(|list| item.at(list).at("storage").is_set()) {
        item.at("max").at("storage").missing("either minimum or maximum storage value is required");
    }

    for [low, high, blamed] in ORDER {
        for (name, amount) in item.at(low).entries() {
            if let Some((amount, bound)) = amount.quantity().zip(item.at(high).at(name).quantity()) {
                let [low, high] = [low, high].map(|list| list.replace("Request", " request"));
                let why = format_args!("{low} value {amount} is greater than {high} value {bound}");
                item.at(blamed).at(name).must(amount <= bound, why);
            }
        }
    }
    for (name, request) in item.at("defaultRequest").entries() {
        let is_equal = item.at("default").at(name).quantity().is_none_or(|limit| request.quantity() == Some(limit));
        request.must(is_equal || !(is_extended(name) || is_huge_pages(name)), "must equal the default limit");
    }
    for (name, field) in item.at("maxLimitRequestRatio").entries() {
        let thousandths = |amount: Cursor| amount.quantity().map(|amount| (amount.to_f64() * 1000.0).round());
        let Some(ratio) = thousandths(field) else { continue };
        field.must(ratio >= 1000.0, format_args!("ratio {} is less than 1", field.str()));
        if let [Some(min), Some(max)] = ["min", "max"].map(|list| thousandths(item.at(list).at(name))) {
            let why = format_args!("ratio {} is greater than max/min = {:.6}", field.str(), max / min);
            field.must(ratio * min <= max * 1000.0, why);
        }
    }
}

fn any_resource(name: &str) -> Result<(), &'static str> {
    qualified_name(name)?;
    let is_known = name.contains('/') || name == "storage" || resource_quota::is_standard(name);
    if is_known { Ok(()) } else { Err("must be a standard resource type or fully qualified") }
}
