//! Answers that go on: watches, logs that are followed, and upgraded connections.

#[path = "../../cluster/streams/upgraded.rs"]
pub(crate) mod upgraded;

use http::Request;
use http_body_util::BodyExt;
use kube::client::Body;
use serde_json::Value;

use self::upgraded::Upgraded;
use super::{Api, path_of};
use crate::machine::with_timeout;

pub(crate) struct Lines {
    body: Body,
    unread: Vec<u8>,
}

impl Lines {
    /// `None` at the end of the answer.
    pub(crate) async fn next(&mut self) -> Option<String> {
        loop {
            if let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                return Some(String::from_utf8(self.unread.drain(..=end).take(end).collect()).unwrap());
            }
            self.unread.extend(with_timeout(self.body.frame()).await?.unwrap().into_data().unwrap());
        }
    }
}

impl Api {
    pub(crate) async fn lines(&self, name: &str) -> Lines {
        let answer =
            with_timeout(self.client.send(Request::get(path_of(name)).body(Body::empty()).unwrap())).await.unwrap();
        assert_eq!(answer.status(), 200, "{name}");
        Lines { body: answer.into_body(), unread: Vec::new() }
    }

    pub(crate) async fn websocket(&self, name: &str, offers: &str) -> Result<Upgraded, u16> {
        upgraded::websocket(&self.client, &path_of(name), offers).await
    }

    pub(crate) async fn spdy(&self, name: &str, offers: &str) -> Result<Upgraded, u16> {
        upgraded::spdy(&self.client, &path_of(name), offers).await
    }

    /// Watches a Pod until it is as wanted. One that has gone is null.
    pub(crate) async fn pod_once(&self, name: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
        let selected = format!("pods?fieldSelector=metadata.name={name}");
        let list = self.object(&selected).await;
        let version = list["metadata"]["resourceVersion"].as_str().unwrap();
        let mut events = self.lines(&format!("{selected}&watch=1&resourceVersion={version}")).await;
        let mut pod = list["items"][0].clone();
        while !is_wanted(&pod) {
            let event: Value = events.next().await.unwrap().parse().unwrap();
            pod = if event["type"] == "DELETED" { Value::Null } else { event["object"].clone() };
        }
        pod
    }
}
