//! `kicksled log` and `kicksled trace`: the log in order of time, and as a tree of causes.

use std::io::BufRead;

use clap::Args;
use kicksled_explain::history::{Field, Line, Trace, TraceStep};
use serde_json::Value;

use super::client::{ClientFlags, query};
use super::names::NamespaceFlag;
use super::output::{Format, complain, printable_json, say};
use crate::cluster::namespace_name;
use crate::error::{Context, Error};

/// A deeper tree is drawn no further to the right.
const MAX_INDENT: usize = 24;

#[derive(Args)]
pub(super) struct LogFlags {
    #[command(flatten)]
    client: ClientFlags,
    /// Only these kinds or objects, as in `pods` or `svc/web` [default: all]
    #[arg(value_name = "KIND[/NAME]", value_delimiter = ',')]
    objects: Vec<String>,
    /// Go on printing changes as they are made
    #[arg(short, long)]
    follow: bool,
    /// Only in this namespace [default: all]
    #[arg(short, long, value_name = "NAME", value_parser = namespace_name)]
    namespace: Option<String>,
    /// In every namespace, as it is anyway
    #[arg(short = 'A', long = "all-namespaces", conflicts_with = "namespace")]
    _all_namespaces: bool,
    /// Only by these writers, as in `endpointslice` or `kubectl`
    #[arg(short, long, value_name = "NAMES", value_delimiter = ',')]
    writer: Vec<String>,
    /// Only after this revision
    #[arg(long, value_name = "REVISION", value_parser = revision)]
    since: Option<u64>,
    /// Only this many of the newest changes
    #[arg(long, value_name = "N")]
    tail: Option<u64>,
    /// Show every field that changed
    #[arg(long)]
    diff: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
pub(super) struct TraceFlags {
    #[command(flatten)]
    client: ClientFlags,
    /// A revision; or an object, as in `deploy/web`, for the last write that a client made to it
    #[arg(value_name = "REVISION|KIND/NAME", required = true, num_args = 1..=2)]
    subject: Vec<String>,
    #[command(flatten)]
    namespace: NamespaceFlag,
    #[command(flatten)]
    format: Format,
}

/// As it is printed, with or without its `#`.
fn revision(text: &str) -> Result<u64, &'static str> {
    text.trim_start_matches('#').parse().or(Err("give a revision, which is a number in the log's first column"))
}

pub(super) fn log(flags: LogFlags) -> Result<(), Error> {
    let LogFlags { client, objects, follow, namespace, writer, since, tail, diff, format, .. } = flags;
    let mut pairs = vec![("follow", follow.to_string()), ("fields", diff.to_string())];
    pairs.extend(objects.into_iter().map(|object| ("object", object)));
    pairs.extend(writer.into_iter().map(|writer| ("writer", writer)));
    pairs.extend(namespace.map(|namespace| ("namespace", namespace)));
    pairs.extend([("since", since), ("tail", tail)].into_iter().filter_map(|(name, it)| Some((name, it?.to_string()))));
    let answer = client.connect()?.stream("GET", &format!("/kicksled/v1/log?{}", query(pairs)), "")?;

    if !format.is_json() {
        say([format!("{:>8}  {:12}  {:25}  CHANGE", "REVISION", "TIME (UTC)", "WRITER")]);
    }
    let mut is_empty = true;
    for text in answer.lines() {
        is_empty = false;
        let text = text.context("the log has broken off")?;
        let is_read = match serde_json::from_str::<Line>(&text) {
            _ if text.is_empty() => true,
            Ok(_) if format.is_json() => say([printable_json(&text)]),
            Ok(line) => {
                let time = line.time.get(11..23).unwrap_or_default();
                let row = format!("{:>8}  {time}  {:25}  {}", line.revision, line.writer, describe(&line));
                say([row].into_iter().chain(fields(&line, 12)))
            }
            Err(error) => {
                let last: Value = text.parse().unwrap_or_default();
                let why = last["message"].as_str().map(str::to_owned);
                return Err(Error::new(why.unwrap_or(format!("the log has broken off: {error}"))));
            }
        };
        if !is_read {
            return Ok(());
        }
    }
    if follow {
        return Err(Error::new("the cluster has stopped"));
    } else if is_empty {
        complain("no change in the log matches");
    }
    Ok(())
}

