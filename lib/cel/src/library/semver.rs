//! Semantic versions: `1.2.3-rc.1+build`. A pre-release comes before its release, and the build does not count.

use std::sync::Arc;

use semver::Version;

use super::{Call, Function, ONE, function, method};
use crate::cost::CostModel;
use crate::meter::{Error, Result};
use crate::value::Val;

pub(super) const TABLE: &[Function] = &[
    function("semver", "string -> Semver; string, bool -> Semver", CostModel::Read(1), |call| {
        Ok(Val::Semver(Arc::new(read(call).ok_or("the argument of semver must be a version such as 1.2.3")?)))
    }),
    function("isSemver", "string -> bool; string, bool -> bool", CostModel::Read(1), |call| {
        Ok(read(call).is_some().into())
    }),
    method("major", "Semver -> int", ONE, |call| Ok(Val::Int(version(call)?.major.cast_signed()))),
    method("minor", "Semver -> int", ONE, |call| Ok(Val::Int(version(call)?.minor.cast_signed()))),
    method("patch", "Semver -> int", ONE, |call| Ok(Val::Int(version(call)?.patch.cast_signed()))),
];

/// Upstream refuses a number that does not fit in 64 bits, in a pre-release too.
fn parse(text: &str) -> Option<Version> {
    let is_too_large = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit()) && part.parse::<u64>().is_err();
    Version::parse(text).ok().filter(|version| !version.pre.split_terminator('.').any(is_too_large))
}

/// With `true` as the second argument, `v01.2` is read as `1.2.0`.
fn read(call: &Call) -> Option<Version> {
    let text = call.text(0).ok()?;
    if !matches!(call.arguments, [_, Val::Bool(true)]) {
        return parse(text);
    }
    let mut parts: Vec<_> = text.strip_prefix('v').unwrap_or(text).splitn(3, '.').collect();
    if parts.len() < 3 && text.contains(['+', '-']) {
        return None;
    }
    parts.resize(3, "0");
    for part in &mut parts {
        while let [b'0', b'0'..=b'9', ..] = part.as_bytes() {
            *part = &part[1..];
        }
    }
    parse(&parts.join("."))
}

fn version<'c>(call: &Call<'_, 'c>) -> Result<&'c Version> {
    if let [Val::Semver(version)] = call.arguments { Ok(version) } else { Err(Error::NoOverload) }
}
