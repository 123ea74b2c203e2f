//! Runs containers without root.
//!
//! This crate is a part of `kicksled`, and its interface is not stable.
