//! `kicksled fault`: switch the API's misbehaviour on and off.

use clap::{Args, Subcommand};
use kicksled_model::json::{items, text};
use serde::Serialize;
use serde_json::{Value, json};

use super::client::ClientAndFormat;
use super::output::table;
use crate::Error;

const PATH: &str = "/kicksled/v1/faults";
const EFFECTS: [&str; 7] =
    ["delay-watch", "close-watch", "expire-watch", "conflict", "throttle", "error", "lose-reply"];

#[derive(Subcommand)]
pub(super) enum Action {
    /// Switch a fault on
    Add {
        #[command(flatten)]
        fault: FaultTarget,
        #[command(flatten)]
        output: ClientAndFormat,
    },
    /// Show the faults that are on, and how often each has been triggered
    List(ClientAndFormat),
    /// Switch one fault off, or all
    Clear {
        /// Which one [default: all]
        #[arg(value_parser = |text: &str| text.parse::<u64>().or(Err("give a number from `fault list`, or none for all")))]
        id: Option<u64>,
        #[command(flatten)]
        output: ClientAndFormat,
    },
}

#[derive(Args, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct FaultTarget {
    /// What happens: to a watch, or to a write (409, 429, 500, or no answer to one that was made)
    #[arg(value_parser = EFFECTS)]
    effect: String,
    /// Only this user, or the program whose User-Agent is this up to its first slash [default: every client]
    #[arg(long, value_name = "NAME")]
    client: Option<String>,
    /// Only this kind, as kubectl takes it [default: every kind]
    #[arg(long, value_name = "KIND")]
    kind: Option<String>,
    /// Only these of create, update, patch and delete
    #[arg(long = "verb", value_name = "VERBS", value_delimiter = ',')]
    verbs: Vec<String>,
    /// How likely it is at each write or event, from 0 to 1 [default: 1]
    #[arg(long, value_name = "P", value_parser = chance)]
    chance: Option<f64>,
    /// Trigger it at most this many times
    #[arg(long, value_name = "N")]
    times: Option<u64>,
    /// With the same seed, it is triggered by the same writes or events
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// How late delay-watch makes each event, as in 500ms [default: until the fault is cleared]
    #[arg(long = "delay", value_name = "TIME", value_parser = milliseconds)]
    delay_millis: Option<u64>,
}

pub(super) fn fault(action: Action) -> Result<(), Error> {
    let (output, method, path, body) = match action {
        Action::Add { fault, output } => (output, "POST", PATH.to_owned(), json!(fault).to_string()),
        Action::List(output) => (output, "GET", PATH.to_owned(), String::new()),
        Action::Clear { id: None, output } => (output, "DELETE", PATH.to_owned(), String::new()),
        Action::Clear { id: Some(id), output } => (output, "DELETE", format!("{PATH}/{id}"), String::new()),
    };
    let answer: Value = output.client.connect()?.send(method, &path, &body)?;
    output.format.say(&answer, |answer| match answer.as_array().map_or(std::slice::from_ref(answer), Vec::as_slice) {
        [] => vec!["No fault is on.".to_owned()],
        faults if method == "DELETE" => [vec!["Cleared:".to_owned()], lines(faults)].concat(),
        faults => lines(faults),
    });
    Ok(())
}

pub(super) fn lines(faults: &[Value]) -> Vec<String> {
    let rows = faults.iter().map(|fault| {
        let or_any = |field: &str| fault[field].as_str().unwrap_or("any").to_owned();
        let mut effect = vec![text(&fault["effect"]).to_owned()];
        effect.extend(items(&fault["verbs"]).map(|verb| text(verb).to_owned()));
        effect.extend(fault["delayMillis"].as_u64().map(|millis| format!("by {millis}ms")));
        let chance = fault["chance"].as_f64().map_or("always".to_owned(), |it| format!("{it}, seed {}", fault["seed"]));
        let most = fault["times"].as_u64().map(|times| format!(", at most {times}")).unwrap_or_default();
        let struck = format!("{} of {}{most}", fault["struck"], fault["seen"]);
        [fault["id"].to_string(), effect.join(" "), or_any("client"), or_any("kind"), chance, struck]
    });
    let heading = ["FAULT", "EFFECT", "CLIENT", "KIND", "CHANCE", "STRUCK"].map(str::to_owned);
    table([heading].into_iter().chain(rows))
}

/// JSON has no way to write NaN, which would arrive as no chance at all.
fn chance(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|chance| (0.0..=1.0).contains(chance)).ok_or("give a number from 0 to 1")
}

fn milliseconds(text: &str) -> Result<u64, &'static str> {
    let time = text.parse::<jiff::SignedDuration>().ok().filter(|time| !time.is_negative());
    time.map(|time| time.as_millis().try_into().unwrap_or(u64::MAX)).ok_or("give a time such as 500ms or 2s")
}
