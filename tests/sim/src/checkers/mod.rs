//! One checker for each guarantee. Each compares what the real code shows with the [reference_log], or with
//! what the [naive] model makes of that.

pub(crate) mod complete;
pub(crate) mod consistent;
pub(crate) mod convergent;
pub(crate) mod durable;
pub(crate) mod limits;
pub(crate) mod naive;
pub(crate) mod ordered;
pub(crate) mod quiet;
pub(crate) mod reference_log;
pub(crate) mod transactions;
pub(crate) mod unique;

use std::fmt::{self, Debug};

pub(crate) type Checked = Result<(), Violation>;

/// What a cluster promises. The module of the same name states each, and checks it; `transactions` has the last two,
/// and `limits` checks the last for quotas and nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guarantee {
    Ordered,
    Durable,
    Complete,
    Consistent,
    Unique,
    Convergent,
    Quiet,
    Atomic,
    Bounded,
}

/// A guarantee that was broken, and what shows it.
#[derive(Debug)]
pub struct Violation {
    pub guarantee: Guarantee,
    pub evidence: String,
}

impl Guarantee {
    pub(crate) fn broken(self, evidence: String) -> Violation {
        Violation { guarantee: self, evidence }
    }

    fn requires(self, holds: bool, evidence: fmt::Arguments<'_>) -> Checked {
        if holds { Ok(()) } else { Err(self.broken(evidence.to_string())) }
    }

    fn expects<T: PartialEq + Debug>(self, what: fmt::Arguments<'_>, wanted: T, found: T) -> Checked {
        self.requires(wanted == found, format_args!("{what}\n  wanted {wanted:?}\n  found  {found:?}"))
    }
}

impl fmt::Display for Guarantee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.guarantee, self.evidence)
    }
}
