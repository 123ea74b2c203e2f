//! The answer, and how the findings of the links add up to it.

use kicksled_store::{Key, Revision};
use serde::{Deserialize, Serialize};

const LINKS: [&str; 8] = ["service", "selector", "pods", "readiness", "ports", "slices", "listener", "connection"];

/// How many lines of evidence one link shows.
const MAX_EVIDENCE: usize = 12;

/// Whether traffic can flow to one Service, link by link.
#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub namespace: String,
    pub name: String,
    pub revision: u64,
    pub flows: bool,
    /// The same as a sentence.
    pub verdict: String,
    /// Always all eight, in order. At most one is broken.
    pub links: Vec<Link>,
}

/// One of the things that a connection needs, and what was found of it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Link {
    pub name: String,
    pub state: State,
    /// Names the diagnosis, for programs.
    pub reason: Option<String>,
    pub summary: String,
    pub evidence: Vec<String>,
    pub fix: Option<Fix>,
}

/// The most severe comes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// It plays no part, or comes after the broken one.
    Skipped,
    Ok,
    /// Traffic passes, but there is something to know.
    Note,
    Broken,
}

/// What would fix a link.
#[derive(Debug, Serialize, Deserialize)]
pub struct Fix {
    pub advice: String,
    /// For a shell, in this order. A word in capitals is for the user to fill in.
    pub commands: Vec<String>,
}

/// A link that has not been given its name yet.
pub(super) struct Finding(Box<Link>);

impl Finding {
    fn new(state: State, reason: Option<&str>, summary: String) -> Self {
        let reason = reason.map(str::to_owned);
        Self(Box::new(Link { name: String::new(), state, reason, summary, evidence: Vec::new(), fix: None }))
    }

    pub(super) fn skipped() -> Self {
        Self::new(State::Skipped, None, String::new())
    }

    pub(super) fn ok(summary: impl Into<String>) -> Self {
        Self::new(State::Ok, None, summary.into())
    }

    pub(super) fn note(reason: &str, summary: impl Into<String>) -> Self {
        Self::new(State::Note, Some(reason), summary.into())
    }

    pub(super) fn broken(reason: &str, summary: impl Into<String>) -> Self {
        Self::new(State::Broken, Some(reason), summary.into())
    }

    /// Adds one line of evidence.
    pub(super) fn because(self, evidence: String) -> Self {
        self.with_evidence([evidence])
    }

    pub(super) fn with_evidence(mut self, evidence: impl IntoIterator<Item = String>) -> Self {
        self.0.evidence.extend(evidence);
        self
    }

    pub(super) fn fix(mut self, advice: impl Into<String>, commands: impl IntoIterator<Item = String>) -> Self {
        self.0.fix = Some(Fix { advice: advice.into(), commands: commands.into_iter().collect() });
        self
    }

    /// A fix for which there is no command.
    pub(super) fn advise(self, advice: impl Into<String>) -> Self {
        self.fix(advice, [])
    }

    /// Lowers a broken link to a note, for when it does not keep traffic from flowing.
    pub(super) fn harmless(mut self) -> Self {
        self.0.state = self.0.state.min(State::Note);
        self
    }

    /// Any number of findings about one link, joined by [`and`](Self::and). None at all is a skipped link.
    pub(super) fn all(findings: impl IntoIterator<Item = Self>) -> Self {
        findings.into_iter().fold(Self::skipped(), Self::and)
    }

    /// Two findings about one link. The more severe comes first, or this one if they are equal, and the other becomes
    /// its evidence.
    pub(super) fn and(self, other: Self) -> Self {
        let (first, Self(second)) = if other.0.state > self.0.state { (other, self) } else { (self, other) };
        first.with_evidence([second.summary].into_iter().filter(|text| !text.is_empty()).chain(second.evidence))
    }
}

impl Report {
    /// Takes the findings in the order of the links, as far as the walk went. The last decides.
    pub(super) fn new(key: &Key, revision: Revision, findings: Vec<Finding>) -> Self {
        let flows = findings.last().is_some_and(|last| last.0.state != State::Broken);
        let (mut findings, mut links, mut is_cut) = (findings.into_iter(), Vec::new(), false);
        for name in LINKS {
            let finding = findings.next().filter(|_| !is_cut).unwrap_or_else(Finding::skipped);
            let Finding(mut link) = if flows { finding.harmless() } else { finding };
            is_cut |= link.state == State::Broken;
            if link.evidence.len() > MAX_EVIDENCE {
                let more = link.evidence.drain(MAX_EVIDENCE..).count();
                link.evidence.push(format!("and {more} more"));
            }
            links.push(Link { name: name.to_owned(), ..*link });
        }
        let (namespace, name) = (key.scope().to_owned(), key.name().to_owned());
        let service = format!("Service {namespace}/{name}");
        let verdict = match links.last().map(|connection| connection.state) {
            _ if !flows => format!("Traffic cannot flow to {service}."),
            Some(State::Skipped) => format!("Nothing is wrong with {service}, but it cannot be tried from here."),
            _ => format!("Traffic can flow to {service}."),
        };
        Self { namespace, name, revision: revision.0, flows, verdict, links }
    }
}

#[cfg(test)]
mod tests {
    use super::State::{Broken, Note, Ok, Skipped};
    use super::*;

    /// The selector and the ports are broken, and the connection is as given.
    fn states(connection: Finding) -> (bool, Vec<State>) {
        let found = |name| if matches!(name, "selector" | "ports") { Finding::broken("", "") } else { Finding::ok("") };
        let findings = LINKS.into_iter().take(7).map(found).chain([connection]).collect();
        let report = Report::new(&Key::new("services", "default", "web"), Revision(1), findings);
        (report.flows, report.links.iter().map(|link| link.state).collect())
    }

    #[test]
    fn a_service_that_takes_a_connection_is_never_called_broken() {
        assert_eq!(states(Finding::ok("")), (true, vec![Ok, Note, Ok, Ok, Note, Ok, Ok, Ok]));
    }

    #[test]
    fn otherwise_only_the_first_broken_link_is_reported() {
        assert_eq!(states(Finding::broken("", "")), (false, [vec![Ok, Broken], vec![Skipped; 6]].concat()));
    }
}
