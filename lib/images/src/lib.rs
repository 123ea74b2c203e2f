//! Pulls, loads, stores and unpacks container images.
//!
//! This crate is a part of `kicksled`, and its interface is not stable.
