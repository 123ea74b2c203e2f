//! The helper process that unpacks a layer. It runs in the containers' user namespace, where it can give files their
//! owners, and its root is the layer's folder. It reads a plain tar archive from its input.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::OnceLock;

use kicksled_sandbox::Inside;

use crate::{Error, ErrorKind, archive};

const TASK: &str = "unpack-layer";
/// The helper's exit code when the fault is the layer's, not the disk's.
const INVALID_LAYER: u8 = 65;

/// The work on files that belong to a container's users. Tests do it in their own process.
pub(crate) trait Unpacker: Send + Sync {
    /// Names the mapping of user ids, which unpacked files depend on.
    fn mapping(&self) -> io::Result<String>;

    /// Reads `content` to its end, or none of it if the error is [`ErrorKind::Unsupported`].
    fn unpack(&self, content: &mut dyn Read, folder: &Path) -> Result<(), Error>;

    fn remove(&self, path: &Path) -> io::Result<()>;
}

pub(crate) struct Helper {
    binary: PathBuf,
    inside: OnceLock<Inside>,
}

impl Helper {
    pub(crate) fn new(binary: PathBuf) -> Self {
        Self { binary, inside: OnceLock::new() }
    }

    fn inside(&self) -> io::Result<&Inside> {
        match self.inside.get() {
            Some(inside) => Ok(inside),
            None => Inside::new(&self.binary).map(|inside| self.inside.get_or_init(|| inside)),
        }
    }
}

impl Unpacker for Helper {
    fn mapping(&self) -> io::Result<String> {
        Ok(self.inside()?.ids().name())
    }

    fn unpack(&self, content: &mut dyn Read, folder: &Path) -> Result<(), Error> {
        let inside = self.inside()?;
        let mut child = inside.ids().give(folder).and_then(|()| inside.spawn(TASK, &[], folder)).map_err(|error| {
            ErrorKind::Unsupported.error(format!("cannot unpack it here: {error}; run `kicksled doctor`"))
        })?;
        let (mut input, mut has_left) = (child.stdin.take().expect("it is piped"), false);
        let sent = archive::copy(content, |chunk| input.write_all(chunk).inspect_err(|_| has_left = true));
        drop(input);
        let output = child.wait_with_output()?;
        // If the content broke off, the helper's complaint is only the result of that.
        if output.status.success() || (sent.is_err() && !has_left) {
            return sent.map(drop);
        }
        let is_invalid = output.status.code() == Some(INVALID_LAYER.into());
        let kind = if is_invalid { ErrorKind::InvalidImage } else { ErrorKind::Store };
        Err(match String::from_utf8_lossy(&output.stderr).trim() {
            "" => kind.error(format!("the process that unpacks it ended with {}", output.status)),
            message => kind.error(message),
        })
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.inside()?.remove(path)
    }
}

/// Does the helper's work, or returns `None` if the task is another crate's.
pub fn run_task(name: &str, _arguments: &[OsString]) -> Option<ExitCode> {
    (name == TASK).then(|| {
        let mut input = io::BufReader::with_capacity(archive::BUFFER_BYTES, io::stdin().lock());
        let Err(error) = unpack_all(&mut input, Path::new("/")) else { return ExitCode::SUCCESS };
        eprintln!("{error}");
        if error.kind() == ErrorKind::InvalidImage { INVALID_LAYER.into() } else { ExitCode::FAILURE }
    })
}

/// The padding after an archive's last entry is read too, since its digest covers that.
#[cfg(target_os = "linux")]
pub(crate) fn unpack_all(content: &mut dyn Read, folder: &Path) -> Result<(), Error> {
    crate::unpack::unpack(content, folder)?;
    archive::copy(content, |_| Ok(())).map(drop)
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn unpack_all(_: &mut dyn Read, _: &Path) -> Result<(), Error> {
    Err(ErrorKind::Unsupported.error("only Linux can unpack an image"))
}
