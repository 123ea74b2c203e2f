//! Which of the machine's users and groups stand for those of a container.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs, io};

use rustix::process::{getegid, geteuid};

use crate::Context;

/// Images use ids up to `nobody`, which is 65534.
const MIN_IDS: u32 = 65535;

/// Root's range if it has none of its own. It lies above those that systemd and `useradd` hand out.
const ROOT_RANGE: Range = Range { start: 0x7000_0000, count: 65536 };

#[derive(Clone, Copy, Debug, PartialEq)]
struct Range {
    start: u32,
    count: u32,
}

/// Users or groups: the id that a container sees as 0, and those that it sees as 1 and up.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Mapping {
    root: u32,
    others: Option<Range>,
}

impl Mapping {
    /// The lines of a `uid_map`: the first id inside, the first id outside, and how many there are.
    fn lines(&self) -> Vec<[u32; 3]> {
        [[0, self.root, 1]].into_iter().chain(self.others.map(|it| [1, it.start, it.count])).collect()
    }

    /// The lines of a map in which the same ids, and one more, stand for themselves.
    fn unchanged_lines(&self, own: u32) -> Vec<[u32; 3]> {
        let lines = self.lines().into_iter().map(|[_, outside, count]| [outside, outside, count]);
        lines.chain((own != self.root).then_some([own, own, 1])).collect()
    }

    /// Recognises a map of [`Self::lines`], or the single range of a system container such as LXC's.
    fn parse(text: &str) -> Option<Self> {
        match text.split_whitespace().map(|word| word.parse().ok()).collect::<Option<Vec<u32>>>()?[..] {
            [0, root, 1] => Some(Self { root, others: None }),
            [0, root, count] if root > 0 => {
                Some(Self { root, others: Some(Range { start: root.checked_add(1)?, count: count.checked_sub(1)? }) })
            }
            [0, root, 1, 1, start, count] => Some(Self { root, others: Some(Range { start, count }) }),
            _ => None,
        }
    }

    /// The same ids, for a namespace within one that has this mapping.
    fn nested(&self) -> Self {
        Self { root: 0, others: self.others.map(|range| Range { start: 1, ..range }) }
    }

