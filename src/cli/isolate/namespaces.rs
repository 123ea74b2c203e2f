//! Makes a user, a network and a mount namespace, and sets them up. The first gives the right to do the rest.

use std::io::Write;
use std::{fs, io};

use ipnet::Ipv4Net;
use kicksled_sandbox::Inside;
use kicksled_sandbox::net::raise_loopback;
use rustix::mount::{MountPropagationFlags, mount_bind, mount_change};
use rustix::process::{getegid, geteuid};
use rustix::thread::UnshareFlags;

use crate::error::{Context, Error};

const RESOLV_CONF: &str =
    "nameserver 127.0.0.1\nsearch default.svc.cluster.local svc.cluster.local cluster.local\noptions ndots:5\n";

/// The settings by which kernels forbid it, each with the value that does.
const FORBIDDING_SYSCTLS: [(&str, &str); 5] = [
    ("kernel.unprivileged_userns_clone", "0"),
    ("kernel.apparmor_restrict_unprivileged_userns", "1"),
    ("user.max_user_namespaces", "0"),
    ("user.max_net_namespaces", "0"),
    ("user.max_mnt_namespaces", "0"),
];

pub(super) fn enter(services: Ipv4Net) -> Result<(), Error> {
    // Read first, since a new user namespace has limits of its own.
    let advice = advice();
    unshare().and_then(|()| raise_loopback(services)).map_err(|error| {
        Error::new(format!("the kernel forbids --isolate: {error}; {advice}. Without it, use the gateway"))
    })?;
    // The cluster itself may use any port, but its children lose that right.
    if let Err(error) = fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0") {
        tracing::warn!("process Pods cannot have ports below 1024: net.ipv4.ip_unprivileged_port_start: {error}");
    }
    use_cluster_dns().context("cannot put a private /etc/resolv.conf in place for --isolate")
}

fn advice() -> String {
    let is_set = |(name, value): &(&str, &str)| {
        fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/"))).is_ok_and(|found| found.trim() == *value)
    };
    match FORBIDDING_SYSCTLS.into_iter().find(is_set) {
        Some((name, value)) => format!("the sysctl {name} is {value}"),
        None => "see the sysctl user.max_user_namespaces or, in a container, its seccomp profile".to_owned(),
    }
}

fn unshare() -> io::Result<()> {
    let inside = Inside::new("/proc/self/exe")?;
    #[allow(deprecated, reason = "it is unsound only with the flag that unshares descriptors")]
    let unshare = |more| rustix::thread::unshare(UnshareFlags::NEWNET | UnshareFlags::NEWNS | more);
    if inside.ids().count() > 1 {
        match inside.enter_unchanged() {
            Ok(()) => return Ok(unshare(UnshareFlags::empty())?),
            Err(error) => tracing::warn!("under --isolate, containers cannot have their usual ids: {error}"),
        }
    }
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    unshare(UnshareFlags::NEWUSER)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

fn use_cluster_dns() -> io::Result<()> {
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    mount_over("/etc/resolv.conf", RESOLV_CONF)?;
    // Some systems ask a daemon instead of DNS, and the daemon is outside.
    let Ok(sources) = fs::read_to_string("/etc/nsswitch.conf") else { return Ok(()) };
    let others = sources.lines().filter(|line| !line.trim_start().starts_with("hosts:"));
    let lines = others.chain(["hosts: files dns"]);
    mount_over("/etc/nsswitch.conf", &String::from_iter(lines.flat_map(|line| [line, "\n"])))
}

/// The mount keeps the text alive, so no file is left behind.
fn mount_over(path: &str, text: &str) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(text.as_bytes())?;
    Ok(mount_bind(file.path(), path)?)
}
