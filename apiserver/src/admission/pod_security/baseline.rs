//! The baseline standard, which forbids the known ways for a Pod to gain the rights of its node.
//!
//! Three of these checks stand aside for a stricter one at the restricted level, so that no field is reported twice.

use std::collections::BTreeSet;

use kicksled_model::json::{items, text};
use serde_json::Value;

use super::pod::{Check, Offenders, Pod, Violation, plural, quoted, violation};

/// In the order of upstream's messages.
pub(super) const CHECKS: &[Check] = &[
    app_armor,
    capabilities,
    host_namespaces,
    host_paths,
    host_ports,
    probe_hosts,
    privileged,
    proc_mount,
    se_linux,
    seccomp,
    sysctls,
    host_process,
];

const DEFAULT_CAPABILITIES: &str = "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP \
    SETGID SETPCAP SETUID SYS_CHROOT";

/// Each with the minor release that first allowed it.
const SAFE_SYSCTLS: [(&str, u64); 12] = [
    ("kernel.shm_rmid_forced", 0),
    ("net.ipv4.ip_local_port_range", 0),
    ("net.ipv4.ip_unprivileged_port_start", 0),
    ("net.ipv4.ping_group_range", 0),
    ("net.ipv4.tcp_syncookies", 0),
    ("net.ipv4.ip_local_reserved_ports", 27),
    ("net.ipv4.tcp_fin_timeout", 29),
    ("net.ipv4.tcp_keepalive_intvl", 29),
    ("net.ipv4.tcp_keepalive_probes", 29),
    ("net.ipv4.tcp_keepalive_time", 29),
    ("net.ipv4.tcp_rmem", 32),
    ("net.ipv4.tcp_wmem", 32),
];

fn app_armor(pod: &Pod) -> Option<Violation> {
    let is_bad = |(key, profile): &(&String, &Value)| {
        key.starts_with("container.apparmor.security.beta.kubernetes.io/")
            && !matches!(text(profile), "" | "runtime/default")
            && !text(profile).starts_with("localhost/")
    };
    let annotations = pod.annotations.as_object().into_iter().flatten().filter(is_bad);
    let annotations = BTreeSet::from_iter(annotations.map(|(key, profile)| format!("{key}={profile}")));
    let fields = pod.unconfined("appArmorProfile");
    let mut who = Vec::from_iter(fields.iter().map(Offenders::who));
    who.extend((!annotations.is_empty()).then(|| plural("annotation", annotations.len())));
    let values = Vec::from_iter(fields.into_iter().flat_map(|it| it.values).chain(annotations));
    let reason = match values.len() {
        0 => return None,
        1 => "forbidden AppArmor profile",
        _ => "forbidden AppArmor profiles",
    };
    violation(reason, format!("{} must not set AppArmor profile type to {}", who.join(" and "), quoted(values)))
}

fn capabilities(pod: &Pod) -> Option<Violation> {
    if pod.is_restricted() && pod.since(22) {
        return None;
    }
    violation("non-default capabilities", added_capabilities(pod, DEFAULT_CAPABILITIES)?)
}

/// `allowed` has a space between names.
pub(super) fn added_capabilities(pod: &Pod, allowed: &str) -> Option<String> {
    let found = pod.containers_with(|container| {
        let added = items(&container["securityContext"]["capabilities"]["add"]).map(text);
        added.filter(|name| allowed.split(' ').all(|it| it != *name))
    })?;
    Some(format!("{} must not include {} in securityContext.capabilities.add", found.who(), quoted(&found.values)))
}

fn host_namespaces(pod: &Pod) -> Option<Violation> {
    let shared = ["hostNetwork", "hostPID", "hostIPC"].into_iter().filter(|field| pod.spec[field] == true);
    violation("host namespaces", listed(shared.map(|field| format!("{field}=true")))?)
}

fn host_paths(pod: &Pod) -> Option<Violation> {
    if pod.is_restricted() {
        return None;
    }
    let found = Offenders::among(items(&pod.spec["volumes"]), |volume| volume.get("hostPath"))?;
    violation("hostPath volumes", found.named("volume"))
}

fn host_ports(pod: &Pod) -> Option<Violation> {
    let found = pod.containers_with(|container| {
        items(&container["ports"]).filter_map(|port| port["hostPort"].as_i64()).filter(|port| *port != 0)
    })?;
    violation("hostPort", format!("{} {}", found.using("container", "hostPort"), listed(found.values.into_iter())?))
}

