//! Events that a plan can ask for as often as it likes. An Event is named `OBJECT.TIME-DIGEST`. The time lists Events
//! in the order in which they happened, which kubectl keeps for those of the same second. The digest is of the reason
//! and the message, and the index finds an Event by it, so the same Event is written once.

use std::time::Duration;

use jiff::Timestamp;
use kicksled_apiserver::Catalog;
use kicksled_apiserver::registry::Write;
use kicksled_model::api::{self, EventSource};
use kicksled_model::index;
use kicksled_store::{Guard, Key, Prefix};

use super::references::object_reference;
use super::writes::{create, edit};
use crate::{Entry, Snapshot};

pub(crate) const EVENTS: &str = api::Event::COLLECTION;

/// The Service that an Event would be about, going by the start of its name. A Service's name has no dot.
pub(crate) fn service_of(event: &Entry) -> Option<Key> {
    Some(Key::new(api::Service::COLLECTION, event.key.scope(), event.key.name().split_once('.')?.0))
}

/// The time to give a plan's Event at this position, so that its Events are listed in the order that it gave them.
pub(crate) fn at_position(now: Timestamp, position: usize) -> Timestamp {
    now.checked_add(Duration::from_nanos(position as u64)).unwrap_or(now)
}

pub(crate) struct Event<'a> {
    /// `Normal` or `Warning`.
    pub r#type: &'a str,
    pub reason: &'a str,
    pub message: &'a str,
    /// The component that reports it.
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
        let is_new = self.find(cluster, about).is_none();
        is_new.then(|| self.create(&kind.resource.api_version(), &kind.resource.kind, about, now))
    }

    /// Records the Event about an object of this kind, unless it exists.
    pub(crate) fn once(&self, cluster: &Snapshot, kind: &str, about: &Entry, now: Timestamp) -> Option<Write> {
        self.find(cluster, about).is_none().then(|| self.again(cluster, kind, about, now))
    }

    /// Records the Event, or adds one to its count. Only for a plan that changes something else as well, since
    /// this always writes.
    pub(crate) fn again(&self, cluster: &Snapshot, kind: &str, about: &Entry, now: Timestamp) -> Write {
        if let Some(recorded) = self.find(cluster, about) {
            return edit(recorded, |event: &mut api::Event| {
                (event.count, event.last_timestamp) = (event.count.saturating_add(1), Some(now));
            });
        }
        let version =
            about.key.collection().split_once('.').map_or("v1".to_owned(), |(_, group)| format!("{group}/v1"));
        self.create(&version, kind, about, now)
    }

    fn create(&self, api_version: &str, kind: &str, about: &Entry, now: Timestamp) -> Write {
        let mut involved_object = object_reference(api_version, kind, about);
        involved_object.resource_version = about.revision.to_string();
        let event = api::Event {
            involved_object,
            r#type: self.r#type.into(),
            reason: self.reason.into(),
            message: self.message.into(),
            source: EventSource { component: self.source.into(), ..EventSource::default() },
            reporting_component: self.source.into(),
            count: 1,
            first_timestamp: Some(now),
            last_timestamp: Some(now),
            ..api::Event::default()
        };
        create(&self.key(about, now), &event)
            .guarded(Guard::NothingWith(Prefix::scope(EVENTS, namespace(about)), self.term(about)))
    }

    /// Whether a stored Event is this one.
    pub(crate) fn is(&self, about: &Entry, stored: &Entry) -> bool {
        index::same_event(stored.key.name()) == Some(self.term(about))
    }

    fn find<'a>(&self, cluster: &'a Snapshot, about: &Entry) -> Option<&'a Entry> {
        cluster.with(&Prefix::scope(EVENTS, namespace(about)), &self.term(about)).next().map(|event| &**event)
    }

    fn term(&self, about: &Entry) -> String {
        index::same_event(self.key(about, Timestamp::UNIX_EPOCH).name()).unwrap_or_default()
    }

    /// The object's name is cut short enough to leave room for the rest. The time is written as upstream writes it.
    fn key(&self, about: &Entry, now: Timestamp) -> Key {
        let digest = crc32fast::hash([about.value.uid(), self.reason, self.message].join("\n").as_bytes());
        let name = about.key.name();
        let stem = name.get(..224).unwrap_or(name).trim_end_matches(['.', '-']);
        Key::new(EVENTS, namespace(about), &format!("{stem}.{:016x}-{digest:08x}", now.as_nanosecond().max(0)))
    }
}

/// A cluster-scoped object has its Events in `default`.
fn namespace(about: &Entry) -> &str {
    if about.key.scope().is_empty() { "default" } else { about.key.scope() }
}
