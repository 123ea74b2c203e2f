//! Kubernetes' dialect of the Common Expression Language, as custom resources' [`Rules`] and the [`Expression`]s
//! of admission policies and webhooks use it.
//!
//! An expression comes from a client and runs inside the API server, so it is refused early and runs on a meter:
//!
//! | Step | Module | Refuses |
//! |---|---|---|
//! | parse | `syntax` | what is no CEL, or nests too deep |
//! | check | `check` | fields that the schema (`shape`) lacks, and calls that the `library` lacks |
//! | estimate | `estimate`, `cost` | what could cost too much on the largest object that the schema allows |
//! | run | `program` | what does cost too much |
//!
//! The `cel` crate parses. Its evaluator is not used: it counts no cost and cannot be stopped, it has no type checker,
//! and its timestamps and regular expressions would bring a second time zone database and a second regex engine.
//!
//! This crate is a part of `kicksled`, and its interface is not stable.

mod check;
mod cost;
mod estimate;
mod library;
mod meter;
mod policy;
mod program;
mod rules;
mod shape;
mod syntax;
mod types;
mod value;

pub use policy::{Compiler, Evaluation, Expression, Facts, Failure, Purpose, is_identifier};
pub use rules::Rules;
