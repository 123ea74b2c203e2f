//! What the restricted standard adds to the baseline: a Pod must give up root, and all that could win it back.

use kicksled_model::json::items;

use super::baseline::{added_capabilities, unconfined_seccomp};
use super::pod::{Check, Offenders, Pod, Violation, quoted, violation};

/// In the order of upstream's messages.
pub(super) const CHECKS: &[Check] = &[privilege_escalation, capabilities, volumes, non_root, user, seccomp];

const ALLOWED_VOLUMES: [&str; 9] = [
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
];

fn privilege_escalation(pod: &Pod) -> Option<Violation> {
    if !pod.is_restricted_on_linux_since(8) {
        return None;
    }
    let who = pod.containers_where(|context| context["allowPrivilegeEscalation"] != false)?;
    violation(
        "allowPrivilegeEscalation != false",
        format!("{who} must set securityContext.allowPrivilegeEscalation=false"),
    )
}

fn capabilities(pod: &Pod) -> Option<Violation> {
    if !pod.is_restricted_on_linux_since(22) {
        return None;
    }
    let keeping = pod.containers_where(|context| items(&context["capabilities"]["drop"]).all(|it| it != "ALL"));
    let keeping = keeping.map(|who| format!(r#"{who} must set securityContext.capabilities.drop=["ALL"]"#));
    let faults = keeping.into_iter().chain(added_capabilities(pod, "NET_BIND_SERVICE"));
    violation("unrestricted capabilities", faults.reduce(|first, second| format!("{first}; {second}"))?)
}

fn volumes(pod: &Pod) -> Option<Violation> {
    let found = Offenders::among(items(&pod.spec["volumes"]), |volume| {
        let fields = volume.as_object().into_iter().flat_map(|fields| fields.keys());
        fields.filter(|field| *field != "name" && !ALLOWED_VOLUMES.contains(&field.as_str()))
    })?;
    let detail = format!("{} {}", found.using("volume", "restricted volume type"), quoted(&found.values));
    violation("restricted volume types", detail)
}

fn non_root(pod: &Pod) -> Option<Violation> {
    let detail = match pod.contexts_where(|context| context["runAsNonRoot"] == false) {
        Some(who) => format!("{who} must not set securityContext.runAsNonRoot=false"),
        None => format!("{} must set securityContext.runAsNonRoot=true", lacking(pod, "runAsNonRoot")?),
    };
    violation("runAsNonRoot != true", detail)
}

fn user(pod: &Pod) -> Option<Violation> {
    let who = pod.contexts_where(|context| context["runAsUser"] == 0).filter(|_| pod.since(23))?;
    violation("runAsUser=0", format!("{who} must not set runAsUser=0"))
}

fn seccomp(pod: &Pod) -> Option<Violation> {
    if !pod.is_restricted_on_linux_since(19) {
        return None;
    }
    unconfined_seccomp(pod).or_else(|| {
        let demand = r#"must set securityContext.seccompProfile.type to "RuntimeDefault" or "Localhost""#;
        violation("seccompProfile", format!("{} {demand}", lacking(pod, "seccompProfile")?))
    })
}

/// Who must set a field that a container inherits from its Pod, if some container is left without it.
fn lacking(pod: &Pod, field: &str) -> Option<String> {
    let is_inherited = !pod.spec["securityContext"][field].is_null();
    pod.containers_where(|context| !is_inherited && context[field].is_null()).map(|who| format!("pod or {who}"))
}
