//! The types of expressions, and the signatures of functions.
//!
//! A signature is text such as `map<A, B>, A -> B`. Applying it to `map<string, int>` and `string` binds `A` and `B`,
//! and gives `int`. An argument of type `dyn` fits anything, and is looked at again when the expression runs.

use std::fmt;

use crate::shape::Shape;

#[derive(Clone, Default)]
pub(crate) enum Type<'s> {
    Dyn,
    /// Not inferred yet, like the items of `[]`. Unlike `dyn`, it becomes whichever type it is joined with.
    #[default]
    Open,
    /// `A` or `B`, in a signature.
    Parameter(usize),
    /// A type without parts: `int`, `net.IP`.
    Named(&'static str),
    /// `list`, `map` or `optional`, and of what.
    Of(&'static str, Vec<Type<'s>>),
    /// Each place in a schema is a type of its own, even if another has the same fields.
    Object(&'s Shape),
}

impl<'s> Type<'s> {
    pub(crate) const BOOL: Self = Self::Named("bool");
    pub(crate) const INT: Self = Self::Named("int");
    pub(crate) const STRING: Self = Self::Named("string");
    /// Of a policy's `variables`, whose fields the checker resolves.
    pub(crate) const VARIABLES: Self = Self::Named("kubernetes.variables");

    pub(crate) fn list(item: Self) -> Self {
        Self::Of("list", vec![item])
    }

    pub(crate) fn optional(content: Self) -> Self {
        Self::Of("optional", vec![content])
    }

    pub(crate) fn map(key: Self, value: Self) -> Self {
        // Only scalars can be keys. With two parts that both have parts, a type could double at every step.
        Self::Of("map", vec![if let Self::Of(..) = key { Self::Dyn } else { key }, value])
    }

    /// What its values return from [`crate::value::Val::type_name`]. `None` if that can be anything.
    pub(crate) fn name(&self) -> Option<&'static str> {
        match self {
            Self::Named(name) | Self::Of(name, _) => Some(name),
            Self::Object(_) => Some("map"),
            Self::Dyn | Self::Open | Self::Parameter(_) => None,
        }
    }

    /// The item of a list, the value of a map or the content of an optional, if this is that `container`.
    pub(crate) fn inside(&self, container: &str) -> Option<&Self> {
        match self {
            Self::Of(name, parts) if *name == container => parts.last(),
            _ => None,
        }
    }

    /// The type of a policy's variable. As upstream, it keeps only scalars, lists and maps.
    pub(crate) fn without_schema(&self) -> Type<'static> {
        match self {
            Self::Named(
                name @ ("bool" | "int" | "uint" | "double" | "string" | "bytes" | "timestamp" | "duration"),
            ) => Type::Named(name),
            Self::Of(name @ ("list" | "map"), parts) => {
                Type::Of(name, parts.iter().map(Self::without_schema).collect())
            }
            _ => Type::Dyn,
        }
    }

    pub(crate) fn is(&self, name: &str) -> bool {
        self.name() == Some(name)
    }

    pub(crate) fn has_fixed_size(&self) -> bool {
        let fixed =
            |ty: &Self| matches!(ty.name(), Some("bool" | "int" | "uint" | "double" | "timestamp" | "duration"));
        fixed(self.inside("optional").unwrap_or(self))
    }

    /// The type that holds the values of both, if they may meet at all.
    pub(crate) fn join(&self, other: &Self) -> Option<Self> {
        match (self, other) {
            (Self::Open, ty) | (ty, Self::Open) => Some(ty.clone()),
            (Self::Dyn, _) | (_, Self::Dyn) => Some(Self::Dyn),
            (Self::Named("null_type"), ty) | (ty, Self::Named("null_type")) if ty.is_nullable() => Some(ty.clone()),
            (Self::Of(name, ours), Self::Of(other, theirs)) if name == other => {
                let parts = ours.iter().zip(theirs).map(|(ours, theirs)| ours.join(theirs));
                Some(Self::Of(name, parts.collect::<Option<_>>()?))
            }
            _ => self.is_same(other).then(|| self.clone()),
        }
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Open, _) | (_, Self::Open) | (Self::Dyn, Self::Dyn) => true,
            (Self::Named(ours), Self::Named(theirs)) => ours == theirs,
            (Self::Object(ours), Self::Object(theirs)) => std::ptr::eq(*ours, *theirs),
            (Self::Of(name, ours), Self::Of(other, theirs)) => {
                name == other && ours.iter().zip(theirs).all(|(ours, theirs)| ours.is_same(theirs))
            }
            _ => false,
        }
    }

    fn is_nullable(&self) -> bool {
        match self {
            Self::Named(name) => !matches!(*name, "bool" | "int" | "uint" | "double" | "string" | "bytes" | "type"),
            Self::Of(name, _) => *name == "optional",
            _ => true,
        }
    }

    /// Reads one type off the front of a signature.
    fn read(words: &mut impl Iterator<Item = &'static str>) -> Option<Self> {
        Some(match words.next()? {
            "A" => Self::Parameter(0),
            "B" => Self::Parameter(1),
            "dyn" => Self::Dyn,
            "map" => Self::Of("map", vec![Self::read(words)?, Self::read(words)?]),
            name @ ("list" | "optional") => Self::Of(name, vec![Self::read(words)?]),
            name => Self::Named(name),
        })
    }

    fn bind(&self, argument: &Self, bound: &mut [Self; 2]) -> Option<()> {
        match (self, argument) {
            (Self::Parameter(index), _) => bound[*index] = bound[*index].join(argument)?,
            (Self::Of(name, wanted), Self::Of(other, given)) if name == other => {
                wanted.iter().zip(given).try_for_each(|(wanted, given)| wanted.bind(given, bound))?;
            }
            _ => drop(self.join(argument)?),
        }
        Some(())
    }

    fn substitute(&self, bound: &[Self; 2]) -> Self {
        match self {
            Self::Parameter(index) => bound[*index].clone(),
            Self::Of(name, parts) => Self::Of(name, parts.iter().map(|part| part.substitute(bound)).collect()),
            _ => self.clone(),
        }
    }
}

impl fmt::Display for Type<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Of(name, parts) => match &parts[..] {
                [key, value] => write!(f, "{name}({key}, {value})"),
                parts => parts.iter().try_for_each(|part| write!(f, "{name}({part})")),
            },
            Self::Object(_) => f.write_str("object"),
            _ => f.write_str(self.name().unwrap_or("dyn")),
        }
    }
}

pub(crate) struct Signature<'s> {
    pub(crate) parameters: Vec<Type<'s>>,
    result: Type<'s>,
}

impl<'s> Signature<'s> {
    pub(crate) fn new(text: &'static str) -> Self {
        let mut words = text.split([' ', ',', '<', '>', '-']).filter(|word| !word.is_empty());
        let mut parameters: Vec<_> = std::iter::from_fn(|| Type::read(&mut words)).collect();
        let result = parameters.pop().expect("each signature in this crate has a result");
        Self { parameters, result }
    }

    /// The type of the result, if the arguments fit.
    pub(crate) fn apply(&self, arguments: &[&Type<'s>]) -> Option<Type<'s>> {
        let mut bound = [Type::Open, Type::Open];
        let mut pairs = self.parameters.iter().zip(arguments);
        let fits = self.parameters.len() == arguments.len()
            && pairs.all(|(parameter, argument)| parameter.bind(argument, &mut bound).is_some());
        fits.then(|| self.result.substitute(&bound))
    }
}
