//! Keeps a panic in a controller to the one call that made it. A controller shares nothing that a panic could leave
//! half changed, so the next call is as safe as the first.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, OnceLock};

use kicksled_store::{Key, Prefix};

use crate::{Controller, Entry, Snapshot};

/// A controller, with a safe answer for each question that it panics on.
pub(super) struct Contained {
    pub controller: Arc<dyn Controller>,
    /// Only this one is logged, since the same bug is met with every change of the same sort.
    pub first_panic: OnceLock<String>,
}

impl Contained {
    pub(super) fn new(controller: Arc<dyn Controller>) -> Self {
        Self { controller, first_panic: OnceLock::new() }
    }

    pub(super) fn concerns(&self, cluster: &Snapshot, entry: &Entry) -> Vec<Key> {
        self.call("look at a change", |it| it.concerns(cluster, entry)).unwrap_or_default()
    }

    pub(super) fn notices(&self, before: &Entry, after: &Entry) -> bool {
        self.call("look at an update", |it| it.notices(before, after)).unwrap_or(true)
    }

    pub(super) fn standing_keys(&self) -> Vec<Key> {
        self.call("start", |it| it.standing_keys()).unwrap_or_default()
    }

    pub(super) fn starts_from(&self) -> Vec<Prefix> {
        let named = self.call("start", |it| Some(it.starts_from()?.iter().map(|it| Prefix::collection(it)).collect()));
        named.ok().flatten().unwrap_or_else(|| vec![Prefix::everything()])
    }

    /// The error says that `what` panicked, and with which message.
    pub(super) fn call<T>(&self, what: &str, call: impl FnOnce(&dyn Controller) -> T) -> Result<T, String> {
        panic::catch_unwind(AssertUnwindSafe(|| call(&*self.controller))).map_err(|panic| {
            let why = describe(what, &*panic);
            self.note(&why);
            why
        })
    }

    pub(super) fn note(&self, why: &str) {
        if self.first_panic.set(why.to_owned()).is_ok() {
            tracing::error!("{} has a bug, and goes on with its other work: {why}", self.controller.name());
        }
    }
}

pub(super) fn describe(what: &str, panic: &(dyn Any + Send)) -> String {
    let message = panic.downcast_ref::<&str>().copied().or_else(|| Some(panic.downcast_ref::<String>()?));
    format!("its {what} panicked: {}", message.unwrap_or("there is no message"))
}
