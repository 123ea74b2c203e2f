//! The most that an expression can cost, worked out before it ever runs.
//!
//! Costs follow sizes, and sizes come from the schema. `self.all(x, x.contains('a'))` on at most 10 strings of at most
//! 25 characters: a string may take 100 bytes, so a search costs 10, and with reading `x` and advancing the loop that
//! makes 14 for each, 142 in all. With neither bound, a million strings of three megabytes are assumed.
//!
//! Real definitions sit just below the limit, so the figures are upstream's, even where they are imprecise: the size of
//! `string(1)` is unknown and so unbounded, and that of a map's key is zero.

use crate::program::{Fold, NEW_LIST, NEW_MAP};
use crate::shape::{Kind, Shape, is_reserved, unescape};

#[derive(Clone, Copy, Default)]
pub(crate) struct Estimate<'s> {
    pub(crate) cost: u64,
    /// The most characters, bytes or items that the value can have, if that is known.
    pub(crate) size: Option<u64>,
    /// The sizes of the keys and the values, for a list or map that the expression makes itself.
    pub(crate) entry: Option<[u64; 2]>,
    /// The value of a literal int, or the length of a literal string.
    pub(crate) literal: Option<u64>,
    pub(crate) place: SchemaPath<'s>,
}

/// Where in the schema a value comes from.
#[derive(Clone, Copy, Default)]
pub(crate) enum SchemaPath<'s> {
    /// The expression computed it, so it has no path in the schema.
    #[default]
    Computed,
    At(&'s Shape),
    /// It is a key of a map.
    Key,
    /// From a path that the schema does not have.
    Lost,
}

#[derive(Clone, Copy)]
pub(crate) enum PathSegment<'a> {
    Field(&'a str),
    Element,
    Key,
}

impl<'s> SchemaPath<'s> {
    pub(crate) fn step(self, step: PathSegment, root: &'s Shape) -> Self {
        let shape = match (self, step) {
            // Upstream takes the first step of any path to be `self`, even a step into a computed value.
            (Self::Computed, _) => return Self::At(root),
            (Self::At(Shape { kind: Kind::Map(_), .. }), PathSegment::Key) => return Self::Key,
            (Self::At(shape), PathSegment::Element) => shape.element(),
            (Self::At(shape), PathSegment::Field(name)) if !is_reserved(name) => {
                unescape(name).and_then(|name| shape.property(&name))
            }
            _ => None,
        };
        shape.map_or(Self::Lost, |shape| Self::At(shape))
    }

    pub(crate) fn size(self) -> Option<u64> {
        match self {
            Self::At(shape) => Some(shape.max_size),
            Self::Key => Some(0),
            Self::Computed | Self::Lost => None,
        }
    }
}

impl<'s> Estimate<'s> {
    pub(crate) fn at(cost: u64, place: SchemaPath<'s>) -> Self {
        Self { cost, size: place.size(), place, ..Self::default() }
    }

    pub(crate) fn sized(cost: u64, size: u64) -> Self {
        Self { cost, size: Some(size), ..Self::default() }
    }

    pub(crate) fn max_size(&self) -> u64 {
        self.size.unwrap_or(u64::MAX)
    }

    /// For a value that is one or the other.
    pub(crate) fn either(&self, other: &Self) -> Self {
        let entry = self.entry.zip(other.entry).map(|([a, b], [c, d])| [a.max(c), b.max(d)]);
        Self { entry, ..Self::sized(self.cost.max(other.cost), self.max_size().max(other.max_size())) }
    }

    #[must_use]
    pub(crate) fn plus(self, cost: u64) -> Self {
        Self { cost: self.cost.saturating_add(cost), ..self }
    }

    /// For a loop over this range.
    pub(crate) fn fold(&self, fold: Fold, filter_cost: u64, body: &Self) -> Self {
        let turn = filter_cost.saturating_add(body.cost).saturating_add(fold.turn_cost());
        let turns = turn.saturating_mul(self.max_size());
        match fold {
            Fold::All | Fold::Exists => Self::sized(1, 1).plus(turns),
            Fold::ExistsOne => Self::sized(2, 1).plus(turns),
            Fold::List => {
                Self { entry: Some([1, body.max_size()]), ..Self::sized(1 + NEW_LIST, self.max_size()) }.plus(turns)
            }
            Fold::Map | Fold::Entries => Self::sized(1 + NEW_MAP, self.max_size()).plus(turns),
            // Upstream works the optional out twice: to ask whether it has a value, and for the value.
            Fold::Optional | Fold::FlatOptional => Self::at(turn, SchemaPath::Computed).plus(self.cost),
        }
        .plus(self.cost)
    }
}
