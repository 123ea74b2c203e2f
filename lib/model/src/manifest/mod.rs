//! Reads a manifest file, in any of the forms that editors and tools save.
//!
//! There are three steps. `text` undoes what editors and shells do to bytes. The text is then cut into documents,
//! as JSON if it is that, and otherwise as YAML. Last, each List gives way to its items. Whoever gets an error here
//! is looking at the file in an editor, so it names the document, the line, and the likeliest cause.

mod text;

use std::fmt;

use serde_json::Value;

use crate::json::{self, ParseError, Parsed};
use crate::yaml;

/// One object of a file. It has an `apiVersion` and a `kind`, and is not a List.
#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    pub place: Location,
    pub value: Value,
    /// The paths, within this object, of keys that were given twice.
    pub duplicates: Vec<String>,
}

/// Where in its file an object is: `document 2`, or `document 2, item 3`. Both count from 1; empty documents count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    document: usize,
    /// Which item, in each of the Lists around it.
    items: Vec<usize>,
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "document {}", self.document)?;
        self.items.iter().try_for_each(|item| write!(formatter, ", item {item}"))
    }
}

/// Why a file is not a manifest.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}, line {line}{}: {cause}", column.map(|column| format!(", column {column}")).unwrap_or_default())]
pub struct ManifestError {
    place: Location,
    /// For a fault of a whole object, the line on which its document starts.
    line: usize,
    column: Option<usize>,
    cause: String,
}

impl ManifestError {
    fn new(document: usize, ParseError { line, column, cause }: ParseError) -> Self {
        Self { place: Location { document, items: Vec::new() }, line, column: Some(column), cause }
    }
}

/// The objects of a file, in its order. A file with only comments has none.
pub fn parse(bytes: &[u8]) -> Result<Vec<Document>, ManifestError> {
    let text = text::decode(bytes).map_err(locate)?;
    let documents = split(&text).map_err(|error| explain(error, &text))?;
    let mut objects = Vec::new();
    for (document, (line, Parsed { value, duplicates })) in (1..).zip(documents) {
        if !value.is_null() {
            let place = Location { document, items: Vec::new() };
            flatten(Document { place, value, duplicates }, line, &mut objects)?;
        }
    }
    Ok(objects)
}

/// What comes before a bad byte says which document holds it, even if that breaks off in the middle.
fn locate(text::Unreadable { before, cause }: text::Unreadable) -> ManifestError {
    let error = ParseError::after(&before, cause);
    match split(&before) {
        Ok(documents) => ManifestError::new(documents.len().max(1), error),
        // A fault in an earlier document hides those after it, so it has to be fixed first.
        Err(earlier) if before.lines().skip(earlier.line).any(|line| line.starts_with("---")) => {
            explain(earlier, &before)
        }
        Err(cut_short) => ManifestError::new(cut_short.place.document, error),
    }
}

/// Each document, with the line on which it starts.
fn split(text: &str) -> Result<Vec<(usize, Parsed)>, ManifestError> {
    let read_yaml = |text: &str| {
        let mut reader = yaml::Reader::new(text);
        numbered(std::iter::from_fn(|| reader.document().transpose()))
    };
    let as_yaml = || read_yaml(text).or_else(|_| read_yaml(&yaml::repair(text)));
    if !text.trim_start().starts_with('{') {
        return as_yaml();
    }
    // YAML may start with a brace too. If the text is neither, it is likelier the one that was read further.
    numbered(json::stream(text)).or_else(|not_json| {
        as_yaml().map_err(|not_yaml| if not_yaml.line > not_json.line { not_yaml } else { not_json })
    })
}

fn numbered<T>(documents: impl Iterator<Item = Result<T, ParseError>>) -> Result<Vec<T>, ManifestError> {
    (1..).zip(documents).map(|(number, read)| read.map_err(|error| ManifestError::new(number, error))).collect()
}

