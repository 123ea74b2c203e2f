//! How clients learn what is served. Every answer is derived from the catalog and the APIServices when it is asked for.
//!
//! It comes in two forms. The older takes a request for each group version. The *aggregated* form says the same in two
//! answers, at `/api` and `/apis`, to clients that ask for it in `Accept`.

use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use kicksled_model::openapi;
use kicksled_model::schema::{RESOURCES, Resource, Subresource};
use kicksled_store::blocking_work;
use serde_json::{Map, Value, json};

use super::accept::{Choice, choices};
use super::discovery_groups::{GroupVersion, Source};
use super::{JSON, State, ok};
use crate::{ApiError, Catalog, Discovery, KUBERNETES_VERSION, StatusReason};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

const OPENAPI_PROTOBUF: &str = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf";
/// What client-go asks for. It is no valid media type, so the answer has the other.
const OLDER_OPENAPI_PROTOBUF: &str = "application/com.github.proto-openapi.spec.v2@v1.0+protobuf";

const FIXED_PATHS: &str = "/.well-known/openid-configuration /api /apis /healthz /livez /metrics /metrics/slis \
                           /openapi/v2 /openapi/v3 /openid/v1/jwks /readyz /version";

pub(super) async fn paths(shared: State) -> Response {
    let mut paths: Vec<String> = GroupVersion::all(&shared.api).iter().map(|it| format!("/{}", it.path())).collect();
    paths.extend(FIXED_PATHS.split_whitespace().map(String::from));
    paths.sort();
    ok(&json!({"paths": paths}))
}

