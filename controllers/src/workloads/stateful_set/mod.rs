//! A StatefulSet's Pods are numbered, and a Pod's number gives it its name, its host name and its [claims].
//!
//! So a Pod is never replaced while it still exists: it is deleted, and made again under the same name once it has
//! gone. A plan goes through three stages, and by default does one thing at a time, waiting for every Pod before it:
//!
//! 1. From the lowest number up, make the Pods that are missing.
//! 2. From the highest down, delete those whose number is no longer wanted.
//! 3. From the highest down to the partition, delete those of an old revision.
//!
//! `podManagementPolicy: Parallel` takes the waiting out of the first two.

mod claims;
mod identity;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use kicksled_model::api::{Pod, StatefulSet};

use super::counts::{clamp32, count32};
use super::draft::MAX_BATCH;
use super::history::{REVISION_LABEL, REVISIONS, Revision};
use super::owned_pod::OwnedPod;
use super::{Draft, Kind, Workload};

pub(super) static STATEFUL_SET: Kind = Kind {
    controller: "statefulset",
    api_version: "apps/v1",
    type_name: "StatefulSet",
    collection: "statefulsets.apps",
    children: &[Pod::COLLECTION, REVISIONS],
    also_watches: |watches| {
        watches.map_each(&[Pod::COLLECTION, kicksled_model::well_known::CLAIMS], identity::sets_needing_name_of)
    },
    plan: |planner| planner.run(plan),
};

struct Replica<'a> {
    pod: OwnedPod<'a>,
    /// Running, available and not deleted.
    is_healthy: bool,
}

struct Set<'a> {
    workload: &'a Workload<'a, StatefulSet>,
    replicas: BTreeMap<i64, Replica<'a>>,
    wanted: Range<i64>,
    /// Pods below this number stay at the `current` revision, and the others go to `update`.
    partition: i64,
    current: &'a Revision<'a>,
    update: &'a Revision<'a>,
    is_ordered: bool,
}

fn plan(workload: &Workload<StatefulSet>, draft: &mut Draft<StatefulSet>) -> Option<()> {
    let history = draft.history("controller.kubernetes.io/hash", |set| &mut set.status.collision_count)?;
    let owned = draft.adopt_and_release::<Pod>(|pod| identity::ordinal(workload, pod).is_some())?;
    let replicas = owned.into_iter().filter_map(|entry| {
        let pod = OwnedPod::new(entry);
        let is_healthy = pod.status().phase == "Running" && draft.is_available(&pod) && !pod.is_deleting();
        Some((identity::ordinal(workload, entry)?, Replica { pod, is_healthy }))
    });
    let start = i64::from(workload.spec.ordinals.start);
    let current = history.earlier.iter().find(|revision| workload.status.current_revision == revision.name());
    let set = Set {
        workload,
        replicas: replicas.collect(),
        wanted: start..start + workload.replicas(),
        partition: start + i64::from(workload.spec.update_strategy.rolling_update.partition),
        current: current.unwrap_or(&history.latest),
        update: &history.latest,
        is_ordered: workload.spec.pod_management_policy != "Parallel",
    };
    set.report(draft);
    if workload.is_deleting() {
        return Some(());
    }
    let mut in_use: BTreeSet<_> = set.replicas.values().filter_map(Replica::revision).collect();
    in_use.insert(set.current.name());
    draft.truncate_history(&history, &in_use);

    set.repair_labels_and_claims(draft)?;
    set.scale_up(draft)?;
    set.scale_down(draft)?;
    set.roll(draft)
}

impl Replica<'_> {
    fn revision(&self) -> Option<&str> {
        self.pod.entry.value.label(REVISION_LABEL)
    }

    fn delete(&self, draft: &mut Draft<StatefulSet>) {
        if !self.pod.is_deleting() {
            draft.delete("Pod", self.pod.entry);
        }
    }
}

