//! A Service with no selector has no endpoints: were they never written, or written so that it does not find them?

use kicksled_controllers::SKIP_MIRROR_LABEL;
use kicksled_model::api::{EndpointSlice, Endpoints, Json, Resource, Service};
use kicksled_store::{Key, Prefix};
use serde_json::json;

use super::similarity::are_alike;
use super::{Diagnosis, Finding, kubectl};
use crate::words::labels;
use crate::{Entry, workload};

impl Diagnosis<'_> {
    pub(super) fn none_written(&self) -> Finding {
        let (name, finding) = (self.key.name(), Finding::broken("NoEndpoints", "it has no selector, and no endpoints"));
        let namespace = self.key.scope();
        let is_nobodys = |name: &str| self.cluster.get(&Key::new(Service::COLLECTION, namespace, name)).is_none();
        let neighbours = |collection| self.cluster.under(&Prefix::scope(collection, self.key.scope()));
        let stray_slice =
            neighbours(EndpointSlice::COLLECTION).find(|slice| match slice.value.label(EndpointSlice::SERVICE_LABEL) {
                Some(other) => is_nobodys(other) && (are_alike(other, name) || are_alike(slice.key.name(), name)),
                None => are_alike(slice.key.name(), name),
            });
        let stray_endpoints =
            neighbours(Endpoints::COLLECTION).find(|it| is_nobodys(it.key.name()) && are_alike(it.key.name(), name));
        let own = self.cluster.get(&self.key.in_collection(Endpoints::COLLECTION));

        if let Some(own) = own.filter(|own| own.value.label(SKIP_MIRROR_LABEL) == Some("true")) {
            finding
                .because(format!(
                    "its Endpoints are not copied to a slice, since they are labelled {SKIP_MIRROR_LABEL}"
                ))
                .fix("take that label off", [kubectl::on("label", &own.key, &[&format!("{SKIP_MIRROR_LABEL}-")])])
        } else if let Some(stray) = stray_slice {
            let (slice, label) = (stray.key.name(), format!("{}={name}", EndpointSlice::SERVICE_LABEL));
            finding
                .because(format!("the slice {slice} lacks the label {label}, which would tie it to the Service"))
                .fix("label that slice", [kubectl::on("label", &stray.key, &[&label, "--overwrite"])])
        } else if let Some(stray) = stray_endpoints.filter(|_| own.is_none()) {
            let (other, subsets) = (stray.key.name(), Endpoints::read(&stray.value).subsets.to_json());
            let metadata = json!({"name": name, "namespace": namespace});
            let copy = json!({"apiVersion": "v1", "kind": "Endpoints", "metadata": metadata, "subsets": subsets});
            finding
                .because(format!("there is an Endpoints {other}, but it must have the Service's own name"))
                .fix("write it again under that name", [kubectl::create(&copy)])
        } else if let Some((workload, selector)) = self.namesake_workload() {
            let finding = finding.because(format!("{} has Pods labelled {selector}", self.name_of(workload)));
            let command = kubectl::on("set selector", self.key, &[&selector]);
            finding.fix("if the selector was forgotten, select those", [command])
        } else {
            finding.fix("give it a selector, or write a slice with its backend's address", [self.write_a_slice()])
        }
    }

    /// With its template's labels.
    fn namesake_workload(&self) -> Option<(&Entry, String)> {
        let found = workload::KINDS.iter().find_map(|(_, it)| self.cluster.get(&self.key.in_collection(it)))?;
        let labels = labels(workload::template(found).metadata.labels);
        (!labels.is_empty()).then_some((found, labels))
    }

    pub(super) fn write_a_slice(&self) -> String {
        let ports = self.each_port().map(|it| it.port());
        let ports = ports.map(|it| json!({"name": it.name, "port": it.likely_target(), "protocol": it.protocol}));
        let (name, labels) = (format!("{}-", self.key.name()), json!({EndpointSlice::SERVICE_LABEL: self.key.name()}));
        kubectl::create(&json!({
            "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice",
            "metadata": {"generateName": name, "namespace": self.key.scope(), "labels": labels},
            "addressType": "IPv4", "ports": Vec::from_iter(ports), "endpoints": [{"addresses": ["ADDRESS"]}],
        }))
    }
}