pub(super) async fn core_versions(shared: State, headers: HeaderMap) -> Response {
    if wants_aggregated(&headers) {
        return aggregated(&shared, &headers, str::is_empty);
    }
    ok(&json!({"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []}))
}

pub(super) async fn groups(shared: State, headers: HeaderMap) -> Response {
    if wants_aggregated(&headers) {
        return aggregated(&shared, &headers, |group| !group.is_empty());
    }
    ok(&json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": named_groups(&shared)}))
}

pub(super) async fn group(shared: State, Path(name): Path<String>) -> Result<Response, ApiError> {
    let mut group =
        named_groups(&shared).into_iter().find(|group| group["name"] == name).ok_or_else(ApiError::no_such_path)?;
    (group["kind"], group["apiVersion"]) = ("APIGroup".into(), "v1".into());
    Ok(ok(&group))
}

pub(super) async fn core_resources(shared: State) -> Result<Response, ApiError> {
    resources(shared, Path((String::new(), "v1".to_owned()))).await
}

pub(super) async fn resources(
    shared: State,
    Path((group, version)): Path<(String, String)>,
) -> Result<Response, ApiError> {
    let found = GroupVersion::all(&shared.api).into_iter().find(|it| it.group == group && it.version == version);
    let found = found.ok_or_else(ApiError::no_such_path)?;
    let (api_version, all) = (found.api_version(), Value::from_iter(found.local_resources().iter().flat_map(describe)));
    Ok(ok(&json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": api_version, "resources": all})))
}

/// Built for each request: few clients ask, and it would take megabytes to keep.
pub(super) async fn openapi_v2(shared: State, headers: HeaderMap) -> Result<Response, ApiError> {
    let chosen = choices(&headers).find_map(|choice| match choice.media_type() {
        OPENAPI_PROTOBUF | OLDER_OPENAPI_PROTOBUF => Some(OPENAPI_PROTOBUF),
        _ => choice.takes_json().then_some(JSON),
    });
    let refusal =
        || ApiError::new(StatusReason::NotAcceptable, format!("this document comes as {JSON} or {OPENAPI_PROTOBUF}"));
    let media_type = chosen.ok_or_else(refusal)?;
    let _one_at_a_time = shared.api.openapi_lock.lock().await;
    let body = blocking_work(usize::MAX, || {
        let (catalog, versions) = (shared.api.catalog(), GroupVersion::all(&shared.api));
        let resources = Vec::from_iter(versions.iter().flat_map(GroupVersion::local_resources).cloned());
        let document = openapi::document_v2(KUBERNETES_VERSION, declared(&catalog, &resources));
        if media_type == JSON { document.to_string().into_bytes() } else { openapi::to_protobuf(&document) }
    });
    Ok(tagged(&headers, media_type, body))
}

pub(super) async fn openapi_index(shared: State) -> Response {
    let catalog = shared.api.catalog();
    let revision = |Resource { group, version, plural, .. }: &Resource| {
        Some(catalog.by_path(group, version, plural)?.as_custom()?.definition().revision.0)
    };
    // Clients tell by its address that a document has changed.
    let link = |version: &GroupVersion| {
        let revisions =
            Vec::from_iter(version.local_resources().iter().filter_map(revision).flat_map(u64::to_be_bytes));
        let query = match &version.source {
            Source::Extension(check) => check.as_ref()?.openapi_query.clone()?,
            Source::Local(_) if revisions.is_empty() => String::new(),
            Source::Local(_) => format!("?hash={:08X}", crc32fast::hash(&revisions)),
        };
        Some((version.path(), json!({"serverRelativeURL": format!("/openapi/v3/{}{query}", version.path())})))
    };
    let links: Map<_, _> = GroupVersion::all(&shared.api).iter().filter_map(link).collect();
    ok(&json!({"paths": links}))
}

pub(super) async fn openapi(shared: State, Path(wanted): Path<String>) -> Result<Response, ApiError> {
    let catalog = shared.api.catalog();
    let found = GroupVersion::all(&shared.api).into_iter().find(|version| version.path() == wanted);
    Ok(ok(&openapi::document(declared(&catalog, found.ok_or_else(ApiError::no_such_path)?.local_resources()))))
}

/// Each resource, with what its definition says if it is a custom one.
fn declared<'a>(
    catalog: &Catalog,
    resources: &'a [Resource],
) -> impl Iterator<Item = (&'a Resource, Option<openapi::Declaration>)> {
    resources.iter().map(|resource| {
        let kind = catalog.by_path(&resource.group, &resource.version, &resource.plural);
        (resource, kind.and_then(|kind| Some(kind.as_custom()?.declaration())))
    })
}

fn named_groups(shared: &State) -> Vec<Value> {
    let version = |it: &GroupVersion| json!({"groupVersion": it.api_version(), "version": it.version});
    GroupVersion::all(&shared.api)
        .chunk_by(|a, b| a.group == b.group)
        .filter(|group| !group[0].group.is_empty())
        .map(|group| {
            let versions: Vec<Value> = group.iter().map(version).collect();
            json!({"name": group[0].group, "preferredVersion": versions[0], "versions": versions})
        })
        .collect()
}

/// A resource, and then each of its subresources.
fn describe(resource: &Resource) -> Vec<Value> {
    let Resource { plural, singular, namespaced, kind, verbs, short_names, categories, .. } = resource;
    let main = json!({
        "name": plural, "singularName": singular, "namespaced": namespaced, "kind": kind, "verbs": verbs,
        "shortNames": short_names, "categories": categories,
    });
    let others = subresources(resource).map(|(subresource, [group, version])| {
        json!({
            "name": format!("{plural}/{}", subresource.name), "singularName": "", "namespaced": namespaced,
            "group": group, "version": version, "kind": subresource.kind, "verbs": subresource.verbs,
        })
    });
    [main].into_iter().chain(others).map(without_blanks).collect()
}

/// Each with the group and version of its body, which are empty unless they differ from the resource's own.
fn subresources(resource: &Resource) -> impl Iterator<Item = (&Subresource, [&str; 2])> {
    resource.subresources.iter().map(|subresource| {
        let of_body = [&*subresource.group, &*subresource.version];
        (subresource, if of_body == [&*resource.group, &*resource.version] { ["", ""] } else { of_body })
    })
}

/// Leaves out the empty fields that upstream does. Python's client needs `singularName`, even if it is empty.
fn without_blanks(mut value: Value) -> Value {
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|name, field| name == "singularName" || (field != "" && *field != json!([])));
    }
    value
}

/// Whether the first JSON form that the client names, of those that there are, is the aggregated one.
fn wants_aggregated(headers: &HeaderMap) -> bool {
    let verdict = choices(headers).find_map(|Choice(choice)| {
        let has = |wanted| choice.split(';').any(|word| word.trim() == wanted);
        if choice.contains("as=") { AGGREGATED.split(';').all(has).then_some(true) } else { has(JSON).then_some(false) }
    });
    verdict == Some(true)
}

fn aggregated(shared: &State, headers: &HeaderMap, is_wanted: fn(&str) -> bool) -> Response {
    let version = |it: &GroupVersion| {
        let (resources, freshness) = match &it.source {
            Source::Local(resources) => (resources.iter().map(describe_aggregated).collect(), "Current"),
            Source::Extension(Some(check)) if check.discovery == Discovery::Current => {
                (it.aggregate(&check.resources).into_iter().map(without_blanks).collect(), "Current")
            }
            Source::Extension(_) => (Vec::new(), "Stale"),
        };
        without_blanks(json!({"version": it.version, "resources": resources, "freshness": freshness}))
    };
    let groups: Value = GroupVersion::all(&shared.api)
        .chunk_by(|a, b| a.group == b.group)
        .filter(|group| is_wanted(&group[0].group))
        .map(|group| {
            let metadata = without_blanks(json!({"name": group[0].group}));
            json!({"metadata": metadata, "versions": group.iter().map(version).collect::<Value>()})
        })
        .collect();
    let list = json!({"kind": "APIGroupDiscoveryList", "apiVersion": "apidiscovery.k8s.io/v2", "metadata": {}, "items": groups}).to_string();
    tagged(headers, AGGREGATED, list.into_bytes())
}

/// An answer that is not sent again to a client that has it.
fn tagged(headers: &HeaderMap, media_type: &str, body: Vec<u8>) -> Response {
    let tag = format!("\"{:08x}\"", crc32fast::hash(&body));
    let about = [
        (header::CONTENT_TYPE, media_type),
        (header::ETAG, &tag),
        (header::VARY, "Accept"),
        (header::CACHE_CONTROL, "public"),
    ];
    if headers.get(header::IF_NONE_MATCH).is_some_and(|known| *known == tag) {
        return (StatusCode::NOT_MODIFIED, about).into_response();
    }
    (about, body).into_response()
}

fn describe_aggregated(resource: &Resource) -> Value {
    // Upstream spells out a custom kind's own group and version, and leaves a built-in kind's empty.
    let own = if RESOURCES.contains(resource) { ["", ""] } else { [&*resource.group, &*resource.version] };
    let type_of = |[group, version]: [&str; 2], kind: &str| json!({"group": group, "version": version, "kind": kind});
    let others = subresources(resource).map(|(subresource, of_body)| {
        let kind = type_of(if of_body == ["", ""] { own } else { of_body }, &subresource.kind);
        json!({"subresource": subresource.name, "responseKind": kind, "verbs": subresource.verbs})
    });
    without_blanks(json!({
        "resource": resource.plural,
        "responseKind": type_of(own, &resource.kind),
        "scope": if resource.namespaced { "Namespaced" } else { "Cluster" },
        "singularResource": resource.singular,
        "verbs": resource.verbs,
        "shortNames": resource.short_names,
        "categories": resource.categories,
        "subresources": others.collect::<Value>(),
    }))
}
