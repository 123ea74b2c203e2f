//! Sets of IPv4 addresses, which are what every selector and `ipBlock` comes down to.

use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

use ipnet::Ipv4Net;

/// The first and last address of each range. They are sorted, and neither overlap nor touch.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct AddressSet(Vec<(u32, u32)>);

impl AddressSet {
    pub(super) fn everything() -> Self {
        Ipv4Net::default().into()
    }

    pub fn contains(&self, address: Ipv4Addr) -> bool {
        let index = self.0.partition_point(|&(_, last)| last < address.to_bits());
        self.0.get(index).is_some_and(|&(first, _)| first <= address.to_bits())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn ranges(&self) -> impl Iterator<Item = RangeInclusive<Ipv4Addr>> {
        self.0.iter().map(|&(first, last)| first.into()..=last.into())
    }

    /// Only for a set of Pods or nodes, since a block may have billions.
    pub(super) fn addresses(&self) -> impl Iterator<Item = Ipv4Addr> {
        self.0.iter().flat_map(|&(first, last)| first..=last).map(Ipv4Addr::from_bits)
    }

    pub(super) fn union(sets: impl IntoIterator<Item = Self>) -> Self {
        let mut ranges = Vec::from_iter(sets.into_iter().flat_map(|set| set.0));
        ranges.sort_unstable();
        ranges.dedup_by(|(first, last), (_, previous_last)| {
            let is_joined = *first <= previous_last.saturating_add(1);
            if is_joined {
                *previous_last = *last.max(previous_last);
            }
            is_joined
        });
        Self(ranges)
    }

    pub(super) fn without(self, other: Self) -> Self {
        Self::union([self.complement(), other]).complement()
    }

    fn complement(self) -> Self {
        let starts = [Some(0)].into_iter().chain(self.0.iter().map(|&(_, last)| last.checked_add(1)));
        let ends = self.0.iter().map(|&(first, _)| first.checked_sub(1)).chain([Some(u32::MAX)]);
        Self(starts.zip(ends).filter_map(|(start, end)| start.zip(end)).collect())
    }
}

impl From<Ipv4Net> for AddressSet {
    fn from(range: Ipv4Net) -> Self {
        Self(vec![(range.network().to_bits(), range.broadcast().to_bits())])
    }
}

impl FromIterator<Ipv4Addr> for AddressSet {
    fn from_iter<I: IntoIterator<Item = Ipv4Addr>>(addresses: I) -> Self {
        Self::union([Self(addresses.into_iter().map(|address| (address.to_bits(), address.to_bits())).collect())])
    }
}
