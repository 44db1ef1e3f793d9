//! What the log holds, and what the state machine answers. Both have tagged fields, and entries are stored.

use std::sync::Arc;

use bytes::Bytes;
use epzilla_catalog::{Act, Commit};
use epzilla_common::rpc::{Answer, Refusal};
use epzilla_common::{ProducerId, Revision, ShardId};
use epzilla_model::{Digest, Name, Time};
use epzilla_protocol::connectors::Bookmark;
use epzilla_protocol::ingest::{Advanced, Rejected};
use epzilla_protocol::log::TableStatement;
use serde::{Deserialize, Serialize};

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
#[derive(Debug, Serialize, Deserialize)]
pub struct Content {
    pub target: Name,
    pub created: u64,
    pub version: Digest,
    pub source: String,
    pub replace: bool,
    /// An encoded `Batch` of `rows` rows.
    pub batch: Bytes,
    pub rows: u64,
    pub malformed: Vec<Rejected>,
    /// More than `malformed` has, if its last stands for many.
    pub malformed_count: u64,
    pub bookmark: Option<Bookmark>,
}

/// Moves a silent stream's clock. It is void unless the stream is still as the leader saw it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IdleTick {
    pub stream: Name,
    pub created: u64,
    pub events: u64,
    pub time: Time,
}

/// A planned apply, or a change to the shards. With moves it is a barrier.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct DefinitionChange {
    pub commit: Commit,
    pub table_changes: Vec<TableStatement>,
    pub moves: Vec<(ShardId, ShardId)>,
}

impl Entry {
    pub fn new(arrival: Time, command: Command) -> Self {
        Self {
            arrival,
            command,
            act: None,
            #[cfg(feature = "next-release")]
            added: Some(1),
        }
    }

    #[must_use]
    pub fn on_record(self, act: Option<Act>) -> Self {
        Self { act: act.map(Arc::new), ..self }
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
            Command::Barrier | Command::Advance { .. } | Command::Idle(_) => 0,
        };
        (FRAME_BYTES + content) as u64
    }
}

impl Submission {
    pub fn bytes(&self) -> usize {
        self.content.as_ref().map_or(0, |content| {
            let malformed = content.malformed.iter().map(|reject| reject.message.len() + reject.record.len());
            content.batch.len() + malformed.sum::<usize>()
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
}

impl Outcome {
    pub fn accepted(self) -> Answer<Self> {
        if let Self::Refused(refusal) = self { Err(refusal) } else { Ok(self) }
    }
}

/// All that it takes to answer a batch again, given the batch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Receipt {
    /// There is a timing only if some events were late or too far ahead.
    Taken {
        accepted: u64,
        timing: Option<Box<Timing>>,
    },
    Refused(String),
}
