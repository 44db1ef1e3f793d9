//! From a client to any dispatcher: events, table rows and watermarks.

use bytes::Bytes;
use epzilla_model::{Batch, Digest, Name, Reason, Time, codec};
use serde::{Deserialize, Serialize};

use super::connectors::Bookmark;
use epzilla_catalog::Input;
use epzilla_common::ProducerId;

/// The most batches that a producer may have without an answer.
pub const WINDOW: usize = 8;
/// The most bytes in one batch. A table is replaced by a single batch.
pub const MAX_BATCH_BYTES: usize = 64 << 20;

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
    pub bookmark: Option<Bookmark>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Payload {
    /// One object a line, whatever format the stream declares. Rejects count lines from `first_line`.
    JsonLines { text: Bytes, first_line: u64 },
    /// An encoded `Batch`, read against the text of the `Input` that had this `created` and `version`, with `columns`.
    Decoded { created: u64, version: Digest, columns: Vec<Name>, batch: Bytes, malformed: Vec<Malformed> },
}

impl Payload {
    pub fn decoded(input: &Input, batch: &Batch, malformed: Vec<Malformed>) -> Self {
        let (created, version, batch) = (input.created, input.version, codec::encode(batch).into());
        let columns = input.columns.iter().map(|(name, _)| name.clone()).collect();
        Self::Decoded { created, version, columns, batch, malformed }
    }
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
    },
    /// None of it went through, for example because there is no such stream.
    Refused(String),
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
