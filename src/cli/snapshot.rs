//! `kicksled snapshot`: save a running cluster in a file.

use std::io::Read;
use std::path::Path;
use std::process::ExitCode;

use super::client::ClientFlags;
use super::output::say;
use crate::Error;
use crate::cluster::saved;
use crate::error::Context;

pub(super) fn snapshot(flags: ClientFlags, file: &Path) -> Result<ExitCode, Error> {
    if file == "-" {
        return Err(Error::new(format!("give a file; for standard output, use `kubectl get --raw {}`", saved::PATH)));
    }
    let mut bytes = Vec::new();
    flags.connect()?.ask("GET", saved::PATH)?.read_to_end(&mut bytes).context("the snapshot did not arrive whole")?;
    saved::write(file, &bytes)?;
    say([format!(
        "Saved. Start a copy with `kicksled up --from {}`.",
        kicksled_explain::shell_word(&file.to_string_lossy())
    )]);
    Ok(ExitCode::SUCCESS)
}
