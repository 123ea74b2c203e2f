//! The keywords of OpenAPI that say which values are valid.
//!
//! Operators' tests search refusals for phrases such as "should match", so those are upstream's.

use serde_json::Value;

use crate::field_error::{FieldError, Reason, abridged};
use crate::format::Format;
use crate::json::{items, text};
use crate::pattern::Pattern;
use crate::schema::NodeId;

#[derive(Debug)]
pub(super) enum Constraint {
    /// One type or, for `x-kubernetes-int-or-string`, two with a comma between.
    Type(Box<str>),
    Enum(Vec<Value>),
    Format(Box<str>, Format),
    Pattern(Box<Pattern>),
    Bound {
        limit: f64,
        is_upper: bool,
        is_exclusive: bool,
    },
    MultipleOf(f64),
    AtLeast(Measure, u64),
    AtMost(Measure, u64),
    Required(Box<str>),
    /// `additionalProperties: false`.
    NoOthers,
    Junctor(Junctor, Vec<NodeId>),
}

/// The keywords that combine other schemas.
#[derive(Clone, Copy, Debug)]
pub(super) enum Junctor {
    AllOf,
    AnyOf,
    OneOf,
    Not,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Measure {
    Length,
    Items,
    Properties,
}

impl Constraint {
    /// Those of one level of a schema. `nest` compiles a schema inside a [`Junctor`].
    pub(super) fn read(source: &Value, mut nest: impl FnMut(&Value) -> NodeId) -> Vec<Self> {
        let mut all = Vec::new();
        for (keyword, value) in source.as_object().into_iter().flatten() {
            let bound = |is_upper, exclusive: &str| {
                value.as_f64().map(|limit| Self::Bound { limit, is_upper, is_exclusive: source[exclusive] == true })
            };
            let count = value.as_i64().map(|count| count.max(0).unsigned_abs());
            all.extend(match &**keyword {
                "type" => Some(Self::Type(text(value).into())),
                "x-kubernetes-int-or-string" if value == true => Some(Self::Type("integer,string".into())),
                "enum" => Some(Self::Enum(items(value).cloned().collect())),
                "format" => Format::named(text(value)).map(|format| Self::Format(text(value).into(), format)),
                "pattern" => Pattern::new(text(value)).ok().map(|pattern| Self::Pattern(pattern.into())),
                "minimum" => bound(false, "exclusiveMinimum"),
                "maximum" => bound(true, "exclusiveMaximum"),
                "multipleOf" => value.as_f64().map(Self::MultipleOf),
                "minLength" => count.map(|min| Self::AtLeast(Measure::Length, min)),
                "maxLength" => count.map(|max| Self::AtMost(Measure::Length, max)),
                "minItems" => count.map(|min| Self::AtLeast(Measure::Items, min)),
                "maxItems" => count.map(|max| Self::AtMost(Measure::Items, max)),
                "minProperties" => count.map(|min| Self::AtLeast(Measure::Properties, min)),
                "maxProperties" => count.map(|max| Self::AtMost(Measure::Properties, max)),
                "additionalProperties" if value == false => Some(Self::NoOthers),
                "allOf" => Some(Self::Junctor(Junctor::AllOf, items(value).map(&mut nest).collect())),
                "anyOf" => Some(Self::Junctor(Junctor::AnyOf, items(value).map(&mut nest).collect())),
                "oneOf" => Some(Self::Junctor(Junctor::OneOf, items(value).map(&mut nest).collect())),
                "not" => Some(Self::Junctor(Junctor::Not, vec![nest(value)])),
                _ => None,
            });
        }
        all.extend(items(&source["required"]).map(|name| Self::Required(text(name).into())));
        all
    }

