//! Checks calls. Operators are calls too, with names such as `_+_`.

use cel::common::ast::{CallExpr, Expr, LiteralValue, operators};
use kicksled_model::pattern::Pattern;

use super::{Checked, Checker, Outcome, dotted, undeclared};
use crate::estimate::Estimate;
use crate::library;
use crate::meter::Meter;
use crate::program::{Invocation, Op, Overload, Run, Selection};
use crate::types::{Signature, Type};
use crate::value::Val;

impl<'s> Checker<'s> {
    pub(super) fn call(&mut self, call: &CallExpr) -> Outcome<'s> {
        if let Some(each) = self.written_loop(call) {
            return each;
        }
        // `sets.contains(a, b)` reads like a method of `sets`.
        let qualified =
            call.target.as_ref().and_then(|target| Some(format!("{}.{}", dotted(target, 1)?, call.func_name)));
        let qualified = qualified.filter(|name| library::called(name).next().is_some());
        let receiver = call.target.as_deref().filter(|_| qualified.is_none());
        let name = qualified.as_deref().unwrap_or(&call.func_name);

        let could_mix = self.may_mix;
        self.may_mix |= name == "format";
        let mut arguments = Vec::new();
        for argument in receiver.into_iter().chain(&call.args) {
            arguments.push(*self.check(argument)?);
        }
        self.may_mix = could_mix;

        match (name, call.args.last().map(|last| &last.expr)) {
            (operators::LOGICAL_AND | operators::LOGICAL_OR, _) => logic(name == operators::LOGICAL_OR, arguments),
            (operators::CONDITIONAL, _) => choice(arguments),
            (operators::OPT_SELECT, Some(Expr::Literal(LiteralValue::String(field)))) => {
                self.select(arguments.swap_remove(0), field, Selection::Optional)
            }
            _ => self.resolve(name, receiver.is_some(), arguments),
        }
    }

    /// Finds the overloads that the arguments can fit.
    fn resolve(&self, name: &str, is_method: bool, arguments: Vec<Checked<'s>>) -> Outcome<'s> {
        let types: Vec<_> = arguments.iter().map(|argument| &argument.ty).collect();
        let estimates: Vec<_> = arguments.iter().map(|argument| argument.estimate).collect();
        let mut overloads = Vec::new();
        let mut result: Option<(Type, Estimate)> = None;
        for function in library::called(name).filter(|function| function.is_method == is_method) {
            for signature in function.signatures.split(';').map(Signature::new) {
                let Some(ty) = signature.apply(&types) else { continue };
                let estimate =
                    function.cost_model.estimate(&estimates, types.first().unwrap_or(&&Type::Dyn), self.root);
                overloads
                    .push(Overload { function, parameters: signature.parameters.iter().map(Type::name).collect() });
                // With a `dyn` argument several may fit. Which one runs is not known, so the worst is assumed.
                result = Some(match result {
                    None => (ty, estimate),
                    Some((other, worst)) => (
                        if ty.to_string() == other.to_string() { ty } else { Type::Dyn },
                        Estimate { cost: worst.cost.max(estimate.cost), size: worst.size.max(estimate.size), ..worst },
                    ),
                });
            }
        }
        let Some((ty, estimate)) = result else {
            let is_known = library::called(name).next().is_some();
            return Err(if is_known { no_overload(name, is_method, &types) } else { undeclared(name) });
        };
        if let ("format", [format, values]) = (name, &arguments[..])
            && let (Op::Constant(Val::String(format)), Some(types)) = (&format.node, &values.item_types)
        {
            library::check_format(format, types)?;
        }
        let (estimate, height) = (estimate.plus(cost(&arguments)), height(&arguments));
        Checked::above(height, prepare(name, overloads, nodes(arguments))?, ty, estimate)
    }
}

/// Does now what depends on constants alone. That is how a bad `duration('1x')` or `matches('(')` is refused early.
fn prepare(name: &str, overloads: Vec<Overload>, mut arguments: Vec<Op>) -> Result<Op, String> {
    let invalid = |problem: String| format!("invalid {name} argument: {problem}");
    let mut pattern = None;
    match (name, &arguments[..]) {
        ("matches" | "find" | "findAll", [_, Op::Constant(Val::String(source)), ..]) => {
            pattern = Some(Pattern::new(source).map_err(invalid)?);
        }
        (operators::IN, [_, Op::Constant(Val::List(list))]) => {
            let meter = Meter::default();
            if let Ok(constants) = list.iter().map(|item| item?.fingerprint(&meter)).collect() {
                return Ok(Op::Among(Box::new(arguments.swap_remove(0)), constants));
            }
        }
        _ => {}
    }
    let is_constant = library::is_conversion(name) && matches!(arguments[..], [Op::Constant(_)]);
    let is_fallback = matches!(name, "or" | "orValue");
    let invocation = Invocation { overloads, arguments, pattern, is_fallback };
    if is_constant && let [Op::Constant(value)] = &invocation.arguments[..] {
        let converted = Run::new(Vec::new()).dispatch(&invocation, std::slice::from_ref(value));
        return converted.map(Op::Constant).map_err(|error| invalid(error.to_string()));
    }
    Ok(Op::Call(Box::new(invocation)))
}

fn logic(decisive: bool, operands: Vec<Checked>) -> Outcome {
    operands.iter().try_for_each(|operand| operand.require(&Type::BOOL))?;
    let estimate = Estimate::sized(cost(&operands), 1);
    Checked::above(height(&operands), Op::Logic(decisive, nodes(operands)), Type::BOOL, estimate)
}

fn choice(operands: Vec<Checked>) -> Outcome {
    let types: Vec<_> = operands.iter().map(|operand| &operand.ty).collect();
    let (Some(ty), [condition, then, otherwise]) = (Signature::new("bool, A, A -> A").apply(&types), &operands[..])
    else {
        return Err(no_overload(operators::CONDITIONAL, false, &types));
    };
    let estimate = then.estimate.either(&otherwise.estimate).plus(condition.estimate.cost);
    Checked::above(height(&operands), Op::Choice(nodes(operands)), ty, estimate)
}

fn cost(arguments: &[Checked]) -> u64 {
    arguments.iter().fold(0, |sum, argument| sum.saturating_add(argument.estimate.cost))
}

fn height(arguments: &[Checked]) -> usize {
    arguments.iter().map(|argument| argument.height).max().unwrap_or(0)
}

fn nodes(arguments: Vec<Checked>) -> Vec<Op> {
    // Collecting would keep the far larger buffer of the arguments for as long as the rule lives.
    let mut nodes = Vec::with_capacity(arguments.len());
    nodes.extend(arguments.into_iter().map(|argument| argument.node));
    nodes
}

fn no_overload(name: &str, is_method: bool, types: &[&Type]) -> String {
    let mut types: Vec<_> = types.iter().map(ToString::to_string).collect();
    let receiver = if is_method { types.remove(0) + "." } else { String::new() };
    format!("found no matching overload for '{name}' applied to '{receiver}({})'", types.join(", "))
}
