//! Every function that an expression may call.
//!
//! An entry of a table holds all there is to know about a function: its name, its signatures for the checker, its cost
//! for the estimate and the meter, and its code. What has no entry is refused when it is compiled.
//!
//! These are the functions that Kubernetes 1.34 accepts in a new expression. It already carries `sort`, `slice` and
//! the other list extensions, but admits them only a release later, so that a cluster can be rolled back.

mod authorizer;
mod conversions;
mod formats;
mod lists;
mod network;
mod operators;
mod optionals;
mod printf;
mod quantity;
mod semver;
mod strings;
mod time;
mod url;

use kicksled_model::pattern::Pattern;
use serde_json::Value;

pub(crate) use self::authorizer::authorizers;
pub(crate) use self::conversions::{is_conversion, type_called};
pub(crate) use self::formats::Format;
pub(crate) use self::operators::no_such_key;
pub(crate) use self::printf::check_format;
pub(crate) use self::quantity::Amount;
pub(crate) use self::time::DateTimeValue;
pub(crate) use self::url::Url;
use crate::cost::CostModel;
use crate::meter::{Error, Meter, Result};
use crate::value::{List, Val};

static TABLES: [&[Function]; 12] = [
    operators::TABLE,
    conversions::TABLE,
    strings::TABLE,
    lists::TABLE,
    optionals::TABLE,
    time::TABLE,
    url::TABLE,
    network::TABLE,
    quantity::TABLE,
    semver::TABLE,
    formats::TABLE,
    authorizer::TABLE,
];

const ONE: CostModel = CostModel::Fixed(1);

type Code = for<'a> fn(&Call<'a, '_>) -> Result<Val<'a>>;

pub(crate) struct Function {
    name: &'static str,
    /// Whether its first argument is written in front: `a.f(b)`.
    pub(crate) is_method: bool,
    /// With `;` between them.
    pub(crate) signatures: &'static str,
    pub(crate) cost_model: CostModel,
    pub(crate) run: Code,
}

const fn function(name: &'static str, signatures: &'static str, cost_model: CostModel, run: Code) -> Function {
    Function { name, is_method: false, signatures, cost_model, run }
}

const fn method(name: &'static str, signatures: &'static str, cost_model: CostModel, run: Code) -> Function {
    Function { name, is_method: true, signatures, cost_model, run }
}

/// Every entry of this name.
pub(crate) fn called(name: &str) -> impl Iterator<Item = &'static Function> {
    TABLES.iter().copied().flatten().filter(move |function| function.name == name)
}

/// What a function's code is given. The arguments are as many as one of its signatures has.
pub(crate) struct Call<'a, 'c> {
    pub(crate) arguments: &'c [Val<'a>],
    pub(crate) pattern: Option<&'c Pattern>,
    pub(crate) meter: &'c Meter,
    pub(crate) authorize: &'c dyn Fn(&Value) -> bool,
}

impl<'a, 'c> Call<'a, 'c> {
    fn text(&self, index: usize) -> Result<&'c str> {
        if let Some(Val::String(text)) = self.arguments.get(index) { Ok(text) } else { Err(Error::NoOverload) }
    }

    fn list(&self, index: usize) -> Result<&'c List<'a>> {
        if let Some(Val::List(list)) = self.arguments.get(index) { Ok(list) } else { Err(Error::NoOverload) }
    }

    /// `None` if the caller left it out.
    fn int(&self, index: usize) -> Option<i64> {
        if let Some(Val::Int(number)) = self.arguments.get(index) { Some(*number) } else { None }
    }

    /// How the first argument compares to the second.
    fn order(&self) -> Result<std::cmp::Ordering> {
        self.arguments[0].compare(&self.arguments[1]).ok_or_else(|| "NaN values cannot be ordered".into())
    }

    /// A list of strings, charged to the meter as it grows.
    fn strings<'t>(&self, parts: &mut dyn Iterator<Item = &'t str>) -> Result<Val<'a>> {
        let parts = parts.map(|part| self.meter.charge_work(size_of::<Val>() + part.len()).map(|()| part.into()));
        parts.collect::<Result<Vec<_>>>().map(Val::from)
    }
}