pub(super) fn trace(TraceFlags { client, subject, namespace, format }: TraceFlags) -> Result<(), Error> {
    let client = client.connect()?;
    let pairs = [("of", subject.join("/")), ("namespace", namespace.or_that_of(&client))];
    client.get(&format!("/kicksled/v1/trace?{}", query(pairs))).map(|trace| format.say(&trace, tree))
}

/// As in `update Service default/web: spec.type "ClusterIP" → "NodePort"`.
pub(super) fn describe(Line { verb, object, summary, .. }: &Line) -> String {
    format!("{verb} {object}{}{summary}", if summary.is_empty() { "" } else { ": " })
}

/// The same, after its revision and its writer.
pub(super) fn describe_in_full(line: &Line) -> String {
    format!("#{} {}: {}", line.revision, line.writer, describe(line))
}

pub(super) fn fields(line: &Line, indent: usize) -> Vec<String> {
    let each = line.fields.iter().map(|Field { path, before, after }| match (before, after) {
        (Some(before), Some(after)) => format!("~ {path}: {before} → {after}"),
        (Some(before), None) => format!("- {path}: {before}"),
        (None, after) => format!("+ {path}: {}", after.as_deref().unwrap_or_default()),
    });
    let more = (line.more_fields > 0).then(|| format!("and {} more", line.more_fields));
    each.chain(more).map(|text| format!("{:indent$}{text}", "")).collect()
}

fn tree(Trace { origins, steps, more_steps, total_micros, waiting }: &Trace) -> Vec<String> {
    let mut lines =
        Vec::from_iter(origins.iter().map(|line| format!("{:>10}  {}", "because of", describe_in_full(line))));
    // For each depth down to the current step, whether a later step hangs from the same parent.
    let mut goes_on = Vec::new();
    for (index, TraceStep { depth, micros, is_later, change, service, moves }) in steps.iter().enumerate() {
        let next = steps[index + 1..].iter().find(|later| later.depth <= *depth);
        goes_on.truncate(depth.saturating_sub(1));
        goes_on.extend((*depth > 0).then(|| next.is_some_and(|next| next.depth == *depth)));
        let shown = &goes_on[goes_on.len().saturating_sub(MAX_INDENT)..];
        let stem = |of: &[bool]| String::from_iter(of.iter().map(|&goes_on| if goes_on { "│ " } else { "  " }));
        let branch =
            shown.split_last().map_or(String::new(), |(&last, above)| stem(above) + if last { "├ " } else { "└ " });
        let time = if *depth == 0 { String::new() } else { format!("+{}", duration(*micros)) };
        let what = match (change, moves.first()) {
            (Some(line), _) => {
                describe_in_full(line) + if *is_later { " (set off by a timer or a process)" } else { "" }
            }
            (None, Some(first)) => format!("proxy: {first}"),
            (None, None) => format!("proxy: {}", service.as_ref().map(ToString::to_string).unwrap_or_default()),
        };
        lines.push(format!("{time:>10}  {branch}{what}"));
        lines.extend(moves.iter().skip(1).map(|text| format!("{:10}  {}       {text}", "", stem(shown))));
    }
    lines.extend((*more_steps > 0).then(|| format!("{:10}  and {more_steps} more", "")));
    lines.push(String::new());
    let total = duration(*total_micros);
    lines.push(match steps.len() {
        1 if waiting.is_empty() => "It caused nothing else.".to_owned(),
        1 => "It has caused nothing so far.".to_owned(),
        _ => format!("The last of it came {total} after the write. Each time is since the step's cause."),
    });
    lines.extend((!waiting.is_empty()).then(|| format!("More may follow from: {}.", waiting.join(", "))));
    lines
}

fn duration(micros: u64) -> String {
    let millis = micros as f64 / 1000.0;
    if millis < 1000.0 { format!("{millis:.2} ms") } else { format!("{:.2} s", millis / 1000.0) }
}
