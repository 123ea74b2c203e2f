//! The EndpointSlices are up to date, and list a ready endpoint. They are all that the proxy reads.

use kicksled_controllers::{Edit, labelled_slices};
use kicksled_model::api::{EndpointSlice, Resource, Service};
use serde_json::json;

use super::{Diagnosis, Finding, kubectl};
use crate::Entry;
use crate::words::{count, some_of};

/// The controller that makes a Service's slices.
pub(crate) fn writer(service: &Service) -> &'static str {
    if service.selects_pods() { "endpointslice" } else { "endpointslicemirroring" }
}

impl Diagnosis<'_> {
    pub(super) fn slices(&self) -> Finding {
        if let Some(finding) = self.blame(writer(&self.service), self.entry) {
            return finding;
        }
        let (slices, others): (Vec<(&Entry, EndpointSlice)>, Vec<_>) = labelled_slices(self.cluster, self.key)
            .map(|entry| (entry, EndpointSlice::read(&entry.value)))
            .partition(|(_, it)| it.address_type == "IPv4");
        let endpoints = || slices.iter().flat_map(|(_, slice)| &slice.endpoints);
        let ready = endpoints().filter(|endpoint| endpoint.conditions.is_ready()).count();
        let summary =
            format!("{ready} of {} ready, in {}", count(endpoints().count(), "endpoint"), count(slices.len(), "slice"));

        if !self.swaps.is_empty() {
            Finding::note("Swapped", "`kicksled swap` sends a port's traffic to a program of yours")
                .with_evidence([summary])
        } else if ready > 0 || self.service.selects_pods() {
            Finding::ok(summary)
        } else if let Some((entry, slice)) = slices.iter().find(|(_, slice)| !slice.endpoints.is_empty()) {
            let is_mirrored = entry.value.owners().iter().any(|owner| owner.kind == "Endpoints");
            let edit = Edit {
                key: entry.key.clone(),
                pointer: "/endpoints/0/conditions".into(),
                value: json!({"ready": true}),
            };
            Finding::broken("NoReadyEndpoint", summary)
                .with_evidence([format!(
                    "not ready: {}",
                    some_of(slice.endpoints.iter().flat_map(|it| it.addresses.first()))
                )])
                .fix(
                    "mark one ready or, in an Endpoints, move it to `addresses`",
                    (!is_mirrored).then(|| kubectl::set(edit)),
                )
        } else if let Some((entry, slice)) = others.first() {
            Finding::broken(
                "AddressType",
                format!(
                    "the slice {} has {} addresses, and the proxy takes only IPv4",
                    entry.key.name(),
                    slice.address_type
                ),
            )
            .fix("write a slice of IPv4 addresses", [self.write_a_slice()])
        } else {
            self.none_written()
        }
    }
}
