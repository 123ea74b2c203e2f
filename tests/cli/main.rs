//! The `kicksled` binary, as its user runs it.
//!
//! Each test has a [machine](machine::Machine) of its own, and waits only on the binary's output, on its exit, or on
//! the settle barrier.

#![cfg(test)] // Lets the harness `unwrap`, as the tests may.

mod access;
mod api;
mod crashes;
mod damage;
mod dashboard;
mod delete;
mod demo;
mod descriptors;
mod envtest;
mod export;
mod format;
mod full_disk;
mod help;
mod history;
mod image;
mod kubeconfig;
mod lessons;
mod machine;
mod manifests;
mod memory;
mod processes;
mod reaching;
mod refusals;
mod run;
mod saved;
mod soak;
mod stepping;
mod syncing;
mod testing;
mod up;
mod webhooks;
