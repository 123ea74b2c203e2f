//! What a controller is: a function from a snapshot and a key to a [`Plan`], and a way to tell which keys to ask about.

use jiff::Timestamp;
use kicksled_apiserver::registry::{Action, NAMESPACES, Subresource, Write};
use kicksled_model::api::{Resource, Stored};
use kicksled_store::{Guard, Key};

use super::writes::put;
use crate::{Entry, Snapshot, Watches};

/// Does no I/O, and remembers nothing.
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

    /// What to write if a webhook has refused a part of the plan for `key`. The plan is tried again in any case, but
    /// until it succeeds a controller with nothing to say counts as failing, unless a
    /// [mutation](Refused::is_mutation) is the cause: that is reported in an Event.
    fn report_refusal(&self, _cluster: &Snapshot, _key: &Key, _refused: &Refused, _now: Timestamp) -> Option<Plan> {
        None
    }
}

/// A write that a webhook would not admit, or would change so that it is of no use.
pub struct Refused {
    pub key: Key,
    pub why: String,
    /// Whether the webhooks allowed it, and what they made of it was not written.
    pub is_mutation: bool,
}

/// Writes to different objects. They do not depend on each other, and those that land become visible together.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Plan {
    pub writes: Vec<Write>,
    /// When to plan again, even if nothing has changed.
    pub requeue_at: Option<Timestamp>,
}

impl Plan {
    pub fn nothing() -> Self {
        Self::default()
    }

    pub fn of(writes: impl IntoIterator<Item = Write>) -> Self {
        Self { writes: writes.into_iter().collect(), requeue_at: None }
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

    /// Nothing is owed to a namespace that is being emptied, or has gone, and the registry would refuse it.
    pub fn within_open_namespaces(mut self, cluster: &Snapshot) -> Self {
        let is_open =
            |name: &str| cluster.get(&Key::new(NAMESPACES, "", name)).is_some_and(|found| !found.value.is_deleting());
        self.writes.retain(|Write { key, action, subresource, .. }| {
            let is_creation = matches!((action, subresource), (Action::Create(_), Subresource::None));
            !is_creation || key.scope().is_empty() || is_open(key.scope())
        });
        self
    }
}
