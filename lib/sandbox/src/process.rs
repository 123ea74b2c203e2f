//! The server's handle on one process: a container's main one, or one that was started beside it.

use std::sync::Arc;

use rustix::process::Signal;
use tokio::sync::OnceCell;

use crate::protocol::{Channel, ProcessId, Program, Request};
use crate::{Error, Exit, Identity, NodeProcess, Stdio, Streams};

/// Dropping the last clone kills the process.
#[derive(Clone, Debug)]
pub struct Process {
    shared: Arc<Shared>,
    pub identity: Identity,
}

#[derive(Debug)]
struct Shared {
    node: NodeProcess,
    id: ProcessId,
    channel: Channel,
    exit: OnceCell<Exit>,
}

impl Process {
    pub(crate) fn new(node: NodeProcess, id: ProcessId, channel: Channel) -> Self {
        Self { shared: Arc::new(Shared { node, id, channel, exit: OnceCell::new() }), identity: Identity::default() }
    }

    /// It may be cancelled, and called again. If the node process ends, this process counts as killed.
    pub async fn wait(&self) -> Exit {
        let killed = |why: Error| Exit { code: 137, oom_killed: false, message: why.to_string() };
        let receive = async || self.shared.channel.answer().await.map_or_else(killed, |(exit, _)| exit);
        self.shared.exit.get_or_init(receive).await.clone()
    }

    /// It does nothing once the process has ended.
    pub fn signal(&self, number: i32) {
        self.shared.node.send(Request::Signal(self.shared.id, number), Vec::new());
    }

    /// Runs another command in this container, with the same user, environment, folder and restrictions.
    pub async fn exec(&self, command: Vec<String>, stdio: Stdio) -> Result<(Process, Streams), Error> {
        self.shared.node.run(Program::Exec { container: self.shared.id, command, stdio }, stdio).await
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if !self.exit.initialized() {
            self.node.send(Request::Signal(self.id, Signal::KILL.as_raw()), Vec::new());
        }
    }
}

/// Linux's signals, from 1.
const SIGNALS: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP \
                       TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";

/// Reads an image's stop signal, such as `SIGQUIT`, `quit`, `3` or `SIGRTMIN+3`.
pub fn signal_number(name: &str) -> Option<i32> {
    let name = name.to_ascii_uppercase();
    let name = name.strip_prefix("SIG").unwrap_or(&name);
    let real_time = |prefix, base: i32| match name.strip_prefix(prefix)? {
        "" => Some(base),
        offset => base.checked_add(offset.parse().ok()?),
    };
    let named = SIGNALS.split(' ').zip(1..).find_map(|(known, number)| (known == name).then_some(number));
    let number = named.or(name.parse().ok()).or(real_time("RTMIN", 34)).or(real_time("RTMAX", 64));
    number.filter(|number| (1..=64).contains(number))
}

#[cfg(test)]
mod tests {
    #[test]
    fn reads_signals_by_name_and_number() {
        let found = ["SIGQUIT", "winch", "SYS", "15", "SIGRTMIN+3", "RTMAX", "0", "SIGNOPE"].map(super::signal_number);
        assert_eq!(found, [Some(3), Some(28), Some(31), Some(15), Some(37), Some(64), None, None]);
    }
}
