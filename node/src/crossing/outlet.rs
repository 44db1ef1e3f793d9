//! The rows that have left a replica, for as long as a reader may ask for them.
//!
//! A reader that starts again asks from the latest checkpoint on, so they stay until then if there is room. Else the oldest
//! go, unless some reader has yet to get them. The replica then pauses.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use epzilla_common::{MemberId, ShardId};
use epzilla_engine::Parcel;
use epzilla_model::{Position, SlotRange};
use tokio::time::Instant;

use crate::compute::{Gap, Incoming, Lacking, Outgoing};

/// A page ends with the parcel at which it has so much for its reader, or has passed over so much.
const PAGE_BYTES: usize = 512 << 10;
const SEARCHED_BYTES: usize = 4 << 20;
/// A reader that has not asked for so long holds nothing back.
pub const LEASE: Duration = Duration::from_secs(2);

pub struct Outlet {
    /// It has all of `start..frontier`.
    start: Position,
    frontier: Position,
    /// Each with the position after its last row.
    parcels: VecDeque<(Position, Arc<Parcel>)>,
    bytes: usize,
    most_bytes: usize,
    /// The first position of each, and the one after its last.
    gaps: BTreeMap<Lacking, Vec<[Position; 2]>>,
}

/// What one read has found, for all slots.
pub struct Stretch {
    from: Position,
    frontier: Position,
    parcels: Vec<(Position, Arc<Parcel>)>,
    gaps: Vec<Gap>,
}

impl Outlet {
    pub fn new(start: Position, most_bytes: usize) -> Self {
        Self { start, frontier: start, parcels: VecDeque::new(), bytes: 0, most_bytes, gaps: BTreeMap::new() }
    }

    pub fn frontier(&self) -> Position {
        self.frontier
    }

    pub fn is_empty(&self) -> bool {
        self.parcels.is_empty() && self.gaps.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= self.most_bytes
    }

    /// Takes all from its frontier to the new one.
    pub fn push(&mut self, Outgoing { parcels, gaps, frontier }: Outgoing) {
        for parcel in parcels {
            self.bytes += parcel.size();
            self.parcels.push_back((parcel.last_position().map_or(frontier, |last| last.plus(1)), parcel.into()));
        }
        for Gap { lack, from, to } in gaps {
            let spans = self.gaps.entry(lack).or_default();
            match spans.last_mut().filter(|[_, end]| *end >= from) {
                Some(span) => *span = [span[0].min(from), to],
                None => spans.push([from, to]),
            }
        }
        self.frontier = frontier;
    }

    /// No reader needs what is before `needed`. One that is behind the `checkpoint` can start again from there.
    pub fn trim(&mut self, needed: Position, checkpoint: Position) {
        let bound = |is_full| if is_full { needed.max(checkpoint) } else { needed.min(checkpoint) };
        while let Some((end, parcel)) =
            self.parcels.pop_front_if(|(end, _)| *end <= bound(self.bytes >= self.most_bytes))
        {
            (self.start, self.bytes) = (self.start.max(end), self.bytes - parcel.size());
        }
        let (over, start) = (bound(false), &mut self.start);
        self.gaps.retain(|_, spans| {
            spans.extract_if(.., |[_, end]| *end < over).for_each(|[_, end]| *start = end.max(*start));
            !spans.is_empty()
        });
    }

    /// `None` if it has dropped some of that.
    pub fn read(&self, from: Position) -> Option<Stretch> {
        let (mut parcels, mut frontier, mut bytes) = (Vec::new(), self.frontier, 0);
        for (end, parcel) in self.parcels.range(self.parcels.partition_point(|(end, _)| *end <= from)..) {
            parcels.push((*end, parcel.clone()));
            bytes += parcel.size();
            if bytes >= SEARCHED_BYTES {
                frontier = *end;
                break;
            }
        }
        let spans = self.gaps.iter().flat_map(|(lack, spans)| spans.iter().map(move |span| (lack, *span)));
        let gaps =
            spans.filter(|(_, [_, to])| *to > from).map(|(lack, [from, to])| Gap { lack: lack.clone(), from, to });
        (from >= self.start).then(|| Stretch { from, frontier, parcels, gaps: gaps.collect() })
    }
}

impl Stretch {
    pub fn pick(self, slots: SlotRange) -> Incoming {
        let (Self { from, mut frontier, parcels, mut gaps }, mut rows) = (self, Vec::new());
        for (end, parcel) in parcels {
            parcel.copy_to(slots, from, &mut rows);
            if rows.len() >= PAGE_BYTES {
                frontier = end;
                break;
            }
        }
        gaps.retain(|gap| gap.from < frontier);
        Incoming { rows: rows.into(), gaps, frontier }
    }
}

/// Where each reader has last asked, and when. They outlast a new start of the replica, which may be for a reader's sake.
#[derive(Default)]
pub struct Leases {
    readers: BTreeMap<(MemberId, ShardId), (Position, Instant)>,
    /// What the accumulators have, and since when.
    durable: Option<(Position, Instant)>,
}

impl Leases {
    pub fn renew(&mut self, reader: (MemberId, ShardId), from: Position) {
        self.readers.insert(reader, (from, Instant::now()));
    }

    /// A reader that has not asked yet needs nothing that the accumulators have. But they may stand still because a reader waits for
    /// more rows at once than an outlet holds, so that counts only for a while.
    pub fn first_needed(&mut self, durable: Position) -> Position {
        self.readers.retain(|_, (_, at)| at.elapsed() < LEASE);
        self.durable.take_if(|(known, _)| *known != durable);
        let stands_still = self.durable.get_or_insert((durable, Instant::now())).1.elapsed() >= LEASE;
        let asked = self.readers.values().map(|(from, _)| *from).min();
        asked.map_or(durable, |asked| if stands_still { asked } else { asked.min(durable) })
    }
}
