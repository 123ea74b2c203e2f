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

    fn text(&self) -> String {
        self.lines().iter().map(|[inside, outside, count]| format!("{inside} {outside} {count}\n")).collect()
    }

    /// Recognises what [`Self::text`] wrote.
    fn parse(text: &str) -> Option<Self> {
        match text.split_whitespace().map(|word| word.parse().ok()).collect::<Option<Vec<u32>>>()?[..] {
            [0, root, 1] => Some(Self { root, others: None }),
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
        let current = |path| Mapping::parse(&read(path)).filter(|mapping| mapping.root != 0);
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
        let is_alone = read("/proc/self/uid_map").split_whitespace().skip(2).eq(["1"]);
        let (users, groups) = ranges.filter(|_| !is_alone && has_map_programs()).unzip();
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

    /// Hands a file or folder that this process made to the containers' root.
    pub fn give(&self, path: &Path) -> io::Result<()> {
        if self.caller != Caller::Root {
            return Ok(());
        }
        std::os::unix::fs::lchown(path, Some(self.users.root), Some(self.groups.root))
            .context(format_args!("cannot change the owner of {}", path.display()))
    }

    /// Writes the mapping for a process that has just made a user namespace.
    pub fn map(&self, pid: u32) -> io::Result<()> {
        let (users, groups) = match self.caller {
            Caller::User if self.count() > 1 => return self.map_with_programs(pid),
            Caller::Mapped => (self.users.nested(), self.groups.nested()),
            _ => (self.users, self.groups),
        };
        let write = |file, text: &str| {
            fs::write(format!("/proc/{pid}/{file}"), text).context(format_args!("cannot write a namespace's {file}"))
        };
        if self.count() == 1 {
            write("setgroups", "deny")?;
        }
        write("uid_map", &users.text()).and_then(|()| write("gid_map", &groups.text()))
    }

    /// Only the system's setuid programs may map subordinate ids.
    fn map_with_programs(&self, pid: u32) -> io::Result<()> {
        let started = [("newuidmap", self.users), ("newgidmap", self.groups)].map(|(program, mapping)| {
            let mut command = Command::new(program);
            command.arg(pid.to_string()).args(mapping.lines().concat().iter().map(u32::to_string));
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
        assert_eq!(Mapping::parse(&mapping.text()), Some(mapping));
        assert_eq!(mapping.nested().text(), "0 0 1\n1 1 65536\n");
        assert_eq!(Mapping::parse("0 0 4294967295"), None);
    }
}
