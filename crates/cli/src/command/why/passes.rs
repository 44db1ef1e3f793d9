//! Reads the inputs as `run` does, as often as a question needs.

use std::sync::Arc;

use epzilla_engine::Limits;
use epzilla_engine::trace::question::{Log, Mistake, Passage, Unreadable};
use epzilla_formats::Malformed;
use epzilla_model::Origin;
use epzilla_pipeline::{AnnotatedChunk, EarlyReject, InputInfo, Inputs, Options, read_log};
use epzilla_sql::Program;

use crate::error::{Error, Result};

pub struct Passes<'a> {
    program: &'a Program,
    open: &'a dyn Fn() -> Result<Inputs>,
    options: &'a Options,
    inputs: Vec<Arc<InputInfo>>,
}

impl<'a> Passes<'a> {
    pub fn new(program: &'a Program, open: &'a dyn Fn() -> Result<Inputs>, options: &'a Options) -> Result<Self> {
        Ok(Self { program, open, options, inputs: open()?.infos().to_vec() })
    }
}

impl Log for Passes<'_> {
    type Error = Error;

    fn read(&self, visit: &mut dyn FnMut(Passage)) -> Result<()> {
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
        Ok(read_log(self.program, (self.open)()?, self.options, &mut show)?)
    }

    fn place(&self, origin: Origin) -> String {
        self.inputs[origin.input as usize].place(origin.line)
    }

    fn limits(&self) -> Limits {
        self.options.limits()
    }
}

impl From<Mistake> for Error {
    fn from(Mistake { message, help }: Mistake) -> Self {
        Self::Failed { message, help }
    }
}
