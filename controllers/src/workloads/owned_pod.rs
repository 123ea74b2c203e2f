//! How one of a workload's Pods is doing. A plan looks at every one of them, so what the Pod's summary cannot say is
//! read only when it is asked for, and through a view that is narrower than the whole `Pod`.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::Deref;

use jiff::Timestamp;
use kicksled_model::views::PodSummary;
use serde::{Deserialize, Deserializer};

use super::Draft;
use super::counts::after;
use crate::Entry;

pub(super) struct OwnedPod<'a> {
    pub entry: &'a Entry,
    fields: OnceCell<Fields>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    metadata: Metadata,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    pub annotations: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
    #[serde(deserialize_with = "moment")]
    pub creation_timestamp: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    pub phase: String,
    pub reason: String,
    pub conditions: Vec<Condition>,
    container_statuses: Vec<Container>,
    init_container_statuses: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Condition {
    pub r#type: String,
    pub status: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Container {
    pub name: String,
    pub restart_count: i64,
    pub state: State,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct State {
    pub terminated: Option<Exit>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Exit {
    pub exit_code: i32,
    #[serde(deserialize_with = "moment")]
    pub finished_at: Option<Timestamp>,
}

/// The API takes a few times that a [`Timestamp`] cannot hold, and a view must not fail on them.
fn moment<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Timestamp>, D::Error> {
    Ok(Option::<String>::deserialize(deserializer)?.and_then(|text| text.parse().ok()))
}

impl Deref for OwnedPod<'_> {
    type Target = PodSummary;

    fn deref(&self) -> &PodSummary {
        self.entry.value.pod()
    }
}

impl<'a> OwnedPod<'a> {
    pub(super) fn new(entry: &'a Entry) -> Self {
        Self { entry, fields: OnceCell::new() }
    }

    pub(super) fn metadata(&self) -> &Metadata {
        &self.fields().metadata
    }

    pub(super) fn status(&self) -> &Status {
        &self.fields().status
    }

    pub(super) fn is_deleting(&self) -> bool {
        self.entry.value.is_deleting()
    }

    /// Whether it has finished in this phase. The summary spares the others being parsed.
    pub(super) fn has_ended_as(&self, phase: &str) -> bool {
        self.is_finished && self.status().phase == phase
    }

    /// Whether it is running, or will be.
    pub(super) fn is_active(&self) -> bool {
        !self.is_finished && !self.is_deleting()
    }

    pub(super) fn containers(&self) -> impl Iterator<Item = &Container> {
        self.status().container_statuses.iter().chain(&self.status().init_container_statuses)
    }

    /// The lower, the less is lost by deleting it.
    pub(super) fn progress(&self) -> (bool, u8, bool) {
        let phase = match &*self.status().phase {
            "Running" => 2,
            "Unknown" => 1,
            _ => 0,
        };
        (!self.node.is_empty(), phase, self.is_ready)
    }

    fn fields(&self) -> &Fields {
        self.fields.get_or_init(|| self.entry.value.view())
    }
}

impl Draft<'_> {
    /// Whether the Pod has been ready for `minReadySeconds`. If only time is lacking, there will be another plan then.
    pub(super) fn is_available(&mut self, pod: &OwnedPod) -> bool {
        let seconds = self.workload.shared.min_ready_seconds;
        pod.is_ready
            && (seconds == 0 || pod.readiness_changed.is_some_and(|since| self.has_reached(after(since, seconds))))
    }
}
