//! The cluster's half of `kicksled swap`.
//!
//! A swap is an EndpointSlice that the proxy prefers to all others, so it is in the log like everything else. It lasts
//! as long as the answer to this request does, and the kernel ends that however the caller dies.

mod caveats;

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use axum::body::Body;
use axum::http::Uri;
use futures_util::{StreamExt, stream};
use kicksled_apiserver::registry::{Action, DeleteOptions, Request, Write};
use kicksled_apiserver::{Api, ApiError, Params, StatusReason};
use kicksled_controllers::selected;
use kicksled_model::api::{Container, ContainerPort, EndpointSlice, IntOrString, Pod, Resource, Service, ServicePort};
use kicksled_model::index;
use kicksled_store::{Key, Origin, Prefix};
use serde_json::json;
use tokio::net::TcpStream;

use super::{Path, State};
use crate::kubelet::Kubelet;
use crate::pod::environment::{Variables, of_container};
use crate::pod::sources::Sources;
use crate::process::environment;
use crate::process::volumes::Mounts;
use crate::{Entry, folders};

/// Answers with one line of JSON, once the traffic has moved, and with another for each [caveat](caveats).
pub(super) async fn swap(kubelet: State, path: Path, uri: Uri) -> Result<Body, ApiError> {
    let params = Params::of(&uri);
    let entry = kubelet.find(Service::COLLECTION, &path.0.0, &path.1)?;
    let service = Service::read(&entry.value);
    let name = entry.key.name();
    let to: u16 = params.number("to")?.ok_or_else(|| ApiError::bad_request("`to` must be the program's port"))?;
    if service.spec.r#type == "ExternalName" {
        let why = format!(
            "Service {name} is only an alias of {}; swap the Service that has that name",
            service.spec.external_name
        );
        return Err(ApiError::bad_request(why));
    }
    // The caller may be in another network, where the same address means another socket.
    if params.text("listening") == Some("true") && TcpStream::connect((Ipv4Addr::LOCALHOST, to)).await.is_err() {
        return Err(ApiError::bad_request(
            "the cluster cannot reach this 127.0.0.1, since it has a network of its own; \
             run `kicksled swap` from the command that `kicksled run --isolate` started",
        ));
    }
    let is_meant =
        |port: &&ServicePort| params.text("port").is_none_or(|it| it == port.name || it == port.port.to_string());
    // Unless it is told which, it takes the one that the gateway would.
    let ports = service.spec.ports.iter().filter(|port| port.protocol == "TCP");
    let port = ports.clone().filter(is_meant).min_by_key(|port| port.port != 80).ok_or_else(|| {
        let numbers = Vec::from_iter(ports.map(|port| port.port.to_string())).join(", ");
        let numbers = if numbers.is_empty() { "none" } else { &numbers };
        ApiError::bad_request(format!("Service {name} has no such TCP port; it has {numbers}"))
    })?;

    let key = Key::new(EndpointSlice::COLLECTION, entry.key.scope(), &format!("{name}-swap-{}", port.port));
    let folder = kubelet.context.folders.pods().join(format!("swap-{:016x}", fastrand::u64(..)));
    let slice = json!({
        "metadata": {
            "name": key.name(),
            "labels": {EndpointSlice::SERVICE_LABEL: name, EndpointSlice::MANAGER_LABEL: EndpointSlice::SWAP_MANAGER},
        },
        "addressType": "IPv4",
        "endpoints": [{"addresses": [Ipv4Addr::LOCALHOST], "conditions": {"ready": true}}],
        "ports": [{"name": port.name, "port": to}],
    });
    // In a task of its own, so that a caller who goes away during the write still leaves a swap to be dropped.
    let api = kubelet.context.api.clone();
    let creating = tokio::spawn(async move {
        write(&api, &key, Action::Create(slice)).await.map(|()| ActiveSwap { api, key, folder, mounts: None })
    });
    let mut active = creating.await.map_err(super::unavailable)?.map_err(|error| match error.reason() {
        StatusReason::AlreadyExists | StatusReason::Conflict => {
            ApiError::new(StatusReason::Conflict, format!("port {} of Service {name} is already swapped", port.port))
        }
        _ => error,
    })?;
    let (variables, warning) = variables_of_pods(&kubelet, &entry, port, &mut active).map_err(|why| {
        ApiError::bad_request(format!("the environment of the Pods of Service {name} cannot be made: {why}"))
    })?;
    drop(active.api.store.settled(Duration::from_secs(5)).await);

    let line = format!("{}\n", json!({"port": port.port, "variables": variables, "warning": warning}));
    let caveats = caveats::follow(kubelet.0.clone(), entry.key.clone(), active.key.clone()).map(move |caveat| {
        let _active = &active;
        format!("{}\n", json!({"caveat": caveat}))
    });
    Ok(Body::from_stream(stream::iter([line]).chain(caveats).map(Ok::<_, Infallible>)))
}

