//! The whole product, as its users meet it: a cluster in this process, a real client, and real sockets.
//!
//! Each test has a cluster of its own, so all run in parallel. None sleeps: after a write it waits on the settle
//! barrier, and what it then sees must be right at the first look.

#![cfg(test)]

mod access;
mod admission;
mod api;
mod controllers;
mod extension;
mod harness;
mod incidents;
mod limits;
mod restart;
mod streams;
mod testing;
mod traffic;
