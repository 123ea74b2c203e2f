//! Once writes stop, Endpoints, slices, listeners and health checks equal what a fresh start would compute, and
//! nothing has outlived what it belongs to.

mod workloads;

use std::collections::{BTreeMap, BTreeSet};

use kicksled_store::Key;
use serde_json::Value;

use super::ledger::Ledger;
use super::naive::{self, Target, has_selector, is_deleted, is_finished, is_held_by, is_waiting, items, text};
use super::{Checked, Guarantee::Convergent};
use crate::parts::Sockets;
use crate::world::NODE_NAME;

const SLICES: &str = "endpointslices.discovery.k8s.io";

pub(crate) fn check(ledger: &Ledger, sockets: &Sockets) -> Checked {
    let mut wanted_sockets = Sockets::new();
    for (key, service) in ledger.all("services") {
        // Nothing is made for what a finalizer keeps in a deleted namespace.
        let is_abandoned = ledger.get(&Key::new("namespaces", "", key.scope())).is_none_or(is_deleted);
        let targets = if is_abandoned { BTreeSet::new() } else { naive::slices(ledger, key, service) };
        wanted_sockets.extend(naive::sockets(service, &targets));

        let endpoints = ledger.get(&key.in_collection("endpoints"));
        if has_selector(service) {
            // Endpoints that are deleted, and wait for a dependent, are kept up to date until they go.
            let should_exist = !is_abandoned || endpoints.is_some_and(is_deleted);
            let wanted = should_exist.then(|| naive::endpoints(ledger, key, service));
            Convergent.expects(format_args!("the Endpoints of {key}"), wanted, endpoints.map(naive::listed_in))?;
        }
        let slices = ledger.all(SLICES).filter(|(slice_key, slice)| service_of(slice_key, slice) == *key);
        let mut found: Vec<Target> = slices.flat_map(|(_, slice)| listed_in_slice(slice)).collect();
        found.sort();
        Convergent.expects(format_args!("the slices of {key}"), Vec::from_iter(targets), found)?;

        let has_address = !service["status"]["loadBalancer"]["ingress"].is_null();
        Convergent.expects(
            format_args!("whether {key} has a load balancer"),
            service["spec"]["type"] == "LoadBalancer",
            has_address,
        )?;
    }
    let differences = |one: &Sockets, other: &Sockets| -> Vec<String> {
        let differing = one.iter().filter(|(listener, socket)| other.get(listener) != Some(socket));
        differing.map(|(listener, socket)| format!("{listener} {socket:?}")).collect()
    };
    Convergent.expects(
        format_args!("the listeners"),
        differences(&wanted_sockets, sockets),
        differences(sockets, &wanted_sockets),
    )?;
    nothing_is_left_over(ledger)?;
    garbage_is_collected(ledger)?;
    namespaces_are_furnished(ledger)?;
    pods_run(ledger)?;
    workloads::check(ledger)
}

/// A health check must not even blink, so this holds whenever the proxy has looked, settled or not.
pub(crate) fn health_checks_answer(ledger: &Ledger, sockets: &Sockets) -> Checked {
    ledger.all("services").try_for_each(|(key, service)| {
        let port = service["spec"]["healthCheckNodePort"].as_u64();
        let answers = port.is_none() || sockets.keys().any(|listener| Some(listener.address.port().into()) == port);
        Convergent.requires(answers, format_args!("the health check of {key} does not answer"))
    })
}

fn nothing_is_left_over(ledger: &Ledger) -> Checked {
    let owned = ledger.all(SLICES).filter(|(_, slice)| !owners(slice).is_empty());
    let slices = owned.map(|(key, slice)| (key, service_of(key, slice)));
    let derived = ledger
        .all("endpoints")
        .filter(|(_, endpoints)| endpoints["metadata"]["labels"]["endpoints.kubernetes.io/managed-by"].is_string());
    for (key, service) in slices.chain(derived.map(|(key, _)| (key, key.in_collection("services")))) {
        let may_stay = ledger.get(&service).is_some() || ledger.get(key).is_some_and(is_deleted);
        Convergent.requires(may_stay, format_args!("{key} has outlived its Service"))?;
    }
    for (key, _) in ledger.state(ledger.head()).iter().filter(|(key, _)| !key.scope().is_empty()) {
        let namespace = ledger.get(&Key::new("namespaces", "", key.scope()));
        let may_stay =
            namespace.is_some_and(|namespace| !is_deleted(namespace) || ledger.get(key).is_some_and(is_deleted));
        Convergent.requires(may_stay, format_args!("{key} has outlived its namespace"))?;
    }
    ledger.all("namespaces").filter(|(_, namespace)| is_deleted(namespace)).try_for_each(|(key, _)| {
        let is_held = ledger.state(ledger.head()).keys().any(|other| other.scope() == key.name());
        Convergent.requires(is_held, format_args!("{key} is deleted and empty, and still there"))
    })
}

