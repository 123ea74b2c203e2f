//! Runs the simulation for as long as asked.

use std::process::ExitCode;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use clap::Parser;
use clap::builder::PossibleValuesParser;
use kicksled_sim::faulty::FAULTS;
use kicksled_sim::{Summary, System, simulate};

/// Checks kicksled's guarantees on one seeded history after another, and stops at the first violation.
#[derive(Parser)]
struct Flags {
    /// The first seed
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Stop after this many seeds
    #[arg(long, required_unless_present = "seconds")]
    seeds: Option<u64>,
    /// Stop after this long
    #[arg(long)]
    seconds: Option<u64>,
    /// Put a known bug in, to see it caught
    #[arg(long, value_parser = PossibleValuesParser::new(FAULTS.map(|fault| fault.name)))]
    fault: Option<String>,
    /// Print every change of every history
    #[arg(long)]
    log: bool,
}

fn main() -> ExitCode {
    let flags = Flags::parse();
    let fault = FAULTS.iter().find(|fault| Some(fault.name) == flags.fault.as_deref());
    let system = fault.map_or(System::REAL, |fault| fault.system);
    let (began, taken, failure) = (Instant::now(), AtomicU64::new(0), OnceLock::new());

    let next_seed = || {
        let is_late = flags.seconds.is_some_and(|seconds| began.elapsed() >= Duration::from_secs(seconds));
        let number = (!is_late && failure.get().is_none()).then(|| taken.fetch_add(1, Ordering::Relaxed))?;
        flags.seeds.is_none_or(|seeds| number < seeds).then(|| flags.from.wrapping_add(number))
    };
    let work = || {
        let mut total = Summary::default();
        while let Some(seed) = next_seed() {
            match simulate(system, seed, flags.log) {
                Ok(summary) => {
                    print!("{}", summary.log);
                    total.add(&summary);
                }
                Err(found) => {
                    // Shrinking may take a while.
                    eprintln!("seed {seed} breaks {}", found.violation);
                    failure.get_or_init(|| found.shrink(system));
                }
            }
        }
        total
    };
    // One thread keeps the logs in order.
    let threads = if flags.log { 1 } else { thread::available_parallelism().map_or(1, usize::from) };
    let mut total = Summary::default();
    thread::scope(|scope| {
        for worker in Vec::from_iter((0..threads).map(|_| scope.spawn(work))) {
            total.add(&worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
    });

    if let Some(failure) = failure.get() {
        print!("{failure}");
        return ExitCode::FAILURE;
    }
    let Summary { histories, steps, client_writes, revisions, lost_races, power_cuts, expired_reads, .. } = total;
    eprintln!(
        "no violation in {histories} histories, in {:.0?}: {steps} steps, {client_writes} client writes, {revisions} \
         revisions, {lost_races} lost races, {power_cuts} power cuts, {expired_reads} expired reads",
        began.elapsed()
    );
    ExitCode::SUCCESS
}
