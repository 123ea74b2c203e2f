//! What a call costs, by upstream's figures.
//!
//! Each formula is used twice. The estimate gives it the largest sizes that the arguments could have, and the meter the
//! sizes that they do have. So the two cannot drift apart.

use crate::estimate::{Estimate, PathSegment, SchemaPath};
use crate::shape::Shape;
use crate::types::Type;
use crate::value::Val;

/// How a function's cost follows from the sizes of its arguments, the receiver being the first.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum CostModel {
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

impl CostModel {
    /// What a call costs when it runs, not counting its arguments.
    pub(crate) fn actual(self, arguments: &[Val]) -> u64 {
        let size = |index: usize| arguments.get(index).map_or(0, |argument| argument.size() as u64);
        match self {
            Self::Fixed(cost) => cost,
            // These charge the meter as they run.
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
        let cost = self.by_size(first.max_size(), second.max_size());
        let item_size = match first.place {
            SchemaPath::Computed => u64::MAX,
            place => place.step(PathSegment::Element, root).size().unwrap_or(u64::MAX),
        };
        let plain = |cost| Estimate::at(cost, SchemaPath::Computed);
        match self {
            Self::Equal if matches!(receiver.name(), Some("IP" | "CIDR" | "Quantity" | "Semver" | "Format")) => {
                plain(1)
            }
            Self::Rewrite(growth) => Estimate::sized(cost, first.max_size().saturating_mul(growth.into())),
            Self::Find => Estimate::sized(cost, first.max_size()),
            Self::Split => Estimate::sized(cost, third.literal.unwrap_or(first.max_size())),
            Self::Concat | Self::ConcatLists => Estimate {
                entry: first.either(&second).entry,
                ..Estimate::sized(cost, first.max_size().saturating_add(second.max_size()))
            },
            Self::Dyn => Estimate { size: first.size, entry: first.entry, ..plain(cost) },
            Self::Index => {
                let element = Estimate::at(cost, first.place.step(PathSegment::Element, root));
                Estimate { size: first.entry.map(|[_, value]| value).or(element.size), ..element }
            }
            Self::Traverse => match receiver.inside("list") {
                Some(Type::Named("string" | "bytes")) => plain(first.max_size().saturating_mul(1 + scan(item_size))),
                Some(_) => plain(first.max_size()),
                None => plain(cost),
            },
            Self::Join => {
                let items = receiver.inside("list").map_or(0, |_| first.max_size().saturating_mul(item_size));
                let separator = arguments.get(1).map_or(0, Estimate::max_size);
                let size = items.saturating_add(separator.saturating_mul(first.max_size().saturating_sub(1)));
                Estimate::sized(scan(size), size)
            }
            Self::Replace => {
                let (text, new) = (first.max_size(), third.max_size());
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
