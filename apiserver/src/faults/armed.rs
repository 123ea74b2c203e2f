//! The faults that are on, and how a client meets them.
//!
//! They lie in a channel, so that a watch which is waiting for an event also wakes when a fault is added or cleared.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use kicksled_store::Revision;
use serde::Serialize;
use tokio::sync::watch;

use super::{Effect, Fault};
use crate::{ApiError, Catalog};

/// Each occasion looks at all of them.
const MAX_FAULTS: usize = 100;

/// As many changes as the history holds.
const MAX_REMEMBERED: usize = 10_000;

/// A fault that is on, and how it has fared.
#[derive(Clone, Serialize)]
pub struct Armed {
    id: u64,
    #[serde(flatten)]
    fault: Fault,
    /// How many occasions it has had.
    seen: u64,
    /// At how many of them it struck.
    pub struck: u64,
    #[serde(skip)]
    collection: Option<String>,
    #[serde(skip)]
    random: Rng,
    /// How it went for the latest changes; and at revision 0, for the watches that were open when it was added.
    #[serde(skip)]
    drawn: BTreeMap<Revision, bool>,
}

#[derive(Default)]
struct State {
    armed: Vec<Armed>,
    last_id: u64,
}

/// A cluster's faults. Cheap to clone.
#[derive(Clone, Default)]
pub struct Faults(watch::Sender<State>);

/// A client, at work on one collection.
pub(crate) struct Victim {
    /// Its program's name, and its user's.
    names: [String; 2],
    collection: String,
    faults: Faults,
    news: watch::Receiver<State>,
    /// The newest fault that it has met.
    known: u64,
}

/// What has befallen an event.
pub(crate) struct Strike {
    pub id: u64,
    pub effect: Effect,
    pub delay: Option<Duration>,
}

impl Faults {
    /// Switches a fault on, if it makes sense. The catalog says what its kind's name means.
    pub fn add(&self, catalog: &Catalog, fault: Fault) -> Result<Armed, ApiError> {
        fault.check().map_err(ApiError::bad_request)?;
        let collection =
            fault.kind.as_ref().map(|name| catalog.by_name(name)).transpose()?.map(|kind| kind.collection().to_owned());
        if self.0.borrow().armed.len() >= MAX_FAULTS {
            return Err(ApiError::bad_request(format!("{MAX_FAULTS} faults are on already; clear some")));
        }
        let mut armed = Armed {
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
            armed.id = state.last_id;
            state.armed.push(armed.clone());
        });
        Ok(armed)
    }

    /// Those that are on, oldest first.
    pub fn list(&self) -> Vec<Armed> {
        self.0.borrow().armed.clone()
    }

    /// Takes off one fault or all, and returns those.
    pub fn clear(&self, id: Option<u64>) -> Vec<Armed> {
        let mut cleared = Vec::new();
        self.0.send_modify(|state| {
            cleared.extend(state.armed.extract_if(.., |armed| id.is_none_or(|id| id == armed.id)))
        });
        cleared
    }

    pub(crate) fn are_off(&self) -> bool {
        self.0.borrow().armed.is_empty()
    }

    pub(crate) fn victim(&self, names: [String; 2], collection: &str) -> Victim {
        let news = self.0.subscribe();
        let known = news.borrow().last_id;
        Victim { names, collection: collection.to_owned(), faults: self.clone(), news, known }
    }
}

impl Victim {
    /// What befalls a write, if anything. A create has no version to conflict with, so it gets a 409 only by name.
    pub(crate) fn at_write(&self, verb: &str) -> Option<Effect> {
        let is_for_it = |Armed { fault, .. }: &Armed| match fault.verbs.is_empty() {
            true => !fault.effect.is_of_watches() && (fault.effect, verb) != (Effect::Conflict, "create"),
            false => fault.verbs.iter().any(|it| it == verb),
        };
        self.strike(None, is_for_it).map(|strike| strike.effect)
    }

    /// Whether its watch's events must be looked at one by one.
    pub(crate) fn is_watched(&self) -> bool {
        self.news.borrow().armed.iter().any(|armed| armed.fault.effect.is_of_watches() && self.is_in_reach(armed))
    }

    pub(crate) fn at_event(&self, change: Revision) -> Option<Strike> {
        self.strike(Some(change), |armed| armed.fault.effect.is_of_watches())
    }

    /// What befalls an open watch from the faults that have been added since it last asked.
    pub(crate) fn at_news(&mut self) -> Option<Effect> {
        let newest = self.news.borrow_and_update().last_id;
        let known = std::mem::replace(&mut self.known, newest);
        if known == newest {
            return None;
        }
        let is_new = |armed: &Armed| (known + 1..=newest).contains(&armed.id);
        let ends_it = |armed: &Armed| matches!(armed.fault.effect, Effect::CloseWatch | Effect::ExpireWatch);
        let strike = self.strike(Some(Revision::default()), |armed| is_new(armed) && ends_it(armed))?;
        Some(strike.effect)
    }

    /// Completes when a fault has been added or cleared.
    pub(crate) async fn news(&mut self) {
        // It holds a sender itself, so the channel cannot close.
        drop(self.news.changed().await);
    }

    /// Completes when a fault that holds an event has been cleared, or with the effect of a new one that ends the watch.
    pub(crate) async fn release(&mut self, id: u64) -> Option<Effect> {
        loop {
            let ending = self.at_news();
            if ending.is_some() || self.news.borrow().armed.iter().all(|armed| armed.id != id) {
                return ending;
            }
            self.news().await;
        }
    }

    fn is_in_reach(&self, Armed { fault, collection, struck, .. }: &Armed) -> bool {
        fault.times.is_none_or(|times| *struck < times)
            && fault.client.as_ref().is_none_or(|client| self.names.contains(client))
            && collection.as_ref().is_none_or(|collection| *collection == self.collection)
    }

    /// The oldest fault goes first, and if it strikes the others get no occasion.
    fn strike(&self, change: Option<Revision>, is_for_it: impl Fn(&Armed) -> bool) -> Option<Strike> {
        let mut strike = None;
        self.faults.0.send_if_modified(|state| {
            let mut aimed = state.armed.iter_mut().filter(|armed| is_for_it(armed) && self.is_in_reach(armed));
            strike = aimed.find_map(|armed| armed.draw(change));
            // A count is no news.
            false
        });
        strike
    }
}

impl Armed {
    /// There is one draw for a change, however many watches meet it. Otherwise they would race for the draws.
    fn draw(&mut self, change: Option<Revision>) -> Option<Strike> {
        let Self { id, fault, random, drawn, .. } = self;
        let mut draw = || random.f64() < fault.chance.unwrap_or(1.0);
        let strikes = match change {
            Some(change) => *drawn.entry(change).or_insert_with(draw),
            None => draw(),
        };
        if drawn.len() > MAX_REMEMBERED {
            drawn.pop_first();
        }
        (self.seen, self.struck) = (self.seen + 1, self.struck + u64::from(strikes));
        strikes.then(|| Strike { id: *id, effect: fault.effect, delay: fault.delay_millis.map(Duration::from_millis) })
    }
}
