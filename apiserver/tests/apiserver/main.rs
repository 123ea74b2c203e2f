//! Tests of the registry, through its public interface.

// Without this, clippy takes only the `#[test]` functions for tests, and not the functions that they call.
#![cfg(test)]

mod admission;
mod deletion;
mod imports;
mod paging;
mod stored_earlier;
