//! Tries what containers need of the machine, and says how to get what is missing.

use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::{env, fs};

use rustix::mount::{MountFlags, MountPropagationFlags, mount_change};
use rustix::process::{WaitOptions, geteuid, waitpid};
use rustix::thread::UnshareFlags;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{cgroup, container, files, node};
use crate::ids::has_map_programs;
use crate::inside::READY;
use crate::{Context, Finding, Ids, Inside, Status, net, sys};

const NAMESPACES: &str = "user namespaces";

const APPARMOR_FIX: &str = "AppArmor restricts them. Allow them for this one binary:
sudo tee /etc/apparmor.d/kicksled <<'END'
abi <abi/4.0>,
profile kicksled \"BINARY\" flags=(unconfined) {
  userns,
}
END
sudo apparmor_parser -r /etc/apparmor.d/kicksled";

const RANGE_FIX: &str = "Give your user a range that no other has in /etc/subuid and /etc/subgid, such as:
sudo usermod --add-subuids 1000000-1065535 --add-subgids 1000000-1065535 \"$USER\"";

const PROGRAMS_FIX: &str = "Install newuidmap and newgidmap, from the package `uidmap` or `shadow-utils`.";

const CGROUP_FIX: &str = "On cgroup v2, as a user other than root, start kicksled in your systemd session:
systemd-run --user --scope kicksled up
Before systemd 252, user@.service also needs `Delegate=cpu memory pids`.";

fn finding(subject: &str, outcome: Result<String, String>, otherwise: Status, fix: &str) -> Finding {
    let (status, detail, fix) = outcome.map_or_else(|why| (otherwise, why, fix), |detail| (Status::Ok, detail, ""));
    Finding { subject: subject.to_owned(), status, detail, fix: fix.to_owned() }
}

/// It blocks while a helper runs. What can be tried only in a user namespace is left out if there is none.
pub fn check(binary: &Path) -> Vec<Finding> {
    let (outcome, inside) = match Inside::new(binary).and_then(|inside| ask_helper(&inside, "check")) {
        Ok(findings) => (Ok("they can be made".to_owned()), findings),
        Err(error) => (Err(error.to_string()), Vec::new()),
    };
    let setting = |name: &str| fs::read_to_string(Path::new("/proc/sys").join(name)).unwrap_or_default();
    let fix = namespaces_fix(outcome.as_ref().err().map_or("", |why| why), binary, setting);
    let namespaces = finding(NAMESPACES, outcome, Status::Failed, &fix);
    [namespaces, subordinate_ids()].into_iter().chain(inside).chain([cgroups()]).collect()
}

fn namespaces_fix(cause: &str, binary: &Path, setting: impl Fn(&str) -> String) -> String {
    if cause.contains("subordinate ids") {
        "newuidmap must be setuid root, and cannot work under no_new_privs. Without your line in /etc/subuid, it is not used.".into()
    } else if setting("kernel/apparmor_restrict_unprivileged_userns").trim() == "1" {
        APPARMOR_FIX.replace("BINARY", &binary.canonicalize().unwrap_or(binary.into()).to_string_lossy())
    } else if setting("kernel/unprivileged_userns_clone").trim() == "0" {
        "sudo sysctl kernel.unprivileged_userns_clone=1".into()
    } else if setting("user/max_user_namespaces").trim() == "0" {
        "sudo sysctl user.max_user_namespaces=15000".into()
    } else {
        "In a container, its own sandbox must allow them. For Docker, add:\n\
         --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined"
            .into()
    }
}

fn subordinate_ids() -> Finding {
    let outcome = match Ids::detect().count() {
        1 => Err("containers have one id, so changes of user and owner in them are only pretended".to_owned()),
        count => Ok(format!("containers have {count} users and groups")),
    };
    let fix = if has_map_programs() { RANGE_FIX.to_owned() } else { format!("{PROGRAMS_FIX}\n{RANGE_FIX}") };
    finding("subordinate ids", outcome, Status::Limited, &fix)
}

fn cgroups() -> Finding {
    let found = cgroup::delegated(geteuid().as_raw()).filter(|_| !Ids::detect().is_root());
    let outcome = found.map(|folder| format!("limits apply, under {}", folder.display()));
    let missing = "no cgroup with the cpu and memory controllers is delegated, so limits do not apply";
    finding("cgroups", outcome.ok_or(missing.to_owned()), Status::Limited, CGROUP_FIX)
}

