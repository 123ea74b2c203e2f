//! A Pod's security contexts, the namespaces that it shares with the host, and its operating system.

use std::collections::{HashMap, HashSet};

use kicksled_model::names::dns_subdomain;
use serde_json::{Value, json};

use super::{CONTAINER_LISTS, containers};
use crate::cursor::{Cursor, Edit};
use crate::kinds::file_path;

/// AppArmor profiles were annotations before they were fields, and manifests still say it the old way.
const APP_ARMOR_PREFIX: &str = "container.apparmor.security.beta.kubernetes.io/";

fn annotated_profile(value: &str) -> Option<Value> {
    Some(match value {
        "unconfined" => json!({"type": "Unconfined"}),
        "runtime/default" => json!({"type": "RuntimeDefault"}),
        other => json!({"type": "Localhost", "localhostProfile": other.strip_prefix("localhost/")?}),
    })
}

pub(super) fn app_armor_annotations(pod: Cursor) {
    let all = CONTAINER_LISTS.into_iter().flat_map(|list| pod.at("spec").at(list).items());
    let by_name: HashMap<_, _> = all.map(|container| (container.at("name").str(), container)).collect();
    for (key, value) in pod.at("metadata").at("annotations").entries() {
        let Some(name) = key.strip_prefix(APP_ARMOR_PREFIX) else { continue };
        let profile = annotated_profile(value.str());
        value.must(profile.is_some() || value.is_empty(), "must be unconfined, runtime/default or localhost/NAME");
        match (by_name.get(name), profile) {
            (None, _) => value.invalid_part(name, "the Pod has no such container"),
            (Some(container), Some(profile)) => {
                let field = container.at("securityContext").at("appArmorProfile");
                let differs = |part: &&str| profile[part] != *field.at(part).value();
                if let Some(part) = ["type", "localhostProfile"].into_iter().find(differs) {
                    field.at(part).only_if(false, format_args!("must agree with the annotation {key}"));
                }
            }
            _ => {}
        }
    }
}

pub(super) fn adopt_app_armor_annotations(pod: &mut Edit) {
    let profile = |(key, value): (&str, Cursor)| {
        let (container, profile) = (key.strip_prefix(APP_ARMOR_PREFIX)?, annotated_profile(value.str())?);
        let is_inherited = profile == *pod.get("spec").at("securityContext").at("appArmorProfile").value();
        (!is_inherited).then(|| (container.to_owned(), profile))
    };
    let mut profiles: HashMap<_, Value> = pod.get("metadata").at("annotations").entries().filter_map(profile).collect();
    for list in CONTAINER_LISTS {
        for mut container in pod.at("spec").each(list) {
            if let Some(profile) = profiles.remove(container.get("name").str()) {
                container.make("securityContext").default("appArmorProfile", profile);
            }
        }
    }
}

pub(super) fn pod(spec: Cursor) {
    let context = spec.at("securityContext");
    shared(context);
    context.at("fsGroup").with(id);
    context.at("supplementalGroups").each(id);
    context.at("fsGroupChangePolicy").one_of(&["Always", "OnRootMismatch"]);
    context.at("supplementalGroupsPolicy").one_of(&["Merge", "Strict"]);
    context.at("seLinuxChangePolicy").one_of(&["Recursive"]);
    sysctls(context.at("sysctls"), spec);

    spec.at("shareProcessNamespace").unless_empty().must(!spec.at("hostPID").is_true(), "excludes hostPID");
    if spec.at("hostUsers").is_false() {
        let of_the_host = ["hostNetwork", "hostPID", "hostIPC"].map(|name| spec.at(name));
        for field in of_the_host.into_iter().chain(containers(spec).map(|container| container.at("volumeDevices"))) {
            field.only_if(false, "may not be used when `hostUsers` is false");
        }
    }
    spec.at("os").with(|os| operating_system(os, spec));
    host_processes(spec);
}

