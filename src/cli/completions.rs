//! `kicksled completions`: a script that teaches a shell the commands and their flags.

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;
use crate::Error;
use crate::error::Context;

pub(super) fn completions(shell: Shell) -> Result<ExitCode, Error> {
    // The generator panics if a write fails, so it is given one that cannot.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "kicksled", &mut script);
    match io::stdout().write_all(&script) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(ExitCode::SUCCESS),
        written => written.map(|()| ExitCode::SUCCESS).context("cannot write the script"),
    }
}
