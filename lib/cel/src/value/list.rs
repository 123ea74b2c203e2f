//! Lists, whose meaning follows their schema's `x-kubernetes-list-type`.
//!
//! In a plain list an item is known by its position. In a set it is known by its value, so `[1, 2] == [2, 1]`, and
//! `[1, 2] + [2, 3]` is `[1, 2, 3]`. In a list with keys it is known by those, and `+` replaces the one that repeats.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::{Map, VISIT, Val};
use crate::meter::{Meter, Result};
use crate::shape::{Identity, Shape};

#[derive(Clone)]
pub(crate) struct List<'a> {
    items: Items<'a>,
    identity: &'a Identity,
}

#[derive(Clone)]
enum Items<'a> {
    Viewed(&'a [Value], &'a Shape),
    Made(Arc<Vec<Val<'a>>>),
}

impl<'a> List<'a> {
    /// `shape` is that of the items.
    pub(super) fn view(items: &'a [Value], shape: &'a Shape, identity: &'a Identity) -> Self {
        Self { items: Items::Viewed(items, shape), identity }
    }

    /// The JSON that it is a view of, unless an expression made it.
    pub(super) fn json(&self) -> Option<&'a [Value]> {
        if let Items::Viewed(items, _) = self.items { Some(items) } else { None }
    }

    pub(crate) fn len(&self) -> usize {
        match &self.items {
            Items::Viewed(items, _) => items.len(),
            Items::Made(items) => items.len(),
        }
    }

    pub(crate) fn get(&self, index: usize) -> Option<Result<Val<'a>>> {
        match &self.items {
            Items::Viewed(items, shape) => items.get(index).map(|item| Val::view(item, shape)),
            Items::Made(items) => items.get(index).cloned().map(Ok),
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Result<Val<'a>>> {
        (0..self.len()).filter_map(|index| self.get(index))
    }

    pub(crate) fn contains(&self, wanted: &Val<'a>, meter: &Meter) -> Result<bool> {
        for item in self.iter() {
            if item?.equals(wanted, meter)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The left list decides what `+` means. If its items have an identity, one that comes again keeps its place.
    pub(crate) fn concat(&self, other: &Self, meter: &Meter) -> Result<Val<'a>> {
        meter.charge_work((self.len() + other.len()) * size_of::<Val>())?;
        let mut items = self.iter().collect::<Result<Vec<_>>>()?;
        let mut places = self.places(meter)?;
        for item in other.iter() {
            let item = item?;
            match self.identify(&item, meter)?.map(|identity| *places.entry(identity).or_insert(items.len())) {
                Some(place) if place < items.len() => items[place] = item,
                _ => items.push(item),
            }
        }
        Ok(Val::List(Self { items: Items::Made(Arc::new(items)), identity: self.identity }))
    }

    /// The left list decides here too. If its items have an identity, their order does not count.
    pub(super) fn equals(&self, other: &Self, meter: &Meter) -> Result<bool> {
        if self.len() != other.len() {
            return Ok(false);
        }
        let places = self.places(meter)?;
        for (index, theirs) in other.iter().enumerate() {
            let theirs = theirs?;
            let place = self.identify(&theirs, meter)?.map_or(Some(index), |identity| places.get(&identity).copied());
            let Some(ours) = place.and_then(|place| self.get(place)) else { return Ok(false) };
            if !ours?.equals(&theirs, meter)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// What an item is known by. `None` if that is its position.
    fn identify(&self, item: &Val<'a>, meter: &Meter) -> Result<Option<String>> {
        match (self.identity, item) {
            (Identity::Position, _) => Ok(None),
            (Identity::Keys(_), Val::Map(Map::Viewed(fields, _))) => {
                let key = self.identity.key(fields);
                meter.charge_work(VISIT + key.as_ref().map_or(0, String::len))?;
                Ok(key)
            }
            _ => item.fingerprint(meter).map(Some),
        }
    }

    /// The index of each item, by what it is known by. Empty for a plain list.
    fn places(&self, meter: &Meter) -> Result<BTreeMap<String, usize>> {
        let mut places = BTreeMap::new();
        for (index, item) in self.iter().enumerate() {
            let Some(identity) = self.identify(&item?, meter)? else { break };
            places.insert(identity, index);
        }
        Ok(places)
    }
}

impl<'a> From<Vec<Self>> for Val<'a> {
    fn from(items: Vec<Self>) -> Self {
        Self::List(List { items: Items::Made(Arc::new(items)), identity: &Identity::Position })
    }
}
