//! The binary as its own helper: the node process, and tasks on files that belong to a container's users.

use std::process::ExitCode;

/// `None` for an ordinary command line. It must be called before any thread starts.
pub(super) fn act_as_helper() -> Option<ExitCode> {
    let outcome = kicksled_sandbox::task()?.and_then(|(name, args)| {
        let runners = [kicksled_sandbox::run_task, kicksled_images::run_task, kicksled_backup::run_task];
        let code = runners.iter().find_map(|run| run(&name, &args));
        code.ok_or_else(|| std::io::Error::other(format!("there is no task {name:?}")))
    });
    Some(outcome.inspect_err(|error| eprintln!("{error}")).unwrap_or(ExitCode::FAILURE))
}
