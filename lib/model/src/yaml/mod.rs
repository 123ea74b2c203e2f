//! Reads YAML as kubectl does, into JSON's values.
//!
//! The parser of `serde-saphyr` turns text into events: a mapping starts, here is a scalar, the mapping ends. This
//! module builds a tree from them, and `scalar` says what each scalar means. Working from events, not through serde,
//! is what lets it tell a key given twice from one that overrides a merge (`<<`), and follow kubectl's dialect.
//!
//! An alias is a copy of its anchor, and an anchor may hold aliases, so a few lines can stand for gigabytes. So the
//! size and the depth of every copy are checked before it is made.

mod repair;
mod scalar;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{ErrorKind, Event, Marker, Parser, ScalarStyle, ScanError, StrInput};

pub(crate) use self::repair::repair;
use crate::conform::Path;
use crate::field_error::abridged;
use crate::json::{Duplicates, MAX_DEPTH, MAX_DUPLICATES, ParseError, Parsed, too_deep};

/// How much the anchors and aliases of one text may copy, in all.
const MAX_ALIAS_BYTES: usize = 16 << 20;
/// The size of a value, apart from its text.
const VALUE_BYTES: usize = size_of::<Value>();

pub(crate) const NOT_UTF8: &str = "the text is not UTF-8 here; save it as UTF-8";
pub(crate) const CONTROL_CHARACTER: &str = "there is a control character here; remove it, or write it as an escape";
pub(crate) const TAB_INDENTATION: &str = "the line is indented with a tab; YAML needs spaces";
pub(crate) const ODD_INDENTATION: &str =
    "the line is indented with a non-breaking or other odd space; use plain spaces";

/// Reads one YAML document. Empty documents around it are ignored, and a text with nothing else is null.
pub fn parse(bytes: &[u8]) -> Result<Parsed, ParseError> {
    let mut reader = Reader::new(text(bytes)?);
    let mut only = Parsed { value: Value::Null, duplicates: Vec::new() };
    while let Some((line, document)) = reader.document()? {
        if only.value.is_null() {
            only = document;
        } else if !document.value.is_null() {
            return Err(ParseError { line, column: 1, cause: "a second document starts here; send one only".into() });
        }
    }
    Ok(only)
}

/// The first keys that a document gives twice, each with the line of its later value.
pub fn duplicate_keys(bytes: &[u8]) -> Vec<(usize, String)> {
    let mut reader = Reader::new(text(bytes).unwrap_or_default());
    while let Ok(Some(_)) = reader.document() {}
    reader.duplicate_keys
}

/// Writes one document that [`parse`] reads back as the same value.
pub fn to_string(value: &Value) -> String {
    // JSON is YAML too, so it is the fallback.
    let written = serde_saphyr::to_string(value).ok();
    written
        .filter(|text| parse(text.as_bytes()).is_ok_and(|read| read.value == *value))
        .unwrap_or_else(|| format!("{value:#}\n"))
}

fn text(bytes: &[u8]) -> Result<&str, ParseError> {
    let text = str::from_utf8(bytes)
        .map_err(|error| ParseError::after(&String::from_utf8_lossy(&bytes[..error.valid_up_to()]), NOT_UTF8))?;
    text.split_once(is_forbidden).map_or(Ok(text), |(before, _)| Err(ParseError::after(before, CONTROL_CHARACTER)))
}

/// Whether neither YAML nor JSON may hold this character unescaped.
pub(crate) fn is_forbidden(character: char) -> bool {
    character < ' ' && !matches!(character, '\t' | '\n' | '\r')
}

/// Reads the documents of a text, one after another.
pub(crate) struct Reader<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    /// Where the latest event starts.
    at: Marker,
    duplicates: Duplicates,
    duplicate_keys: Vec<(usize, String)>,
    anchors: BTreeMap<usize, ParsedValue>,
    copied_bytes: usize,
}

