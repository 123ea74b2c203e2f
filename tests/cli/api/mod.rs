//! A stock client, which knows the cluster only from its kubeconfig.

pub(crate) mod config_maps;
pub(crate) mod plain;
pub(crate) mod streams;

use std::path::Path;

use http::Request;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::Value;

use crate::machine::with_timeout;

pub(crate) struct Api {
    client: Client,
    pub port: u16,
}

impl Api {
    pub(crate) async fn connect(kubeconfig: &Path) -> Self {
        let kubeconfig = Kubeconfig::read_from(kubeconfig).unwrap();
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
        // The tests' own environment may name one.
        config.proxy_url = None;
        Self { port: config.cluster_url.port_u16().unwrap(), client: config.try_into().unwrap() }
    }

    pub(crate) async fn get(&self, path: &str) -> Value {
        with_timeout(self.client.request(Request::get(path).body(Vec::new()).unwrap())).await.unwrap()
    }

    /// The code and the body of the answer, whatever they are.
    pub(crate) async fn send(&self, method: &str, name: &str, media_type: &str, body: &str) -> (u16, String) {
        let request = Request::builder().method(method).uri(path_of(name)).header("content-type", media_type);
        let answer =
            with_timeout(self.client.send(request.body(body.as_bytes().to_vec().into()).unwrap())).await.unwrap();
        (answer.status().as_u16(), String::from_utf8(answer.into_body().collect_bytes().await.unwrap().into()).unwrap())
    }

    pub(crate) async fn settled(&self) {
        self.get("/kicksled/v1/settle").await;
    }

    /// An object of the default namespace, named as in `services/hello`.
    pub(crate) async fn object(&self, name: &str) -> Value {
        self.get(&path_of(name)).await
    }

    /// The names in a collection of the default namespace.
    pub(crate) async fn names(&self, collection: &str) -> Vec<String> {
        let list = self.get(&path_of(collection)).await;
        list["items"].as_array().unwrap().iter().map(|item| item["metadata"]["name"].as_str().unwrap().into()).collect()
    }

    /// Makes a merge patch, and waits for its consequences.
    pub(crate) async fn edit(&self, name: &str, patch: Value) {
        let request = Request::patch(path_of(name)).header("content-type", "application/merge-patch+json");
        with_timeout(self.client.request::<Value>(request.body(patch.to_string().into()).unwrap())).await.unwrap();
        self.settled().await;
    }
}

fn path_of(name: &str) -> String {
    if name.starts_with('/') { name.to_owned() } else { format!("/api/v1/namespaces/default/{name}") }
}
