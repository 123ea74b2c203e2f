//! Gives each part of an expression a type, and refuses what has none.
//!
//! One walk up the syntax tree does three things that need the same facts: it finds the types, estimates the cost, and
//! builds the [`Op`]s that will run. This file has names, fields and literals; calls and loops have their own.

mod calls;
mod loops;

use cel::IdedExpr;
use cel::common::ast::{EntryExpr, Expr, ListExpr, LiteralValue, MapExpr};

use crate::estimate::{Estimate, PathSegment, SchemaPath};
use crate::library;
use crate::program::{Definition, Definitions, Element, NEW_LIST, NEW_MAP, Op, Selection};
use crate::shape::{Shape, unescape};
use crate::syntax::{self, MAX_HEIGHT, TOO_DEEP};
use crate::types::Type;
use crate::value::Val;

/// An expression that has been checked, and can be run.
pub(crate) struct Program {
    pub(crate) node: Op,
    pub(crate) max_cost: u64,
    /// Whether each of the declared variables is read.
    pub(crate) reads: Vec<bool>,
    pub(crate) height: usize,
}

pub(crate) enum Refusal {
    Invalid(String),
    /// A sound expression, but its result is of this other type.
    Gives(String),
}

/// `root` is the schema whose bounds the estimate goes by, and `result` names the type that the expression must have.
pub(crate) fn compile<'s>(
    source: &str,
    variables: &[(&'static str, Type<'s>)],
    root: &'s Shape,
    result: &str,
) -> Result<Program, Refusal> {
    let none = Definitions::default();
    let (program, ty) = infer(source, variables, &none, root).map_err(Refusal::Invalid)?;
    if ty.is(result) { Ok(program) } else { Err(Refusal::Gives(ty.to_string())) }
}

/// For an expression of any type. `definitions` are the fields of a policy's `variables`.
pub(crate) fn infer<'s>(
    source: &str,
    variables: &[(&'static str, Type<'s>)],
    definitions: &'s Definitions,
    root: &'s Shape,
) -> Result<(Program, Type<'s>), String> {
    let declare = |(name, ty): &(&'static str, Type<'s>)| {
        Variable::new(name, ty.clone(), Estimate::at(1, SchemaPath::At(root)), 0)
    };
    let variables = variables.iter().map(declare).collect();
    let mut checker = Checker { variables, definitions, root, depth: 0, may_mix: false };
    let Checked { node, ty, estimate, height, .. } = *checker.check(&syntax::parse(source)?)?;
    let reads = checker.variables.iter().map(|variable| variable.is_read).collect();
    Ok((Program { node, max_cost: estimate.cost, reads, height }, ty))
}

struct Checker<'s> {
    /// The declared ones, then those of the loops around. The same stack exists when the expression runs.
    variables: Vec<Variable<'s>>,
    definitions: &'s Definitions,
    root: &'s Shape,
    depth: usize,
    /// Whether a list or map may hold several types, as it may only in the arguments of `format`.
    may_mix: bool,
}

struct Variable<'s> {
    name: String,
    ty: Type<'s>,
    estimate: Estimate<'s>,
    height: usize,
    is_read: bool,
}

impl<'s> Variable<'s> {
    fn new(name: &str, ty: Type<'s>, estimate: Estimate<'s>, height: usize) -> Self {
        Self { name: name.to_owned(), ty, estimate, height, is_read: false }
    }
}

/// One part of an expression, with all that the walk has found out about it.
struct Checked<'s> {
    node: Op,
    ty: Type<'s>,
    estimate: Estimate<'s>,
    /// A loop's variable is as high as its range, so this also bounds how deep the value can nest.
    height: usize,
    /// For a list that is written out, the name of each item's type.
    item_types: Option<Vec<Option<&'static str>>>,
}

/// Boxed, to keep the frames of the recursion small.
type Outcome<'s> = Result<Box<Checked<'s>>, String>;

impl<'s> Checked<'s> {
    /// A part whose tallest operand is this high.
    fn above(height: usize, node: Op, ty: Type<'s>, mut estimate: Estimate<'s>) -> Outcome<'s> {
        if height >= MAX_HEIGHT {
            return Err(TOO_DEEP.to_owned());
        }
        estimate.size = estimate.size.or(ty.has_fixed_size().then_some(1));
        Ok(Box::new(Self { node, ty, estimate, height: height + 1, item_types: None }))
    }

    fn require(&self, wanted: &Type<'s>) -> Result<(), String> {
        self.ty.join(wanted).map(drop).ok_or_else(|| mismatch(wanted, &self.ty))
    }
}

