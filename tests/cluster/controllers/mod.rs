//! What the controllers make of what users write.

mod containers;
mod endpoints;
mod event_expiry;
mod event_messages;
mod garbage;
mod ingress;
mod inputs;
mod kubelet;
mod kubernetes_service;
mod mirroring;
mod namespaces;
mod node;
mod quotas;
mod runner;
mod scheduling;
mod service_ranges;
mod simulated;
mod slices;
mod stepped;
mod switches;
mod workloads;
