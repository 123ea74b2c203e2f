//! The connections that are open, and which are closed when there is no room for another.
//!
//! Any program on the machine can connect. A connection that has shown no credentials is closed when another needs
//! its place, or when there are so many of them that the store and the proxy could run short of descriptors.

use std::collections::HashMap;
use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rustix::process::{Resource, getrlimit};
use tokio::task::{AbortHandle, Id, JoinSet};
use tokio::time::{Instant, timeout_at};

use super::certificates::PeerCertificate;

const MAX_CONNECTIONS: usize = 8192;

/// Time enough for a real client to finish its handshake and send a request.
const AUTHENTICATION_GRACE: Duration = Duration::from_secs(1);

pub(super) type ConnectionResult = Result<(), Box<dyn Error + Send + Sync>>;

/// What is known of the other end of a connection.
#[derive(Default)]
pub(super) struct Peer {
    pub(super) certificate: OnceLock<PeerCertificate>,
    pub(super) has_sent_request: AtomicBool,
    pub(super) is_authenticated: AtomicBool,
}

pub(super) struct Connections {
    tasks: JoinSet<ConnectionResult>,
    open: HashMap<Id, Connection>,
    limit: usize,
    max_unauthenticated: usize,
    /// When to count the unauthenticated connections, if there may be too many.
    next_count: Option<Instant>,
}

struct Connection {
    peer: Arc<Peer>,
    opened: Instant,
    task: AbortHandle,
}

impl Connections {
    pub(super) fn new() -> Self {
        // The store and the proxy need descriptors too.
        let share = getrlimit(Resource::Nofile).current.and_then(|all| usize::try_from(all - all / 4).ok());
        let limit = share.map_or(MAX_CONNECTIONS, |share| share.min(MAX_CONNECTIONS));
        Self { tasks: JoinSet::new(), open: HashMap::new(), limit, max_unauthenticated: limit / 6, next_count: None }
    }

    /// Fails if there is no room for it.
    pub(super) fn admit<F>(&mut self, serve_connection: impl FnOnce(Arc<Peer>) -> F) -> Result<(), String>
    where
        F: Future<Output = ConnectionResult> + Send + 'static,
    {
        if self.open.len() >= self.limit {
            self.close_unauthenticated();
        }
        if self.open.len() >= self.limit {
            return Err(format!("the limit of {} connections is reached", self.limit));
        }
        let peer = Arc::new(Peer::default());
        let task = self.tasks.spawn(serve_connection(peer.clone()));
        self.open.insert(task.id(), Connection { peer, opened: Instant::now(), task });
        if self.open.len() > self.max_unauthenticated {
            self.next_count.get_or_insert_with(|| Instant::now() + AUTHENTICATION_GRACE);
        }
        Ok(())
    }

    pub(super) fn close_unauthenticated(&mut self) {
        let now = Instant::now();
        let closed = self.open.extract_if(|_, Connection { peer, opened, .. }| {
            !peer.is_authenticated.load(Ordering::Relaxed) && now - *opened >= AUTHENTICATION_GRACE
        });
        closed.for_each(|(_, connection)| connection.task.abort());
    }

    fn limit_unauthenticated(&mut self) {
        let unauthenticated = self.open.values().filter(|it| !it.peer.is_authenticated.load(Ordering::Relaxed));
        self.next_count = None;
        if unauthenticated.count() > self.max_unauthenticated {
            self.close_unauthenticated();
            // Those that are still within their grace period may be too many as well.
            self.next_count = Some(Instant::now() + AUTHENTICATION_GRACE);
        }
    }

    /// Waits for one to end. `None` if none is open.
    pub(super) async fn reap(&mut self) -> Option<()> {
        let ended = loop {
            let Some(due) = self.next_count else { break self.tasks.join_next_with_id().await? };
            match timeout_at(due, self.tasks.join_next_with_id()).await {
                Ok(ended) => break ended?,
                Err(_) => self.limit_unauthenticated(),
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
