//! Lists, and lists taken as sets.

use std::cmp::Ordering;

use super::operators::arithmetic;
use super::{Call, Function, ONE, function, method};
use crate::cost::CostModel;
use crate::meter::{Error, Result};
use crate::value::Val;

const IS_SORTED: &str = "list<int> -> bool; list<uint> -> bool; list<double> -> bool; list<bool> -> bool; \
    list<duration> -> bool; list<timestamp> -> bool; list<string> -> bool; list<bytes> -> bool";
const MIN_OR_MAX: &str = "list<int> -> int; list<uint> -> uint; list<double> -> double; list<bool> -> bool; \
    list<duration> -> duration; list<timestamp> -> timestamp; list<string> -> string; list<bytes> -> bytes";
const SETS: &str = "list<A>, list<A> -> bool";

pub(super) const TABLE: &[Function] = &[
    method("isSorted", IS_SORTED, CostModel::Traverse, |call| {
        Ok(items(call)?.is_sorted_by(|a, b| a.compare(b) != Some(Ordering::Greater)).into())
    }),
    method("min", MIN_OR_MAX, CostModel::Traverse, |call| extreme(call, "min", Ordering::Less)),
    method("max", MIN_OR_MAX, CostModel::Traverse, |call| extreme(call, "max", Ordering::Greater)),
    method("sum", "list<int> -> int", CostModel::Traverse, |call| sum(call, Val::Int(0))),
    method("sum", "list<uint> -> uint", CostModel::Traverse, |call| sum(call, Val::Uint(0))),
    method("sum", "list<double> -> double", CostModel::Traverse, |call| sum(call, Val::Double(0.0))),
    method("sum", "list<duration> -> duration", CostModel::Traverse, |call| sum(call, Val::Duration(0))),
    method("indexOf", "list<A>, A -> int", CostModel::Traverse, |call| position(call, false)),
    method("lastIndexOf", "list<A>, A -> int", CostModel::Traverse, |call| position(call, true)),
    method("first", "list<A> -> optional<A>", ONE, |call| Ok(Val::optional(call.list(0)?.get(0).transpose()?))),
    method("last", "list<A> -> optional<A>", ONE, |call| {
        let list = call.list(0)?;
        Ok(Val::optional(list.get(list.len().saturating_sub(1)).transpose()?))
    }),
    function("sets.contains", SETS, CostModel::Pairs(1), |call| Ok((!has_any(call, 0, 1, false)?).into())),
    function("sets.intersects", SETS, CostModel::Pairs(1), |call| Ok(has_any(call, 0, 1, true)?.into())),
    function("sets.equivalent", SETS, CostModel::Pairs(2), |call| {
        Ok((!has_any(call, 0, 1, false)? && !has_any(call, 1, 0, false)?).into())
    }),
];

/// The receiver's items, after charging the meter for them.
fn items<'a>(call: &Call<'a, '_>) -> Result<Vec<Val<'a>>> {
    let paid = call.list(0)?.iter().map(|item| {
        let item = item?;
        call.meter.charge_work(size_of::<usize>())?;
        call.meter.charge(if let Val::String(_) | Val::Bytes(_) = item { item.bulk() as u64 / 10 } else { 1 })?;
        Ok(item)
    });
    paid.collect()
}

fn extreme<'a>(call: &Call<'a, '_>, name: &str, wanted: Ordering) -> Result<Val<'a>> {
    let mut items = items(call)?.into_iter();
    let first = items.next().ok_or_else(|| format!("{name} called on empty list"))?;
    items.try_fold(first, |best, item| {
        Ok(if item.compare(&best).ok_or(Error::NoOverload)? == wanted { item } else { best })
    })
}

/// The zero is only for an empty list: under `dyn`, the items decide the type of the sum.
fn sum<'a>(call: &Call<'a, '_>, zero: Val<'a>) -> Result<Val<'a>> {
    let mut items = items(call)?.into_iter();
    let first = items.next().unwrap_or(zero);
    items.try_fold(first, |sum, item| arithmetic(&[sum, item], i128::checked_add, |a, b| a + b))
}

fn position<'a>(call: &Call<'a, '_>, backwards: bool) -> Result<Val<'a>> {
    let mut items = items(call)?.into_iter().enumerate();
    while let Some((index, item)) = if backwards { items.next_back() } else { items.next() } {
        if item.equals(&call.arguments[1], call.meter)? {
            return Ok(Val::Int(index as i64));
        }
    }
    Ok(Val::Int(-1))
}

/// Whether any of the `candidates` is inside the `set`, or else whether any is outside it.
fn has_any(call: &Call, set: usize, candidates: usize, inside: bool) -> Result<bool> {
    for candidate in call.list(candidates)?.iter() {
        call.meter.charge_work(size_of::<usize>())?;
        if call.list(set)?.contains(&candidate?, call.meter)? == inside {
            return Ok(true);
        }
    }
    Ok(false)
}
