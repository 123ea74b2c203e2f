//! What the fuzz targets share: the inputs that they start from, a way to change objects, and a cluster to put them in.

mod cluster;
pub mod edits;
pub mod seeds;

pub use cluster::Cluster;
