//! Logs go to standard error. By default only what needs attention is shown.

use std::collections::BTreeSet;
use std::sync::Mutex;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::debug_fn;
use tracing_subscriber::prelude::*;

use super::output::printable;

pub(super) fn start(verbosity: u8) {
    let level = match verbosity {
        0 => Level::INFO,
        1 => Level::DEBUG,
        _ => Level::TRACE,
    };
    // Libraries log what they send and receive, tokens included, so only their warnings are let through.
    let filter = Targets::new().with_target("kicksled", level).with_default(Level::WARN);
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    // Whatever a message quotes, it stays one line of plain text.
    let message = debug_fn(|line, _, value| line.write_str(&printable(&format!("{value:?}"))));
    tracing_subscriber::registry().with(lines.log_internal_errors(false).fmt_fields(message)).with(filter).init();
    filter_panics();
}

/// sled panics on some damaged files. The store catches that and says what to do, which the panic's own message would
/// only obscure. Any other place in the code is shown once: a controller that panics is tried again.
fn filter_panics() {
    let shown = Mutex::new(BTreeSet::new());
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let is_sled = |folder: &str| folder == "sled" || folder.starts_with("sled-0.");
        match panic.location() {
            Some(place) if place.file().split('/').any(is_sled) => tracing::debug!("sled {panic}"),
            Some(place) if !kicksled_store::lock(&shown).insert(place.to_string()) => tracing::debug!("{panic}"),
            _ => usual(panic),
        }
    }));
}
