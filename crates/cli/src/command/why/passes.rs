//! Reads the inputs as `run` does, as often as a question needs.

use std::sync::Arc;

use epzilla_engine::trace::{Replay, Subject, Trace, Watch};
use epzilla_model::{Alert, Origin};

use crate::console;
use crate::error::{Error, Result};
use crate::pipeline::{self, InputArgument, Inputs, Options, SourceInfo, Stretch};

pub struct Passes<'a> {
    pub subject: &'a Subject<'a>,
    options: &'a Options,
    pub sources: Arc<[SourceInfo]>,
}

impl<'a> Passes<'a> {
    pub fn new(subject: &'a Subject<'a>, options: &'a Options) -> Result<Self> {
        let is_pipe =
            |input: &InputArgument| input.path().is_none_or(|path| path.exists() && !path.is_file() && !path.is_dir());
        if options.inputs.iter().any(is_pipe) {
            let message = "why reads its inputs several times, so it cannot read standard input or a pipe";
            return Err(Error::with_help(message, "save the events to a file, and pass that"));
        }
        let sources = Inputs::open(subject.program, &options.inputs)?.sources();
        for stream in subject.streams() {
            if sources.is_empty() {
                return Err(Error::new(format!("there is nothing to read; add --input {stream}=FILE")));
            }
            if !sources.iter().any(|source| source.schema.name == *stream) {
                console::warn(format_args!("the stream {stream} is read but has no input; add --input {stream}=FILE"));
            }
        }
        Ok(Self { subject, options, sources })
    }

    pub fn read(&self, visit: impl FnMut(&Stretch)) -> Result<()> {
        let program = self.subject.program;
        pipeline::read(program, Inputs::open(program, &self.options.inputs)?, self.options, visit)
    }

    /// Runs the trigger, and shows each of its alerts to `seen`.
    pub fn replay(&self, watch: Watch, mut seen: impl FnMut(&Alert)) -> Result<Trace<'a>> {
        let mut replay = Replay::new(self.subject, &self.options.limits(), watch);
        self.read(|stretch| {
            let text = |position| stretch.event(position).map(|(_, text)| text.into_owned()).unwrap_or_default();
            replay.apply(&stretch.chunk, text, &mut seen);
        })?;
        Ok(replay.finish())
    }

    pub fn place(&self, origin: Origin) -> String {
        self.sources[origin.input as usize].place(origin.line)
    }
}
