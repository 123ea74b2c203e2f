//! From the figures of each round to a Markdown table, and a verdict.

use std::fmt;

pub(crate) const HEAD: &str =
    "| Work: median (least to most) | kicksled | Peer | Its figure | Speed-up | Target |\n|---|---|---|---|---|---|\n";

/// Pairing does not cancel all of a machine's drift. So a run reports any missed speed-up, but fails only beyond this.
const DRIFT: f64 = 0.15;

/// Something that is measured.
#[derive(Clone)]
pub(crate) struct Work {
    name: String,
    peer: String,
    is_more_better: bool,
    target: Target,
    /// What a run must reach, with no allowance for drift.
    floor: Option<Target>,
}

#[derive(Clone, Copy)]
pub(crate) enum Target {
    None,
    /// The median of how many times better kicksled is than its peer.
    SpeedUp(f64),
    /// The median of kicksled's own figure.
    AtMost(f64),
    /// The same, in every round.
    NeverOver(f64),
}

impl Work {
    /// Of which less is better.
    pub(crate) fn cost(name: impl Into<String>, target: Target) -> Self {
        Self { name: name.into(), peer: "upstream".to_owned(), is_more_better: false, target, floor: None }
    }

    /// Of which more is better.
    pub(crate) fn rate(name: impl Into<String>, target: Target) -> Self {
        Self { is_more_better: true, ..Self::cost(name, target) }
    }

    pub(crate) fn against(self, peer: impl Into<String>) -> Self {
        Self { peer: peer.into(), ..self }
    }

    /// For what does not drift, such as memory, or whose target allows for drift already.
    pub(crate) fn exactly(self) -> Self {
        Self { floor: Some(self.target), ..self }
    }

    /// For a target that is not reached yet: the run fails only below this floor.
    pub(crate) fn with_floor(self, floor: Target) -> Self {
        Self { floor: Some(floor), ..self }
    }
}

#[derive(Default)]
pub(crate) struct Table {
    rows: Vec<Row>,
    /// Whether rows that another process has printed have failed.
    pub has_failed_elsewhere: bool,
}

struct Row {
    work: Work,
    /// kicksled's figure and its peer's.
    rounds: Vec<(f64, f64)>,
}

impl Table {
    /// Adds a round to the work's row.
    pub(crate) fn pair(&mut self, work: Work, round: (f64, f64)) {
        match self.rows.iter_mut().find(|row| row.work.name == work.name) {
            Some(row) => row.rounds.push(round),
            None => self.rows.push(Row { work, rounds: vec![round] }),
        }
    }

    /// The same, for work that has no peer.
    pub(crate) fn alone(&mut self, work: Work, figure: f64) {
        self.pair(work.against(""), (figure, f64::NAN));
    }

    pub(crate) fn passes(&self) -> bool {
        !self.has_failed_elsewhere && self.rows.iter().all(Row::passes)
    }
}

impl Row {
    fn passes(&self) -> bool {
        self.reaches(match (self.work.floor, self.work.target) {
            (None, Target::SpeedUp(speed_up)) => Target::SpeedUp(speed_up * (1.0 - DRIFT)),
            (floor, target) => floor.unwrap_or(target),
        })
    }

    fn reaches(&self, target: Target) -> bool {
        match target {
            Target::None => true,
            Target::SpeedUp(least) => self.speed_up().is_some_and(|speed_up| speed_up.median >= least),
            Target::AtMost(most) => self.ours().is_some_and(|ours| ours.median <= most),
            Target::NeverOver(most) => self.ours().is_some_and(|ours| ours.most <= most),
        }
    }

    fn ours(&self) -> Option<Spread> {
        Spread::of(self.rounds.iter().map(|&(ours, _)| ours))
    }

