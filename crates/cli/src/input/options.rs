//! The options that say what `run` and `why` read, and how.

use epzilla_pipeline::{AtEnd, Inputs, Options};
use epzilla_sql::Program;

use super::InputArgument;
use crate::error::Result;
use crate::report::Gauge;

#[derive(clap::Args)]
pub struct RunOptions {
    /// Read a stream or table from a file, which may be compressed, or from standard input if FILE is -. May be repeated
    #[arg(short, long = "input", value_name = "NAME=FILE")]
    pub inputs: Vec<InputArgument>,

    /// First order each stream by time, so that no event is late
    #[arg(long)]
    sort: bool,

    /// What the end of the input means
    #[arg(long, value_enum, value_name = "ACTION", default_value = "close", ignore_case = true)]
    at_end: EndAction,

    /// Threads that share the work; the output is the same for any number [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=Options::MAX_THREADS as i64))]
    threads: Option<u16>,

    /// The most rows that one operator keeps for one of the 256 key slots; a row beyond that is rejected
    #[arg(long, value_name = "N", default_value_t = epzilla_engine::Limits::default().state_rows)]
    max_state_rows: usize,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum EndAction {
    /// Time ends: windows close and deadlines fire
    Close,
    /// Time stands still, as on a live stream that has gone quiet
    Hold,
}

impl RunOptions {
    pub fn pipeline(&self) -> Options {
        let threads = self.threads.map_or_else(|| Options::default().threads, usize::from);
        Options { threads, max_state_rows: self.max_state_rows }
    }

    pub fn open(&self, program: &Program) -> Result<(Inputs, Gauge)> {
        let schemas = self
            .inputs
            .iter()
            .map(|it| super::schema_named(program, &it.name, "--input"))
            .collect::<Result<Vec<_>>>()?;
        let (mut inputs, gauge) = super::open(&schemas, &self.inputs, true)?;
        inputs.sort = self.sort;
        inputs.at_end = match self.at_end {
            EndAction::Close => AtEnd::Close,
            EndAction::Hold => AtEnd::Hold,
        };
        Ok((inputs, gauge))
    }
}
