//! The first link: there is such a Service, and it is this proxy's to serve.

use kicksled_model::api::{Resource, Service};
use kicksled_proxy::{MAX_ALIASES, OTHER_PROXY_LABEL, is_name};
use kicksled_store::{Key, Prefix};
use serde_json::json;

use super::similarity::are_alike;
use super::{Diagnosis, Finding, kubectl};
use crate::words::some_of;
use crate::{Entry, Snapshot, workload};

/// The Service to examine, which for an ExternalName is the one that it stands for. An `Err` is the final finding.
pub(super) fn find<'a>(cluster: &'a Snapshot, asked: &Key) -> Result<(&'a Entry, Finding), Finding> {
    let (mut entry, mut finding) = (cluster.get(asked).ok_or_else(|| missing(cluster, asked))?, Finding::skipped());
    for _ in 0..=MAX_ALIASES {
        let spec = Service::read(&entry.value).spec;
        if spec.r#type != "ExternalName" {
            return Ok((entry, finding));
        }
        let summary = format!("{} is an alias of {}", entry.key.name(), spec.external_name);
        let labels = Vec::from_iter(spec.external_name.split_terminator('.'));
        let service = |namespace, name| Key::new(Service::COLLECTION, namespace, name);
        let target = match labels[..] {
            [name, namespace, "svc", "cluster", "local"] => service(namespace, name),
            [ref within @ .., "cluster", "local"] if !is_name(cluster, within) => {
                let advice =
                    "use a name that exists, as in web.default.svc.cluster.local; a Pod has one only while it is ready";
                let broken = Finding::broken("NoSuchName", summary + ", which is no name in this cluster");
                return Err(finding.and(broken.advise(advice)));
            }
            [_, name, namespace, "svc", "cluster", "local"] => service(namespace, name),
            [name, namespace, "svc"] => return Err(finding.and(incomplete(entry, summary, namespace, name))),
            [name, namespace] if cluster.get(&service(namespace, name)).is_some() => {
                return Err(finding.and(incomplete(entry, summary, namespace, name)));
            }
            [name] if cluster.get(&service(entry.key.scope(), name)).is_some_and(|found| found.key != entry.key) => {
                return Err(finding.and(incomplete(entry, summary, entry.key.scope(), name)));
            }
            _ => {
                let limit = "DNS gives out that name, but it is not a Service's, so it was not tried";
                return Err(finding.and(Finding::note("ExternalName", summary).because(limit.to_owned())));
            }
        };
        finding = finding.and(Finding::note("ExternalName", summary));
        let Some(next) = cluster.get(&target) else { return Err(finding.and(missing(cluster, &target))) };
        entry = next;
    }
    let circle = Finding::broken("AliasCircle", "its ExternalNames form a cycle");
    Err(finding.and(circle.advise("point one of them at a Service that has endpoints")))
}

fn incomplete(alias: &Entry, summary: String, namespace: &str, name: &str) -> Finding {
    let full = format!("{name}.{namespace}.svc.cluster.local");
    Finding::broken("NoSuchName", summary + ", and DNS does not complete such a name")
        .fix("write it in full", [kubectl::merge(&alias.key, &json!({"spec": {"externalName": full}}))])
}

fn missing(cluster: &Snapshot, key: &Key) -> Finding {
    let (namespace, name) = (key.scope(), key.name());
    let finding = Finding::broken("NoService", format!("there is no Service {name} in the namespace {namespace}"));
    let all = || cluster.under(&Prefix::collection(Service::COLLECTION)).map(|entry| &entry.key);
    let namesake = all().find(|other| other.name() == name);
    let neighbours = || all().filter(|other| other.scope() == namespace);
    let workload = workload::KINDS.iter().find_map(|(_, collection)| cluster.get(&key.in_collection(collection)));
    if let Some(near) = namesake.or_else(|| neighbours().find(|other| are_alike(other.name(), name))) {
        let command = format!("kicksled why -n {} svc/{}", near.scope(), near.name());
        let finding = finding.because(format!("there is a Service {} in {}", near.name(), near.scope()));
        finding.fix("if that is the one you mean, ask about it", [command])
    } else if let Some(workload) = workload.or_else(|| cluster.get(&key.in_collection("pods"))) {
        let command = kubectl::on("expose", &workload.key, &["--port=PORT"]);
        finding.fix("create one for the workload of that name, with the port that it listens on", [command])
    } else {
        let has = neighbours().next().map(|_| format!("it has {}", some_of(neighbours().map(Key::name))));
        finding.with_evidence(has).advise("apply the Service's manifest, or name its namespace with -n")
    }
}

impl Diagnosis<'_> {
    pub(super) fn service(&self) -> Finding {
        let (spec, is_headless) = (&self.service.spec, self.service.is_headless());
        let ports = if spec.ports.is_empty() { "no ports".into() } else { format!("port {}", some_of(&spec.ports)) };
        let address = if is_headless { "headless".into() } else { format!("{} {}", spec.r#type, spec.cluster_ip) };
        let finding = Finding::ok(format!("{address}, {ports}"));
        if let Some(proxy) = self.entry.value.label(OTHER_PROXY_LABEL).filter(|_| !is_headless) {
            let summary = format!("it is left to another proxy, {proxy:?}, by its label {OTHER_PROXY_LABEL}");
            let other = Finding::broken("OtherProxy", summary);
            let command = kubectl::on("label", self.key, &[&format!("{OTHER_PROXY_LABEL}-")]);
            finding.and(other.fix("take the label off, for kicksled's proxy to serve it", [command]))
        } else if self.entry.value.is_deleting() {
            let summary = "it has been deleted, and stays only until its finalizers are gone";
            finding.and(Finding::note("ServiceDeleted", summary))
        } else if spec.r#type == "LoadBalancer" && !self.service.has_load_balancer() {
            let class = spec.load_balancer_class.iter().map(|class| format!("it is left to the class {class:?}"));
            let asked = Some(&spec.load_balancer_ip).filter(|ip| !ip.is_empty() && spec.load_balancer_class.is_none());
            let asked =
                asked.map(|ip| format!("it asks for the loadBalancerIP {ip:?}; an Event says if that is refused"));
            let pending = Finding::note("LoadBalancerPending", "its load balancer has no address yet");
            let cause = self.blame("loadbalancer", self.entry).map_or_else(Finding::skipped, Finding::harmless);
            finding.and(cause.and(pending.with_evidence(class.chain(asked))))
        } else {
            finding
        }
    }
}
