//! Reads the inputs as `run` does, as often as a question needs.

use std::sync::Arc;

use epzilla_engine::trace::{Replay, Subject, Trace, Watch};
use epzilla_model::{Alert, Origin};
use epzilla_pipeline::{AnnotatedChunk, InputInfo, read_log};

use crate::console;
use crate::error::{Error, Result};
use crate::input::{InputArgument, RunOptions};

pub struct Passes<'a> {
    pub subject: &'a Subject<'a>,
    options: &'a RunOptions,
    pub inputs: Vec<Arc<InputInfo>>,
}

impl<'a> Passes<'a> {
    pub fn new(subject: &'a Subject<'a>, options: &'a RunOptions) -> Result<Self> {
        let is_pipe =
            |input: &InputArgument| input.path().is_none_or(|path| path.exists() && !path.is_file() && !path.is_dir());
        if options.inputs.iter().any(is_pipe) {
            let message = "why reads its inputs several times, so it cannot read standard input or a pipe";
            return Err(Error::with_help(message, "save the events to a file, and pass that"));
        }
        let inputs = options.open(subject.program)?.0.infos().to_vec();
        for stream in subject.streams() {
            if inputs.is_empty() {
                return Err(Error::new(format!("there is nothing to read; add --input {stream}=FILE")));
            }
            if !inputs.iter().any(|input| input.schema.name == *stream) {
                console::warn(format_args!("the stream {stream} is read but has no input; add --input {stream}=FILE"));
            }
        }
        Ok(Self { subject, options, inputs })
    }

    pub fn read(&self, mut visit: impl FnMut(&AnnotatedChunk)) -> Result<()> {
        let program = self.subject.program;
        Ok(read_log(program, self.options.open(program)?.0, &self.options.pipeline(), &mut visit)?)
    }

    /// Runs the trigger, and shows each of its alerts to `seen`.
    pub fn replay(&self, watch: Watch, mut seen: impl FnMut(&Alert)) -> Result<Trace<'a>> {
        let mut replay = Replay::new(self.subject, &self.options.pipeline().limits(), watch);
        self.read(|annotated| {
            let text = |position| annotated.event(position).map(|(_, text)| text.into_owned()).unwrap_or_default();
            replay.apply(&annotated.chunk, text, &mut seen);
        })?;
        Ok(replay.finish())
    }

    pub fn place(&self, origin: Origin) -> String {
        self.inputs[origin.input as usize].place(origin.line)
    }
}
