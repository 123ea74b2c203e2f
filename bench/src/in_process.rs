//! The time that `Cluster::builder().start()` takes in a test's own process, with every controller and the proxy.
//!
//! It is the median of some starts in a row, as in a suite. Upstream cannot do this, so its figure is its start to ready.

use std::io;
use std::time::Instant;

use kicksled::Cluster;

use crate::contender::Running;
use crate::report::{Judged, Measurement};

const STARTS: usize = 21;

pub(crate) const MEASUREMENT: Measurement = Measurement {
    name: "Start in a test's process (ms)",
    take: |running: &Running| {
        if running.kubeconfig.is_some() { take() } else { Ok(running.time_to_ready.as_secs_f64() * 1000.0) }
    },
    target: "median below 10",
    judged: Judged::Figure,
    meets_target: |spread| spread.median < 10.0,
};

fn take() -> io::Result<f64> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let start = |_| {
        let began = Instant::now();
        runtime.block_on(Cluster::builder().start()).map(|_running| began.elapsed()).map_err(io::Error::other)
    };
    let mut times = (0..STARTS).map(start).collect::<io::Result<Vec<_>>>()?;
    times.sort();
    Ok(times[STARTS / 2].as_secs_f64() * 1000.0)
}
