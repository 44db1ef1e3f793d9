//! From a node or an accumulator to any dispatcher: the applied log, with the state machine's decisions.

use std::sync::Arc;

use bytes::Bytes;
use epzilla_model::{Batch, Chunk, Clock, Digest, Entry, Name, Position, SchemaKind, TableChange, Terms, Time, codec};
use serde::{Deserialize, Serialize};

use super::excerpt::{Excerpt, Selection};
use super::output::Record;
use epzilla_catalog::{Barrier, Correction, Delivered, Run, Write};
use epzilla_common::{LogIndex, RunId};

/// A long poll. `Gone` says to start again from the latest checkpoint, if another dispatcher says so too.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "next-release", serde(tag = "added"))]
pub struct ReadLog {
    pub from: LogIndex,
    pub wanted: Wanted,
    /// Of a shard that has only some key slots.
    pub selection: Option<Selection>,
    /// Whether all of the retained log will do, and not only that since the last two checkpoints.
    pub reaches_back: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Wanted {
    /// For a shard: every change, and the rows of these streams and tables. Other streams' events come as ticks.
    Streams(Vec<Name>),
    /// Every change, and only those of these streams' batches that have late events to evaluate.
    Late(Vec<Name>),
    /// For an accumulator: `Rejects`, `Delayed`, and each `Change` with only its writes to `Table::Shard`.
    Rejects,
}

/// For `Wanted::Streams` it ends after the first change, since the reader may then want other streams.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "next-release", serde(tag = "added"))]
pub struct LogPage {
    /// Entries that mean nothing to the reader are left out.
    pub steps: Vec<Step>,
    pub next: LogIndex,
    /// The first position of entry `next`.
    pub frontier: Position,
    /// Entry `next` does not fit a page, and must be read with [`ReadLargeStep`]. There are then no steps.
    pub is_before_large: bool,
}

/// A long poll for a piece of an encoded [`LogPage`], which has the one step of this entry. `None` until that is ready.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReadLargeStep {
    pub index: LogIndex,
    pub offset: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepPiece {
    /// Of the whole. Dispatchers of two releases may encode a step differently.
    pub digest: Digest,
    pub bytes: Bytes,
    pub is_last: bool,
}

/// One applied entry. It has the positions `first..end`, and at least one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub index: LogIndex,
    pub first: Position,
    pub end: Position,
    pub arrival: Time,
    pub action: Action,
    /// After the action, every shard saves its state.
    pub barrier: Option<Barrier>,
    /// Of a batch that was sent as history: its latest time. Every shard gets such a step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backfill: Option<Time>,
    /// Of a batch with late events that are to be evaluated: those from this time on are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub late_from: Option<Time>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    /// `first` is the position of the batch's rejects, and each admitted event has one after it.
    Events(Events),
    /// The same, for a reader with a `Selection`.
    Excerpt(Excerpt),
    /// Watermarks, one at each of the step's last positions. A step that is only a barrier has none.
    Ticks(Vec<(Name, Time)>),
    /// Two positions: at `first` are the rejects and the removal of all rows or of some keys; then the upsert.
    Rows { table: Name, replace: bool, removed: Option<Bytes>, batch: Bytes },
    /// The writes are at `first`, and each table change has one position after it.
    Change(Arc<Change>),
    /// A batch's malformed, late and future events, by line, all at `first`.
    Rejects(#[serde(with = "epzilla_alerts::page")] Vec<Record>),
    /// What a background run has delivered, in its own order, all at `first`.
    Delayed {
        run: RunId,
        #[serde(with = "epzilla_alerts::page")]
        records: Vec<Record>,
    },
    /// These runs end at `first`, and their members' shards go on with them. Each later position of the step stands for
    /// one from `Rejoining::first_undelivered` on.
    Rejoin(Arc<[Rejoining]>),
    /// One position, at which state gets these late events, and the alerts are given that they add or disprove.
    Correct(Arc<Correction>),
}

impl Action {
    /// Whether a shard may have other definitions afterwards, and so want other streams.
    pub fn is_change(&self) -> bool {
        matches!(self, Self::Change(_) | Self::Rejoin(_))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rejoining {
    pub run: Run,
    pub delivered: Delivered,
}

impl Rejoining {
    pub fn first_undelivered(all: &[Self]) -> Position {
        all.iter().map(|it| it.delivered.mark.position).min().unwrap_or_default()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Events {
    pub stream: Name,
    pub source: String,
    /// An encoded `Batch` with the stream's present columns.
    pub batch: Bytes,
    /// What becomes of each event follows from these four.
    pub kind: SchemaKind,
    pub clock: Clock,
    pub arrival: Time,
    #[serde(default)]
    pub terms: Terms,
}

/// What an apply, a change to the shards or a quarantine did.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Change {
    /// Those to `Table::COMPUTED`.
    pub writes: Vec<Write>,
    pub table_changes: Vec<TableStatement>,
    /// Every stream's clock before the writes.
    pub clocks: Vec<(Name, Clock)>,
    /// In an entry of release 0.1.0, a definition that ends is first run to the end of the events that it has received.
    pub runs_out: bool,
}

/// One `INSERT` or `DELETE` of an apply. It is stored in the log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableStatement {
    pub table: Name,
    pub text: String,
    /// What the nodes run. Release 0.1.0 logged only the text.
    pub edit: Option<TableEdit>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TableEdit {
    /// An encoded `Batch` with the table's columns.
    Upsert {
        batch: Bytes,
    },
    /// The code of a `Formula` over a row.
    Delete {
        condition: Bytes,
    },
    /// As those of `TableChange`.
    Retract,
    Declare {
        batch: Bytes,
        is_repeated: Vec<bool>,
    },
}

/// Asks for a batch that has backfilled or late events, and for what it names as its file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReadBackfill {
    pub index: LogIndex,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BackfillBatch {
    pub source: String,
    pub batch: Bytes,
}

/// What an `Action::Rows` does once a `replace` has emptied the table.
pub fn row_changes(removed: Option<&Bytes>, batch: &Bytes) -> Result<Vec<TableChange>, codec::Error> {
    let removal = removed.map(|keys| codec::decode(keys).map(|keys| TableChange::Remove(Arc::new(keys))));
    removal.into_iter().chain([codec::decode(batch).map(|rows| TableChange::Upsert(Arc::new(rows)))]).collect()
}

impl Events {
    /// The admitted events of a step that starts at `first`.
    pub fn chunk(&self, first: Position) -> Result<Chunk, codec::Error> {
        let batch = Arc::new(codec::decode::<Batch>(&self.batch)?);
        let admitted = { self.clock }.admit(&self.kind, &batch, self.arrival, self.terms);
        let entry = |(rows, is_ahead): (std::ops::Range<usize>, bool)| Entry::Events {
            stream: self.stream.clone(),
            batch: batch.clone(),
            ordinal: self.clock.events + rows.start as u64,
            rows,
            is_ahead,
        };
        let entries = admitted.runs.into_iter().map(entry).collect();
        Ok(Chunk { first: first.plus(1), entries, watermarks: admitted.watermarks })
    }
}
