//! The most that an expression can cost, worked out before it ever runs.
//!
//! Costs follow sizes, and sizes come from the schema. `self.all(x, x.contains('a'))` on at most 10 strings of at most
//! 25 characters: a string may take 100 bytes, so a search costs 10, and with reading `x` and turning the loop that
//! makes 14 for each, 142 in all. With neither bound, a million strings of three megabytes are assumed.
//!
//! Real definitions sit just below the limit, so the figures are upstream's, even where it is careless: the size of
//! `string(1)` is unknown and so endless, and that of a map's key is zero.

use crate::program::{Fold, NEW_LIST, NEW_MAP};
use crate::shape::{Kind, Shape, is_reserved, unescape};
use crate::types::Type;
use crate::value::Val;

#[derive(Clone, Copy, Default)]
pub(crate) struct Estimate<'s> {
    pub(crate) cost: u64,
    pub(crate) size: Option<u64>,
    /// The sizes of the keys and the values, for a list or map that the expression makes itself.
    pub(crate) entry: Option<[u64; 2]>,
    /// The value of a literal int, or the length of a literal string.
    pub(crate) literal: Option<u64>,
    pub(crate) place: Place<'s>,
}

/// Where in the schema a value comes from.
#[derive(Clone, Copy, Default)]
pub(crate) enum Place<'s> {
    #[default]
    Computed,
    At(&'s Shape),
    Key,
    Lost,
}

#[derive(Clone, Copy)]
pub(crate) enum Step<'a> {
    Field(&'a str),
    Element,
    Key,
}

impl<'s> Place<'s> {
    pub(crate) fn step(self, step: Step, root: &'s Shape) -> Self {
        let shape = match (self, step) {
            // Upstream takes the first step of any path to be `self`, even a step into a computed value.
            (Self::Computed, _) => return Self::At(root),
            (Self::At(Shape { kind: Kind::Map(_), .. }), Step::Key) => return Self::Key,
            (Self::At(shape), Step::Element) => shape.element(),
            (Self::At(shape), Step::Field(name)) if !is_reserved(name) => {
                unescape(name).and_then(|name| shape.property(&name))
            }
            _ => None,
        };
        shape.map_or(Self::Lost, |shape| Self::At(shape))
    }

    fn size(self) -> Option<u64> {
        match self {
            Self::At(shape) => Some(shape.max_size),
            Self::Key => Some(0),
            Self::Computed | Self::Lost => None,
        }
    }
}

impl<'s> Estimate<'s> {
    pub(crate) fn at(cost: u64, place: Place<'s>) -> Self {
        Self { cost, size: place.size(), place, ..Self::default() }
    }

    pub(crate) fn sized(cost: u64, size: u64) -> Self {
        Self { cost, size: Some(size), ..Self::default() }
    }

    pub(crate) fn most(&self) -> u64 {
        self.size.unwrap_or(u64::MAX)
    }

    /// For a value that is one or the other.
    pub(crate) fn either(&self, other: &Self) -> Self {
        let entry = self.entry.zip(other.entry).map(|([a, b], [c, d])| [a.max(c), b.max(d)]);
        Self { entry, ..Self::sized(self.cost.max(other.cost), self.most().max(other.most())) }
    }

    #[must_use]
    pub(crate) fn plus(self, cost: u64) -> Self {
        Self { cost: self.cost.saturating_add(cost), ..self }
    }

    /// For a loop over this range.
    pub(crate) fn fold(&self, fold: Fold, filter_cost: u64, body: &Self) -> Self {
        let turn = filter_cost.saturating_add(body.cost).saturating_add(fold.turn_cost());
        let turns = turn.saturating_mul(self.most());
        match fold {
            Fold::All | Fold::Exists => Self::sized(1, 1).plus(turns),
            Fold::ExistsOne => Self::sized(2, 1).plus(turns),
            Fold::List => Self { entry: Some([1, body.most()]), ..Self::sized(1 + NEW_LIST, self.most()) }.plus(turns),
            Fold::Map | Fold::Entries => Self::sized(1 + NEW_MAP, self.most()).plus(turns),
            // Upstream works the optional out twice: to ask whether it has a value, and for the value.
            Fold::Optional | Fold::FlatOptional => Self::at(turn, Place::Computed).plus(self.cost),
        }
        .plus(self.cost)
    }
}

