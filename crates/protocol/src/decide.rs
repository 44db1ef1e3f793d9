//! Questions that the live state answers at once: from a client to any dispatcher, which consults the nodes.

use bytes::Bytes;
use epzilla_common::{ProducerId, RunId, ShardId};
use epzilla_model::{Digest, Name, Position};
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
    /// An encoded `Batch` of one event, with the columns of that version of the stream.
    Event {
        stream: Name,
        version: Digest,
        batch: Bytes,
        ordinal: u64,
        view: Option<Name>,
    },
    Pending(Vec<Name>),
}

/// Of the definitions that the replica runs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Opinion {
    pub decided: Decided,
    pub pending: Vec<(Name, Pending)>,
    /// Those that the matter concerns, and whose state is with a background run.
    pub absent: Vec<Name>,
}
