//! `POST …/serviceaccounts/NAME/token`, which is `kubectl create token`.

use axum::Extension;
use axum::response::Response;
use jiff::Timestamp;
use kicksled_model::json::{items, text};
use kicksled_model::{Object, time};
use kicksled_store::{Entry, Key, Snapshot};
use serde_json::{Value, json};

use super::{Payload, created, decode};
use crate::access::token::Token;
use crate::admission::Operation;
use crate::cursor::Cursor;
use crate::http::{Info, State, admission};
use crate::{Api, ApiError, StatusReason, User};

const KIND: &str = "TokenRequest";
const DEFAULT_SECONDS: i64 = 3600;

pub(super) async fn answer(
    shared: State,
    info: Info,
    user: Extension<User>,
    payload: Payload,
) -> Result<Response, ApiError> {
    let (namespace, name) = (&*info.namespace, &*info.name);
    let (request, schema) = decode(["authentication.k8s.io/v1", KIND], &info, &payload)?;
    let mut request = admission::admit(&shared.api, &info, Some(&user), Operation::Create, request).await?;
    let snapshot = shared.api.store.snapshot();
    let account =
        find(&shared.api, &snapshot, &Key::new("serviceaccounts", namespace, name), &request["metadata"]["uid"])?;
    if request["metadata"]["name"].as_str().is_some_and(|given| given != name) {
        let why = format!("metadata.name must be the account's own, {name:?}, or be left out");
        return Err(ApiError::bad_request(why));
    }

    let seconds = request["spec"]["expirationSeconds"].as_i64().unwrap_or(DEFAULT_SECONDS);
    request["spec"]["expirationSeconds"] = seconds.into();
    let errors =
        Cursor::check(&request, schema, |it| _ = it.at("spec").at("expirationSeconds").in_range(600..=1 << 32));
    if !errors.is_empty() {
        return Err(ApiError::invalid_fields("authentication.k8s.io", KIND, "", &errors));
    }
    if items(&request["spec"]["audiences"]).len() == 0 {
        request["spec"]["audiences"] = json!([shared.credentials.issuer_url()]);
    }
    let reference = Some(&request["spec"]["boundObjectRef"]).filter(|reference| !reference.is_null());
    let bound_to = reference.map(|reference| bound(&shared.api, &snapshot, account, reference)).transpose()?;

    let now = Timestamp::now();
    let (audiences, end) =
        (items(&request["spec"]["audiences"]).map(|it| text(it).to_owned()).collect(), now.as_second() + seconds);
    let token = Token { account, bound_to, audiences, validity: [now.as_second(), end], seed: fastrand::u64(..) };
    let token = token.signed(&shared.credentials, &snapshot).map_err(ApiError::internal)?;
    let end = time::seconds(Timestamp::from_second(end).map_err(ApiError::internal)?);
    request["metadata"] = json!({"name": name, "namespace": namespace, "uid": account.value.uid(), "creationTimestamp": time::seconds(now)});
    request["status"] = json!({"token": token, "expirationTimestamp": end});
    created(request, schema)
}

fn bound<'a>(
    api: &Api,
    snapshot: &'a Snapshot<Object>,
    account: &Entry<Object>,
    reference: &Value,
) -> Result<&'a Entry<Object>, ApiError> {
    let (namespace, name) = (account.key.scope(), text(&reference["name"]));
    let key = match (text(&reference["apiVersion"]), text(&reference["kind"])) {
        ("v1" | "", "Pod") => Key::new("pods", namespace, name),
        ("v1" | "", "Secret") => Key::new("secrets", namespace, name),
        ("v1" | "", "Node") => Key::new("nodes", "", name),
        (_, kind) => {
            let why = format!("a token is bound to a Pod, a Secret or a Node, not to {kind:?}");
            return Err(ApiError::bad_request(why));
        }
    };
    let entry = find(api, snapshot, &key, &reference["uid"])?;
    if key.collection() == "pods"
        && entry.value.field(&["spec", "serviceAccountName"]).as_deref() != Some(account.key.name())
    {
        return Err(ApiError::bad_request(format!("the Pod {name:?} does not run as {:?}", account.key.name())));
    }
    Ok(entry)
}

/// It must have the uid, if one is given.
fn find<'a>(api: &Api, snapshot: &'a Snapshot<Object>, key: &Key, uid: &Value) -> Result<&'a Entry<Object>, ApiError> {
    let entry = snapshot.get(key).ok_or_else(|| api.not_found(key.collection(), key.name()))?;
    if uid.as_str().is_some_and(|uid| uid != entry.value.uid()) {
        let why = format!("{key} does not have the uid {uid}: it has been created anew");
        return Err(ApiError::new(StatusReason::Conflict, why));
    }
    Ok(entry)
}
