//! The `Warning` headers, which kubectl prints beside an answer.
//!
//! Warnings quote the client's own text, which must not escape its header. Clients limit the size of headers, so the
//! number and length of warnings are limited too.

use axum::http::{HeaderValue, header};
use axum::response::Response;

const MAX_WARNINGS: usize = 64;

/// For all of them together.
const MAX_CHARACTERS: usize = 4096;

/// What each is cut to, if they do not all fit.
const SHORT_CHARACTERS: usize = 256;

pub(super) fn warn(mut response: Response, warnings: &[String]) -> Response {
    let mut distinct = Vec::new();
    for warning in warnings {
        if distinct.len() < MAX_WARNINGS && !warning.is_empty() && !distinct.contains(&warning) {
            distinct.push(warning);
        }
    }
    let all_fit = distinct.iter().flat_map(|warning| printable(warning)).count() <= MAX_CHARACTERS;
    let mut room = MAX_CHARACTERS;
    for warning in distinct {
        let text: String = printable(warning).take(if all_fit { room } else { SHORT_CHARACTERS }).collect();
        let Some(left) = room.checked_sub(text.chars().count()) else { break };
        room = left;
        let value = format!(r#"299 - "{}""#, text.replace('\\', r"\\").replace('"', r#"\""#));
        if let Ok(value) = HeaderValue::from_bytes(value.as_bytes()) {
            response.headers_mut().append(header::WARNING, value);
        }
    }
    response
}

fn printable(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|character| !character.is_control())
}
