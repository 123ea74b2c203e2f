//! A checked expression: the tree of [`Op`]s that the checker builds, and a [`Run`] walks.
//!
//! Names have been resolved. A variable is an index into a stack, and a call holds the few overloads that its arguments
//! can fit.

mod defined;
mod loops;
mod run;

use std::collections::BTreeSet;

use kicksled_model::pattern::Pattern;

pub(crate) use self::defined::{Definition, Definitions};
pub(crate) use self::run::Run;
use crate::library::Function;
use crate::value::Val;

/// Upstream's costs for making a list and a map.
pub(crate) const NEW_LIST: u64 = 10;
pub(crate) const NEW_MAP: u64 = 30;

pub(crate) enum Op {
    Constant(Val<'static>),
    Variable(usize),
    /// One of a policy's `variables`.
    Defined(usize, Selection),
    Select(Box<Op>, Val<'static>, Selection),
    List(Vec<Element>),
    Map(Vec<(Op, Element)>),
    /// `||` if the flag is true, and `&&` if it is false. The flag is the value that short-circuits.
    Logic(bool, Vec<Op>),
    /// `?:`, with its three operands.
    Choice(Vec<Op>),
    /// `in` with a list of constants, by their fingerprints.
    Among(Box<Op>, BTreeSet<String>),
    Call(Box<Invocation>),
    Loop(Box<Loop>),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Selection {
    /// `a.b`
    Value,
    /// `a.?b`
    Optional,
    /// `has(a.b)`
    Presence,
}

pub(crate) struct Element {
    pub(crate) node: Op,
    /// Written `?x`: an optional that is left out if it is empty.
    pub(crate) is_optional: bool,
}

pub(crate) struct Invocation {
    pub(crate) overloads: Vec<Overload>,
    /// The receiver first, if there is one.
    pub(crate) arguments: Vec<Op>,
    /// A regular expression that is written out is compiled once.
    pub(crate) pattern: Option<Pattern>,
    /// For `or` and `orValue`, whose second argument is not looked at if the first has a value.
    pub(crate) is_fallback: bool,
}

pub(crate) struct Overload {
    pub(crate) function: &'static Function,
    /// The name of each parameter's type, unless it takes any.
    pub(crate) parameters: Vec<Option<&'static str>>,
}

pub(crate) struct Loop {
    pub(crate) fold: Fold,
    pub(crate) range: Op,
    /// With two variables, a loop binds the index or key and the value. With one, a list's item or a map's key.
    pub(crate) binds_two: bool,
    pub(crate) filter: Option<Op>,
    pub(crate) body: Op,
}

/// What a loop makes of the values of its body.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fold {
    All,
    Exists,
    ExistsOne,
    List,
    /// A map from the same keys to the body's values.
    Map,
    /// The body's maps, merged.
    Entries,
    /// `optMap` and `optFlatMap`, whose range is an optional.
    Optional,
    FlatOptional,
}

impl Fold {
    /// What upstream spends on each iteration besides the body, for it spells a loop out as operations on an accumulator.
    pub(crate) fn turn_cost(self) -> u64 {
        match self {
            Self::ExistsOne | Self::Entries => 2,
            Self::All | Self::Map => 3,
            Self::Exists => 4,
            Self::List | Self::FlatOptional => 2 + NEW_LIST,
            Self::Optional => 3 + NEW_LIST,
        }
    }
}
