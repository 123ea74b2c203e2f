//! Maps, and objects, which at run time are maps too.
//!
//! They differ in how a name is looked up. A map takes any key as it is. An object has only the fields that its schema
//! declares, under their escaped names: `max__dash__age` for `max-age`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::{Text, Val};
use crate::meter::{Error, Meter, Result};
use crate::shape::{DYNAMIC, Kind, Shape, unescape};

type Fields = serde_json::Map<String, Value>;

#[derive(Clone)]
pub(crate) enum Map<'a> {
    Viewed(&'a Fields, &'a Shape),
    Made(Arc<Entries<'a>>),
}

/// Keys and values, by [`Val::fingerprint`] of the key.
pub(crate) type Entries<'a> = BTreeMap<String, (Val<'a>, Val<'a>)>;

impl<'a> Map<'a> {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Viewed(fields, _) => fields.len(),
            Self::Made(entries) => entries.len(),
        }
    }

    pub(crate) fn get(&self, key: &Val<'a>, meter: &Meter) -> Result<Option<Val<'a>>> {
        match (self, key) {
            (Self::Made(entries), _) => Ok(entries.get(&key.fingerprint(meter)?).map(|(_, value)| value.clone())),
            // To a rule, a field that is null is not there.
            (Self::Viewed(fields, shape @ Shape { kind: Kind::Object(_), .. }), Val::String(identifier)) => {
                let field = unescape(identifier).and_then(|name| Some((fields.get(&*name)?, shape.property(&name)?)));
                field.filter(|(json, _)| !json.is_null()).map(|(json, shape)| Val::view(json, shape)).transpose()
            }
            (Self::Viewed(fields, shape), Val::String(key)) => entry(fields, shape, key),
            (Self::Viewed(..), _) => Err(Error::NoOverload),
        }
    }

    pub(crate) fn iter(&self) -> Box<dyn Iterator<Item = Result<(Val<'a>, Val<'a>)>> + '_> {
        match *self {
            Self::Made(ref entries) => Box::new(entries.values().cloned().map(Ok)),
            Self::Viewed(fields, shape) => Box::new(fields.iter().map(move |(key, json)| {
                Ok((Val::String(Text::Viewed(key)), Val::view(json, entry_shape(shape, key))?))
            })),
        }
    }

    /// Fields that no rule can name count too.
    pub(super) fn equals(&self, other: &Self, meter: &Meter) -> Result<bool> {
        if self.len() != other.len() {
            return Ok(false);
        }
        for pair in self.iter() {
            let (key, ours) = pair?;
            meter.skim(key.bulk())?;
            let theirs = match (other, &key) {
                (Self::Viewed(fields, shape), Val::String(key)) => entry(fields, shape, key)?,
                _ => other.get(&key, meter)?,
            };
            let Some(theirs) = theirs else { return Ok(false) };
            if !ours.equals(&theirs, meter)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// The value at a key as JSON spells it.
fn entry<'a>(fields: &'a Fields, shape: &'a Shape, key: &str) -> Result<Option<Val<'a>>> {
    fields.get(key).map(|json| Val::view(json, entry_shape(shape, key))).transpose()
}

fn entry_shape<'a>(shape: &'a Shape, key: &str) -> &'a Shape {
    shape.element().or_else(|| shape.property(key)).map_or(&DYNAMIC, |shape| shape)
}

impl<'a> From<Entries<'a>> for Val<'a> {
    fn from(entries: Entries<'a>) -> Self {
        Self::Map(Map::Made(Arc::new(entries)))
    }
}
