//! A quantity's text, cut into its parts: `1.5Gi` is `1`, `5`, and the third power of 1024.
//!
//! Upstream has a quick path for short texts, and what takes that path behaves a little differently. So some questions
//! are about the spelling, and not about the value.

use super::{BINARY_SUFFIXES, DECIMAL_SUFFIXES, Family, NANO};

pub(super) struct Literal<'a> {
    /// Without leading zeros.
    pub(super) whole: &'a str,
    pub(super) fraction: &'a str,
    pub(super) family: Family,
    /// Of 1024 in the binary family, and of 10 in the others.
    pub(super) power: i64,
}

impl<'a> Literal<'a> {
    pub(super) fn split(text: &'a str) -> Option<Self> {
        let digits = |text: &'a str| text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let (whole, rest) = digits(text.strip_prefix(['+', '-']).unwrap_or(text));
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), digits);
        let position = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix).map(|index| index as i64);
        let (family, power) = match (position(&DECIMAL_SUFFIXES), position(&BINARY_SUFFIXES)) {
            (Some(index), _) => (Family::Decimal, NANO + 3 * index),
            (_, Some(index)) => (Family::Binary, index + 1),
            _ => (Family::Exponent, suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into()),
        };
        let has_digits = !whole.is_empty() || !fraction.is_empty();
        // Upstream reads `.` or `Mi` as zero, but only on its quick path for ordinary magnitudes.
        let is_ordinary = if family == Family::Binary { power <= 4 } else { power >= NANO };
        let whole = whole.trim_start_matches('0');
        (has_digits || is_ordinary && !text.is_empty()).then_some(Self { whole, fraction, family, power })
    }

    /// Whether the quick path reads it into a machine integer, with no decimal places.
    pub(super) fn is_whole(&self) -> bool {
        let Self { whole, fraction, family, power } = *self;
        match family {
            Family::Binary => fraction.is_empty() && whole.len().max(1) as i64 + 3 * power <= 14,
            _ => whole.len().max(1) + fraction.len() <= 18 && power >= fraction.len() as i64,
        }
    }

    /// Upstream keeps a text that seems to be canonical already. Its test is approximate, so `1.250` and
    /// `+5` come back as they are, while `1.25` becomes `1250m`.
    pub(super) fn is_repeated(&self) -> bool {
        let Self { whole, fraction, family, power } = *self;
        if family == Family::Binary {
            let is_short = whole.len() as i64 + 3 * power <= 14;
            return is_short && fraction.is_empty() && whole.parse::<u64>().is_ok_and(|count| count % 8 != 0);
        }
        let scale = power - fraction.len() as i64;
        let zeros = whole.bytes().chain(fraction.bytes()).rev().take_while(|&digit| digit == b'0').count();
        !whole.is_empty() && whole.len() + fraction.len() <= 18 && scale >= NANO && scale % 3 == 0 && zeros < 3
    }
}
