//! From a feed's blocks to batches as the dispatchers take them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::thread;

use epzilla_catalog::Input;
use epzilla_formats::Malformed;
use epzilla_model::codec::tagged;
use epzilla_model::{Batch, Digest, Late, Schema, Sequencer};
use epzilla_pipeline::{Events, Feed, Follower, InputInfo, InputReport, Next, Portion};
use epzilla_protocol::ingest::{self, Payload, PlaceChange, Submit};
use tokio::sync::mpsc::{Receiver, channel};

use crate::error::{Error, Result};

const PARCELS_AHEAD: usize = 4;
const FILES_NAMED: usize = 3;

#[expect(clippy::large_enum_variant, reason = "all but the last are parcels")]
pub enum Packed {
    Parcel(Submit, Contents),
    End(Vec<InputReport>),
}

/// What is kept of a batch until it is answered, so that its rejects can be shown as they stand in the file.
pub struct Contents {
    pub events: Events,
    pub malformed: Vec<Malformed>,
    /// The events that these files alone make late, by row. They tell which event had moved the clock.
    pub late: Vec<Late>,
    /// By `Origin::input`.
    pub inputs: Inputs,
    /// To be shown now.
    pub notes: Vec<String>,
}

pub type Inputs = Arc<[Arc<InputInfo>]>;

#[derive(Clone)]
pub struct Packer {
    pub input: Input,
    /// By which the files are read.
    pub schema: Arc<Schema>,
    pub deletes: bool,
}

impl Packer {
    pub fn read(self, mut feed: Feed) -> Result<Receiver<Result<Packed>>> {
        let (inputs, mut sequencer) = (Inputs::from(feed.inputs.clone()), Sequencer::default());
        start(move || {
            loop {
                match feed.next_block()? {
                    Next::End(reports) => return Ok(Packed::End(reports)),
                    Next::Block(events, malformed) if events.batch.is_empty() && malformed.is_empty() => {}
                    Next::Block(events, malformed) => {
                        let mut late = Vec::new();
                        sequencer.events(&self.schema, &events.batch, 0..events.batch.len(), &mut late);
                        sequencer.take();
                        let contents = Contents { events, malformed, late, inputs: inputs.clone(), notes: Vec::new() };
                        return Ok(Packed::Parcel(self.pack(&contents), contents));
                    }
                }
            }
        })
    }

    /// `stored` has the digest of each place that the system has.
    pub fn follow(
        self,
        mut follower: Follower,
        mut stored: BTreeMap<Digest, Digest>,
    ) -> Result<Receiver<Result<Packed>>> {
        start(move || {
            let Some(Portion { events, malformed, inputs, trails, notes }) = follower.next_portion()? else {
                return Ok(Packed::End(Vec::new()));
            };
            let change = |(id, trail): (Digest, Option<_>)| {
                let (place, follows) = (trail.map(|trail| tagged::encode(&trail)), stored.remove(&id));
                stored.extend(place.as_ref().map(|place| (id, Digest::of_bytes(place))));
                PlaceChange { id, follows, place: place.map(Into::into) }
            };
            let contents = Contents { events, malformed, late: Vec::new(), inputs: inputs.into(), notes };
            Ok(Packed::Parcel(
                Submit { places: trails.into_iter().map(change).collect(), ..self.pack(&contents) },
                contents,
            ))
        })
    }

    pub fn submit(&self, batch: &Batch, malformed: &[Malformed], inputs: &[Arc<InputInfo>]) -> Submit {
        let payload = Payload::decoded(&self.input, &self.schema, batch, malformed.iter().map(report).collect());
        Submit::new(self.input.name.clone(), &source(batch, malformed, inputs), payload)
    }

    fn pack(&self, Contents { events, malformed, inputs, .. }: &Contents) -> Submit {
        let mut submit = self.submit(&events.batch, malformed, inputs);
        if let Some(last) = events.batch.len().checked_sub(1) {
            submit.payload = submit.payload.sampled([&events.records.text(0), &events.records.text(last)]);
        }
        if self.deletes { submit.deleting() } else { submit }
    }
}

/// Reads and packs on a thread of its own, which ends when the receiver is dropped and the input moves.
fn start(mut next: impl FnMut() -> Result<Packed> + Send + 'static) -> Result<Receiver<Result<Packed>>> {
    let (sender, receiver) = channel(PARCELS_AHEAD);
    let work = move || {
        loop {
            let packed = next();
            let is_last = !matches!(packed, Ok(Packed::Parcel(..)));
            if sender.blocking_send(packed).is_err() || is_last {
                return;
            }
        }
    };
    thread::Builder::new().name("input".into()).spawn(work).map_err(|cause| Error::cannot("start a thread", cause))?;
    Ok(receiver)
}

fn report(Malformed { origin, message, record, .. }: &Malformed) -> ingest::Malformed {
    ingest::Malformed { line: origin.line, message: message.clone(), record: record.clone() }
}

/// What the system's own rejects give as the file. A batch has one such name, also if files interleave in it.
fn source(batch: &Batch, malformed: &[Malformed], inputs: &[Arc<InputInfo>]) -> String {
    let runs = batch.origins.chunk_by(|a, b| a.input == b.input).map(|run| run[0].input);
    let used = BTreeSet::from_iter(runs.chain(malformed.iter().map(|record| record.origin.input)));
    let mut files = used.into_iter().map(|input| inputs[input as usize].label.as_str());
    let mut named: Vec<_> = files.by_ref().take(FILES_NAMED).collect();
    named.extend(files.next().map(|_| "others"));
    named.join(" or ")
}
