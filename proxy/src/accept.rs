//! Taking connections from a listener, without spinning when the process is out of file descriptors.

use std::fmt::Display;
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::os::fd::AsFd;
use std::task::Poll;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::descriptors::{Budget, Purpose, RETRY_INTERVAL, yield_if_short};

/// The next client and its address. While descriptors are short, clients wait in the kernel's queue. `name` is the
/// listener's, for the log.
pub(crate) async fn next(socket: &TcpListener, name: impl Display, budget: Budget) -> (TcpStream, IpAddr) {
    yield_if_short().await;
    let mut is_failing = false;
    loop {
        let attempt = poll_fn(|context| match budget.may_accept(socket) {
            true => socket.poll_accept(context).map(Some),
            false => Poll::Ready(None),
        });
        let Some(accepted) = attempt.await else {
            sleep(RETRY_INTERVAL).await;
            continue;
        };
        let accepted = match accepted {
            Ok((client, from)) if budget.allows(&client, Purpose::Backend) => return (client, from.ip()),
            Ok((client, from)) => Box::pin(renumber(client, budget)).await.map(|client| (client, from.ip())),
            Err(error) => Err(error),
        };
        match accepted {
            Ok(accepted) => return accepted,
            // That client has already given up.
            Err(error) if matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset) => {}
            // Descriptors or memory have run out. The client stays in the queue, so asking again at once would spin.
            Err(error) => {
                if !std::mem::replace(&mut is_failing, true) {
                    tracing::warn!("clients of {name} must wait, since none can be accepted: {error}");
                }
                sleep(RETRY_INTERVAL).await;
            }
        }
    }
}

/// The descriptors ran short just before this client was accepted. It and its listener wait for a lower one.
async fn renumber(client: TcpStream, budget: Budget) -> io::Result<TcpStream> {
    loop {
        match client.as_fd().try_clone_to_owned().and_then(|copy| budget.admit(copy, Purpose::Backend)) {
            Ok(copy) => return TcpStream::from_std(copy.into()),
            Err(_) => sleep(RETRY_INTERVAL).await,
        }
    }
}

/// Serves each client in a task of its own. Beyond `max` at once, the others wait in the kernel's queue. Dropping the
/// future ends every task.
pub async fn each<F>(socket: TcpListener, name: &str, max: usize, serve_client: impl Fn(TcpStream, IpAddr) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    let (mut tasks, budget) = (JoinSet::new(), Budget::new());
    loop {
        tokio::select! {
            (client, from) = next(&socket, name, budget), if tasks.len() < max.max(1) => {
                if let Err(error) = client.set_nodelay(true) {
                    tracing::debug!("{name} may be slow to answer {from}: {error}");
                }
                tasks.spawn(serve_client(client, from));
            }
            Some(ended) = tasks.join_next() => {
                if let Err(error) = ended {
                    tracing::error!("a connection to {name} has failed: {error}");
                }
            }
        }
    }
}
