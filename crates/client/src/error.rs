//! Why a call failed.

use std::fmt::Display;

pub type Result<T> = std::result::Result<T, Error>;

/// Why a call failed: a kind for programs, and a message for people. The wording of messages may change.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// What went wrong, as far as it decides what to do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The settings or the credentials cannot be read, or have a mistake.
    Config,
    /// No system, or no majority of it, answered in time. The call may have taken effect, and is worth repeating.
    Unavailable,
    /// The call was wrong and changed nothing. Repeating it does not help.
    Invalid,
    /// Events that a producer had taken earlier were not stored, for example because there is no such stream.
    Refused,
    /// The system no longer keeps what is needed: the alerts after a cursor, or its record of a long-silent producer.
    Expired,
    /// The settings now lead to another system than the one that this client began with. Connect again.
    OtherSystem,
    /// The credentials do not allow the call, have expired, or have been revoked.
    Denied,
    /// An apply is no longer what its dry run has shown, and changed nothing.
    Changed,
}

impl Error {
    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl ErrorKind {
    pub(crate) fn because(self, message: impl Display) -> Error {
        Error { kind: self, message: message.to_string() }
    }
}
