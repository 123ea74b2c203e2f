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

use kicksled_model::api::{Conditions, Pod, StatefulSet, StatefulSetSpec, StatefulSetStatus};
use kicksled_model::well_known::CLAIMS;

use super::counts::{clamp32, count32};
use super::draft::MAX_BATCH;
use super::history::{REVISION_LABEL, REVISIONS, Revision};
use super::owned_pod::OwnedPod;
use super::{Draft, Kind, Workload};

pub(super) static STATEFUL_SET: Kind = Kind {
    also_watches: |watches| watches.map_each(&[Pod::COLLECTION, CLAIMS], identity::sets_needing_name_of),
    ..Kind::new::<StatefulSet>("statefulset", &[Pod::COLLECTION, REVISIONS], |draft| draft.run(plan))
};

struct Replica<'a> {
    pod: OwnedPod<'a>,
    /// Running, available and not deleted.
    is_healthy: bool,
}

struct Set<'a> {
    workload: &'a Workload<'a>,
    spec: &'a StatefulSetSpec,
    replicas: BTreeMap<i64, Replica<'a>>,
    wanted: Range<i64>,
    /// Pods below this number stay at the `current` revision, and the others go to `update`.
    partition: i64,
    current: &'a Revision<'a>,
    update: &'a Revision<'a>,
    is_ordered: bool,
}

fn plan(StatefulSet { metadata, spec, status }: &mut StatefulSet, draft: &mut Draft) -> Option<()> {
    let workload = draft.workload;
    let history =
        draft.history("controller.kubernetes.io/hash", &mut status.collision_count, &mut status.conditions)?;
    let owned = draft.adopt_and_release(Pod::COLLECTION, &mut |pod| identity::ordinal(workload, pod).is_some())?;
    let replicas = owned.into_iter().filter_map(|entry| {
        let pod = OwnedPod::new(entry);
        let is_healthy = pod.status().phase == "Running" && draft.is_available(&pod) && !pod.is_deleting();
        Some((identity::ordinal(workload, entry)?, Replica { pod, is_healthy }))
    });
    let start = i64::from(spec.ordinals.start);
    let current = history.earlier.iter().find(|revision| status.current_revision == revision.name());
    let set = Set {
        workload,
        spec,
        replicas: replicas.collect(),
        wanted: start..start + workload.shared.replicas,
        partition: start + i64::from(spec.update_strategy.rolling_update.partition),
        current: current.unwrap_or(&history.latest),
        update: &history.latest,
        is_ordered: spec.pod_management_policy != "Parallel",
    };
    status.observed_generation = metadata.generation;
    set.report(status, draft);
    if workload.is_deleting() {
        return Some(());
    }
    let mut in_use: BTreeSet<_> = set.replicas.values().filter_map(Replica::revision).collect();
    in_use.insert(set.current.name());
    draft.truncate_history(&history, &in_use);

    set.repair_labels_and_claims(draft)?;
    set.scale_up(&mut status.conditions, draft)?;
    set.scale_down(draft)?;
    set.roll(draft)
}

impl Replica<'_> {
    fn revision(&self) -> Option<&str> {
        self.pod.entry.value.label(REVISION_LABEL)
    }

    fn delete(&self, draft: &mut Draft) {
        if !self.pod.is_deleting() {
            draft.delete("Pod", self.pod.entry);
        }
    }
}

impl Set<'_> {
    fn is_rolling(&self) -> bool {
        self.spec.update_strategy.r#type == "RollingUpdate"
    }

    fn report(&self, status: &mut StatefulSetStatus, draft: &mut Draft) {
        let pods = || self.replicas.values().map(|replica| &replica.pod);
        let ready = || pods().filter(|pod| pod.status().phase == "Running" && pod.is_ready);
        let at = |revision: &Revision| {
            count32(self.replicas.values().filter(|it| !it.pod.is_deleting() && it.revision() == Some(revision.name())))
        };
        let is_rolled_out =
            [count32(pods()), count32(ready()), at(self.update)] == [clamp32(self.workload.shared.replicas); 3];
        let current = if self.is_rolling() && is_rolled_out { self.update } else { self.current };
        (status.replicas, status.ready_replicas) = (count32(pods()), count32(ready()));
        (status.current_replicas, status.updated_replicas) = (at(current), at(self.update));
        status.available_replicas = count32(ready().filter(|pod| draft.is_available(pod)));
        status.collision_count.get_or_insert(0);
        status.current_revision = current.name().into();
        status.update_revision = self.update.name().into();
    }

    /// A claim must have the right owner before its Pod is deleted, so the rest of the plan waits for these writes.
    fn repair_labels_and_claims(&self, draft: &mut Draft) -> Option<()> {
        let repairs = self.replicas.iter().flat_map(|(ordinal, Replica { pod, .. })| {
            let owners = claims::set_owners(self, *ordinal, pod.entry, self.wanted.contains(ordinal));
            owners.into_iter().chain(identity::relabel(*ordinal, pod.entry))
        });
        draft.write_first(repairs)
    }

    fn scale_up(&self, conditions: &mut Conditions, draft: &mut Draft) -> Option<()> {
        let (mut missing, mut outcome, mut may_continue) = (Vec::new(), Ok(()), true);
        for ordinal in self.wanted.clone() {
            match self.replicas.get(&ordinal) {
                Some(replica) if replica.is_healthy => continue,
                Some(replica) if replica.pod.is_finished => replica.delete(draft),
                Some(replica) if replica.pod.status().phase == "Pending" && !replica.pod.is_deleting() => {
                    outcome = outcome.and(claims::create(self, ordinal, draft));
                }
                Some(_) => {}
                None if claims::are_being_deleted(self, ordinal) => {}
                None => missing.push(ordinal),
            }
            if self.is_ordered || missing.len() == MAX_BATCH {
                may_continue = false;
                break;
            }
        }
        let created = self.create(&missing, draft);
        draft.report_creation(conditions, outcome.and(created));
        may_continue.then_some(())
    }

    /// Nothing is made for a number whose name is taken, or whose claims are refused.
    fn create(&self, ordinals: &[i64], draft: &mut Draft) -> Result<usize, String> {
        let pod =
            |ordinal| identity::pod(self, ordinal, if ordinal < self.partition { self.current } else { self.update });
        let is_taken =
            |ordinal: &&i64| self.workload.is_taken(Pod::COLLECTION, &identity::name(self.workload, **ordinal));
        let (taken, free): (Vec<i64>, Vec<i64>) = ordinals.iter().partition(is_taken);
        if let Some(first) = free.first() {
            claims::dry_run(self, *first, draft)?;
        }
        let created = draft.create_pods(self.replicas.len(), free.iter().copied().map(pod))?;
        free.iter().take(created).try_for_each(|ordinal| claims::create(self, *ordinal, draft))?;
        taken.first().map_or(Ok(created), |it| draft.dry_run(&self.workload.creation(&pod(*it))).map(|_| created))
    }

    fn scale_down(&self, draft: &mut Draft) -> Option<()> {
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

    fn roll(&self, draft: &mut Draft) -> Option<()> {
        for ordinal in (self.partition..self.wanted.end).rev().take_while(|_| self.is_rolling()) {
            let replica = self.replicas.get(&ordinal).filter(|replica| !replica.pod.is_finished)?;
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