fn probe_hosts(pod: &Pod) -> Option<Violation> {
    const HANDLERS: [&str; 5] =
        ["/livenessProbe", "/readinessProbe", "/startupProbe", "/lifecycle/postStart", "/lifecycle/preStop"];
    const REASON: &str = "probe or lifecycle host";
    let found = pod.containers_with(|container| {
        let handlers = HANDLERS.iter().filter_map(|path| container.pointer(path));
        let hosts = handlers.flat_map(|handler| ["httpGet", "tcpSocket"].map(|way| text(&handler[way]["host"])));
        hosts.filter(|host| !host.is_empty())
    });
    let mut found = found.filter(|_| pod.since(34))?;
    found.names.sort_unstable();
    violation(REASON, format!("{} {}", found.using("container", REASON), quoted(&found.values)))
}

fn privileged(pod: &Pod) -> Option<Violation> {
    let who = pod.containers_where(|context| context["privileged"] == true)?;
    violation("privileged", format!("{who} must not set securityContext.privileged=true"))
}

fn proc_mount(pod: &Pod) -> Option<Violation> {
    let found = pod.containers_with(|it| it["securityContext"]["procMount"].as_str().filter(|it| *it != "Default"))?;
    let (who, values) = (found.who(), quoted(&found.values));
    violation("procMount", format!("{who} must not set securityContext.procMount to {values}"))
}

fn se_linux(pod: &Pod) -> Option<Violation> {
    let is_bad_type = |name: &str| match name {
        "" | "container_t" | "container_init_t" | "container_kvm_t" => false,
        "container_engine_t" => !pod.since(31),
        _ => true,
    };
    let sets = |context: &Value, field: &str| !text(&context["seLinuxOptions"][field]).is_empty();
    let who = pod.contexts_where(|it| {
        is_bad_type(text(&it["seLinuxOptions"]["type"])) || sets(it, "user") || sets(it, "role")
    })?;
    let types = pod.contexts_with(|context| context["seLinuxOptions"]["type"].as_str().filter(|it| is_bad_type(it)));
    let mut faults =
        Vec::from_iter(types.map(|it| format!("{} {}", plural("type", it.values.len()), quoted(&it.values))));
    for field in ["user", "role"] {
        faults.extend(pod.contexts_where(|context| sets(context, field)).map(|_| format!("{field} may not be set")));
    }
    violation("seLinuxOptions", format!("{who} set forbidden securityContext.seLinuxOptions: {}", faults.join("; ")))
}

/// Before 1.19, a profile was chosen with an annotation.
fn seccomp(pod: &Pod) -> Option<Violation> {
    if pod.since(19) {
        return if pod.is_restricted() { None } else { unconfined_seccomp(pod) };
    }
    let of_container = |it: &&Value| format!("container.seccomp.security.alpha.kubernetes.io/{}", text(&it["name"]));
    let keys = pod.containers.iter().map(of_container).chain(["seccomp.security.alpha.kubernetes.io/pod".to_owned()]);
    let is_bad = |profile: &&str| {
        !matches!(*profile, "runtime/default" | "docker/default") && !profile.starts_with("localhost/")
    };
    let bad = keys.filter_map(|key| pod.annotations[&key].as_str().filter(is_bad).map(|it| format!("{key}={it:?}")));
    let bad = BTreeSet::from_iter(bad);
    violation("seccompProfile", format!("forbidden {} {}", plural("annotation", bad.len()), listed(bad.into_iter())?))
}

pub(super) fn unconfined_seccomp(pod: &Pod) -> Option<Violation> {
    let found = pod.unconfined("seccompProfile")?;
    let (who, values) = (found.who(), quoted(&found.values));
    violation("seccompProfile", format!("{who} must not set securityContext.seccompProfile.type to {values}"))
}

fn sysctls(pod: &Pod) -> Option<Violation> {
    let names = items(&pod.spec["securityContext"]["sysctls"]).map(|sysctl| text(&sysctl["name"]));
    let is_safe = |name: &str| SAFE_SYSCTLS.iter().any(|(safe, since)| *safe == name && pod.since(*since));
    violation("forbidden sysctls", listed(names.filter(|name| !is_safe(name)).map(str::to_owned))?)
}

fn host_process(pod: &Pod) -> Option<Violation> {
    let who = pod.contexts_where(|context| context["windowsOptions"]["hostProcess"] == true)?;
    violation("hostProcess", format!("{who} must not set securityContext.windowsOptions.hostProcess=true"))
}

/// `None` if there is nothing to list.
fn listed(words: impl Iterator<Item = String>) -> Option<String> {
    words.reduce(|list, word| list + ", " + &word)
}
