//! The columns that workloads share.

use serde_json::Value;

use crate::cursor::Cursor;
use crate::kinds::table::{Column, of_containers, selector};

pub(super) const CONTAINERS: Column =
    Column::new("Containers", |workload, _| of_containers(workload.at("spec"), "name")).wide();
pub(super) const IMAGES: Column =
    Column::new("Images", |workload, _| of_containers(workload.at("spec"), "image")).wide();
pub(super) const SELECTOR: Column =
    Column::new("Selector", |workload, _| selector(workload.at("spec").at("selector"))).wide();
pub(super) const READY: Column = Column::new("Ready", |workload, _| {
    format!("{}/{}", reported(workload, "readyReplicas"), workload.at("spec").at("replicas").int()).into()
});

/// A count in the status.
pub(super) fn reported(workload: Cursor, field: &'static str) -> Value {
    workload.at("status").at(field).int().into()
}