fn garbage_is_collected(ledger: &Ledger) -> Checked {
    let objects: Vec<_> = ledger.state(ledger.head()).keys().filter_map(|key| Some((key, ledger.get(key)?))).collect();
    let by_uid: BTreeMap<_, _> = objects.iter().map(|found| (text(&found.1["metadata"]["uid"]), *found)).collect();
    // For each owner, the dependents that block its deletion.
    let mut blockers: BTreeMap<&Key, Vec<&Key>> = BTreeMap::new();
    for &(key, object) in &objects {
        for reference in owners(object) {
            let owner = by_uid.get(text(&reference["uid"]));
            let owner = owner.filter(|(owner, _)| owner.scope().is_empty() || owner.scope() == key.scope());
            let may_stay = is_deleted(object) || owner.is_some_and(|(_, owner)| !is_waiting(owner));
            Convergent.requires(may_stay, format_args!("{key} has outlived its owner {}", reference["name"]))?;
            if let Some((owner, _)) = owner.filter(|_| reference["blockOwnerDeletion"] == true) {
                blockers.entry(owner).or_default().push(key);
            }
        }
    }
    // An owner may wait only for something that, in the end, is held by more than the garbage collector.
    let mut waiting: BTreeSet<&Key> = objects.iter().filter(|found| is_waiting(found.1)).map(|found| found.0).collect();
    while let Some(excused) = waiting
        .iter()
        .copied()
        .find(|key| blockers.get(key).is_some_and(|all| all.iter().any(|it| !waiting.contains(it))))
    {
        waiting.remove(excused);
    }
    waiting.extend(objects.iter().filter(|found| is_held_by(found.1, "orphan")).map(|found| found.0));
    Convergent.expects(format_args!("the owners that wait in vain"), BTreeSet::new(), waiting)
}

fn namespaces_are_furnished(ledger: &Ledger) -> Checked {
    let open = ledger.all("namespaces").filter(|(_, namespace)| !is_deleted(namespace)).map(|(key, _)| key.name());
    let furniture = open.flat_map(|name| {
        [Key::new("serviceaccounts", name, "default"), Key::new("configmaps", name, "kube-root-ca.crt")]
    });
    furniture
        .chain([Key::new("services", "default", "kubernetes")])
        .try_for_each(|key| Convergent.requires(ledger.get(&key).is_some(), format_args!("{key} is missing")))
}

fn owners(object: &Value) -> &[Value] {
    items(&object["metadata"]["ownerReferences"])
}

fn pods_run(ledger: &Ledger) -> Checked {
    let mut addresses = BTreeSet::new();
    for (key, pod) in ledger.all("pods").filter(|(_, pod)| !is_finished(pod)) {
        let (node, ip) = (text(&pod["spec"]["nodeName"]), text(&pod["status"]["podIP"]));
        Convergent.requires(!node.is_empty() || is_deleted(pod), format_args!("{key} is not scheduled"))?;
        if node == NODE_NAME {
            Convergent.requires(
                pod["status"]["phase"] == "Running" && !is_deleted(pod),
                format_args!("{key} is not running"),
            )?;
            Convergent
                .requires(!ip.starts_with("127.240.") || addresses.insert(ip), format_args!("{key} shares {ip}"))?;
        }
    }
    Ok(())
}

fn service_of(key: &Key, slice: &Value) -> Key {
    Key::new("services", key.scope(), text(&slice["metadata"]["labels"]["kubernetes.io/service-name"]))
}

fn listed_in_slice(slice: &Value) -> Vec<Target<'_>> {
    let mut ports: Vec<_> = items(&slice["ports"]).iter().map(|port| Some(naive::port(port))).collect();
    if ports.is_empty() {
        ports.push(None);
    }
    let pairs = items(&slice["endpoints"]).iter().flat_map(|endpoint| ports.iter().map(move |port| (endpoint, *port)));
    pairs.map(|(endpoint, port)| target(endpoint, port)).collect()
}

fn target<'a>(endpoint: &'a Value, port: Option<(&'a str, &'a str, i64)>) -> Target<'a> {
    Target {
        ip: text(&endpoint["addresses"][0]),
        port,
        pod: text(&endpoint["targetRef"]["uid"]),
        node: text(&endpoint["nodeName"]),
        hostname: text(&endpoint["hostname"]),
        zone: text(&endpoint["zone"]),
        ready: endpoint["conditions"]["ready"] == true,
        serving: endpoint["conditions"]["serving"] == true,
        terminating: endpoint["conditions"]["terminating"] == true,
    }
}
