//! The values that expressions work on.
//!
//! An object is never converted as a whole. A list or map that comes from it is a view of the JSON together with its
//! shape, and a part becomes a value when a rule reaches for it. The shape decides what it becomes: `"1h"` may be a
//! string or a duration, and `1` an int or a double.

mod list;
mod map;

use std::cmp::Ordering;
use std::net::IpAddr;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use ipnet::IpNet;
use jiff::SignedDuration;
use kicksled_model::format;
use semver::Version;
use serde_json::Value;

pub(crate) use self::list::List;
pub(crate) use self::map::{Entries, Map};
use crate::library::{Amount, DateTimeValue, Format, Url};
use crate::meter::{Error, Meter, Result};
use crate::shape::{DYNAMIC, Identity, Kind, Shape};

/// The work charged for visiting one value.
const VISIT: usize = 10;

/// Cheap to clone. `'a` is the life of the object and the schema that it may be a view of.
#[derive(Clone)]
pub(crate) enum Val<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(Text<'a>),
    Bytes(Arc<[u8]>),
    Timestamp(DateTimeValue),
    /// In nanoseconds.
    Duration(i64),
    List(List<'a>),
    Map(Map<'a>),
    Optional(Option<Arc<Val<'a>>>),
    Type(&'static str),
    Ip(IpAddr),
    Cidr(IpNet),
    Url(Arc<Url>),
    Quantity(Arc<Amount>),
    Semver(Arc<Version>),
    Format(&'static Format),
    /// The name of a type of the authorizer's, and the part of a SubjectAccessReview that has been built so far.
    Review(&'static str, Arc<Value>),
    Decision(bool),
}

#[derive(Clone)]
pub(crate) enum Text<'a> {
    Viewed(&'a str),
    Made(Arc<str>),
}

impl<'a> Val<'a> {
    /// JSON as a value of the type that its shape gives it. Fails if a string is not of its format.
    pub(crate) fn view(json: &'a Value, shape: &'a Shape) -> Result<Self> {
        let value = match (json, &shape.kind) {
            (Value::Null, _) => Some(Self::Null),
            (Value::Bool(truth), _) => Some(Self::Bool(*truth)),
            (Value::Number(number), Kind::Scalar("double")) => number.as_f64().map(Self::Double),
            (Value::Number(number), Kind::Scalar("int")) => {
                number.as_i64().or_else(|| whole(number.as_f64()?)?.try_into().ok()).map(Self::Int)
            }
            (Value::Number(number), _) => number.as_i64().map(Self::Int).or(number.as_f64().map(Self::Double)),
            (Value::String(text), Kind::Scalar("bytes")) => {
                URL_SAFE.decode(text).or_else(|_| STANDARD.decode(text)).ok().map(|bytes| Self::Bytes(bytes.into()))
            }
            (Value::String(text), Kind::Scalar("timestamp")) => DateTimeValue::from_field(text).map(Self::Timestamp),
            (Value::String(text), Kind::Scalar("duration")) => format::duration(text).and_then(Self::duration),
            (Value::String(text), _) => Some(Self::String(Text::Viewed(text))),
            (Value::Array(items), Kind::List(shape, identity)) => Some(Self::List(List::view(items, shape, identity))),
            (Value::Array(items), _) => Some(Self::List(List::view(items, &DYNAMIC, &Identity::Position))),
            (Value::Object(fields), _) => Some(Self::Map(Map::Viewed(fields, shape))),
        };
        value.ok_or_else(|| "invalid data, the value does not have the format that its schema gives".into())
    }

    /// `None` if it is too long.
    pub(crate) fn duration(span: SignedDuration) -> Option<Self> {
        span.as_nanos().try_into().ok().map(Self::Duration)
    }

    pub(crate) fn optional(content: Option<Self>) -> Self {
        Self::Optional(content.map(Arc::new))
    }

    pub(crate) fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null_type",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Uint(_) => "uint",
            Self::Double(_) => "double",
            Self::String(_) => "string",
            Self::Bytes(_) => "bytes",
            Self::Timestamp(_) => "timestamp",
            Self::Duration(_) => "duration",
            Self::List(_) => "list",
            Self::Map(_) => "map",
            Self::Optional(_) => "optional",
            Self::Type(_) => "type",
            Self::Ip(_) => "IP",
            Self::Cidr(_) => "CIDR",
            Self::Url(_) => "URL",
            Self::Quantity(_) => "Quantity",
            Self::Semver(_) => "Semver",
            Self::Format(_) => "Format",
            Self::Review(name, _) => name,
            Self::Decision(_) => "Decision",
        }
    }

    /// What `size()` answers, and what costs are based on. One for what has no size.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::String(text) => text.chars().count(),
            Self::Bytes(bytes) => bytes.len(),
            Self::List(list) => list.len(),
            Self::Map(map) => map.len(),
            _ => 1,
        }
    }

    /// The bytes that it holds itself, not counting those of its parts.
    pub(crate) fn bulk(&self) -> usize {
        match self {
            Self::String(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Url(url) => url.len(),
            Self::Semver(version) => version.pre.len(),
            Self::Quantity(amount) => amount.written_length,
            _ => 0,
        }
    }

    pub(crate) fn truth(&self) -> Result<bool> {
        if let Self::Bool(truth) = self { Ok(*truth) } else { Err(Error::NoOverload) }
    }

    pub(crate) fn integer(&self) -> Option<i128> {
        match self {
            Self::Int(number) => Some((*number).into()),
            Self::Uint(number) => Some((*number).into()),
            _ => None,
        }
    }

    /// `None` unless both are of one type that has an order. All numbers count as one type.
    pub(crate) fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => Some(a.cmp(b)),
            (Self::String(a), Self::String(b)) => Some(str::cmp(a, b)),
            (Self::Bytes(a), Self::Bytes(b)) => Some(a.cmp(b)),
            (Self::Timestamp(a), Self::Timestamp(b)) => Some(a.nanos().cmp(&b.nanos())),
            (Self::Duration(a), Self::Duration(b)) => Some(a.cmp(b)),
            (Self::Quantity(a), Self::Quantity(b)) => Some(a.value.cmp(&b.value)),
            (Self::Semver(a), Self::Semver(b)) => Some(a.cmp_precedence(b)),
            (Self::Double(a), Self::Double(b)) => a.partial_cmp(b),
            (Self::Double(a), b) => a.partial_cmp(&(b.integer()? as f64)),
            (a, Self::Double(b)) => (a.integer()? as f64).partial_cmp(b),
            (a, b) => Some(a.integer()?.cmp(&b.integer()?)),
        }
    }

    pub(crate) fn equals(&self, other: &Self, meter: &Meter) -> Result<bool> {
        meter.charge_work(VISIT)?;
        meter.skim(self.bulk().min(other.bulk()))?;
        Ok(match (self, other) {
            (Self::List(a), Self::List(b)) => return a.equals(b, meter),
            (Self::Map(a), Self::Map(b)) => return a.equals(b, meter),
            (Self::Optional(Some(a)), Self::Optional(Some(b))) => return a.equals(b, meter),
            (Self::Null, Self::Null) | (Self::Optional(None), Self::Optional(None)) => true,
            (Self::Type(a), Self::Type(b)) => a == b,
            (Self::Ip(a), Self::Ip(b)) => a == b,
            (Self::Cidr(a), Self::Cidr(b)) => a == b,
            (Self::Url(a), Self::Url(b)) => a == b,
            (Self::Format(a), Self::Format(b)) => a.name == b.name,
            _ => self.compare(other) == Some(Ordering::Equal),
        })
    }

    /// A text that equal values share, by which they are found in maps and sets.
    pub(crate) fn fingerprint(&self, meter: &Meter) -> Result<String> {
        let unsupported = || Error::from(format!("unsupported key type: {}", self.type_name()));
        let print = match self {
            Self::String(text) => format!("'{}", &**text),
            Self::Bool(truth) => truth.to_string(),
            Self::Int(number) => number.to_string(),
            Self::Uint(number) => number.to_string(),
            Self::Double(number) => whole(*number).map_or_else(|| number.to_string(), |number| number.to_string()),
            Self::Bytes(bytes) => format!("b{}", bytes.escape_ascii()),
            Self::Timestamp(moment) => format!("t{}", moment.nanos()),
            Self::Duration(nanos) => format!("d{nanos}"),
            Self::Map(Map::Viewed(fields, _)) => Value::Object((*fields).clone()).to_string(),
            Self::List(list) => Value::from(list.json().ok_or_else(unsupported)?).to_string(),
            _ => return Err(unsupported()),
        };
        meter.charge_work(VISIT + print.len())?;
        Ok(print)
    }
}

fn whole(number: f64) -> Option<i128> {
    (number.fract() == 0.0 && number.abs() < 1e30).then_some(number as i128)
}

impl std::ops::Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Viewed(text) => text,
            Self::Made(text) => text,
        }
    }
}

impl From<bool> for Val<'_> {
    fn from(truth: bool) -> Self {
        Self::Bool(truth)
    }
}

impl From<&str> for Val<'_> {
    fn from(text: &str) -> Self {
        Self::String(Text::Made(text.into()))
    }
}

impl From<String> for Val<'_> {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}
