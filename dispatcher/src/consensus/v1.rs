//! A vote and a manifest as format version 1 has them. These types never change; see `epzilla_catalog::v1`.

use epzilla_catalog::v1::Barrier;
use serde::{Deserialize, Serialize};

use super::encoding::{EntryId, Members};
use super::types::Voter;

#[derive(Serialize, Deserialize)]
pub struct Vote {
    term: u64,
    candidate: Option<Voter>,
    is_committed: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    barrier: Barrier,
    progress: Progress,
    is_complete: bool,
}

#[derive(Serialize, Deserialize)]
struct Progress {
    last_applied: Option<EntryId>,
    members_since: Option<EntryId>,
    members: Members,
    snapshot_id: String,
}