    fn speed_up(&self) -> Option<Spread> {
        let speed_up =
            |&(ours, theirs): &(f64, f64)| if self.work.is_more_better { ours / theirs } else { theirs / ours };
        Spread::of(self.rounds.iter().map(speed_up))
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for row @ Row { work: Work { name, peer, target, .. }, rounds } in &self.rows {
            let [ours, theirs, speed_up] =
                [row.ours(), Spread::of(rounds.iter().map(|&(_, theirs)| theirs)), row.speed_up()]
                    .map(|spread| spread.map(|spread| spread.to_string()).unwrap_or_default());
            let verdict = match (row.reaches(*target), row.passes()) {
                (true, _) => "met",
                (false, true) => "**missed**",
                (false, false) => "**missed, which fails the run**",
            };
            let target = match target {
                Target::None => String::new(),
                Target::SpeedUp(least) => format!("a speed-up of {}: {verdict}", (least * 100.0).round() / 100.0),
                Target::AtMost(most) => format!("at most {most}: {verdict}"),
                Target::NeverOver(most) => format!("never over {most}: {verdict}"),
            };
            writeln!(f, "| {name} | {ours} | {peer} | {theirs} | {speed_up} | {target} |")?;
        }
        Ok(())
    }
}

struct Spread {
    least: f64,
    median: f64,
    most: f64,
}

impl Spread {
    /// `None` if there are no figures, or if one is missing or a ratio to zero.
    fn of(figures: impl Iterator<Item = f64>) -> Option<Self> {
        let figures = Vec::from_iter(figures);
        let [least, median, most] = [0.0, 0.5, 1.0].map(|share| quantile(&figures, share));
        (!figures.is_empty() && figures.iter().all(|figure| figure.is_finite())).then_some(Self { least, median, most })
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { least, median, most } = self;
        let decimals = usize::from(*median < 100.0) + usize::from(*median < 10.0);
        write!(f, "{median:.decimals$} ({least:.decimals$} to {most:.decimals$})")
    }
}

/// The figure that this share of them do not exceed.
pub(crate) fn quantile(figures: &[f64], share: f64) -> f64 {
    let mut sorted = figures.to_vec();
    sorted.sort_by(f64::total_cmp);
    let place = sorted.len().saturating_sub(1) as f64 * share;
    let at = |place: f64| sorted.get(place as usize).copied().unwrap_or(f64::NAN);
    at(place.floor()).midpoint(at(place.ceil()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(work: &Work, rounds: &[(f64, f64)]) -> Table {
        let mut table = Table::default();
        rounds.iter().for_each(|&round| table.pair(work.clone(), round));
        table
    }

    #[test]
    fn ratios_are_taken_within_each_round() {
        let table = table(&Work::cost("start", Target::SpeedUp(200.0)), &[(30.0, 3000.0), (10.0, 4000.0)]);
        let figures = "20.0 (10.0 to 30.0) | upstream | 3500 (3000 to 4000) | 250 (100 to 400)";
        assert_eq!(table.to_string(), format!("| start | {figures} | a speed-up of 200: met |\n"));
    }

    #[test]
    fn a_speed_up_that_is_missed_is_always_shown_and_fails_beyond_the_drift() {
        let work = Work::rate("get", Target::SpeedUp(10.0));
        let (near, far) = (table(&work, &[(900.0, 100.0)]), table(&work, &[(600.0, 100.0)]));
        assert!(near.passes() && near.to_string().contains("**missed**"));
        assert!(!far.passes());
    }

    #[test]
    fn a_known_shortfall_is_still_a_miss_and_may_not_grow() {
        let work = Work::cost("restart", Target::AtMost(3.0)).with_floor(Target::AtMost(5.0));
        let (usual, worse) = (table(&work, &[(4.0, f64::NAN)]), table(&work, &[(6.0, f64::NAN)]));
        assert!(usual.passes() && usual.to_string().contains("at most 3: **missed**"));
        assert!(!worse.passes());
    }

    #[test]
    fn a_bound_for_every_round_is_missed_by_one() {
        let work = Work::cost("wake-ups", Target::NeverOver(0.0));
        assert!(!table(&work, &[(0.0, 200.0), (0.2, 200.0), (0.0, 200.0)]).passes());
    }
}
