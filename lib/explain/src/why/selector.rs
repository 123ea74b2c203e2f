//! The selector selects Pods. If it selects none: were they never made, or does it miss them by a little?
//!
//! To point a Service at the wrong Pods is worse than to give no advice. So Pods that another Service already selects
//! count as meant only if their labels differ from the selector by a typo.

use std::collections::{BTreeMap, BTreeSet};

use kicksled_controllers::{pods_labelled, selected, services_selecting};
use kicksled_model::api::{Json, Lookup, Pod, Service, ServicePort};
use kicksled_store::{Key, Prefix};
use serde_json::json;

use super::similarity::{are_alike, is_typo};
use super::{Diagnosis, Finding, kubectl};
use crate::Entry;
use crate::pod_state::PodState;
use crate::words::{count, labels, some_of};

/// Labels that controllers add, and that differ between a workload's Pods or its versions.
const GENERATED: [&str; 5] = [
    "pod-template-hash",
    "controller-revision-hash",
    "pod-template-generation",
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
];

type Labels<'a> = BTreeMap<&'a str, &'a str>;
type Groups<'a> = BTreeMap<Labels<'a>, Vec<&'a Entry>>;

/// How one set of Pods differs from the selector.
#[derive(Default)]
struct Mismatch<'a> {
    pods: Vec<&'a Entry>,
    has: Labels<'a>,
    /// The selector that would select them.
    corrected: Labels<'a>,
    reason: &'static str,
    differences: Vec<String>,
    /// Whether every difference looks like a typo.
    is_typo: bool,
    /// Whether any of the selector's keys or values is theirs too.
    is_related: bool,
    /// Whether they are named, or labelled, as the Service is.
    is_namesake: bool,
}