    fn count(&self) -> u32 {
        self.others.map_or(0, |range| range.count).saturating_add(1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Caller {
    User,
    Root,
    /// It is root of a user namespace that has the mapping already.
    Mapped,
}

/// The id mapping of containers. Their root is the user who runs kicksled, unless that is the machine's root. Their
/// other users are that user's subordinate ids, if there are any.
#[derive(Clone, Debug, PartialEq)]
pub struct Ids {
    users: Mapping,
    groups: Mapping,
    caller: Caller,
}

impl Ids {
    pub fn detect() -> Self {
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        let (uid, gid) = (geteuid().as_raw(), getegid().as_raw());
        let current = |path| Mapping::parse(&read(path)).filter(|mapping| uid == 0 && mapping.root != 0);
        if let Some((users, groups)) = current("/proc/self/uid_map").zip(current("/proc/self/gid_map")) {
            return Self { users, groups, caller: Caller::Mapped };
        }
        let owners = [uid.to_string(), user_name(&read("/etc/passwd"), uid)];
        let ranges = range_of(&read("/etc/subuid"), &owners).zip(range_of(&read("/etc/subgid"), &owners));
        if uid == 0 {
            let whole = |Range { start, count }| Mapping {
                root: start,
                others: Some(Range { start: start + 1, count: count - 1 }),
            };
            let (users, groups) = ranges.unwrap_or((ROOT_RANGE, ROOT_RANGE));
            return Self { users: whole(users), groups: whole(groups), caller: Caller::Root };
        }
        // In a namespace that maps only the user, the range does not exist.
        let map = read("/proc/self/uid_map");
        let is_alone = map.split_whitespace().skip(2).eq(["1"]);
        // In one that has no root, as under --isolate, setuid programs have no privileges.
        let has_root = map.split_whitespace().step_by(3).any(|first| first == "0");
        let (users, groups) = ranges.filter(|_| !is_alone && (may_map() || has_root && has_map_programs())).unzip();
        let (users, groups) = (Mapping { root: uid, others: users }, Mapping { root: gid, others: groups });
        Self { users, groups, caller: Caller::User }
    }

    /// A file name that differs between mappings.
    pub fn name(&self) -> String {
        let name = |Mapping { root, others }| others.map_or(format!("{root}"), |it| format!("{root}+{}", it.start));
        format!("{}-{}", name(self.users), name(self.groups))
    }

    /// How many users and groups a container can have, counting from 0.
    pub fn count(&self) -> u32 {
        self.users.count().min(self.groups.count())
    }

    /// A mapping that needs no program to write it.
    pub(crate) fn fewest(self) -> Self {
        let [users, groups] = [self.users, self.groups].map(|mapping| Mapping { others: None, ..mapping });
        if self.caller == Caller::User { Self { users, groups, ..self } } else { self }
    }

    pub(crate) fn is_root(&self) -> bool {
        self.caller == Caller::Root
    }

    /// Hands a file or folder that this process made to the containers' root.
    pub fn give(&self, path: &Path) -> io::Result<()> {
        if !self.is_root() {
            return Ok(());
        }
        std::os::unix::fs::lchown(path, Some(self.users.root), Some(self.groups.root))
            .context(format_args!("cannot change the owner of {}", path.display()))
    }

    /// Writes the mapping for a process that has just made a user namespace.
    pub fn map(&self, pid: u32) -> io::Result<()> {
        let (users, groups) = self.as_seen();
        self.write_maps(pid, users.lines(), groups.lines())
    }

    /// The same, for a namespace in which the caller stays who it is, and which can hold containers' namespaces.
    pub(crate) fn map_unchanged(&self, pid: u32) -> io::Result<()> {
        let (users, groups) = self.as_seen();
        self.write_maps(pid, users.unchanged_lines(geteuid().as_raw()), groups.unchanged_lines(getegid().as_raw()))
    }

    /// In the caller's own namespace.
    fn as_seen(&self) -> (Mapping, Mapping) {
        match self.caller {
            Caller::Mapped => (self.users.nested(), self.groups.nested()),
            _ => (self.users, self.groups),
        }
    }

    fn write_maps(&self, pid: u32, users: Vec<[u32; 3]>, groups: Vec<[u32; 3]>) -> io::Result<()> {
        if self.caller == Caller::User && self.count() > 1 && !may_map() {
            return Self::map_with_programs(pid, users, groups);
        }
        let write = |file, text: &str| {
            fs::write(format!("/proc/{pid}/{file}"), text).context(format_args!("cannot write a namespace's {file}"))
        };
        if self.count() == 1 {
            write("setgroups", "deny")?;
        }
        write("uid_map", &text(&users)).and_then(|()| write("gid_map", &text(&groups)))
    }

    /// Only the system's setuid programs may map subordinate ids.
    fn map_with_programs(pid: u32, users: Vec<[u32; 3]>, groups: Vec<[u32; 3]>) -> io::Result<()> {
        let started = [("newuidmap", users), ("newgidmap", groups)].map(|(program, lines)| {
            let mut command = Command::new(program);
            command.arg(pid.to_string()).args(lines.concat().iter().map(u32::to_string));
            (program, command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn())
        });
        let results = started.map(|(program, child)| {
            let output = child.and_then(|it| it.wait_with_output()).context(format_args!("cannot run {program}"))?;
            let why = String::from_utf8_lossy(&output.stderr);
            let failed = || io::Error::other(format!("cannot map the subordinate ids: {}", why.trim()));
            output.status.success().then_some(()).ok_or_else(failed)
        });
        results.into_iter().collect()
    }
}

fn text(lines: &[[u32; 3]]) -> String {
    lines.iter().map(|[inside, outside, count]| format!("{inside} {outside} {count}\n")).collect()
}

/// Whether this process may map any ids itself, as a cluster under --isolate may.
fn may_map() -> bool {
    #[cfg(target_os = "linux")]
    return rustix::thread::capabilities(None)
        .is_ok_and(|it| it.effective.contains(rustix::thread::CapabilitySet::SETUID));
    #[cfg(not(target_os = "linux"))]
    false
}

pub(crate) fn has_map_programs() -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    ["newuidmap", "newgidmap"].iter().all(|name| env::split_paths(&path).any(|folder| folder.join(name).is_file()))
}

/// Users of a directory service are not in the file, so the environment is asked next.
fn user_name(passwd: &str, uid: u32) -> String {
    let entry = passwd.lines().find(|line| line.split(':').nth(2) == Some(&uid.to_string()));
    entry.and_then(|line| line.split(':').next()).map_or_else(|| env::var("USER").unwrap_or_default(), str::to_owned)
}

/// The first range of a file like `/etc/subuid` that is one of the owners' and is large enough.
fn range_of(file: &str, owners: &[String]) -> Option<Range> {
    file.lines().find_map(|line| {
        let [owner, start, count] = line.trim().split(':').collect::<Vec<_>>()[..] else { return None };
        let (start, count): (u32, u32) = (start.parse().ok()?, count.parse().ok()?);
        let is_usable = start > 0 && count >= MIN_IDS && start.checked_add(count).is_some();
        (is_usable && owners.iter().any(|it| it == owner)).then_some(Range { start, count })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_the_first_usable_range_by_name_or_number() {
        let file = "bob:100000:65536\nann:5:10\nann:0:70000\nann:4294967290:65536\nbroken\n1000:300000:65536\n";
        let owners = ["1000".to_owned(), user_name("root:x:0:0\nann:x:1000:1000::/:/bin/sh", 1000)];
        assert_eq!(owners[1], "ann");
        assert_eq!(range_of(file, &owners), Some(Range { start: 300_000, count: 65536 }));
        assert_eq!(range_of(file, &["eve".to_owned()]), None);
    }

    #[test]
    fn recognises_its_own_mapping_and_not_the_machines() {
        let mapping = Mapping { root: 1000, others: Some(Range { start: 100_000, count: 65536 }) };
        assert_eq!(Mapping::parse(&text(&mapping.lines())), Some(mapping));
        assert_eq!(text(&mapping.nested().lines()), "0 0 1\n1 1 65536\n");
        assert_eq!(mapping.unchanged_lines(1000), [[1000, 1000, 1], [100_000, 100_000, 65536]]);
        assert_eq!(text(&Mapping::parse("0 100000 65536").unwrap().nested().lines()), "0 0 1\n1 1 65535\n");
        assert_eq!(Mapping::parse("0 0 4294967295"), None);
    }
}
