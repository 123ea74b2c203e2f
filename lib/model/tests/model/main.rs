//! Tests of the model, through its public interface.

// Without this, clippy takes only the `#[test]` functions for tests, and not the functions that they call.
#![cfg(test)]

mod conform;
mod fields;
mod fixtures;
mod format;
mod json;
mod jsonpath;
mod manifest;
mod names;
mod openapi;
mod patch;
mod pattern;
mod protobuf;
mod quantity;
mod schedule;
mod schema;
mod selector;
mod trees;
mod yaml;
