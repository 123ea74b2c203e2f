//! Field selectors: `spec.nodeName=kicksled,status.phase!=Failed`.
//!
//! A value may be any text, spaces included, so its `\`, `,` and `=` are written with a backslash in front.

use std::str::FromStr;

use super::{SelectorError, check_length};

/// Requirements on an object's fields. The default selects everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldSelector {
    /// Sorted by field.
    terms: Vec<Term>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Term {
    field: String,
    equal: bool,
    value: String,
}

impl FieldSelector {
    /// The fields that this asks about, for the caller to refuse those that its kind does not offer.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.terms.iter().map(|term| term.field.as_str())
    }

    /// Whether an object is selected, given a way to look its fields up. A field that is not set is the empty string.
    pub fn matches(&self, value: impl Fn(&str) -> String) -> bool {
        // A lookup reads the whole object, so each field has one, however many terms name it.
        self.terms.chunk_by(|a, b| a.field == b.field).all(|terms| {
            let value = value(&terms[0].field);
            terms.iter().all(|term| (value == term.value) == term.equal)
        })
    }

    /// The value that every selected object has in `field`, if this requires one.
    pub fn equals(&self, field: &str) -> Option<&str> {
        self.terms.iter().find(|term| term.equal && term.field == field).map(|term| term.value.as_str())
    }

    /// Whether this requires nothing, and so selects everything.
    pub fn is_empty(&self) -> bool {
        self.terms.is_empty()
    }
}

impl FromStr for FieldSelector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        check_length(text)?;
        let mut terms = split_terms(text).map(Term::parse).collect::<Result<Vec<_>, _>>()?;
        // Kubernetes takes an operator with nothing on either side for no requirement at all.
        terms.retain(|term| !(term.field.is_empty() && term.value.is_empty()));
        terms.sort_by(|a, b| a.field.cmp(&b.field));
        Ok(Self { terms })
    }
}

impl Term {
    fn parse(text: &str) -> Result<Self, SelectorError> {
        let (left, right) = text.split_once('=').ok_or_else(|| SelectorError::Syntax {
            expected: "field=value or field!=value",
            found: format!("{text:?}"),
        })?;
        let (field, equal, value) = match left.strip_suffix('!') {
            Some(field) => (field, false, right),
            None => (left, true, right.strip_prefix('=').unwrap_or(right)),
        };
        let value = unescape(value).ok_or_else(|| SelectorError::Value {
            value: value.into(),
            form: r"must have a backslash before each '\', ',' and '=', and before nothing else",
        })?;
        Ok(Self { field: field.into(), equal, value })
    }
}

fn split_terms(text: &str) -> impl Iterator<Item = &str> {
    let mut escaped = false;
    let separates = move |next: char| {
        let separates = next == ',' && !escaped;
        escaped = next == '\\' && !escaped;
        separates
    };
    text.split(separates).filter(|term| !term.is_empty())
}

fn unescape(text: &str) -> Option<String> {
    let mut value = String::with_capacity(text.len());
    let mut rest = text.chars();
    while let Some(next) = rest.next() {
        value.push(match next {
            '\\' => rest.next().filter(|escaped| matches!(escaped, '\\' | ',' | '='))?,
            '=' => return None,
            plain => plain,
        });
    }
    Some(value)
}
