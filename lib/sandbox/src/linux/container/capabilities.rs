//! A container's capabilities. All of them hold only within the node process's user namespace.

use std::io;

use rustix::io::Errno;
use rustix::thread::{CapabilitySet as Set, CapabilitySets, remove_capability_from_bounding_set, set_capabilities};

use crate::Security;

const DEFAULT: [&str; 14] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "NET_RAW",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];

/// As in containerd: `ALL` is added and then dropped, and after that the single names. Unknown names change nothing.
pub(super) fn of(security: &Security) -> Set {
    let named = |name: &str| {
        let name = name.to_ascii_uppercase();
        Set::from_name(name.strip_prefix("CAP_").unwrap_or(&name))
    };
    let has_all = |names: &[String]| names.iter().any(|name| name.eq_ignore_ascii_case("ALL"));
    let set_of = |names: &[String]| Set::from_iter(names.iter().filter_map(|name| named(name)));
    let base = match (has_all(&security.add_capabilities), has_all(&security.drop_capabilities)) {
        _ if security.privileged => return Set::all(),
        (_, true) => Set::empty(),
        (true, false) => Set::all(),
        (false, false) => DEFAULT.into_iter().filter_map(named).collect(),
    };
    (base | set_of(&security.add_capabilities)) - set_of(&security.drop_capabilities)
}

/// A user other than root loses even these when it runs its command, and a setuid program can regain no others.
pub(super) fn keep_only(kept: Set) -> io::Result<()> {
    for capability in (0..64).map(|bit| Set::from_bits_retain(1 << bit)).filter(|it| !kept.contains(*it)) {
        match remove_capability_from_bounding_set(capability) {
            // The kernel has no more.
            Err(Errno::INVAL) => break,
            result => result?,
        }
    }
    let kept = kept & rustix::thread::capabilities(None)?.permitted;
    Ok(set_capabilities(None, CapabilitySets { effective: kept, permitted: kept, inheritable: Set::empty() })?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adds_and_drops_in_containerds_order() {
        let of = |add: &[&str], drop: &[&str]| {
            let [add_capabilities, drop_capabilities] =
                [add, drop].map(|it| it.iter().map(|it| it.to_string()).collect());
            of(&Security { add_capabilities, drop_capabilities, ..Security::default() })
        };
        assert_eq!(of(&[], &[]).bits(), 0xa804_25fb);
        assert_eq!(of(&["net_admin", "CAP_KILL", "NOPE"], &["all"]), Set::NET_ADMIN | Set::KILL);
        assert_eq!(of(&["ALL", "CHOWN"], &["CHOWN"]), Set::all() - Set::CHOWN);
    }
}
