//! How the API's types are read from JSON, and how their changes are written back.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use serde::de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::{ByteString, Conditions, IntOrString, MicroTime};
use crate::{Quantity, time};

/// An API type, or the type of one of its fields.
pub trait Json: Default + PartialEq {
    /// Other crates use `Deserialize` instead, which is compiled only once.
    fn from_json<'de, D: Deserializer<'de>>(json: D) -> Result<Self, D::Error>;

    /// Leaves out the fields that are empty.
    fn to_json(&self) -> Value;

    /// Changes `tree`, from which `before` was read, only where `self` differs from `before`.
    fn write_changes(&self, _before: &Self, tree: &mut Value) {
        *tree = self.to_json();
    }

    /// Whether it is a string without text, which is what most fields are.
    fn is_empty_string(&self) -> bool {
        false
    }
}

impl Json for String {
    fn from_json<'de, D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        Self::deserialize(json)
    }

    fn to_json(&self) -> Value {
        self.as_str().into()
    }

    fn is_empty_string(&self) -> bool {
        self.is_empty()
    }
}

/// An empty string has a dangling pointer, on which the AVX-512 `memcmp` of glibc is many times slower than usual.
pub(super) fn are_equal<T: Json>(one: &T, other: &T) -> bool {
    if one.is_empty_string() { other.is_empty_string() } else { one == other }
}

/// Implements [`Json`] for a type that JSON holds as one value of another type.
macro_rules! leaves {
    ($($type:ty: $stored:ty, $read:expr, $write:expr;)*) => {$(
        impl Json for $type {
            fn from_json<'de, D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
                let read: fn($stored) -> Option<Self> = $read;
                read(Deserialize::deserialize(json)?).ok_or_else(|| Error::custom(concat!("not a ", stringify!($type))))
            }

            fn to_json(&self) -> Value {
                let write: fn(&Self) -> $stored = $write;
                write(self).into()
            }
        }
    )*};
}

leaves! {
    bool: bool, Some, Clone::clone;
    i32: i32, Some, Clone::clone;
    i64: i64, Some, Clone::clone;
    Value: Value, Some, Clone::clone;
    Timestamp: String, |text| Some(timestamp(&text)), |time| time::seconds(*time);
    MicroTime: String, |text| Some(Self(timestamp(&text))), |time| time::micros(time.0);
    Quantity: String, |text| text.parse().ok(), Self::to_string;
    ByteString: String, |text| STANDARD.decode(text).ok().map(Self), |bytes| STANDARD.encode(&bytes.0);
    IntOrString: Value,
        |value| match value {
            Value::String(text) => Some(Self::String(text)),
            number => number.as_i64()?.try_into().ok().map(Self::Int),
        },
        |value| match value {
            Self::Int(number) => (*number).into(),
            Self::String(text) => text.as_str().into(),
        };
}

/// The API also accepts the last day of the year 9999, which a `Timestamp` cannot hold. It reads as the last
/// second that one can.
fn timestamp(text: &str) -> Timestamp {
    text.parse().unwrap_or(Timestamp::constant(Timestamp::MAX.as_second(), 0))
}

/// Reads a `T`, and `null` as an empty one.
pub(super) struct OrEmpty<T>(pub(super) PhantomData<T>);

impl<'de, T: Json> DeserializeSeed<'de> for OrEmpty<T> {
    type Value = T;

    // Here and in `write_field`, a copy for each of a thousand fields would show in an idle cluster's memory.
    #[inline(never)]
    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<T, D::Error> {
        Ok(Option::<Item<T>>::deserialize(json)?.map(|item| item.0).unwrap_or_default())
    }
}

/// Lets serde's own containers hold a [`Json`].
struct Item<T>(T);

impl<'de, T: Json> Deserialize<'de> for Item<T> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        T::from_json(json).map(Self)
    }
}

impl<T: Json> Json for Option<T> {
    fn from_json<'de, D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        T::from_json(json).map(Some)
    }

    fn to_json(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::to_json)
    }

    fn write_changes(&self, before: &Self, tree: &mut Value) {
        match (self, before) {
            (Some(after), Some(before)) => after.write_changes(before, tree),
            _ => *tree = self.to_json(),
        }
    }
}

impl<T: Json> Json for Vec<T> {
    fn from_json<'de, D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_seq(ListVisitor(PhantomData))
    }

    fn to_json(&self) -> Value {
        self.iter().map(T::to_json).collect()
    }

    /// An item that is unchanged keeps its JSON, wherever it has moved to. The other items are taken for edits of the
    /// remaining old ones, in order, and any beyond those are new.
    fn write_changes(&self, before: &Self, tree: &mut Value) {
        let trees = if let Value::Array(trees) = tree.take() { trees } else { Vec::new() };
        let mut old = Vec::from_iter(before.iter().zip(trees).map(Some));
        // Each search starts after the last match, or in place, so a list that keeps its order is walked once.
        let mut start = 0;
        let unchanged = Vec::from_iter(self.iter().enumerate().map(|(position, item)| {
            if self.len() == before.len() {
                start = position;
            }
            let is_equal = |&index: &usize| old[index].as_ref().is_some_and(|(before, _)| *before == item);
            start = (start..old.len()).chain(0..start).find(is_equal)? + 1;
            old[start - 1].take().map(|(_, tree)| tree)
        }));
        let mut remaining = old.into_iter().flatten();
        let mut write = |item: &T| {
            let Some((before, mut tree)) = remaining.next() else { return item.to_json() };
            item.write_changes(before, &mut tree);
            tree
        };
        *tree = self.iter().zip(unchanged).map(|(item, tree)| tree.unwrap_or_else(|| write(item))).collect();
    }
}