/// The variables of the container behind the port, in one of the Service's Pods, as if it ran on 127.0.0.1. Its volumes
/// are made in the swap's folder, or a warning says why not.
fn variables_of_pods(
    kubelet: &Kubelet,
    entry: &Entry,
    port: &ServicePort,
    active: &mut ActiveSwap,
) -> Result<(Variables, Option<String>), String> {
    let (cluster, namespace) = (kubelet.context.api.store.snapshot(), entry.key.scope());
    let pods = selected(&cluster, &entry.key, &Service::read(&entry.value)).into_iter();
    let mut sources = match pods.max_by_key(|pod| (!pod.value.is_deleting(), pod.revision)) {
        Some(pod) => Sources::new(&kubelet.context, &cluster, pod),
        None => Sources { context: &kubelet.context, cluster: &cluster, pod: Pod::default() },
    };
    (sources.pod.metadata.namespace, sources.pod.status.pod_ip) = (namespace.into(), Ipv4Addr::LOCALHOST.to_string());

    let is_target = |declared: &ContainerPort| match &port.target_port {
        IntOrString::String(name) => declared.name == *name,
        IntOrString::Int(number) => declared.container_port == *number,
    };
    let (containers, none) = (&sources.pod.spec.containers, Container::default());
    let container = containers.iter().find(|it| it.ports.iter().any(is_target)).or(containers.first()).unwrap_or(&none);
    let mounts = active.mounts.insert(Mounts::new(container, active.folder.clone()));
    let mut given = environment::of_network(Ipv4Addr::LOCALHOST, kubelet.context.gateway, namespace);
    given.insert(environment::ROOT.to_owned(), mounts.root().to_string_lossy().into_owned());
    let mut variables = of_container(&sources, container, given)?;
    let warning = mounts.missing(&sources).or_else(|| mounts.mount(&sources, &variables).err());
    variables.extend(mounts.kubeconfig_variable().filter(|_| warning.is_none()));
    // These say where things are in an image, and the developer's program needs the developer's own.
    variables.retain(|name, _| name != "PATH" && name != "HOME");
    Ok((variables, warning))
}

/// Dropping it ends the swap.
struct ActiveSwap {
    api: Api,
    key: Key,
    folder: PathBuf,
    mounts: Option<Mounts>,
}

impl Drop for ActiveSwap {
    fn drop(&mut self) {
        drop(self.mounts.take());
        folders::remove(&self.folder);
        let (api, key) = (self.api.clone(), self.key.clone());
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { end(&api, &key).await });
        }
    }
}

/// Ends the swaps that a cluster was holding when it last stopped.
pub async fn end_stale_swaps(api: &Api) {
    let cluster = api.store.snapshot();
    let term = index::labelled(EndpointSlice::MANAGER_LABEL, EndpointSlice::SWAP_MANAGER);
    for slice in Vec::from_iter(cluster.with(&Prefix::collection(EndpointSlice::COLLECTION), &term)) {
        end(api, &slice.key).await;
    }
}

async fn end(api: &Api, key: &Key) {
    match write(api, key, Action::Delete(DeleteOptions::default())).await {
        // It has gone already, or the cluster is stopping and will see to it at its next start.
        Err(error) if !matches!(error.reason(), StatusReason::NotFound | StatusReason::ServiceUnavailable) => {
            tracing::warn!("cannot end the swap {key}: {error}")
        }
        _ => {}
    }
}

async fn write(api: &Api, key: &Key, action: Action) -> Result<(), ApiError> {
    let kind = api.registry.catalog().by_collection(key.collection());
    let kind = kind.ok_or_else(|| super::unavailable("EndpointSlices are not served"))?;
    api.write(&Request::new(kind.clone(), Write::new(key.clone(), action), Origin::new("swap"))).await.map(drop)
}
