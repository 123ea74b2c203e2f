//! The connections that are open, and who must go when there is no room for another.
//!
//! Any program on the machine can connect. Until it has shown credentials it is a *stranger*, and keeps its place only
//! while nobody else needs one.

use std::collections::HashMap;
use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rustix::process::{Resource, getrlimit};
use tokio::task::{AbortHandle, Id, JoinSet};
use tokio::time::Instant;

use super::certificates::Shown;

const MAX_CONNECTIONS: usize = 8192;

/// Time enough for a real client to shake hands and ask.
const STRANGERS_GRACE: Duration = Duration::from_secs(1);

pub(super) type Ending = Result<(), Box<dyn Error + Send + Sync>>;

/// What is known of the other end of a connection.
#[derive(Default)]
pub(super) struct Peer {
    pub(super) certificate: OnceLock<Shown>,
    pub(super) has_asked: AtomicBool,
    pub(super) has_shown_credentials: AtomicBool,
}

pub(super) struct Connections {
    tasks: JoinSet<Ending>,
    open: HashMap<Id, Connection>,
    limit: usize,
}

struct Connection {
    peer: Arc<Peer>,
    opened: Instant,
    task: AbortHandle,
}

/// There is no room for another connection.
#[derive(Debug, thiserror::Error)]
#[error("the limit of {0} connections is reached")]
pub(super) struct Full(usize);

impl Connections {
    pub(super) fn new() -> Self {
        // The store and the proxy need descriptors too.
        let share = getrlimit(Resource::Nofile).current.and_then(|all| usize::try_from(all - all / 4).ok());
        let limit = share.map_or(MAX_CONNECTIONS, |share| share.min(MAX_CONNECTIONS));
        Self { tasks: JoinSet::new(), open: HashMap::new(), limit }
    }

    pub(super) fn admit<F>(&mut self, converse: impl FnOnce(Arc<Peer>) -> F) -> Result<(), Full>
    where
        F: Future<Output = Ending> + Send + 'static,
    {
        if self.open.len() >= self.limit {
            self.dismiss_strangers();
        }
        if self.open.len() >= self.limit {
            return Err(Full(self.limit));
        }
        let peer = Arc::new(Peer::default());
        let task = self.tasks.spawn(converse(peer.clone()));
        self.open.insert(task.id(), Connection { peer, opened: Instant::now(), task });
        Ok(())
    }

    pub(super) fn dismiss_strangers(&mut self) {
        let now = Instant::now();
        let dismissed = self.open.extract_if(|_, Connection { peer, opened, .. }| {
            !peer.has_shown_credentials.load(Ordering::Relaxed) && now - *opened >= STRANGERS_GRACE
        });
        dismissed.for_each(|(_, connection)| connection.task.abort());
    }

    /// Waits for one to end. `None` if none is open.
    pub(super) async fn reap(&mut self) -> Option<()> {
        let ended = self.tasks.join_next_with_id().await?;
        self.open.remove(&ended.as_ref().map_or_else(|error| error.id(), |(id, _)| *id));
        match ended {
            Ok((_, Ok(()))) => {}
            Ok((_, Err(error))) => tracing::debug!("an API connection ended: {error}"),
            Err(error) if error.is_cancelled() => {
                tracing::debug!("an API connection without credentials had to make room")
            }
            Err(panic) => tracing::error!("an API connection failed: {panic}"),
        }
        Some(())
    }

    pub(super) async fn close(mut self) {
        self.tasks.shutdown().await;
    }
}
