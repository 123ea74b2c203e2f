//! Limits on memory and CPU, where a part of the cgroup v2 tree is delegated to the user.
//!
//! A cgroup that holds processes cannot have limited children. So a container's cgroup goes beside the server's own,
//! under the nearest one that the user owns. Under systemd, that is a slice of `user@.service`.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::{Context, Limits};

const CPU_PERIOD_MICROS: u64 = 100_000;

/// The folder in which the user may make cgroups.
pub(super) fn delegated(uid: u32) -> Option<PathBuf> {
    find(Path::new("/sys/fs/cgroup"), &fs::read_to_string("/proc/self/cgroup").ok()?, uid)
}

fn find(tree: &Path, membership: &str, uid: u32) -> Option<PathBuf> {
    let own = Path::new(membership.lines().find_map(|line| line.strip_prefix("0::/"))?);
    let is_delegated = |folder: &PathBuf| {
        let controllers = fs::read_to_string(folder.join("cgroup.controllers")).unwrap_or_default();
        let members = folder.join("cgroup.procs");
        ["cpu", "memory"].iter().all(|wanted| controllers.split_whitespace().any(|it| it == *wanted))
            && fs::metadata(&members).is_ok_and(|file| file.uid() == uid)
            && rustix::fs::access(&members, rustix::fs::Access::WRITE_OK).is_ok()
            && fs::read(&members).is_ok_and(|list| list.is_empty())
    };
    own.ancestors().skip(1).map(|path| tree.join(path)).find(is_delegated)
}

/// One container's cgroup. It is removed when dropped, by which time it must be empty.
pub(super) struct Cgroup(pub PathBuf);

impl Cgroup {
    pub(super) fn create(parent: &Path, name: &str, limits: Limits) -> io::Result<Self> {
        let write = |file: PathBuf, text: &str| {
            fs::write(&file, text).context(format_args!("cannot write {text:?} to {}", file.display()))
        };
        write(parent.join("cgroup.subtree_control"), "+cpu +memory")?;
        super::files::make_folder(parent.join(name), 0o755)?;
        let cgroup = Self(parent.join(name));
        if let Some(bytes) = limits.memory_bytes {
            write(cgroup.0.join("memory.max"), &bytes.to_string())?;
            // As upstream, the whole container is killed, and it does not swap. A kernel may not count swap at all.
            write(cgroup.0.join("memory.oom.group"), "1")?;
            if cgroup.0.join("memory.swap.max").exists() {
                write(cgroup.0.join("memory.swap.max"), "0")?;
            }
        }
        if let Some(millis) = limits.cpu_millis {
            let quota = millis.saturating_mul(CPU_PERIOD_MICROS / 1000).max(1000);
            write(cgroup.0.join("cpu.max"), &format!("{quota} {CPU_PERIOD_MICROS}"))?;
        }
        Ok(cgroup)
    }

    /// Moves the calling process into it.
    pub(super) fn join(&self) -> io::Result<()> {
        fs::write(self.0.join("cgroup.procs"), "0").context("cannot join the container's cgroup")
    }

    pub(super) fn was_oom_killed(&self) -> bool {
        let events = fs::read_to_string(self.0.join("memory.events")).unwrap_or_default();
        events.lines().any(|line| line.strip_prefix("oom_kill ").is_some_and(|count| count != "0"))
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // If a killed process has not quite gone, the empty cgroup stays until the user's session ends.
        _ = fs::remove_dir(&self.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_nearest_owned_cgroup_with_both_controllers() {
        let tree = tempfile::tempdir().unwrap();
        for (path, controllers) in [("user", "cpu memory"), ("user/app", "cpuset memory"), ("user/app/a", "cpu memory")]
        {
            fs::create_dir(tree.path().join(path)).unwrap();
            fs::write(tree.path().join(path).join("cgroup.controllers"), controllers).unwrap();
            fs::write(tree.path().join(path).join("cgroup.procs"), "").unwrap();
        }
        let uid = rustix::process::geteuid().as_raw();
        assert_eq!(find(tree.path(), "1:cpu:/\n0::/user/app/a\n", uid), Some(tree.path().join("user")));
        assert_eq!(find(tree.path(), "0::/user/app/a\n", uid + 1), None);
        assert_eq!(find(tree.path(), "0::/\n", uid), None);
        fs::write(tree.path().join("user/cgroup.procs"), "7\n").unwrap();
        assert_eq!(find(tree.path(), "0::/user/app/a\n", uid), None);
    }

    #[test]
    fn writes_limits_and_reads_kills() {
        let tree = tempfile::tempdir().unwrap();
        let limits = Limits { memory_bytes: Some(1 << 20), cpu_millis: Some(250) };
        let cgroup = Cgroup::create(tree.path(), "a", limits).unwrap();
        let files =
            ["memory.max", "memory.oom.group", "cpu.max"].map(|it| fs::read_to_string(cgroup.0.join(it)).unwrap());
        assert_eq!(files, ["1048576", "1", "25000 100000"]);
        for (events, expected) in [("oom 1\noom_kill 0\n", false), ("oom 1\noom_kill 2\n", true)] {
            fs::write(cgroup.0.join("memory.events"), events).unwrap();
            assert_eq!(cgroup.was_oom_killed(), expected);
        }
    }
}
