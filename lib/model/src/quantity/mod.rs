//! Amounts such as `100m`, `1.5Gi` and `2e6`.
//!
//! A quantity is an exact decimal, rounded up to nine places, that remembers which family of suffixes it was written
//! with. It is written back in that family with the largest suffix that leaves a whole number: `1.5Gi` becomes
//! `1536Mi`, and `0.1` becomes `100m`. Clients compare these strings, so they have to be upstream's.

mod decimal;
mod written;

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use self::decimal::Decimal;
use self::written::Literal;

/// The suffixes for 10⁻⁹, 10⁻⁶ and so on.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/// The suffixes for 1024, 1024² and so on.
const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const NANO: i64 = -9;
const MILLI: i64 = -3;
const EXA: i64 = 18;

/// An amount of a resource. Quantities compare by value: `1Ki` equals `1024`.
#[derive(Clone, Debug)]
pub struct Quantity {
    negative: bool,
    magnitude: Decimal,
    family: Family,
    /// The text it was read from, where upstream would repeat that: see [`Literal::is_repeated`].
    spelling: Option<Box<str>>,
}

#[derive(Debug, thiserror::Error)]
#[error("must be a quantity, such as 2, 100m, 1.5Gi or 1e6")]
#[non_exhaustive]
pub struct QuantityError;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Family {
    Decimal,
    Binary,
    Exponent,
}

impl Quantity {
    pub fn is_zero(&self) -> bool {
        self.magnitude.digits.is_empty()
    }

    pub fn is_negative(&self) -> bool {
        self.negative
    }

    /// Rounds away from zero to whole thousandths, as upstream does to every list of resources.
    #[must_use]
    pub fn round_up_to_milli(mut self) -> Self {
        if self.magnitude.exponent < MILLI {
            self.magnitude.round_up(MILLI);
            self.spelling = None;
        }
        self
    }

    /// The sum, rounded up to thousandths and in this quantity's notation. `None` if it has over 38 digits.
    pub fn checked_add(&self, other: &Self) -> Option<Self> {
        let sum = self.thousandths()?.checked_add(other.thousandths()?)?;
        let magnitude = Decimal::from_integer(sum.unsigned_abs(), MILLI);
        Some(Self { negative: sum < 0, magnitude, family: self.family, spelling: None })
    }

    /// How many of a unit it takes, rounded up. `None` for what is negative, a unit of zero, or over 38 digits.
    pub fn in_units_of(&self, unit: &Self) -> Option<u128> {
        let [amount, unit] = [self, unit].map(|quantity| u128::try_from(quantity.thousandths()?).ok());
        Some(amount?.div_ceil(unit.filter(|unit| *unit > 0)?))
    }

    /// The exact value. `None` if it has over 38 digits.
    pub fn billionths(&self) -> Option<i128> {
        self.scaled(NANO)
    }

    /// The nearest double, which may be infinite.
    pub fn to_f64(&self) -> f64 {
        let digits: String = self.magnitude.digits.iter().map(|digit| char::from(b'0' + digit)).collect();
        let sign = if self.negative { "-" } else { "" };
        format!("{sign}0{digits}e{}", self.magnitude.exponent).parse().expect("digits and an exponent are a number")
    }

    /// Whether upstream reads this text into a machine integer with no decimal places: `1.5k`, but not `1000m`.
    pub fn is_written_whole(text: &str) -> bool {
        Literal::split(text).is_some_and(|written| written.is_whole())
    }

    fn thousandths(&self) -> Option<i128> {
        self.clone().round_up_to_milli().scaled(MILLI)
    }

    /// How many times `10^unit` it is, if that is a whole number.
    fn scaled(&self, unit: i64) -> Option<i128> {
        let Decimal { digits, exponent } = &self.magnitude;
        let digits = digits.iter().try_fold(0_i128, |sum, &digit| sum.checked_mul(10)?.checked_add(digit.into()))?;
        let magnitude = digits.checked_mul(10_i128.checked_pow((exponent - unit).try_into().ok()?)?)?;
        Some(if self.negative { -magnitude } else { magnitude })
    }

    /// The value as a whole number of the largest binary unit that divides it, if any does.
    fn in_binary_units(&self) -> Option<(u64, &'static str)> {
        let whole = u64::try_from(self.scaled(0)?.unsigned_abs()).ok()?;
        let power = (whole.trailing_zeros() / 10) as usize;
        let suffix = BINARY_SUFFIXES.get(power.checked_sub(1)?)?;
        Some((whole >> (10 * power), suffix))
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        let written = Literal::split(text).ok_or(QuantityError)?;
        let digits = written.whole.bytes().chain(written.fraction.bytes()).map(|digit| digit - b'0').collect();
        let mut magnitude = Decimal::new(digits, -(written.fraction.len() as i64));
        if written.family == Family::Binary {
            (0..written.power).for_each(|_| magnitude.multiply_add(1024, 0));
            let max = Decimal::from_integer(i64::MAX as u128, 0);
            magnitude = std::cmp::min_by(magnitude, max, |a, b| a.sort_key().cmp(&b.sort_key()));
        } else {
            magnitude = Decimal::new(magnitude.digits, magnitude.exponent + written.power);
        }
        magnitude.round_up(NANO);
        // What is written back must be readable again.
        if i32::try_from(magnitude.exponent).is_err() {
            return Err(QuantityError);
        }
        Ok(Self {
            negative: text.starts_with('-') && !magnitude.digits.is_empty(),
            magnitude,
            family: written.family,
            spelling: written.is_repeated().then(|| text.into()),
        })
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(spelling) = &self.spelling {
            return f.write_str(spelling);
        }
        if self.is_zero() {
            return f.write_str("0");
        }
        if self.negative {
            f.write_str("-")?;
        }
        if self.family == Family::Binary
            && let Some((count, suffix)) = self.in_binary_units()
        {
            return write!(f, "{count}{suffix}");
        }
        let Decimal { digits, exponent } = &self.magnitude;
        let thousands = exponent - exponent.rem_euclid(3);
        // Past its last suffix upstream loses the magnitude, and writes `2000E` as `2`. This keeps it.
        let power = if self.family == Family::Exponent { thousands } else { thousands.min(EXA) };
        digits.iter().try_for_each(|digit| write!(f, "{digit}"))?;
        (power..*exponent).try_for_each(|_| f.write_str("0"))?;
        match self.family {
            Family::Exponent if power != 0 => write!(f, "e{power}"),
            _ => f.write_str(DECIMAL_SUFFIXES[((power - NANO) / 3) as usize]),
        }
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_size = self.magnitude.sort_key().cmp(&other.magnitude.sort_key());
        other.negative.cmp(&self.negative).then(if self.negative { by_size.reverse() } else { by_size })
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Quantity {}
