//! The one handler for every kind and every verb.

use std::sync::Arc;
use std::time::Duration;

use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::future::join_all;
use jiff::Timestamp;
use kicksled_model::{Object, Status, append_json};
use kicksled_store::{Key, Origin, Revision, blocking_work};
use serde::Deserialize;
use serde_json::{Value, json};

use super::body::Payload;
use super::params::Params;
use super::present::Presenter;
use super::request_info::Verb;
use super::target::Target;
use super::warnings::warn;
use super::{Shared, faults, respond, watch};
use crate::admission::meta;
use crate::api::WebhookRetries;
use crate::cursor::Reason;
use crate::registry::{
    Action, Answer, DeleteOptions, FieldValidation, Page, Request, Subresource, Write, WriteResult, deletion_warning,
    deprecation, has_replicas, not_older_than, record_of_expiry, scale_of,
};
use crate::{Api, ApiError, StatusReason, User, error};

/// `kubectl delete` looks twice, and waits for ever if an object is replaced by one of the same name in between.
/// Upstream is too slow to hit that gap. Here a controller often would, so the delete is answered once it has acted.
const REPLACEMENT_TIMEOUT: Duration = Duration::from_millis(500);

/// How many objects of a collection are deleted at once, so that they share a sync.
const MAX_DELETES: usize = 256;

pub(super) async fn handle(
    shared: &Shared,
    target: Target<'_>,
    request: axum::extract::Request,
) -> Result<Response, ApiError> {
    let (head, body) = request.into_parts();
    // Read first: an HTTP/1.1 connection cannot be used again after a request whose body was left unread.
    let payload = Payload::read(&head.headers, body).await?;
    let api = &shared.api;
    let params = &target.info.params;
    let presenter = Presenter::negotiate(target.kind.clone(), &head.headers, params)?;
    let verb = target.verb()?;
    let deprecation = deprecation(&target.kind);
    let fault = faults::at_write(api, &head, &target);
    let exchange = Exchange { api, head: &head, target, params, presenter };
    let response = match verb {
        Verb::Get => exchange.get().await,
        Verb::List => exchange.page().await.map(|page| respond(StatusCode::OK, exchange.presenter.list(page))),
        Verb::Watch => watch::respond(shared, &head, &exchange.target, exchange.presenter),
        Verb::Create | Verb::Update | Verb::Patch | Verb::Delete => {
            faults::around(fault, exchange.write(&payload)).await
        }
        Verb::DeleteCollection => faults::around(fault, exchange.delete_collection(&payload)).await,
    };
    Ok(warn(response.into_response(), deprecation.as_slice()))
}

/// One request about objects, with all that its head says.
struct Exchange<'a> {
    api: &'a Api,
    head: &'a Parts,
    target: Target<'a>,
    params: &'a Params,
    presenter: Presenter,
}

