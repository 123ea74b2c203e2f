//! Keeps a panic in a controller to the one call that made it. A controller shares nothing that a panic could leave
//! half changed, so the next call is as safe as the first.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, OnceLock};

use kicksled_store::Key;

use crate::{Controller, Watches};

/// A controller, with a safe answer for each question that it panics on.
pub(super) struct PanicSafeController {
    pub controller: Arc<dyn Controller>,
    pub watches: Watches,
    /// Only this one is logged, since the same bug is met with every change of the same sort.
    pub first_panic: OnceLock<String>,
}

impl PanicSafeController {
    pub(super) fn new(controller: Arc<dyn Controller>) -> Self {
        Self { watches: controller.watches(), controller, first_panic: OnceLock::new() }
    }

    /// No keys, if a mapper panics.
    pub(super) fn keys(&self, find: impl FnOnce(&Watches) -> Vec<Key>) -> Vec<Key> {
        self.call("watch", |_| find(&self.watches)).unwrap_or_default()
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