impl<'s> Checker<'s> {
    fn check(&mut self, syntax: &IdedExpr) -> Outcome<'s> {
        if self.depth >= MAX_HEIGHT {
            return Err(TOO_DEEP.to_owned());
        }
        if let Some(named) = self.named(syntax) {
            return named;
        }
        self.depth += 1;
        let checked = match &syntax.expr {
            Expr::Literal(value) => literal(value),
            Expr::Select(select) => {
                let selection = if select.test { Selection::Presence } else { Selection::Value };
                self.check(&select.operand).and_then(|operand| self.select(*operand, &select.field, selection))
            }
            Expr::List(list) => self.list(list),
            Expr::Map(map) => self.map(map),
            Expr::Call(call) => self.call(call),
            Expr::Comprehension(comprehension) => self.expanded_loop(comprehension),
            Expr::Ident(name) => Err(undeclared(name)),
            Expr::Struct(object) => Err(undeclared(&object.type_name)),
            Expr::Unspecified => Err("an operand is missing".to_owned()),
        };
        self.depth -= 1;
        checked
    }

    /// A variable or the name of a type. Either may have dots in it: `authorizer.requestResource`, `net.IP`.
    fn named(&mut self, syntax: &IdedExpr) -> Option<Outcome<'s>> {
        let name = dotted(syntax, 3)?;
        if let Some(index) = self.variables.iter().rposition(|variable| variable.name == name) {
            let variable = &mut self.variables[index];
            variable.is_read = true;
            return Some(Checked::above(variable.height, Op::Variable(index), variable.ty.clone(), variable.estimate));
        }
        let node = Op::Constant(Val::Type(library::type_called(&name)?));
        Some(Checked::above(0, node, Type::Named("type"), Estimate::at(1, SchemaPath::At(self.root))))
    }

    fn select(&self, operand: Checked<'s>, field: &str, selection: Selection) -> Outcome<'s> {
        if operand.ty.name() == Type::VARIABLES.name() {
            return self.defined(field, selection);
        }
        let content = operand.ty.inside("optional");
        let ty = match content.unwrap_or(&operand.ty) {
            Type::Object(shape) => {
                let ty = unescape(field).and_then(|name| shape.property(&name)?.ty());
                ty.ok_or_else(|| format!("undefined field '{field}'"))?
            }
            Type::Dyn | Type::Open => Type::Dyn,
            ty => ty.inside("map").ok_or_else(|| format!("type '{ty}' does not support field selection"))?.clone(),
        };
        let place = operand.estimate.place.step(PathSegment::Field(field), self.root);
        let (ty, estimate) = match selection {
            Selection::Presence => (Type::BOOL, Estimate::default()),
            Selection::Optional => (Type::optional(ty), Estimate::at(1, SchemaPath::Computed)),
            Selection::Value if content.is_some() => (Type::optional(ty), Estimate::at(0, place)),
            Selection::Value => (ty, Estimate::at(operand.ty.is("map").into(), place)),
        };
        let node = Op::Select(Box::new(operand.node), field.into(), selection);
        Checked::above(operand.height, node, ty, estimate.plus(operand.estimate.cost))
    }

    fn defined(&self, name: &str, selection: Selection) -> Outcome<'s> {
        let index = self.definitions.index_of(name).ok_or_else(|| format!("undefined field '{name}'"))?;
        let Definition { ty, height, .. } = &self.definitions.all[index];
        let ty = match selection {
            Selection::Value => ty.clone(),
            Selection::Optional => Type::optional(ty.clone()),
            Selection::Presence => Type::BOOL,
        };
        Checked::above(*height, Op::Defined(index, selection), ty, Estimate::at(2, SchemaPath::Computed))
    }

    fn list(&mut self, list: &ListExpr) -> Outcome<'s> {
        let (mut items, mut elements) = (Elements::default(), Vec::new());
        for (index, element) in list.elements.iter().enumerate() {
            let is_optional = list.optional_indices.binary_search(&index).is_ok();
            elements.push(items.add(self.check(element)?, is_optional, self.may_mix)?);
        }
        let estimate = Estimate { entry: Some([1, items.size]), ..Estimate::sized(items.cost, elements.len() as u64) };
        let constants = elements.iter().map(|element| match &element.node {
            Op::Constant(value) if !element.is_optional => Some(value.clone()),
            _ => None,
        });
        let constants: Option<Vec<_>> = constants.collect();
        let node = constants.map_or(Op::List(elements), |constants| Op::Constant(constants.into()));
        let mut checked = Checked::above(items.height, node, Type::list(items.ty), estimate.plus(NEW_LIST))?;
        checked.item_types = Some(items.names);
        Ok(checked)
    }

    fn map(&mut self, map: &MapExpr) -> Outcome<'s> {
        let (mut keys, mut values, mut entries) = (Elements::default(), Elements::default(), Vec::new());
        for entry in &map.entries {
            let EntryExpr::MapEntry(entry) = &entry.expr else { return Err("a map has no fields".to_owned()) };
            let key = keys.add(self.check(&entry.key)?, false, self.may_mix)?;
            entries.push((key.node, values.add(self.check(&entry.value)?, entry.optional, self.may_mix)?));
        }
        let estimate =
            Estimate { entry: Some([keys.size, values.size]), ..Estimate::sized(NEW_MAP, entries.len() as u64) };
        let estimate = estimate.plus(keys.cost).plus(values.cost);
        Checked::above(keys.height.max(values.height), Op::Map(entries), Type::map(keys.ty, values.ty), estimate)
    }
}

