//! Why a command stops before its end.

use std::fmt::Display;
use std::io;

use crate::console;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Whoever read standard output has gone. That is no fault, and nothing is said about it.
    #[error("standard output is closed")]
    OutputClosed,
    #[error("{message}")]
    Failed { message: String, help: Option<String> },
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self::Failed { message: message.into(), help: None }
    }

    pub fn with_help(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self::Failed { message: message.into(), help: Some(help.into()) }
    }

    /// `action` completes "cannot ...".
    pub fn cannot(action: impl Display, cause: impl Display) -> Self {
        Self::new(format!("cannot {action}: {cause}"))
    }

    pub fn of_stdout(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::BrokenPipe => Self::OutputClosed,
            _ => Self::cannot("write to standard output", cause),
        }
    }

    pub fn of_thread(cause: io::Error) -> Self {
        Self::with_help(format!("cannot start a thread: {cause}"), "pass a lower --threads")
    }

    pub fn report(&self) {
        console::note(format_args!("error: {self}"));
        if let Self::Failed { help: Some(help), .. } = self {
            console::note(format_args!("  help: {help}"));
        }
    }
}
