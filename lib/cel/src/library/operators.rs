//! Arithmetic, comparison, indexing and `in`. Whole numbers never wrap: an overflow is an error.

use super::{Call, Function, ONE, function, method};
use crate::cost::CostModel;
use crate::meter::{Error, Result};
use crate::value::Val;

const NUMBERS: &str = "int, int -> int; uint, uint -> uint; double, double -> double";
const ORDERED: &str = "bool, bool -> bool; timestamp, timestamp -> bool; duration, duration -> bool; \
    int, int -> bool; int, uint -> bool; int, double -> bool; uint, int -> bool; uint, uint -> bool; \
    uint, double -> bool; double, int -> bool; double, uint -> bool; double, double -> bool";
const TEXTS: &str = "string, string -> bool; bytes, bytes -> bool";
const COMPARABLE: &str = "Quantity, Quantity -> bool; Semver, Semver -> bool";
const SIZED: &str = "string -> int; bytes -> int; list<A> -> int; map<A, B> -> int";
const IN_OPTIONAL: &str = "optional<list<A>>, int -> optional<A>; optional<map<A, B>>, A -> optional<B>";

pub(super) const TABLE: &[Function] = &[
    function("!_", "bool -> bool", ONE, |call| Ok((!call.arguments[0].truth()?).into())),
    function("-_", "int -> int; double -> double", ONE, |call| match call.arguments {
        [Val::Int(number)] => Ok(Val::Int(number.checked_neg().ok_or("integer overflow")?)),
        [Val::Double(number)] => Ok(Val::Double(-number)),
        _ => Err(Error::NoOverload),
    }),
    function("_+_", NUMBERS, ONE, |call| arithmetic(call.arguments, i128::checked_add, |a, b| a + b)),
    function("_-_", NUMBERS, ONE, |call| arithmetic(call.arguments, i128::checked_sub, |a, b| a - b)),
    function("_*_", NUMBERS, ONE, |call| arithmetic(call.arguments, i128::checked_mul, |a, b| a * b)),
    function("_/_", NUMBERS, ONE, |call| match call.arguments[1].integer() {
        Some(0) => Err("division by zero".into()),
        _ => arithmetic(call.arguments, i128::checked_div, |a, b| a / b),
    }),
    function("_%_", "int, int -> int; uint, uint -> uint", ONE, |call| match call.arguments {
        [_, Val::Int(0) | Val::Uint(0)] => Err("modulus by zero".into()),
        [Val::Int(i64::MIN), Val::Int(-1)] => Err("integer overflow".into()),
        _ => arithmetic(call.arguments, i128::checked_rem, |_, _| f64::NAN),
    }),
    function("_+_", "string, string -> string; bytes, bytes -> bytes", CostModel::Concat, |call| {
        match call.arguments {
            [Val::Bytes(a), Val::Bytes(b)] => Ok(Val::Bytes([&**a, &**b].concat().into())),
            _ => Ok([call.text(0)?, call.text(1)?].concat().into()),
        }
    }),
    function("_+_", "list<A>, list<A> -> list<A>", CostModel::ConcatLists, |call| {
        call.list(0)?.concat(call.list(1)?, call.meter)
    }),
    function("_==_", "A, A -> bool", CostModel::Equal, |call| Ok(are_equal(call)?.into())),
    function("_!=_", "A, A -> bool", CostModel::Compare, |call| Ok((!are_equal(call)?).into())),
    function("_<_", ORDERED, ONE, |call| Ok(call.order()?.is_lt().into())),
    function("_<=_", ORDERED, ONE, |call| Ok(call.order()?.is_le().into())),
    function("_>_", ORDERED, ONE, |call| Ok(call.order()?.is_gt().into())),
    function("_>=_", ORDERED, ONE, |call| Ok(call.order()?.is_ge().into())),
    function("_<_", TEXTS, CostModel::Compare, |call| Ok(call.order()?.is_lt().into())),
    function("_<=_", TEXTS, CostModel::Compare, |call| Ok(call.order()?.is_le().into())),
    function("_>_", TEXTS, CostModel::Compare, |call| Ok(call.order()?.is_gt().into())),
    function("_>=_", TEXTS, CostModel::Compare, |call| Ok(call.order()?.is_ge().into())),
    method("isLessThan", COMPARABLE, ONE, |call| Ok(call.order()?.is_lt().into())),
    method("isGreaterThan", COMPARABLE, ONE, |call| Ok(call.order()?.is_gt().into())),
    method("compareTo", "Quantity, Quantity -> int; Semver, Semver -> int", ONE, |call| {
        Ok(Val::Int(call.order()? as i64))
    }),
    function("@in", "A, list<A> -> bool", CostModel::In, |call| {
        Ok(call.list(1)?.contains(&call.arguments[0], call.meter)?.into())
    }),
    function("@in", "A, map<A, B> -> bool", ONE, |call| {
        Ok(look_up(call, &call.arguments[1], &call.arguments[0])?.is_some().into())
    }),
    function("_[_]", "list<A>, int -> A; map<A, B>, A -> B", CostModel::Index, |call| {
        look_up(call, &call.arguments[0], &call.arguments[1])?.ok_or_else(|| match call.arguments {
            [Val::List(_), Val::Int(index)] => format!("index out of bounds: {index}").into(),
            _ => no_such_key(&call.arguments[1]),
        })
    }),
    function("_[_]", IN_OPTIONAL, ONE, optional_index),
    function("_[?_]", IN_OPTIONAL, ONE, optional_index),
    function("_[?_]", "list<A>, int -> optional<A>; map<A, B>, A -> optional<B>", ONE, optional_index),
    function("size", SIZED, ONE, size),
    method("size", SIZED, ONE, size),
];