impl Set<'_> {
    fn is_rolling(&self) -> bool {
        self.workload.spec.update_strategy.r#type == "RollingUpdate"
    }

    fn report(&self, draft: &mut Draft<StatefulSet>) {
        let pods = || self.replicas.values().map(|replica| &replica.pod);
        let ready = || pods().filter(|pod| pod.status().phase == "Running" && pod.is_ready());
        let at = |revision: &Revision| {
            count32(self.replicas.values().filter(|it| !it.pod.is_deleting() && it.revision() == Some(revision.name())))
        };
        let is_rolled_out =
            [count32(pods()), count32(ready()), at(self.update)] == [clamp32(self.workload.replicas()); 3];
        let current = if self.is_rolling() && is_rolled_out { self.update } else { self.current };
        let available = count32(ready().filter(|pod| draft.is_available(pod)));
        let status = &mut draft.status;
        status.observed_generation = self.workload.metadata.generation;
        (status.replicas, status.ready_replicas) = (count32(pods()), count32(ready()));
        (status.current_replicas, status.updated_replicas) = (at(current), at(self.update));
        status.available_replicas = available;
        status.collision_count.get_or_insert(0);
        status.current_revision = current.name().into();
        status.update_revision = self.update.name().into();
    }

    /// A claim must have the right owner before its Pod is deleted, so the rest of the plan waits for these writes.
    fn repair_labels_and_claims(&self, draft: &mut Draft<StatefulSet>) -> Option<()> {
        let repairs = self.replicas.iter().flat_map(|(ordinal, Replica { pod, .. })| {
            let owners = claims::set_owners(self.workload, *ordinal, pod.entry, self.wanted.contains(ordinal));
            owners.into_iter().chain(identity::relabel(*ordinal, pod.entry))
        });
        draft.write_first(repairs)
    }

    fn scale_up(&self, draft: &mut Draft<StatefulSet>) -> Option<()> {
        let (mut missing, mut outcome, mut may_continue) = (Vec::new(), Ok(()), true);
        for ordinal in self.wanted.clone() {
            match self.replicas.get(&ordinal) {
                Some(replica) if replica.is_healthy => continue,
                Some(replica) if replica.pod.is_finished() => replica.delete(draft),
                Some(replica) if replica.pod.status().phase == "Pending" && !replica.pod.is_deleting() => {
                    outcome = outcome.and(claims::create(self.workload, ordinal, draft));
                }
                Some(_) => {}
                None if claims::are_being_deleted(self.workload, ordinal) => {}
                None => missing.push(ordinal),
            }
            if self.is_ordered || missing.len() == MAX_BATCH {
                may_continue = false;
                break;
            }
        }
        outcome = outcome.and(self.create(&missing, draft));
        draft.report_creation(outcome);
        may_continue.then_some(())
    }

    /// Nothing is made for a number whose name is taken, or whose claims are refused.
    fn create(&self, ordinals: &[i64], draft: &mut Draft<StatefulSet>) -> Result<(), String> {
        let pod = |ordinal: i64| {
            identity::pod(self.workload, ordinal, if ordinal < self.partition { self.current } else { self.update })
        };
        let (taken, free): (Vec<i64>, Vec<i64>) =
            ordinals.iter().partition(|it| identity::is_taken(self.workload, **it));
        if let Some(first) = free.first() {
            claims::dry_run(self.workload, *first, draft)?;
        }
        let created = draft.create_pods(self.replicas.len(), free.iter().copied().map(pod))?;
        free.iter().take(created).try_for_each(|ordinal| claims::create(self.workload, *ordinal, draft))?;
        taken.first().map_or(Ok(()), |ordinal| draft.dry_run(&pod(*ordinal)).map(drop))
    }

    fn scale_down(&self, draft: &mut Draft<StatefulSet>) -> Option<()> {
        let unwanted = self.replicas.iter().filter(|(ordinal, _)| !self.wanted.contains(ordinal));
        let mut unwanted = unwanted.map(|(_, replica)| replica).rev();
        if !self.is_ordered {
            unwanted.filter(|it| !it.pod.is_deleting()).take(MAX_BATCH).for_each(|replica| replica.delete(draft));
            return Some(());
        }
        let Some(highest) = unwanted.next() else { return Some(()) };
        // An unhealthy Pod is kept while another is unhealthy too, since that one may be waiting for it.
        if highest.is_healthy || unwanted.all(|replica| replica.is_healthy) {
            highest.delete(draft);
        }
        None
    }

    fn roll(&self, draft: &mut Draft<StatefulSet>) -> Option<()> {
        for ordinal in (self.partition..self.wanted.end).rev().take_while(|_| self.is_rolling()) {
            let replica = self.replicas.get(&ordinal).filter(|replica| !replica.pod.is_finished())?;
            if replica.revision() != Some(self.update.name()) {
                replica.delete(draft);
                return None;
            }
            if !replica.is_healthy {
                return None;
            }
        }
        Some(())
    }
}
