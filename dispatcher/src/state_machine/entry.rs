//! What the log holds, and what the state machine answers. Both have tagged fields, and entries are stored.

use std::sync::Arc;

use bytes::Bytes;
use epzilla_catalog::{Act, Commit, Mark};
use epzilla_common::rpc::{Answer, Refusal};
use epzilla_common::{ProducerId, Revision, RunId, ShardId};
use epzilla_model::{Digest, Name, Time};
use epzilla_protocol::connectors::Bookmark;
use epzilla_protocol::ingest::{Advanced, PlaceChange, Rejected};
use epzilla_protocol::log::{BackfillBatch, TableStatement};
use epzilla_protocol::runs::Deliver;
use serde::{Deserialize, Serialize};

use super::coverage::{Lapse, Survey};
use super::rejects::Timing;

/// What the leader appends. A clone is cheap.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// The leader's time of day. The state machine never lets it decrease.
    pub arrival: Time,
    pub command: Command,
    /// For the audit trail.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub act: Option<Arc<Act>>,
    /// When an outage has ended, while producers may still be delivering what it has held up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resumed: Option<Time>,
    #[cfg(feature = "next-release")]
    pub added: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Command {
    Transact(Arc<Commit>),
    Barrier,
    Submit(Arc<Submission>),
    /// Raises the watermark of one stream, or of all that have one.
    Advance {
        stream: Option<Name>,
        watermark: Time,
    },
    Idle(Arc<[IdleTick]>),
    Apply(Arc<DefinitionChange>),
    Deliver(Arc<Deliver>),
    /// A barrier, at which these background runs save their state too.
    SaveRuns(Vec<RunId>),
    /// It is void if anything has changed that `guard` has read.
    Rejoin {
        guard: Arc<Commit>,
        runs: Vec<RunId>,
    },
    /// Sets these streams' late events so far aside for a correction.
    Collect(Vec<Name>),
    /// The handover of the correction with that number. It is void if anything has changed that `guard` has read.
    Correct {
        guard: Arc<Commit>,
        number: u64,
    },
}

/// A producer's batch.
#[derive(Debug, Serialize, Deserialize)]
pub struct Submission {
    pub producer: ProducerId,
    pub sequence: u64,
    /// A refusal only uses up the number.
    pub content: Result<Content, String>,
}

/// Events or table rows that a dispatcher has checked against one version of their `Input`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Content {
    pub target: Name,
    pub created: u64,
    pub version: Digest,
    pub source: String,
    pub replace: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub backfill: bool,
    /// False in a batch of release 0.1.0, whose late events are rejects and whose future ones get no position.
    #[serde(default)]
    pub takes_untimely: bool,
    /// An encoded `Batch` of `rows` rows.
    pub batch: Bytes,
    pub rows: u64,
    pub malformed: Vec<Rejected>,
    /// More than `malformed` has, if its last stands for many.
    pub malformed_count: u64,
    pub bookmark: Option<Bookmark>,
    /// An encoded `Batch` of so many primary keys, whose rows are deleted first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub removed: Option<(Bytes, u64)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub places: Vec<PlaceChange>,
    /// `None` for a table, for history, and in a batch of release 0.1.0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub survey: Option<Box<Survey>>,
}

/// Moves a silent stream's clock. It is void unless the stream is still as the leader saw it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IdleTick {
    pub stream: Name,
    pub created: u64,
    /// As `Stream::punctual`.
    pub events: u64,
    pub time: Time,
    /// If that is to be further than the clock takes it.
    #[serde(default)]
    pub watermark: Option<Time>,
}

/// A planned apply, or a change to the shards. If it moves state or tables, it is a barrier.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct DefinitionChange {
    pub commit: Commit,
    pub table_changes: Vec<TableStatement>,
    pub moves: Vec<(ShardId, ShardId)>,
    #[serde(default)]
    pub moves_tables: bool,
    /// False in an apply of release 0.1.0, which runs out what it ends.
    #[serde(default)]
    pub cuts_over: bool,
}

impl Entry {
    pub fn new(arrival: Time, command: Command) -> Self {
        Self {
            arrival,
            command,
            act: None,
            resumed: None,
            #[cfg(feature = "next-release")]
            added: Some(1),
        }
    }

    #[must_use]
    pub fn on_record(self, act: Option<Act>) -> Self {
        Self { act: act.map(Arc::new), ..self }
    }

    pub fn batch(&self) -> Option<BackfillBatch> {
        let Command::Submit(submission) = &self.command else { return None };
        submission.content.as_ref().ok().map(|it| BackfillBatch { source: it.source.clone(), batch: it.batch.clone() })
    }

    /// Roughly how much of the log it takes.
    pub fn bytes(&self) -> u64 {
        const FRAME_BYTES: usize = 64;
        const WRITE_BYTES: usize = 256;
        let content = match &self.command {
            Command::Submit(submission) => submission.bytes(),
            Command::Transact(commit) => commit.writes.len() * WRITE_BYTES,
            Command::Apply(change) => {
                let statements = change.table_changes.iter().map(|statement| statement.text.len());
                change.commit.writes.len() * WRITE_BYTES + statements.sum::<usize>()
            }
            Command::Deliver(delivery) => delivery.records.iter().map(|it| FRAME_BYTES + it.item.weight()).sum(),
            Command::Barrier | Command::SaveRuns(_) | Command::Rejoin { .. } => 0,
            Command::Advance { .. } | Command::Idle(_) | Command::Collect(_) | Command::Correct { .. } => 0,
        };
        (FRAME_BYTES + content) as u64
    }
}

impl Submission {
    pub fn bytes(&self) -> usize {
        self.content.as_ref().map_or(0, |content| {
            let malformed = content.malformed.iter().map(|reject| reject.message.len() + reject.record.len());
            content.batch.len() + content.removed.as_ref().map_or(0, |(keys, _)| keys.len()) + malformed.sum::<usize>()
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    #[default]
    Done,
    /// The entry changed nothing.
    Refused(Refusal),
    Committed(Revision),
    Advanced(Vec<Advanced>),
    /// The batch's number is used, by this entry or by an earlier copy.
    Acknowledged(Receipt),
    /// The batch was decoded against another version of its `Input`, and its number is still free.
    Outdated,
    /// Where the output of a background run now ends in the log.
    Delivered(Option<Mark>),
}

impl Outcome {
    pub fn accepted(self) -> Answer<Self> {
        if let Self::Refused(refusal) = self { Err(refusal) } else { Ok(self) }
    }
}

/// All that it takes to answer a batch again, given the batch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Receipt {
    /// There is a timing only if some events were late or from the future.
    Taken {
        accepted: u64,
        #[serde(default)]
        late: u64,
        timing: Option<Box<Timing>>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        lapses: Vec<Lapse>,
    },
    Refused(String),
}
