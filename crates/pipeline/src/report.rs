//! Puts the shards' failures and the log's own rejects into one order, and hands them to a sink with the alerts.

use std::collections::BTreeSet;
use std::sync::Arc;

use epzilla_engine::Output;
use epzilla_model::{Failure, Name, Origin, Position};

use crate::{AnnotatedChunk, EarlyReject, Error, InputInfo, Record, Reject, Result, Sink};

pub struct Reporter<'a> {
    pub sink: &'a mut dyn Sink,
    /// By `Origin::input`.
    pub inputs: &'a [Arc<InputInfo>],
    pub views: &'a BTreeSet<Name>,
}

impl Reporter<'_> {
    /// Takes the next part of the chunk's output, from all shards.
    pub fn deliver(&mut self, annotated: &mut AnnotatedChunk, output: &Output) -> Result<()> {
        for failure in &output.failures {
            self.early_rejects_up_to(failure.position, annotated)?;
            self.failure(failure, annotated)?;
        }
        self.sink.alerts(&output.alerts).map_err(Error::Caller)
    }

    pub fn finish(&mut self, mut annotated: AnnotatedChunk) -> Result<()> {
        self.early_rejects_up_to(annotated.chunk.end(), &mut annotated)?;
        self.sink.flush().map_err(Error::Caller)
    }

    fn early_rejects_up_to(&mut self, position: Position, annotated: &mut AnnotatedChunk) -> Result<()> {
        while let Some(early) = annotated.rejects.pop_front_if(|early| early.order().0 <= position) {
            let reason = early.order().1;
            let (message, origin, text, late) = match early {
                EarlyReject::Malformed(_, bad) => (bad.message, bad.origin, bad.record, None),
                EarlyReject::Late(late) => {
                    let message = format!("its time {} is before the watermark {}", late.time, late.watermark);
                    let (origin, text) = annotated.event(late.position).expect("a late event is in its chunk");
                    (message, origin, text.into_owned(), Some(late))
                }
            };
            let (input, line, record) = (self.inputs[origin.input as usize].clone(), origin.line, Record::Text(text));
            let reject = Reject { reason, message, definition: None, input, line, record, late };
            self.sink.reject(reject).map_err(Error::Caller)?;
        }
        Ok(())
    }

    fn failure(&mut self, failure: &Failure, annotated: &AnnotatedChunk) -> Result<()> {
        let name = &failure.definition.name;
        let event = annotated.event(failure.position).filter(|_| failure.rank.arrival == failure.position);
        // A `DELETE` fails in the name of its table, and on no event.
        let table = match failure.origin == Origin::default() {
            true => self.inputs.iter().rfind(|input| input.schema.name == *name),
            false => None,
        };
        let kind = if self.views.contains(name) { "view" } else { "trigger" };
        let reject = Reject {
            reason: failure.reason,
            message: failure.message.clone(),
            definition: if table.is_some() { None } else { Some((kind, name.clone())) },
            input: table.unwrap_or(&self.inputs[failure.origin.input as usize]).clone(),
            line: failure.origin.line,
            record: event.map_or_else(|| Record::Row(failure.row.clone()), |(_, text)| Record::Text(text.into_owned())),
            late: None,
        };
        self.sink.reject(reject).map_err(Error::Caller)
    }
}
