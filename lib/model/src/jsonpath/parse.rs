//! Reads a path into its segments.
//!
//! What Kubernetes accepts in a definition must be accepted here, so some invalid paths are accepted, and find nothing.

use std::cmp::Ordering;
use std::str::FromStr;

use serde_json::Value;

use super::{Filter, JsonPath, Operand, Segment};

const MAX_LENGTH: usize = 4096;

impl FromStr for JsonPath {
    type Err = String;

    fn from_str(mut rest: &str) -> Result<Self, String> {
        if rest.len() > MAX_LENGTH {
            return Err(format!("the path is longer than {MAX_LENGTH} bytes"));
        }
        let mut steps = Vec::new();
        loop {
            // Both `$` and `@` stand for where the search already is.
            rest = rest.trim_start_matches([' ', '$', '@']);
            if rest.is_empty() {
                return Ok(Self(steps));
            } else if let Some(after) = rest.strip_prefix("..") {
                if matches!(steps.last(), Some(Segment::Descendants)) {
                    return Err("'..' may not follow '..'".into());
                }
                steps.push(Segment::Descendants);
                // The second dot also leads a key, if one follows.
                let has_key = after.starts_with(|next: char| next.is_alphanumeric() || next == '_');
                rest = if has_key { &rest[1..] } else { after };
            } else if let Some(after) = rest.strip_prefix('.') {
                let (key, after) = after.split_at(key_length(after));
                steps.push(if key == "*" { Segment::Children } else { Segment::Key(key.replace('\\', "")) });
                rest = after;
            } else if let Some(after) = rest.strip_prefix("[?(") {
                let (filter, after) = after.split_at(find_unquoted(after, &[')']).unwrap_or(after.len()));
                rest = after.strip_prefix(")]").ok_or("a '[?(' is not closed by ')]'")?;
                steps.push(Segment::Filter(parse_filter(filter)?));
            } else if let Some((inside, after)) = rest.strip_prefix('[').and_then(|after| after.split_once(']')) {
                let choices = inside.split(',').map(|choice| parse_choice(choice.trim_matches(' ')));
                steps.push(Segment::Union(choices.collect::<Result<_, _>>()?));
                rest = after;
            } else {
                return Err(format!("expected '.' or '[...]' at {rest:?}"));
            }
        }
    }
}

fn key_length(text: &str) -> usize {
    let mut escaped = false;
    let ends = |next: char| {
        let ends = !escaped && " \t\r\n.,[]{}$@".contains(next);
        escaped = !escaped && next == '\\';
        ends
    };
    text.find(ends).unwrap_or(text.len())
}

fn find_unquoted(text: &str, wanted: &[char]) -> Option<usize> {
    let (mut quote, mut escaped) = (None, false);
    text.find(|next: char| {
        match quote {
            None if matches!(next, '"' | '\'') => quote = Some(next),
            Some(open) if next == open && !escaped => quote = None,
            _ => {}
        }
        escaped = !escaped && next == '\\';
        quote.is_none() && wanted.contains(&next)
    })
}

/// One of the things between brackets. Quotes do not protect a dot: `['a.b']` is `.a.b`.
fn parse_choice(text: &str) -> Result<JsonPath, String> {
    if let Some(key) = text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
        return format!(".{key}").parse();
    }
    let malformed = || format!("[{text}] is neither an index, a slice, '*' nor a key in single quotes");
    let bound = |bound: &str| (!bound.is_empty()).then(|| bound.parse().map_err(|_| malformed())).transpose();
    let bounds = if text == "*" { ":" } else { text }.split(':').map(bound).collect::<Result<Vec<_>, _>>()?;
    Ok(JsonPath(vec![match bounds[..] {
        [index] => Segment::Index(index.unwrap_or(0)),
        [start, end] => Segment::Slice(start, end, None),
        [start, end, stride] => Segment::Slice(start, end, stride),
        _ => return Err(malformed()),
    }]))
}

/// A filter ends at the first `)` outside quotes, so none can hold another, and the recursion is shallow.
fn parse_filter(text: &str) -> Result<Filter, String> {
    use Ordering::{Equal, Greater, Less};
    const SIGNS: [char; 4] = ['!', '<', '=', '>'];
    let Some((left, rest)) = find_unquoted(text, &SIGNS).map(|at| text.split_at(at)) else {
        return text.parse().map(Filter::Has);
    };
    let right = rest.trim_start_matches(SIGNS);
    let passing: &[Ordering] = match &rest[..rest.len() - right.len()] {
        "==" => &[Equal],
        "!=" => &[Less, Greater],
        "<" => &[Less],
        "<=" => &[Less, Equal],
        ">" => &[Greater],
        ">=" => &[Greater, Equal],
        // Kubernetes refuses other operators only when it compares, so the column exists but is empty.
        _ => &[],
    };
    Ok(Filter::Compares(parse_operand(left)?, passing, parse_operand(right)?))
}

fn parse_operand(text: &str) -> Result<Operand, String> {
    let text = text.trim_matches(' ');
    let quoted = ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote));
    let literal = if let Some(inside) = quoted {
        let as_json = inside.replace(r"\'", "'").replace(r#"\""#, "\"").replace('"', r#"\""#);
        serde_json::from_str(&format!("\"{as_json}\"")).map_err(|_| format!("{text} has an unknown escape"))?
    } else if let Ok(truth) = text.parse() {
        Value::Bool(truth)
    } else if text.starts_with(|first: char| first.is_ascii_digit() || matches!(first, '-' | '+')) {
        let number = text.parse::<i64>().map(Value::from).or_else(|_| text.parse::<f64>().map(Value::from));
        number.map_err(|_| format!("{text} is not a number"))?
    } else if text.starts_with(char::is_alphabetic) {
        // A word without quotes is likewise let through, and compares with nothing.
        Value::Null
    } else {
        return text.parse().map(Operand::Path);
    };
    Ok(Operand::Literal(literal))
}
