//! The controllers that have a part in who may do what. The deciding itself is the API server's.

mod aggregation;
mod csr_signing;

pub(crate) use aggregation::RoleAggregation;
pub use csr_signing::Signer;
pub(crate) use csr_signing::{CsrSigning, FixedSigner};
