//! Admission for the requests that lead into a Pod, such as `exec`. A webhook sees them as the operation `CONNECT`,
//! with their parameters for an object.

use axum::extract::Request;
use axum::middleware::Next;
use axum::response::Response;
use kicksled_model::conform;
use kicksled_model::schema::Schema;
use serde_json::{Value, json};

use super::State;
use super::params::Params;
use crate::webhooks::{Admission, Asked, Operation, Replies, WebhookRetries};
use crate::{ApiError, User};

pub(super) async fn admit(shared: State, request: Request, next: Next) -> Result<Response, ApiError> {
    let (uri, user) = (request.uri().clone(), request.extensions().get::<User>().cloned().unwrap_or_default());
    let segments = super::target::segments(uri.path());
    let segments = Vec::from_iter(segments.iter().map(AsRef::as_ref));
    let (api, snapshot) = (&shared.api, &shared.api.store.snapshot());
    if let ["api", "v1", "namespaces", namespace, plural, name, subresource, ref rest @ ..] = segments[..]
        && let Some(kind) =
            api.registry.catalog().by_collection(plural).filter(|kind| Admission::is_possible(snapshot, kind))
        && let Some(part) =
            kind.resource.subresources.iter().find(|part| part.name == subresource && subresource != "log")
    {
        let (key, object) = (&kind.key(namespace, name), options(&part.kind, &Params::of(&uri), rest));
        let (registry, kind, user) = (&*api.registry, &*kind, &user);
        let ask = |replies: &Replies| {
            let operation = Operation { name: "CONNECT", subresource, dry_run: false, options: Value::Null };
            let warnings = &mut Vec::new();
            let mut admission = Admission { registry, snapshot, replies, kind, key, user, operation, warnings };
            admission.mutate(&mut object.clone(), &Value::Null, &mut Asked::default())?;
            admission.validate(&object, &Value::Null)
        };
        WebhookRetries::on(api).until_answered(ask).await?;
    }
    Ok(next.run(request).await)
}

fn options(kind: &str, params: &Params, path: &[&str]) -> Value {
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
