//! The interval join, which also decides presence and absence.
//!
//! Holds a left row until no right row can match it any more, and a right row for as long as a future left row could
//! look back to it. A key with neither is finished.

mod matches;
mod summary;

use std::collections::VecDeque;
use std::marker::PhantomData;

use epzilla_expr::{Expr, measured};
use epzilla_model::{Micros, Put, Time, Value};
use epzilla_sql::plan::{Deadline, Join, JoinKind};
pub use matches::HasMatched;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize, Serializer};
pub use summary::Summarised;

use super::footprint::{self, Footprint, LEAST_ROOM, listed};
use super::{Due, Logic, REUSED_ROWS, Turn};
use crate::prefetch::{prefetch, prefetch_all, prefetch_text};
use crate::row::{Contents, Row};
use crate::trace::Note;
use crate::{aggregate, meter};

#[derive(Serialize, Deserialize)]
pub struct Sides<F> {
    /// By `last_chance`.
    left: VecDeque<Open<F>>,
    /// By time.
    right: VecDeque<Kept>,
}

/// A right row, with its time at hand. It is stored as the row.
#[derive(Deserialize)]
#[serde(from = "Row")]
struct Kept {
    time: Time,
    row: Row,
}

impl From<Row> for Kept {
    #[inline(always)]
    fn from(row: Row) -> Self {
        Self { time: row.stamp.time, row }
    }
}

impl Serialize for Kept {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.row.serialize(serializer)
    }
}

/// A left row that a later right row may match.
#[derive(Serialize, Deserialize)]
struct Open<F> {
    row: Row,
    last_chance: Time,
    found: F,
}

/// What a left row remembers of its matches, and what it makes of them.
pub(super) trait Found: Serialize + DeserializeOwned + Send + 'static {
    fn new(join: &Join) -> Self;

    /// Tries one pair. Returns whether the left row still waits for others.
    fn meet(&mut self, join: &Join, left: &Row, right: &Row, turn: &mut Turn) -> bool;

    /// Ends the left row's wait.
    fn close(self, join: &Join, left: Row, turn: &mut Turn);

    /// Whether that may give a row.
    fn is_awaited(&self) -> bool;

    /// The values that it has collected.
    fn held(&self) -> usize {
        0
    }
}

/// The meter counts the pairs that a row tries, and the rows that it makes, beyond this many each.
const FREE: u64 = 4;

pub struct IntervalJoin<F> {
    plan: Join,
    condition_cost: u64,
    collects: bool,
    found: PhantomData<F>,
}

impl<F> IntervalJoin<F> {
    pub fn new(plan: &Join) -> Self {
        let inputs = plan.summary.iter().flat_map(|summary| &summary.inputs);
        let condition_cost = inputs.chain([&plan.condition]).map(Expr::fixed_cost).sum();
        let collects = plan.summary.iter().flat_map(|summary| &summary.aggregates).any(aggregate::collects);
        Self { plan: plan.clone(), condition_cost, collects, found: PhantomData }
    }

    /// Runs `take`, which returns how many pairs it has tried. Returns whether the join may go on.
    #[inline(always)]
    fn metered(&self, turn: &mut Turn, pair_cost: u64, take: impl FnOnce(&mut Turn) -> u64) -> bool {
        let before = turn.emitted.len();
        let (tried, cost) = measured(|| take(turn));
        let made = (turn.emitted.len() - before) as u64;
        let cost = cost + tried.min(FREE) * self.condition_cost;
        tried <= FREE && cost <= meter::NEGLIGIBLE
            || turn.spend(tried.saturating_sub(FREE) * pair_cost + cost + made.saturating_sub(FREE) * meter::ROW)
    }

    /// A row that meets few is not looked at.
    #[inline(always)]
    fn pair_cost(&self, row: &Row, others: usize) -> u64 {
        if others as u64 > FREE { meter::pair_cost(self.condition_cost, &row.values) } else { 0 }
    }
}

impl<F: Found> Logic for IntervalJoin<F> {
    type State = Sides<F>;

    const FORMAT: u16 = 1;

    const PREFETCH_STEPS: usize = 4;

    /// The rows that leave next.
    #[inline(always)]
    fn prefetch(&self, sides: &Sides<F>, step: usize) {
        for row in
            [sides.left.front().map(|open| &open.row), sides.right.front().map(|kept| &kept.row)].into_iter().flatten()
        {
            match step {
                0 => prefetch(row),
                1 => prefetch::<Contents>(&**row),
                2 => prefetch_all(&row.values),
                _ => row.values.iter().for_each(prefetch_text),
            }
        }
    }

    fn ignores_null_keys(&self, port: usize) -> bool {
        port == 1 || self.plan.kind == JoinKind::Inner
    }

    fn is_second_port_passive(&self) -> bool {
        self.plan.earliest >= 0
    }

    fn start(&self) -> Sides<F> {
        Sides { left: VecDeque::new(), right: VecDeque::new() }
    }

