//! `kicksled snapshot`: save a running cluster in a file.

use std::io;
use std::path::Path;
use std::time::Duration;

use kicksled_backup::PATH;

use super::client::ClientFlags;
use super::output::say;
use crate::Error;

pub(super) fn snapshot(flags: ClientFlags, file: &Path) -> Result<(), Error> {
    if file == "-" {
        return Err(Error::new(format!("give a file; for standard output, use `kubectl get --raw {PATH}`")));
    }
    // The cluster first looks at every file of its volumes.
    let mut answer = flags.connect()?.with_extra_timeout(Some(Duration::from_secs(3600))).stream("GET", PATH, "")?;
    kicksled_backup::write(file, |output| match io::copy(&mut answer, output) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
            Err(io::Error::other("it did not arrive whole; the cluster has stopped, or its log says why"))
        }
        copied => copied.map(drop),
    })
    .map_err(Error::new)?;
    let file = kicksled_explain::shell_word(&file.to_string_lossy());
    say([format!("Saved. Start a copy with `kicksled up --from {file}`.")]);
    Ok(())
}