struct ListVisitor<T>(PhantomData<T>);

impl<'de, T: Json> Visitor<'de> for ListVisitor<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Vec<T>, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(OrEmpty(PhantomData)).transpose()).collect()
    }
}

impl Json for Conditions {
    fn from_json<'de, D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        Vec::from_json(json).map(Self)
    }

    fn to_json(&self) -> Value {
        self.0.to_json()
    }

    fn write_changes(&self, before: &Self, tree: &mut Value) {
        self.0.write_changes(&before.0, tree);
    }
}

impl<T: Json> Json for BTreeMap<String, T> {
    fn from_json<'de, D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_map(FieldsVisitor(PhantomData))
    }

    fn to_json(&self) -> Value {
        self.iter().map(|(key, value)| (key, value.to_json())).collect()
    }

    fn write_changes(&self, before: &Self, tree: &mut Value) {
        let fields = fields_of(tree);
        fields.retain(|key, _| self.contains_key(key));
        let changed = self.iter().filter(|(key, value)| before.get(*key) != Some(value));
        fields.extend(changed.map(|(key, value)| (key.clone(), value.to_json())));
    }
}

/// A struct or a map.
pub(super) trait Fields: Default {
    fn read_field<'de, A: MapAccess<'de>>(&mut self, name: &str, json: &mut A) -> Result<(), A::Error>;
}

impl<T: Json> Fields for BTreeMap<String, T> {
    fn read_field<'de, A: MapAccess<'de>>(&mut self, name: &str, json: &mut A) -> Result<(), A::Error> {
        self.insert(name.to_owned(), json.next_value_seed(OrEmpty(PhantomData))?);
        Ok(())
    }
}

pub(super) struct FieldsVisitor<T>(pub(super) PhantomData<T>);

/// Borrowed from the JSON, unless it has an escape.
#[derive(Deserialize)]
struct FieldName<'a>(#[serde(borrow)] std::borrow::Cow<'a, str>);

impl<'de, T: Fields> Visitor<'de> for FieldsVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut json: A) -> Result<T, A::Error> {
        let mut fields = T::default();
        while let Some(FieldName(name)) = json.next_key()? {
            fields.read_field(&name, &mut json)?;
        }
        Ok(fields)
    }
}

pub(super) fn fields_of(tree: &mut Value) -> &mut Map<String, Value> {
    if !tree.is_object() {
        *tree = Map::new().into();
    }
    tree.as_object_mut().expect("it has just been made an object")
}

/// A field that has become empty is removed. The API server puts back the zero of one that is never left out.
#[inline(never)]
pub(super) fn write_field<T: Json>(fields: &mut Map<String, Value>, name: &str, after: &T, before: &T) {
    if are_equal(after, before) {
        return;
    }
    if *after == T::default() {
        fields.remove(name);
    } else {
        after.write_changes(before, fields.entry(name).or_insert(Value::Null));
    }
}

/// Declares a struct. Serde's derives would take several times as long to compile.
macro_rules! api_struct {
    ($(#[$derives:meta])? $name:ident { $($json:literal $field:ident: $type:ty,)* }) => {
        #[derive(Clone, Debug, Default)]
        $(#[$derives])?
        pub struct $name { $(pub $field: $type,)* }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                $(json::are_equal(&self.$field, &other.$field))&&*
            }
        }

        impl json::Fields for $name {
            fn read_field<'de, A: MapAccess<'de>>(&mut self, name: &str, json: &mut A) -> Result<(), A::Error> {
                match name {
                    $($json => json.next_value_seed(json::OrEmpty(PhantomData)).map(|value| self.$field = value),)*
                    _ => json.next_value().map(|IgnoredAny| ()),
                }
            }
        }

        impl Json for $name {
            fn from_json<'de, D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
                json.deserialize_map(json::FieldsVisitor(PhantomData))
            }

            fn to_json(&self) -> Value {
                let mut tree = Value::Null;
                self.write_changes(&Self::default(), &mut tree);
                tree
            }

            fn write_changes(&self, before: &Self, tree: &mut Value) {
                let fields = json::fields_of(tree);
                $(json::write_field(fields, $json, &self.$field, &before.$field);)*
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
                let text = Box::<serde_json::value::RawValue>::deserialize(json)?;
                Self::parse(text.get()).map_err(serde::de::Error::custom)
            }
        }

        impl $name {
            /// All reading comes here, so that the binary has one parser for the type, and not one for each caller.
            #[inline(never)]
            fn parse(text: &str) -> serde_json::Result<Self> {
                Self::from_json(&mut serde_json::Deserializer::from_str(text))
            }
        }
    };
}
pub(super) use api_struct;
