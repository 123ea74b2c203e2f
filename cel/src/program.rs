//! A checked expression, and the walk that gives its value.
//!
//! Names are gone by now. A variable is a place on a stack, and a call holds the few overloads that its arguments can
//! fit. An error is a value like any other: `error || true` is true, whichever side comes first.

use std::collections::BTreeSet;

use kicksled_model::pattern::Pattern;
use serde_json::Value;

use crate::library::{Call, Function};
use crate::meter::{Error, Meter, Result};
use crate::value::{Entries, Val};

/// The toil of a node, so that even those that upstream counts as free run out.
const STEP: usize = 2;
/// Upstream's prices for making a list and a map.
pub(crate) const NEW_LIST: u64 = 10;
pub(crate) const NEW_MAP: u64 = 30;

pub(crate) enum Node {
    Constant(Val<'static>),
    Variable(usize),
    Select(Box<Node>, Val<'static>, Selection),
    List(Vec<Element>),
    Map(Vec<(Node, Element)>),
    /// `||` if the truth that decides it is true, and `&&` if it is false.
    Logic(bool, Vec<Node>),
    /// `?:`, with its three operands.
    Choice(Vec<Node>),
    /// `in` with a list of constants, by their fingerprints.
    Among(Box<Node>, BTreeSet<String>),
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
    pub(crate) node: Node,
    /// Written `?x`: an optional that is left out if it is empty.
    pub(crate) is_optional: bool,
}

pub(crate) struct Invocation {
    pub(crate) overloads: Vec<Overload>,
    /// The receiver first, if there is one.
    pub(crate) arguments: Vec<Node>,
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
    pub(crate) range: Node,
    /// With two variables, a loop binds the index or key and the value. With one, a list's item or a map's key.
    pub(crate) binds_two: bool,
    pub(crate) filter: Option<Node>,
    pub(crate) body: Node,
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

/// One run of one expression.
pub(crate) struct Run<'a> {
    /// What is unset fails only the expression that reads it.
    pub(crate) variables: Vec<Result<Val<'a>>>,
    pub(crate) meter: Meter,
    pub(crate) authorize: &'a dyn Fn(&Value) -> bool,
}

/// What a loop has gathered so far.
#[derive(Default)]
struct Gathered<'a> {
    matches: usize,
    overlooked: Option<Error>,
    items: Vec<Val<'a>>,
    entries: Entries<'a>,
}

impl<'a> Run<'a> {
    pub(crate) fn new(variables: Vec<Result<Val<'a>>>) -> Self {
        Self { variables, meter: Meter::default(), authorize: &|_| false }
    }

