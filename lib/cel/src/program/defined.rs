//! A policy's variables, which are expressions too. Each runs on a meter of its own when it is first read.

use std::collections::BTreeMap;

use super::{Op, Run};
use crate::meter::{Error, Meter, Result};
use crate::types::Type;
use crate::value::Val;

/// One variable, compiled.
pub(crate) struct Definition {
    pub(crate) name: String,
    pub(crate) node: std::result::Result<Op, String>,
    pub(crate) ty: Type<'static>,
    /// It counts towards the height of what reads it, so a chain of variables cannot overflow the stack.
    pub(crate) height: usize,
}

/// A policy's variables, in order.
#[derive(Default)]
pub(crate) struct Definitions {
    pub(crate) all: Vec<Definition>,
    indexes: BTreeMap<String, usize>,
}

impl Definitions {
    /// It hides any earlier one of its name.
    pub(crate) fn add(&mut self, definition: Definition) {
        self.indexes.insert(definition.name.clone(), self.all.len());
        self.all.push(definition);
    }

    pub(crate) fn index_of(&self, name: &str) -> Option<usize> {
        self.indexes.get(name).copied()
    }
}

/// What the expressions of one policy share while they run.
#[derive(Default)]
pub(crate) struct Defined<'a> {
    definitions: &'a [Definition],
    values: Vec<Option<Result<Val<'a>>>>,
    /// How much of the stack is there outside any loop.
    declared: usize,
    /// What is left, or `None` once it has run out.
    pub(crate) budget: Option<u64>,
}

impl<'a> Defined<'a> {
    pub(crate) fn reset(&mut self, definitions: &'a [Definition], declared: usize, budget: u64) {
        *self = Self { definitions, values: vec![None; definitions.len()], declared, budget: Some(budget) };
    }

    /// Returns what is left.
    pub(crate) fn spend(&mut self, meter: &Meter) -> Option<u64> {
        self.budget = self.budget?.checked_sub(meter.spent());
        self.budget
    }
}

impl<'a> Run<'a> {
    pub(super) fn defined_value(&mut self, index: usize) -> Result<Val<'a>> {
        self.meter.charge(2)?;
        if let Some(known) = &self.defined.values[index] {
            return known.clone();
        }
        let Definition { name, node, .. } = &self.defined.definitions[index];
        let node = node.as_ref().map_err(|why| format!("composited variable {name:?} fails to compile: {why}"))?;

        // The reader may be inside a loop, whose variables would be in the way of this expression's own.
        let (of_loops, meter) = (self.variables.split_off(self.defined.declared), std::mem::take(&mut self.meter));
        let value = self.value(node);
        self.variables.truncate(self.defined.declared);
        self.variables.extend(of_loops);
        self.defined.spend(&std::mem::replace(&mut self.meter, meter)).ok_or(Error::Exhausted)?;

        let value = value.map_err(|why| format!("composited variable {name:?} fails to evaluate: {why}").into());
        self.defined.values[index].insert(value).clone()
    }
}
