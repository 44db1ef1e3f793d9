//! Questions that the live state answers at once: from a client to any dispatcher, which consults the nodes.

use bytes::Bytes;
use epzilla_common::{ProducerId, RunId, ShardId};
use epzilla_model::{Digest, Micros, Name, Position};
use serde::{Deserialize, Serialize};

use crate::definitions::Pending;
use crate::ingest::Payload;
use crate::output::Record;

/// What one more event would cause, after all that have been acknowledged. It changes nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decide {
    pub stream: Name,
    pub payload: Payload,
    /// A view or trigger whose rows for the event are wanted too.
    pub view: Option<Name>,
    /// The id under which the event is then sent alone. If it has been already, whatever keeps state is undecided.
    #[serde(default)]
    pub stored_as: Option<ProducerId>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Decided {
    /// Alerts and rejects, in order.
    #[serde(with = "epzilla_alerts::page")]
    pub records: Vec<Record>,
    /// The view's, as alerts.
    #[serde(with = "epzilla_alerts::page")]
    pub rows: Vec<Record>,
    /// The definitions that could not answer in time.
    pub undecided: Vec<Name>,
    /// It was before its stream's watermark, and has been taken as if it were at it.
    pub is_late: bool,
}

/// To a node. It waits a moment until the replica has come to `position`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Consult {
    pub replica: Replicated,
    pub position: Position,
    pub matter: Matter,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Replicated {
    Shard(ShardId),
    Run(RunId),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Matter {
    Event(Supposal),
    Pending(Vec<Name>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Supposal {
    pub stream: Name,
    pub version: Digest,
    /// An encoded `Batch` of one event, with the columns of that version of the stream.
    pub batch: Bytes,
    pub ordinal: u64,
    pub view: Option<Name>,
    /// The event is taken to be at least so far ahead of the watermark.
    pub lead: Micros,
    /// All `Opinion::leaving` of the shards that feed this one.
    pub arriving: Bytes,
}

/// Of the definitions that the replica runs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Opinion {
    pub decided: Decided,
    pub pending: Vec<(Name, Pending)>,
    /// Those that the matter concerns, and whose state is with a background run.
    pub absent: Vec<Name>,
    /// How far it had come.
    pub position: Position,
    /// The rows that would cross to other shards.
    pub leaving: Bytes,
    /// By how much the watermark had passed a row of the event when that arrived.
    pub overtaken_by: Option<Micros>,
}
