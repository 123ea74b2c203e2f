//! Admission for the subresources that store nothing, such as `exec` and `token`.

use axum::extract::Request;
use axum::middleware::Next;
use axum::response::Response;
use kicksled_model::conform;
use kicksled_model::schema::Schema;
use serde_json::{Value, json};

use super::request_info::RequestInfo;
use super::{Info, Params, State};
use crate::admission::{Attributes, Operation, allows_webhooks};
use crate::api::WebhookRetries;
use crate::webhooks::Replies;
use crate::{Api, ApiError, User};

/// Returns the object as it was admitted.
pub(super) async fn admit(
    api: &Api,
    info: &RequestInfo,
    user: Option<&User>,
    operation: Operation,
    object: Value,
) -> Result<Value, ApiError> {
    let kind = api.registry.catalog().by_path(&info.group, &info.version, &info.resource);
    let (kind, snapshot) = (&*kind.ok_or_else(ApiError::no_such_path)?, &api.store.snapshot());
    let create_options = || json!({"apiVersion": "meta.k8s.io/v1", "kind": "CreateOptions"});
    let request = Attributes {
        kind,
        key: &kind.key(&info.namespace, &info.name),
        subresource: &info.subresource,
        operation,
        old: &Value::Null,
        user,
        writer: "",
        dry_run: false,
        has_webhooks: allows_webhooks(snapshot, kind),
        options: &|| (operation == Operation::Create).then(create_options).into(),
    };
    let admit = |replies: &Replies| {
        // Nothing is committed, so the guards are dropped.
        let (chain, mut object, random) = (&api.registry.admission, object.clone(), &mut fastrand::Rng::with_seed(0));
        let cx = &mut chain.context(api.registry.catalog(), snapshot, replies, random);
        chain.mutate(&request, &mut object, cx)?;
        chain.validate(&request, &object, cx).map(|()| object)
    };
    WebhookRetries::on(api).until_answered(admit).await
}

/// A subresource whose kind is a set of options, such as `PodExecOptions`, is admitted as a `CONNECT` with those for
/// its object.
pub(super) async fn admit_connect(
    shared: State,
    info: Info,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    if let Some(kind) = shared.api.registry.catalog().by_path(&info.group, &info.version, &info.resource)
        && let Some(subresource) =
            kind.resource.subresources.iter().find(|it| it.name == info.subresource && it.kind.ends_with("Options"))
    {
        let (user, object) =
            (request.extensions().get::<User>().cloned(), options(&subresource.kind, &info.params, &info.rest));
        admit(&shared.api, &info, user.as_ref(), Operation::Connect, object).await?;
    }
    Ok(next.run(request).await)
}

fn options(kind: &str, params: &Params, path: &[String]) -> Value {
    let mut options = json!({
        "apiVersion": "v1", "kind": kind, "container": params.text("container"),
        "command": Vec::from_iter(params.all("command")),
        "ports": Vec::from_iter(params.all("ports").flat_map(|all| all.split(',')).flat_map(str::parse::<u16>)),
        "path": (!path.is_empty()).then(|| format!("/{}", path.join("/"))),
    });
    for flag in ["stdin", "stdout", "stderr", "tty"] {
        options[flag] = params.flag(flag).into();
    }
    // This keeps the fields that the kind has.
    match Schema::builtin("v1", kind).map(|schema| conform(schema, &mut options)) {
        Some(Ok(_)) => options,
        _ => json!({"apiVersion": "v1", "kind": kind}),
    }
}
