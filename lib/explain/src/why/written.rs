//! A Service with no selector has no endpoints: were they never written, or written so that it does not find them?

use kicksled_controllers::SKIP_MIRROR_LABEL;
use kicksled_model::api::{EndpointSlice, Endpoints, Service};
use kicksled_store::{Key, Prefix};
use serde_json::{Value, json};

use super::similarity::are_alike;
use super::{Diagnosis, Finding, kubectl};
use crate::Entry;
use crate::words::labels;

impl Diagnosis<'_> {
    pub(super) fn none_written(&self) -> Finding {
        let (name, finding) = (self.key.name(), Finding::broken("NoEndpoints", "it has no selector, and no endpoints"));
        let is_nobodys =
            |name: &str| self.cluster.get(&Key::new(Service::COLLECTION, self.key.scope(), name)).is_none();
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
                .with_evidence([format!(
                    "its Endpoints are not copied to a slice, since they are labelled {SKIP_MIRROR_LABEL}"
                )])
                .fix("take that label off", [kubectl::on("label", &own.key, &[&format!("{SKIP_MIRROR_LABEL}-")])])
        } else if let Some(stray) = stray_slice {
            let label = format!("{}={name}", EndpointSlice::SERVICE_LABEL);
            finding
                .with_evidence([format!(
                    "the slice {} lacks the label {label}, which would tie it to the Service",
                    stray.key.name()
                )])
                .fix("label that slice", [kubectl::on("label", &stray.key, &[&label, "--overwrite"])])
        } else if let Some(stray) = stray_endpoints.filter(|_| own.is_none()) {
            let (metadata, subsets) =
                (json!({"name": name, "namespace": self.key.scope()}), &stray.value.view::<Value>()["subsets"]);
            let copy = json!({"apiVersion": "v1", "kind": "Endpoints", "metadata": metadata, "subsets": subsets});
            finding
                .with_evidence([format!(
                    "there is an Endpoints {}, but it must have the Service's own name",
                    stray.key.name()
                )])
                .fix("write it again under that name", [kubectl::create(&copy)])
        } else if let Some((workload, selector)) = self.namesake_workload() {
            finding.with_evidence([format!("{} has Pods labelled {selector}", self.name_of(workload))]).fix(
                "if the selector was forgotten, select those",
                [kubectl::on("set selector", self.key, &[&selector])],
            )
        } else {
            finding.fix("give it a selector, or write a slice with its backend's address", [self.write_a_slice()])
        }
    }

    /// With its template's labels.
    fn namesake_workload(&self) -> Option<(&Entry, String)> {
        let mut collections = kubectl::WORKLOADS.iter().map(|(_, collection, _)| self.key.in_collection(collection));
        let workload = collections.find_map(|key| self.cluster.get(&key))?;
        let tree: Value = workload.value.view();
        let of_pods = tree["spec"]["template"]["metadata"]["labels"].as_object()?;
        Some((workload, labels(of_pods.iter().filter_map(|(key, value)| Some((key, value.as_str()?))))))
    }

    pub(super) fn write_a_slice(&self) -> String {
        let ports = self
            .each_port()
            .map(|it| it.port())
            .map(|port| json!({"name": port.name, "port": port.likely_target(), "protocol": port.protocol}));
        let (name, labels) = (format!("{}-", self.key.name()), json!({EndpointSlice::SERVICE_LABEL: self.key.name()}));
        kubectl::create(&json!({
            "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice",
            "metadata": {"generateName": name, "namespace": self.key.scope(), "labels": labels},
            "addressType": "IPv4", "ports": Vec::from_iter(ports), "endpoints": [{"addresses": ["ADDRESS"]}],
        }))
    }
}
