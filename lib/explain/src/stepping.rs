//! Pausing controllers and the proxy, and stepping them.
//!
//! A paused subscriber always has its next plan ready. Of several, a step takes the one whose cause is oldest, so
//! stepping a cluster that is paused whole follows a write down the log in the order of cause and effect.

use std::sync::Arc;
use std::time::Duration;

use kicksled_apiserver::{ApiError, StatusReason};
use kicksled_model::Object;
use kicksled_store::{Activity, PlannedStep, SubscriberStatus};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::history::Line;
use crate::{Component, Explainer, Name};

/// How long a subscriber has to finish what it has begun.
const TIMEOUT: Duration = Duration::from_secs(20);

/// How long to wait for the cluster to settle. One that never does is explained as it is.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(2);

/// A plan shows at most this many of its writes, and of its moves.
const MAX_SHOWN: usize = 50;

/// The subscribers to pause, resume or step. No names means all.
#[derive(Default)]
pub struct Targets<'a> {
    pub names: Vec<&'a str>,
    /// Unless this is set, a group's name means all its members.
    pub alone: bool,
}

impl Targets<'_> {
    fn means(&self, name: &str, part: &Component) -> bool {
        name == part.name || (name == part.group && !self.alone)
    }
}

/// The status of one subscriber.
#[derive(Debug, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Subscriber {
    pub name: String,
    pub can_pause: bool,
    pub is_paused: bool,
    pub state: SubscriberState,
    pub failure: Option<String>,
    /// It has acted on the log up to this revision.
    pub position: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SubscriberState {
    Idle,
    Busy,
    Failing,
    /// It is paused, and has a plan.
    Waiting,
}

/// One plan of a paused subscriber's.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub subscriber: String,
    /// What it plans for.
    pub subjects: Vec<Name>,
    pub causes: Vec<Line>,
    /// Their revisions are 0 until it is done.
    pub writes: Vec<Line>,
    /// The proxy's changes to its sockets, or why a controller's writes were refused.
    pub moves: Vec<String>,
    /// How many writes and moves are not shown.
    pub more: usize,
    pub is_done: bool,
}

impl Explainer {
    /// Waits, for a limited time, until all have done what they can.
    pub async fn catch_up(&self) {
        if let Err(unsettled) = self.api.store.at_rest(SETTLE_TIMEOUT).await {
            tracing::debug!("explaining a cluster that is {unsettled}");
        }
    }

    pub(crate) fn subscribers(&self) -> Vec<Subscriber> {
        let describe = |SubscriberStatus { name, activity, read, pause_gate }: SubscriberStatus<Object>| {
            let held_at = pause_gate.planned_step().and_then(|plan| plan.causes.iter().min().map(|cause| cause.0 - 1));
            let (state, failure) = match activity {
                Activity::Idle => (SubscriberState::Idle, None),
                Activity::Paused => (SubscriberState::Waiting, None),
                Activity::Failing(why) => (SubscriberState::Failing, Some(why)),
                _ => (SubscriberState::Busy, None),
            };
            let (can_pause, is_paused) = (self.parts.iter().any(|part| part.name == name), pause_gate.is_on());
            let position = held_at.unwrap_or(read.0);
            Subscriber { name: name.to_owned(), can_pause, is_paused, state, failure, position }
        };
        self.api.store.subscriber_statuses().into_iter().map(describe).collect()
    }

