//! What answers in place of a simulated Pod. It holds no socket: the proxy reaches it within the process, and it is
//! looked up in the snapshot for each connection.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use kicksled_controllers::Nodes;
use kicksled_model::api::{Pod, Resource};
use kicksled_model::{Object, index};
use kicksled_store::{Prefix, Store};
use tokio::io::DuplexStream;

use crate::logs::{Log, Logs};

/// The stand-ins of all the simulated Pods on the cluster's nodes.
pub struct StandIns {
    pub store: Store<Object>,
    pub nodes: Nodes,
    pub logs: Arc<Logs>,
}

impl StandIns {
    /// What the Pod at an address answers to anything, and its log: if a running container declares that port, or
    /// the Pod declares none at all.
    fn find(&self, at: SocketAddr, protocol: &str, client: IpAddr) -> Option<(Bytes, Log)> {
        let (SocketAddr::V4(at), cluster) = (at, self.store.snapshot()) else { return None };
        let mut pods = cluster.with(&Prefix::collection(Pod::COLLECTION), &index::at_address(*at.ip()));
        let entry = pods.find(|entry| self.nodes.of(entry).is_some())?;
        let pod = Some(Pod::read(&entry.value)).filter(|pod| !pod.is_finished() && self.nodes.simulates(entry, pod))?;

        let container = pod.container_at(at.port().into(), protocol)?;
        if !pod.is_ready() {
            pod.container_statuses().iter().find(|status| status.name == container.name)?.running_since()?;
        }
        let (name, image) = (entry.key.name(), container.image.escape_debug());
        let greeting = format!("{name} (simulated Pod, image {image}) answers {client}\n");
        Some((greeting.into(), self.logs.of_stand_in(entry, &container.name)))
    }
}

impl kicksled_proxy::StandIns for StandIns {
    /// Speaks HTTP on the other end, until this one is dropped.
    fn connect(&self, pod: SocketAddr, client: IpAddr) -> Option<DuplexStream> {
        let (greeting, log) = self.find(pod, "TCP", client)?;
        let (near, far) = tokio::io::duplex(16 << 10);
        let answer = hyper::service::service_fn(move |request: Request<Incoming>| {
            let (method, target) = (request.method(), request.uri().to_string());
            log.write(format!("{client} {method} {:.200} 200\n", target.escape_default().to_string()).as_bytes());
            let mut response = Response::new(Full::new(greeting.clone()));
            response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
            async move {
                // A client that is answered before it has finished sending may see a reset instead.
                let mut body = request.into_body();
                while let Some(Ok(_)) = body.frame().await {}
                Ok::<_, Infallible>(response)
            }
        });
        tokio::spawn(async move {
            let mut http = hyper::server::conn::http1::Builder::new();
            if let Err(error) = http.half_close(true).serve_connection(TokioIo::new(far), answer).await {
                tracing::debug!("a stand-in's connection ended: {error}");
            }
        });
        Some(near)
    }

    fn answer(&self, pod: SocketAddr, client: IpAddr) -> Option<Vec<u8>> {
        let (greeting, log) = self.find(pod, "UDP", client)?;
        log.write(format!("{client} sent a datagram to port {}\n", pod.port()).as_bytes());
        Some(greeting.into())
    }
}