/// How a function's cost follows from the sizes of its arguments, the receiver being the first.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Price {
    Fixed(u64),
    /// Reads the first argument so many times.
    Read(u8),
    /// Reads the first argument, and gives something at most so many times as large.
    Rewrite(u8),
    /// Reads the second argument, after a fixed cost.
    ReadSecond(u8),
    Compare,
    Equal,
    Concat,
    ConcatLists,
    Index,
    Dyn,
    In,
    Contains,
    Match,
    Find,
    /// Visits each item of a list.
    Traverse,
    /// Compares each item of a list with each of another, so many times.
    Pairs(u8),
    Replace,
    Split,
    Join,
    Validate,
}

impl Price {
    /// What a call costs when it runs, not counting its arguments.
    pub(crate) fn actual(self, arguments: &[Val]) -> u64 {
        let size = |index: usize| arguments.get(index).map_or(0, |argument| argument.size() as u64);
        match self {
            Self::Fixed(cost) => cost,
            // These pay as they go.
            Self::Traverse | Self::Join => 0,
            _ => self.by_size(size(0), size(1)),
        }
    }

    fn by_size(self, first: u64, second: u64) -> u64 {
        match self {
            Self::Fixed(cost) => cost,
            Self::ConcatLists | Self::Index | Self::Dyn => 1,
            Self::Read(times) => scan(first.saturating_mul(times.into())),
            Self::Rewrite(_) | Self::Traverse | Self::Join => scan(first),
            Self::Replace | Self::Split => scan(first.saturating_mul(2)),
            Self::ReadSecond(fixed) => scan(second).saturating_add(fixed.into()),
            Self::Compare | Self::Equal => scan(first.min(second)),
            Self::Concat => scan(first.saturating_add(second)),
            Self::In => second,
            Self::Contains => scan(first).saturating_mul(scan(second)),
            // A pattern is taken to have a state for every four characters.
            Self::Match | Self::Find => scan(first.saturating_add(1)).saturating_mul(second.div_ceil(4)),
            Self::Pairs(times) => first.saturating_mul(second).saturating_mul(times.into()).saturating_add(1),
            Self::Validate => scan(second).saturating_mul(32),
        }
    }

    /// The most that a call can cost, not counting its arguments, and what is known of its result.
    pub(crate) fn estimate<'s>(self, arguments: &[Estimate<'s>], receiver: &Type, root: &'s Shape) -> Estimate<'s> {
        let [first, second, third] = [0, 1, 2].map(|index| arguments.get(index).copied().unwrap_or_default());
        let cost = self.by_size(first.most(), second.most());
        let item_size = match first.place {
            Place::Computed => u64::MAX,
            place => place.step(Step::Element, root).size().unwrap_or(u64::MAX),
        };
        let plain = |cost| Estimate::at(cost, Place::Computed);
        match self {
            Self::Equal if matches!(receiver.name(), Some("IP" | "CIDR" | "Quantity" | "Semver" | "Format")) => {
                plain(1)
            }
            Self::Rewrite(growth) => Estimate::sized(cost, first.most().saturating_mul(growth.into())),
            Self::Find => Estimate::sized(cost, first.most()),
            Self::Split => Estimate::sized(cost, third.literal.unwrap_or(first.most())),
            Self::Concat | Self::ConcatLists => Estimate {
                entry: first.either(&second).entry,
                ..Estimate::sized(cost, first.most().saturating_add(second.most()))
            },
            Self::Dyn => Estimate { size: first.size, entry: first.entry, ..plain(cost) },
            Self::Index => {
                let element = Estimate::at(cost, first.place.step(Step::Element, root));
                Estimate { size: first.entry.map(|[_, value]| value).or(element.size), ..element }
            }
            Self::Traverse => match receiver.inside("list") {
                Some(Type::Named("string" | "bytes")) => plain(first.most().saturating_mul(1 + scan(item_size))),
                Some(_) => plain(first.most()),
                None => plain(cost),
            },
            Self::Join => {
                let items = receiver.inside("list").map_or(0, |_| first.most().saturating_mul(item_size));
                let separator = arguments.get(1).map_or(0, Estimate::most);
                let size = items.saturating_add(separator.saturating_mul(first.most().saturating_sub(1)));
                Estimate::sized(scan(size), size)
            }
            Self::Replace => {
                let (text, new) = (first.most(), third.most());
                let size = match second.literal.unwrap_or(0) {
                    0 => text.saturating_add(1).saturating_mul(new).saturating_add(text),
                    old if new <= old => text,
                    old => text.div_ceil(old).saturating_mul(new),
                };
                Estimate::sized(cost, size)
            }
            _ => plain(cost),
        }
    }
}

/// The cost of reading so many characters.
pub(crate) fn scan(size: u64) -> u64 {
    size.div_ceil(10)
}
