//! Once writes stop, Endpoints, slices, listeners and health checks equal what a fresh start would compute, and
//! nothing has outlived what it belongs to.

mod access;
mod addresses;
mod garbage;
mod limits;
mod workloads;

use std::collections::BTreeSet;

use kicksled_controllers::ProxyProblems;
use kicksled_lessons::faulty::Sockets;
use kicksled_store::Key;
use serde_json::Value;

use super::naive::{self, Target, has_selector, is_deleted, is_finished, items, text};
use super::reference_log::ReferenceLog;
use super::{Checked, Guarantee::Convergent};
use crate::clients::{LIMITED_NAMESPACE, SLICES};
use crate::world::NODES;

pub(crate) fn check(log: &ReferenceLog, sockets: &Sockets) -> Checked {
    let mut wanted_sockets = Sockets::new();
    for (key, service) in log.all("services") {
        let slices = log.all(SLICES).filter(|(slice_key, slice)| service_of(slice_key, slice) == *key);
        let mut found: Vec<Target> = slices.flat_map(|(_, slice)| listed_in_slice(slice)).collect();
        found.sort();
        // It may or may not have been given Endpoints and slices in time, and can be given none now.
        if waits_for_pods(log, key) {
            wanted_sockets.extend(naive::sockets(service, &found.into_iter().collect()));
            continue;
        }
        // Nothing is made for what a finalizer keeps in a deleted namespace.
        let is_abandoned = !is_in_open_namespace(log, key);
        let targets = if is_abandoned { BTreeSet::new() } else { naive::slices(log, key, service) };
        wanted_sockets.extend(naive::sockets(service, &targets));

        let endpoints = log.get(&key.in_collection("endpoints"));
        if has_selector(service) {
            // Endpoints that are deleted, and wait for a dependent, are kept up to date until they go.
            let should_exist = !is_abandoned || endpoints.is_some_and(is_deleted);
            let wanted = should_exist.then(|| naive::endpoints(log, key, service));
            Convergent.expects(format_args!("the Endpoints of {key}"), wanted, endpoints.map(naive::listed_in))?;
        }
        Convergent.expects(format_args!("the slices of {key}"), Vec::from_iter(targets), found)?;

        let (wanted, found) = (service["spec"]["type"] == "LoadBalancer", naive::load_balancers(service).count() > 0);
        Convergent.expects(format_args!("whether {key} has a load balancer"), wanted, found)?;
    }
    let differences = |one: &Sockets, other: &Sockets| -> Vec<String> {
        let differing = one.iter().filter(|(listener, socket)| other.get(listener) != Some(socket));
        differing.map(|(listener, socket)| format!("{listener} {socket:?}")).collect()
    };
    let (missing, unwanted) = (differences(&wanted_sockets, sockets), differences(sockets, &wanted_sockets));
    Convergent.expects(format_args!("the listeners"), missing, unwanted)?;
    nothing_is_left_over(log)?;
    garbage::check(log)?;
    access::check(log)?;
    addresses::check(log)?;
    limits::check(log)?;
    namespaces_have_their_defaults(log)?;
    pods_run(log)?;
    workloads::check(log)
}

/// A health check must not be down even for a moment, so this holds whenever the proxy has looked, settled or not.
pub(crate) fn health_checks_answer(log: &ReferenceLog, sockets: &Sockets) -> Checked {
    log.all("services").try_for_each(|(key, service)| {
        let port = service["spec"]["healthCheckNodePort"].as_u64();
        let answers = port.is_none() || sockets.keys().any(|listener| Some(listener.address.port().into()) == port);
        Convergent.requires(answers, format_args!("the health check of {key} does not answer"))
    })
}

/// Each Service that the proxy has a problem with has an Event that says so.
pub(crate) fn problems_are_reported(log: &ReferenceLog, problems: &ProxyProblems) -> Checked {
    for (key, service) in log.all("services").filter(|(key, _)| is_in_open_namespace(log, key)) {
        for problem in problems.of(key) {
            let mut events = log.all("events").map(|(_, event)| event);
            let is_reported = events
                .any(|it| it["involvedObject"]["uid"] == service["metadata"]["uid"] && it["reason"] == problem.reason);
            Convergent.requires(is_reported, format_args!("no Event reports the proxy's problem with {key}"))?;
        }
    }
    Ok(())
}

