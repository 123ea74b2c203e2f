//! Checks each extension API server, and writes the result as its APIService's condition `Available`.
//!
//! The check asks the server what it serves, so it also keeps discovery up to date. A server is checked again when its
//! APIService, its Service or its endpoints change, and otherwise after a while.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use jiff::Timestamp;
use kicksled_model::api::EndpointSlice;
use kicksled_model::json::{items, text};
use kicksled_model::patch::Patch;
use kicksled_model::{Object, conditions, index};
use kicksled_store::{Entry, Guard, Prefix, Revision, Snapshot, lock};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{API_SERVICES, Extension, Extensions, SERVICE_LABEL};
use crate::kinds::LOCAL;
use crate::registry::{Action, Subresource, Write};

const CHECK_INTERVAL: Duration = Duration::from_secs(30);

/// After a failure, the delay doubles from the first of these to the second.
const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(8)];

/// The reason for [`Discovery::Simulated`]. It is read back, since the Pods may go before the APIService does.
const SIMULATED: &str = "Simulated";

const JSON: &str = "application/json";

/// A reason and a message.
type Problem = (&'static str, String);

/// What was found out about one server.
pub struct Check {
    pub extension: Extension,
    pub discovery: Discovery,
    /// What the server last said that it serves, as in an APIResourceList.
    pub(crate) resources: Arc<[Value]>,
    /// The query that names the current version of its OpenAPI v3 document, if it has one.
    pub(crate) openapi_query: Option<String>,
    /// When it is to be checked again.
    pub due: Instant,
    problem: Option<Problem>,
    delay: Duration,
    /// Those of its Service and its EndpointSlices.
    revisions: Vec<Revision>,
}

#[derive(Clone, PartialEq)]
pub enum Discovery {
    Current,
    /// Why the server has not said what it serves.
    Stale(String),
    /// No program runs there, so it has no kinds and no objects. Clients and controllers pass it over.
    Simulated,
}

/// Why the servers are being checked.
#[derive(Clone, Copy)]
pub struct Occasion {
    /// If not, only those whose APIService, Service or endpoints have changed are checked.
    pub is_timer: bool,
    /// The revision at which the cluster started.
    pub started: Revision,
}

impl Extensions {
    /// Makes the checks that are due. Returns the writes that bring each APIService's status up to date.
    pub(crate) async fn check_all(&self, snapshot: &Snapshot<Object>, occasion: Occasion) -> Vec<Write> {
        let all = Vec::from_iter(snapshot.under(&Prefix::collection(API_SERVICES)));
        let checks = all.iter().filter_map(|it| Some(self.check_if_due(snapshot, it, Extension::of(it)?, occasion)));
        let checks = join_all(Vec::from_iter(checks)).await;
        *lock(&self.checks) = checks.into_iter().map(|check| (check.extension.name(), check)).collect();
        all.into_iter().filter_map(|entry| self.status_write(entry)).collect()
    }

    fn status_write(&self, entry: &Entry<Object>) -> Option<Write> {
        let (object, check) = (entry.value.view::<Value>(), lock(&self.checks).get(entry.key.name()).cloned());
        let (holds, why) = match check.as_ref().map(|check| &check.problem) {
            Some(None) => (true, ("Passed", "all checks passed")),
            Some(Some((reason, message))) => (false, (*reason, &**message)),
            None if object["spec"]["service"].is_null() => (true, LOCAL),
            None => (false, ("Ignored", "its spec is not valid, or names a version of a group that is built in")),
        };
        let mut status = object["status"].clone();
        conditions::set(&mut status, "Available", holds, Some(why), Timestamp::now());
        (status != object["status"]).then(|| {
            let write = Write::new(entry.key.clone(), Action::Patch(Patch::Merge(json!({"status": status}))));
            write.to(Subresource::Status).guarded(Guard::unchanged(entry)).without_webhooks()
        })
    }

    async fn check_if_due(
        &self,
        snapshot: &Snapshot<Object>,
        api_service: &Entry<Object>,
        extension: Extension,
        occasion: Occasion,
    ) -> Arc<Check> {
        let (service, last) = (snapshot.get(&extension.service), self.check_of(&extension));
        let label = index::labelled(SERVICE_LABEL, extension.service.name());
        let slices = Prefix::scope(EndpointSlice::COLLECTION, extension.service.scope());
        let slices = Vec::from_iter(snapshot.with(&slices, &label));
        let revisions = Vec::from_iter(service.iter().chain(&slices).map(|entry| entry.revision));
        let unchanged = last.as_ref().filter(|last| last.extension == extension && last.revisions == revisions);
        if let Some(last) = unchanged.filter(|last| !occasion.is_timer || last.due > Instant::now()) {
            return last.clone();
        }

        let (found, mut problem) = match service_problem(&extension, service, &slices) {
            Some(problem) => (Err(problem.1.clone()), Some(problem)),
            None => self.discover(&extension).await,
        };
        let discovery = match &found {
            Ok(_) => Discovery::Current,
            Err(why) if self.network.is_simulated(&extension.destination(), was_simulated(api_service, occasion)) => {
                problem = Some((SIMULATED, format!("no real server is behind it, so it is passed over: {why}")));
                Discovery::Simulated
            }
            Err(why) => Discovery::Stale(why.clone()),
        };
        let delay = match (&discovery, unchanged.filter(|last| last.discovery != Discovery::Current)) {
            (Discovery::Stale(_), Some(last)) => (last.delay * 2).min(RETRY_DELAYS[1]),
            (Discovery::Stale(_), None) => RETRY_DELAYS[0],
            _ => CHECK_INTERVAL,
        };
        let openapi_query = if found.is_ok() { self.openapi_query(&extension).await } else { None };
        let resources = found.unwrap_or_else(|_| last.map(|last| last.resources.clone()).unwrap_or_default());
        let due = Instant::now() + delay;
        Arc::new(Check { extension, discovery, resources, openapi_query, due, problem, delay, revisions })
    }

    /// As upstream, a server is available if it answers at all. But nothing is taken from it unless it is trusted.
    async fn discover(&self, extension: &Extension) -> (Result<Arc<[Value]>, String>, Option<Problem>) {
        let path = format!("/apis/{}", extension.api_version());
        let (request, missing) = (["GET", &path, JSON], || format!("GET {path}: it answered 404 Not Found"));
        let why = match self.call(extension, request, None).await.and_then(|list| list.ok_or_else(missing)) {
            Ok(Value::Null) => return (Err(format!("GET {path}: its answer is no APIResourceList")), None),
            Ok(list) => return (Ok(items(&list["resources"]).filter(|it| it.is_object()).cloned().collect()), None),
            Err(why) => why,
        };
        let unverified = Extension { authorities: None, ..extension.clone() };
        let is_only_untrusted = (why.contains("x509: ") || why.contains("caBundle"))
            && matches!(self.call(&unverified, request, None).await, Ok(Some(_)));
        let message = format!("failing or missing response from {}: {why}", extension.destination().host_and_port().0);
        (Err(why), (!is_only_untrusted).then_some(("FailedDiscoveryCheck", message)))
    }

    /// A server need not have such a document.
    async fn openapi_query(&self, extension: &Extension) -> Option<String> {
        let index = self.call(extension, ["GET", "/openapi/v3", JSON], None).await.ok()??;
        let url = index["paths"][format!("apis/{}", extension.api_version())]["serverRelativeURL"].as_str()?;
        Some(url.find('?').map_or("", |start| &url[start..]).to_owned())
    }
}

/// An APIService that was there at start, and has never been checked, is from a version of kicksled that only stored it.
/// So no request has reached its server either.
fn was_simulated(api_service: &Entry<Object>, Occasion { started, .. }: Occasion) -> bool {
    let object = api_service.value.view::<Value>();
    let available = items(&object["status"]["conditions"]).find(|condition| condition["type"] == "Available");
    available.map_or(api_service.revision <= started, |available| available["reason"] == SIMULATED)
}

/// What shows without asking the server. As upstream, only a Service of the type ClusterIP is looked into.
fn service_problem(
    Extension { service: key, port, .. }: &Extension,
    service: Option<&Arc<Entry<Object>>>,
    slices: &[&Arc<Entry<Object>>],
) -> Option<Problem> {
    let named = format!("service/{} in {:?}", key.name(), key.scope());
    let Some(service) = service else { return Some(("ServiceNotFound", format!("{named} is not present"))) };
    let spec = Some(service.value.view::<Value>()["spec"].take()).filter(|spec| spec["type"] == "ClusterIP")?;
    let Some(name) = items(&spec["ports"]).find(|it| it["port"] == *port).map(|it| text(&it["name"])) else {
        return Some(("ServicePortError", format!("{named} is not listening on port {port}")));
    };
    let is_serving = |slice: Value| {
        items(&slice["endpoints"]).any(|endpoint| endpoint["conditions"]["ready"] != false)
            && items(&slice["ports"]).any(|port| text(&port["name"]) == name && !port["port"].is_null())
    };
    if slices.is_empty() {
        Some(("EndpointsNotFound", format!("cannot find endpointslices for {named}")))
    } else if !slices.iter().any(|slice| is_serving(slice.value.view())) {
        Some(("MissingEndpoints", format!("endpointslices for {named} have no addresses with port name {name:?}")))
    } else {
        None
    }
}
