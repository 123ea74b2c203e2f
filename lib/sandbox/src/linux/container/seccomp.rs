//! The default seccomp filter. It refuses the parts of the kernel that Docker's and containerd's defaults refuse.
//!
//! A filter is a small program that the kernel runs at each system call. Ours is a list of rules, of which the first
//! that matches decides. The crate `seccompiler` cannot build it: that has one action for a whole filter, cannot notify
//! a listener or compare a call's number with a bound, and kills a 32-bit program rather than return an error.

use std::io;

use libc::*;
use rustix::thread::CapabilitySet;

/// The kernel's number for this processor's own calls, as opposed to those of its 32-bit mode.
const ARCHITECTURE: Option<u32> = match std::env::consts::ARCH.as_bytes() {
    b"x86_64" => Some(0xc000_003e),
    b"aarch64" => Some(0xc000_00b7),
    _ => None,
};

/// The last call that these lists were checked against. Programs do without a later one, as on an older kernel.
const LAST_KNOWN_CALL: u32 = 466;

/// `SYS_kexec_file_load` is not here, since not every C library names it, and it needs the machine's root anyway.
const REFUSED: &[c_long] = &[
    SYS_acct,
    SYS_add_key,
    SYS_clock_settime,
    SYS_delete_module,
    SYS_finit_module,
    SYS_init_module,
    SYS_io_uring_enter,
    SYS_io_uring_register,
    SYS_io_uring_setup,
    SYS_kexec_load,
    SYS_keyctl,
    SYS_migrate_pages,
    SYS_move_pages,
    SYS_open_by_handle_at,
    SYS_pivot_root,
    SYS_reboot,
    SYS_request_key,
    SYS_settimeofday,
    SYS_swapoff,
    SYS_swapon,
    SYS_syslog,
    SYS_userfaultfd,
];

const FOR_ADMINISTRATORS: &[c_long] = &[
    SYS_bpf,
    SYS_fanotify_init,
    SYS_fsconfig,
    SYS_fsmount,
    SYS_fsopen,
    SYS_fspick,
    SYS_mount,
    SYS_mount_setattr,
    SYS_move_mount,
    SYS_open_tree,
    SYS_perf_event_open,
    SYS_quotactl,
    SYS_setdomainname,
    SYS_sethostname,
    SYS_setns,
    SYS_umount2,
    SYS_unshare,
];

const NEW_NAMESPACES: c_int =
    CLONE_NEWCGROUP | CLONE_NEWIPC | CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWUSER | CLONE_NEWUTS;

// Where the filter finds the facts of a call.
const NUMBER: u32 = 0;
const CALLER_ARCHITECTURE: u32 = 4;
const FIRST_ARGUMENT: u32 = 16;

/// The action that skips a call, and has it fail with an error, or succeed with 0.
pub(super) fn returning(error: c_int) -> u32 {
    SECCOMP_RET_ERRNO | error as u32
}

fn load(offset: u32) -> sock_filter {
    sock_filter { code: (BPF_LD | BPF_W | BPF_ABS) as u16, jt: 0, jf: 0, k: offset }
}

/// Skips the first number of steps if the comparison holds, and otherwise the second.
fn skip(comparison: u32, value: u32, if_so: u8, if_not: u8) -> sock_filter {
    sock_filter { code: (BPF_JMP | comparison | BPF_K) as u16, jt: if_so, jf: if_not, k: value }
}

fn decide(action: u32) -> sock_filter {
    sock_filter { code: (BPF_RET | BPF_K) as u16, jt: 0, jf: 0, k: action }
}

pub(super) struct Filter(Vec<sock_filter>);

impl Filter {
    /// `foreign` is the action for calls of another architecture, which have other numbers.
    pub(super) fn new(foreign: u32) -> io::Result<Self> {
        let own = ARCHITECTURE.ok_or_else(|| io::Error::other("containers need an x86-64 or ARM64 processor"))?;
        Ok(Self(vec![load(CALLER_ARCHITECTURE), skip(BPF_JEQ, own, 1, 0), decide(foreign), load(NUMBER)]))
    }

    pub(super) fn on(&mut self, calls: &[c_long], action: u32) {
        self.0.extend(calls.iter().flat_map(|call| [skip(BPF_JEQ, *call as u32, 0, 1), decide(action)]));
    }

    fn on_first_argument(&mut self, call: c_long, comparison: u32, value: c_int, action: u32) {
        let test = skip(comparison, value as u32, 0, 1);
        self.0.extend([skip(BPF_JEQ, call as u32, 0, 4), load(FIRST_ARGUMENT), test, decide(action), load(NUMBER)]);
    }

    pub(super) fn allow_the_rest(mut self) -> Vec<sock_filter> {
        self.0.push(decide(SECCOMP_RET_ALLOW));
        self.0
    }
}

pub(super) fn default_filter(capabilities: CapabilitySet) -> io::Result<Vec<sock_filter>> {
    let (refuse, unknown) = (returning(EPERM), returning(ENOSYS));
    let mut filter = Filter::new(unknown)?;
    filter.0.extend([skip(BPF_JGT, LAST_KNOWN_CALL, 0, 1), decide(unknown)]);
    filter.on(REFUSED, refuse);
    // Neither belongs to a network namespace. The first would reach a virtual machine's host.
    filter.on_first_argument(SYS_socket, BPF_JEQ, AF_VSOCK, refuse);
    filter.on_first_argument(SYS_socket, BPF_JEQ, AF_ALG, refuse);
    if !capabilities.contains(CapabilitySet::SYS_ADMIN) {
        filter.on(FOR_ADMINISTRATORS, refuse);
        filter.on_first_argument(SYS_clone, BPF_JSET, NEW_NAMESPACES, refuse);
        // Its flags are in memory, where a filter cannot look. C libraries then use `clone`.
        filter.on(&[SYS_clone3], unknown);
    }
    Ok(filter.allow_the_rest())
}
