//! What a cluster costs before it is asked anything: the time to start, in three ways, and its memory and wake-ups.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;
use kicksled::Cluster;

use super::wakeups;
use crate::Flags;
use crate::contender::Running;
use crate::load::{milliseconds_since, paired};
use crate::process::{number, output_of, resident_mebibytes};
use crate::report::{Table, Target, Work, quantile};

/// Between being ready and counting as idle.
const IDLE_DELAY: Duration = Duration::from_secs(3);

/// A start of kicksled's is so short that one slow sync would decide its round.
const STARTS: usize = 21;

pub(super) async fn measure(flags: &Flags, table: &mut Table) -> Result<()> {
    let works = [
        Work::cost("start to ready (ms)", Target::SpeedUp(200.0)).with_floor(Target::AtMost(25.0)),
        Work::cost("idle memory (MiB)", Target::SpeedUp(20.0)).exactly(),
        Work::cost("idle wake-ups per second", Target::NeverOver(wakeups::SLEDS_OWN)),
        Work::cost("the same, without sled's threads", Target::NeverOver(0.0)),
        Work::cost("envtest's `Start` (ms)", Target::SpeedUp(10.0)),
    ];
    for round in 0..flags.rounds {
        let (ours, theirs) = paired(round, of_kicksled(flags), of_upstream(flags)).await?;
        for (work, pair) in works.iter().zip(ours.into_iter().zip(theirs)) {
            table.pair(work.clone(), pair);
        }
        table.alone(Work::cost("idle memory, against its bound (MiB)", Target::NeverOver(18.0)), ours[1]);
        table.alone(Work::cost("a start in a test's own process (ms)", Target::AtMost(10.0)), in_process().await?);
    }
    Ok(())
}

async fn of_kicksled(flags: &Flags) -> Result<[f64; 5]> {
    let mut starts = Vec::new();
    for _ in 0..STARTS {
        let started = Running::kicksled_by_default(flags, None)?;
        let mut to = started.api.connect().await?;
        to.get("/api/v1/namespaces/default/serviceaccounts/default").await?.must_hold("uid")?;
        starts.push(started.time_to_ready.as_secs_f64());
    }
    let start = quantile(&starts, 0.5);
    let running = Running::kicksled_by_default(flags, None)?;
    let cache = std::path::absolute(running.folder.path())?;
    figures(start, &running, Command::new(&flags.kicksled).arg("envtest").env("XDG_CACHE_HOME", cache)).await
}

async fn of_upstream(flags: &Flags) -> Result<[f64; 5]> {
    let running = Running::upstream(flags)?;
    figures(running.time_to_ready.as_secs_f64(), &running, Command::new(&flags.reference).arg("bin")).await
}

/// `assets` prints the folder in which envtest finds its programs.
async fn figures(start_seconds: f64, running: &Running, assets: &mut Command) -> Result<[f64; 5]> {
    tokio::time::sleep(IDLE_DELAY).await;
    let memory = resident_mebibytes(&running.pids)?;
    let [wakeups, own_wakeups] = wakeups::per_second(&running.pids)?;
    // `tests/bench/run` has built `tests/envtest/start` under this name.
    let assets = output_of(assets)?;
    let envtest: f64 = number(&output_of(Command::new("envtest-start").env("KUBEBUILDER_ASSETS", assets))?)?;
    Ok([start_seconds * 1000.0, memory, wakeups, own_wakeups, envtest * 1000.0])
}

async fn in_process() -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..STARTS {
        let began = Instant::now();
        let _running = Cluster::builder().start().await?;
        times.push(milliseconds_since(began));
    }
    Ok(quantile(&times, 0.5))
}
