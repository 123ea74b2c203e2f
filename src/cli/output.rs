//! What the commands print. Messages quote users' files, names and objects, which must not be able to drive the terminal.

use std::io::Write;

use clap::Args;
use serde::Serialize;

#[derive(Args)]
pub(super) struct Format {
    /// How to print it
    #[arg(short, long, value_name = "FORMAT", default_value = "text", value_parser = ["text", "json"])]
    output: String,
}

impl Format {
    pub(super) fn is_json(&self) -> bool {
        self.output == "json"
    }

    pub(super) fn say<T: Serialize>(&self, value: &T, as_text: impl FnOnce(&T) -> Vec<String>) {
        if self.is_json() {
            say(format!("{:#}", serde_json::json!(value)).lines().map(printable_json));
        } else {
            say(as_text(value));
        }
    }
}

/// Returns whether anybody is still reading. A reader that has gone, such as `head`, is no failure.
pub(super) fn say(lines: impl IntoIterator<Item = impl AsRef<str>>) -> bool {
    let text: String = lines.into_iter().map(|line| printable(line.as_ref()) + "\n").collect();
    let written = std::io::stdout().write_all(text.as_bytes());
    written.inspect_err(|error| tracing::debug!("cannot write to standard output: {error}")).is_ok()
}

pub(super) fn complain(message: &str) {
    for line in message.lines() {
        // If even stderr is closed, the exit code is all that is left.
        drop(writeln!(std::io::stderr(), "kicksled: {}", printable(line)));
    }
}

pub(super) fn printable(text: &str) -> String {
    escaped(text, |c| c.escape_default().to_string())
}

/// A line of JSON that is printable, and means the same.
pub(super) fn printable_json(line: &str) -> String {
    escaped(line, |c| format!("\\u{:04x}", u32::from(c)))
}

/// Those that turn the direction of writing could make one line read as another.
fn escaped(text: &str, escape: impl Fn(char) -> String) -> String {
    let is_unsafe = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if is_unsafe(c) { escape(c) } else { c.to_string() }).collect()
}

/// Columns as wide as their widest cells.
pub(super) fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Vec<String> {
    let rows = Vec::from_iter(rows);
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let line =
        |row: &[String]| String::from_iter(row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}   ")));
    rows.iter().map(|row| line(row).trim_end().to_owned()).collect()
}

/// A text in lines that fit a terminal. The first begins with `lead`, and the others with as many spaces.
pub(super) fn wrapped(lead: &str, text: &str) -> Vec<String> {
    const WIDTH: usize = 100;
    let (indent, mut lines, mut line) = (lead.chars().count(), Vec::new(), lead.to_owned());
    for word in text.split(' ') {
        let length = line.chars().count();
        if length > indent && length + word.chars().count() > WIDTH {
            lines.push(std::mem::replace(&mut line, " ".repeat(indent)).trim_end().to_owned());
        }
        line.extend([word, " "]);
    }
    lines.push(line.trim_end().to_owned());
    lines
}