impl Exchange<'_> {
    async fn get(&self) -> Result<Response, ApiError> {
        let snapshot = self.api.store.snapshot();
        not_older_than(&snapshot, self.params.resource_version()?.unwrap_or_default())?;
        let missing = || ApiError::not_found(&self.target.kind.resource, &self.target.info.name);
        let mut entry = snapshot.get(&self.target.key()).cloned().ok_or_else(missing)?;
        self.api.serve(&self.target.kind, [&mut entry]).await?;
        if self.target.subresource == Subresource::Scale && !has_replicas(&self.target.kind, &entry.value.view()) {
            return Err(ApiError::internal("the object lacks the field that its definition's specReplicasPath names"));
        }
        Ok(respond(StatusCode::OK, self.show(&entry.value, Some(entry.revision))))
    }

    async fn page(&self) -> Result<Page, ApiError> {
        let (at, paging) = self.params.list()?;
        let selection = &self.params.selection(&self.target)?;
        let (snapshot, now) = (self.api.store.snapshot(), Timestamp::now());
        let page =
            blocking_work(selection.max_scanned(&snapshot), || selection.page_at_time(&snapshot, at, &paging, now));
        if paging.resume.is_some()
            && page.as_ref().is_err_and(|error| error.reason() == StatusReason::Expired)
            && let Some(record) = record_of_expiry(self.api.registry.catalog(), &snapshot, now)
            && let Err(error) = self.api.write(&record).await
        {
            tracing::warn!("the expiry of a continue token was not recorded: {error}");
        }
        let mut page = page?;
        if selection.kind.as_custom().is_some() {
            self.api.serve(&selection.kind, &mut page.items).await?;
            page.items.retain(|entry| selection.has_fields(entry));
        }
        Ok(page)
    }

    async fn write(&self, payload: &Payload) -> Result<Response, ApiError> {
        let request = self.request(payload)?;
        let (kind, mut answer) = (&self.target.kind, self.api.write(&request).await?);
        if kind.as_custom().is_some_and(|custom| !custom.is_version_of(&answer.object)) {
            let tree =
                WebhookRetries::on(self.api).until_answered(|replies| kind.read(&answer.object, replies)).await?;
            answer.object = Object::from_tree(tree).map_err(ApiError::internal)?;
        }
        if self.head.method == Method::DELETE && (kind.strategy.is_recreated)(&answer.object) {
            // A busy cluster's answer is not held up for long, and is no less true.
            drop(self.api.store.at_rest(REPLACEMENT_TIMEOUT).await);
        }
        answer.warnings.extend(deletion_warning(&request));
        Ok(warn(self.present(&request.write.action, &answer), &answer.warnings))
    }

    /// Deletes what a list would have shown, and answers with that list. It stops at the first refusal.
    async fn delete_collection(self, payload: &Payload) -> Result<Response, ApiError> {
        let (pattern, page) = (self.request(payload)?, self.page().await?);
        let views = self.api.catalog().views_of(&pattern.kind);
        // Preconditions may be megabytes long, and each review by a webhook holds copies of its object and its user.
        let is_heavy = matches!(pattern.write.action, Action::Delete(DeleteOptions { preconditions: Some(_), .. }))
            || self.api.registry.admission.has_delete_webhooks(&self.api.store.snapshot(), &views);
        let batch = if is_heavy { 1 } else { MAX_DELETES };
        let delete = async |key: Key| {
            let mut request = pattern.clone();
            request.write.key = key;
            self.api.write(&request).await.err().filter(|error| error.reason() != StatusReason::NotFound)
        };
        for entries in page.items.chunks(batch) {
            let keys = Vec::from_iter(entries.iter().map(|entry| entry.key.clone()));
            if let Some(error) = join_all(keys.into_iter().map(&delete)).await.into_iter().flatten().next() {
                return Err(error);
            }
        }
        Ok(warn(respond(StatusCode::OK, self.presenter.list(page)), deletion_warning(&pattern).as_slice()))
    }

    fn request(&self, payload: &Payload) -> Result<Request, ApiError> {
        if self.target.kind.as_custom().is_some() && self.head.method != Method::DELETE {
            payload.check_fit_for_custom_kinds(self.target.subresource == Subresource::Scale)?;
        }
        let mut dry_runs: Vec<String> = self.params.all("dryRun").map(str::to_owned).collect();
        let object = |action: fn(Value) -> Action| payload.object().map(|body| (action(body.value), body.duplicates));
        let (options, (action, duplicates)) = match self.head.method {
            Method::POST => ("CreateOptions", object(Action::Create)?),
            Method::PUT => ("UpdateOptions", object(Action::Replace)?),
            Method::PATCH => ("PatchOptions", self.patch(payload)?),
            _ => ("DeleteOptions", (Action::Delete(self.delete_options(payload, &mut dry_runs)?), Vec::new())),
        };
        let key = match (&action, self.target.subresource) {
            (Action::Create(body), subresource)
                if subresource != Subresource::None && self.target.info.name.is_empty() =>
            {
                self.target.kind.key(&self.target.info.namespace, meta(body, "name"))
            }
            _ => self.target.key(),
        };
        let field_validation = match &action {
            Action::Delete(options) => options.check().map(|()| FieldValidation::Ignore)?,
            _ => self.params.field_validation(options)?,
        };
        Ok(Request {
            kind: self.target.kind.clone(),
            write: Write::new(key, action).to(self.target.subresource),
            origin: Origin::new(&self.writer(options)?),
            user: self.head.extensions.get::<User>().cloned().map(Arc::new),
            dry_run: Request::asks_for_dry_run(options, &dry_runs)?,
            field_validation,
            duplicates,
            text: payload.text(self.target.kind.as_custom().is_some()),
            options: ["fieldManager", "fieldValidation"]
                .into_iter()
                .filter(|_| self.head.method != Method::DELETE)
                .filter_map(|name| Some((name, self.params.text(name)?.to_owned())))
                .collect(),
        })
    }

    /// The action, and the fields that its body gives twice.
    fn patch(&self, payload: &Payload) -> Result<(Action, Vec<String>), ApiError> {
        let refuse = |field, reason, why| Err(ApiError::invalid_option("PatchOptions", field, reason, None, why));
        match (payload.applied().transpose()?, self.params.flag("force")) {
            (Some(_), _) if self.params.text("fieldManager").is_none() => {
                refuse("fieldManager", Reason::Required, "is required for apply patch")
            }
            (Some(body), force) => {
                Ok((Action::Apply { config: body.value, force: force == Some(true) }, body.duplicates))
            }
            (None, Some(_)) => refuse("force", Reason::Forbidden, "may not be specified for non-apply patch"),
            (None, None) => payload.patch().map(|(patch, twice)| (Action::Patch(patch), twice)),
        }
    }

    /// They come in the body, or failing that in the query. But a dry run is one wherever it is asked for.
    fn delete_options(&self, payload: &Payload, dry_runs: &mut Vec<String>) -> Result<DeleteOptions, ApiError> {
        if payload.is_empty() {
            return self.params.delete_options();
        }
        let refuse = |error| ApiError::bad_request(format!("the request's body is not valid DeleteOptions: {error}"));
        let body = payload.object()?.value;
        if let Some(kind) = body["kind"].as_str().filter(|kind| !["", "DeleteOptions"].contains(kind)) {
            return Err(ApiError::bad_request(format!("the body of a delete is DeleteOptions, not {kind:?}")));
        }
        dry_runs.extend(Option::<Vec<String>>::deserialize(&body["dryRun"]).map_err(refuse)?.into_iter().flatten());
        Ok(Option::deserialize(body).map_err(refuse)?.unwrap_or_default())
    }

    /// The name that the log and `managedFields` record: the client's own choice, or its program's.
    fn writer(&self, options: &str) -> Result<String, ApiError> {
        let chosen = self.params.text("fieldManager").filter(|_| self.head.method != Method::DELETE);
        let (reason, message) = match chosen {
            Some(name) if name.len() > 128 => (Reason::TooLong, "may not be more than 128 bytes"),
            Some(name) if name.contains(char::is_control) => (Reason::Invalid, "must be printable"),
            Some(name) => return Ok(name.to_owned()),
            None => return Ok(program(self.head)),
        };
        Err(ApiError::invalid_option(options, "fieldManager", reason, None, message))
    }

    fn present(&self, action: &Action, answer: &Answer) -> Response {
        let kind = &self.target.kind;
        let success = || json!({"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success"});
        if self.head.method == Method::POST && self.target.subresource != Subresource::None {
            let mut status: Value = success();
            status["code"] = 201.into();
            return respond(StatusCode::CREATED, Status(status).to_string());
        }
        let is_removed = self.head.method == Method::DELETE && answer.result == WriteResult::Removed;
        if is_removed && !kind.strategy.returns_deleted_object {
            let mut status = success();
            status["details"] = error::details(&kind.resource.group, &kind.resource.plural, answer.key.name());
            status["details"]["uid"] = answer.object.uid().into();
            return respond(StatusCode::OK, Status(status).to_string());
        }
        // Upstream tells only those who use the older option that the object is still there.
        let is_older_delete = matches!(action, Action::Delete(DeleteOptions { orphan_dependents: Some(false), .. }));
        let code = match answer.result {
            WriteResult::Created => StatusCode::CREATED,
            WriteResult::Updated | WriteResult::Unchanged if is_older_delete => StatusCode::ACCEPTED,
            _ => StatusCode::OK,
        };
        respond(code, self.show(&answer.object, answer.revision))
    }

    fn show(&self, object: &Object, revision: Option<Revision>) -> Vec<u8> {
        let mut json = Vec::new();
        match self.target.subresource {
            Subresource::Scale => append_json(&mut json, &scale_of(&self.target.kind, &object.view(), revision)),
            _ => self.presenter.object(&mut json, object, revision),
        }
        json
    }
}

/// The name that a client's program goes by.
pub(super) fn program(head: &Parts) -> String {
    let agent = head.headers.get(header::USER_AGENT).and_then(|agent| agent.to_str().ok()?.split('/').next());
    agent.unwrap_or("unknown").chars().filter(|c| !c.is_control()).take(128).collect()
}