    /// The error, if the value breaks a constraint that needs no other schema. Most accept a value of another type.
    pub(super) fn error(&self, value: &Value, path: &dyn std::fmt::Display) -> Option<FieldError> {
        let error =
            |reason, shown: Option<&Value>, why: String| FieldError::worded(path.to_string(), reason, shown, why);
        let invalid = |shown: &Value, why: String| error(Reason::Invalid, Some(shown), format!("{path} in body {why}"));
        let mistyped = |wanted: &str, found: &str| {
            let why = format!("{path} in body must be of type {wanted}: {:?}", abridged(found));
            error(Reason::TypeInvalid, Some(&found.into()), why)
        };
        match self {
            Self::Type(wanted) => {
                let found = type_name(value);
                let fits = wanted.split(',').any(|it| it == found || (it, found) == ("number", "integer"));
                (!fits).then(|| mistyped(wanted, found))
            }
            Self::Enum(supported) => (!supported.iter().any(|it| is_same(it, value))).then(|| {
                let quoted = |it: &Value| format!("{:?}", it.as_str().map_or_else(|| it.to_string(), str::to_owned));
                let list = Vec::from_iter(supported.iter().map(quoted)).join(", ");
                error(Reason::NotSupported, Some(value), format!("supported values: {list}"))
            }),
            Self::Format(name, format) => value.as_str().filter(|it| !format.allows(it)).map(|it| mistyped(name, it)),
            Self::Pattern(pattern) => (!pattern.is_match(value.as_str()?))
                .then(|| invalid(value, format!("should match '{}'", pattern.as_str()))),
            &Self::Bound { limit, is_upper, is_exclusive } => {
                let number = value.as_f64()?;
                let is_inside = if is_upper { number < limit } else { number > limit };
                (!is_inside && (is_exclusive || number != limit)).then(|| {
                    let side = if is_upper { "less" } else { "greater" };
                    let or_equal = if is_exclusive { "" } else { "or equal to " };
                    invalid(value, format!("should be {side} than {or_equal}{limit}"))
                })
            }
            &Self::MultipleOf(factor) => {
                (!is_multiple(value, factor)?).then(|| invalid(value, format!("should be a multiple of {factor}")))
            }
            &Self::AtLeast(measure, min) => measure.of(value).filter(|&size| size < min).map(|size| match measure {
                Measure::Length => invalid(value, format!("should be at least {min} chars long")),
                Measure::Items => invalid(&size.into(), format!("should have at least {min} items")),
                Measure::Properties => invalid(&size.into(), format!("should have at least {min} properties")),
            }),
            &Self::AtMost(measure, max) => measure.of(value).filter(|&size| size > max).map(|size| {
                let s = if max == 1 { "" } else { "s" };
                match measure {
                    Measure::Length => error(Reason::TooLong, None, format!("may not be more than {max} byte{s}")),
                    _ => error(Reason::TooMany, Some(&size.into()), format!("must have at most {max} item{s}")),
                }
            }),
            Self::Required(name) => (!value.as_object()?.contains_key(&**name))
                .then(|| FieldError::worded(&**name, Reason::Required, None, "").within(&path.to_string())),
            Self::NoOthers | Self::Junctor(..) => None,
        }
    }
}

impl Measure {
    fn of(self, value: &Value) -> Option<u64> {
        let size = match self {
            Self::Length => value.as_str()?.chars().count(),
            Self::Items => value.as_array()?.len(),
            Self::Properties => value.as_object()?.len(),
        };
        Some(size as u64)
    }
}

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_i64() => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// A schema may write `1.0` where an object has `1`.
fn is_same(listed: &Value, value: &Value) -> bool {
    listed == value || (listed.is_f64() && listed.as_f64() == value.as_f64())
}

fn is_multiple(value: &Value, factor: f64) -> Option<bool> {
    if let Some(whole) = value.as_i64().filter(|_| factor >= 1.0 && factor.fract() == 0.0) {
        return Some(whole % factor as i64 == 0);
    }
    // 0.3 is a multiple of 0.1, though not quite in binary.
    let times = value.as_f64()? / factor;
    Some(factor > 0.0 && (times - times.round()).abs() <= times.abs() * 1e-9)
}
