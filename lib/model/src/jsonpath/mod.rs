//! Kubernetes' JSONPath, as a printer column has it: `.status.conditions[?(@.type=="Ready")].status`.
//!
//! A path is a list of segments. Each takes the values found so far to the next ones, starting from the whole object. A
//! key that is missing only drops its value. A step that makes no sense, such as an index past the end or a text
//! compared with a number, fails the whole search, and the column stays empty.

mod parse;

use std::cmp::Ordering;

use serde_json::Value;

/// How many values one search may come across. Each `[0,0]` doubles them, so a short path could ask for any number.
const MAX_VISITS: usize = 1_000_000;

/// A path, without the braces that kubectl's templates put around one.
#[derive(Clone, Debug)]
pub struct JsonPath(Vec<Segment>);

#[derive(Clone, Debug)]
enum Segment {
    Key(String),
    /// `.*`
    Children,
    /// `..`: a value and all below it, except scalars and empty ones.
    Descendants,
    /// `[2]`, where a negative number counts from the end.
    Index(isize),
    /// `[1:5:2]`, and `[*]`.
    Slice(Option<isize>, Option<isize>, Option<isize>),
    /// `[0,2]`
    Union(Vec<JsonPath>),
    Filter(Filter),
}

#[derive(Clone, Debug)]
enum Filter {
    /// `[?(@.name)]`
    Has(JsonPath),
    /// `[?(@.port>80)]`, with the orderings that pass.
    Compares(Operand, &'static [Ordering], Operand),
}

#[derive(Clone, Debug)]
enum Operand {
    Literal(Value),
    Path(JsonPath),
}

impl JsonPath {
    /// The values that this leads to.
    pub fn find<'v>(&self, root: &'v Value) -> Vec<&'v Value> {
        self.follow(vec![root], &mut Budget(MAX_VISITS)).unwrap_or_default()
    }

    fn follow<'v>(&self, start: Vec<&'v Value>, budget: &mut Budget) -> Option<Vec<&'v Value>> {
        self.0.iter().try_fold(start, |values, step| {
            budget.spend(values.len() + 1)?;
            let mut found = Vec::new();
            for value in values {
                let next = step.take(value, budget)?;
                budget.spend(next.len())?;
                found.extend(next);
            }
            Some(found)
        })
    }
}

struct Budget(usize);

impl Budget {
    fn spend(&mut self, visits: usize) -> Option<()> {
        self.0.checked_sub(visits).map(|left| self.0 = left)
    }
}

impl Segment {
    fn take<'v>(&self, value: &'v Value, budget: &mut Budget) -> Option<Vec<&'v Value>> {
        Some(match self {
            Self::Key(key) => value.get(key).into_iter().collect(),
            Self::Children => children(value).collect(),
            Self::Descendants => {
                let (mut found, mut waiting) = (Vec::new(), vec![value]);
                while let Some(next) = waiting.pop() {
                    budget.spend(1)?;
                    found.extend(children(next).next().map(|_| next));
                    waiting.extend(children(next).rev());
                }
                found
            }
            Self::Index(_) | Self::Slice(..) if value.is_null() => Vec::new(),
            Self::Index(index) => {
                let items = value.as_array()?;
                vec![items.get(position(*index, items)?)?]
            }
            Self::Slice(start, end, stride) => {
                let items = value.as_array()?;
                let end = end.map_or(Some(items.len()), |end| position(end, items))?;
                let stride = usize::try_from(stride.unwrap_or(1)).ok().filter(|stride| *stride > 0)?;
                items.get(position(start.unwrap_or(0), items)?..end)?.iter().step_by(stride).collect()
            }
            Self::Union(paths) => {
                paths.iter().map(|path| path.follow(vec![value], budget)).collect::<Option<Vec<_>>>()?.concat()
            }
            Self::Filter(filter) => {
                let mut found = Vec::new();
                for item in value.as_array()? {
                    budget.spend(1)?;
                    found.extend(filter.passes(item, budget)?.then_some(item));
                }
                found
            }
        })
    }
}

impl Filter {
    fn passes(&self, item: &Value, budget: &mut Budget) -> Option<bool> {
        match self {
            Self::Has(path) => Some(path.follow(vec![item], budget).is_some_and(|found| !found.is_empty())),
            Self::Compares(left, passing, right) => {
                match (left.values(item, budget)?.as_slice(), right.values(item, budget)?.as_slice()) {
                    ([], _) | ([_], []) => Some(false),
                    ([left], [right]) => Some(passing.contains(&compare(left, right, passing)?)),
                    _ => None,
                }
            }
        }
    }
}

impl Operand {
    fn values<'v>(&'v self, item: &'v Value, budget: &mut Budget) -> Option<Vec<&'v Value>> {
        match self {
            Self::Literal(value) => Some(vec![value]),
            Self::Path(path) => path.follow(vec![item], budget),
        }
    }
}

/// Only values of one type compare, and `1` and `1.5` differ in type. Booleans are equal or not, but have no order.
fn compare(left: &Value, right: &Value, passing: &[Ordering]) -> Option<Ordering> {
    let asks_order = passing.contains(&Ordering::Less) != passing.contains(&Ordering::Greater);
    match (left, right) {
        (Value::String(left), Value::String(right)) => Some(left.cmp(right)),
        (Value::Bool(left), Value::Bool(right)) if !asks_order => Some(left.cmp(right)),
        _ if left.is_f64() && right.is_f64() => left.as_f64().partial_cmp(&right.as_f64()),
        _ => Some(left.as_i64()?.cmp(&right.as_i64()?)),
    }
}

fn children(value: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    let members = value.as_object().into_iter().flat_map(|members| members.values());
    members.chain(value.as_array().into_iter().flatten())
}

fn position(index: isize, items: &[Value]) -> Option<usize> {
    usize::try_from(index).ok().or_else(|| items.len().checked_add_signed(index))
}