    /// Pauses or resumes those that are named, or all. Returns their names.
    pub async fn set_paused(&self, targets: &Targets<'_>, is_paused: bool) -> Result<Vec<&'static str>, ApiError> {
        let mut chosen = self.chosen(targets)?;
        chosen.retain(|status| is_paused || status.pause_gate.is_on());
        // All at once, or one that is still running could act on what another did before it stopped.
        let each = chosen.iter().map(|status| status.pause_gate.set(is_paused));
        timeout(TIMEOUT, futures_util::future::join_all(each)).await.map_err(|_| no_answer())?;
        self.catch_up().await;
        Ok(chosen.iter().map(|status| status.name).collect())
    }

    /// The next plan among those that are named, or among all that are paused. `None` if they have nothing to do.
    pub(crate) async fn step(&self, targets: &Targets<'_>, carry_out: bool) -> Result<Option<Step>, ApiError> {
        let mut chosen = self.chosen(targets)?;
        chosen.retain(|status| status.pause_gate.is_on());
        if chosen.is_empty() {
            let why = match targets.names.join(" ") {
                none if none.is_empty() => "nothing is paused; run `kicksled pause` first".to_owned(),
                names => format!("{names} is not paused; run `kicksled pause {names}` first"),
            };
            return Err(ApiError::new(StatusReason::Conflict, why));
        }
        let _turn = self.stepping.lock().await;
        self.catch_up().await;
        let Some((status, planned_step)) = oldest_plan(&chosen) else { return Ok(None) };
        if !carry_out {
            return Ok(Some(self.describe(status.name, &planned_step, false)));
        }
        let done = timeout(TIMEOUT, status.pause_gate.step()).await.map_err(|_| no_answer())?;
        self.catch_up().await;
        Ok(done.map(|done| self.describe(status.name, &done, true)))
    }

    /// The plan that a step would carry out now.
    pub(crate) fn next_step(&self) -> Option<Step> {
        let all = self.chosen(&Targets::default()).ok()?;
        oldest_plan(&all).map(|(status, planned_step)| self.describe(status.name, &planned_step, false))
    }

    /// Those that run, in the order of the parts.
    fn chosen(&self, targets: &Targets<'_>) -> Result<Vec<SubscriberStatus<Object>>, ApiError> {
        let mut running = self.api.store.subscriber_statuses();
        let is_running = |name: &str| running.iter().any(|status| status.name == name);
        for name in &targets.names {
            let meant = Vec::from_iter(self.parts.iter().filter(|part| targets.means(name, part)));
            if meant.is_empty() {
                let mut known = Vec::from_iter(self.parts.iter().map(|part| part.name));
                known.sort_unstable();
                let why = format!("there is no controller {name:?}; give some of {}", known.join(", "));
                return Err(ApiError::new(StatusReason::NotFound, why));
            } else if !meant.iter().any(|part| is_running(part.name)) {
                return Err(ApiError::new(StatusReason::Conflict, format!("{name} is switched off by --controllers")));
            }
        }
        let is_meant =
            |part: &&Component| targets.names.is_empty() || targets.names.iter().any(|name| targets.means(name, part));
        let take = |part: &Component| Some(running.swap_remove(running.iter().position(|it| it.name == part.name)?));
        Ok(self.parts.iter().filter(is_meant).filter_map(take).collect())
    }

    fn describe(&self, name: &str, planned_step: &PlannedStep<Object>, is_done: bool) -> Step {
        let (cluster, catalog) = (self.api.store.snapshot(), &self.api.catalog());
        let PlannedStep { subjects, causes, changes, acts } = planned_step;
        // A controller may have keys of its own making, which would mean nothing to a reader.
        let subjects = subjects.iter().filter(|key| catalog.by_collection(key.collection()).is_some());
        let mut changes = Vec::from_iter(changes);
        changes.sort_by_key(|change| change.key.collection() == "events");
        let writes = changes.iter().take(MAX_SHOWN).map(|change| Line::of(catalog, change, true));
        let writes = writes.map(|line| if is_done { line } else { Line { revision: 0, time: String::new(), ..line } });
        Step {
            subscriber: name.to_owned(),
            subjects: subjects.take(MAX_SHOWN).map(|key| Name::of(catalog, key)).collect(),
            causes: Line::of_causes(catalog, &cluster, causes),
            writes: writes.collect(),
            moves: acts.iter().take(MAX_SHOWN).cloned().collect(),
            more: changes.len().saturating_sub(MAX_SHOWN) + acts.len().saturating_sub(MAX_SHOWN),
            is_done,
        }
    }
}

fn oldest_plan(all: &[SubscriberStatus<Object>]) -> Option<(&SubscriberStatus<Object>, Arc<PlannedStep<Object>>)> {
    let offers = all.iter().filter_map(|status| Some((status, status.pause_gate.planned_step()?)));
    offers.min_by_key(|(_, planned_step)| planned_step.causes.iter().min().copied())
}

fn no_answer() -> ApiError {
    let why = format!("a controller has not answered in {TIMEOUT:?}; `kicksled settle` names it");
    ApiError::new(StatusReason::Timeout, why)
}
