//! Why a command stops before its end.

use std::fmt::Display;
use std::io;

use epzilla_formats::ReadError;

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

    pub fn of_read(file: &str, cause: ReadError) -> Self {
        match cause {
            ReadError::Io(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Self::OutputClosed,
            cause => Self::cannot(format_args!("read {file}"), cause),
        }
    }

    pub fn report(&self) {
        console::note(format_args!("error: {self}"));
        if let Self::Failed { help: Some(help), .. } = self {
            console::note(format_args!("  help: {help}"));
        }
    }
}

impl From<epzilla_pipeline::Error> for Error {
    fn from(error: epzilla_pipeline::Error) -> Self {
        use epzilla_pipeline::Error::{Caller, Read, Sort, Thread};
        match error {
            Caller(cause) => cause.downcast().map_or_else(|other| Self::new(other.to_string()), |own| *own),
            Read { input, cause } => Self::of_read(&input, cause),
            Sort { folder, cause } => Self::with_help(
                format!("--sort cannot keep its temporary files in {}: {cause}", folder.display()),
                "set TMPDIR to a folder with room for three times the input",
            ),
            Thread(_) => Self::with_help(error.to_string(), "pass a lower --threads"),
            _ => Self::new(error.to_string()),
        }
    }
}
