//! What a Pod is given of its cluster: variables, the files of projected volumes, and tokens. Processes and containers
//! get the same.

pub(crate) mod environment;
pub(crate) mod projection;
pub(crate) mod sources;
mod token;
