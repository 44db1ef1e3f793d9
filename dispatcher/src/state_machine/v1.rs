//! Entries and the state machine as format version 1 has them. These types never change; see `epzilla_catalog::v1`.

use std::collections::BTreeMap;

use bytes::Bytes;
use epzilla_catalog::v1::{Barrier, Commit, Digest, SchemaKind};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Entry {
    arrival: i64,
    command: Command,
}

#[derive(Serialize, Deserialize)]
enum Command {
    Transact(Commit),
    Barrier,
    Submit(Box<Submission>),
    Advance { stream: Option<String>, watermark: i64 },
    Idle(Vec<IdleTick>),
    Apply(DefinitionChange),
}

#[derive(Serialize, Deserialize)]
struct Submission {
    producer: u128,
    sequence: u64,
    content: Result<Content, String>,
}

#[derive(Serialize, Deserialize)]
struct Content {
    target: String,
    created: u64,
    version: Digest,
    source: String,
    replace: bool,
    batch: Bytes,
    rows: u64,
    malformed: Vec<Rejected>,
    malformed_count: u64,
    bookmark: Option<Bookmark>,
}

#[derive(Serialize, Deserialize)]
struct Rejected {
    line: u64,
    reason: Reason,
    message: String,
    record: String,
}

#[derive(Serialize, Deserialize)]
enum Reason {
    Malformed,
    Late,
    Future,
    Error,
    Limit,
}

#[derive(Serialize, Deserialize)]
struct Bookmark {
    follows: Digest,
    offsets: Offsets,
}

#[derive(Serialize, Deserialize)]
struct Offsets {
    origin: String,
    created: Option<i64>,
    next: BTreeMap<i32, u64>,
}

#[derive(Serialize, Deserialize)]
struct IdleTick {
    stream: String,
    created: u64,
    events: u64,
    time: i64,
}

#[derive(Serialize, Deserialize)]
struct DefinitionChange {
    commit: Commit,
    table_changes: Vec<TableStatement>,
    moves: Vec<(u32, u32)>,
}

#[derive(Serialize, Deserialize)]
struct TableStatement {
    table: String,
    text: String,
}

#[derive(Serialize, Deserialize)]
pub struct StateMachine {
    position: u64,
    arrival: i64,
    streams: BTreeMap<String, Stream>,
    offsets: BTreeMap<String, (u64, Offsets)>,
    producers: Producers,
    keys: Keys,
    pending: Vec<Barrier>,
    since_barrier: Extent,
}

#[derive(Serialize, Deserialize)]
struct Stream {
    created: u64,
    clock: LiveClock,
    rejects: u64,
}

#[derive(Serialize, Deserialize)]
struct LiveClock {
    time: i64,
    latest_event: i64,
    watermark: i64,
    events: u64,
}

#[derive(Serialize, Deserialize)]
struct Producers {
    now: i64,
    by_id: BTreeMap<u128, Producer>,
    by_silence: Vec<(i64, u128)>,
}

#[derive(Serialize, Deserialize)]
struct Producer {
    next: u64,
    heard: i64,
    receipts: Vec<Receipt>,
}

#[derive(Serialize, Deserialize)]
enum Receipt {
    Taken { accepted: u64, timing: Option<Box<Timing>> },
    Refused(String),
}

#[derive(Serialize, Deserialize)]
struct Timing {
    kind: SchemaKind,
    clock: LiveClock,
    arrival: i64,
}

#[derive(Serialize, Deserialize)]
struct Keys {
    receipts: BTreeMap<u128, Receipt>,
    oldest_first: Vec<u128>,
}

#[derive(Serialize, Deserialize)]
struct Extent {
    entries: u64,
    bytes: u64,
}
