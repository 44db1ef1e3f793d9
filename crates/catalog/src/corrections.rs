//! The catalog's rows about late events: which are in their place, and which are being put there.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use epzilla_common::{LogIndex, ShardId};
use epzilla_model::{Digest, Name, Position, Time};
use serde::{Deserialize, Serialize};

use super::{Allowance, Catalog, LogStart, Row, Write};

/// More only make a correction start earlier than it must.
const MOST_STAIRS: usize = 48;

/// Late events of one stream that no definition's state has yet.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arrears {
    /// Of their first batch, and after their last.
    pub first: Position,
    pub end: Position,
    pub arrival: Time,
    pub earliest: Time,
    pub count: u64,
}

impl Arrears {
    pub fn joined(earlier: Option<Self>, later: Option<Self>) -> Option<Self> {
        let Some((a, b)) = earlier.zip(later) else { return earlier.or(later) };
        Some(Self { end: b.end, earliest: a.earliest.min(b.earliest), count: a.count + b.count, ..a })
    }
}

/// That all state has a stream's late events from before `through`, each in its place.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Corrected {
    pub stream: Name,
    pub through: Position,
    /// Handovers in order, each with the earliest time that it or a later one has brought.
    pub stairs: Vec<(Position, Time)>,
    /// Those at these positions and before that time had lost their part of the log when their turn came, and stay out.
    pub lost: Vec<(Range<Position>, Time)>,
}

impl Corrected {
    /// As `LogStart::late`.
    pub fn so_far(catalog: &Catalog) -> BTreeMap<Name, Position> {
        catalog.all().map(|row: &Self| (row.stream.clone(), row.through)).collect()
    }

    fn add(&mut self, arrears: &Arrears, handover: Position) {
        self.through = arrears.end;
        self.stairs.retain(|(_, earliest)| *earliest < arrears.earliest);
        self.stairs.push((handover, arrears.earliest));
        // The two that are nearest for their age become one.
        let nearness = |at: &usize| {
            let (earlier, later) = (self.stairs[*at].0, self.stairs[at + 1].0);
            (handover.0 - earlier.0) / (later.0 - earlier.0).max(1)
        };
        if let Some(at) = (0..self.stairs.len() - 1).max_by_key(nearness).filter(|_| self.stairs.len() > MOST_STAIRS) {
            self.stairs[at].0 = self.stairs.remove(at + 1).0;
        }
    }

    /// No late event that the state at this position lacks, and the present state has, is earlier.
    pub fn earliest_since(&self, position: Position) -> Time {
        self.stairs.iter().find(|(at, _)| *at >= position).map_or(Time::END, |(_, earliest)| *earliest)
    }
}

/// Works off the arrears of some streams that definitions read together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Correction {
    /// The catalog's revision and the log's position when it was planned.
    pub number: u64,
    pub planned_at: Position,
    pub arrears: BTreeMap<Name, Arrears>,
    /// Where the log may be read from, the quickest first.
    pub starts: Vec<CorrectionStart>,
    /// No later correction concerns rows before this time.
    pub horizon: Time,
    /// The definitions that know of events which neither the log nor its first checkpoint has, each with the time of the
    /// last row that this affects.
    pub doubts: BTreeMap<Name, Time>,
    /// The least of its definitions' streams, when it was planned.
    pub watermark: Time,
    /// As it was then.
    pub allowance: Option<Allowance>,
    /// Names all that it depends on. If that changes, it is planned again.
    pub premises: Digest,
    /// The shard groups that it concerns.
    pub groups: Vec<ShardId>,
    /// Where it has taken effect. The row stays until a checkpoint is past that.
    pub handover: Option<Position>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CorrectionStart {
    pub start: LogStart,
    pub serves: Serves,
    /// It is not for these, whose state its checkpoint lacks.
    pub barred: BTreeSet<Name>,
    /// Whether late events were waiting at its checkpoint that it must read from the oldest start on.
    #[serde(default)]
    pub has_arrears: bool,
}

/// Which definitions may start there.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Serves {
    All,
    /// Those whose state its checkpoint has.
    Known,
    /// Of those, the ones that are in doubt. Late events from before the checkpoint's watermark count as if
    /// they were at it.
    Doubted,
    /// Those that are computed together with one that has any state from its checkpoint.
    Older,
}

impl Correction {
    /// Whether one of its starts is worth trying for these definitions.
    pub fn offers(&self, start: &CorrectionStart, names: &[Name]) -> bool {
        !names.iter().any(|name| start.barred.contains(name))
            && (start.serves != Serves::Doubted || names.iter().any(|name| self.doubts.contains_key(name)))
    }

    /// What its handover at that position does to `Table::Corrected`.
    pub fn writes(&self, catalog: &Catalog, handover: Position) -> Vec<Write> {
        let position = |start: &LogStart| start.checkpoint.as_ref().map(|barrier| barrier.position);
        let oldest = self.oldest();
        let write = |(stream, arrears): (&Name, &Arrears)| {
            let mut row = Corrected { stream: stream.clone(), ..catalog.get(stream).cloned().unwrap_or_default() };
            row.add(arrears, handover);
            let floor =
                oldest.into_iter().flat_map(|it| &it.watermarks).find(|it| it.0 == *stream && arrears.earliest < it.1);
            row.lost.retain(|(positions, _)| Some(positions.end) > oldest.and_then(position));
            row.lost.extend(floor.map(|(_, floor)| (arrears.first..arrears.end, *floor)));
            Write::Put(row.into_record())
        };
        self.arrears.iter().map(write).collect()
    }

    /// 0 for the log's beginning.
    pub fn checkpoints(&self) -> impl Iterator<Item = LogIndex> {
        self.starts.iter().map(|it| it.start.index())
    }

    /// Where the log began when it was planned. `None` if it concerns no definition.
    pub fn oldest(&self) -> Option<&LogStart> {
        self.starts.iter().map(|it| &it.start).min_by_key(|start| start.index())
    }

    /// The checkpoints that a background run needs when it comes to the handover. The others only save time, and to
    /// keep them would take one more for each correction that the run is behind.
    pub fn indispensable(&self) -> impl Iterator<Item = LogIndex> {
        let doubted = self.starts.iter().filter(|it| it.serves == Serves::Doubted).map(|it| &it.start);
        self.oldest().into_iter().chain(doubted).map(LogStart::index)
    }
}

/// Where the retained history begins. An event before that cannot be put in its place.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Horizon {
    /// Each with its stream's `created`.
    pub watermarks: BTreeMap<Name, (u64, Time)>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stairs_are_few_and_never_claim_too_much() {
        let (mut row, time) = (Corrected::default(), |at: u64| Time((at + at * 7 % 5) as i64));
        for at in 1..=1_000 {
            let arrears =
                Arrears { first: Position(0), end: Position(at), arrival: Time(0), earliest: time(at), count: 1 };
            row.add(&arrears, Position(at));
        }
        assert!(row.stairs.len() <= MOST_STAIRS);
        assert!((1..=1_000).all(|at| Some(row.earliest_since(Position(at))) <= (at..=1_000).map(time).min()));
        assert_eq!([1_000, 1_001].map(|at| row.earliest_since(Position(at))), [time(1_000), Time::END]);
    }
}
