//! Why an image could not be found, pulled, loaded or removed.

use std::fmt::Display;
use std::time::Duration;

/// Its text gives the cause, and never a credential.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    /// If trying again may help: how long the server asks to be left alone.
    pub(crate) retry_after: Option<Duration>,
}

/// The cause of an [`Error`], for a program to act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The text is not an image's name.
    InvalidName,
    /// The registry or the store has no such image, or none for this platform.
    NotFound,
    /// The registry wants other credentials.
    Denied,
    /// The registry cannot be reached, or is failing.
    Unavailable,
    /// The image is damaged, malformed or too large.
    InvalidImage,
    /// A container uses the image.
    InUse,
    /// The image is stored, but this machine cannot unpack it, since it cannot run containers.
    Unsupported,
    /// The store cannot be read or written.
    Store,
}

impl Error {
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The reason that upstream's kubelet gives a container whose pull failed so. With containerd, every failure
    /// of a well-formed name has the same reason, and only the message differs.
    pub fn reason(&self) -> &'static str {
        if self.kind == ErrorKind::InvalidName { "InvalidImageName" } else { "ErrImagePull" }
    }

    /// Puts what was being attempted in front of the text.
    pub(crate) fn context(self, attempt: impl Display) -> Self {
        Self { message: format!("{attempt}: {self}"), ..self }
    }

    pub(crate) fn retry_after(self, pause: Duration) -> Self {
        Self { retry_after: Some(pause), ..self }
    }
}

impl ErrorKind {
    pub(crate) fn error(self, message: impl Display) -> Error {
        Error { kind: self, message: message.to_string(), retry_after: None }
    }
}

/// An [`Error`] that passed through a reader comes out as it went in. Any other is the disk's.
impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        error.downcast().unwrap_or_else(|error| ErrorKind::Store.error(format!("the image store failed: {error}")))
    }
}

impl From<Error> for std::io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

pub(crate) fn invalid(message: impl Display) -> Error {
    ErrorKind::InvalidImage.error(message)
}
