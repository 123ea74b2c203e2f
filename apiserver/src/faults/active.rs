//! The active faults, and which writes and events they apply to.
//!
//! They are kept in a channel, so that a watch which is waiting for an event also wakes when a fault is added or
//! cleared.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use kicksled_store::Revision;
use serde::Serialize;
use tokio::sync::watch;

use super::{Effect, Fault};
use crate::{ApiError, Catalog};

/// Every write and event is checked against all of them.
const MAX_FAULTS: usize = 100;

/// As many changes as the history holds.
const MAX_REMEMBERED: usize = 10_000;

/// An active fault, with its counts.
#[derive(Clone, Serialize)]
pub struct ActiveFault {
    id: u64,
    #[serde(flatten)]
    fault: Fault,
    /// How many writes or events it has matched.
    seen: u64,
    /// How many of those it was injected into.
    pub struck: u64,
    #[serde(skip)]
    collection: Option<String>,
    #[serde(skip)]
    random: Rng,
    /// Whether it fired for each recent change. Revision 0 stands for the watches that were open when it was added.
    #[serde(skip)]
    drawn: BTreeMap<Revision, bool>,
}

#[derive(Default)]
struct State {
    active: Vec<ActiveFault>,
    last_id: u64,
}

/// A cluster's faults. Cheap to clone.
#[derive(Clone, Default)]
pub struct Faults(watch::Sender<State>);

/// The faults that apply to one client and one collection.
pub(crate) struct FaultInjector {
    /// Its program's name, and its user's.
    names: [String; 2],
    collection: String,
    faults: Faults,
    changes: watch::Receiver<State>,
    /// The id of the newest fault that it has seen.
    known: u64,
}

/// A fault that has fired.
pub(crate) struct Injection {
    pub id: u64,
    pub effect: Effect,
    pub delay: Option<Duration>,
}

impl Faults {
    /// Switches a fault on, if it makes sense. The catalog says what its kind's name means.
    pub fn add(&self, catalog: &Catalog, fault: Fault) -> Result<ActiveFault, ApiError> {
        fault.check().map_err(ApiError::bad_request)?;
        let collection =
            fault.kind.as_ref().map(|name| catalog.by_name(name)).transpose()?.map(|kind| kind.collection().to_owned());
        if self.0.borrow().active.len() >= MAX_FAULTS {
            return Err(ApiError::bad_request(format!("{MAX_FAULTS} faults are on already; clear some")));
        }
        let mut active = ActiveFault {
            id: 0,
            random: Rng::with_seed(fault.seed),
            fault,
            seen: 0,
            struck: 0,
            drawn: BTreeMap::new(),
            collection,
        };
        self.0.send_modify(|state| {
            state.last_id += 1;
            active.id = state.last_id;
            state.active.push(active.clone());
        });
        Ok(active)
    }

    /// Those that are on, oldest first.
    pub fn list(&self) -> Vec<ActiveFault> {
        self.0.borrow().active.clone()
    }

    /// Removes one fault or all, and returns what was removed.
    pub fn clear(&self, id: Option<u64>) -> Vec<ActiveFault> {
        let mut cleared = Vec::new();
        self.0.send_modify(|state| {
            cleared.extend(state.active.extract_if(.., |active| id.is_none_or(|id| id == active.id)))
        });
        cleared
    }

    pub(crate) fn are_off(&self) -> bool {
        self.0.borrow().active.is_empty()
    }

    pub(crate) fn injector(&self, names: [String; 2], collection: &str) -> FaultInjector {
        let changes = self.0.subscribe();
        let known = changes.borrow().last_id;
        FaultInjector { names, collection: collection.to_owned(), faults: self.clone(), changes, known }
    }
}

impl FaultInjector {
    /// The effect on a write, if any. A create has no version to conflict with, so it gets a 409 only by name.
    pub(crate) fn at_write(&self, verb: &str) -> Option<Effect> {
        let is_for_it = |ActiveFault { fault, .. }: &ActiveFault| match fault.verbs.is_empty() {
            true => !fault.effect.affects_watches() && (fault.effect, verb) != (Effect::Conflict, "create"),
            false => fault.verbs.iter().any(|it| it == verb),
        };
        self.fire(None, is_for_it).map(|injection| injection.effect)
    }

    /// Whether a fault applies to its watch, whose events must then be checked one by one.
    pub(crate) fn has_watch_faults(&self) -> bool {
        let applies = |active: &ActiveFault| active.fault.effect.affects_watches() && self.is_matched_by(active);
        self.changes.borrow().active.iter().any(applies)
    }

    pub(crate) fn at_event(&self, change: Revision) -> Option<Injection> {
        self.fire(Some(change), |active| active.fault.effect.affects_watches())
    }

    /// The effect on an open watch of the faults that have been added since it last asked.
    pub(crate) fn at_new_faults(&mut self) -> Option<Effect> {
        let newest = self.changes.borrow_and_update().last_id;
        let known = std::mem::replace(&mut self.known, newest);
        if known == newest {
            return None;
        }
        let is_new = |active: &ActiveFault| (known + 1..=newest).contains(&active.id);
        let ends_it = |active: &ActiveFault| matches!(active.fault.effect, Effect::CloseWatch | Effect::ExpireWatch);
        let injection = self.fire(Some(Revision::default()), |active| is_new(active) && ends_it(active))?;
        Some(injection.effect)
    }

    /// Completes when a fault has been added or cleared.
    pub(crate) async fn changed(&mut self) {
        // It holds a sender itself, so the channel cannot close.
        drop(self.changes.changed().await);
    }

    /// Completes when a fault that holds an event has been cleared, or with the effect of a new one that ends the watch.
    pub(crate) async fn release(&mut self, id: u64) -> Option<Effect> {
        loop {
            let ending = self.at_new_faults();
            if ending.is_some() || self.changes.borrow().active.iter().all(|active| active.id != id) {
                return ending;
            }
            self.changed().await;
        }
    }

    fn is_matched_by(&self, ActiveFault { fault, collection, struck, .. }: &ActiveFault) -> bool {
        fault.times.is_none_or(|times| *struck < times)
            && fault.client.as_ref().is_none_or(|client| self.names.contains(client))
            && collection.as_ref().is_none_or(|collection| *collection == self.collection)
    }

    /// The oldest fault goes first, and if it fires the others are not tried.
    fn fire(&self, change: Option<Revision>, is_for_it: impl Fn(&ActiveFault) -> bool) -> Option<Injection> {
        let mut injection = None;
        self.faults.0.send_if_modified(|state| {
            let mut matching = state.active.iter_mut().filter(|active| is_for_it(active) && self.is_matched_by(active));
            injection = matching.find_map(|active| active.draw(change));
            // A changed count need not wake the watches.
            false
        });
        injection
    }
}

impl ActiveFault {
    /// There is one draw for a change, however many watches see it. Otherwise they would race for the draws.
    fn draw(&mut self, change: Option<Revision>) -> Option<Injection> {
        let Self { id, fault, random, drawn, .. } = self;
        let mut draw = || random.f64() < fault.chance.unwrap_or(1.0);
        let fires = match change {
            Some(change) => *drawn.entry(change).or_insert_with(draw),
            None => draw(),
        };
        if drawn.len() > MAX_REMEMBERED {
            drawn.pop_first();
        }
        (self.seen, self.struck) = (self.seen + 1, self.struck + u64::from(fires));
        fires.then(|| Injection { id: *id, effect: fault.effect, delay: fault.delay_millis.map(Duration::from_millis) })
    }
}
