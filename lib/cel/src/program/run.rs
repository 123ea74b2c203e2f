//! Evaluates an expression, and charges the meter for each step.
//!
//! An error is a value like any other: `error || true` is true, whichever side comes first. Only an exhausted meter
//! stops the walk for certain.

use std::collections::BTreeSet;

use serde_json::Value;

use super::defined::Defined;
use super::{Element, Invocation, NEW_LIST, NEW_MAP, Op, Overload, Selection};
use crate::library::{Call, no_such_key};
use crate::meter::{Error, Meter, Result};
use crate::value::{Entries, Val};

/// The work charged for a node, so that even those that upstream counts as free run out.
const STEP: usize = 2;

/// One run of one expression.
pub(crate) struct Run<'a> {
    /// An unset variable holds an error, so it fails only an expression that reads it.
    pub(crate) variables: Vec<Result<Val<'a>>>,
    pub(crate) meter: Meter,
    pub(crate) authorize: &'a dyn Fn(&Value) -> bool,
    pub(crate) defined: Defined<'a>,
}

impl<'a> Run<'a> {
    pub(crate) fn new(variables: Vec<Result<Val<'a>>>) -> Self {
        Self { variables, meter: Meter::default(), authorize: &|_| false, defined: Defined::default() }
    }

    pub(crate) fn value(&mut self, node: &'a Op) -> Result<Val<'a>> {
        self.meter.charge_work(STEP)?;
        match node {
            Op::Constant(value) => Ok(value.clone()),
            Op::Variable(index) => self.meter.charge(1).and_then(|()| self.variables[*index].clone()),
            Op::Defined(index, selection) => self.defined_value(*index).map(|value| match selection {
                Selection::Value => value,
                Selection::Optional => Val::optional(Some(value)),
                Selection::Presence => true.into(),
            }),
            Op::Select(operand, field, selection) => {
                self.value(operand).and_then(|operand| select(&operand, field, *selection, &self.meter))
            }
            Op::List(elements) => self.list(elements),
            Op::Map(entries) => self.map(entries),
            Op::Logic(decisive, operands) => self.logic(*decisive, operands),
            Op::Choice(operands) => {
                let truth = self.truth(&operands[0])?;
                self.value(&operands[if truth { 1 } else { 2 }])
            }
            Op::Among(operand, constants) => self.among(operand, constants),
            Op::Call(invocation) => self.call(invocation),
            Op::Loop(each) => self.value(&each.range).and_then(|range| self.fold(each, &range)),
        }
    }

    pub(crate) fn truth(&mut self, node: &'a Op) -> Result<bool> {
        self.value(node)?.truth()
    }

    fn among(&mut self, operand: &'a Op, constants: &BTreeSet<String>) -> Result<Val<'a>> {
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
        self.meter.charge_work(elements.len() * size_of::<Val>())?;
        let mut items = Vec::new();
        for element in elements {
            items.extend(self.element(element)?);
        }
        Ok(items.into())
    }

    fn map(&mut self, elements: &'a [(Op, Element)]) -> Result<Val<'a>> {
        self.meter.charge(NEW_MAP)?;
        self.meter.charge_work(elements.len() * 2 * size_of::<Val>())?;
        let mut entries = Entries::new();
        for (key, element) in elements {
            let key = self.value(key)?;
            if let Some(value) = self.element(element)? {
                entries.insert(key.fingerprint(&self.meter)?, (key, value));
            }
        }
        Ok(entries.into())
    }

    fn logic(&mut self, decisive: bool, operands: &'a [Op]) -> Result<Val<'a>> {
        let mut overlooked = None;
        for operand in operands {
            if self.decides(operand, decisive, &mut overlooked)? {
                return Ok(decisive.into());
            }
        }
        overlooked.map_or(Ok((!decisive).into()), Err)
    }

    /// Whether an operand short-circuits the operator. Its error is saved, in case no other operand does.
    pub(super) fn decides(&mut self, operand: &'a Op, decisive: bool, overlooked: &mut Option<Error>) -> Result<bool> {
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

    /// Runs the first overload that the values fit.
    pub(crate) fn dispatch(&self, invocation: &Invocation, arguments: &[Val<'a>]) -> Result<Val<'a>> {
        let fits = |overload: &&Overload| {
            let mut pairs = overload.parameters.iter().zip(arguments);
            pairs.all(|(parameter, argument)| parameter.is_none_or(|name| name == argument.type_name()))
        };
        let function = invocation.overloads.iter().find(fits).ok_or(Error::NoOverload)?.function;
        self.meter.skim(arguments.iter().map(Val::bulk).sum())?;
        self.meter.charge(function.cost_model.actual(arguments))?;
        let pattern = invocation.pattern.as_ref();
        let result = (function.run)(&Call { arguments, pattern, meter: &self.meter, authorize: self.authorize });
        self.meter.charge_work(match &result {
            Ok(value) => value.bulk(),
            Err(Error::Failed(problem)) => problem.len(),
            Err(_) => 0,
        })?;
        result
    }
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
        None => Err(no_such_key(field)),
    }
}
