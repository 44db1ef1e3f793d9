//! The calls between dispatchers that carry Raft.

use bytes::Bytes;
use epzilla_common::rpc::Answer;
use epzilla_common::service;
use openraft::raft::{AppendEntriesRequest, AppendResult, SnapshotResponse, VoteRequest, VoteResponse};
use serde::{Deserialize, Serialize};

use super::encoding::{self, Reply};
use super::types::{Types, Vote, Voter};
use crate::checkpoint::{LatestManifest, Manifest};
use crate::disk_guard::{CopyRecord, RecordCopy};

/// Raft's messages, and the calls by which a dispatcher repairs its folder from a peer's.
#[tarpc::service]
pub trait RaftService {
    async fn append(request: Append) -> Answer<Reply<AppendResult<Types>>>;
    async fn fragment(request: Fragment) -> Answer<Option<Reply<AppendResult<Types>>>>;
    async fn heartbeat(request: Heartbeat) -> Answer<Reply<AppendResult<Types>>>;
    async fn ballot(request: Ballot) -> Answer<Reply<VoteResponse<Types>>>;
    async fn offer(request: Offer) -> Answer<Option<Reply<SnapshotResponse<Types>>>>;
    async fn reach(request: Reach) -> Answer<()>;
    async fn copy_record(request: CopyRecord) -> Answer<Option<RecordCopy>>;
    async fn latest_manifest(request: LatestManifest) -> Answer<Option<Manifest>>;
}

service!("raft" needs Member: RaftServiceRequest => RaftServiceResponse {
    Append => Reply<AppendResult<Types>>,
    Fragment => Option<Reply<AppendResult<Types>>>,
    Heartbeat => Reply<AppendResult<Types>>,
    Ballot => Reply<VoteResponse<Types>>,
    Offer => Option<Reply<SnapshotResponse<Types>>>,
    Reach => (),
    CopyRecord => Option<RecordCopy>,
    LatestManifest => Option<Manifest>,
});

/// Like each of Raft's calls it names the voter that it is for, and one that has that id but another folder refuses it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "next-release", serde(tag = "added"))]
pub struct Append {
    pub to: Voter,
    pub turn: Turn,
    #[serde(with = "encoding")]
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
    #[serde(with = "encoding")]
    pub request: AppendEntriesRequest<Types>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "next-release", serde(tag = "added"))]
pub struct Ballot {
    pub to: Voter,
    pub is_pre_vote: bool,
    #[serde(with = "encoding")]
    pub request: VoteRequest<Types>,
}

/// Tells a follower to fetch a complete checkpoint and go on from it. A long poll: `None` while it is fetching.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Offer {
    pub to: Voter,
    #[serde(with = "encoding")]
    pub vote: Vote,
    pub manifest: Manifest,
}

/// Asks whether a voter can be reached.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reach {
    pub to: Voter,
}
