//! The columns of `kubectl get pods`.
//!
//! The Status column is not a field of the Pod. It is the most telling thing that the status holds: the init container
//! that the Pod waits for, else the first container in trouble, else the phase.

use std::collections::HashSet;

use jiff::Timestamp;
use serde_json::Value;

use super::is_sidecar;
use crate::cursor::Cursor;
use crate::kinds::table::{Column, age, or};

pub(super) const COLUMNS: &[Column] = &[
    Column::NAME,
    Column::new("Ready", ready),
    Column::new("Status", |pod, _| status(pod).into()),
    Column::new("Restarts", restarts),
    Column::AGE,
    Column::new("IP", |pod, _| or(pod.at("status").at("podIP").str(), "<none>")).wide(),
    Column::new("Node", |pod, _| or(pod.at("spec").at("nodeName").str(), "<none>")).wide(),
    Column::new("Nominated Node", |pod, _| or(pod.at("status").at("nominatedNodeName").str(), "<none>")).wide(),
    Column::new("Readiness Gates", readiness_gates).wide(),
];

/// How far a Pod has got, read from the statuses of its containers.
struct Progress<'a> {
    sidecars: HashSet<&'a str>,
    /// The init containers that have had their turn, up to and including the one that holds up the rest.
    reached: Vec<Cursor<'a>>,
    /// Whether the last of `reached` holds up the rest.
    is_held: bool,
    /// The main containers, unless the Pod is still initializing.
    main: Option<Cursor<'a>>,
}

impl<'a> Progress<'a> {
    fn of(pod: Cursor<'a>) -> Self {
        let sidecars = pod.at("spec").at("initContainers").items().filter(|container| is_sidecar(*container));
        let sidecars: HashSet<_> = sidecars.map(|container| container.at("name").str()).collect();
        let inits = pod.at("status").at("initContainerStatuses").items();
        let holdup = inits.clone().position(|init| {
            let is_beside = sidecars.contains(init.at("name").str()) && init.at("started").is_true();
            !is_beside && exit_code(init) != Some(0)
        });
        let reached = inits.take(holdup.map_or(usize::MAX, |index| index + 1)).collect();
        let main =
            (holdup.is_none() || pod.has_condition("Initialized")).then(|| pod.at("status").at("containerStatuses"));
        Self { sidecars, reached, is_held: holdup.is_some(), main }
    }

    fn reached_sidecars(&self) -> impl Iterator<Item = Cursor<'a>> {
        self.reached.iter().copied().filter(|init| self.sidecars.contains(init.at("name").str()))
    }
}

fn exit_code(container: Cursor) -> Option<i64> {
    container.at("state").at("terminated").if_set().map(|end| end.at("exitCode").int())
}

fn is_serving(container: &Cursor) -> bool {
    container.at("ready").is_true() && container.at("state").at("running").is_set()
}

/// Why a container is not running, if it says.
fn trouble(container: Cursor) -> Option<String> {
    if let Some(reason) = container.at("state").at("waiting").at("reason").if_set() {
        return Some(reason.str().to_owned());
    }
    let end = container.at("state").at("terminated").if_set()?;
    Some(match (end.at("reason").str(), end.at("signal").int()) {
        ("", 0) => format!("ExitCode:{}", end.at("exitCode").int()),
        ("", signal) => format!("Signal:{signal}"),
        (reason, _) => reason.to_owned(),
    })
}

fn ready(pod: Cursor, _: Timestamp) -> Value {
    let progress = Progress::of(pod);
    let sidecars =
        progress.reached_sidecars().filter(|init| init.at("started").is_true() && init.at("ready").is_true());
    let ready = sidecars.count() + progress.main.into_iter().flat_map(Cursor::items).filter(is_serving).count();
    format!("{ready}/{}", pod.at("spec").at("containers").len() + progress.sidecars.len()).into()
}

fn status(pod: Cursor) -> String {
    let (phase, reason) = (pod.at("status").at("phase").str(), pod.at("status").at("reason").str());
    if pod.at("metadata").at("deletionTimestamp").is_set() {
        match (reason, phase) {
            ("NodeLost", _) => return "Unknown".to_owned(),
            (_, "Succeeded" | "Failed") => {}
            _ => return "Terminating".to_owned(),
        }
    }
    let progress = Progress::of(pod);
    let of_main = progress.main.and_then(|containers| main_status(pod, containers));
    let of_init = || {
        let holdup = *progress.reached.last().filter(|_| progress.is_held)?;
        let count = || format!("{}/{}", progress.reached.len() - 1, pod.at("spec").at("initContainers").len());
        Some(format!("Init:{}", trouble(holdup).filter(|reason| reason != "PodInitializing").unwrap_or_else(count)))
    };
    let scheduled = pod.at("status").at("conditions").find("type", "PodScheduled");
    let gated = scheduled.map(|condition| condition.at("reason").str()).filter(|&reason| reason == "SchedulingGated");
    of_main
        .or_else(of_init)
        .unwrap_or_else(|| gated.unwrap_or(if reason.is_empty() { phase } else { reason }).to_owned())
}

fn main_status(pod: Cursor, containers: Cursor) -> Option<String> {
    let first = containers.items().find_map(trouble)?;
    // That one container has finished says little of the Pod while another runs.
    if first == "Completed" && containers.items().any(|container| is_serving(&container)) {
        return Some(if pod.has_condition("Ready") { "Running" } else { "NotReady" }.to_owned());
    }
    Some(first)
}

/// Once a Pod is initialized, the restarts of its ordinary init containers no longer count.
fn restarts(pod: Cursor, now: Timestamp) -> Value {
    let progress = Progress::of(pod);
    let counted = match progress.main {
        Some(main) => progress.reached_sidecars().chain(main.items()).collect(),
        None => progress.reached,
    };
    let count: i64 = counted.iter().map(|container| container.at("restartCount").int()).sum();
    match counted.iter().filter_map(|one| one.at("lastState").at("terminated").at("finishedAt").time()).max() {
        Some(last) if count != 0 => format!("{count} ({} ago)", age(Some(last), now)).into(),
        _ => count.to_string().into(),
    }
}

fn readiness_gates(pod: Cursor, _: Timestamp) -> Value {
    let gates = pod.at("spec").at("readinessGates");
    if gates.is_empty() {
        return "<none>".into();
    }
    let holding = pod.at("status").at("conditions").items().filter(|condition| condition.at("status").str() == "True");
    let holding: HashSet<_> = holding.map(|condition| condition.at("type").str()).collect();
    let open = gates.items().filter(|gate| holding.contains(gate.at("conditionType").str())).count();
    format!("{open}/{}", gates.len()).into()
}
