//! How far a Pod has come toward taking traffic.

use kicksled_model::api::Pod;
use serde::{Deserialize, Serialize};

use crate::Entry;

/// The nearest to taking traffic comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PodState {
    Ready,
    Unready,
    /// It has a node, and no address.
    Starting,
    Unscheduled,
    Terminating,
    Finished,
}

impl PodState {
    pub(crate) fn of(entry: &Entry, pod: &Pod) -> Self {
        match (pod.spec.node_name.is_empty(), pod.status.pod_ip.is_empty()) {
            _ if entry.value.is_deleting() => Self::Terminating,
            _ if pod.is_finished() => Self::Finished,
            (true, _) => Self::Unscheduled,
            (_, true) => Self::Starting,
            _ if pod.is_ready() => Self::Ready,
            _ => Self::Unready,
        }
    }

    pub(crate) fn words(self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::Unready => "not ready",
            Self::Starting => "not started",
            Self::Unscheduled => "not scheduled",
            Self::Terminating => "terminating",
            Self::Finished => "finished",
        }
    }
}
