//! The defaults of a Pod's spec.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{CONTAINER_LISTS, is_sidecar, status, total_request};
use crate::cursor::Edit;
use crate::kinds::{claim, network, resources};

/// The defaults of a Pod that is to run. A template does not get the extra ones, so that it shows what was meant.
pub(super) fn pod(mut pod: Edit) {
    status::default(pod.at("status"));
    let mut spec = pod.make("spec");
    spec.default("enableServiceLinks", true);
    if spec.get("terminationGracePeriodSeconds").int() < 0 {
        spec.set("terminationGracePeriodSeconds", 1);
    }
    let on_host_network = spec.get("hostNetwork").is_true();
    for list in ["containers", "initContainers"] {
        for mut container in spec.each(list) {
            request_the_limits(container.at("resources"), |_| true);
            for mut port in container.each("ports").filter(|_| on_host_network) {
                let number = Value::from(port.get("containerPort"));
                port.default("hostPort", number);
            }
        }
    }
    if !spec.get("resources").at("limits").is_empty() {
        for name in ["cpu", "memory"] {
            if let Some(total) = total_request(spec.read(), name) {
                spec.at("resources").make("requests").default(name, total.to_string());
            }
        }
    }
    request_the_limits(spec.at("resources"), |name| matches!(name, "cpu" | "memory") || resources::is_huge_pages(name));
    self::spec(spec);
}

fn request_the_limits(mut resources: Edit, applies: impl Fn(&str) -> bool) {
    let limits = resources.get("limits").entries().filter(|(name, _)| applies(name));
    for (name, limit) in limits.map(|(name, limit)| (name.to_owned(), Value::from(limit))).collect::<Vec<_>>() {
        resources.make("requests").default(&name, limit);
    }
}

pub(super) fn spec(mut spec: Edit) {
    spec.default("dnsPolicy", "ClusterFirst")
        .default("restartPolicy", "Always")
        .default("schedulerName", "default-scheduler")
        .default("securityContext", json!({}))
        .default("terminationGracePeriodSeconds", 30);
    // One field under its new name and its old one.
    let account = Value::from(spec.get("serviceAccountName").if_set().unwrap_or(spec.get("serviceAccount")));
    spec.set("serviceAccountName", account.clone()).set("serviceAccount", account);
    resources::round_up(spec.at("overhead"));
    resources::default_requirements(spec.at("resources"));
    spec.each("volumes").for_each(volume);
    for list in CONTAINER_LISTS {
        spec.each(list).for_each(container);
    }
}

fn container(mut container: Edit) {
    let pull_policy = if is_latest(container.get("image").str()) { "Always" } else { "IfNotPresent" };
    container
        .default("imagePullPolicy", pull_policy)
        .default("terminationMessagePath", "/dev/termination-log")
        .default("terminationMessagePolicy", "File");
    resources::default_requirements(container.at("resources"));
    for mut variable in container.each("env") {
        variable.at("valueFrom").at("fieldRef").default("apiVersion", "v1");
    }
    for name in ["livenessProbe", "readinessProbe", "startupProbe"] {
        let mut probe = container.at(name);
        probe.default("timeoutSeconds", 1).default("periodSeconds", 10);
        probe.default("successThreshold", 1).default("failureThreshold", 3);
        probe.at("grpc").default("service", "");
        http_get(probe.at("httpGet"));
    }
    for hook in ["postStart", "preStop"] {
        http_get(container.at("lifecycle").at(hook).at("httpGet"));
    }
    network::default_protocols(container);
}

fn http_get(mut action: Edit) {
    action.default("path", "/").default("scheme", "HTTP");
}

/// Whether an image's tag is `latest`, as it is when there is neither tag nor digest. What is not a reference to an
/// image has no tag at all.
fn is_latest(image: &str) -> bool {
    let (name, digest) = image.split_once('@').map_or((image, None), |(name, digest)| (name, Some(digest)));
    let is_host = |first: &str| {
        first.contains(|c: char| matches!(c, '.' | ':' | 'A'..='Z')) && !first.starts_with(['.', ':', '-'])
    };
    let path = name.split_once('/').filter(|(first, _)| is_host(first)).map_or(name, |(_, path)| path);
    let (repository, tag) = path.split_once(':').map_or((path, None), |(repository, tag)| (repository, Some(tag)));
    let is_word = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_part = |part: &str| {
        part.starts_with(is_word) && part.ends_with(is_word) && part.chars().all(|c| is_word(c) || "._-".contains(c))
    };
    !image.contains(char::is_whitespace)
        && repository.split('/').all(is_part)
        && tag.map_or(digest.is_none(), |tag| tag == "latest")
}

fn volume(mut volume: Edit) {
    if volume.read().entries().all(|(field, _)| field == "name") {
        volume.set("emptyDir", json!({}));
    }
    for source in ["configMap", "downwardAPI", "projected", "secret"] {
        volume.at(source).default("defaultMode", 0o644);
    }
    downward_files(volume.at("downwardAPI"));
    for mut source in volume.at("projected").each("sources") {
        source.at("serviceAccountToken").default("expirationSeconds", 3600);
        downward_files(source.at("downwardAPI"));
    }
    claim::default_spec(volume.at("ephemeral").at("volumeClaimTemplate").at("spec"));
    storage(volume);
}

/// The sources that a PersistentVolume may have too.
pub(in crate::kinds) fn storage(mut volume: Edit) {
    volume.at("hostPath").default("type", "");
    volume.at("iscsi").default("iscsiInterface", "default");
    volume.at("rbd").default("pool", "rbd").default("user", "admin").default("keyring", "/etc/ceph/keyring");
    volume.at("scaleIO").default("storageMode", "ThinProvisioned").default("fsType", "xfs");
    volume.at("azureDisk").default("cachingMode", "ReadWrite").default("kind", "Shared");
    volume.at("azureDisk").default("fsType", "ext4").default("readOnly", false);
}

fn downward_files(mut source: Edit) {
    for mut file in source.each("items") {
        file.at("fieldRef").default("apiVersion", "v1");
    }
}

/// Removes the fields of features that are off by default in 1.34. Upstream ignores them just as quietly.
pub(super) fn drop_disabled(mut spec: Edit) {
    spec.remove("hostnameOverride");
    let images = spec.get("volumes").items().filter(|volume| volume.at("image").is_set());
    let images: HashSet<_> = images.map(|volume| volume.at("name").str().to_owned()).collect();
    spec.retain("volumes", |volume| !volume.at("image").is_set());
    for mut volume in spec.each("volumes") {
        for mut source in volume.at("projected").each("sources") {
            source.remove("clusterTrustBundle").remove("podCertificate");
        }
    }
    for list in CONTAINER_LISTS {
        for mut container in spec.each(list) {
            container.retain("volumeMounts", |mount| !images.contains(mount.at("name").str()));
            container.remove("restartPolicyRules");
            if list != "initContainers" || !is_sidecar(container.read()) {
                container.remove("restartPolicy");
            }
            let mut lifecycle = container.at("lifecycle");
            if lifecycle.get("stopSignal").is_set() && lifecycle.remove("stopSignal").read().is_empty() {
                container.remove("lifecycle");
            }
            for mut variable in container.each("env") {
                variable.at("valueFrom").remove("fileKeyRef");
            }
        }
    }
}
