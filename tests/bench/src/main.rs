//! Measures kicksled beside its peers. `tests/bench/run` builds and runs it.
//!
//! A machine's speed drifts, so figures from different runs do not compare. Each round therefore measures both sides,
//! one after the other, taking turns to go first, and a ratio is only ever taken within a round.
//! A wrong answer ends the run, since a figure for it would mean nothing.

mod client;
mod contender;
mod load;
mod manifests;
mod process;
mod report;
mod suites;
mod watchers;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum, value_parser};

use crate::client::Api;
use crate::report::Table;
use crate::suites::Suite;

/// For one suite. An answer that never comes must not hang the run.
const TIMEOUT: Duration = Duration::from_secs(30 * 60);

const OWN_NETWORK: &str = "/proc/self/ns/net";

/// Measures kicksled beside upstream Kubernetes and HAProxy, and fails if it has fallen behind
#[derive(Parser)]
struct Flags {
    /// What to measure [default: all]
    suites: Vec<Suite>,

    /// The kicksled binary
    #[arg(long, value_name = "FILE")]
    kicksled: PathBuf,

    /// The script that starts and stops upstream, with `with-kube-proxy` and `with-kubelet` beside it
    #[arg(long, value_name = "FILE")]
    reference: PathBuf,

    /// Where to make the data directories, on a real disk
    #[arg(long, value_name = "DIR")]
    scratch: PathBuf,

    /// The archive of the image `busybox`
    #[arg(long, value_name = "FILE")]
    image: PathBuf,

    /// How often to measure each side
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u32).range(1..))]
    rounds: u32,

    /// The network namespace that this run has left for one of its own
    #[arg(long, hide = true)]
    left_network: Option<PathBuf>,
}

impl Flags {
    /// Has a script that makes a network namespace run this program again in it.
    fn pass_to(&self, script: &mut Command, suite: &str) -> Result<()> {
        script.arg(env::current_exe()?).args([suite, "--rounds", &self.rounds.to_string()]);
        script.arg("--kicksled").arg(&self.kicksled).arg("--reference").arg(&self.reference);
        script.arg("--image").arg(&self.image).arg("--scratch").arg(&self.scratch);
        script.arg("--left-network").arg(fs::read_link(OWN_NETWORK)?);
        Ok(())
    }

    /// The upstream that such a script has started, if this is the second run.
    fn upstream_beside(&self) -> Result<Option<Api>> {
        let Some(left) = &self.left_network else { return Ok(None) };
        ensure!(*left != fs::read_link(OWN_NETWORK)?, "this is not a network namespace of its own");
        Api::of(Path::new(&env::var_os("KUBECONFIG").unwrap_or_default())).map(Some)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let flags = &Flags::parse();
    check_is_on_disk(&flags.scratch)?;
    // Thousands of watchers each have a connection.
    kicksled_proxy::raise_descriptor_limit()?;
    if flags.left_network.is_none() {
        print!("{}", report::HEAD);
    }
    let mut have_passed = true;
    for &suite in if flags.suites.is_empty() { Suite::value_variants() } else { &flags.suites } {
        let mut table = Table::default();
        let outcome = tokio::time::timeout(TIMEOUT, suite.measure(flags, &mut table)).await;
        print!("{table}");
        outcome??;
        have_passed &= table.passes();
    }
    Ok(if have_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Much of a write is syncing, which costs nothing in memory.
fn check_is_on_disk(folder: &Path) -> Result<()> {
    let file_system = rustix::fs::statfs(folder).with_context(|| format!("cannot use {}", folder.display()))?;
    // The number that Linux gives to tmpfs.
    ensure!(file_system.f_type != 0x0102_1994, "{} is in memory; choose a folder on a real disk", folder.display());
    Ok(())
}