    pub(crate) fn value(&mut self, node: &'a Node) -> Result<Val<'a>> {
        self.meter.toil(STEP)?;
        match node {
            Node::Constant(value) => Ok(value.clone()),
            Node::Variable(index) => self.meter.charge(1).and_then(|()| self.variables[*index].clone()),
            Node::Select(operand, field, selection) => {
                self.value(operand).and_then(|operand| select(&operand, field, *selection, &self.meter))
            }
            Node::List(elements) => self.list(elements),
            Node::Map(entries) => self.map(entries),
            Node::Logic(decisive, operands) => self.logic(*decisive, operands),
            Node::Choice(operands) => {
                let truth = self.truth(&operands[0])?;
                self.value(&operands[if truth { 1 } else { 2 }])
            }
            Node::Among(operand, constants) => self.among(operand, constants),
            Node::Call(invocation) => self.call(invocation),
            Node::Loop(each) => self.value(&each.range).and_then(|range| self.fold(each, &range)),
        }
    }

    pub(crate) fn truth(&mut self, node: &'a Node) -> Result<bool> {
        self.value(node)?.truth()
    }

    fn among(&mut self, operand: &'a Node, constants: &BTreeSet<String>) -> Result<Val<'a>> {
        match self.value(operand)?.fingerprint(&self.meter) {
            Err(Error::Exhausted) => Err(Error::Exhausted),
            print => Ok(print.is_ok_and(|print| constants.contains(&print)).into()),
        }
    }

    fn element(&mut self, element: &'a Element) -> Result<Option<Val<'a>>> {
        match self.value(&element.node)? {
            value if !element.is_optional => Ok(Some(value)),
            Val::Optional(content) => Ok(content.as_deref().cloned()),
            _ => Err(Error::NoOverload),
        }
    }

    fn list(&mut self, elements: &'a [Element]) -> Result<Val<'a>> {
        self.meter.charge(NEW_LIST)?;
        self.meter.toil(elements.len() * size_of::<Val>())?;
        let mut items = Vec::new();
        for element in elements {
            items.extend(self.element(element)?);
        }
        Ok(items.into())
    }

    fn map(&mut self, elements: &'a [(Node, Element)]) -> Result<Val<'a>> {
        self.meter.charge(NEW_MAP)?;
        self.meter.toil(elements.len() * 2 * size_of::<Val>())?;
        let mut entries = Entries::new();
        for (key, element) in elements {
            let key = self.value(key)?;
            if let Some(value) = self.element(element)? {
                entries.insert(key.fingerprint(&self.meter)?, (key, value));
            }
        }
        Ok(entries.into())
    }

    fn logic(&mut self, decisive: bool, operands: &'a [Node]) -> Result<Val<'a>> {
        let mut overlooked = None;
        for operand in operands {
            if self.decides(operand, decisive, &mut overlooked)? {
                return Ok(decisive.into());
            }
        }
        overlooked.map_or(Ok((!decisive).into()), Err)
    }

    fn decides(&mut self, operand: &'a Node, decisive: bool, overlooked: &mut Option<Error>) -> Result<bool> {
        match self.truth(operand) {
            Ok(truth) => Ok(truth == decisive),
            Err(Error::Exhausted) => Err(Error::Exhausted),
            Err(error) => {
                overlooked.get_or_insert(error);
                Ok(false)
            }
        }
    }

    fn call(&mut self, invocation: &'a Invocation) -> Result<Val<'a>> {
        let mut arguments = Vec::with_capacity(invocation.arguments.len());
        for argument in &invocation.arguments {
            let is_needless = invocation.is_fallback && matches!(arguments[..], [Val::Optional(Some(_))]);
            arguments.push(if is_needless { Val::Optional(None) } else { self.value(argument)? });
        }
        self.dispatch(invocation, &arguments)
    }

    pub(crate) fn dispatch(&self, invocation: &Invocation, arguments: &[Val<'a>]) -> Result<Val<'a>> {
        let fits = |overload: &&Overload| {
            let mut pairs = overload.parameters.iter().zip(arguments);
            pairs.all(|(parameter, argument)| parameter.is_none_or(|name| name == argument.type_name()))
        };
        let function = invocation.overloads.iter().find(fits).ok_or(Error::NoOverload)?.function;
        self.meter.skim(arguments.iter().map(Val::bulk).sum())?;
        self.meter.charge(function.price.actual(arguments))?;
        let pattern = invocation.pattern.as_ref();
        let result = (function.run)(&Call { arguments, pattern, meter: &self.meter, authorize: self.authorize });
        self.meter.toil(match &result {
            Ok(value) => value.bulk(),
            Err(Error::Failed(problem)) => problem.len(),
            Err(_) => 0,
        })?;
        result
    }

    fn fold(&mut self, each: &'a Loop, range: &Val<'a>) -> Result<Val<'a>> {
        let mut gathered = Gathered::default();
        let outer = self.variables.len();
        for entry in entries(range, each.fold)? {
            let (key, value) = entry?;
            self.meter.skim(if let Val::Bytes(bytes) = &value { bytes.len() } else { 0 })?;
            if each.binds_two || matches!(range, Val::Map(_)) {
                self.variables.push(Ok(key.clone()));
            }
            if each.binds_two || !matches!(range, Val::Map(_)) {
                self.variables.push(Ok(value));
            }
            let is_decided = self.turn(each, key, &mut gathered);
            self.variables.truncate(outer);
            if is_decided? {
                return Ok((each.fold == Fold::Exists).into());
            }
        }
        gathered.finish(each.fold)
    }

    /// Runs the body once. True if that decides the whole loop.
    fn turn(&mut self, each: &'a Loop, key: Val<'a>, gathered: &mut Gathered<'a>) -> Result<bool> {
        if let Some(filter) = &each.filter
            && !self.truth(filter)?
        {
            return Ok(false);
        }
        self.meter.charge(each.fold.turn_cost())?;
        if matches!(each.fold, Fold::All | Fold::Exists) {
            return self.decides(&each.body, each.fold == Fold::Exists, &mut gathered.overlooked);
        }
        let value = self.value(&each.body)?;
        gathered.add(each.fold, key, value, &self.meter).map(|()| false)
    }
}

impl Fold {
    /// What upstream spends on each turn besides the body, for it spells a loop out as operations on an accumulator.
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

impl<'a> Gathered<'a> {
    fn add(&mut self, fold: Fold, key: Val<'a>, value: Val<'a>, meter: &Meter) -> Result<()> {
        match (fold, value) {
            (Fold::ExistsOne, value) => self.matches += usize::from(value.truth()?),
            (Fold::Map, value) => self.insert(key, value, meter)?,
            (Fold::Entries, Val::Map(map)) => {
                map.iter().try_for_each(|entry| entry.and_then(|(key, value)| self.insert(key, value, meter)))?;
            }
            (Fold::Entries, _) => return Err(Error::NoOverload),
            (_, value) => self.items.push(value),
        }
        Ok(())
    }

    fn insert(&mut self, key: Val<'a>, value: Val<'a>, meter: &Meter) -> Result<()> {
        meter.toil(2 * size_of::<Val>())?;
        match self.entries.insert(key.fingerprint(meter)?, (key, value)) {
            Some(_) => Err("insert failed: the key already exists".into()),
            None => Ok(()),
        }
    }

    fn finish(mut self, fold: Fold) -> Result<Val<'a>> {
        Ok(match fold {
            Fold::All | Fold::Exists => return self.overlooked.map_or(Ok((fold == Fold::All).into()), Err),
            Fold::ExistsOne => (self.matches == 1).into(),
            Fold::List => self.items.into(),
            Fold::Map | Fold::Entries => self.entries.into(),
            Fold::Optional => Val::optional(self.items.pop()),
            Fold::FlatOptional => self.items.pop().unwrap_or(Val::Optional(None)),
        })
    }
}

type Turns<'a, 'r> = Box<dyn Iterator<Item = Result<(Val<'a>, Val<'a>)>> + 'r>;

fn entries<'a, 'r>(range: &'r Val<'a>, fold: Fold) -> Result<Turns<'a, 'r>> {
    Ok(match (range, matches!(fold, Fold::Optional | Fold::FlatOptional)) {
        (Val::List(list), false) => Box::new(list.iter().zip(0..).map(|(item, index)| Ok((Val::Int(index), item?)))),
        (Val::Map(map), false) => map.iter(),
        (Val::Optional(content), true) => Box::new(content.iter().map(|content| Ok((Val::Null, (**content).clone())))),
        _ => return Err(Error::NoOverload),
    })
}

fn select<'a>(operand: &Val<'a>, field: &Val<'a>, selection: Selection, meter: &Meter) -> Result<Val<'a>> {
    meter.charge(u64::from(selection != Selection::Presence))?;
    // Once a chain is optional it stays so: `a.?b.c` needs no second question mark.
    let (container, is_optional) = match operand {
        Val::Optional(content) => (content.as_deref(), true),
        _ => (Some(operand), selection == Selection::Optional),
    };
    let found = if let Some(Val::Map(map)) = container { map.get(field, meter)? } else { None };
    meter.skim(field.bulk() + if let Some(Val::Bytes(bytes)) = &found { bytes.len() } else { 0 })?;
    match found {
        _ if selection == Selection::Presence => Ok(found.is_some().into()),
        _ if is_optional => Ok(Val::optional(found)),
        Some(value) => Ok(value),
        None => Err(crate::library::no_such_key(field)),
    }
}