/// Finds the usual reasons why containers cannot run, in a few milliseconds.
pub fn quick_check(binary: &Path) -> Result<(), String> {
    let inside = Inside::new(binary).map(Inside::with_fewest_ids);
    inside.and_then(|inside| ask_helper(&inside, "quick-check")).map_err(|error| error.to_string())?
}

fn ask_helper<T: DeserializeOwned>(inside: &Inside, task: &str) -> io::Result<T> {
    let mut child = inside.start(inside.command(task, Path::new("")).stdin(Stdio::piped()).stderr(Stdio::piped()))?;
    child.stdin.as_mut().expect("it is piped").write_all(&[READY])?;
    let output = child.wait_with_output()?;
    serde_json::from_slice(&output.stdout).map_err(|_| io::Error::other(String::from_utf8_lossy(&output.stderr).trim()))
}

/// The helper's task for [`check`].
pub(super) fn run() -> io::Result<()> {
    print_from(node::NAMESPACES, try_inside)
}

/// The helper's task for [`quick_check`].
pub(super) fn run_quickly() -> io::Result<()> {
    print_from(UnshareFlags::NEWNS | UnshareFlags::NEWPID, || {
        files::mount_kernel_files("proc", MountFlags::empty()).map_err(|error| error.to_string())
    })
}

/// Makes a trial in new namespaces, and in an empty folder in memory, so that it leaves nothing behind.
fn print_from<T: Serialize>(namespaces: UnshareFlags, trial: impl FnOnce() -> T) -> io::Result<()> {
    sys::unshare(namespaces).context("cannot make namespaces")?;
    super::become_root()?;
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC).context("cannot change mounts")?;
    files::mount_new("tmpfs", "/dev", MountFlags::empty(), "")?;
    env::set_current_dir("/dev")?;
    let child = sys::fork(|| {
        println!("{}", serde_json::to_string(&trial()).unwrap_or_default());
        0
    })?;
    Ok(waitpid(Some(child), WaitOptions::empty()).map(drop)?)
}

fn try_inside() -> [Finding; 3] {
    let tried = |subject, result: io::Result<()>, detail: &str, fix| {
        finding(subject, result.map(|()| detail.to_owned()).map_err(|error| error.to_string()), Status::Failed, fix)
    };
    let kernel_files = ["proc", "sys"].iter().try_for_each(|it| files::mount_kernel_files(it, MountFlags::empty()));
    let [lower, upper, work] = ["/dev/lower", "/dev/upper", "/dev/work"].map(PathBuf::from);
    let overlay = files::make_folder(&lower, 0o755)
        .and_then(|()| container::rootfs::overlay(std::slice::from_ref(&lower), &upper, &work, &lower))
        .and_then(|()| sys::make_read_only(files::open_path(&lower)?).context("cannot make a mount read-only"));
    let pods = ipnet::Ipv4Net::new_assert(Ipv4Addr::new(10, 244, 0, 0), 16);
    let network = net::Hub::new(&net::Config { pods, has_egress: true, ..net::Config::default() })
        .and_then(|hub| hub.attach(Ipv4Addr::new(10, 244, 0, 2)).map(drop));
    [
        tried("overlayfs", overlay, "it can be mounted", "Use Linux 5.12 or later, and run: sudo modprobe overlay"),
        tried(
            "/proc",
            kernel_files,
            "a container can have its own",
            "A part of /proc or /sys is covered, as in a container. For Docker, add: --security-opt systempaths=unconfined",
        ),
        tried("nftables", network, "Pods can have a network", "sudo modprobe -a veth nf_tables nft_tproxy"),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fix_follows_the_setting_that_forbids_namespaces() {
        let fix = |name: &str, value: &str| {
            namespaces_fix("", "/opt/kicksled".as_ref(), |it| if it.ends_with(name) { value } else { "" }.to_owned())
        };
        assert!(fix("restrict_unprivileged_userns", "1\n").contains("profile kicksled \"/opt/kicksled\" flags="));
        assert!(fix("userns_clone", "0\n").ends_with("unprivileged_userns_clone=1"));
        assert!(fix("max_user_namespaces", "0\n").contains("sysctl user.max_user_namespaces="));
        assert!(fix("max_user_namespaces", "100\n").contains("seccomp=unconfined"));
    }
}
