//! From a feed's blocks to batches as the dispatchers take them.

use std::sync::Arc;
use std::thread;

use epzilla_catalog::Input;
use epzilla_client::internal::Parcel;
use epzilla_formats::Malformed;
use epzilla_model::{Batch, Late, Schema, Sequencer};
use epzilla_pipeline::{Events, Feed, InputReport, Next};
use epzilla_protocol::ingest::{self, Payload};
use tokio::sync::mpsc::{Receiver, channel};

use crate::error::{Error, Result};

const PARCELS_AHEAD: usize = 4;
const FILES_NAMED: usize = 3;

#[expect(clippy::large_enum_variant, reason = "all but the last are parcels")]
pub enum Packed {
    Parcel(Parcel, Contents),
    End(Vec<InputReport>),
}

/// What is kept of a batch until it is answered, so that its rejects can be shown as they stand in the file.
pub struct Contents {
    pub events: Events,
    pub malformed: Vec<Malformed>,
    /// The events that these files alone make late, by row. They tell which event had moved the clock.
    pub late: Vec<Late>,
}

pub struct Packer {
    input: Input,
    pub schema: Arc<Schema>,
    files: Vec<String>,
    sequencer: Sequencer,
}

impl Packer {
    pub fn new(input: Input, schema: Arc<Schema>, feed: &Feed) -> Self {
        let files = feed.inputs.iter().map(|input| input.label.clone()).collect();
        Self { input, schema, files, sequencer: Sequencer::default() }
    }

    /// Reads and packs on a thread of its own, which ends when the receiver is dropped and the input moves.
    pub fn start(mut self, mut feed: Feed) -> Result<Receiver<Result<Packed>>> {
        let (sender, receiver) = channel(PARCELS_AHEAD);
        let work = move || {
            loop {
                let packed = self.next(&mut feed);
                let is_last = !matches!(packed, Ok(Packed::Parcel(..)));
                if sender.blocking_send(packed).is_err() || is_last {
                    return;
                }
            }
        };
        thread::Builder::new()
            .name("input".into())
            .spawn(work)
            .map_err(|cause| Error::cannot("start a thread", cause))?;
        Ok(receiver)
    }

    pub fn parcel(&self, batch: &Batch, malformed: &[Malformed]) -> Parcel {
        let report = |Malformed { origin, message, record, .. }: &Malformed| ingest::Malformed {
            line: origin.line,
            message: message.clone(),
            record: record.clone(),
        };
        let payload = Payload::decoded(&self.input, batch, malformed.iter().map(report).collect());
        Parcel { target: self.input.name.clone(), source: self.source(batch, malformed), replace: false, payload }
    }

    fn next(&mut self, feed: &mut Feed) -> Result<Packed> {
        loop {
            match feed.next_block()? {
                Next::End(reports) => return Ok(Packed::End(reports)),
                Next::Block(events, malformed) if events.batch.is_empty() && malformed.is_empty() => {}
                Next::Block(events, malformed) => {
                    let mut late = Vec::new();
                    self.sequencer.events(&self.schema, &events.batch, 0..events.batch.len(), &mut late);
                    self.sequencer.take();
                    let parcel = self.parcel(&events.batch, &malformed);
                    return Ok(Packed::Parcel(parcel, Contents { events, malformed, late }));
                }
            }
        }
    }

    /// What the system's own rejects give as the file. A batch has one such name, also if files interleave in it.
    fn source(&self, batch: &Batch, malformed: &[Malformed]) -> String {
        let mut is_used = vec![false; self.files.len()];
        let origins = batch.origins.iter().chain(malformed.iter().map(|record| &record.origin));
        origins.for_each(|origin| is_used[origin.input as usize] = true);
        let mut files = self.files.iter().zip(is_used).filter(|(_, is_used)| *is_used).map(|(file, _)| file.as_str());
        let mut named: Vec<_> = files.by_ref().take(FILES_NAMED).collect();
        named.extend(files.next().map(|_| "others"));
        named.join(" or ")
    }
}
