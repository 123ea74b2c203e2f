//! Quantities such as `500m` and `2Gi`, which compare by value.

use std::sync::Arc;

use kicksled_model::Quantity;

use super::{Call, Function, ONE, function, method};
use crate::cost::CostModel;
use crate::meter::{Error, Result};
use crate::value::Val;

const BILLION: i128 = 1_000_000_000;

const SUM: &str = "Quantity, Quantity -> Quantity; Quantity, int -> Quantity";

pub(super) const TABLE: &[Function] = &[
    function("quantity", "string -> Quantity", CostModel::Read(1), |call| {
        Ok(Val::Quantity(Arc::new(Amount::parse(call.text(0)?)?)))
    }),
    function("isQuantity", "string -> bool", CostModel::Read(1), |call| {
        Ok(Amount::parse(call.text(0)?).is_ok().into())
    }),
    function("sign", "Quantity -> int", ONE, |call| {
        let value = &amount(call, 0)?.value;
        Ok(Val::Int(if value.is_negative() { -1 } else { (!value.is_zero()).into() }))
    }),
    method("isInteger", "Quantity -> bool", ONE, |call| Ok(amount(call, 0)?.integer().is_some().into())),
    method("asInteger", "Quantity -> int", ONE, |call| {
        Ok(Val::Int(amount(call, 0)?.integer().ok_or("cannot convert value to integer")?))
    }),
    method("asApproximateFloat", "Quantity -> double", ONE, |call| Ok(Val::Double(amount(call, 0)?.value.to_f64()))),
    method("add", SUM, ONE, |call| sum(call, i128::checked_add)),
    method("sub", SUM, ONE, |call| sum(call, i128::checked_sub)),
];

pub(crate) struct Amount {
    pub(crate) value: Quantity,
    /// Upstream's `isInteger` tells how a quantity is held, not what it is: `1` is an integer, but `1000m` is not.
    is_held_whole: bool,
    pub(crate) written_length: usize,
}

impl Amount {
    fn parse(text: &str) -> Result<Self> {
        let value = text.parse().map_err(|error| format!("the argument of quantity {error}"))?;
        Ok(Self { value, is_held_whole: Quantity::is_written_whole(text), written_length: text.len() })
    }

    fn integer(&self) -> Option<i64> {
        (self.value.billionths().filter(|_| self.is_held_whole)? / BILLION).try_into().ok()
    }
}

fn amount<'c>(call: &Call<'_, 'c>, index: usize) -> Result<&'c Amount> {
    if let Val::Quantity(amount) = &call.arguments[index] { Ok(amount) } else { Err(Error::NoOverload) }
}

fn sum<'a>(call: &Call<'a, '_>, operation: fn(i128, i128) -> Option<i128>) -> Result<Val<'a>> {
    let term = |index| match call.int(index) {
        Some(number) => Some((i128::from(number) * BILLION, true)),
        None => amount(call, index).ok().and_then(|amount| Some((amount.value.billionths()?, amount.is_held_whole))),
    };
    let too_large = "the quantity is too large to add or subtract";
    let ((a, a_is_whole), (b, b_is_whole)) = term(0).zip(term(1)).ok_or(too_large)?;
    // Adding zero leaves the other term held as it was.
    let is_held_whole = (a_is_whole || a == 0 && b != 0) && (b_is_whole || b == 0);
    let sum = Amount::parse(&format!("{}n", operation(a, b).ok_or(too_large)?))?;
    Ok(Val::Quantity(Arc::new(Amount { is_held_whole, ..sum })))
}
