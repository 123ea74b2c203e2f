//! The proxy over a real store, with real sockets. Tests wait on the settle barrier, and never on a sleep.

// Clippy excuses `unwrap` inside a test, but not in the functions that tests share.
#![allow(clippy::unwrap_used)]

mod affinity;
mod cluster;
mod descriptors;
mod dns;
mod dns_wire;
mod gateway;
mod gateway_bodies;
mod gateway_proxying;
mod http;
mod ingress;
mod listeners;
mod manifests;
mod pods;
mod policy;
mod routes;
mod table;
mod tcp;
mod topology;
mod udp;
mod wire;
