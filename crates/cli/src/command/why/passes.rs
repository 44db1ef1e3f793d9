//! Reads the inputs as `run` does, as often as a question needs.

use std::sync::Arc;

use epzilla_engine::Limits;
use epzilla_engine::trace::Subject;
use epzilla_engine::trace::question::{Log, Mistake, Passage, Unreadable};
use epzilla_formats::Malformed;
use epzilla_model::Origin;
use epzilla_pipeline::{AnnotatedChunk, EarlyReject, InputInfo, read_log};

use crate::console;
use crate::error::{Error, Result};
use crate::input::{InputArgument, RunOptions};

pub struct Passes<'a> {
    subject: &'a Subject<'a>,
    options: &'a RunOptions,
    inputs: Vec<Arc<InputInfo>>,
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
}

impl Log for Passes<'_> {
    type Error = Error;

    fn read(&self, visit: &mut dyn FnMut(Passage)) -> Result<()> {
        let program = self.subject.program;
        let mut show = |annotated: &AnnotatedChunk| {
            let text = |position| annotated.event(position).map(|(_, text)| text.into_owned()).unwrap_or_default();
            let unreadable = annotated.rejects.iter().filter_map(|reject| match reject {
                // One that is evaluated all the same is found as the event that it is.
                EarlyReject::Malformed(before, Malformed { origin, record, message, is_evaluated: false, .. }) => {
                    let stream = &self.inputs[origin.input as usize].schema.name;
                    Some(Unreadable { before: *before, stream, origin: *origin, record, message })
                }
                EarlyReject::Malformed(..) | EarlyReject::Late(_) => None,
            });
            visit(Passage::Chunk {
                chunk: &annotated.chunk,
                text: &text,
                unreadable: unreadable.collect(),
                excuse: None,
            });
        };
        Ok(read_log(program, self.options.open(program)?.0, &self.options.pipeline(), &mut show)?)
    }

    fn place(&self, origin: Origin) -> String {
        self.inputs[origin.input as usize].place(origin.line)
    }

    fn limits(&self) -> Limits {
        self.options.pipeline().limits()
    }
}

impl From<Mistake> for Error {
    fn from(Mistake { message, help }: Mistake) -> Self {
        Self::Failed { message, help }
    }
}
