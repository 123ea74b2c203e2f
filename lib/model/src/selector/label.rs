//! Label selectors: `app=web, tier in (front, back), !canary`.
//!
//! ```text
//! selector    = [requirement {"," requirement}]
//! requirement = ["!"] key
//!             | key ("=" | "==" | "!=") [value]
//!             | key ("in" | "notin") "(" [value] {"," [value]} ")"
//!             | key (">" | "<") integer
//! ```
//!
//! A value that is left out is the empty string. `in` and `notin` are operators only after a key: `in in (in)` is fine.

use std::collections::BTreeSet;
use std::str::FromStr;

use serde_json::Value;

use super::{SelectorError, check_length};
use crate::json::items;
use crate::{Object, names};

/// Requirements on an object's labels. The default selects everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LabelSelector {
    requirements: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Requirement {
    key: String,
    test: Test,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Test {
    Exists,
    DoesNotExist,
    In(BTreeSet<String>),
    NotIn(BTreeSet<String>),
    GreaterThan(i64),
    LessThan(i64),
}

impl LabelSelector {
    /// Selects the objects that carry all of these labels, as a Service's `selector` does.
    pub fn from_pairs<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let equals =
            |(key, value): (&str, &str)| Requirement { key: key.into(), test: Test::In([value.into()].into()) };
        Self { requirements: pairs.into_iter().map(equals).collect() }
    }

    /// An object's `spec.selector`.
    pub fn of(object: &Object) -> Option<Self> {
        Self::from_field(&object.view::<Value>()["spec"]["selector"])
    }

    /// Reads `matchLabels` and `matchExpressions`, or a bare map of labels. A field that is absent selects nothing,
    /// and gives `None`.
    pub fn from_field(field: &Value) -> Option<Self> {
        let labels = field["matchLabels"].as_object().or(field.as_object())?;
        let mut selector = Self::from_pairs(labels.iter().filter_map(|(key, value)| Some((&**key, value.as_str()?))));
        for expression in items(&field["matchExpressions"]) {
            let values = items(&expression["values"]).filter_map(Value::as_str).map(str::to_owned).collect();
            let test = match expression["operator"].as_str()? {
                "In" => Test::In(values),
                "NotIn" => Test::NotIn(values),
                "Exists" => Test::Exists,
                _ => Test::DoesNotExist,
            };
            selector.requirements.push(Requirement { key: expression["key"].as_str()?.to_owned(), test });
        }
        Some(selector)
    }

    /// Whether an object is selected, given a way to look its labels up.
    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.requirements.iter().all(|requirement| requirement.test.passes(label(&requirement.key)))
    }

    /// Whether this requires nothing, and so selects everything.
    pub fn is_empty(&self) -> bool {
        self.requirements.is_empty()
    }

    /// The labels that every selected object carries. An index on any of them finds all the candidates.
    pub fn equalities(&self) -> impl Iterator<Item = (&str, &str)> {
        self.requirements.iter().filter_map(|Requirement { key, test }| match test {
            Test::In(values) if values.len() == 1 => Some((key.as_str(), values.first()?.as_str())),
            _ => None,
        })
    }
}

impl Test {
    fn passes(&self, label: Option<&str>) -> bool {
        let number = || label?.parse::<i64>().ok();
        match self {
            Self::Exists => label.is_some(),
            Self::DoesNotExist => label.is_none(),
            Self::In(values) => label.is_some_and(|label| values.contains(label)),
            Self::NotIn(values) => label.is_none_or(|label| !values.contains(label)),
            Self::GreaterThan(bound) => number().is_some_and(|number| number > *bound),
            Self::LessThan(bound) => number().is_some_and(|number| number < *bound),
        }
    }
}

impl FromStr for LabelSelector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        check_length(text)?;
        let mut parser = Parser { rest: text };
        let mut requirements = Vec::new();
        while !parser.peek().is_empty() {
            if !requirements.is_empty() {
                parser.require(",", "',' or the end")?;
            }
            requirements.push(parser.requirement()?);
        }
        Ok(Self { requirements })
    }
}

/// Longest first, so that `!=` is not read as `!`.
const SYMBOLS: [&str; 9] = ["==", "!=", "=", "!", "(", ")", ",", ">", "<"];
const SPACES: [char; 4] = [' ', '\t', '\r', '\n'];

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn requirement(&mut self) -> Result<Requirement, SelectorError> {
        let negated = self.take("!");
        let key = self.word().ok_or_else(|| self.expected("a label key"))?;
        names::qualified_name(key).map_err(|form| SelectorError::Key { key: key.into(), form })?;
        let test = if negated { Test::DoesNotExist } else { self.test()? };
        Ok(Requirement { key: key.into(), test })
    }

    fn test(&mut self) -> Result<Test, SelectorError> {
        match self.peek() {
            "" | "," => Ok(Test::Exists),
            "=" | "==" => Ok(Test::In([self.skip().value()?].into())),
            "!=" => Ok(Test::NotIn([self.skip().value()?].into())),
            "in" => self.skip().values().map(Test::In),
            "notin" => self.skip().values().map(Test::NotIn),
            ">" => self.skip().integer().map(Test::GreaterThan),
            "<" => self.skip().integer().map(Test::LessThan),
            _ => Err(self.expected("one of =, ==, !=, in, notin, > and <")),
        }
    }

    fn values(&mut self) -> Result<BTreeSet<String>, SelectorError> {
        self.require("(", "'('")?;
        let mut values = BTreeSet::from([self.value()?]);
        while self.take(",") {
            values.insert(self.value()?);
        }
        self.require(")", "',' or ')'")?;
        Ok(values)
    }

    fn value(&mut self) -> Result<String, SelectorError> {
        let value = self.word().unwrap_or_default();
        names::label_value(value).map_err(|form| SelectorError::Value { value: value.into(), form })?;
        Ok(value.into())
    }

    fn integer(&mut self) -> Result<i64, SelectorError> {
        let value = self.value()?;
        value.parse().map_err(|_| SelectorError::Value { value, form: "must be a 64-bit integer after '>' or '<'" })
    }

    /// The next symbol or word. It is empty at the end.
    fn peek(&mut self) -> &'a str {
        self.rest = self.rest.trim_start_matches(SPACES);
        let ends_word = |next: char| SPACES.contains(&next) || SYMBOLS.iter().any(|symbol| symbol.starts_with(next));
        let symbol = SYMBOLS.into_iter().find(|symbol| self.rest.starts_with(symbol));
        symbol.or_else(|| self.rest.split(ends_word).next()).unwrap_or_default()
    }

    fn skip(&mut self) -> &mut Self {
        let token = self.peek();
        self.rest = &self.rest[token.len()..];
        self
    }

    fn take(&mut self, token: &str) -> bool {
        (self.peek() == token).then(|| self.skip()).is_some()
    }

    fn word(&mut self) -> Option<&'a str> {
        let token = self.peek();
        (!token.is_empty() && !SYMBOLS.contains(&token) && self.take(token)).then_some(token)
    }

    fn require(&mut self, token: &str, expected: &'static str) -> Result<(), SelectorError> {
        if self.take(token) { Ok(()) } else { Err(self.expected(expected)) }
    }

    fn expected(&mut self, expected: &'static str) -> SelectorError {
        let found = match self.peek() {
            "" => "the end".into(),
            token => format!("{token:?}"),
        };
        SelectorError::Syntax { expected, found }
    }
}
