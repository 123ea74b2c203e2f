//! What a Pod is called, and how it looks names up: its host name, `/etc/hosts` and `/etc/resolv.conf`.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use kicksled_model::api::Pod;

const CLUSTER_DOMAIN: &str = "cluster.local";
const MAX_LABEL_BYTES: usize = 63;
/// Linux takes no longer host name.
const MAX_HOSTNAME_BYTES: usize = 64;
/// Resolvers read no more.
const MAX_NAMESERVERS: usize = 3;

const LOCAL_HOSTS: &str = "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\nfe00::0\tip6-localnet\n\
    fe00::0\tip6-mcastprefix\nfe00::1\tip6-allnodes\nfe00::2\tip6-allrouters\n";

fn short_name(pod: &Pod) -> &str {
    let name = if pod.spec.hostname.is_empty() { &pod.metadata.name } else { &pod.spec.hostname };
    name.get(..MAX_LABEL_BYTES).map_or(name, |cut| cut.trim_end_matches(['-', '.']))
}

/// Only a Pod with a subdomain has one.
fn full_name(pod: &Pod) -> Option<String> {
    let (subdomain, namespace) = (&pod.spec.subdomain, &pod.metadata.namespace);
    (!subdomain.is_empty()).then(|| format!("{}.{subdomain}.{namespace}.svc.{CLUSTER_DOMAIN}", short_name(pod)))
}

pub(super) fn hostname(pod: &Pod) -> Result<String, String> {
    match full_name(pod).filter(|_| pod.spec.set_hostname_as_fqdn == Some(true)) {
        _ if pod.spec.host_network => Ok(pod.spec.node_name.clone()),
        Some(name) if name.len() > MAX_HOSTNAME_BYTES => Err(format!(
            "FQDN {name} is too long ({MAX_HOSTNAME_BYTES} characters is the max, {} requested)",
            name.len()
        )),
        name => Ok(name.unwrap_or_else(|| short_name(pod).to_owned())),
    }
}

/// Programs recognise the file by upstream's comments.
pub(super) fn hosts(pod: &Pod, address: Ipv4Addr) -> String {
    let (kind, names) = match full_name(pod) {
        _ if pod.spec.host_network => (" (host network)", pod.spec.node_name.clone()),
        Some(full) => ("", format!("{full}\t{}", short_name(pod))),
        None => ("", short_name(pod).to_owned()),
    };
    let mut text = format!("# Kubernetes-managed hosts file{kind}.\n{LOCAL_HOSTS}{address}\t{names}\n");
    if !pod.spec.host_aliases.is_empty() {
        text += "\n# Entries added by HostAliases.\n";
        text.extend(pod.spec.host_aliases.iter().map(|it| format!("{}\t{}\n", it.ip, it.hostnames.join("\t"))));
    }
    text
}

/// The cluster's `nameserver` forwards outside names, so it stands for the node's resolver too.
pub(super) fn resolv_conf(pod: &Pod, nameserver: Ipv4Addr) -> String {
    let (policy, config) = (&*pod.spec.dns_policy, &pod.spec.dns_config);
    let (mut searches, mut options) = (Vec::new(), BTreeMap::new());
    if policy == "ClusterFirstWithHostNet" || (policy == "ClusterFirst" && !pod.spec.host_network) {
        let own = format!("{}.svc.{CLUSTER_DOMAIN}", pod.metadata.namespace);
        searches = vec![own, format!("svc.{CLUSTER_DOMAIN}"), CLUSTER_DOMAIN.to_owned()];
        options.insert("ndots", "ndots:5".to_owned());
    }
    for option in &config.options {
        let value = option.value.as_ref().filter(|value| !value.is_empty());
        options.insert(&option.name, value.map_or(option.name.clone(), |value| format!("{}:{value}", option.name)));
    }
    let servers = merge(Vec::from_iter((policy != "None").then(|| nameserver.to_string())), &config.nameservers);

    let mut lines = vec![("search", merge(searches, &config.searches).join(" "))];
    lines.extend(servers.into_iter().take(MAX_NAMESERVERS).map(|server| ("nameserver", server)));
    lines.push(("options", Vec::from_iter(options.into_values()).join(" ")));
    lines
        .into_iter()
        .filter(|(_, values)| !values.is_empty())
        .map(|(key, values)| format!("{key} {values}\n"))
        .collect()
}

/// In order, and without repeats.
fn merge(first: Vec<String>, more: &[String]) -> Vec<String> {
    let mut seen = BTreeSet::new();
    first.into_iter().chain(more.iter().cloned()).filter(|it| seen.insert(it.clone())).collect()
}
