//! Amounts such as `100m`, `1.5Gi` and `2e6`.
//!
//! A quantity is an exact decimal, rounded up to nine places, that remembers which family of suffixes it was written
//! with. It is written back in that family with the largest suffix that leaves a whole number: `1.5Gi` becomes
//! `1536Mi`, and `0.1` becomes `100m`. Clients compare these strings, so they have to be upstream's.
//!
//! The value is kept as its digits and a power of ten. Nothing here multiplies that power out, so `1e2000000000` costs
//! as little as `1`.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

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
    /// The text it was read from, where upstream would repeat that: see [`Written::is_repeated`].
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
        let digits = sum.unsigned_abs().to_string().bytes().map(|digit| digit - b'0').collect();
        Some(Self { negative: sum < 0, magnitude: Decimal::new(digits, MILLI), family: self.family, spelling: None })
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
        Written::split(text).is_some_and(|Written { whole, fraction, family, power }| match family {
            Family::Binary => fraction.is_empty() && whole.len().max(1) as i64 + 3 * power <= 14,
            _ => whole.len().max(1) + fraction.len() <= 18 && power >= fraction.len() as i64,
        })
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
        let whole = self.magnitude.to_u64()?;
        let power = (whole.trailing_zeros() / 10) as usize;
        let suffix = BINARY_SUFFIXES.get(power.checked_sub(1)?)?;
        Some((whole >> (10 * power), suffix))
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        let written = Written::split(text).ok_or(QuantityError)?;
        let digits = written.whole.bytes().chain(written.fraction.bytes()).map(|digit| digit - b'0').collect();
        let mut magnitude = Decimal::new(digits, -(written.fraction.len() as i64));
        if written.family == Family::Binary {
            (0..written.power).for_each(|_| magnitude.multiply_add(1024, 0));
            magnitude = magnitude.min(Decimal::from(i64::MAX.unsigned_abs()));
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
        match (self.negative, other.negative) {
            (false, false) => self.magnitude.cmp(&other.magnitude),
            (true, true) => other.magnitude.cmp(&self.magnitude),
            (ours, theirs) => theirs.cmp(&ours),
        }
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

/// The parts of a quantity's text.
struct Written<'a> {
    /// Without leading zeros.
    whole: &'a str,
    fraction: &'a str,
    family: Family,
    /// Of 1024 in the binary family, and of 10 in the others.
    power: i64,
}

impl<'a> Written<'a> {
    fn split(text: &'a str) -> Option<Self> {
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

    /// Upstream repeats a text that a quick look takes to be canonical already. The look is rough, so `1.250` and
    /// `+5` come back as they are, while `1.25` becomes `1250m`.
    fn is_repeated(&self) -> bool {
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

/// `digits × 10^exponent`, with no zero at either end of the digits. Zero itself has no digits, and exponent 0.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Decimal {
    digits: Vec<u8>,
    exponent: i64,
}

impl Decimal {
    fn new(digits: Vec<u8>, exponent: i64) -> Self {
        let mut decimal = Self { digits, exponent };
        decimal.trim();
        decimal
    }

    fn trim(&mut self) {
        while self.digits.pop_if(|digit| *digit == 0).is_some() {
            self.exponent += 1;
        }
        match self.digits.iter().position(|&digit| digit != 0) {
            Some(first) => drop(self.digits.drain(..first)),
            None => self.exponent = 0,
        }
    }

    /// Replaces the digits with `digits × factor + carry`.
    fn multiply_add(&mut self, factor: u32, mut carry: u32) {
        for digit in self.digits.iter_mut().rev() {
            carry += u32::from(*digit) * factor;
            *digit = (carry % 10) as u8;
            carry /= 10;
        }
        while carry > 0 {
            self.digits.insert(0, (carry % 10) as u8);
            carry /= 10;
        }
        self.trim();
    }

    /// Rounds up to a multiple of `10^exponent`. The last digit is never zero, so dropping any always loses something.
    fn round_up(&mut self, exponent: i64) {
        if self.exponent < exponent {
            let kept = self.digits.len() as i64 - (exponent - self.exponent);
            self.digits.truncate(kept.max(0) as usize);
            self.exponent = exponent;
            self.multiply_add(1, 1);
        }
    }

    fn to_u64(&self) -> Option<u64> {
        let digits =
            self.digits.iter().try_fold(0_u64, |sum, &digit| sum.checked_mul(10)?.checked_add(digit.into()))?;
        digits.checked_mul(10_u64.checked_pow(self.exponent.try_into().ok()?)?)
    }

    /// Where the first digit stands, counted from the decimal point.
    fn order(&self) -> Option<i64> {
        (!self.digits.is_empty()).then_some(self.digits.len() as i64 + self.exponent)
    }
}

impl From<u64> for Decimal {
    fn from(number: u64) -> Self {
        Self::new(number.to_string().bytes().map(|digit| digit - b'0').collect(), 0)
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.order(), &self.digits).cmp(&(other.order(), &other.digits))
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