fn nothing_is_left_over(log: &ReferenceLog) -> Checked {
    let owned = log.all(SLICES).filter(|(_, slice)| !owners(slice).is_empty());
    let slices = owned.map(|(key, slice)| (key, service_of(key, slice)));
    let derived = log
        .all("endpoints")
        .filter(|(_, endpoints)| endpoints["metadata"]["labels"]["endpoints.kubernetes.io/managed-by"].is_string());
    for (key, service) in slices.chain(derived.map(|(key, _)| (key, key.in_collection("services")))) {
        let may_stay = log.get(&service).is_some() || log.get(key).is_some_and(is_deleted);
        Convergent.requires(may_stay, format_args!("{key} has outlived its Service"))?;
    }
    for (key, _) in log.current().iter().filter(|(key, _)| !key.scope().is_empty()) {
        let namespace = log.get(&Key::new("namespaces", "", key.scope()));
        let may_stay = namespace
            .is_some_and(|it| !is_deleted(it) || log.get(key).is_some_and(is_deleted) || waits_for_pods(log, key));
        Convergent.requires(may_stay, format_args!("{key} has outlived its namespace"))?;
    }
    log.all("namespaces").filter(|(_, namespace)| is_deleted(namespace)).try_for_each(|(key, _)| {
        let is_held = log.current().keys().any(|other| other.scope() == key.name());
        Convergent.requires(is_held, format_args!("{key} is deleted and empty, and still there"))
    })
}

fn namespaces_have_their_defaults(log: &ReferenceLog) -> Checked {
    let open = log.all("namespaces").filter(|(_, namespace)| !is_deleted(namespace)).map(|(key, _)| key.name());
    let defaults = open.flat_map(|name| {
        [Key::new("serviceaccounts", name, "default"), Key::new("configmaps", name, "kube-root-ca.crt")]
    });
    defaults
        .chain([Key::new("services", "default", "kubernetes")])
        .try_for_each(|key| Convergent.requires(log.get(&key).is_some(), format_args!("{key} is missing")))
}

fn is_in_open_namespace(log: &ReferenceLog, key: &Key) -> bool {
    log.get(&Key::new("namespaces", "", key.scope())).is_some_and(|namespace| !is_deleted(namespace))
}

/// A deleted namespace loses its Pods first, and keeps everything else until they have gone.
fn waits_for_pods(log: &ReferenceLog, key: &Key) -> bool {
    let has_pods = || log.all("pods").any(|(pod, _)| pod.scope() == key.scope());
    key.collection() != "pods" && !is_in_open_namespace(log, key) && has_pods()
}

fn owners(object: &Value) -> &[Value] {
    items(&object["metadata"]["ownerReferences"])
}

fn pods_run(log: &ReferenceLog) -> Checked {
    let mut addresses = BTreeSet::new();
    for (key, pod) in log.all("pods").filter(|(_, pod)| !is_finished(pod)) {
        let (node, ip) = (text(&pod["spec"]["nodeName"]), text(&pod["status"]["podIP"]));
        let is_unstarted = node.is_empty() || pod["status"]["phase"] == "Pending";
        if is_unstarted && !is_deleted(pod) && (key.scope() == LIMITED_NAMESPACE || lacks_a_volume(log, key, pod)) {
            continue;
        }
        Convergent.requires(!node.is_empty() || is_deleted(pod), format_args!("{key} is not scheduled"))?;
        if NODES.iter().any(|(name, _)| node == *name) {
            let is_running = pod["status"]["phase"] == "Running" && !is_deleted(pod);
            Convergent.requires(is_running, format_args!("{key} is not running"))?;
            let is_unique = !ip.starts_with("127.240.") || addresses.insert(ip);
            Convergent.requires(is_unique, format_args!("{key} shares {ip}"))?;
        }
    }
    Ok(())
}

/// Whether a Pod names a ConfigMap that is missing, or a claim that is missing, deleted or not bound. An ephemeral
/// volume's claim must not be missing, but may be left from an earlier Pod.
fn lacks_a_volume(log: &ReferenceLog, key: &Key, pod: &Value) -> bool {
    items(&pod["spec"]["volumes"]).iter().any(|volume| {
        let find = |collection, name: &Value| Some(log.get(&Key::new(collection, key.scope(), name.as_str()?)));
        let claim = find("persistentvolumeclaims", &volume["persistentVolumeClaim"]["claimName"]);
        let is_unusable = |claim: &Value| is_deleted(claim) || claim["status"]["phase"] != "Bound";
        let is_anothers = |claim| !owners(claim).iter().any(|owner| owner["uid"] == pod["metadata"]["uid"]);
        let ephemeral = volume["ephemeral"].is_object().then(|| format!("{}-{}", key.name(), text(&volume["name"])));
        claim.is_some_and(|found| found.is_none_or(is_unusable))
            || find("persistentvolumeclaims", &ephemeral.into())
                .flatten()
                .is_some_and(|it| is_unusable(it) || is_anothers(it))
            || find("configmaps", &volume["configMap"]["name"]) == Some(None)
    })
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
    let targets = pairs.map(|(endpoint, port)| Target {
        ip: text(&endpoint["addresses"][0]),
        port,
        pod: text(&endpoint["targetRef"]["uid"]),
        node: text(&endpoint["nodeName"]),
        hostname: text(&endpoint["hostname"]),
        zone: text(&endpoint["zone"]),
        ready: endpoint["conditions"]["ready"] == true,
        serving: endpoint["conditions"]["serving"] == true,
        terminating: endpoint["conditions"]["terminating"] == true,
    });
    targets.collect()
}
