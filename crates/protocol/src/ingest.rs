//! From a client to any dispatcher: events, table rows and watermarks.

use bytes::Bytes;
use epzilla_model::{Batch, Digest, Name, Reason, Schema, Time, codec};
use serde::{Deserialize, Serialize};

use super::connectors::Bookmark;
use epzilla_catalog::Input;
use epzilla_common::ProducerId;

/// The most batches that a producer may have without an answer.
pub const WINDOW: usize = 8;
/// The most bytes in one batch. A table is replaced by a single batch.
pub const MAX_BATCH_BYTES: usize = 64 << 20;

/// The most requests that one batch gathers.
pub const MOST_PARTS: usize = 256;

/// The number of a batch that is the only one with its producer's id.
pub const ALONE: u64 = u64::MAX;

/// A batch takes effect once, after all earlier ones of its producer, however often and wherever it is sent.
///
/// A refusal leaves its number unused or in doubt, so the same batch must be sent again. `Conflict` says that an
/// earlier batch is missing. `Gone` says that the producer has been forgotten, after a long silence.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "next-release", serde(tag = "added"))]
pub struct Submit {
    pub producer: ProducerId,
    /// Counted from 0, or `ALONE`.
    pub sequence: u64,
    /// A stream or a table.
    pub target: Name,
    /// What rejects name as their file.
    pub source: String,
    /// Empties the table first, in the same step.
    pub replace: bool,
    /// The events are history: none is late, and they give no alerts up to the latest of them.
    pub backfill: bool,
    pub payload: Payload,
    /// Records with the keys of a table's rows, which are deleted before the payload's are added.
    pub removals: Option<Payload>,
    pub bookmark: Option<Bookmark>,
    /// How far the followed files have been sent with this batch.
    pub places: Vec<PlaceChange>,
    /// If it gathers several requests: how many rows each has. It is refused if its target has changed since it was read.
    #[serde(default)]
    pub parts: Vec<usize>,
}

impl Submit {
    /// It has no producer yet.
    pub fn new(target: Name, source: &str, payload: Payload) -> Self {
        Self {
            producer: ProducerId(0),
            sequence: ALONE,
            target,
            source: source.into(),
            replace: false,
            backfill: false,
            payload,
            removals: None,
            bookmark: None,
            places: Vec::new(),
            parts: Vec::new(),
        }
    }

    /// Its records name rows to delete.
    #[must_use]
    pub fn deleting(self) -> Self {
        let nothing = Payload::JsonLines { text: Bytes::new(), first_line: 1 };
        Self { payload: nothing, removals: Some(self.payload), ..self }
    }

    pub fn bytes(&self) -> usize {
        self.payload.bytes() + self.removals.as_ref().map_or(0, Payload::bytes)
    }
}

/// The batch is refused unless the place with that id is the one that it follows. Only the sender can read a place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlaceChange {
    pub id: Digest,
    /// Of its bytes. `None` if there was none.
    pub follows: Option<Digest>,
    /// `None` forgets it.
    pub place: Option<Bytes>,
}

/// What such a batch is refused with.
pub const STALE_PLACE: &str = "another `send --follow` has sent from this file meanwhile";

/// Of a stream or table, by id. It sees every batch that has been acknowledged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GetPlaces {
    pub target: Name,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Payload {
    /// One object a line, whatever format the stream declares. Rejects count lines from `first_line`.
    JsonLines { text: Bytes, first_line: u64 },
    /// An encoded `Batch`, read against the text of the `Input` that had this `created` and `version`, with `columns`.
    Decoded {
        created: u64,
        version: Digest,
        columns: Vec<Name>,
        batch: Bytes,
        malformed: Vec<Malformed>,
        /// The text of its first and last row, if those were JSON. Fields that no column reads are looked for there.
        samples: Vec<String>,
    },
}

impl Payload {
    /// `schema` is that of `input`, or that of its keys.
    pub fn decoded(input: &Input, schema: &Schema, batch: &Batch, malformed: Vec<Malformed>) -> Self {
        let (created, version, batch) = (input.created, input.version, codec::encode(batch).into());
        let columns = schema.columns.iter().map(|column| column.name.clone()).collect();
        Self::Decoded { created, version, columns, batch, malformed, samples: Vec::new() }
    }

    /// Takes the text of the first and the last row.
    #[must_use]
    pub fn sampled(mut self, rows: [&str; 2]) -> Self {
        if let Self::Decoded { samples, .. } = &mut self
            && rows.iter().all(|row| is_sample(row))
        {
            *samples = rows.map(Into::into).into();
        }
        self
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::JsonLines { text, .. } => text.len(),
            Self::Decoded { batch, malformed, .. } => {
                batch.len() + malformed.iter().map(|bad| bad.message.len() + bad.record.len()).sum::<usize>()
            }
        }
    }
}

pub fn is_sample(row: &str) -> bool {
    row.len() <= 16 << 10 && row.trim_start().starts_with('{')
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Malformed {
    pub line: u64,
    pub message: String,
    pub record: String,
}

/// Either way the batch's number is used, durably.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Submitted {
    /// `accepted` leaves out every reject, and `late` counts some of it. `is_narrow` says that the target has gained columns since it was decoded.
    Taken {
        accepted: u64,
        #[serde(default)]
        late: u64,
        rejects: Vec<Rejected>,
        is_narrow: bool,
        /// About columns that triggers read, and that have stopped arriving.
        warnings: Vec<String>,
        /// One for each of the request's, unless all events were on time.
        #[serde(default)]
        parts: Vec<Part>,
    },
    /// None of it went through, for example because there is no such stream.
    Refused(String),
}

/// As in `Submitted::Taken`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub accepted: u64,
    pub late: u64,
    pub rejects: Vec<Rejected>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rejected {
    pub line: u64,
    pub reason: Reason,
    pub message: String,
    /// A JSON string with its text, or a JSON object with its values.
    pub record: String,
}

/// Has the definitions' state built anew with the history that has been sent. The answer has a warning for each that
/// must do without. The leader does it unasked some seconds later.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FinishBackfill {}

/// Sees every apply that has returned.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Describe {
    pub name: Name,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Advance {
    /// `None` for all streams with a watermark.
    pub stream: Option<Name>,
    pub watermark: Time,
    /// Allows a time after now.
    pub force: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Advanced {
    pub stream: Name,
    pub before: Time,
    pub after: Time,
}

/// Asks for a position that is after everything acknowledged so far. It needs a majority.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GetPosition {}