/// A parser says what it expected. Where the line shows a common mistake, that is more use.
fn explain(mut error: ManifestError, text: &str) -> ManifestError {
    let line = text.lines().nth(error.line.saturating_sub(1)).unwrap_or_default();
    let is_json = text.trim_start().starts_with('{');
    let lines = || text.lines().map(str::trim_start);
    let is_comment = |line: &str| line.starts_with("//") || line.starts_with("/*");
    let is_commented_json = lines().find(|line| !is_comment(line)).is_some_and(|line| line.starts_with('{'))
        && lines().any(|line| is_comment(line) || line.contains(" //"));
    // A key with a no-break space after it is no key, which the parser may notice only on the next line.
    let has_odd_space =
        lines().take(error.line).skip(error.line.saturating_sub(2)).any(|line| line.contains(":\u{a0}"));
    match line.trim_start_matches(' ').chars().next() {
        _ if line.contains("{{") => {
            error.cause += "; if '{{' is part of a template, render it first, as with `helm template`";
        }
        Some('`') if line.contains("```") => error.cause = "this is a Markdown fence; delete the lines with ```".into(),
        _ if is_commented_json => error.cause += "; JSON has no comments, so delete any that start with // or /*",
        Some('\t') if is_json => {}
        Some('\t') => error.cause = yaml::TAB_INDENTATION.into(),
        Some(odd) if odd.is_whitespace() => error.cause = yaml::ODD_INDENTATION.into(),
        _ if has_odd_space => error.cause += "; a colon here or on the line above has a non-breaking space after it",
        _ => {}
    }
    error
}

/// Adds `document` to `objects`, or its items if it is a List.
fn flatten(mut document: Document, line: usize, objects: &mut Vec<Document>) -> Result<(), ManifestError> {
    let refuse = |cause: String| ManifestError { place: document.place.clone(), line, column: None, cause };
    let (api_version, kind) = type_of(&document.value).map_err(refuse)?;
    // A custom kind may be called `AllowList`, or have items, and be no List.
    let has_items = document.value.get("items").is_some();
    let is_nameless = document.value["metadata"]["name"].is_null();
    let item_kind = kind.strip_suffix("List").filter(|of| of.is_empty() || has_items);
    let Some(item_kind) = item_kind.or((has_items && is_nameless).then_some(&kind)) else {
        objects.push(document);
        return Ok(());
    };
    // The List's own duplicate keys are reported with its first item.
    let (of_items, mut own): (Vec<_>, Vec<_>) =
        std::mem::take(&mut document.duplicates).into_iter().partition(|path| path.starts_with("items["));
    let items = match document.value["items"].take() {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        _ => return Err(refuse("the items of a List must be a list".into())),
    };
    for (index, mut value) in items.into_iter().enumerate() {
        // The API leaves the type out of the items of a `ServiceList`.
        if let Some(fields) = value.as_object_mut().filter(|_| !item_kind.is_empty()) {
            for (name, implied) in [("apiVersion", &*api_version), ("kind", item_kind)] {
                if fields.get(name).is_none_or(|given| given.is_null() || given == "") {
                    fields.insert(name.to_owned(), implied.into());
                }
            }
        }
        let mut place = document.place.clone();
        place.items.push(index + 1);
        let prefix = format!("items[{index}].");
        let duplicates = of_items.iter().filter_map(|path| Some(path.strip_prefix(&prefix)?.into()));
        flatten(Document { place, value, duplicates: own.drain(..).chain(duplicates).collect() }, line, objects)?;
    }
    Ok(())
}

fn type_of(value: &Value) -> Result<(String, String), String> {
    let fields = value.as_object().ok_or_else(|| {
        let found = if value.is_array() { "a list" } else { "a single value" };
        format!("expected an object with an apiVersion and a kind, but found {found}")
    })?;
    let field = |name| match fields.get(name) {
        Some(Value::String(text)) if !text.is_empty() => Ok(text.clone()),
        None | Some(Value::Null | Value::String(_)) => Err(format!("the object has no {name}")),
        Some(_) => Err(format!("the object's {name} must be a string")),
    };
    Ok((field("apiVersion")?, field("kind")?))
}
