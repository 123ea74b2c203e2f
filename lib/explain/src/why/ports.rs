//! Each of the Service's ports aims at one that its backends have.

use kicksled_controllers::{Edit, Mistake, PortOf};
use kicksled_model::api::{IntOrString, Pod};
use kicksled_proxy::endpoints_of;
use serde_json::json;

use super::{Diagnosis, Finding, kubectl};
use crate::Entry;
use crate::words::some_of;

/// Ports beyond these are not examined.
const MAX_PORTS: usize = 32;

impl Diagnosis<'_> {
    pub(super) fn each_port(&self) -> impl Iterator<Item = PortOf<'_>> {
        PortOf::each(self.key, &self.service).take(MAX_PORTS)
    }

    pub(super) fn ports(&self) -> Finding {
        let takers = self.taking_traffic();
        let simulates = |entry: &Entry, pod: &Pod| self.explainer.nodes.simulates(entry, pod);
        let examine = |it: PortOf<'_>| {
            let port = it.port();
            if self.is_swapped(it) {
                return Finding::skipped();
            } else if !self.service.selects_pods() {
                return match it.mistake_in_written_endpoints(self.cluster) {
                    Some(mistake) => self.suggest_fix(it, mistake),
                    None if endpoints_of(self.cluster, self.key, &self.service, port).is_empty() => Finding::skipped(),
                    None => Finding::ok(format!("{port} pairs with the endpoints' port of the same name")),
                };
            }
            let aim = format!("{port} leads to the Pods' port {}", port.target_port);
            let without = takers.iter().filter(|taker| !it.is_served_by(taker.entry, &taker.pod, simulates));
            let without = Vec::from_iter(without.map(|taker| taker.entry.key.name()));
            match self.mistake(it, simulates) {
                Some(finding) => finding,
                None if without.is_empty() => Finding::ok(aim),
                None => Finding::note("SomePodsLackPort", format!("{aim}, which is missing in {}", some_of(without))),
            }
        };
        let finding = Finding::all(self.each_port().map(examine));
        let more = self.service.spec.ports.len().saturating_sub(MAX_PORTS);
        let finding = finding.with_evidence((more > 0).then(|| format!("{more} more ports were not examined")));
        // Its clients dial the Pods themselves, on whichever port they like.
        if self.service.is_headless() { finding.harmless() } else { finding }
    }

    /// What is wrong with a port, among the Pods that take traffic.
    pub(super) fn mistake(&self, it: PortOf<'_>, only_declared: impl Fn(&Entry, &Pod) -> bool) -> Option<Finding> {
        let pods = Vec::from_iter(self.taking_traffic().iter().map(|candidate| candidate.entry));
        Some(self.suggest_fix(it, it.mistake_among(&pods, &self.explainer.nodes, only_declared)?))
    }

    /// Where no edit of the Service would do, the Pods must declare the port.
    fn suggest_fix(&self, it: PortOf<'_>, Mistake { reason, message, remedy, edits }: Mistake) -> Finding {
        let commands = match self.taking_traffic().first().filter(|_| edits.is_empty()) {
            None => edits.into_iter().map(kubectl::set).collect(),
            // A real program does not listen on a port because it is declared.
            Some(taker) if !self.is_simulated(&taker.pod) && matches!(it.port().target_port, IntOrString::Int(_)) => {
                vec![kubectl::on("logs", &taker.entry.key, &["--all-containers"])]
            }
            Some(taker) => self.renew(taker, |source| {
                let containers = &taker.pod.spec.containers;
                let index = containers.iter().position(|container| container.ports.is_empty());
                let list = format!("/spec/template/spec/containers/{}/ports", index.unwrap_or(0));
                let declared = kubectl::declaration(it.port());
                let edit = |pointer, value| kubectl::set(Edit { key: source.clone(), pointer, value });
                if index.is_some() { edit(list, json!([declared])) } else { edit(list + "/-", declared) }
            }),
        };
        Finding::broken(reason, message).fix(remedy, commands)
    }

    /// Whether `kicksled swap` has the port's traffic.
    pub(super) fn is_swapped(&self, it: PortOf<'_>) -> bool {
        self.swaps.iter().any(|port| it.port().pairs_with(port))
    }
}
