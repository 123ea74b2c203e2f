//! The rules of containers: what each may say, and what must not clash within a Pod.

use std::collections::{HashMap, HashSet};

use kicksled_model::names::{dns_label, port_name};

use super::{env, is_sidecar, probe, security};
use crate::cursor::Cursor;
use crate::kinds::network::{PROTOCOLS, port_number};
use crate::kinds::{file_path, resources};

/// What a container may refer to.
struct Pod<'a> {
    spec: Cursor<'a>,
    /// Each with whether it is backed by a claim.
    volumes: HashMap<&'a str, bool>,
    claims: HashSet<&'a str>,
}

pub(super) fn validate_all<'a>(spec: Cursor<'a>, volumes: HashMap<&'a str, bool>, claims: HashSet<&'a str>) {
    let pod = Pod { spec, volumes, claims };
    let grace_period = spec.at("terminationGracePeriodSeconds").int();
    let (mut names, mut host_ports) = (HashSet::new(), HashSet::new());

    for container in spec.at("containers").required().items() {
        validate(container, &pod, &mut names);
        distinct_host_ports(container, &mut host_ports);
        probe::validate_all(container, grace_period);

        for port in container.at("ports").items().filter(|_| spec.at("hostNetwork").is_true()) {
            let is_same = port.at("hostPort").equals(port.at("containerPort"));
            port.at("hostPort").must(is_same, "must match `containerPort` when `hostNetwork` is true");
        }
    }
    for container in spec.at("initContainers").items() {
        validate(container, &pod, &mut names);
        // Init containers run one at a time, so each has the host's ports to itself.
        distinct_host_ports(container, &mut HashSet::new());
        if is_sidecar(container) {
            probe::validate_all(container, grace_period);
            continue;
        }

        for field in ["lifecycle", "livenessProbe", "readinessProbe", "startupProbe"] {
            container.at(field).only_if(false, "an init container may have this only if its restartPolicy is Always");
        }
    }
    let targets = names.clone();
    for container in spec.at("ephemeralContainers").items() {
        validate(container, &pod, &mut names);
        ephemeral(container, &targets);
    }
}

/// No resources are reserved for an ephemeral container, and nothing depends on it.
fn ephemeral(container: Cursor, targets: &HashSet<&str>) {
    let target = container.at("targetContainerName");
    target.resolves(targets.contains(target.str()), "must name a container of the Pod");
    let fields = ["ports", "resources", "resizePolicy", "lifecycle", "livenessProbe", "readinessProbe", "startupProbe"];
    let mounts = container.at("volumeMounts").items();
    let sub_paths = mounts.flat_map(|mount| [mount.at("subPath"), mount.at("subPathExpr")]);
    for field in fields.into_iter().map(|field| container.at(field)).chain(sub_paths) {
        field.only_if(field.is_empty(), "an ephemeral container may not have this");
    }
}

fn validate<'a>(container: Cursor<'a>, pod: &Pod, names: &mut HashSet<&'a str>) {
    container.at("name").distinct(names).required().is(dns_label);
    container.at("image").required();
    container.at("imagePullPolicy").one_of(&["Always", "IfNotPresent", "Never"]);
    container.at("terminationMessagePolicy").one_of(&["File", "FallbackToLogsOnError"]);
    container.at("ports").with(ports);
    container.at("env").each(env::variable);
    container.at("envFrom").with(env::sources);
    container.at("resources").with(|requirements| self::requirements(requirements, pod));
    container.at("resizePolicy").with(|policies| resize_policies(policies, pod));
    container.at("securityContext").with(|context| security::container(context, pod.spec));
    mounts(container, pod);
    devices(container, pod);
}

fn ports(ports: Cursor) {
    let mut names = HashSet::new();
    for port in ports.items() {
        port.at("name").is(port_name).distinct(&mut names);
        port.at("containerPort").required().with(port_number);
        port.at("hostPort").with(port_number);
        port.at("protocol").one_of(PROTOCOLS);
    }
}

fn distinct_host_ports<'a>(container: Cursor<'a>, taken: &mut HashSet<(&'a str, i64, &'a str)>) {
    for port in container.at("ports").items().filter(|port| port.at("hostPort").is_set()) {
        let socket = (port.at("hostIP").str(), port.at("hostPort").int(), port.at("protocol").str());
        port.at("hostPort").unique(taken.insert(socket), "");
    }
}