/// The items of a literal list, or the keys or values of a literal map, taken together.
#[derive(Default)]
struct Elements<'s> {
    ty: Type<'s>,
    names: Vec<Option<&'static str>>,
    cost: u64,
    size: u64,
    height: usize,
}

impl<'s> Elements<'s> {
    fn add(&mut self, checked: Box<Checked<'s>>, is_optional: bool, may_mix: bool) -> Result<Element, String> {
        let mut ty = &checked.ty;
        if is_optional {
            checked.require(&Type::optional(Type::Dyn))?;
            ty = ty.inside("optional").unwrap_or(&Type::Dyn);
        }
        if !may_mix && !self.ty.is_same(ty) {
            return Err(mismatch(&self.ty, ty));
        }
        self.ty = self.ty.join(ty).unwrap_or(Type::Dyn);
        self.names.push(if let Type::Object(_) = ty { Some("object") } else { ty.name() });
        self.cost = self.cost.saturating_add(checked.estimate.cost);
        self.size = self.size.max(checked.estimate.max_size());
        self.height = self.height.max(checked.height);
        Ok(Element { node: checked.node, is_optional })
    }
}

fn literal<'s>(literal: &LiteralValue) -> Outcome<'s> {
    let value = match literal {
        LiteralValue::Null => Val::Null,
        LiteralValue::Boolean(truth) => Val::Bool(**truth),
        LiteralValue::Int(number) => Val::Int(**number),
        LiteralValue::UInt(number) => Val::Uint(**number),
        LiteralValue::Double(number) => Val::Double(**number),
        LiteralValue::String(text) => text.inner().into(),
        LiteralValue::Bytes(bytes) => Val::Bytes(bytes.inner().into()),
    };
    let (ty, size) = (Type::Named(value.type_name()), value.size() as u64);
    let literal = Some(if let Val::Int(number) = value { number.cast_unsigned() } else { size });
    Checked::above(0, Op::Constant(value), ty, Estimate { literal, ..Estimate::sized(0, size) })
}

/// `a.b.c` as one name, if it has at most so many parts.
fn dotted(syntax: &IdedExpr, parts: usize) -> Option<String> {
    match &syntax.expr {
        Expr::Ident(name) => Some(name.trim_start_matches('.').to_owned()),
        Expr::Select(select) if !select.test && parts > 1 => {
            Some(format!("{}.{}", dotted(&select.operand, parts - 1)?, select.field))
        }
        _ => None,
    }
}

fn undeclared(name: &str) -> String {
    format!("undeclared reference to '{name}'")
}

fn mismatch(wanted: &Type, found: &Type) -> String {
    format!("expected type '{wanted}' but found '{found}'")
}
