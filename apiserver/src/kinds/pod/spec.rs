//! The rules of a Pod's spec as a whole, which hand each part to its own module.

use std::collections::HashSet;

use kicksled_model::names::{dns_label, dns_subdomain, qualified_name};

use super::{container, scheduling, security, total_request, volume};
use crate::cursor::Cursor;
use crate::kinds::network::ip;
use crate::kinds::resources;

/// Checks a Pod or a template: anything with `metadata` and a Pod's `spec`. It may mount the `claimed` volumes
/// as well as its own.
pub(super) fn validate(pod: Cursor, claimed: &[&str]) {
    let spec = pod.at("spec");
    annotations(pod.at("metadata").at("annotations"), spec);
    let own = volume::validate_all(spec.at("volumes")).into_iter();
    let volumes = own.chain(claimed.iter().map(|name| (*name, true))).collect();
    container::validate_all(spec, volumes, resource_claims(spec.at("resourceClaims")));
    scheduling::validate(spec);
    security::pod(spec);
    security::app_armor_annotations(pod);
    dns(spec);

    spec.at("restartPolicy").one_of(&["Always", "OnFailure", "Never"]);
    spec.at("activeDeadlineSeconds").in_range(1..=i32::MAX.into());
    spec.at("serviceAccountName").is(dns_subdomain);
    spec.at("runtimeClassName").is(dns_subdomain);
    spec.at("overhead").with(resources::container_list);
    spec.at("resources").with(|resources| pod_resources(resources, spec));
    for gate in spec.at("readinessGates").items() {
        gate.at("conditionType").is(qualified_name);
    }
}

fn annotations(annotations: Cursor, spec: Cursor) {
    annotations.at("kubernetes.io/config.mirror").must(spec.at("nodeName").is_set(), "a mirror Pod needs a nodeName");
    annotations.at("controller.kubernetes.io/pod-deletion-cost").is(|cost| {
        let is_plain = cost == "0" || !cost.starts_with(['0', '+']);
        if is_plain && cost.parse::<i32>().is_ok() { Ok(()) } else { Err("must be a 32-bit integer") }
    });
}

/// Returns the claims' names.
fn resource_claims(claims: Cursor<'_>) -> HashSet<&str> {
    let mut names = HashSet::new();
    for claim in claims.items() {
        claim.at("name").required().is(dns_label).distinct(&mut names);
        let sources = ["resourceClaimName", "resourceClaimTemplateName"].map(|name| claim.at(name).is(dns_subdomain));
        claim.must(sources[0].is_set() != sources[1].is_set(), "needs a claim's name or a template's, but not both");
    }
    names
}

/// Resources that the containers share.
fn pod_resources(shared: Cursor, spec: Cursor) {
    shared.at("claims").only_if(false, "claims belong to containers");
    for list in [shared.at("limits"), shared.at("requests")] {
        resources::amounts(list);
        for (name, amount) in list.entries() {
            if !matches!(name, "cpu" | "memory") && !resources::is_huge_pages(name) {
                amount.unsupported("only cpu, memory and huge pages can be shared");
            }
        }
    }
    resources::requests_within_limits(shared);
    for (name, request) in shared.at("requests").entries() {
        if let Some(needed) = total_request(spec, name).filter(|needed| Some(needed) > request.quantity().as_ref()) {
            request.invalid(format_args!("must be at least the {needed} that the containers request together"));
        }
    }
    for container in spec.at("containers").items() {
        for (name, limit) in container.at("resources").at("limits").entries() {
            let fits = shared.at("limits").at(name).quantity().is_none_or(|most| limit.quantity() <= Some(most));
            limit.must(fits, "must be less than or equal to the Pod's limit");
        }
    }
}

fn dns(spec: Cursor) {
    spec.at("hostname").is(dns_label);
    spec.at("subdomain").is(dns_label);
    for alias in spec.at("hostAliases").items() {
        alias.at("ip").is(ip);
        alias.at("hostnames").each_is(dns_subdomain);
    }

    let policy = spec.at("dnsPolicy").one_of(&["ClusterFirstWithHostNet", "ClusterFirst", "Default", "None"]);
    let config = spec.at("dnsConfig");
    if policy.str() == "None" && !config.is_set() {
        return config.missing("must be given when dnsPolicy is None");
    }
    // These are the limits of a resolver's configuration file.
    let (servers, searches) = (config.at("nameservers"), config.at("searches"));
    servers.required_if(policy.str() == "None").each_is(ip).must(servers.len() <= 3, "may hold at most 3 servers");
    searches.each_is(search_domain).must(searches.len() <= 32, "may hold at most 32 domains");
    searches.must(searches.strs().map(|domain| domain.len() + 1).sum::<usize>() <= 2049, "may hold at most 2048 bytes");
    for option in config.at("options").items().filter(|option| option.at("name").is_empty()) {
        option.missing("must have a name");
    }
}

/// A domain in which a label may have underscores, even at its start, as those of SRV records do.
fn search_domain(domain: &str) -> Result<(), &'static str> {
    if domain == "." {
        return Ok(());
    }
    let labels = domain.strip_suffix('.').unwrap_or(domain).split('.');
    let labels: Vec<_> = labels.map(|label| label.strip_prefix('_').unwrap_or(label).replace('_', "-")).collect();
    dns_subdomain(&labels.join("."))
}
