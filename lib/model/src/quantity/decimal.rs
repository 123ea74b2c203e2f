//! Exact decimals that are never negative, with the little arithmetic that a quantity needs.
//!
//! A value is kept as its digits and a power of ten. Nothing here multiplies that power out, so `1e2000000000` costs
//! as little as `1`.

/// `digits × 10^exponent`, with no zero at either end of the digits. Zero itself has no digits, and exponent 0.
#[derive(Clone, Debug)]
pub(super) struct Decimal {
    pub(super) digits: Vec<u8>,
    pub(super) exponent: i64,
}

impl Decimal {
    pub(super) fn new(digits: Vec<u8>, exponent: i64) -> Self {
        let mut decimal = Self { digits, exponent };
        decimal.trim();
        decimal
    }

    pub(super) fn from_integer(number: u128, exponent: i64) -> Self {
        Self::new(number.to_string().bytes().map(|digit| digit - b'0').collect(), exponent)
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
    pub(super) fn multiply_add(&mut self, factor: u32, mut carry: u32) {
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
    pub(super) fn round_up(&mut self, exponent: i64) {
        if self.exponent < exponent {
            let kept = self.digits.len() as i64 - (exponent - self.exponent);
            self.digits.truncate(kept.max(0) as usize);
            self.exponent = exponent;
            self.multiply_add(1, 1);
        }
    }

    /// Sorts as the values do: by the position of the first digit, and then by the digits.
    pub(super) fn sort_key(&self) -> (Option<i64>, &[u8]) {
        ((!self.digits.is_empty()).then_some(self.digits.len() as i64 + self.exponent), &self.digits)
    }
}
