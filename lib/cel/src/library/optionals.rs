//! Values that may be missing, as `self.?field` and `list[?0]` give them.

use super::{Call, Function, ONE, function, method};
use crate::meter::{Error, Result};
use crate::value::Val;

const UNWRAP: &str = "list<optional<A>> -> list<A>";

pub(super) const TABLE: &[Function] = &[
    function("optional.none", "-> optional<A>", ONE, |_| Ok(Val::Optional(None))),
    function("optional.of", "A -> optional<A>", ONE, |call| Ok(Val::optional(Some(call.arguments[0].clone())))),
    function("optional.ofNonZeroValue", "A -> optional<A>", ONE, |call| {
        Ok(Val::optional(Some(call.arguments[0].clone()).filter(|value| !is_zero(value))))
    }),
    method("hasValue", "optional<A> -> bool", ONE, |call| Ok(content(&call.arguments[0])?.is_some().into())),
    method("value", "optional<A> -> A", ONE, |call| {
        content(&call.arguments[0])?.ok_or_else(|| "optional.none() dereference".into())
    }),
    method("or", "optional<A>, optional<A> -> optional<A>", ONE, |call| {
        let chosen = if content(&call.arguments[0])?.is_some() { 0 } else { 1 };
        Ok(call.arguments[chosen].clone())
    }),
    method("orValue", "optional<A>, A -> A", ONE, |call| {
        Ok(content(&call.arguments[0])?.unwrap_or_else(|| call.arguments[1].clone()))
    }),
    function("optional.unwrap", UNWRAP, ONE, unwrap),
    method("unwrapOpt", UNWRAP, ONE, unwrap),
];

fn content<'a>(optional: &Val<'a>) -> Result<Option<Val<'a>>> {
    if let Val::Optional(content) = optional { Ok(content.as_deref().cloned()) } else { Err(Error::NoOverload) }
}

fn unwrap<'a>(call: &Call<'a, '_>) -> Result<Val<'a>> {
    call.meter.charge_work(call.list(0)?.len() * size_of::<Val>())?;
    let mut present = Vec::new();
    for item in call.list(0)?.iter() {
        present.extend(content(&item?)?);
    }
    Ok(present.into())
}

fn is_zero(value: &Val) -> bool {
    matches!(value, Val::Null | Val::Bool(false) | Val::Int(0) | Val::Uint(0) | Val::Double(0.0) | Val::Duration(0))
        || value.size() == 0
}
