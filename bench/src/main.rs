//! Measures kicksled beside upstream Kubernetes. `bench/run` builds and runs it.
//!
//! A machine's speed drifts, so figures from different runs do not compare. Each round therefore starts both, one
//! after the other, taking turns to go first, and a ratio is only ever taken within a round.

mod contender;
mod envtest;
mod in_process;
mod memory;
mod report;
mod rollout;
mod startup;
mod wakeups;

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::thread::sleep;
use std::time::Duration;

use clap::{Parser, value_parser};

use crate::contender::Contender;
use crate::report::{Measurement, Pair, Row};

/// Between being ready and counting as idle.
const CALMING: Duration = Duration::from_secs(3);

/// Those of an idle cluster come first.
const MEASUREMENTS: [Measurement; 7] = [
    startup::MEASUREMENT,
    memory::MEASUREMENT,
    wakeups::MEASUREMENT,
    wakeups::WITHOUT_SLED,
    rollout::MEASUREMENT,
    envtest::MEASUREMENT,
    in_process::MEASUREMENT,
];

/// Measures kicksled beside upstream Kubernetes, and fails if it misses a target
#[derive(Parser)]
struct Flags {
    /// The kicksled binary
    #[arg(long, value_name = "FILE")]
    kicksled: PathBuf,

    /// The script that starts and stops upstream
    #[arg(long, value_name = "FILE")]
    reference: PathBuf,

    /// Where to make the data directories, on a real disk
    #[arg(long, value_name = "DIR")]
    scratch: PathBuf,

    /// How often to start each
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u32).range(1..))]
    rounds: u32,
}

fn main() -> ExitCode {
    let rows = match measure(Flags::parse()) {
        Ok(rows) => rows,
        Err(error) => {
            eprintln!("bench: {error}");
            return ExitCode::FAILURE;
        }
    };
    print!("{}", report::table(&rows));
    if rows.iter().all(Row::meets_target) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn measure(Flags { kicksled, reference, scratch, rounds }: Flags) -> io::Result<[Row; MEASUREMENTS.len()]> {
    startup::check_is_on_disk(&scratch)?;
    let (kicksled, upstream) = (Contender::Kicksled(kicksled), Contender::Upstream(reference));
    let mut rows = MEASUREMENTS.map(Row::new);
    for round in 1..=rounds {
        eprintln!("bench: round {round} of {rounds}");
        let (ours, theirs);
        if round % 2 == 1 {
            ours = sample(&kicksled, &scratch)?;
            theirs = sample(&upstream, &scratch)?;
        } else {
            theirs = sample(&upstream, &scratch)?;
            ours = sample(&kicksled, &scratch)?;
        }
        for (row, (kicksled, upstream)) in rows.iter_mut().zip(ours.into_iter().zip(theirs)) {
            row.add(Pair { kicksled, upstream });
        }
    }
    Ok(rows)
}

/// One figure for each measurement, from one life of a cluster.
fn sample(contender: &Contender, scratch: &Path) -> io::Result<Vec<f64>> {
    let running = contender.start(scratch)?;
    sleep(CALMING);
    MEASUREMENTS.iter().map(|measurement| (measurement.take)(&running)).collect()
}

/// Puts what was being attempted in front of an error's own words.
fn failed(attempt: &str, path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("cannot {attempt} {}: {error}", path.display()))
}