/// A Windows Pod runs on the host either whole or not at all.
fn host_processes(spec: Cursor) {
    fn flag(holder: Cursor<'_>) -> Cursor<'_> {
        holder.at("securityContext").at("windowsOptions").at("hostProcess")
    }
    let on_host = |container| flag(container).if_set().unwrap_or(flag(spec)).is_true();
    for own in containers(spec).map(flag).filter(|_| flag(spec).is_set()) {
        own.must(own.equals(flag(spec)), "must be the same as the Pod's");
    }
    if containers(spec).any(on_host) {
        spec.must(containers(spec).all(on_host), "if one container is a host process, all must be");
        if !spec.at("hostNetwork").is_true() {
            spec.at("hostNetwork").invalid("must be true for host processes");
        }
    }
}

pub(super) fn container(context: Cursor, spec: Cursor) {
    shared(context);
    let proc_mount = context.at("procMount").one_of(&["Default", "Unmasked"]);
    proc_mount.must(proc_mount.str() != "Unmasked" || spec.at("hostUsers").is_false(), "needs `hostUsers` to be false");
    if context.at("allowPrivilegeEscalation").is_false() {
        let is_admin = context.at("capabilities").at("add").strs().any(|capability| capability == "CAP_SYS_ADMIN");
        let escalates = is_admin || context.at("privileged").is_true();
        context.must(!escalates, "privileged and CAP_SYS_ADMIN both need allowPrivilegeEscalation");
    }
}

/// What both a Pod's context and a container's can say.
fn shared(context: Cursor) {
    context.at("runAsUser").with(id);
    context.at("runAsGroup").with(id);
    context.at("seccompProfile").with(|seccomp| _ = profile(seccomp).is(file_path::descending));
    context.at("appArmorProfile").with(|app_armor| {
        let name = profile(app_armor).max_bytes(4095);
        name.required_if(name.is_set()).must(name.str() == name.str().trim(), "must not be padded with whitespace");
    });
    context.at("windowsOptions").at("gmsaCredentialSpecName").is(dns_subdomain);
    for field in ["gmsaCredentialSpec", "runAsUserName"].map(|name| context.at("windowsOptions").at(name)) {
        field.must(!field.is_empty(), "must not be empty");
    }
}

fn id(id: Cursor) {
    id.in_range(0..=i32::MAX.into());
}

/// Returns the name of the node's own profile, for the rules that differ between seccomp and AppArmor.
fn profile(profile: Cursor<'_>) -> Cursor<'_> {
    let is_local =
        profile.at("type").required().one_of(&["Localhost", "RuntimeDefault", "Unconfined"]).str() == "Localhost";
    let name = profile.at("localhostProfile");
    name.present_if(is_local, "must be given when the type is Localhost");
    name.must(is_local, "may be given only when the type is Localhost")
}

fn sysctls(sysctls: Cursor, spec: Cursor) {
    let mut names = HashSet::new();
    for sysctl in sysctls.items() {
        let name = sysctl.at("name").required().is(sysctl_name).distinct(&mut names);
        let dotted = name.str().replace('/', ".");
        let is_under = |prefixes: &[&str]| prefixes.iter().any(|prefix| dotted.starts_with(prefix));
        let is_the_hosts = (spec.at("hostNetwork").is_true() && is_under(&["net."]))
            || (spec.at("hostIPC").is_true() && is_under(&["kernel.shm", "kernel.msg", "kernel.sem", "fs.mqueue."]));
        name.must(!is_the_hosts, "would change a namespace that the Pod shares with the host");
    }
}

fn sysctl_name(name: &str) -> Result<(), &'static str> {
    dns_subdomain(&name.replace('/', ".").replace('_', "-"))
        .map_err(|_| "must be at most 253 bytes of lowercase words, joined by '.' or '/'")
}

fn operating_system(os: Cursor, spec: Cursor) {
    const LINUX_SPEC: &[&str] = &["hostUsers", "hostPID", "hostIPC", "shareProcessNamespace", "resources"];
    const LINUX_SHARED: &[&str] = &["appArmorProfile", "seLinuxOptions", "seccompProfile", "runAsUser", "runAsGroup"];
    const LINUX_POD: &[&str] = &[
        "fsGroup",
        "fsGroupChangePolicy",
        "seLinuxChangePolicy",
        "supplementalGroups",
        "supplementalGroupsPolicy",
        "sysctls",
    ];
    const LINUX_CONTAINER: &[&str] =
        &["allowPrivilegeEscalation", "capabilities", "privileged", "procMount", "readOnlyRootFilesystem"];

    let name = os.at("name").required().str();
    let forbid = |holder: Cursor, fields: &[&'static str]| {
        for field in fields {
            holder.at(field).only_if(false, format_args!("cannot be set for a {name} Pod"));
        }
    };
    let of_pod = spec.at("securityContext");
    let of_containers = || containers(spec).map(|container| container.at("securityContext"));
    match name {
        "" => {}
        "linux" => of_containers().chain([of_pod]).for_each(|context| forbid(context, &["windowsOptions"])),
        "windows" => {
            forbid(spec, LINUX_SPEC);
            forbid(of_pod, LINUX_POD);
            of_containers().for_each(|context| forbid(context, LINUX_CONTAINER));
            of_containers().chain([of_pod]).for_each(|context| forbid(context, LINUX_SHARED));
        }
        _ => os.unsupported("the name must be linux or windows"),
    }
}
