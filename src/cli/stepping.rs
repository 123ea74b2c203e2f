//! `kicksled pause`, `step`, `resume` and `settle`.

use std::time::Duration;

use clap::Args;
use jiff::SignedDuration;
use kicksled_explain::stepping::{Step, Subscriber, SubscriberState};
use serde_json::Value;

use super::client::{Client, ClientFlags, query};
use super::history::{describe, describe_in_full, fields};
use super::output::{Format, say, wrapped};
use crate::Error;

#[derive(Args)]
pub(super) struct Targets {
    #[command(flatten)]
    client: ClientFlags,
    /// Controllers as --controllers names them, or `proxy` [default: all]
    #[arg(value_name = "NAME", value_delimiter = ',')]
    names: Vec<String>,
}

#[derive(Args)]
pub(super) struct StepFlags {
    #[command(flatten)]
    targets: Targets,
    /// Only show the plan
    #[arg(long)]
    dry_run: bool,
    /// Show every field that the plan changes
    #[arg(long)]
    diff: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
pub(super) struct SettleFlags {
    #[command(flatten)]
    client: ClientFlags,
    /// How long to wait, as in `5s` or `2m`
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = whole_seconds)]
    timeout: u32,
}

impl Targets {
    fn connect(self) -> Result<(Client, String), Error> {
        Ok((self.client.connect()?, query(self.names.into_iter().map(|name| ("name", name)))))
    }
}

pub(super) fn set_paused(targets: Targets, is_paused: bool) -> Result<(), Error> {
    let (is_everyone, (client, names)) = (targets.names.is_empty(), targets.connect()?);
    let verb = if is_paused { "pause" } else { "resume" };
    let done: Vec<String> = client.send("POST", &format!("/kicksled/v1/{verb}?{names}"), "")?;
    let who = if is_everyone && done.len() > 8 { "everything".to_owned() } else { done.join(", ") };
    let told = match (is_paused, done.is_empty()) {
        (true, true) => "No controller is running.".to_owned(),
        (true, false) => {
            format!("Paused {who}. The API goes on. `kicksled step` carries out one plan, and `kicksled resume` all.")
        }
        (false, true) => "Nothing to resume.".to_owned(),
        (false, false) => format!("Resumed {who}."),
    };
    say(wrapped("", &told));
    Ok(())
}

pub(super) fn step(StepFlags { targets, dry_run, diff, format }: StepFlags) -> Result<(), Error> {
    let (client, names) = targets.connect()?;
    let step: Option<Step> = client.send("POST", &format!("/kicksled/v1/step?dryRun={dry_run}&{names}"), "")?;
    let all: Vec<Subscriber> = client.get("/kicksled/v1/subscribers")?;
    let waiting = all.iter().filter(|it| it.state == SubscriberState::Waiting);
    let waiting = Vec::from_iter(waiting.map(|it| &*it.name)).join(", ");
    format.say(&step, |step| {
        let mut lines = step.as_ref().map_or(vec!["There is no plan to carry out.".to_owned()], |it| plan(it, diff));
        lines.extend(all.iter().filter_map(|it| Some(format!("{} is failing: {}", it.name, it.failure.as_ref()?))));
        match &*waiting {
            "" if step.is_some() => lines.push("Nobody has more to do.".to_owned()),
            "" => {}
            waiting => lines.push(format!("Waiting with a plan: {waiting}.")),
        }
        lines
    });
    Ok(())
}

fn plan(Step { subscriber, subjects, causes, writes, moves, more, is_done }: &Step, with_fields: bool) -> Vec<String> {
    let mut lines = vec![match &subjects[..] {
        [] => format!("{subscriber} plans:"),
        [only] => format!("{subscriber} plans for {only}:"),
        [first, ..] => format!("{subscriber} plans for {first} and others:"),
    }];
    lines.extend(causes.iter().map(|cause| format!("  because of {}", describe_in_full(cause))));
    for write in writes {
        lines.push(format!("  → {}", describe(write)));
        lines.extend(if with_fields { fields(write, 6) } else { Vec::new() });
    }
    lines.extend(moves.iter().map(|text| format!("  → {text}")));
    lines.extend((*more > 0).then(|| format!("  → and {more} more")));
    let revisions = Vec::from_iter(writes.iter().map(|write| format!("#{}", write.revision))).join(", ");
    lines.push(String::new());
    lines.push(match (is_done, revisions.is_empty()) {
        (false, _) => "Not carried out.".to_owned(),
        (true, false) => format!("Carried out, as {revisions}."),
        (true, true) if subscriber == kicksled_explain::PROXY => "Carried out.".to_owned(),
        (true, true) => "Nothing was written, so it will plan again.".to_owned(),
    });
    lines
}

pub(super) fn settle(SettleFlags { client, timeout }: SettleFlags) -> Result<(), Error> {
    let client = client.connect()?.with_extra_timeout(Some(Duration::from_secs(timeout.into())));
    let settled: Value = client.get(&format!("/kicksled/v1/settle?timeoutSeconds={timeout}"))?;
    let all: Vec<Subscriber> = client.get("/kicksled/v1/subscribers")?;
    let paused = Vec::from_iter(all.iter().filter(|it| it.is_paused).map(|it| &*it.name)).join(", ");
    let note = if paused.is_empty() { paused } else { format!(" Paused, with nothing to do: {paused}.") };
    let revision = settled["resourceVersion"].as_str().unwrap_or_default();
    say(wrapped("", &format!("Settled at revision {revision}.{note}")));
    Ok(())
}

/// A bare number is seconds. A part of one counts as one.
fn whole_seconds(text: &str) -> Result<u32, String> {
    let time = text.parse().map(SignedDuration::from_secs).or_else(|_| text.parse());
    let time = time.ok().and_then(|time| Duration::try_from(time).ok());
    let seconds = time.and_then(|time| u32::try_from(time.as_millis().div_ceil(1000)).ok());
    seconds.ok_or_else(|| "give a time such as 5s or 2m".to_owned())
}
