//! Who a container runs as: looking that up in its image, and becoming it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{FileType, OFlags};
use rustix::process::{DumpableBehavior, Gid, Uid, set_dumpable_behavior};
use rustix::thread::{self, CapabilitySets, ThreadNameSpaceType, UnshareFlags};
use serde::{Deserialize, Serialize};

use crate::linux::files::{self, Confined};
use crate::{Context, Error, Identity, User, sys};

const MAX_ACCOUNTS_FILE: u64 = 10 << 20;

/// Stands for the ids beyond the range. It is next to `nobody`, and systems leave it unused.
const SPARE_ID: u32 = 65533;

/// How many ids the node process's user namespace has.
#[derive(Clone, Copy)]
pub(in crate::linux) struct IdRange(pub u32);

impl IdRange {
    /// The id in that namespace that stands for one of a container's.
    pub(in crate::linux) fn outer(self, id: u32) -> u32 {
        if id < self.0 { id } else { SPARE_ID.min(self.0 - 1) }
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(super) struct Account {
    pub uid: u32,
    gid: u32,
    groups: Vec<u32>,
    pub home: String,
}

impl Account {
    /// `dropped_to` is the user that the container has asked to become, if it is being started again for that.
    pub(super) fn look_up(
        root: &Confined,
        user: &User,
        fs_group: Option<u32>,
        dropped_to: Option<u32>,
    ) -> Result<Self, Error> {
        let read = |path: &str| {
            // To open anything else, such as a pipe, could block.
            if files::type_of(root.open(path.as_ref(), OFlags::PATH).ok()?).ok()? != FileType::RegularFile {
                return None;
            }
            let (file, mut bytes) = (File::from(root.open(path.as_ref(), OFlags::RDONLY).ok()?), Vec::new());
            file.take(MAX_ACCOUNTS_FILE).read_to_end(&mut bytes).ok()?;
            Some(String::from_utf8_lossy(&bytes).into_owned())
        };
        let mut user = User { uid: dropped_to.or(user.uid), ..user.clone() };
        user.groups.extend(fs_group);
        let (passwd, group) = (read("/etc/passwd").unwrap_or_default(), read("/etc/group").unwrap_or_default());
        Self::resolve(&user, &passwd, &group).map_err(Error::Config)
    }

    pub(super) fn identity(&self) -> Identity {
        Identity { uid: self.uid, gid: self.gid, groups: self.groups.clone() }
    }

    fn resolve(user: &User, passwd: &str, group: &str) -> Result<Self, String> {
        let (name, group_name) = user.of_image.split_once(':').unwrap_or((&user.of_image, ""));
        let uid = user.uid.or(if name.is_empty() { Some(0) } else { name.parse().ok() });
        match uid {
            Some(0) if user.non_root && user.uid.is_some() => {
                Err("container's runAsUser breaks non-root policy".to_owned())
            }
            Some(0) if user.non_root => Err("container has runAsNonRoot and image will run as root".to_owned()),
            None if user.non_root => Err(format!(
                "container has runAsNonRoot and image has non-numeric user ({name}), cannot verify user is non-root"
            )),
            _ => Ok(()),
        }?;
        let entry = entries(passwd).find(|it| uid.map_or(it.name == name, |uid| it.id == uid));
        let entry = entry.as_ref();
        let uid = uid.or(entry.map(|it| it.id)).ok_or(format!("the image's /etc/passwd has no user {name:?}"))?;
        let gid = match user.gid {
            Some(gid) => gid,
            None if user.uid.is_some() || group_name.is_empty() => {
                entry.and_then(|it| it.rest[0].parse().ok()).unwrap_or(0)
            }
            None => (group_name.parse().ok())
                .or(entries(group).find(|it| it.name == group_name).map(|it| it.id))
                .ok_or(format!("the image's /etc/group has no group {group_name:?}"))?,
        };
        let is_member = |group: &Entry| entry.is_some_and(|it| group.rest[0].split(',').any(|name| name == it.name));
        let of_image = entries(group).filter(|group| !user.strict_groups && is_member(group)).map(|group| group.id);
        let mut groups = Vec::from_iter(of_image.chain(user.groups.iter().copied()).chain([gid]));
        groups.sort_unstable();
        groups.dedup();
        let home = entry.and_then(|it| it.rest.get(2).copied()).filter(|home| !home.is_empty()).unwrap_or("/");
        Ok(Self { uid, gid, groups, home: home.to_owned() })
    }

    /// Takes these ids, and keeps every capability for now. Where the namespace lacks them, the process gets one of its
    /// own, which shows the id that it really has as the one that it wants. With `main`, it joins that process's.
    pub(super) fn assume(&self, ids: IdRange, main: Option<&OwnedFd>) -> io::Result<()> {
        let (uid, gid) = (ids.outer(self.uid), ids.outer(self.gid));
        if ids.0 > 1 {
            self.set_ids(ids).context(format_args!("cannot become user {}", self.uid))?;
        }
        if (uid, gid) == (self.uid, self.gid) {
            return Ok(());
        }
        let nest = || {
            if let Some(main) = main {
                return Ok(thread::move_into_thread_name_spaces(main.as_fd(), ThreadNameSpaceType::USER)?);
            }
            sys::unshare(UnshareFlags::NEWUSER)?;
            // Otherwise its own files in /proc are not its to write.
            set_dumpable_behavior(DumpableBehavior::Dumpable)?;
            fs::write("/proc/self/setgroups", "deny")?;
            fs::write("/proc/self/uid_map", format!("{} {uid} 1", self.uid))?;
            fs::write("/proc/self/gid_map", format!("{} {gid} 1", self.gid))?;
            io::Result::Ok(set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
        };
        nest().context(format_args!("cannot enter a user namespace for user {}", self.uid))
    }

    fn set_ids(&self, ids: IdRange) -> rustix::io::Result<()> {
        let (uid, gid) = (Uid::from_raw(ids.outer(self.uid)), Gid::from_raw(ids.outer(self.gid)));
        thread::set_keep_capabilities(true)?;
        thread::set_thread_groups(&Vec::from_iter(self.groups.iter().map(|id| Gid::from_raw(ids.outer(*id)))))?;
        thread::set_thread_res_gid(gid, gid, gid)?;
        thread::set_thread_res_uid(uid, uid, uid)?;
        let held = thread::capabilities(None)?;
        thread::set_capabilities(None, CapabilitySets { effective: held.permitted, ..held })
    }
}

/// A line of `/etc/passwd` or `/etc/group`.
struct Entry<'a> {
    name: &'a str,
    id: u32,
    /// The fields after the id. There is at least one.
    rest: Vec<&'a str>,
}

fn entries(file: &str) -> impl Iterator<Item = Entry<'_>> {
    file.lines().filter_map(|line| match &Vec::from_iter(line.trim().split(':'))[..] {
        [name, _, id, rest @ ..] if !rest.is_empty() => Some(Entry { name, id: id.parse().ok()?, rest: rest.to_vec() }),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(of_image: &str, user: User) -> String {
        let passwd = "root:x:0:0::/root:/bin/sh\nbroken\nweb:x:101:102::/var/www:/bin/sh\n";
        let group = "root:x:0:\nweb:x:102:\nlogs:x:4:other,web\n";
        let found = Account::resolve(&User { of_image: of_image.into(), ..user }, passwd, group);
        found.map_or_else(|why| why, |it| format!("{}:{} {:?} {}", it.uid, it.gid, it.groups, it.home))
    }

    #[test]
    fn takes_what_the_pod_leaves_open_from_the_image() {
        let none = User::default;
        assert_eq!(resolve("", none()), "0:0 [0] /root");
        assert_eq!(resolve("web", none()), "101:102 [4, 102] /var/www");
        assert_eq!(resolve("101:root", none()), "101:0 [0, 4] /var/www");
        assert_eq!(resolve("7", none()), "7:0 [0] /");
        assert_eq!(resolve("nope:9", User { uid: Some(101), ..none() }), "101:102 [4, 102] /var/www");
        let strict = User { gid: Some(5), groups: vec![6], strict_groups: true, ..none() };
        assert_eq!(resolve("web", strict), "101:5 [5, 6] /var/www");
        assert_eq!(resolve("nope", none()), "the image's /etc/passwd has no user \"nope\"");
        assert_eq!(resolve("web:nope", none()), "the image's /etc/group has no group \"nope\"");
    }

    #[test]
    fn non_root_needs_a_number_other_than_zero() {
        let non_root = |uid| User { uid, non_root: true, ..User::default() };
        assert!(resolve("", non_root(None)).ends_with("image will run as root"));
        assert!(resolve("web", non_root(None)).contains("non-numeric user (web)"));
        assert!(resolve("7", non_root(Some(0))).ends_with("breaks non-root policy"));
        assert_eq!(resolve("", non_root(Some(7))), "7:0 [0] /");
    }
}