fn requirements(requirements: Cursor, pod: &Pod) {
    requirements.at("limits").with(resources::container_list);
    requirements.at("requests").with(resources::container_list);
    resources::requests_within_limits(requirements);

    // A container takes either a whole claim, or some of its requests.
    let mut taken = HashMap::<_, HashSet<_>>::new();
    for claim in requirements.at("claims").items() {
        let (name, request) = (claim.at("name").str(), claim.at("request").str());
        if name.is_empty() {
            claim.missing("must have a name");
            continue;
        }
        claim.at("request").is(dns_label);
        let requests = taken.entry(name).or_default();
        let overlaps = requests.contains("") || (request.is_empty() && !requests.is_empty());
        claim.unique(!overlaps && requests.insert(request), "this claim is taken already");
        claim.resolves(pod.claims.contains(name), "must name one of the Pod's resourceClaims");
    }
}

fn resize_policies(policies: Cursor, pod: &Pod) {
    let mut resources = HashSet::new();
    for policy in policies.items() {
        policy.unique(resources.insert(policy.at("resourceName").str()), "this resource has a policy already");
        for (field, supported) in
            [("resourceName", ["cpu", "memory"]), ("restartPolicy", ["NotRequired", "RestartContainer"])]
        {
            match policy.at(field).str() {
                "" => policies.missing(format_args!("each policy needs a {field}")),
                value if supported.contains(&value) => {}
                _ => policies.unsupported(format_args!("a {field} is {}", supported.join(" or "))),
            }
        }
        let may_restart = pod.spec.at("restartPolicy").str() != "Never";
        policies.must(may_restart || policy.at("restartPolicy").str() == "NotRequired", "this Pod never restarts");
    }
}

fn mounts(container: Cursor, pod: &Pod) {
    let is_privileged = container.at("securityContext").at("privileged").is_true();
    let mut paths = HashSet::new();
    for mount in container.at("volumeMounts").items() {
        let (name, path) = (mount.at("name"), mount.at("mountPath"));
        name.required();
        name.resolves(pod.volumes.contains_key(name.str()), "must name a valid volume of the Pod");
        path.required();
        path.must(paths.insert(path.str()), "must be unique");
        mount.at("subPath").is(file_path::descending);
        mount.at("subPathExpr").is(file_path::descending).must(!mount.at("subPath").is_set(), "excludes subPath");

        let propagation = mount.at("mountPropagation").one_of(&["Bidirectional", "HostToContainer", "None"]);
        propagation.only_if(is_privileged || propagation.str() != "Bidirectional", "needs a privileged container");
        let recursive = mount.at("recursiveReadOnly").one_of(&["Disabled", "Enabled", "IfPossible"]);
        if matches!(recursive.str(), "Enabled" | "IfPossible") {
            recursive.only_if(mount.at("readOnly").is_true(), "needs readOnly");
            recursive.only_if(!propagation.is_set() || propagation.str() == "None", "excludes mountPropagation");
        }
    }
}

/// A volume is either mounted or a raw device, and so is a path.
fn devices(container: Cursor, pod: &Pod) {
    let (devices, mounts) = (container.at("volumeDevices"), container.at("volumeMounts"));
    if devices.is_empty() {
        return;
    }
    for device in devices.items() {
        let name = device.at("name");
        name.required();
        let is_claim = pod.volumes.get(name.str());
        name.resolves(is_claim.is_some(), "must name a valid volume of the Pod");
        name.must(is_claim != Some(&false), "only a claim or an ephemeral volume can be a device");
        device.at("devicePath").required().is(file_path::without_backsteps);
    }
    for (of_device, of_mount) in [("name", "name"), ("devicePath", "mountPath")] {
        let mounted: HashSet<_> = mounts.items().map(|mount| mount.at(of_mount).str()).collect();
        let mut seen = HashSet::new();
        for field in devices.items().map(|device| device.at(of_device)) {
            field.must(seen.insert(field.str()), "must be unique");
            field.must(!mounted.contains(field.str()), "is in volumeMounts too");
        }
        for field in mounts.items().map(|mount| mount.at(of_mount)) {
            field.must(!seen.contains(field.str()), "is in volumeDevices too");
        }
    }
}
