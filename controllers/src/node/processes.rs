//! The reports of process Pods alone.

use std::sync::Arc;

use kicksled_model::api::ContainerStatus;

use super::Reports;
use super::pod_lifecycle::Warning;

pub struct Processes(pub Vec<String>, pub Arc<Reports>);

impl Processes {
    pub fn are_allowed_in(&self, namespace: &str) -> bool {
        self.0.iter().any(|allowed| allowed == namespace)
    }

    pub fn post(&self, uid: &str, (containers, warnings): (Vec<ContainerStatus>, Vec<Warning>)) -> bool {
        self.1.post_at(uid, None, (containers, warnings))
    }

    pub fn forget(&self, uid: &str) {
        self.1.forget(uid);
    }
}
