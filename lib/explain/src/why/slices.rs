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
        let (all, slice_count) = (count(endpoints().count(), "endpoint"), count(slices.len(), "slice"));
        let summary = format!("{ready} of {all} ready, in {slice_count}");

        if !self.swaps.is_empty() {
            Finding::note("Swapped", "`kicksled swap` sends a port's traffic to a program of yours").because(summary)
        } else if ready > 0 || self.service.selects_pods() {
            Finding::ok(summary)
        } else if let Some((entry, slice)) = slices.iter().find(|(_, slice)| !slice.endpoints.is_empty()) {
            let is_mirrored = entry.value.owners().iter().any(|owner| owner.kind == "Endpoints");
            let (key, pointer) = (entry.key.clone(), "/endpoints/0/conditions".into());
            let command = (!is_mirrored).then(|| kubectl::set(Edit { key, pointer, value: json!({"ready": true}) }));
            Finding::broken("NoReadyEndpoint", summary)
                .because(format!("not ready: {}", some_of(slice.endpoints.iter().flat_map(|it| it.addresses.first()))))
                .fix("mark one ready or, in an Endpoints, move it to `addresses`", command)
        } else if let Some((entry, slice)) = others.first() {
            let (name, family) = (entry.key.name(), &slice.address_type);
            let summary = format!("the slice {name} has {family} addresses, and the proxy takes only IPv4");
            Finding::broken("AddressType", summary).fix("write a slice of IPv4 addresses", [self.write_a_slice()])
        } else {
            self.none_written()
        }
    }
}
