//! The calls between dispatchers that carry Raft.

use bytes::Bytes;
use epzilla_common::requests;
use openraft::raft::{AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, VoteRequest, VoteResponse};
use serde::{Deserialize, Serialize};

use super::types::{Types, Vote, Voter};
use crate::checkpoint::Manifest;

requests! {
    Append as "raft.append" => AppendEntriesResponse<Types>;
    Piece as "raft.piece" => Option<AppendEntriesResponse<Types>>;
    Heartbeat as "raft.heartbeat" => AppendEntriesResponse<Types>;
    Ballot as "raft.vote" => VoteResponse<Types>;
    Offer as "raft.snapshot" => Option<SnapshotResponse<Types>>;
    Canvass as "raft.canvass" => ();
}

/// Like every call here it names the voter that it is for, and one that has that id but another folder refuses it.
#[derive(Serialize, Deserialize)]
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
#[derive(Serialize, Deserialize)]
pub struct Piece {
    pub to: Voter,
    pub turn: Turn,
    pub offset: usize,
    pub is_last: bool,
    pub bytes: Bytes,
}

/// Its success says that the receiver follows the sender, and nothing about what is durable.
#[derive(Serialize, Deserialize)]
pub struct Heartbeat {
    pub to: Voter,
    pub request: AppendEntriesRequest<Types>,
}

#[derive(Serialize, Deserialize)]
pub struct Ballot {
    pub to: Voter,
    pub is_pre_vote: bool,
    pub request: VoteRequest<Types>,
}

/// Tells a follower to fetch a complete checkpoint and go on from it. A long poll: `None` while it is fetching.
#[derive(Serialize, Deserialize)]
pub struct Offer {
    pub to: Voter,
    pub vote: Vote,
    pub manifest: Manifest,
}

/// Asks whether a voter can be reached.
#[derive(Serialize, Deserialize)]
pub struct Canvass {
    pub to: Voter,
}
