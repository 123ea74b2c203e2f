//! How long controller-runtime's `envtest.Environment.Start` takes, on kicksled's links and on upstream's binaries.
//!
//! It polls each of its two programs every 100 ms, and the first look always comes too early, so the floor is 200 ms.

use std::io;
use std::process::Command;

use crate::contender::{Running, number, output_of};
use crate::report::{Judged, Measurement};

pub(crate) const MEASUREMENT: Measurement = Measurement {
    name: "envtest's Start (ms)",
    take,
    target: "median ratio at least 10",
    judged: Judged::Ratio,
    meets_target: |ratio| ratio.median >= 10.0,
};

/// `bench/run` has built `tests/envtest/start` under this name.
fn take(running: &Running) -> io::Result<f64> {
    let seconds: f64 = number(&output_of(Command::new("envtest-start").env("KUBEBUILDER_ASSETS", &running.assets))?)?;
    Ok(seconds * 1000.0)
}
