//! From a Pod and an image to what the node process is asked to run, by upstream's rules. It does no I/O.

use std::net::Ipv4Addr;

use kicksled_controllers::Node;
use kicksled_images::Config;
use kicksled_model::Quantity;
use kicksled_model::api::{Container, Pod, PodSecurityContext, SecurityContext};
use kicksled_sandbox::{ContainerSpec, Limits, SandboxSpec, Security, Stdio, User};

use super::names;
use crate::pod::environment::{Variables, expand};
use crate::pod::sources;

pub(super) fn sandbox(pod: &Pod, address: Ipv4Addr, node: &Node, nameserver: Ipv4Addr) -> Result<SandboxSpec, String> {
    let (spec, security) = (&pod.spec, &pod.spec.security_context);
    Ok(SandboxSpec {
        id: pod.metadata.uid.clone(),
        node_name: node.name.clone(),
        node_address: node.address,
        address: (!spec.host_network).then_some(address),
        hostname: names::hostname(pod)?,
        host_ipc: spec.host_ipc,
        host_pid: spec.host_pid,
        share_pids: spec.share_process_namespace == Some(true),
        sysctls: security.sysctls.iter().map(|it| (with_dots(&it.name), it.value.clone())).collect(),
        hosts: names::hosts(pod, address),
        resolv_conf: names::resolv_conf(pod, nameserver),
        fs_group: security.fs_group.map(id),
        skips_matching_volumes: security.fs_group_change_policy == "OnRootMismatch",
    })
}

/// A sysctl's name may be written as a path, and then dots and slashes have changed places.
fn with_dots(name: &str) -> String {
    let is_path = name.chars().find(|letter| matches!(letter, '.' | '/')) == Some('/');
    let swap = |letter| match letter {
        '/' if is_path => '.',
        '.' if is_path => '/',
        other => other,
    };
    name.chars().map(swap).collect()
}

/// All but its layers and mounts. `variables` are those that the Pod gives the container.
pub(super) fn container(
    pod: &Pod,
    container: &Container,
    image: &Config,
    variables: &Variables,
) -> Result<ContainerSpec, String> {
    let (of_pod, own) = (&pod.spec.security_context, &container.security_context);
    let limit = |name, unit| sources::limit(&pod.spec, container, name).and_then(|amount| units(amount, unit));
    let unless_empty = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    Ok(ContainerSpec {
        sandbox: pod.metadata.uid.clone(),
        name: container.name.clone(),
        command: command(container, image, variables)?,
        env: environment(names::hostname(pod)?, container, image, variables),
        working_dir: unless_empty(&container.working_dir).unwrap_or_else(|| image.working_dir.clone()),
        user: User {
            of_image: image.user.clone(),
            uid: own.run_as_user.or(of_pod.run_as_user).map(id),
            gid: own.run_as_group.or(of_pod.run_as_group).map(id),
            groups: of_pod.supplemental_groups.iter().copied().map(id).collect(),
            strict_groups: of_pod.supplemental_groups_policy == "Strict",
            non_root: own.run_as_non_root.or(of_pod.run_as_non_root) == Some(true),
        },
        image_volumes: image.volumes.clone(),
        security: security(of_pod, own)?,
        limits: Limits { memory_bytes: limit("memory", "1"), cpu_millis: limit("cpu", "1m") },
        termination_message_path: unless_empty(&container.termination_message_path),
        target: unless_empty(&container.target_container_name),
        stdio: match (container.tty, container.stdin) {
            (true, _) => Stdio::Terminal,
            (false, true) => Stdio::InputAndOutput,
            (false, false) => Stdio::Output,
        },
        ..ContainerSpec::default()
    })
}

/// `command` replaces the image's entrypoint and its arguments, and `args` only the arguments. What comes from the
/// image is not expanded.
fn command(container: &Container, image: &Config, variables: &Variables) -> Result<Vec<String>, String> {
    let mut words = Vec::new();
    if container.command.is_empty() {
        // A Dockerfile clears an inherited entrypoint with `[""]`.
        if image.entrypoint != [""] {
            words.extend_from_slice(&image.entrypoint);
        }
        if container.args.is_empty() {
            words.extend_from_slice(&image.cmd);
        }
    }
    for word in container.command.iter().chain(&container.args) {
        words.push(expand(word, variables)?);
    }
    if words.is_empty() { Err("no command specified, in the container or in its image".to_owned()) } else { Ok(words) }
}

/// A later value of a name wins.
fn environment(hostname: String, container: &Container, image: &Config, own: &Variables) -> Vec<(String, String)> {
    let mut all = vec![("HOSTNAME".to_owned(), hostname)];
    all.extend(container.tty.then(|| ("TERM".to_owned(), "xterm".to_owned())));
    all.extend(image.env.iter().filter_map(|it| it.split_once('=')).map(|(name, value)| (name.into(), value.into())));
    all.extend(own.clone());
    all
}

/// Unlike upstream, a container that names no seccomp profile gets the default one.
fn security(of_pod: &PodSecurityContext, own: &SecurityContext) -> Result<Security, String> {
    let profile = own.seccomp_profile.as_ref().or(of_pod.seccomp_profile.as_ref()).map(|profile| &*profile.r#type);
    if profile == Some("Localhost") {
        return Err("cannot load seccomp profile: kicksled's nodes have none but RuntimeDefault".to_owned());
    }
    let capabilities = own.capabilities.clone().unwrap_or_default();
    Ok(Security {
        add_capabilities: capabilities.add,
        drop_capabilities: capabilities.drop,
        privileged: own.privileged == Some(true),
        no_new_privs: own.allow_privilege_escalation == Some(false),
        read_only_root: own.read_only_root_filesystem == Some(true),
        seccomp_unconfined: profile == Some("Unconfined"),
        unmasked_proc: own.proc_mount == "Unmasked",
    })
}

/// Validation keeps ids within 31 bits. Any other becomes one that no user has, and never root's.
pub(super) fn id(number: i64) -> u32 {
    number.try_into().unwrap_or(u32::MAX - 1)
}

/// `None` for zero, which means no limit, and for an amount that is too large to be one.
pub(super) fn units(amount: &Quantity, unit: &str) -> Option<u64> {
    amount.in_units_of(&unit.parse().ok()?)?.try_into().ok().filter(|units| *units > 0)
}
