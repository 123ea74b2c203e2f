//! The API, as clients rely on it. `tests/parity` compares many more of its answers with upstream's.

mod access;
mod claims;
mod deletion;
mod discovery;
mod encodings;
mod kinds;
mod lists;
mod metrics;
mod server;
mod users;
mod warnings;
mod watches;
mod writes;
