//! The last step of a start: finding the command, and running it.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::{Error, Stdio};

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Returns only if it fails. The messages have the phrases that people search for from other runtimes.
pub(super) fn exec(command: &[String], env: &[(String, String)], home: &str, stdio: Stdio) -> Error {
    let Some(name) = command.first() else { return Error::Config("no command specified".to_owned()) };
    let mut variables = BTreeMap::from([("PATH", DEFAULT_PATH), ("HOME", home)]);
    variables.extend((stdio == Stdio::Terminal).then_some(("TERM", "xterm")));
    variables.extend(env.iter().map(|(name, value)| (name.as_str(), value.as_str())));
    let failed = |why: &str| Error::Command(format!("exec: {name:?}: {why}"));
    let Some(program) = find(name, variables["PATH"]) else { return failed("executable file not found in $PATH") };

    if leads_to_this_binary(&program) {
        return failed("it leads out of the container");
    }
    let exists = program.exists();
    let run = || {
        let words = command.iter().map(|word| CString::new(&**word)).collect::<Result<Vec<_>, _>>()?;
        let lines = variables.iter().map(|(name, value)| CString::new(format!("{name}={value}")));
        let (program, lines) =
            (CString::new(program.into_os_string().into_vec())?, lines.collect::<Result<Vec<_>, _>>()?);
        io::Result::Ok(nix::unistd::execve(&program, &words, &lines)?)
    };
    let Err(error) = run();
    match error.raw_os_error() {
        Some(libc::ENOENT) if exists => failed("no such file or directory: its interpreter is not in the image"),
        Some(libc::ENOEXEC) => failed("exec format error: it is for another processor, or is a script with no #! line"),
        Some(_) => failed(error.to_string().to_lowercase().split(" (os error").next().unwrap_or_default()),
        None => failed("an argument or a variable holds a zero byte"),
    }
}

fn find(name: &str, path: &str) -> Option<PathBuf> {
    if name.contains('/') {
        return Some(name.into());
    }
    let is_program =
        |file: &PathBuf| file.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    path.split(':').map(|folder| Path::new(folder).join(name)).find(is_program)
}

/// Until the command runs, `/proc/self/exe` is kicksled's own file. An image must not get hold of that by naming it as
/// its command or as a script's interpreter. The kernel follows at most five of those.
fn leads_to_this_binary(program: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    let interpreter = |script: &PathBuf| {
        let mut start = Vec::new();
        script.is_file().then(|| File::open(script).ok())??.take(256).read_to_end(&mut start).ok()?;
        let name = start.strip_prefix(b"#!")?.split(|byte| b" \t\n\0".contains(byte)).find(|word| !word.is_empty())?;
        Some(PathBuf::from(OsStr::from_bytes(name)))
    };
    let own = identity("/proc/self/exe".as_ref());
    own.is_some() && std::iter::successors(Some(program.to_owned()), interpreter).take(7).any(|it| identity(&it) == own)
}
