//! From a new connection to a backend that takes it.
//!
//! A proxy in the kernel commits to a backend with the first packet. This one has sent the client nothing yet, so
//! where a backend refuses, another can be tried unnoticed.

use std::net::IpAddr;
use std::sync::Arc;

use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use super::balancer::{Balancer, connect_timeout};
use super::{Traffic, health, relay};
use crate::dialer::Connection;
use crate::{Forwarding, Target, accept};

pub(crate) async fn serve(socket: TcpListener, balancer: Arc<Balancer>, traffic: Arc<Traffic>) {
    loop {
        let (client, from) = accept::next(&socket, &balancer.listener, traffic.dialer.budget).await;
        traffic.spawn(serve_client(client, from, balancer.clone(), traffic.clone()));
    }
}

pub(crate) async fn serve_client(client: TcpStream, from: IpAddr, balancer: Arc<Balancer>, traffic: Arc<Traffic>) {
    let route = balancer.route();
    let backend = match &route.target {
        Target::Forward(forwarding) => connect(&traffic.for_client(forwarding, from), from, &balancer, &traffic).await,
        // Boxed, so that the other connections do not each set aside room for an HTTP server.
        Target::HealthCheck { local_endpoints } => {
            return Box::pin(health::answer(client, &route.service, *local_endpoints)).await;
        }
    };
    // A connection may last for days, and should not keep an old list of backends alive.
    drop(route);
    match backend {
        Some(backend) => relay::relay(client, backend, &traffic.pipes).await,
        None => relay::reset(client),
    }
}

async fn connect(
    forwarding: &Forwarding,
    client: IpAddr,
    balancer: &Balancer,
    traffic: &Traffic,
) -> Option<Connection> {
    for (failures, backend) in traffic.sticky.order(forwarding, client, || balancer.take_turn(client)).enumerate() {
        let untried = forwarding.backends.len() - failures;
        let attempt = timeout(connect_timeout(untried), traffic.dialer.connect_within_budget(backend, client)).await;
        match attempt.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok(connection) => {
                if failures > 0 {
                    traffic.sticky.move_to(backend, forwarding, client);
                }
                return Some(connection);
            }
            Err(error) => {
                tracing::debug!("{} cannot connect to its backend {backend}: {error}", balancer.listener);
                balancer.take_turn(client);
            }
        }
    }
    None
}