/// Whole numbers are worked out in twice their width, and then have to fit again.
pub(super) fn arithmetic<'a>(
    operands: &[Val<'a>],
    whole: fn(i128, i128) -> Option<i128>,
    real: fn(f64, f64) -> f64,
) -> Result<Val<'a>> {
    let signed = |a: i64, b: i64| whole(a.into(), b.into()).and_then(|n| n.try_into().ok()).ok_or("integer overflow");
    Ok(match *operands {
        [Val::Double(a), Val::Double(b)] => Val::Double(real(a, b)),
        [Val::Int(a), Val::Int(b)] => Val::Int(signed(a, b)?),
        [Val::Duration(a), Val::Duration(b)] => Val::Duration(signed(a, b)?),
        [Val::Uint(a), Val::Uint(b)] => {
            Val::Uint(whole(a.into(), b.into()).and_then(|n| n.try_into().ok()).ok_or("unsigned integer overflow")?)
        }
        _ => return Err(Error::NoOverload),
    })
}

pub(crate) fn no_such_key(key: &Val) -> Error {
    format!("no such key: {}", super::conversions::text(key).unwrap_or_else(|_| key.type_name().to_owned())).into()
}

fn are_equal(call: &Call) -> Result<bool> {
    call.arguments[0].equals(&call.arguments[1], call.meter)
}

fn size<'a>(call: &Call<'a, '_>) -> Result<Val<'a>> {
    Ok(Val::Int(call.arguments[0].size() as i64))
}

fn optional_index<'a>(call: &Call<'a, '_>) -> Result<Val<'a>> {
    look_up(call, &call.arguments[0], &call.arguments[1]).map(Val::optional)
}

fn look_up<'a>(call: &Call<'a, '_>, container: &Val<'a>, key: &Val<'a>) -> Result<Option<Val<'a>>> {
    match (container, key) {
        (Val::List(list), Val::Int(index)) => {
            usize::try_from(*index).ok().and_then(|index| list.get(index)).transpose()
        }
        (Val::Map(map), _) => map.get(key, call.meter),
        (Val::Optional(Some(content)), _) => look_up(call, content, key),
        (Val::Optional(None), _) => Ok(None),
        _ => Err(Error::NoOverload),
    }
}
