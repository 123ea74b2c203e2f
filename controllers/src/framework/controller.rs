//! What a controller is: a function from a snapshot and a key to a [`Plan`], and a way to tell which keys to ask about.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use kicksled_apiserver::registry::{Action, NAMESPACES, Subresource, Write};
use kicksled_model::Object;
use kicksled_model::api::{Resource, Stored};
use kicksled_store::{Guard, Key, Transaction};

use super::events::EVENTS;
use super::writes::put;
use crate::{Entry, Snapshot, Watches};

/// Does no I/O, and keeps no state between plans.
pub trait Controller: Send + Sync {
    /// As in `--controllers`, and as the writer of its changes.
    fn name(&self) -> &'static str;

    /// The name in `--controllers` that switches it on or off, unless it is named itself. `None` if it has no switch.
    fn switch(&self) -> Option<&'static str> {
        Some(self.name())
    }

    /// Which keys must be planned again when an object changes.
    fn watches(&self) -> Watches;

    /// What must be written for `key` to be as it should. Once that is so, nothing.
    fn plan(&self, cluster: &Snapshot, key: &Key, now: Timestamp) -> Plan;

    /// What a mutating webhook has changed in a new object, if the plan for `key` would take the result for another
    /// object, and so create this one again. Its name, and that it still maps to the key, are checked for every controller.
    fn harmful_mutation(&self, _cluster: &Snapshot, _key: &Key, _asked: &Entry, _admitted: &Entry) -> Option<String> {
        None
    }

    /// What to write if admission has refused a part of the plan for `key`. The plan is tried again in any case, but
    /// until it succeeds a controller that returns `None` counts as failing, unless a
    /// [mutation](Refused::is_mutation) or a [plugin](Refused::is_forbidden) is the cause: that is reported in an Event.
    fn report_refusal(&self, _cluster: &Snapshot, _key: &Key, _refused: &Refused, _now: Timestamp) -> Option<Plan> {
        None
    }
}

/// A write that was not admitted, or that a webhook would change so that it is of no use.
pub struct Refused {
    pub key: Key,
    pub why: String,
    /// Whether the webhooks allowed it, and what they made of it was not written.
    pub is_mutation: bool,
    /// Whether a built-in plugin refused it, as one does if a quota is full.
    pub is_forbidden: bool,
}

/// Writes to different objects. Each lands or is refused by itself, unless it was added [together](Plan::and_together)
/// with others. Those that land become visible at once.
#[derive(Debug, Default)]
pub struct Plan {
    pub writes: Vec<Write>,
    /// When to plan again, even if nothing has changed.
    pub requeue_at: Option<Timestamp>,
    /// The keys of the writes that form one transaction.
    pub(crate) together: Vec<Key>,
    pub(crate) events: Events,
}

/// By the key of a write, the key of the Event that reports it. That lands only with the write, which does not need it.
pub(crate) type Events = BTreeMap<Key, Key>;

impl Plan {
    pub fn nothing() -> Self {
        Self::default()
    }

    pub fn of(writes: impl IntoIterator<Item = Write>) -> Self {
        Self { writes: writes.into_iter().collect(), ..Self::default() }
    }

    /// Adds writes to the plan's one transaction, which lands whole or not at all, and before the other writes.
    pub fn and_together(mut self, writes: impl IntoIterator<Item = Write>) -> Self {
        for write in writes {
            self.together.push(write.key.clone());
            self.writes.insert(self.together.len() - 1, write);
        }
        self
    }

    /// Creates or updates the object with this key's namespace and name, unless it is already as wanted. `wanted` is given
    /// the current object, or an empty one.
    pub(crate) fn ensure<T: Resource>(key: &Key, current: Option<Stored<T>>, wanted: impl FnOnce(&T) -> T) -> Self {
        let (entry, found) = current.map_or((None, T::default()), |it| (Some(it.entry), it.object));
        let wanted = wanted(&found);
        let write = || put(&key.in_collection(T::COLLECTION), entry, |tree| wanted.write_changes(&found, tree));
        Self::of((entry.is_none() || wanted != found).then(write))
    }

    /// None of it lands unless the guard still holds.
    pub(crate) fn provided(mut self, guard: &Guard) -> Self {
        self.writes.iter_mut().for_each(|write| write.guards.push(guard.clone()));
        self
    }

    /// `managedFields` gives what it writes to this manager, and not to the controller by its own name.
    pub(crate) fn managed_by(mut self, manager: &'static str) -> Self {
        self.writes.iter_mut().for_each(|write| write.manager = Some(manager));
        self
    }

    /// Leaves out what it would create in a namespace that is terminating or gone, since the registry would refuse that.
    pub fn within_open_namespaces(mut self, cluster: &Snapshot) -> Self {
        let is_open =
            |name: &str| cluster.get(&Key::new(NAMESPACES, "", name)).is_some_and(|found| !found.value.is_deleting());
        let is_possible = |Write { key, action, subresource, .. }: &Write| {
            let is_creation = matches!((action, subresource), (Action::Create(_), Subresource::None));
            !is_creation || key.scope().is_empty() || is_open(key.scope())
        };
        let is_whole = self.writes.iter().filter(|write| self.together.contains(&write.key)).all(is_possible);
        self.writes.retain(|write| if self.together.contains(&write.key) { is_whole } else { is_possible(write) });
        self
    }
}

/// The writes that the registry has accepted, each with the key that the plan gave it, and its transaction unless it
/// changes nothing.
pub(super) type Accepted = Vec<(Key, Option<Transaction<Object>>)>;

/// One transaction for the writes that go together, if all of them were accepted, and one for each other write, in the
/// plan's order. An Event that is guarded by the absence of the next write's object reports its creation, and so
/// joins its transaction: a quota may yet refuse that.
pub(super) fn transactions(mut accepted: Accepted, together: &[Key], events: &Events) -> Vec<Transaction<Object>> {
    let event_keys = BTreeSet::from_iter(events.values());
    let mut reports = BTreeMap::from_iter(accepted.extract_if(.., |(key, _)| event_keys.contains(key)));
    let is_whole = accepted.iter().filter(|(key, _)| together.contains(key)).count() >= together.len();
    let (mut all, mut joint) = (Vec::<Transaction<Object>>::new(), None::<usize>);
    for (key, transaction) in accepted {
        let is_joint = together.contains(&key);
        let Some(Transaction { mut writes }) = transaction.filter(|_| is_whole || !is_joint) else { continue };
        let report = events.get(&key).and_then(|event| reports.remove(event)).flatten();
        writes.extend(report.into_iter().flat_map(|report| report.writes));
        if let Some(position) = joint.filter(|_| is_joint) {
            all[position].writes.extend(writes);
            continue;
        }
        let creation = Guard::Absent(key);
        let is_report = |last: &&mut Transaction<Object>| matches!(&last.writes[..], [event] if event.key.collection() == EVENTS && event.guards.contains(&creation));
        match all.last_mut().filter(is_report) {
            Some(report) => report.writes.extend(writes),
            None => all.push(Transaction { writes }),
        }
        joint = joint.or(is_joint.then_some(all.len() - 1));
    }
    all
}
