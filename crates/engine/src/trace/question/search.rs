//! Finds the records with a key that are nearest to a time, without running any trigger.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use epzilla_model::{Digest, Origin, Time};

use super::{Inquiry, Keys, Log, Passage};
use crate::trace::{events, record};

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
    pub fn search<L: Log>(inquiry: &Inquiry<L>, keys: &Keys, around: Around) -> Result<Self, L::Error> {
        let (mut records, streams, mut last_times) = (Self::default(), inquiry.subject.streams(), BTreeMap::new());
        inquiry.log.read(&mut |passage| {
            let Passage::Chunk { chunk, unreadable, .. } = passage else { return };
            let mut events = events(chunk, inquiry.subject.program).peekable();
            for malformed in unreadable.iter().map(Some).chain([None]) {
                while let Some(event) = events.next_if(|event| malformed.is_none_or(|it| event.position < it.before)) {
                    let (origin, time) = (event.batch.origins[event.row], event.time);
                    last_times.insert(origin.input, time);
                    if streams.contains(event.stream) && keys.match_event(&event) {
                        records.add(Found { origin, time, content: Content::Event { lineage: event.lineage } }, around);
                    }
                }
                if let Some(it) =
                    malformed.filter(|it| streams.contains(it.stream) && keys.match_text(it.stream, it.record))
                {
                    let content = Content::Malformed { text: record(it.record), message: it.message.into() };
                    let time = last_times.get(&it.origin.input).copied().flatten();
                    records.add(Found { origin: it.origin, time, content }, around);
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
