//! Makes the log: the one order of events, table changes and watermark steps, with the rejects that it already shows.

mod chunk;
mod interleave;
mod pipes;

pub use chunk::{AnnotatedChunk, EarlyReject, LogWriter};
use epzilla_sql::Program;
pub use interleave::Interleaver;

use crate::{Inputs, Options, Result};

/// Gives `visit` the log that a new pipeline would apply if it read these inputs, a chunk at a time.
pub fn read_log(
    program: &Program,
    inputs: Inputs,
    options: &Options,
    visit: &mut dyn FnMut(&AnnotatedChunk),
) -> Result<()> {
    let mut log = LogWriter::opening(program);
    let mut interleaver = Interleaver::new(program, inputs, 0, &options.pool()?, &mut log)?;
    while let Some(annotated) = interleaver.next()? {
        visit(&annotated);
    }
    Ok(())
}
