//! Why a call stops before its end. A bad record is never such a reason: it is a reject.

use std::io;
use std::path::PathBuf;

use epzilla_formats::ReadError;
use epzilla_model::Name;

pub type Result<T> = std::result::Result<T, Error>;

/// A failure of the caller's own code, which is handed back as it is.
pub type Cause = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Nothing has changed, and the pipeline can go on.
    #[error("the rules have no {expected} called {name}")]
    Unknown { expected: &'static str, name: Name },
    #[error("the columns of a batch for {0} differ in length")]
    Ragged(Name),
    #[error("cannot read {input}: {cause}")]
    Read { input: String, cause: ReadError },
    #[error("cannot keep the temporary files of the sort in {}: {cause}", folder.display())]
    Sort { folder: PathBuf, cause: io::Error },
    #[error("cannot start a thread: {0}")]
    Thread(io::Error),
    #[error("cannot restore the saved state: {0}")]
    Restore(String),
    /// From a sink, or from a series of batches.
    #[error("{0}")]
    Caller(Cause),
    #[error("the reading was cancelled")]
    Cancelled,
    #[error("an earlier call was broken off, so this pipeline cannot go on; make a new one, or restore a saved one")]
    BrokenOff,
}
