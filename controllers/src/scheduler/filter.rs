//! Whether a Pod fits on a node. The checks are in upstream's order, and the reasons are its phrases.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Deref;

use kicksled_model::api::{Pod, Resource};
use kicksled_model::index::{self, host_ports};

use super::affinity::{self, Terms};
use super::spread::{self, Constraint};
use super::state::{PodSet, State};
use super::volumes::Claims;
use crate::node::fit::Needs;
use crate::{Entry, Snapshot};

/// The Pod that is being scheduled.
pub(super) struct Incoming<'a> {
    pub entry: &'a Entry,
    pod: Pod,
    pub needs: Needs,
    pub terms: Terms,
    pub required_spread: Vec<Constraint>,
    pub preferred_spread: Vec<Constraint>,
    pub claims: Claims<'a>,
}

impl<'a> Incoming<'a> {
    pub(super) fn new(cluster: &Snapshot, entry: &'a Entry) -> Self {
        let pod = Pod::read(&entry.value);
        let (needs, terms, claims) = (Needs::of_spec(&pod.spec), Terms::of(cluster, &pod), Claims::default());
        let (required_spread, preferred_spread) = spread::constraints(entry, &pod);
        Self { entry, pod, needs, terms, required_spread, preferred_spread, claims }
    }

    /// The Pods whose presence can be what lets this one onto a node.
    pub(super) fn depends_on(&self) -> impl Iterator<Item = &PodSet> {
        self.terms.required_sets().chain(self.required_spread.iter().map(|constraint| &constraint.pods))
    }
}

impl Deref for Incoming<'_> {
    type Target = Pod;

    fn deref(&self) -> &Pod {
        &self.pod
    }
}

/// Why a Pod does not fit on one node.
pub(super) struct Rejection {
    pub reasons: Vec<Cow<'static, str>>,
    /// Whether deleting Pods from the node could help.
    pub is_resolvable: bool,
    /// Whether a Pod with the same spec and other labels might fit.
    pub depends_on_labels: bool,
}

impl Rejection {
    pub(super) fn resolvable(reason: &'static str) -> Self {
        Self { reasons: vec![reason.into()], is_resolvable: true, depends_on_labels: false }
    }

    pub(super) fn unresolvable(reason: &'static str) -> Self {
        Self { is_resolvable: false, ..Self::resolvable(reason) }
    }

    pub(super) fn depending_on_labels(self) -> Self {
        Self { depends_on_labels: true, ..self }
    }
}

/// As in `0/3 nodes are available: 1 Insufficient cpu, 2 node(s) were unschedulable.`
pub(super) fn summarize<'r>(nodes: usize, reasons: impl Iterator<Item = &'r str>) -> String {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    reasons.for_each(|reason| *counts.entry(reason).or_default() += 1);
    let mut parts = Vec::from_iter(counts.iter().map(|(reason, count)| format!("{count} {reason}")));
    parts.sort();
    format!("0/{nodes} nodes are available: {}.", parts.join(", "))
}

/// What is worked out once for all nodes. It is out of date when the state changes.
pub(super) struct Filter<'a, 'p> {
    pod: &'p Incoming<'a>,
    affinity: affinity::Required<'a>,
    spread: spread::Required<'a>,
    is_claim_taken: bool,
}

impl<'a, 'p> Filter<'a, 'p> {
    pub(super) fn new(state: &mut State<'a>, pod: &'p Incoming<'a>) -> Self {
        let is_taken = |claim: &&str| state.is_held(Some(pod.entry.key.scope()), index::using_claim(claim));
        let is_claim_taken = pod.claims.exclusive.iter().any(is_taken);
        let (affinity, spread) =
            (affinity::Required::new(state, pod.entry, &pod.terms), spread::Required::new(state, pod));
        Self { pod, affinity, spread, is_claim_taken }
    }

    pub(super) fn check(&self, state: &State<'a>, node: usize) -> Result<(), Rejection> {
        let (pod, summary, node) = (self.pod, self.pod.entry.value.pod(), &state.nodes[node]);
        let fail_if = |has_failed: bool, rejection: fn(&'static str) -> Rejection, reason| {
            if has_failed { Err(rejection(reason)) } else { Ok(()) }
        };
        let has_taint = pod.needs.untolerated(&node.spec).next().is_some();
        fail_if(pod.needs.is_cordoned_off(&node.spec), Rejection::unresolvable, "node(s) were unschedulable")?;
        fail_if(has_taint, Rejection::unresolvable, "node(s) had untolerated taint(s)")?;
        fail_if(!node.conditions.is_true("Ready"), Rejection::unresolvable, "node(s) were not ready")?;
        let is_selected = pod.needs.selects(node.entry);
        fail_if(!is_selected, Rejection::unresolvable, "node(s) didn't match Pod's node affinity/selector")?;
        let is_port_taken = summary.has_host_ports
            && host_ports::conflicting(pod, node.name()).any(|(_, term)| state.is_held(None, term));
        fail_if(is_port_taken, Rejection::resolvable, "node(s) didn't have free ports for the requested pod ports")?;

        let lacking = Vec::from_iter(node.lacks(summary));
        if !lacking.is_empty() {
            let reasons = lacking.iter().map(|(resource, _)| match *resource {
                "pods" => "Too many pods".into(),
                _ => format!("Insufficient {resource}").into(),
            });
            let is_resolvable = lacking.iter().all(|(resource, amount)| *amount <= node.usage(resource).allocatable);
            return Err(Rejection { reasons: reasons.collect(), is_resolvable, depends_on_labels: false });
        }
        let claim_taken = "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already \
                           in-use by another pod";
        fail_if(self.is_claim_taken, Rejection::resolvable, claim_taken)?;
        pod.claims.volumes_on(node.entry).map_err(Rejection::unresolvable)?;
        self.spread.check(node)?;
        self.affinity.check(node)
    }
}
