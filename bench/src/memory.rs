//! The resident memory of an idle cluster, summed over its processes. The pages of its own code count too.

use std::io;
use std::path::Path;

use crate::contender::{Running, Status};
use crate::report::{Judged, Measurement};

pub(crate) const MEASUREMENT: Measurement = Measurement {
    name: "Idle resident memory (MiB)",
    take: resident_mebibytes,
    target: "always below 16",
    judged: Judged::Figure,
    meets_target: |spread| spread.most < 16.0,
};

fn resident_mebibytes(running: &Running) -> io::Result<f64> {
    let kibibytes = |pid: &u32| Status::read(&Path::new("/proc").join(pid.to_string()))?.number("VmRSS");
    Ok(running.pids.iter().map(kibibytes).sum::<io::Result<u64>>()? as f64 / 1024.0)
}
