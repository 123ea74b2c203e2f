//! The standard streams of a container's own process. What it writes goes to its log, and to the clients that have
//! attached to it.

use std::io::{self, Cursor};
use std::mem::take;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};

use kicksled_model::api::Container;
use kicksled_store::lock;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::net::unix::pipe;
use tokio_util::sync::CancellationToken;

use super::process::Pipes;
use crate::logs::Log;

const CHUNK_BYTES: usize = 16 << 10;
/// How much of each stream is kept for the first client.
const MAX_EARLY_BYTES: usize = 256 << 10;

pub(crate) struct Console {
    input: Mutex<Option<OwnedFd>>,
    /// Whether the input ends with the first client's, as `stdinOnce` asks. A terminal's cannot end.
    pub closes_input: bool,
    pub terminal: Option<OwnedFd>,
    /// Its output, and its errors.
    outputs: [Mutex<Output>; 2],
    /// Cancelled when the process has ended, and so the container's others must.
    pub ended: CancellationToken,
}

#[derive(Default)]
struct Output {
    /// Until a client attaches to a container that takes input: what it has written so far, such as a prompt.
    early: Option<Vec<u8>>,
    clients: Vec<DuplexStream>,
    is_closed: bool,
}

impl Console {
    /// The future copies the process's output, until that ends.
    pub(super) fn new(container: &Container, pipes: Pipes, log: Log) -> (Arc<Self>, impl Future<Output = ()> + use<>) {
        let Pipes { stdin, stdout, stderr, terminal } = pipes;
        let input = stdin.filter(|_| container.stdin);
        let output = || Mutex::new(Output { early: input.is_some().then(Vec::new), ..Output::default() });
        let console = Arc::new(Self {
            outputs: [output(), output()],
            input: Mutex::new(input),
            closes_input: container.stdin_once && terminal.is_none(),
            terminal,
            ended: CancellationToken::new(),
        });
        let (shared, by_line) = (console.clone(), stderr.is_some());
        let copying = async move {
            let [output, errors] = &shared.outputs;
            tokio::join!(biased; copy(Some(stdout), output, &log, by_line), copy(stderr, errors, &log, by_line));
        };
        (console, copying)
    }

    pub(crate) fn awaits_first_client(&self) -> bool {
        lock(&self.outputs[0]).early.is_some()
    }

    /// Where a client may write. `None` if the container takes no input, or no more.
    pub(crate) fn input(&self) -> io::Result<Option<OwnedFd>> {
        let mut input = lock(&self.input);
        if self.closes_input { Ok(input.take()) } else { input.as_ref().map(OwnedFd::try_clone).transpose() }
    }

    /// What the process writes from now on. As upstream, a client that does not read it holds the process up.
    pub(crate) fn outputs(&self) -> [impl AsyncRead + Unpin + use<>; 2] {
        self.outputs.each_ref().map(|output| {
            let ((writer, reader), mut output) = (duplex(CHUNK_BYTES), lock(output));
            if !output.is_closed {
                output.clients.push(writer);
            }
            Cursor::new(output.early.take().unwrap_or_default()).chain(reader)
        })
    }
}

/// Two streams that share a log are written to it `by_line`, so that neither breaks into a line of the other.
async fn copy(stream: Option<pipe::Receiver>, output: &Mutex<Output>, log: &Log, by_line: bool) {
    let mut line = Vec::new();
    while let Some(chunk) = read(stream.as_ref()).await {
        line.extend(&chunk);
        let may_wait = by_line && line.len() < 2 * CHUNK_BYTES;
        let last_break = line.iter().rposition(|byte| *byte == b'\n');
        let length = last_break.filter(|_| by_line).map_or(if may_wait { 0 } else { line.len() }, |at| at + 1);
        let rest = line.split_off(length);
        log.write(&std::mem::replace(&mut line, rest));

        let clients = lock(output).take_clients(&chunk);
        for mut client in clients {
            if client.write_all(&chunk).await.is_ok() {
                lock(output).clients.push(client);
            }
        }
    }
    log.write(&line);
    let mut output = lock(output);
    (output.clients, output.is_closed) = (Vec::new(), true);
}

/// It has a buffer only while there is something to read, since most containers are silent most of the time.
async fn read(stream: Option<&pipe::Receiver>) -> Option<Vec<u8>> {
    let stream = stream?;
    loop {
        // A container that never stops writing must not keep the thread to itself.
        tokio::task::consume_budget().await;
        stream.readable().await.ok()?;
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        match stream.try_read_buf(&mut chunk) {
            Ok(1..) => return Some(chunk),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            // A terminal ends with an error.
            _ => return None,
        }
    }
}

impl Output {
    /// Those that are to be sent this chunk. If none has come yet, it is kept for the first.
    fn take_clients(&mut self, chunk: &[u8]) -> Vec<DuplexStream> {
        if let Some(early) = &mut self.early {
            early.extend(chunk);
            early.drain(..early.len().saturating_sub(MAX_EARLY_BYTES));
        }
        take(&mut self.clients)
    }
}
