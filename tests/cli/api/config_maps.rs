//! Writes, lists and watches that may fail, for the tests of storage. Their objects are ConfigMaps with one text each.

use std::collections::BTreeMap;

use futures_util::{AsyncBufReadExt, Stream, StreamExt, stream};
use http::Request;
use serde_json::{Value, json};

use super::{Api, path_of};
use crate::machine::with_timeout;

/// The largest text that a ConfigMap takes.
pub(crate) const LARGEST: usize = (1 << 20) - "text".len();

/// Stands for a text, so that a failure does not print megabytes.
pub(crate) fn digest(text: &str) -> u32 {
    crc32fast::hash(text.as_bytes())
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Change {
    pub revision: u64,
    pub name: String,
    /// `None` for a deletion.
    pub digest: Option<u32>,
}

impl Change {
    fn to(object: &Value) -> Self {
        let (name, text) = (object["metadata"]["name"].as_str().unwrap(), object["data"]["text"].as_str());
        Self { revision: revision_of(object), name: name.into(), digest: Some(digest(text.unwrap_or_default())) }
    }
}

/// What a client knows from a list, and from the changes after it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Listed {
    pub revision: u64,
    pub objects: BTreeMap<String, Change>,
}

impl Listed {
    pub(crate) fn apply(&mut self, change: &Change) {
        assert!(change.revision > self.revision, "{change:?} came after revision {}", self.revision);
        self.revision = change.revision;
        match change.digest {
            Some(_) => self.objects.insert(change.name.clone(), change.clone()),
            None => self.objects.remove(&change.name),
        };
    }
}

/// A watch's answer of 410.
#[derive(Debug, PartialEq)]
pub(crate) struct Gone;

impl Api {
    pub(crate) async fn try_get(&self, path: &str) -> kube::Result<String> {
        with_timeout(self.client.request_text(Request::get(path).body(Vec::new()).unwrap())).await
    }

    pub(crate) async fn create(&self, name: &str, text: &str) -> kube::Result<Change> {
        self.save(Request::post(path_of("configmaps")), name, text).await
    }

    pub(crate) async fn update(&self, name: &str, text: &str) -> kube::Result<Change> {
        self.save(Request::put(path_of(&format!("configmaps/{name}"))), name, text).await
    }

    /// The answer to a deletion has no revision.
    pub(crate) async fn delete(&self, name: &str) -> kube::Result<()> {
        let request = Request::delete(path_of(&format!("configmaps/{name}"))).body(Vec::new()).unwrap();
        with_timeout(self.client.request_text(request)).await.map(drop)
    }

    pub(crate) async fn list(&self) -> Listed {
        let list = self.object("configmaps").await;
        let objects = list["items"].as_array().unwrap().iter().map(Change::to);
        Listed { revision: revision_of(&list), objects: objects.map(|change| (change.name.clone(), change)).collect() }
    }

    /// The changes after a revision, until the connection breaks.
    pub(crate) async fn watch(&self, revision: u64) -> impl Stream<Item = Result<Change, Gone>> + Unpin + use<> {
        let path = path_of(&format!("configmaps?watch=1&resourceVersion={revision}"));
        let body =
            with_timeout(self.client.request_stream(Request::get(path).body(Vec::new()).unwrap())).await.unwrap();
        Box::pin(stream::unfold(Box::pin(body), async |mut body| {
            let mut line = String::new();
            with_timeout(body.read_line(&mut line)).await.ok()?;
            let event: Value = serde_json::from_str(line.strip_suffix('\n')?).unwrap();
            let change = match event["type"].as_str().unwrap() {
                "ERROR" if event["object"]["code"] == 410 => Err(Gone),
                "ADDED" | "MODIFIED" => Ok(Change::to(&event["object"])),
                "DELETED" => Ok(Change { digest: None, ..Change::to(&event["object"]) }),
                _ => panic!("a watch sent {event}"),
            };
            Some((change, body))
        }))
    }

    /// The changes after one revision and through another, which must be a ConfigMap's.
    pub(crate) async fn history(&self, after: u64, through: u64) -> Result<Vec<Change>, Gone> {
        let (mut watch, mut changes) = (self.watch(after).await, Vec::<Change>::new());
        while changes.last().is_none_or(|last| last.revision < through) {
            changes.push(watch.next().await.expect("the watch should stay open")?);
        }
        Ok(changes)
    }

    async fn save(&self, request: http::request::Builder, name: &str, text: &str) -> kube::Result<Change> {
        let body = json!({"metadata": {"name": name}, "data": {"text": text}}).to_string();
        let request = request.header("content-type", "application/json").body(body.into()).unwrap();
        Ok(Change::to(&with_timeout(self.client.request(request)).await?))
    }
}

fn revision_of(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
}
