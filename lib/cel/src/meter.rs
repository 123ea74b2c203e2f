//! Counts what an expression costs as it runs, and stops it at the limit.
//!
//! Upstream's unit of cost is about one step: reading a variable, calling a function, scanning ten characters. Some
//! work is free there, such as comparing two large objects or joining two long lists. Here that is charged as *work*,
//! at about a hundredth of a unit for a byte: too little to change what an ordinary rule may do, but it bounds time and
//! memory.

use std::cell::Cell;

/// As upstream, for one run of one expression.
const MAX_COST: u64 = 1_000_000;
const WORK_PER_UNIT: u64 = 100;

/// Why an expression has no value.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Error {
    /// `||`, `&&`, `all` and `exists` ignore this if another operand decides.
    #[error("{0}")]
    Failed(String),
    #[error("no such overload")]
    NoOverload,
    /// No operator ignores this.
    #[error("operation cancelled: actual cost limit exceeded")]
    Exhausted,
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl From<String> for Error {
    fn from(problem: String) -> Self {
        Self::Failed(problem)
    }
}

impl From<&str> for Error {
    fn from(problem: &str) -> Self {
        Self::Failed(problem.to_owned())
    }
}

#[derive(Default)]
pub(crate) struct Meter {
    work: Cell<u64>,
}

impl Meter {
    /// In upstream's units.
    pub(crate) fn charge(&self, cost: u64) -> Result<()> {
        self.add(cost.saturating_mul(WORK_PER_UNIT))
    }

    /// For bytes that are made or visited, which upstream does not count.
    pub(crate) fn charge_work(&self, bytes: usize) -> Result<()> {
        self.add(bytes as u64)
    }

    /// For bytes that are only compared or counted, which processors do many at a time.
    pub(crate) fn skim(&self, bytes: usize) -> Result<()> {
        self.charge_work(bytes / 16)
    }

    pub(crate) fn spent(&self) -> u64 {
        self.work.get().div_ceil(WORK_PER_UNIT).min(MAX_COST)
    }

    fn add(&self, work: u64) -> Result<()> {
        self.work.set(self.work.get().saturating_add(work));
        if self.work.get() > MAX_COST * WORK_PER_UNIT { Err(Error::Exhausted) } else { Ok(()) }
    }
}
