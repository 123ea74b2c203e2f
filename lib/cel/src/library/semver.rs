//! Semantic versions: `1.2.3-rc.1+build`. A pre-release comes before its release, and the build does not count.

use std::cmp::Ordering;
use std::sync::Arc;

use super::{Call, Function, ONE, function, method};
use crate::cost::CostModel;
use crate::meter::{Error, Result};
use crate::value::Val;

const TEST: &str = "Semver, Semver -> bool";

pub(super) const TABLE: &[Function] = &[
    function("semver", "string -> Semver; string, bool -> Semver", CostModel::Read(1), |call| {
        Ok(Val::Semver(Arc::new(read(call).ok_or("the argument of semver must be a version such as 1.2.3")?)))
    }),
    function("isSemver", "string -> bool; string, bool -> bool", CostModel::Read(1), |call| {
        Ok(read(call).is_some().into())
    }),
    method("major", "Semver -> int", ONE, |call| number(call, 0)),
    method("minor", "Semver -> int", ONE, |call| number(call, 1)),
    method("patch", "Semver -> int", ONE, |call| number(call, 2)),
    method("isLessThan", TEST, ONE, |call| Ok(call.order()?.is_lt().into())),
    method("isGreaterThan", TEST, ONE, |call| Ok(call.order()?.is_gt().into())),
    method("compareTo", "Semver, Semver -> int", ONE, |call| Ok(Val::Int(call.order()? as i64))),
];

pub(crate) struct Version {
    numbers: [u64; 3],
    /// Empty for a release.
    pre_release: String,
}

impl Version {
    fn parse(text: &str) -> Option<Self> {
        let (text, build) = text.split_once('+').unwrap_or((text, "0"));
        let (numbers, pre_release) = text.split_once('-').map_or((text, None), |(numbers, pre)| (numbers, Some(pre)));
        let is_word =
            |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        let is_part =
            |word: &str| is_word(word) && (!word.bytes().all(|byte| byte.is_ascii_digit()) || plain(word).is_some());
        let numbers = numbers.split('.').map(plain).collect::<Option<Vec<_>>>()?.try_into().ok()?;
        let is_sound = build.split('.').all(is_word) && pre_release.is_none_or(|words| words.split('.').all(is_part));
        is_sound.then(|| Self { numbers, pre_release: pre_release.unwrap_or_default().to_owned() })
    }

    pub(crate) fn compare(&self, other: &Self) -> Ordering {
        let rank = |version: &Self| (version.numbers, version.pre_release.is_empty());
        rank(self).cmp(&rank(other)).then_with(|| self.parts().cmp(other.parts()))
    }

    pub(crate) fn len(&self) -> usize {
        self.pre_release.len()
    }

    /// Numbers come before words, as `Ok` does before `Err`.
    fn parts(&self) -> impl Iterator<Item = std::result::Result<u64, &str>> {
        self.pre_release.split('.').map(|part| plain(part).ok_or(part))
    }
}

/// A number with no sign and no leading zero.
fn plain(text: &str) -> Option<u64> {
    text.parse().ok().filter(|_| text == "0" || !text.starts_with(['0', '+']))
}

/// With `true` as the second argument, `v01.2` is read as `1.2.0`.
fn read(call: &Call) -> Option<Version> {
    let text = call.text(0).ok()?;
    if !matches!(call.arguments, [_, Val::Bool(true)]) {
        return Version::parse(text);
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
    Version::parse(&parts.join("."))
}

fn number<'a>(call: &Call<'a, '_>, index: usize) -> Result<Val<'a>> {
    let [Val::Semver(version)] = call.arguments else { return Err(Error::NoOverload) };
    Ok(Val::Int(version.numbers[index].cast_signed()))
}
