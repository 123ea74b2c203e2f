//! Why a cluster did not start, or did not settle.

use std::fmt::Display;

/// Its text says what failed, on what, and what to do about it. A program should go by its [kind](Self::kind).
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() {
/// use kicksled::{Cluster, ErrorKind};
///
/// let error = Cluster::builder().nodes(0).start().await.unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::InvalidOption);
/// # }
/// ```
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The cause of an [`Error`], for a program to act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Another program listens on the port that was given.
    PortInUse,
    /// Another cluster is running in the data directory.
    DataDirInUse,
    /// Files in the data directory are corrupt or missing.
    DataDirDamaged,
    /// A manifest or an object cannot be read, or the cluster refuses it.
    InvalidManifest,
    /// The snapshot file cannot be read, is damaged, or does not fit the Service range.
    InvalidSnapshot,
    /// An option or a fault is malformed, out of range, or in conflict with the data directory.
    InvalidOption,
    /// The cluster did not settle in time.
    TimedOut,
    /// There is no such Service, or it has no such port.
    NotFound,
    /// Any other cause. A later release may give some of these a kind of their own.
    Other,
}

impl Error {
    pub(crate) fn new(message: impl Display) -> Self {
        ErrorKind::Other.error(message)
    }

    /// The cause, for a program to act on.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl ErrorKind {
    pub(crate) fn error(self, message: impl Display) -> Error {
        Error { kind: self, message: message.to_string() }
    }
}

/// Turns another error into an [`Error`].
pub(crate) trait Context<T> {
    /// Puts what was being attempted in front of the error's own text.
    fn context(self, attempt: impl Display) -> Result<T, Error>;

    /// Keeps the error's own text.
    fn kind(self, kind: ErrorKind) -> Result<T, Error>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn context(self, attempt: impl Display) -> Result<T, Error> {
        self.map_err(|cause| Error::new(format!("{attempt}: {cause}")))
    }

    fn kind(self, kind: ErrorKind) -> Result<T, Error> {
        self.map_err(|cause| kind.error(cause))
    }
}
