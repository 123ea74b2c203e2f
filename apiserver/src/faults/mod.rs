//! Fault injection, so that users can test their own controllers against what a real cluster does now and then.
//!
//! A [`Fault`] applies to some clients and a kind. For each write of theirs, and each change that their watches see,
//! it draws a number from a generator of its own. So with one seed it fires at the same writes and events in every run,
//! whatever else goes on. The cluster's own controllers are not clients, and are never affected.

mod active;

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::active::Faults;
pub(crate) use self::active::{FaultInjector, Injection};

const VERBS: [&str; 4] = ["create", "update", "patch", "delete"];

/// What a [`Fault`] does. Each is something that real Kubernetes can do to a client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Effect {
    /// A watch's events come late: by the fault's [delay](Fault::delay), or else once the fault has been cleared.
    DelayWatch,
    /// A watch that is open is closed, and so is any after an event.
    CloseWatch,
    /// A watch that is open ends with 410, and so does any in the place of an event.
    ExpireWatch,
    /// A write gets 409, and is not made. A create does so only if that [verb](Fault::verb) is named.
    Conflict,
    /// A write gets 429 and `Retry-After: 1`, and is not made.
    Throttle,
    /// A write gets 500, and is not made.
    Error,
    /// A write is made, and then its connection or its stream breaks with no answer.
    LoseReply,
}

/// A way for the API to misbehave. Unless it is narrowed, it affects every client and kind, every time.
///
/// Building one does nothing and cannot fail. It is checked when it is added to a cluster, which refuses a setting that
/// does not suit its [`Effect`], a chance outside 0 to 1, an empty client name, or a kind that it does not serve. Where
/// several are on, the oldest that fires for a write or an event is the only one to do so.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[must_use]
pub struct Fault {
    effect: Effect,
    client: Option<String>,
    kind: Option<String>,
    #[serde(default)]
    verbs: Vec<String>,
    chance: Option<f64>,
    times: Option<u64>,
    #[serde(default)]
    seed: u64,
    delay_millis: Option<u64>,
}

impl Fault {
    /// A fault that has this effect on all that it can, until it is cleared.
    pub fn new(effect: Effect) -> Self {
        Self {
            effect,
            client: None,
            kind: None,
            verbs: Vec::new(),
            chance: None,
            times: None,
            seed: 0,
            delay_millis: None,
        }
    }

    /// Only the client with this user name, or whose `User-Agent` is this up to its first slash.
    pub fn client(self, name: &str) -> Self {
        Self { client: Some(name.to_owned()), ..self }
    }

    /// Only this kind, named as kubectl takes it: `pods`, `deploy` or `widgets.example.com`.
    pub fn kind(self, name: &str) -> Self {
        Self { kind: Some(name.to_owned()), ..self }
    }

    /// Only writes with this verb: `create`, `update`, `patch` or `delete`. May be given many times. Not for the
    /// effects on watches.
    pub fn verb(mut self, verb: &str) -> Self {
        self.verbs.push(verb.to_owned());
        self
    }

    /// How likely it is to fire at each write or event, from 0 to 1. The default is 1.
    pub fn chance(self, chance: f64) -> Self {
        Self { chance: Some(chance), ..self }
    }

    /// It fires no more than this many times in all. By default there is no limit.
    pub fn times(self, times: u64) -> Self {
        Self { times: Some(times), ..self }
    }

    /// With the same seed, it fires at the same writes or events. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// How late [`Effect::DelayWatch`] makes each event, in whole milliseconds. No other effect takes one.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay_millis: Some(delay.as_millis().try_into().unwrap_or(u64::MAX)), ..self }
    }

    fn check(&self) -> Result<(), String> {
        if let Some(verb) = self.verbs.iter().find(|verb| !VERBS.contains(&verb.as_str())) {
            Err(format!("{verb:?} is not a verb that writes; give one of {}", VERBS.join(", ")))
        } else if self.effect.affects_watches() && !self.verbs.is_empty() {
            Err(format!("{} affects watches, so it takes no verb", self.effect))
        } else if self.delay_millis.is_some() && self.effect != Effect::DelayWatch {
            Err(format!("{} takes no delay; only delay-watch does", self.effect))
        } else if let Some(chance) = self.chance.filter(|chance| !(0.0..=1.0).contains(chance)) {
            Err(format!("a chance is from 0 to 1, not {chance}"))
        } else if let Some(client) = self.client.as_ref().filter(|client| client.is_empty()) {
            Err(format!("{client:?} names no client; leave it out to affect all"))
        } else {
            Ok(())
        }
    }
}

impl Effect {
    fn affects_watches(self) -> bool {
        matches!(self, Self::DelayWatch | Self::CloseWatch | Self::ExpireWatch)
    }
}

/// As in `lose-reply`.
impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
