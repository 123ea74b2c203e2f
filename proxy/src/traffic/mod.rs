//! Carrying traffic. [`tcp`] and [`udp`] each serve one listener, and ask its [`balancer`] for a backend. A connection's
//! bytes then go through the [`relay`]. This file has what all of one proxy's listeners share.
//!
//! A connection outlives the listener that accepted it, so its task belongs to the proxy as a whole. The tables that
//! clients can fill are here too, so that one bound holds however many Services there are.

pub(crate) mod balancer;
mod health;
mod pipes;
pub(crate) mod relay;
pub(crate) mod tcp;
pub(crate) mod udp;

use std::borrow::Cow;
use std::net::IpAddr;
use std::sync::Arc;

use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use self::balancer::{Balancer, StickyClients};
use self::pipes::Pipes;
use self::udp::Flows;
use crate::socket::Socket;
use crate::{Dialer, Forwarding, Listener, Route};

pub(crate) struct Traffic {
    pub(crate) dialer: Dialer,
    sticky: Arc<StickyClients>,
    pub(crate) flows: Flows,
    pipes: Pipes,
    tasks: TaskTracker,
    stopping: CancellationToken,
}

/// A listener that is open.
pub(crate) struct Serving {
    pub(crate) balancer: Arc<Balancer>,
    pub(crate) task: JoinHandle<()>,
}

impl Traffic {
    /// Dropping the guard stops every task.
    pub(crate) fn start(dialer: Dialer, sticky: Arc<StickyClients>) -> (Arc<Self>, DropGuard) {
        let stopping = CancellationToken::new();
        let guard = stopping.clone().drop_guard();
        let (flows, pipes) = (Flows::new(), Pipes::new(dialer.budget));
        (Arc::new(Self { dialer, sticky, flows, pipes, tasks: TaskTracker::new(), stopping }), guard)
    }

    pub(crate) fn serve(self: &Arc<Self>, socket: Socket, listener: Listener, route: Route) -> Serving {
        let balancer = Arc::new(Balancer::new(listener, route));
        let task = match socket {
            Socket::Tcp(socket) => self.spawn(tcp::serve(socket, balancer.clone(), self.clone())),
            Socket::Udp(socket) => self.spawn(udp::serve(socket, balancer.clone(), self.clone())),
        };
        Serving { balancer, task }
    }

    /// A route as it is for one client. A client is on a node if it has that node's address, or is a container there.
    fn for_client<'a>(&self, forwarding: &'a Forwarding, client: IpAddr) -> Cow<'a, Forwarding> {
        let containers = self.dialer.containers.as_ref().filter(|_| !forwarding.on_nodes.is_empty());
        let name = containers.and_then(|containers| containers.node_of(client));
        let mut on_nodes = forwarding.on_nodes.iter();
        match on_nodes.find(|(node, _)| node.address == client || name.as_deref() == Some(&node.name)) {
            Some((_, backends)) => Cow::Owned(Forwarding { backends: backends.clone(), ..forwarding.clone() }),
            None => Cow::Borrowed(forwarding),
        }
    }

    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
        // A token takes a lock whenever it is polled, so each task has its own.
        let stopping = self.stopping.child_token();
        // Unboxed, the work would take up room twice in the task: as it was handed over, and as it runs.
        let work = Box::pin(work);
        self.tasks.spawn(async move {
            stopping.run_until_cancelled(work).await;
        })
    }

    /// Stops every task, and waits until each has let go of its sockets.
    pub(crate) async fn finish(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

/// Aborting a task only asks for its end. Its sockets are closed once it has been awaited.
pub(crate) async fn stop(tasks: Vec<JoinHandle<()>>) {
    tasks.iter().for_each(JoinHandle::abort);
    for task in tasks {
        if let Err(error) = task.await
            && error.is_panic()
        {
            tracing::error!("a task of the proxy had failed: {error}");
        }
    }
}