    fn reuse(&self, sides: Sides<F>) -> Option<Sides<F>> {
        (sides.left.capacity() + sides.right.capacity() <= REUSED_ROWS).then_some(sides)
    }

    /// Left rows go first, so a right row need not be kept for left rows of its own time.
    fn rows(&self, sides: &mut Sides<F>, [left, right]: &mut [Vec<Row>; 2], turn: &mut Turn) {
        let (join, right) = (&self.plan, right.drain(..));
        for row in left.drain(..) {
            let (is_full, cost) = (self.held(sides) >= turn.room, self.pair_cost(&row, sides.right.len()));
            if !self.metered(turn, cost, |turn| take_left(join, sides, row, is_full, turn)) {
                return;
            }
        }
        for row in right {
            let tried = sides.left.len();
            let meet_all = |turn: &mut Turn| {
                sides.left.retain_mut(|open| open.found.meet(join, &open.row, &row, turn));
                tried as u64
            };
            if !self.metered(turn, self.pair_cost(&row, tried), meet_all) {
                return;
            } else if join.earliest >= 0 {
                turn.discard(row);
            } else if self.held(sides) < turn.room {
                sides.right.push_back(row.into());
            } else {
                turn.refuse(1, row);
            }
        }
    }

    fn timer(&self, sides: &mut Sides<F>, _: &[Value], turn: &mut Turn) {
        let now = turn.now;
        while let Some(open) = sides.left.pop_front_if(|open| open.last_chance <= now) {
            open.found.close(&self.plan, open.row, turn);
        }
        while let Some(kept) = sides.right.pop_front_if(|kept| last_use(&self.plan, kept) <= now) {
            turn.discard(kept.row);
        }
    }

    fn due(&self, sides: &Sides<F>) -> Due {
        let (left, right) = (
            sides.left.front().map(|open| open.last_chance),
            sides.right.front().map(|kept| last_use(&self.plan, kept)),
        );
        left.into_iter().chain(right).min().map_or(Due::Finished, Due::At)
    }

    fn footprint(&self, width: usize) -> Footprint {
        let aggregates = self.plan.summary.as_ref().map_or(0, |summary| summary.aggregates.len());
        let held =
            listed(size_of::<Open<F>>()) + footprint::row(width) + aggregates * size_of::<aggregate::Accumulator>();
        Footprint { key: LEAST_ROOM * size_of::<Open<F>>(), held, keeps_text: true }
    }

    fn deadlines(&self, sides: &Sides<F>) -> usize {
        sides.left.iter().filter(|open| self.opens_deadline(0) && open.found.is_awaited()).count()
    }

    fn opens_deadline(&self, port: usize) -> bool {
        port == 0 && self.plan.kind != JoinKind::Inner
    }

    fn held(&self, sides: &Sides<F>) -> usize {
        let collected = if self.collects { sides.left.iter().map(|open| open.found.held()).sum() } else { 0 };
        sides.left.len() + sides.right.len() + collected
    }
}

/// The latest time of a left row that can match this right row.
fn last_use(join: &Join, right: &Kept) -> Time {
    right.time.plus(-join.earliest)
}

/// The first of a left row's deadlines. If one is NULL nothing can match, and there is nothing to wait for.
fn first_bound(join: &Join, left: &Row, offset: impl Fn(&Deadline) -> Micros) -> Time {
    let bound = |deadline: &Deadline| {
        left.values[deadline.column].as_time().map_or(Time::START, |time| time.plus(offset(deadline)))
    };
    let lapse = || left.stamp.time.plus(join.loose.and_then(|loose| loose.ttl).unwrap_or(0));
    join.deadlines.iter().map(bound).min().unwrap_or_else(lapse)
}

/// Returns how many pairs it has tried.
fn take_left<F: Found>(join: &Join, sides: &mut Sides<F>, row: Row, is_full: bool, turn: &mut Turn) -> u64 {
    let last_chance = first_bound(join, &row, |deadline| deadline.last_chance);
    let must_wait = last_chance >= turn.now;
    if must_wait && is_full {
        turn.refuse(0, row);
        return 0;
    }
    let (mut open, mut tried) = (Open { row, last_chance, found: F::new(join) }, 0);
    let mut in_reach = sides.right.iter().take_while(|right| right.time <= last_chance);
    let goes_on = in_reach.all(|right| {
        tried += 1;
        open.found.meet(join, &open.row, &right.row, turn)
    });
    if !goes_on {
        turn.discard(open.row);
    } else if must_wait {
        turn.note(&open.row, || Note::Waits(last_chance));
        if sides.left.back().is_none_or(|last| last.last_chance <= last_chance) {
            sides.left.put(open);
        } else {
            sides.left.insert(sides.left.partition_point(|other| other.last_chance <= last_chance), open);
        }
    } else {
        open.found.close(join, open.row, turn);
    }
    tried
}
