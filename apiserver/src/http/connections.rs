//! The connections that are open, and who must go when there is no room for another.
//!
//! Any program on the machine can connect. Until it has shown credentials it is a *stranger*, and keeps its place only
//! while nobody else needs one, and while strangers are too few to leave the store and the proxy short of descriptors.

use std::collections::HashMap;
use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rustix::process::{Resource, getrlimit};
use tokio::task::{AbortHandle, Id, JoinSet};
use tokio::time::{Instant, timeout_at};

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
    max_strangers: usize,
    /// When to count the strangers, if there may be too many.
    next_count: Option<Instant>,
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
        Self { tasks: JoinSet::new(), open: HashMap::new(), limit, max_strangers: limit / 6, next_count: None }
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
        if self.open.len() > self.max_strangers {
            self.next_count.get_or_insert_with(|| Instant::now() + STRANGERS_GRACE);
        }
        Ok(())
    }

    pub(super) fn dismiss_strangers(&mut self) {
        let now = Instant::now();
        let dismissed = self.open.extract_if(|_, Connection { peer, opened, .. }| {
            !peer.has_shown_credentials.load(Ordering::Relaxed) && now - *opened >= STRANGERS_GRACE
        });
        dismissed.for_each(|(_, connection)| connection.task.abort());
    }

    fn bound_strangers(&mut self) {
        let strangers = self.open.values().filter(|it| !it.peer.has_shown_credentials.load(Ordering::Relaxed));
        self.next_count = None;
        if strangers.count() > self.max_strangers {
            self.dismiss_strangers();
            // Those that are still within their grace may be too many as well.
            self.next_count = Some(Instant::now() + STRANGERS_GRACE);
        }
    }

    /// Waits for one to end. `None` if none is open.
    pub(super) async fn reap(&mut self) -> Option<()> {
        let ended = loop {
            let Some(due) = self.next_count else { break self.tasks.join_next_with_id().await? };
            match timeout_at(due, self.tasks.join_next_with_id()).await {
                Ok(ended) => break ended?,
                Err(_) => self.bound_strangers(),
            }
        };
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