impl Diagnosis<'_> {
    pub(super) fn selector(&self) -> Finding {
        let selector = labels(&self.service.spec.selector);
        if !self.service.selects_pods() {
            return Finding::ok("it has none, so its endpoints are yours to write");
        }
        let selects = Finding::ok(format!("{selector} selects {}", count(self.pods.len(), "Pod")));
        if self.pods.iter().any(|candidate| candidate.state != PodState::Finished) {
            return selects;
        } else if !self.workloads().is_empty() {
            return Finding::ok(format!("{selector} fits the Pod template of a workload"));
        }
        let groups = self.pods_by_labels();
        let misses = groups.iter().map(|(labels, pods)| self.mismatch(labels, pods));
        let best = misses.filter(|mismatch| self.is_plausible(mismatch)).max_by_key(|mismatch| {
            (mismatch.is_typo, mismatch.is_namesake, std::cmp::Reverse(mismatch.differences.len()), mismatch.pods.len())
        });
        if !self.pods.is_empty() {
            // What is left of a Job, say, must not hide that the Pods which would serve are missed.
            let typo = best.filter(|mismatch| mismatch.is_typo);
            return typo.map_or(selects, |mismatch| self.nearly(mismatch, &groups).because(self.pods_by_state()));
        }
        match (best, self.in_another_namespace()) {
            (Some(mismatch), elsewhere) if mismatch.is_typo || elsewhere.is_none() => self.nearly(mismatch, &groups),
            (_, Some(elsewhere)) => elsewhere,
            _ => {
                let there = groups.iter().map(|(of, pods)| {
                    let of = if of.is_empty() { "with nothing".into() } else { labels(of) };
                    format!("{} labelled {of}", have(pods))
                });
                let none = groups.is_empty().then(|| format!("the namespace {} has no Pods", self.key.scope()));
                Finding::broken("NothingSelected", format!("no Pod has the labels {selector}"))
                    .with_evidence(there.chain(none))
                    .fix("start Pods with those labels, or correct the selector", [self.run_a_pod("IMAGE", false)])
            }
        }
    }

    /// Those of the namespace that have not finished.
    fn pods_by_labels(&self) -> Groups<'_> {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let all = self.cluster.under(&Prefix::scope(Pod::COLLECTION, self.key.scope()));
        for pod in all.filter(|pod| !pod.value.pod().is_finished) {
            let is_kept = |key: &str| !GENERATED.contains(&key) || self.service.spec.selector.contains_key(key);
            groups.entry(pod.value.labels().filter(|(key, _)| is_kept(key)).collect()).or_default().push(&**pod);
        }
        groups
    }

    fn mismatch<'a>(&'a self, has: &Labels<'a>, pods: &[&'a Entry]) -> Mismatch<'a> {
        let (selector, name) = (&self.service.spec.selector, self.key.name());
        let is_namesake = has.values().any(|value| are_alike(value, name)) || pods[0].key.name().starts_with(name);
        let pods = pods.to_vec();
        let source = kubectl::source_of(self.cluster, pods[0]);
        let mut mismatch = Mismatch { pods, has: has.clone(), is_typo: true, is_namesake, ..Mismatch::default() };
        for (key, value) in selector {
            let spare = || has.iter().filter(|(other, _)| !selector.contains_key(**other));
            let same_value = spare().filter(|(_, other)| *other == value);
            let under_another_key = same_value.max_by_key(|(other, _)| are_alike(other, key));
            let (reason, found, is_small) = match (has.get_key_value(&**key), under_another_key) {
                (Some(same), _) if same.1 == value => ("", Some(same), true),
                (Some(other), _) => ("SelectorValue", Some(other), is_typo(other.1, value)),
                (None, Some(other)) => ("SelectorKey", Some(other), true),
                // The key and the value have changed places.
                (None, None) if has.get(&**value) == Some(&&**key) => {
                    ("SelectorKey", has.get_key_value(&**value), true)
                }
                (None, None) => ("SelectorKey", spare().find(|(other, _)| are_alike(other, key)), false),
            };
            mismatch.corrected.extend(found);
            mismatch.is_typo &= is_small;
            mismatch.is_related |= found.is_some();
            if !reason.is_empty() {
                mismatch.reason = reason;
                let theirs = found.map_or(format!("have no label {key}"), |(key, value)| format!("say {key}={value}"));
                mismatch.differences.push(format!("the selector says {key}={value}, but the Pods {theirs}"));
            }
        }
        if selector.iter().all(|(key, value)| source.value.label(key) == Some(value)) {
            let name = self.name_of(source);
            mismatch
                .differences
                .push(format!("{name} has the selector's labels itself, but its Pod template lacks them"));
            mismatch.is_typo = true;
        }
        if mismatch.corrected.is_empty() {
            mismatch.corrected = has.clone();
        }
        mismatch
    }

    /// Whether those may be the Pods that were meant.
    fn is_plausible(&self, mismatch: &Mismatch<'_>) -> bool {
        let pod = mismatch.pods[0];
        let selects = |key: &Key| {
            let selected = self.cluster.read::<Service>(key).map(|service| selected(self.cluster, key, &service));
            selected.iter().flatten().any(|other| other.key == pod.key)
        };
        let is_spoken_for = || services_selecting(self.cluster, pod).iter().any(selects);
        let has_a_port = || {
            self.each_port()
                .any(|it| it.mistake_among(&mismatch.pods[..1], &self.explainer.nodes, |_, _| true).is_none())
        };
        let is_likely = || (mismatch.is_namesake || (mismatch.is_related && has_a_port())) && !is_spoken_for();
        !mismatch.corrected.is_empty() && (mismatch.is_typo || is_likely())
    }

    fn nearly(&self, mut mismatch: Mismatch<'_>, groups: &Groups<'_>) -> Finding {
        let running = if self.pods.is_empty() { "" } else { " that still runs" };
        let summary = format!("no Pod{running} has the labels {}", labels(&self.service.spec.selector));
        let selects = |of: &&Labels<'_>| mismatch.corrected.iter().all(|(key, value)| of.get(key) == Some(value));
        let is_looser = mismatch.corrected.len() < self.service.spec.selector.len();
        if is_looser && groups.keys().filter(selects).count() > 1 {
            mismatch.corrected = mismatch.has.clone();
        }
        let command = kubectl::on("set selector", self.key, &[&labels(&mismatch.corrected)]);
        Finding::broken(mismatch.reason, summary)
            .because(format!("{} labelled {}", have(&mismatch.pods), labels(&mismatch.has)))
            .with_evidence(mismatch.differences)
            .fix(format!("if those are the Pods that you mean, select {}", labels(&mismatch.corrected)), [command])
    }

    fn in_another_namespace(&self) -> Option<Finding> {
        let selector = &self.service.spec.selector;
        let pods = pods_labelled(self.cluster, &Prefix::collection(Pod::COLLECTION), selector);
        let namespaces = BTreeSet::from_iter(pods.iter().map(|pod| pod.key.scope()));
        let (here, there, name) = (self.key.scope(), *namespaces.first()?, self.key.name());

        let ports = self.service.spec.ports.iter().map(|port| ServicePort { node_port: 0, ..port.clone() }.to_json());
        let mut spec = json!({"selector": selector, "ports": Vec::from_iter(ports)});
        if self.service.is_headless() {
            spec["clusterIP"] = "None".into();
        }
        let twin = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name, "namespace": there}, "spec": spec});
        let exists = self.cluster.get(&Key::new(self.key.collection(), there, name)).is_some();
        let labels = labels(selector);
        let summary =
            format!("no Pod in {here} has the labels {labels}, and a Service selects only in its own namespace");
        let advice = format!(
            "use a Service in {there}, which clients elsewhere reach as {name}.{there}; or deploy the Pods in {here}"
        );
        let create = (!exists).then(|| kubectl::create(&twin));
        let commands = create.into_iter().chain([format!("kicksled why -n {there} svc/{name}")]);
        let evidence = format!("Pods with those labels are in {}", some_of(&namespaces));
        Some(Finding::broken("SelectorNamespace", summary).because(evidence).fix(advice, commands))
    }
}

/// As in `web-1, web-2 are`.
fn have(pods: &[&Entry]) -> String {
    format!("{} {}", some_of(pods.iter().map(|pod| pod.key.name())), if pods.len() == 1 { "is" } else { "are" })
}
