//! Each of the Service's ports aims at one that its backends have.

use kicksled_controllers::{Mistake, PortOf};
use kicksled_model::views::Pod;

use super::{Case, Finding, kubectl};
use crate::Entry;
use crate::words::some_of;

/// Ports beyond these are not examined.
pub(super) const MOST_PORTS: usize = 32;

impl Case<'_> {
    pub(super) fn each_port(&self) -> impl Iterator<Item = PortOf<'_>> {
        PortOf::each(self.key, &self.service).take(MOST_PORTS)
    }

    pub(super) fn ports(&self) -> Finding {
        let pods = Vec::from_iter(self.taking_traffic().iter().map(|candidate| candidate.entry));
        let simulates = |entry: &Entry, pod: &Pod| self.explainer.nodes.simulates(entry, pod);
        let examine = |it: PortOf<'_>| {
            let port = it.port();
            if !self.service.selects_pods() {
                let mistake = it.mistake_in_written_endpoints(self.cluster);
                return mistake.map_or_else(
                    || Finding::ok(format!("{port} pairs with the endpoints' port of the same name")),
                    finding,
                );
            }
            let aim = format!("{port} leads to the Pods' port {}", some_of(&port.target_port));
            let without =
                Vec::from_iter(pods.iter().filter(|pod| !it.is_served_by(pod, simulates)).map(|pod| pod.key.name()));
            match it.mistake_among(&pods, simulates) {
                Some(mistake) => finding(mistake),
                None if without.is_empty() => Finding::ok(aim),
                None => Finding::note("SomePodsLackPort", format!("{aim}, which {} lack", some_of(without))),
            }
        };
        let finding = self.each_port().map(examine).fold(Finding::skipped(), Finding::and);
        let more = self.service.spec.ports.len().saturating_sub(MOST_PORTS);
        let finding = finding.seeing((more > 0).then(|| format!("{more} more ports were not examined")));
        // Its clients dial the Pods themselves, on whichever port they like.
        if self.service.is_headless() { finding.harmless() } else { finding }
    }
}

pub(super) fn finding(Mistake { reason, message, remedy, edits }: Mistake) -> Finding {
    Finding::broken(reason, message).fix(remedy, edits.into_iter().map(kubectl::set))
}
