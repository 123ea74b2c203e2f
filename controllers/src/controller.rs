//! What a controller is.

use jiff::Timestamp;
use kicksled_apiserver::registry::{Action, DeleteOptions, NAMESPACES, Part, Write};
use kicksled_model::patch::Patch;
use kicksled_store::{Guard, Key};
use serde_json::{Value, json};

use crate::{Entry, Snapshot};

/// Does no I/O, and remembers nothing.
pub trait Controller: Send + Sync {
    /// As in `--controllers`, and as the writer of its changes.
    fn name(&self) -> &'static str;

    /// The collections whose objects between them concern every key that can need a plan, if not all must be asked. It
    /// spares a large cluster's start thirty looks at every Pod. Debug builds check that nothing is missed.
    fn starts_from(&self) -> Option<&[&str]> {
        None
    }

    /// The keys whose plans depend on this object, as an input or as an output. It is asked about both sides of each
    /// change, and at start about each object that it starts from. To name too many keys costs only time.
    fn concerns(&self, cluster: &Snapshot, entry: &Entry) -> Vec<Key>;

    /// Whether an update could alter any plan. This spares the work where many keys depend on a small part of an object.
    fn notices(&self, _before: &Entry, _after: &Entry) -> bool {
        true
    }

    /// Keys to plan at start, though no object may lead to them.
    fn standing_keys(&self) -> Vec<Key> {
        Vec::new()
    }

    /// What must be written for `key` to be as it should. Once that is so, nothing.
    fn plan(&self, cluster: &Snapshot, key: &Key, now: Timestamp) -> Plan;

    /// What to write if a webhook has refused a part of the plan for `key`. The plan is tried again in any case, but
    /// until it succeeds a controller with nothing to say counts as failing.
    fn report_refusal(&self, _cluster: &Snapshot, _key: &Key, _refused: &Refused, _now: Timestamp) -> Option<Plan> {
        None
    }
}

pub struct Refused {
    pub key: Key,
    pub why: String,
}

/// Writes to different objects. They do not depend on each other, and those that land become visible together.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Plan {
    pub writes: Vec<Write>,
    /// When to plan again, even if nothing has changed.
    pub again_at: Option<Timestamp>,
}

impl Plan {
    pub fn nothing() -> Self {
        Self::default()
    }

    pub fn of(writes: impl IntoIterator<Item = Write>) -> Self {
        Self { writes: writes.into_iter().collect(), again_at: None }
    }

    /// None of it lands unless the guard still holds.
    pub fn provided(mut self, guard: &Guard) -> Self {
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
        self.writes.retain(|Write { key, action, part, .. }| {
            !matches!((action, part), (Action::Create(_), Part::Whole))
                || key.scope().is_empty()
                || is_open(key.scope())
        });
        self
    }
}

/// Creates the object at `key`, or updates the version that the plan saw. `edit` sets the fields that the controller
/// decides, and the others stay as they are.
pub(crate) fn put(key: &Key, current: Option<&Entry>, edit: impl FnOnce(&mut Value)) -> Write {
    let mut tree = current.map_or_else(|| json!({"metadata": {"name": key.name()}}), |entry| entry.value.view());
    edit(&mut tree);
    match current {
        None => Write::new(key.clone(), Action::Create(tree)),
        Some(entry) => {
            // Some kinds take no update without it.
            tree["metadata"]["resourceVersion"] = entry.revision.to_string().into();
            Write::new(key.clone(), Action::Replace(tree)).guarded(Guard::unchanged(entry))
        }
    }
}

/// Updates the version that the plan saw.
pub(crate) fn update(entry: &Entry, edit: impl FnOnce(&mut Value)) -> Write {
    put(&entry.key, Some(entry), edit)
}

/// Edits the status of the version that the plan saw. `None` if that changes nothing.
pub(crate) fn update_status(entry: &Entry, edit: impl FnOnce(&mut Value)) -> Option<Write> {
    let mut has_changed = false;
    let write = update(entry, |object| {
        let found = object["status"].clone();
        edit(&mut object["status"]);
        has_changed = object["status"] != found;
    });
    has_changed.then(|| write.to(Part::Status))
}

/// Takes a finalizer off the version that the plan saw. A deleted object goes with its last.
pub(crate) fn remove_finalizer(entry: &Entry, finalizer: &str) -> Write {
    update_metadata(entry, "finalizers", |finalizers| finalizers.retain(|found| found != finalizer))
}

/// Edits a list in the metadata of the version that the plan saw, which may be of any kind.
pub(crate) fn update_metadata(entry: &Entry, field: &str, edit: impl FnOnce(&mut Vec<Value>)) -> Write {
    let mut list = entry.value.view::<Value>()["metadata"][field].take();
    list.as_array_mut().map(edit);
    Write::new(entry.key.clone(), Action::Patch(Patch::Merge(json!({"metadata": {field: list}}))))
        .guarded(Guard::unchanged(entry))
}

/// Deletes the version that the plan saw.
pub(crate) fn delete(entry: &Entry, options: DeleteOptions) -> Write {
    Write::new(entry.key.clone(), Action::Delete(options)).guarded(Guard::unchanged(entry))
}