/// A value, with the measures that say whether it may be copied.
#[derive(Clone)]
struct ParsedValue {
    value: Value,
    bytes: usize,
    /// How many levels of objects and lists it has.
    height: usize,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let (parser, at) = (Parser::new_from_str(text), Marker::new(0, 1, 0));
        Self {
            text,
            parser,
            at,
            duplicates: Duplicates::default(),
            duplicate_keys: Vec::new(),
            anchors: BTreeMap::new(),
            copied_bytes: 0,
        }
    }

    /// The next document, and the line on which its content starts.
    pub(crate) fn document(&mut self) -> Result<Option<(usize, Parsed)>, ParseError> {
        let Some(event) = self.event()? else { return Ok(None) };
        let line = self.at.line();
        let value = self.node(event, &Path::ROOT)?.value;
        // Trouble after the last value belongs to this document, not the next.
        self.parser.next().transpose().map_err(|error| scan_error(&error, self.text))?;
        Ok(Some((line, std::mem::take(&mut self.duplicates).of(value))))
    }

    /// The event that starts the next value, or `None` where the enclosing list, mapping or text ends.
    fn event(&mut self) -> Result<Option<Event<'a>>, ParseError> {
        for parsed in &mut self.parser {
            let (event, span) = parsed.map_err(|error| scan_error(&error, self.text))?;
            self.at = span.start;
            match event {
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => break,
                event if event.is_node() => return Ok(Some(event)),
                _ => {}
            }
        }
        Ok(None)
    }

    fn node(&mut self, event: Event<'a>, path: &Path) -> Result<ParsedValue, ParseError> {
        let anchor = event.anchor_id();
        let node = match event {
            Event::Scalar { value, style, tag, .. } => {
                self.check_indentation(&value, style)?;
                let bytes = VALUE_BYTES + value.len();
                let value = scalar::resolve(&value, style, tag.as_deref()).map_err(|cause| self.error(cause))?;
                ParsedValue { value, bytes, height: 0 }
            }
            Event::SequenceStart { .. } => self.sequence(path)?,
            Event::MappingStart { .. } => self.mapping(path)?,
            alias => self.alias(alias.alias_id(), path)?,
        };
        if let Some(anchor) = anchor {
            self.count_copy(node.bytes)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn alias(&mut self, anchor: Option<usize>, path: &Path) -> Result<ParsedValue, ParseError> {
        // The parser knows every anchor that has begun, but only those that have ended are here.
        let Some((&anchor, &ParsedValue { bytes, height, .. })) = anchor.and_then(|id| self.anchors.get_key_value(&id))
        else {
            return Err(self.error("an alias cannot stand inside its own anchor"));
        };
        self.check_depth(path.depth() + height)?;
        self.count_copy(bytes)?;
        Ok(self.anchors[&anchor].clone())
    }

    fn sequence(&mut self, path: &Path) -> Result<ParsedValue, ParseError> {
        self.check_depth(path.depth() + 1)?;
        let (mut items, mut bytes, mut height) = (Vec::new(), VALUE_BYTES, 0);
        while let Some(event) = self.event()? {
            let item = self.node(event, &path.index(items.len()))?;
            (bytes, height) = (bytes + item.bytes, height.max(item.height));
            items.push(item.value);
        }
        Ok(ParsedValue { value: Value::Array(items), bytes, height: height + 1 })
    }

    fn mapping(&mut self, path: &Path) -> Result<ParsedValue, ParseError> {
        self.check_depth(path.depth() + 1)?;
        let (mut fields, mut bytes, mut height) = (Map::new(), VALUE_BYTES, 0);
        let mut written = BTreeSet::new();
        while let Some(event) = self.event()? {
            let (key_at, merges) = (self.at, matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. }))));
            let key = self.key(event, path)?;
            let event = self.event()?.ok_or_else(|| self.error("a key has no value"))?;
            let line = self.at.line();
            let field = self.node(event, &path.long_key(&key))?;
            (bytes, height) = (bytes + VALUE_BYTES + key.len() + field.bytes, height.max(field.height));
            if merges {
                merge(&mut fields, field.value).map_err(|cause| error_at(&key_at, cause))?;
            } else {
                if !written.insert(key.clone()) {
                    self.duplicates.note(&path.long_key(&key));
                    if self.duplicate_keys.len() < MAX_DUPLICATES {
                        self.duplicate_keys.push((line, abridged(&key)));
                    }
                }
                fields.insert(key, field.value);
            }
        }
        Ok(ParsedValue { value: Value::Object(fields), bytes, height: height + 1 })
    }

    fn key(&mut self, event: Event<'a>, path: &Path) -> Result<String, ParseError> {
        if event.scalar().is_some() || event.is_alias() {
            match self.node(event, path)?.value {
                Value::String(key) => return Ok(key),
                key @ (Value::Bool(_) | Value::Number(_)) => return Ok(key.to_string()),
                Value::Null | Value::Array(_) | Value::Object(_) => {}
            }
        }
        Err(self.error("a key cannot be null, a list or a mapping; put it in quotes if it is text"))
    }

    /// To YAML a non-breaking space is a letter, so a line that was indented with one would land in the wrong place.
    fn check_indentation(&self, scalar: &str, style: ScalarStyle) -> Result<(), ParseError> {
        if matches!(style, ScalarStyle::Plain { .. }) && scalar.starts_with(char::is_whitespace) {
            let before = self.at.byte_offset().and_then(|offset| self.text.get(..offset)).unwrap_or_default();
            if matches!(before.trim_end_matches(' ').chars().next_back(), None | Some('\n' | '\r')) {
                return Err(self.error(ODD_INDENTATION));
            }
        }
        Ok(())
    }

    fn check_depth(&self, depth: usize) -> Result<(), ParseError> {
        if depth > MAX_DEPTH { Err(self.error(too_deep())) } else { Ok(()) }
    }

    fn count_copy(&mut self, bytes: usize) -> Result<(), ParseError> {
        self.copied_bytes += bytes;
        if self.copied_bytes > MAX_ALIAS_BYTES {
            return Err(self.error(format!("aliases expand to more than the limit of {} MiB", MAX_ALIAS_BYTES >> 20)));
        }
        Ok(())
    }

    fn error(&self, cause: impl Into<String>) -> ParseError {
        error_at(&self.at, cause)
    }
}

