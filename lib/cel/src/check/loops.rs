//! Checks the macros that bind variables: `all`, `exists`, `map`, `filter` and the like.
//!
//! The parser expands the oldest of them into steps on an accumulator, and leaves the others as calls. Both are brought
//! to one form here, which needs no accumulator: appending to an immutable list would copy it at every iteration.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, Expr, LiteralValue, operators};

use super::{Checked, Checker, Outcome, Variable};
use crate::estimate::{Estimate, PathSegment, SchemaPath};
use crate::program::{Fold, Loop, Op};
use crate::types::Type;

/// A loop as its author wrote it: `range.map(name, filter, body)`.
struct LoopSource<'e> {
    fold: Fold,
    range: &'e IdedExpr,
    names: Vec<&'e str>,
    filter: Option<&'e IdedExpr>,
    body: &'e IdedExpr,
}

impl<'s> Checker<'s> {
    pub(super) fn expanded_loop(&mut self, expansion: &ComprehensionExpr) -> Outcome<'s> {
        self.check_loop(&contract(expansion).ok_or("this macro is not supported")?)
    }

    /// `None` if the call is no macro.
    pub(super) fn written_loop(&mut self, call: &CallExpr) -> Option<Outcome<'s>> {
        Some(recognise(call)?.and_then(|written| self.check_loop(&written)))
    }

    fn check_loop(&mut self, written: &LoopSource) -> Outcome<'s> {
        let range = self.check(written.range)?;
        let outer = self.variables.len();
        let key = self.bind(written, &range)?;
        let filter = written.filter.map(|filter| self.check(filter)).transpose()?;
        let body = self.check(written.body)?;
        self.variables.truncate(outer);
        assemble(written, key, range, filter, body)
    }

    /// Declares the loop's variables, and gives the type of the range's keys.
    fn bind(&mut self, written: &LoopSource, range: &Checked<'s>) -> Result<Type<'s>, String> {
        let over_optional = matches!(written.fold, Fold::Optional | Fold::FlatOptional);
        let (key, value) = match &range.ty {
            Type::Dyn | Type::Open => (Type::Dyn, Type::Dyn),
            Type::Of(name, parts) if (*name == "optional") == over_optional => match &parts[..] {
                [key, value] => (key.clone(), value.clone()),
                parts => (Type::INT, parts[0].clone()),
            },
            ty if over_optional => return Err(format!("expected an optional but found '{ty}'")),
            ty => return Err(format!("expression of type '{ty}' cannot be range of a comprehension")),
        };
        let variable = |name: &str, ty: &Type<'s>, step, column: usize| {
            let place = if over_optional { SchemaPath::Computed } else { range.estimate.place.step(step, self.root) };
            let mut estimate = Estimate::at(1, place);
            if !ty.has_fixed_size() {
                estimate.size = estimate.size.or(range.estimate.entry.map(|sizes| sizes[column]));
            }
            Variable::new(name, ty.clone(), estimate, range.height)
        };
        let as_key = variable(written.names[0], &key, PathSegment::Key, 0);
        let as_value = |name| variable(name, &value, PathSegment::Element, 1);
        let variables = match written.names[..] {
            [_, second] => vec![as_key, as_value(second)],
            [only] if over_optional || range.ty.is("list") => vec![as_value(only)],
            _ => vec![as_key],
        };
        self.variables.extend(variables);
        Ok(key)
    }
}

fn assemble<'s>(
    written: &LoopSource,
    key: Type<'s>,
    range: Box<Checked<'s>>,
    filter: Option<Box<Checked<'s>>>,
    body: Box<Checked<'s>>,
) -> Outcome<'s> {
    let fold = written.fold;
    let like = |wanted: Type<'s>| body.require(&wanted).map(|()| body.ty.join(&wanted).unwrap_or(wanted));
    let ty = match fold {
        Fold::All | Fold::Exists | Fold::ExistsOne => body.require(&Type::BOOL).map(|()| Type::BOOL)?,
        Fold::List => Type::list(body.ty.clone()),
        Fold::Map => Type::map(key, body.ty.clone()),
        Fold::Entries => like(Type::map(Type::Open, Type::Open))?,
        Fold::Optional => Type::optional(body.ty.clone()),
        Fold::FlatOptional => like(Type::optional(Type::Open))?,
    };
    filter.iter().try_for_each(|filter| filter.require(&Type::BOOL))?;
    let (filter_cost, filter_height) = filter.as_ref().map_or((0, 0), |filter| (filter.estimate.cost, filter.height));
    let estimate = range.estimate.fold(fold, filter_cost, &body.estimate);
    let height = range.height.max(body.height).max(filter_height);
    let filter = filter.map(|filter| filter.node);
    let each = Loop { fold, range: range.node, binds_two: written.names.len() == 2, filter, body: body.node };
    Checked::above(height, Op::Loop(Box::new(each)), ty, estimate)
}

/// The loop that a call is, of those that the parser leaves as calls.
fn recognise(call: &CallExpr) -> Option<Result<LoopSource<'_>, String>> {
    let range = call.target.as_deref()?;
    let (fold, variables) = match (call.func_name.as_str(), call.args.len()) {
        ("all", 3) => (Fold::All, 2),
        ("exists", 3) => (Fold::Exists, 2),
        ("exists_one" | "existsOne", 3) => (Fold::ExistsOne, 2),
        ("transformList", 3 | 4) => (Fold::List, 2),
        ("transformMap", 3 | 4) => (Fold::Map, 2),
        ("transformMapEntry", 3 | 4) => (Fold::Entries, 2),
        ("optMap", 2) => (Fold::Optional, 1),
        ("optFlatMap", 2) => (Fold::FlatOptional, 1),
        _ => return None,
    };
    let (body, before) = call.args.split_last()?;
    let mut names = Vec::new();
    for argument in &before[..variables] {
        match &argument.expr {
            Expr::Ident(name) if !names.contains(&name.as_str()) => names.push(name.as_str()),
            _ => return Some(Err(format!("the variables of {} must be simple names that differ", call.func_name))),
        }
    }
    Some(Ok(LoopSource { fold, range, names, filter: before.get(variables), body }))
}

/// Undoes the parser's expansion. The accumulator's first value tells the macro, and its step holds the arguments.
fn contract(expansion: &ComprehensionExpr) -> Option<LoopSource<'_>> {
    let Expr::Call(step) = &expansion.loop_step.expr else { return None };
    let (fold, filter, body) = match (&expansion.accu_init.expr, step.func_name.as_str(), &step.args[..]) {
        (_, operators::LOGICAL_AND, [_, body]) => (Fold::All, None, body),
        (_, operators::LOGICAL_OR, [_, body]) => (Fold::Exists, None, body),
        (Expr::Literal(LiteralValue::Int(_)), operators::CONDITIONAL, [body, ..]) => (Fold::ExistsOne, None, body),
        (Expr::List(_), operators::CONDITIONAL, [filter, append, _]) => (Fold::List, Some(filter), appended(append)?),
        _ => (Fold::List, None, appended(&expansion.loop_step)?),
    };
    Some(LoopSource { fold, range: &expansion.iter_range, names: vec![&expansion.iter_var], filter, body })
}

/// The `x` of `accumulator + [x]`.
fn appended(step: &IdedExpr) -> Option<&IdedExpr> {
    let Expr::Call(sum) = &step.expr else { return None };
    let Expr::List(list) = &sum.args.last()?.expr else { return None };
    list.elements.first()
}
