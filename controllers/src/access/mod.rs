//! The controllers that have a part in who may do what. The deciding itself is the API server's.

mod aggregation;
mod csr_signing;
mod policy_status;
mod signer;
mod token_secrets;

pub(crate) use aggregation::RoleAggregation;
pub(crate) use csr_signing::CsrSigning;
pub(crate) use policy_status::PolicyStatus;
pub(crate) use signer::FixedSigner;
pub use signer::Signer;
pub(crate) use token_secrets::TokenSecrets;
