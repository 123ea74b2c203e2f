//! Turns a file's bytes into text with `\n` between its lines, whichever system saved it.
//!
//! Windows PowerShell's `>` writes UTF-16, Notepad may add a byte order mark, and `copy a+b` ends with a Ctrl-Z. Those
//! can be undone for certain. A legacy encoding such as Latin-1 cannot be told from similar ones, and is refused.

use crate::yaml::{CONTROL_CHARACTER, NOT_UTF8, is_forbidden};

/// A file that cannot be decoded, with the text before the first bad byte.
pub(super) struct Unreadable {
    pub(super) before: String,
    pub(super) cause: &'static str,
}

pub(super) fn decode(bytes: &[u8]) -> Result<String, Unreadable> {
    // A manifest starts with ASCII, so without a byte order mark the zeros give the encoding away.
    let (raw, fault) = match bytes {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, ..] => (String::new(), Some(NOT_UTF8)),
        [0xff, 0xfe, ..] | [_, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, _, ..] => utf16(bytes, u16::from_be_bytes),
        _ => match bytes.utf8_chunks().next() {
            Some(chunk) => (chunk.valid().into(), (!chunk.invalid().is_empty()).then_some(NOT_UTF8)),
            None => (String::new(), None),
        },
    };
    let mut text = normalize_text(&raw);
    if let Some(at) = text.find(is_forbidden) {
        text.truncate(at);
        return Err(Unreadable { before: text, cause: CONTROL_CHARACTER });
    }
    match fault {
        Some(cause) => Err(Unreadable { before: text, cause }),
        None => Ok(text),
    }
}

/// As much as can be decoded, and why the rest cannot.
fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> (String, Option<&'static str>) {
    let (pairs, odd) = bytes.as_chunks();
    let text: String = char::decode_utf16(pairs.iter().copied().map(unit)).map_while(Result::ok).collect();
    let whole = text.encode_utf16().count() == pairs.len() && matches!(odd, [] | [0x1a]);
    (text, (!whole).then_some("the UTF-16 text is broken here; save it as UTF-8"))
}

fn normalize_text(raw: &str) -> String {
    let raw = raw.trim_start_matches('\u{feff}');
    let raw = raw.trim_end().strip_suffix('\u{1a}').unwrap_or(raw);
    // Files that were joined keep their byte order marks, each at the start of a line.
    raw.replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n")
}
