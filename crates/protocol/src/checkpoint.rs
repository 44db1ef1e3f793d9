//! A checkpoint's parts, from whoever has them: the node that saved one, or a dispatcher that holds it.
//!
//! A part is a stack of **layers**. The lowest has some whole state, and each further one has what has changed since. A
//! node mostly saves only a top layer, which a dispatcher puts on the part that it has of an earlier checkpoint.

use bytes::Bytes;
use epzilla_catalog::{Barrier, Catalog, Replicas, Run};
use epzilla_common::rpc::{Answer, Cause};
use epzilla_common::{LogIndex, MemberId, RunId, ShardId};
use epzilla_model::codec;
use serde::{Deserialize, Serialize};

/// Each layer is sealed in an envelope with its own version and checksum. Two members may make different layers of the
/// same state, so a part is read whole from one of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Part {
    Catalog,
    /// The dispatchers' own: clocks, producers and voters.
    StateMachine,
    Shard(ShardId),
    Run(RunId),
    /// By `TableVersion::table_id`.
    Table(u64),
}

impl Part {
    /// Those of a checkpoint that nodes make.
    pub fn of_nodes(Barrier { shards, runs, tables, .. }: &Barrier) -> impl Iterator<Item = Self> {
        let (shards, runs) = (shards.iter().copied().map(Self::Shard), runs.iter().copied().map(Self::Run));
        shards.chain(runs).chain(tables.iter().map(|table| Self::Table(table.version.table_id())))
    }

    /// The nodes that make it.
    pub fn makers<'a>(self, barrier: &Barrier, topology: &'a Catalog) -> Vec<&'a MemberId> {
        let shards = match self {
            Self::Shard(shard) => vec![shard],
            Self::Run(run) => topology.get::<Run>(run).map(|run| run.home(topology)).into_iter().collect(),
            Self::Table(id) => barrier.table(id).map(|table| table.makers.clone()).unwrap_or_default(),
            Self::Catalog | Self::StateMachine => Vec::new(),
        };
        let rows = shards.into_iter().filter_map(|shard| topology.get::<Replicas>(shard));
        let mut nodes: Vec<_> = rows.flat_map(Replicas::running).collect();
        nodes.sort_unstable();
        nodes.dedup();
        nodes
    }
}

/// A part with so many layers is saved whole the next time.
pub const MOST_LAYERS: usize = 200;

/// A long poll. `Unavailable` says "not yet", and `Gone` that a later checkpoint has taken its place.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "next-release", serde(tag = "added"))]
pub struct ReadPart {
    pub barrier: LogIndex,
    pub part: Part,
    /// The latest checkpoint of which the caller has this part, if a layer on top of that will do.
    pub held: Option<Held>,
    /// Counted from the lowest.
    pub layer: usize,
    pub offset: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Held {
    pub barrier: LogIndex,
    /// Of all its layers.
    pub bytes: u64,
}

impl ReadPart {
    pub fn whole(barrier: LogIndex, part: Part) -> Self {
        Self { barrier, part, held: None, layer: 0, offset: 0 }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "next-release", serde(tag = "added"))]
pub struct PartPage {
    /// The checksum and the size of each layer.
    pub layers: Vec<(u64, u64)>,
    /// Whether they go on top of what the caller holds.
    pub is_on_top: bool,
    pub bytes: Bytes,
}

impl PartPage {
    pub const BYTES: usize = 2 << 20;

    /// The page that starts at `offset`, of a part with this one layer.
    pub fn of(layer: &Bytes, is_on_top: bool, offset: u64) -> Self {
        let (start, layers) = (layer.len().min(offset as usize), vec![(codec::checksum_of(layer), layer.len() as u64)]);
        Self { layers, is_on_top, bytes: layer.slice(start..layer.len().min(start + Self::BYTES)) }
    }
}

pub struct Fetched {
    /// The lowest first. Their checksums have not been checked.
    pub layers: Vec<Bytes>,
    pub is_on_top: bool,
}

impl Fetched {
    pub fn check(&self) -> Result<(), codec::Error> {
        self.layers.iter().try_for_each(|layer| codec::check(layer).map(drop))
    }
}

/// Reads all of a part from one member, which has given the first page.
pub async fn read_rest<F: Future<Output = Answer<PartPage>>>(
    request: ReadPart,
    first: PartPage,
    call: impl Fn(ReadPart) -> F,
) -> Answer<Fetched> {
    let PartPage { layers: wanted, is_on_top, bytes } = first;
    let (mut first_bytes, mut layers) = (Some(bytes), Vec::new());
    for (layer, (_, size)) in wanted.iter().enumerate() {
        let mut whole = Vec::with_capacity(*size as usize);
        whole.extend_from_slice(&first_bytes.take().unwrap_or_default());
        while (whole.len() as u64) < *size {
            let page = call(ReadPart { layer, offset: whole.len() as u64, ..request }).await?;
            if page.layers != wanted || page.bytes.is_empty() {
                return Err(Cause::Unavailable.because("the part has been replaced meanwhile"));
            }
            whole.extend_from_slice(&page.bytes);
        }
        layers.push(whole.into());
    }
    Ok(Fetched { layers, is_on_top })
}

pub async fn fetch(
    caller: &epzilla_common::rpc::Caller,
    from: std::net::SocketAddr,
    request: ReadPart,
) -> Answer<Fetched> {
    let call = |request: ReadPart| async move { caller.call(from, &request).await };
    read_rest(request.clone(), call(request).await?, call).await
}
