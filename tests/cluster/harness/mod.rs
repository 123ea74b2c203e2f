//! A cluster for one test, and short ways to talk to it.
//!
//! Objects are plain JSON, so a test shows what goes over the wire, and can send what no typed client would. Whatever
//! a test takes for granted, such as that a create succeeds, panics here with the server's own words.

mod call;
mod objects;
mod raw;
mod watch;
mod wire;
mod workloads;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use kicksled::{Builder, Cluster};
use kicksled_apiserver::Api;
use kicksled_apiserver::registry::{Registry, decode_stored};
use kicksled_store::disk::{Contents, NullDisk};
use kicksled_store::{Retention, Store, Writer};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::Value;
use tempfile::TempDir;

pub(crate) use self::call::{Call, Reply};
pub(crate) use self::objects::{Objects, each, items, name, named, revision, text};
pub(crate) use self::raw::{Door, Http1};
pub(crate) use self::watch::Event;
pub(crate) use self::wire::{Answer, ask, ask_by_udp, health_check};
pub(crate) use self::workloads::{TestService, port_at};

pub(crate) struct TestCluster {
    cluster: Cluster,
    config: Config,
    client: Client,
    /// Last, so that it goes after the cluster.
    data_dir: Option<TempDir>,
}

impl TestCluster {
    /// With every controller, and the proxy.
    pub(crate) async fn start() -> Self {
        Self::of(Cluster::builder()).await
    }

    /// Only the API, so that nobody but the test writes.
    pub(crate) async fn bare() -> Self {
        Self::of(Cluster::builder().controllers("none")).await
    }

    pub(crate) async fn of(builder: Builder) -> Self {
        Self::around(builder.start().await.unwrap()).await
    }

    pub(crate) async fn around(cluster: Cluster) -> Self {
        let kubeconfig = Kubeconfig::from_yaml(cluster.kubeconfig()).unwrap();
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
        // Neither the environment nor a second try may come between a test and the server.
        (config.proxy_url, config.default_retry) = (None, false);
        Self { client: config.clone().try_into().unwrap(), cluster, config, data_dir: None }
    }

    /// On a data directory of its own, so that it can be restarted.
    pub(crate) async fn lasting(builder: Builder) -> Self {
        let data_dir = TempDir::new().unwrap();
        let cluster = Self::of(builder.data_dir(data_dir.path()).port(0)).await;
        Self { data_dir: Some(data_dir), ..cluster }
    }

    /// Stops the cluster, and starts it again with these controllers. The client keeps its first credentials.
    pub(crate) async fn restart(self, controllers: &str) -> Self {
        let Self { cluster, mut config, data_dir, .. } = self;
        drop(cluster);
        let path = data_dir.as_ref().expect("only a lasting cluster can restart").path();
        let cluster = Cluster::builder().data_dir(path).controllers(controllers).start().await.unwrap();
        // Another test may have been given the port in between.
        config.cluster_url = cluster.url().parse().unwrap();
        Self { client: config.clone().try_into().unwrap(), cluster, config, data_dir }
    }

    pub(crate) fn inner(&self) -> &Cluster {
        &self.cluster
    }

    pub(crate) async fn settled(&self) {
        self.cluster.settled().await.unwrap();
    }

    /// The revision of the newest change, of whatever kind.
    pub(crate) async fn head(&self) -> u64 {
        revision(&self.namespaces().list("limit=1").await)
    }

    pub(crate) fn config(&self) -> Config {
        self.config.clone()
    }

    pub(crate) fn door(&self) -> Door {
        Door::new(&self.config)
    }

    pub(crate) fn client(&self) -> Client {
        self.client.clone()
    }

    pub(crate) fn call(&self, method: &str, path: &str) -> Call {
        Call::new(self.client(), method, path)
    }

    /// Creates each object of a file, or sets the file's fields on the one that is there.
    pub(crate) async fn apply(&self, file: impl AsRef<Path>) {
        for object in manifests(file) {
            let objects = self.objects(text(&object["kind"]));
            match objects.find(name(&object)).await {
                Some(_) => objects.patch(name(&object), object.clone()).await,
                None => objects.create(object).await,
            };
        }
    }

    /// Those of a kind, such as `Secret`; in `default`, if the kind has namespaces.
    pub(crate) fn objects(&self, kind: &str) -> Objects {
        Objects::new(self.client(), kind)
    }

    pub(crate) fn config_maps(&self) -> Objects {
        self.objects("ConfigMap")
    }

    pub(crate) fn endpoints(&self) -> Objects {
        self.objects("Endpoints")
    }

    pub(crate) fn namespaces(&self) -> Objects {
        self.objects("Namespace")
    }

    pub(crate) fn nodes(&self) -> Objects {
        self.objects("Node")
    }

    pub(crate) fn pods(&self) -> Objects {
        self.objects("Pod")
    }

    pub(crate) fn services(&self) -> Objects {
        self.objects("Service")
    }

    pub(crate) fn slices(&self) -> Objects {
        self.objects("EndpointSlice")
    }

    pub(crate) async fn slices_of(&self, service: &str) -> Vec<Value> {
        items(&self.slices().list(&format!("labelSelector=kubernetes.io/service-name={service}")).await).to_vec()
    }

    pub(crate) async fn events_about(&self, name: &str) -> Vec<Value> {
        items(&self.objects("Event").list(&format!("fieldSelector=involvedObject.name={name}")).await).to_vec()
    }
}

/// A registry on an empty store, with no server and no controller.
pub(crate) fn empty_api() -> Api {
    let writer = Writer::load(Box::new(NullDisk), Contents::default(), decode_stored, Retention::default()).unwrap();
    Api::new(Arc::new(Registry::new("10.96.0.0/24".parse().unwrap())), Store::start(writer).unwrap())
}

/// The objects in a file.
pub(crate) fn manifests(file: impl AsRef<Path>) -> Vec<Value> {
    let documents = kicksled_model::manifest::parse(&std::fs::read(file).unwrap()).unwrap();
    documents.into_iter().map(|document| document.value).collect()
}

/// Turns a hang into a failure. No passing test comes near the limit.
pub(crate) async fn with_timeout<T>(what: &str, future: impl Future<Output = T>) -> T {
    let outcome = tokio::time::timeout(Duration::from_secs(120), future).await;
    outcome.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}
