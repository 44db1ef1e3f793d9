//! The types with which openraft is set up.

use std::fmt;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use epzilla_common::MemberId;
use epzilla_model::codec;
use epzilla_protocol::beacon::Beacon;
use openraft::EntryPayload;
use openraft::type_config::alias;
use openraft_rt::deterministic_rng::DeterministicRng;
use serde::{Deserialize, Serialize};

use crate::state_machine::{Entry, Outcome};

openraft::declare_raft_types!(
    /// With at most one leader in a term, so that a term is an epoch.
    pub Types:
        D = Proposal,
        R = Outcome,
        NodeId = Voter,
        Node = (),
        LeaderId = openraft::impls::leader_id_std::LeaderId<u64, Voter>,
        AsyncRuntime = Runtime,
);

/// Takes its chance from the host, within `Runtime::scope`.
pub type Runtime = DeterministicRng<openraft::impls::TokioRuntime>;

pub type Raft = openraft::Raft<Types, super::applier::Applier>;
pub type LogId = alias::LogIdOf<Types>;
pub type Vote = alias::VoteOf<Types>;
/// An entry as Raft has it: with its log id, and either a proposal or Raft's own.
pub type Record = alias::EntryOf<Types>;
pub type Membership = openraft::Membership<Voter, ()>;
/// The last applied log id, and the membership there.
pub type Progress = alias::SnapshotMetaOf<Types>;

pub fn log_id(term: u64, index: u64) -> LogId {
    LogId::new(alias::CommittedLeaderIdOf::<Types>::new(term), index)
}

pub fn term_of(id: &LogId) -> u64 {
    id.leader_id.term
}

/// A dispatcher with one particular folder. Without that folder it has forgotten its votes, and is somebody else.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Voter {
    pub id: MemberId,
    pub folder: u64,
}

impl From<&Beacon> for Voter {
    fn from(beacon: &Beacon) -> Self {
        Self { id: beacon.id.clone(), folder: beacon.folder }
    }
}

impl fmt::Display for Voter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id.fmt(f)
    }
}

/// An entry that is encoded once, by the leader, and decoded at most once by all its clones together.
#[derive(Clone)]
pub struct Proposal {
    bytes: Bytes,
    decoded: Arc<OnceLock<Entry>>,
}

impl Proposal {
    pub fn new(entry: Entry) -> Self {
        Self { bytes: entry.encode().into(), decoded: Arc::new(entry.into()) }
    }

    pub fn encoded(bytes: Bytes) -> Self {
        Self { bytes, decoded: Arc::default() }
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }
}

impl fmt::Debug for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.bytes.len())
    }
}

/// `None` for Raft's own.
pub fn entry_of(record: &Record) -> Result<Option<&Entry>, Undecodable> {
    let EntryPayload::Normal(Proposal { bytes, decoded }) = &record.payload else { return Ok(None) };
    if decoded.get().is_none() {
        _ = decoded.set(Entry::decode(bytes).map_err(|cause| Undecodable { index: record.log_id.index, cause })?);
    }
    Ok(decoded.get())
}

pub fn is_decoded(record: &Record) -> bool {
    !matches!(&record.payload, EntryPayload::Normal(proposal) if proposal.decoded.get().is_none())
}

/// Its checksum was right, so it is no damage. A dispatcher stops at it, since skipping it would change the state.
#[derive(Debug, thiserror::Error)]
#[error("entry {index} of the log is of a later release than this one, so upgrade this program ({cause})")]
pub struct Undecodable {
    pub index: u64,
    pub cause: codec::Error,
}

/// About what it takes on disk or on the wire.
pub fn bytes_of(record: &Record) -> usize {
    const OVERHEAD: usize = 64;
    match &record.payload {
        EntryPayload::Normal(proposal) => OVERHEAD + proposal.bytes.len(),
        _ => OVERHEAD,
    }
}
