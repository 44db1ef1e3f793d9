//! The calls between dispatchers that carry Raft.

use bytes::Bytes;
use epzilla_common::rpc::Answer;
use epzilla_common::service;
use openraft::raft::{AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, VoteRequest, VoteResponse};
use serde::{Deserialize, Serialize};

use super::types::{Types, Vote, Voter};
use crate::checkpoint::{LatestManifest, Manifest};
use crate::disk_guard::{CopyRecord, RecordCopy};

/// Raft's messages, and the calls by which a dispatcher repairs its folder from a peer's.
#[tarpc::service]
pub trait RaftService {
    async fn append(request: Append) -> Answer<AppendEntriesResponse<Types>>;
    async fn fragment(request: Fragment) -> Answer<Option<AppendEntriesResponse<Types>>>;
    async fn heartbeat(request: Heartbeat) -> Answer<AppendEntriesResponse<Types>>;
    async fn ballot(request: Ballot) -> Answer<VoteResponse<Types>>;
    async fn offer(request: Offer) -> Answer<Option<SnapshotResponse<Types>>>;
    async fn reach(request: Reach) -> Answer<()>;
    async fn copy_record(request: CopyRecord) -> Answer<Option<RecordCopy>>;
    async fn latest_manifest(request: LatestManifest) -> Answer<Option<Manifest>>;
}

service!("raft" needs Member: RaftServiceRequest => RaftServiceResponse {
    Append => AppendEntriesResponse<Types>,
    Fragment => Option<AppendEntriesResponse<Types>>,
    Heartbeat => AppendEntriesResponse<Types>,
    Ballot => VoteResponse<Types>,
    Offer => Option<SnapshotResponse<Types>>,
    Reach => (),
    CopyRecord => Option<RecordCopy>,
    LatestManifest => Option<Manifest>,
});

/// Like each of Raft's calls it names the voter that it is for, and one that has that id but another folder refuses it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Append {
    pub to: Voter,
    pub turn: Turn,
    pub request: AppendEntriesRequest<Types>,
}

/// Several appends are under way at once, and their handlers may start in any order. This restores it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub stream: u64,
    /// Counted from 0.
    pub number: usize,
}

/// Part of an encoded `Append` that is too large to handle between two heartbeats. The reply to the last is its reply.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fragment {
    pub to: Voter,
    pub turn: Turn,
    pub offset: usize,
    pub is_last: bool,
    pub bytes: Bytes,
}

/// Its success says that the receiver follows the sender, and nothing about what is durable.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Heartbeat {
    pub to: Voter,
    pub request: AppendEntriesRequest<Types>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ballot {
    pub to: Voter,
    pub is_pre_vote: bool,
    pub request: VoteRequest<Types>,
}

/// Tells a follower to fetch a complete checkpoint and go on from it. A long poll: `None` while it is fetching.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Offer {
    pub to: Voter,
    pub vote: Vote,
    pub manifest: Manifest,
}

/// Asks whether a voter can be reached.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reach {
    pub to: Voter,
}
