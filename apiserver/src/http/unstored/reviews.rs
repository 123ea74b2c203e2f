//! The kinds that are questions: who is this, and what may they do? A review is posted like an object, comes back with
//! its `status` filled in, and is never stored.
//!
//! No webhook sees one. Upstream 1.34 sends them, bearer tokens and all, but has stopped doing so in 1.37.

use axum::Extension;
use axum::http::Method;
use axum::response::Response;
use jiff::Timestamp;
use kicksled_model::json::{items, text};
use kicksled_model::schema::Resource;
use kicksled_model::time;
use serde_json::{Value, json};

use super::{Payload, created, decode};
use crate::access::Rights;
use crate::access::token;
use crate::cursor::Cursor;
use crate::http::{Info, State};
use crate::kinds::values_suit_operator;
use crate::{ApiError, User};

pub(super) async fn answer(
    resource: &Resource,
    shared: State,
    info: Info,
    Extension(caller): Extension<User>,
    payload: Payload,
) -> Result<Response, ApiError> {
    if info.method != Method::POST {
        return Err(ApiError::method_not_allowed(format!("a {} is never stored; send one with POST", resource.kind)));
    }
    let (mut review, schema) = decode([&resource.api_version(), &resource.kind], &info, &payload)?;
    let snapshot = &shared.api.store.snapshot();
    let (spec, refuse) = (&review["spec"], |why| Err(ApiError::bad_request(why)));
    review["status"] = match &*resource.kind {
        "SelfSubjectReview" => {
            review["metadata"] = json!({"creationTimestamp": time::seconds(Timestamp::now())});
            json!({"userInfo": caller})
        }
        "TokenReview" => match spec["token"].as_str() {
            None => return refuse("spec.token is required"),
            Some(token) => token_status(&shared, token, &spec["audiences"]),
        },
        "SelfSubjectRulesReview" if spec["namespace"].is_null() => return refuse("spec.namespace is required"),
        "SelfSubjectRulesReview" => rules_status(Rights { snapshot, user: &caller }, text(&spec["namespace"])),
        _ => {
            let errors = Cursor::check(&review, schema, |review| validate_access(resource, review));
            if !errors.is_empty() {
                return Err(ApiError::invalid_fields(&resource.group, &resource.kind, "", &errors));
            }
            let mut spec = spec.clone();
            if resource.kind == "SelfSubjectAccessReview" {
                (spec["user"], spec["groups"]) = (json!(caller.name), json!(caller.groups));
            }
            let reason = Rights::review(snapshot, &spec)?;
            json!({"allowed": reason.is_some(), "reason": reason})
        }
    };
    created(review, schema)
}

fn token_status(shared: &State, token: &str, audiences: &Value) -> Value {
    let asked = Vec::from_iter(items(audiences).map(text));
    match token::identify(&shared.credentials, &shared.api.store.snapshot(), token.as_bytes(), &asked) {
        Ok((user, audiences)) => json!({"authenticated": true, "user": user, "audiences": audiences}),
        Err(why) => json!({"error": why}),
    }
}

fn rules_status(rights: Rights<'_>, namespace: &str) -> Value {
    let (of_objects, of_paths): (Vec<_>, Vec<_>) =
        rights.rules(namespace).into_iter().partition(|it| it.paths.is_empty());
    json!({"resourceRules": of_objects, "nonResourceRules": of_paths, "incomplete": false})
}

fn validate_access(resource: &Resource, review: Cursor) {
    let (metadata, spec) = (review.at("metadata"), review.at("spec"));
    let is_bare = metadata.entries().all(|(field, _)| matches!(field, "namespace" | "managedFields"));
    metadata.must(is_bare, "must be empty");

    let (object, path) = (spec.at("resourceAttributes"), spec.at("nonResourceAttributes"));
    match (object.is_set(), path.is_set()) {
        (false, false) => object.invalid("either this or nonResourceAttributes is required"),
        (true, true) => path.invalid("may not be given together with resourceAttributes"),
        _ => {}
    }
    object.at("fieldSelector").with(validate_selector);
    object.at("labelSelector").with(validate_selector);

    if resource.kind != "SelfSubjectAccessReview" && spec.at("user").is_empty() && spec.at("groups").is_empty() {
        spec.at("user").invalid("a user or a group is required");
    }
    if resource.namespaced {
        path.must(false, "a path has no namespace; send a SubjectAccessReview");
        if object.is_set() && !object.at("namespace").equals(metadata.at("namespace")) {
            object.at("namespace").invalid("must be the review's own namespace");
        }
    }
}

/// An unknown operator passes, since the client may be newer than the server.
fn validate_selector(selector: Cursor) {
    let (raw, requirements) = (selector.at("rawSelector"), selector.at("requirements"));
    raw.must(requirements.is_empty(), "may not be given together with requirements");
    for requirement in requirements.required_if(raw.is_empty()).items() {
        requirement.at("key").required();
        values_suit_operator(requirement);
    }
}
