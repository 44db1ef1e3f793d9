//! The catalog as format version 1 has it, in bincode. These types never change.
//!
//! Their fields and variants have the names that version 2 began with. A migration reads bincode into them, writes them
//! in the tagged encoding, and reads that as the present types. So it needs no code for each type, and holds for as
//! long as the present types keep the rules of `codec::tagged`.

use std::collections::BTreeMap;

use epzilla_model::codec::{self, tagged};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize, Serializer};

/// Reads content that is `Old` in bincode in version 1, and `New` in the tagged encoding since.
pub fn decode_or_migrate<Old: Serialize + DeserializeOwned, New: DeserializeOwned>(
    version: u16,
    content: &[u8],
) -> Result<New, codec::Error> {
    if version == 1 {
        tagged::decode(&tagged::encode(&codec::decode::<Old>(content)?))
    } else {
        tagged::decode(content)
    }
}

/// Is written as `Stored` reads it.
#[derive(Deserialize)]
struct Row<R>(R);

impl<R: Serialize> Serialize for Row<R> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&tagged::encode(&self.0))
    }
}

pub type Digest = [u64; 2];

#[derive(Serialize, Deserialize)]
pub struct Catalog {
    revision: u64,
    tables: BTreeMap<Table, Rows>,
}

#[derive(Serialize, Deserialize)]
struct Rows {
    changed: u64,
    by_key: BTreeMap<Key, (u64, Record)>,
}

#[derive(Serialize, Deserialize)]
pub struct Commit {
    reads: Vec<(Table, Option<Key>, u64)>,
    writes: Vec<Write>,
}

#[derive(Serialize, Deserialize)]
enum Write {
    Put(Record),
    Delete(Table, Key),
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Table {
    Input,
    Derived,
    Reading,
    Retired,
    Edition,
    Shard,
    Replicas,
    Enlisted,
    Leader,
    InSync,
    Checkpoint,
    Quarantine,
    LoadIndex,
    Draining,
    Moved,
    Sink,
    Delivery,
}

#[derive(Serialize, Deserialize)]
enum Record {
    Input(Row<Input>),
    Derived(Row<Derived>),
    Reading(Row<Reading>),
    Retired(Row<Retired>),
    Edition(Row<Edition>),
    Shard(Row<Shard>),
    Replicas(Row<Replicas>),
    Enlisted(Row<Enlisted>),
    Leader(Row<Leader>),
    InSync(Row<InSync>),
    Checkpoint(Row<Barrier>),
    Quarantine(Row<Quarantine>),
    LoadIndex(Row<LoadIndex>),
    Draining(Row<Draining>),
    Moved(Row<Moved>),
    Sink(Row<Sink>),
    Delivery(Row<Delivery>),
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Key {
    Only,
    Name(String),
    Shard(u32),
    Member(String),
    Group(Group),
    Pair(String, String),
    Version(String, u64, u32),
    Number(u64),
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Group {
    Dispatchers,
    Cluster(String),
    Accumulators,
}

#[derive(Serialize, Deserialize)]
struct Input {
    name: String,
    owner: String,
    texts: Vec<(u64, String)>,
    created: u64,
    kind: SchemaKind,
    columns: Vec<(String, Type)>,
    version: Digest,
    partners: Vec<String>,
    filled_by: Option<Digest>,
}

#[derive(Serialize, Deserialize)]
pub enum SchemaKind {
    Stream { watermark: Option<Watermark>, idle_timeout: Option<i64>, max_future: i64 },
    Table { key: Vec<u64> },
}

#[derive(Serialize, Deserialize)]
pub struct Watermark {
    column: u64,
    delay: i64,
}

#[derive(Serialize, Deserialize)]
enum Type {
    Null,
    Boolean,
    BigInt,
    Double,
    Decimal(Option<(u8, u8)>),
    Varchar,
    Timestamp,
    Date,
    Interval,
    Inet,
    Array(Box<Type>),
}

#[derive(Serialize, Deserialize)]
struct Derived {
    name: String,
    owner: String,
    text: String,
    is_trigger: bool,
    planner: u32,
    version: Digest,
    generation: u64,
    created: u64,
    reads: Vec<String>,
    keeps_state: bool,
    operators: Vec<Digest>,
    splits: bool,
    sink: Option<String>,
    shard: u32,
}

#[derive(Serialize, Deserialize)]
struct Reading {
    read: String,
    reader: String,
}

#[derive(Serialize, Deserialize)]
struct Retired {
    name: String,
    generation: u64,
}

#[derive(Serialize, Deserialize)]
struct Edition {
    number: u64,
    requests: Vec<u128>,
    last_shard: u32,
}

#[derive(Serialize, Deserialize)]
struct Shard {
    id: u32,
    shard_group: u32,
    slots: SlotRange,
    weight: u64,
}

#[derive(Serialize, Deserialize)]
struct SlotRange {
    first: u8,
    last: u8,
}

#[derive(Serialize, Deserialize)]
struct Replicas {
    shard: u32,
    cluster: String,
    nodes: Vec<String>,
    leaving: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Enlisted {
    node: String,
    cluster: String,
}

#[derive(Serialize, Deserialize)]
struct Leader {
    group: Group,
    member: String,
    epoch: u64,
}

#[derive(Serialize, Deserialize)]
struct InSync {
    accumulator: String,
    folder: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Barrier {
    index: u64,
    position: u64,
    time: i64,
    shards: Vec<u32>,
    moves: Vec<(u32, u32)>,
}

#[derive(Serialize, Deserialize)]
struct Quarantine {
    name: String,
    created: u64,
    shard: u32,
    at: u64,
    cause: String,
}

#[derive(Serialize, Deserialize)]
struct LoadIndex {
    cluster: String,
    index: u8,
}

#[derive(Serialize, Deserialize)]
struct Draining {
    member: String,
    run: Option<u32>,
}

#[derive(Serialize, Deserialize)]
struct Moved {
    number: u64,
    time: i64,
    what: String,
    reason: String,
}

#[derive(Serialize, Deserialize)]
struct Sink {
    name: String,
    owner: String,
    text: String,
    version: Digest,
    created: u64,
}

#[derive(Serialize, Deserialize)]
struct Delivery {
    sink: String,
    created: u64,
    position: u64,
    cursor: Option<Cursor>,
    delivered: u64,
}

#[derive(Serialize, Deserialize)]
struct Cursor {
    system: u64,
    count: u64,
}
