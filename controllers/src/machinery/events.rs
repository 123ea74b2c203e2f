//! Events that a plan can ask for as often as it likes. The name follows from what is said and of whom, so the same
//! news is the same object, and is written once.

use jiff::Timestamp;
use kicksled_apiserver::Catalog;
use kicksled_apiserver::registry::Write;
use kicksled_model::time;
use kicksled_store::Key;
use serde_json::json;

use super::references::object_reference;
use super::writes::{put, update};
use crate::{Entry, Snapshot};

pub(crate) const EVENTS: &str = "events";

pub(crate) struct Event<'a> {
    /// `Normal` or `Warning`.
    pub r#type: &'a str,
    pub reason: &'a str,
    pub message: &'a str,
    /// The component that says so.
    pub source: &'a str,
}

impl Event<'_> {
    /// Like [`once`](Self::once), for an object of any kind that is served.
    pub(crate) fn once_about(
        &self,
        catalog: &Catalog,
        cluster: &Snapshot,
        about: &Entry,
        now: Timestamp,
    ) -> Option<Write> {
        let kind = catalog.at(cluster).by_collection(about.key.collection())?;
        cluster
            .get(&self.key(about))
            .is_none()
            .then(|| self.create(&kind.resource.api_version(), &kind.resource.kind, about, now))
    }

    /// Says it of an object of this kind, unless that has been done.
    pub(crate) fn once(&self, cluster: &Snapshot, kind: &str, about: &Entry, now: Timestamp) -> Option<Write> {
        cluster.get(&self.key(about)).is_none().then(|| self.again(cluster, kind, about, now))
    }

    /// Says it, or counts that it has happened once more. Only for a plan that changes something else as well, since
    /// this always writes.
    pub(crate) fn again(&self, cluster: &Snapshot, kind: &str, about: &Entry, now: Timestamp) -> Write {
        let key = self.key(about);
        if let Some(said) = cluster.get(&key) {
            return update(said, |event| {
                event["count"] = event["count"].as_i64().unwrap_or(0).saturating_add(1).min(i32::MAX.into()).into();
                event["lastTimestamp"] = time::seconds(now).into();
            });
        }
        let version =
            about.key.collection().split_once('.').map_or("v1".to_owned(), |(_, group)| format!("{group}/v1"));
        self.create(&version, kind, about, now)
    }

    fn create(&self, api_version: &str, kind: &str, about: &Entry, now: Timestamp) -> Write {
        let (key, mut involved) = (self.key(about), object_reference(api_version, kind, about));
        involved["resourceVersion"] = about.revision.to_string().into();
        put(&key, None, |event| {
            *event = json!({
                "metadata": {"name": key.name()},
                "involvedObject": involved,
                "type": self.r#type,
                "reason": self.reason,
                "message": self.message,
                "source": {"component": self.source},
                "reportingComponent": self.source,
                "count": 1,
                "firstTimestamp": time::seconds(now),
                "lastTimestamp": time::seconds(now),
            });
        })
    }

    /// The object's name, cut short enough to leave room for a digest of what is said.
    pub(crate) fn key(&self, about: &Entry) -> Key {
        let digest = crc32fast::hash([about.value.uid(), self.reason, self.message].join("\n").as_bytes());
        let name = about.key.name();
        let stem = name.get(..240).unwrap_or(name).trim_end_matches(['.', '-']);
        // What has no namespace has its Events in `default`.
        let namespace = if about.key.scope().is_empty() { "default" } else { about.key.scope() };
        Key::new(EVENTS, namespace, &format!("{stem}.{digest:08x}"))
    }
}
