//! From the figures of each round to a Markdown table, and a verdict.

use std::{fmt, io};

use crate::contender::Running;

/// Something to measure, of which less is better.
pub(crate) struct Measurement {
    pub name: &'static str,
    pub take: fn(&Running) -> io::Result<f64>,
    pub target: &'static str,
    pub judged: Judged,
    pub meets_target: fn(&Spread) -> bool,
}

/// What a target is about.
pub(crate) enum Judged {
    /// kicksled's own.
    Figure,
    /// Upstream's, divided by kicksled's.
    Ratio,
}

/// The two figures of one round.
pub(crate) struct Pair {
    pub kicksled: f64,
    pub upstream: f64,
}

pub(crate) struct Row {
    measurement: Measurement,
    rounds: Vec<Pair>,
}

impl Row {
    pub(crate) fn new(measurement: Measurement) -> Self {
        Self { measurement, rounds: Vec::new() }
    }

    pub(crate) fn add(&mut self, round: Pair) {
        self.rounds.push(round);
    }

    pub(crate) fn meets_target(&self) -> bool {
        let figure: fn(&Pair) -> f64 = match self.measurement.judged {
            Judged::Figure => |pair| pair.kicksled,
            Judged::Ratio => |pair| pair.upstream / pair.kicksled,
        };
        self.spread(figure).is_some_and(|spread| (self.measurement.meets_target)(&spread))
    }

    /// `None` if there are no rounds, or if a figure is a ratio to zero.
    fn spread(&self, figure: fn(&Pair) -> f64) -> Option<Spread> {
        let mut figures: Vec<f64> = self.rounds.iter().map(figure).collect();
        figures.sort_by(f64::total_cmp);
        let (least, most) = (*figures.first()?, *figures.last()?);
        let median = figures[(figures.len() - 1) / 2].midpoint(figures[figures.len() / 2]);
        figures.iter().all(|figure| figure.is_finite()).then_some(Spread { least, median, most })
    }
}

pub(crate) struct Spread {
    pub least: f64,
    pub median: f64,
    pub most: f64,
}

impl fmt::Display for Spread {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { least, median, most } = self;
        let decimals = usize::from(*median < 100.0);
        write!(formatter, "{median:.decimals$} ({least:.decimals$} to {most:.decimals$})")
    }
}

pub(crate) fn table(rows: &[Row]) -> String {
    let head =
        "| Median (least to most) | kicksled | Upstream | Upstream ÷ kicksled | Target |\n|---|---|---|---|---|\n";
    head.to_owned() + &rows.iter().map(line).collect::<String>()
}

fn line(row: &Row) -> String {
    let cell = |figure| row.spread(figure).map_or("n/a".to_owned(), |spread| spread.to_string());
    let cells = [cell(|pair| pair.kicksled), cell(|pair| pair.upstream), cell(|pair| pair.upstream / pair.kicksled)];
    let Measurement { name, target, .. } = row.measurement;
    let verdict = if row.meets_target() { "met" } else { "**missed**" };
    format!("| {name} | {} | {target}: {verdict} |\n", cells.join(" | "))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{envtest, startup, wakeups};

    fn row(measurement: Measurement, rounds: &[(f64, f64)]) -> Row {
        Row { measurement, rounds: rounds.iter().map(|&(kicksled, upstream)| Pair { kicksled, upstream }).collect() }
    }

    #[test]
    fn ratios_are_taken_within_each_round() {
        let row = row(startup::MEASUREMENT, &[(30.0, 3000.0), (10.0, 4000.0)]);
        let figures = "20.0 (10.0 to 30.0) | 3500 (3000 to 4000) | 250 (100 to 400)";
        assert_eq!(line(&row), format!("| Start to ready (ms) | {figures} | median at most 25: met |\n"));
    }

    #[test]
    fn a_target_for_a_ratio_is_missed_when_the_peer_is_quick() {
        assert!(row(envtest::MEASUREMENT, &[(200.0, 3000.0)]).meets_target());
        assert!(!row(envtest::MEASUREMENT, &[(200.0, 1500.0)]).meets_target());
    }

    #[test]
    fn a_wake_up_in_any_round_misses_the_target() {
        let row = row(wakeups::WITHOUT_SLED, &[(0.0, 200.0), (0.2, 200.0), (0.0, 200.0)]);
        assert!(line(&row).ends_with("| n/a | always 0: **missed** |\n"));
    }
}
