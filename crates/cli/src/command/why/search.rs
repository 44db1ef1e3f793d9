//! Finds the records with a key that are nearest to a time, without running any trigger.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use epzilla_engine::trace::{events, record};
use epzilla_model::{Digest, Origin, Position, Time};
use epzilla_pipeline::EarlyReject;

use super::key::Keys;
use super::passes::Passes;
use crate::error::Result;

const MOST_RECORDS: usize = 20;

pub struct Found {
    pub origin: Origin,
    /// For a malformed record, that of the event before it in its file. `None` if there is no telling.
    pub time: Option<Time>,
    pub content: Content,
}

pub enum Content {
    Event { lineage: Digest },
    Malformed { text: String, message: String },
}

/// Those within the span, and the nearest outside it.
#[derive(Default)]
pub struct Records {
    /// By distance, then the later first.
    nearest: BTreeMap<(u64, Reverse<u64>), Found>,
    pub count: u64,
    pub outside: Option<(u64, Found)>,
}

/// A time, and how far from it a record may be.
pub type Around = Option<(Time, u64)>;

impl Records {
    pub fn search(passes: &Passes, keys: &Keys, around: Around) -> Result<Self> {
        let (mut records, streams) = (Self::default(), passes.subject.streams());
        let mut last_times = vec![None; passes.inputs.len()];
        passes.read(|annotated| {
            let mut events = events(&annotated.chunk, passes.subject.program).peekable();
            let malformed = annotated.rejects.iter().filter_map(|reject| match reject {
                // One that is evaluated all the same is found as the event that it is.
                EarlyReject::Malformed(position, malformed) if !malformed.is_evaluated => {
                    Some((*position, Some(malformed)))
                }
                EarlyReject::Malformed(..) | EarlyReject::Late(_) => None,
            });
            for (before, malformed) in malformed.chain([(Position(u64::MAX), None)]) {
                while let Some(event) = events.next_if(|event| event.position < before) {
                    let (origin, time) = (event.batch.origins[event.row], event.time);
                    last_times[origin.input as usize] = time;
                    if streams.contains(event.stream) && keys.match_event(&event) {
                        records.add(Found { origin, time, content: Content::Event { lineage: event.lineage } }, around);
                    }
                }
                let Some(malformed) = malformed else { continue };
                let (origin, input) = (malformed.origin, malformed.origin.input as usize);
                let stream = &passes.inputs[input].schema.name;
                if streams.contains(stream) && keys.match_text(stream, &malformed.record) {
                    let content =
                        Content::Malformed { text: record(&malformed.record), message: malformed.message.clone() };
                    records.add(Found { origin, time: last_times[input], content }, around);
                }
            }
        })?;
        Ok(records)
    }

    /// A malformed record has no sure time, so it counts as within any span.
    fn add(&mut self, found: Found, around: Around) {
        let distance = around.zip(found.time).map_or(0, |((at, _), time)| at.0.abs_diff(time.0));
        if matches!(found.content, Content::Event { .. }) && around.is_some_and(|(_, span)| distance > span) {
            if self.outside.as_ref().is_none_or(|(least, _)| distance < *least) {
                self.outside = Some((distance, found));
            }
            return;
        }
        self.count += 1;
        self.nearest.insert((distance, Reverse(self.count)), found);
        if self.nearest.len() > MOST_RECORDS {
            self.nearest.pop_last();
        }
    }

    /// The nearest within the span, in the order of the log.
    pub fn shown(&self) -> Vec<&Found> {
        let mut shown: Vec<_> = self.nearest.iter().collect();
        shown.sort_by_key(|((_, number), _)| number.0);
        shown.into_iter().map(|(_, found)| found).collect()
    }
}