/// Applies `<<`. Of several mappings the first wins. As in kubectl, they also override the keys written above them.
fn merge(fields: &mut Map<String, Value>, sources: Value) -> Result<(), &'static str> {
    let sources = if let Value::Array(sources) = sources { sources } else { vec![sources] };
    for source in sources.into_iter().rev() {
        let Value::Object(source) = source else { return Err("'<<' must be given a mapping or a list of mappings") };
        fields.extend(source);
    }
    Ok(())
}

fn scan_error(error: &ScanError, text: &str) -> ParseError {
    let at = error.marker();
    let is_at_alias = text.chars().nth(at.index()) == Some('*');
    match error.kind() {
        // The parser points at the value before the tab, some lines up.
        ErrorKind::TabInPlainScalar => {
            let mut lines = (1..).zip(text.lines()).skip(at.line());
            let tabbed = lines.find(|(_, line)| line.trim_start_matches(' ').starts_with('\t'));
            ParseError { line: tabbed.map_or(at.line(), |(line, _)| line), column: 1, cause: TAB_INDENTATION.into() }
        }
        ErrorKind::PlainScalarStartsWithDashFlowIndicator => error_at(at, "a lone '-' needs quotes inside brackets"),
        ErrorKind::CommentNotSeparated => error_at(at, "a comment needs a space before its '#'"),
        // In `*a: b` the parser takes the colon for a part of the name.
        ErrorKind::UnknownAnchor | ErrorKind::SimpleKeyExpected if is_at_alias => {
            error_at(at, "no anchor above has this alias's name; if the alias is a key, put a space before its ':'")
        }
        ErrorKind::RecursionLimitExceeded => error_at(at, too_deep()),
        // The parser's own message quotes the character.
        ErrorKind::UnexpectedCharacter { .. } => error_at(at, "this character cannot stand here without quotes"),
        kind => error_at(at, kind.to_string()),
    }
}

fn error_at(at: &Marker, cause: impl Into<String>) -> ParseError {
    ParseError { line: at.line(), column: at.col() + 1, cause: cause.into() }
}
