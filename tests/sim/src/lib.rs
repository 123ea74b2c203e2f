//! A whole cluster in one thread, with a seed in place of the scheduler, the clock and the disk.
//!
//! The writer, the registry, the controllers and the route table are the real ones. What their async drivers would do
//! when the operating system pleases, a history does one [`Step`] at a time, in the worst orders that chance finds:
//! a plan is made from an old snapshot, its commit waits while others land, the power fails in the middle of a batch.
//! Meanwhile one checker for each [`Guarantee`] compares what is seen with a plain log of what reached the disk.
//!
//! A history is a list of `step`s. The `world` takes them, on behalf of the cluster and of its `clients`, and
//! calls the `checkers` as it goes.
//!
//! A checker that never fails proves nothing, so [`faulty`] holds systems with known bugs for them to find.
//!
//! This crate is a part of `kicksled`, and its interface is not stable.

mod checkers;
mod clients;
pub mod faulty;
mod step;
mod system;
mod world;

use std::collections::BTreeSet;
use std::fmt;

use fastrand::Rng;

pub use checkers::{Guarantee, Violation};
pub use clients::Edit;
pub use step::Step;
pub use system::System;
use world::World;

/// A history goes on until this many of its clients' writes to Services, Pods and Endpoints have landed.
pub const WRITES: usize = 200;

/// What histories that kept every guarantee went through.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub histories: usize,
    pub steps: usize,
    pub client_writes: usize,
    pub revisions: u64,
    /// Commits that the writer refused.
    pub lost_races: usize,
    pub power_cuts: usize,
    /// Lists and watches that compaction overtook.
    pub expired_reads: usize,
    /// Everybody who made a change.
    pub writers: BTreeSet<String>,
    /// Every change, a line each, if that was asked for.
    pub log: String,
}

impl Summary {
    /// Adds the counts, but not the log.
    pub fn add(&mut self, other: &Self) {
        self.histories += other.histories;
        self.steps += other.steps;
        self.client_writes += other.client_writes;
        self.revisions += other.revisions;
        self.lost_races += other.lost_races;
        self.power_cuts += other.power_cuts;
        self.expired_reads += other.expired_reads;
        self.writers.extend(other.writers.iter().cloned());
    }
}

/// A broken guarantee, and the steps that lead to it.
#[derive(Debug)]
pub struct Failure {
    pub seed: u64,
    pub violation: Violation,
    pub history: Vec<Step>,
}

/// Makes up the history of a seed, and checks it.
pub fn simulate(system: System, seed: u64, keep_log: bool) -> Result<Summary, Failure> {
    let (mut world, mut random, mut history) = (World::new(system, seed), Rng::with_seed(!seed), Vec::new());
    // Each history has odds of its own: in some the writer is slow, in others the controllers.
    let odds = step::Odds::random(&mut random);
    let mut ending = [Step::Settle, Step::QuotaRace(seed)].into_iter();
    loop {
        let is_over = world.summary.client_writes >= WRITES;
        let Some(step) = (if is_over { ending.next() } else { Some(Step::random(&mut random, &odds)) }) else { break };
        history.push(step);
        if let Err(violation) = world.take(step) {
            return Err(Failure { seed, violation, history });
        }
    }
    Ok(Summary { histories: 1, steps: history.len(), ..world.finish(keep_log) })
}

impl Failure {
    /// Drops every step that the violation can do without: large runs of them first, then single ones.
    pub fn shrink(mut self, system: System) -> Self {
        let mut run = self.history.len().div_ceil(2);
        loop {
            let (before, mut start) = (self.history.len(), 0);
            // The last step is the one at which the violation shows.
            while start + 1 < self.history.len() {
                let mut shorter = self.history.clone();
                shorter.drain(start..(start + run).min(self.history.len() - 1));
                match replay(system, self.seed, shorter) {
                    Some(failure) if failure.violation.guarantee == self.violation.guarantee => self = failure,
                    _ => start += run,
                }
            }
            if run == 1 && self.history.len() == before {
                return self;
            }
            run = run.div_ceil(2);
        }
    }
}

/// Takes the given steps, up to the first violation.
pub fn replay(system: System, seed: u64, mut history: Vec<Step>) -> Option<Failure> {
    let mut world = World::new(system, seed);
    let (last, violation) =
        history.iter().enumerate().find_map(|(index, step)| Some((index, world.take(*step).err()?)))?;
    history.truncate(last + 1);
    Some(Failure { seed, violation, history })
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "seed {} breaks {}", self.seed, self.violation)?;
        self.history.iter().zip(1..).try_for_each(|(step, number)| writeln!(f, "{number:4}  {step:?}"))
    }
}
