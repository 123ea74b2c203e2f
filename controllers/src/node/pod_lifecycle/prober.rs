//! When one probe is next due, and when its results add up to a verdict.

use jiff::{SignedDuration, Timestamp};
use kicksled_model::api::{Container, Probe};

use super::runtime::ProbeKind;

/// A process starts in milliseconds. So until a startup or readiness probe first passes, it is tried again after twice
/// this, and twice as long each time, up to its period.
const FIRST_PAUSE: SignedDuration = SignedDuration::from_millis(10);

#[derive(Default)]
pub(super) struct Prober {
    /// `None` while the probe runs, or if the container has none.
    pub due_at: Option<Timestamp>,
    pause: SignedDuration,
    /// The last result, and how many times in a row it has been counted.
    streak: (bool, i32),
    /// The extra tries must not use up `failureThreshold`, so no failure counts before this.
    counts_from: Timestamp,
}

impl Prober {
    pub(super) fn new(kind: ProbeKind, container: &Container, now: Timestamp) -> Self {
        let Some(probe) = kind.of(container) else { return Self::default() };
        let pause = if kind == ProbeKind::Liveness { period(probe) } else { FIRST_PAUSE };
        Self { due_at: Some(plus_seconds(now, probe.initial_delay_seconds.into())), pause, ..Self::default() }
    }

    /// Returns whether the result has now been the same for as many times as its threshold asks.
    pub(super) fn record(&mut self, probe: &Probe, passed: bool, now: Timestamp) -> bool {
        self.pause = if passed { period(probe) } else { period(probe).min(self.pause * 2) };
        self.due_at = now.checked_add(self.pause).ok();
        if !passed {
            if now < self.counts_from {
                return false;
            }
            self.counts_from = plus_seconds(now, probe.period_seconds.into());
        }
        self.streak = (passed, if self.streak.0 == passed { self.streak.1.saturating_add(1) } else { 1 });
        self.streak.1 >= if passed { probe.success_threshold } else { probe.failure_threshold }
    }

    /// Whether it is still making the extra tries, which are expected to fail.
    pub(super) fn is_early(&self, probe: &Probe) -> bool {
        self.pause < period(probe)
    }
}

fn period(probe: &Probe) -> SignedDuration {
    SignedDuration::from_secs(probe.period_seconds.max(1).into())
}

/// A manifest's number of seconds may be negative, or more than a clock can add.
pub(super) fn plus_seconds(time: Timestamp, seconds: i64) -> Timestamp {
    time.checked_add(SignedDuration::from_secs(seconds.max(0))).unwrap_or(Timestamp::MAX)
}
