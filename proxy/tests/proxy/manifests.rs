//! Services and slices as the API would store them, and a log to put them in.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::SystemTime;

use kicksled_model::api::{EndpointSlice, Ingress, Pod, Service};
use kicksled_model::{Object, index};
use kicksled_proxy::{Listener, NodeAddress, Protocol};
use kicksled_store::disk::{Contents, NullDisk};
use kicksled_store::{Commit, Indexed, Key, Origin, Retention, Writer};
use serde_json::{Value, json};

pub(crate) const PORT: u16 = 9999;

#[derive(Clone)]
pub(crate) struct Manifest {
    pub(crate) key: Key,
    tree: Value,
}

pub(crate) fn key(service: &str) -> Key {
    Key::new(Service::COLLECTION, "default", service)
}

/// One TCP port, [`PORT`].
pub(crate) fn service(name: &str, ip: Ipv4Addr) -> Manifest {
    let spec = json!({"type": "ClusterIP", "clusterIP": ip, "ports": [{"port": PORT, "protocol": "TCP"}]});
    Manifest { key: key(name), tree: json!({"metadata": {"name": name, "uid": name}, "spec": spec}) }
}

/// Ready endpoints on this node. They share the first one's port.
pub(crate) fn slice(service: &str, backends: &[SocketAddr]) -> Manifest {
    let endpoints = backends.iter().map(|backend| json!({"addresses": [backend.ip()], "nodeName": "here"}));
    let tree = json!({
        "metadata": {"uid": service, "labels": {EndpointSlice::SERVICE_LABEL: service}},
        "addressType": "IPv4",
        "ports": [{"port": backends.first().map_or(PORT, SocketAddr::port), "protocol": "TCP"}],
        "endpoints": endpoints.collect::<Value>(),
    });
    Manifest { key: Key::new(EndpointSlice::COLLECTION, "default", service), tree }
}

pub(crate) fn headless(name: &str) -> Manifest {
    service(name, Ipv4Addr::UNSPECIFIED).with("spec.clusterIP", "None")
}

pub(crate) fn external_name(name: &str, target: &str) -> Manifest {
    headless(name).with("spec", json!({"type": "ExternalName", "externalName": target}))
}

pub(crate) fn namespace(name: &str) -> Manifest {
    Manifest { key: Key::new("namespaces", "", name), tree: json!({"metadata": {"name": name, "uid": name}}) }
}

pub(crate) fn pod(name: &str, ip: IpAddr) -> Manifest {
    let tree = json!({"metadata": {"name": name, "uid": name}, "status": {"phase": "Running", "podIP": ip}});
    Manifest { key: Key::new(Pod::COLLECTION, "default", name), tree }
}

/// Each rule is a host, a type of path, a path and a Service, which is reached at [`PORT`].
pub(crate) fn ingress(name: &str, rules: &[[&str; 4]]) -> Manifest {
    let rules = rules.iter().map(|[host, kind, path, service]| {
        json!({"host": host, "http": {"paths": [{"pathType": kind, "path": path, "backend": backend(service)}]}})
    });
    let tree = json!({"metadata": {"name": name, "uid": name}, "spec": {"rules": rules.collect::<Value>()}});
    Manifest { key: Key::new(Ingress::COLLECTION, "default", name), tree }
}

pub(crate) fn backend(service: &str) -> Value {
    json!({"service": {"name": service, "port": {"number": PORT}}})
}

impl Manifest {
    pub(crate) fn within(self, namespace: &str) -> Self {
        Self { key: Key::new(self.key.collection(), namespace, self.key.name()), ..self }
    }

    /// Sets the field at a path such as `spec.ports.0.port`.
    pub(crate) fn with(mut self, path: &str, value: impl Into<Value>) -> Self {
        let field = path.split('.').fold(&mut self.tree, |tree, step| match step.parse::<usize>() {
            Ok(index) => &mut tree[index],
            Err(_) => &mut tree[step],
        });
        *field = value.into();
        self
    }

    pub(crate) fn named(self, name: &str) -> Self {
        Self { key: Key::new(self.key.collection(), self.key.scope(), name), ..self }
    }

    pub(crate) fn labelled(mut self, label: &str) -> Self {
        self.tree["metadata"]["labels"][label] = "".into();
        self
    }

    pub(crate) fn over(self, protocol: &str) -> Self {
        let path =
            if self.key.collection() == Service::COLLECTION { "spec.ports.0.protocol" } else { "ports.0.protocol" };
        self.with(path, protocol)
    }

    pub(crate) fn sticky(self, seconds: u32) -> Self {
        self.with("spec.sessionAffinity", "ClientIP")
            .with("spec.sessionAffinityConfig.clientIP.timeoutSeconds", seconds)
    }

    pub(crate) fn node_port(self, port: u16) -> Self {
        self.with("spec.type", "NodePort").with("spec.ports.0.nodePort", port)
    }

    /// A load balancer for local traffic only.
    pub(crate) fn health_checked(self, port: u16) -> Self {
        let local = self.with("spec.type", "LoadBalancer").with("spec.externalTrafficPolicy", "Local");
        local.with("spec.healthCheckNodePort", port)
    }

    pub(crate) fn commit(self) -> Commit<Object> {
        let value = Some(indexed(&self.key, Object::from_tree(self.tree).unwrap()));
        Commit { value, ..deletion(self.key) }
    }
}

pub(crate) fn deletion(key: Key) -> Commit<Object> {
    Commit { key, value: None, guards: Vec::new(), origin: Origin::new("test"), rebase: None }
}

fn indexed(key: &Key, value: Object) -> Indexed<Object> {
    let (terms, unique_keys) = index::terms_and_unique_keys(key.collection(), &value);
    let shared = |texts: Vec<String>| texts.into_iter().map(Into::into).collect();
    Indexed { value, terms: shared(terms), unique_keys: shared(unique_keys), amounts: Vec::new() }
}

pub(crate) fn writer(retention: Retention) -> Writer<Object> {
    let decode = |key: &Key, bytes| Ok(indexed(key, Object::from_stored(bytes).map_err(|error| error.to_string())?));
    Writer::load(Box::new(NullDisk), Contents::default(), decode, retention).unwrap()
}

pub(crate) fn write(writer: &mut Writer<Object>, commits: impl IntoIterator<Item = Commit<Object>>) {
    for outcome in writer.commit(commits.into_iter().collect(), SystemTime::UNIX_EPOCH) {
        outcome.unwrap();
    }
}

/// An address for the tests that open no socket.
pub(crate) fn ip(host: u8) -> Ipv4Addr {
    Ipv4Addr::new(127, 64, 0, host)
}

pub(crate) fn node() -> NodeAddress {
    NodeAddress { name: "here".into(), address: ip(1) }
}

pub(crate) fn at(ip: Ipv4Addr, port: u16) -> SocketAddr {
    (ip, port).into()
}

pub(crate) fn tcp(ip: Ipv4Addr, port: u16) -> Listener {
    Listener { address: at(ip, port), protocol: Protocol::Tcp }
}
