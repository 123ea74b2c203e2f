//! Words the unknown and duplicate fields of a body as upstream's decoders do, since programs match those messages.
//!
//! A tree keeps neither the order of its fields nor their lines. So the body's text is read again, if it has faults.

use bytes::Bytes;
use kicksled_model::yaml;

/// The text that a request's body was read from.
#[derive(Clone, Default)]
pub(crate) enum BodyText {
    /// The text makes no difference: duplicates come first, and then unknown fields by name.
    #[default]
    Ignored,
    /// Faults come in the order of the text.
    Json(Bytes),
    /// A duplicate is reported by its line.
    Yaml(Bytes),
}

impl BodyText {
    /// A message for each of these paths.
    pub(super) fn describe(&self, duplicates: &[String], unknown: &[String]) -> Vec<String> {
        let mut faults = Vec::from_iter(duplicates.iter().map(|path| (path, true)));
        faults.extend(unknown.iter().map(|path| (path, false)));
        let mut by_line = Vec::new();
        match self {
            Self::Json(text) if faults.len() > 1 => {
                let text = String::from_utf8_lossy(text);
                faults.sort_by_cached_key(|&(path, is_duplicate)| offset(&text, path, is_duplicate));
            }
            Self::Yaml(text) if !duplicates.is_empty() => {
                let keys = yaml::duplicate_keys(text).into_iter();
                by_line.extend(keys.map(|(line, key)| format!("line {line}: key {key:?} already set in map")));
                faults.retain(|(_, is_duplicate)| !is_duplicate || by_line.is_empty());
            }
            _ => {}
        }
        let word =
            |(path, is_duplicate)| format!("{} field {path:?}", if is_duplicate { "duplicate" } else { "unknown" });
        by_line.into_iter().chain(faults.into_iter().map(word)).collect()
    }
}

/// Where a field stands in JSON, found by searching for each of its path's keys in turn. A key of the same name in
/// another object can mislead this, which only changes the order of the messages.
fn offset(text: &str, path: &str, is_duplicate: bool) -> usize {
    let keys = path.split('.').map(|step| step.split('[').next().unwrap_or(step));
    let repeated = keys.clone().next_back().filter(|_| is_duplicate);
    let next = |from: usize, key: &str| {
        let quoted = format!("\"{key}\"");
        let mut ends = text[from..].match_indices(&quoted).map(|(start, _)| from + start + quoted.len());
        ends.find(|&end| text[end..].trim_start().starts_with(':'))
    };
    keys.chain(repeated).try_fold(0, next).unwrap_or(text.len())
}
