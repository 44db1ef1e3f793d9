//! The interval join, which also decides presence and absence.
//!
//! Holds a left row until no right row can match it any more, and a right row for as long as a future left row could
//! look back to it. A key with neither is finished.

use std::collections::VecDeque;

use epzilla_expr::measured;
use epzilla_model::{Micros, Time, Value};
use epzilla_sql::plan::{Deadline, Join, JoinKind};
use serde::{Deserialize, Serialize};

use super::footprint::{self, Footprint, LEAST_ROOM, listed};
use super::{Due, Logic, REUSED_ROWS, Shape, Turn};
use crate::meter;
use crate::row::Row;
use crate::trace::Note;

#[derive(Default, Serialize, Deserialize)]
pub struct Sides {
    /// By `last_chance`.
    left: VecDeque<Open>,
    /// By time.
    right: VecDeque<Row>,
}

/// A left row that a later right row may match.
#[derive(Serialize, Deserialize)]
struct Open {
    row: Row,
    last_chance: Time,
    has_matched: bool,
}

/// The meter counts the pairs that a row tries, and the rows that it makes, beyond this many each.
const FREE: u64 = 4;

pub struct IntervalJoin {
    plan: Join,
    condition_cost: u64,
}

impl IntervalJoin {
    pub fn new(plan: &Join) -> Self {
        Self { plan: plan.clone(), condition_cost: plan.condition.fixed_cost() }
    }

    /// Runs `take`, which returns how many pairs it has tried. Returns whether the join may go on.
    #[inline(always)]
    fn metered(&self, turn: &mut Turn, pair_cost: u64, take: impl FnOnce(&mut Turn) -> u64) -> bool {
        let before = turn.emitted.rows.len();
        let (tried, cost) = measured(|| take(turn));
        let made = (turn.emitted.rows.len() - before) as u64;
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

impl Logic for IntervalJoin {
    type State = Sides;

    const FORMAT: u16 = 1;

    fn ignores_null_keys(&self, port: usize) -> bool {
        port == 1 || self.plan.kind == JoinKind::Inner
    }

    fn is_second_port_passive(&self) -> bool {
        self.plan.earliest >= 0
    }

    fn start(&self) -> Sides {
        Sides::default()
    }

    fn reuse(&self, sides: Sides) -> Option<Sides> {
        (sides.left.capacity() + sides.right.capacity() <= REUSED_ROWS).then_some(sides)
    }

    /// Left rows go first, so a right row need not be kept for left rows of its own time.
    fn rows(&self, sides: &mut Sides, [left, right]: &mut [Vec<Row>; 2], turn: &mut Turn) {
        let (join, right) = (&self.plan, right.drain(..));
        for row in left.drain(..) {
            if !self.metered(turn, self.pair_cost(&row, sides.right.len()), |turn| take_left(join, sides, row, turn)) {
                return;
            }
        }
        for row in right {
            let tried = sides.left.len();
            let meet_all = |turn: &mut Turn| {
                sides.left.retain_mut(|open| meet(join, open, &row, turn));
                tried as u64
            };
            if !self.metered(turn, self.pair_cost(&row, tried), meet_all) {
                return;
            } else if join.earliest >= 0 {
                turn.discard(row);
            } else if self.held(sides) < turn.room {
                sides.right.push_back(row);
            } else {
                turn.refuse(1, row);
            }
        }
    }

    fn timer(&self, sides: &mut Sides, _: &[Value], turn: &mut Turn) {
        let now = turn.now;
        while let Some(open) = sides.left.pop_front_if(|open| open.last_chance <= now) {
            close(&self.plan, open, turn);
        }
        while let Some(row) = sides.right.pop_front_if(|row| last_use(&self.plan, row) <= now) {
            turn.discard(row);
        }
    }

    fn due(&self, sides: &Sides) -> Due {
        let (left, right) =
            (sides.left.front().map(|open| open.last_chance), sides.right.front().map(|row| last_use(&self.plan, row)));
        left.into_iter().chain(right).min().map_or(Due::Finished, Due::At)
    }

    fn footprint(&self, width: usize) -> Footprint {
        let held = listed(size_of::<Open>()) + footprint::row(width);
        Footprint { key: LEAST_ROOM * size_of::<Open>(), held, keeps_text: true }
    }

    fn deadlines(&self, sides: &Sides) -> usize {
        sides.left.iter().filter(|open| self.opens_deadline(0) && !open.has_matched).count()
    }

    fn opens_deadline(&self, port: usize) -> bool {
        port == 0 && self.plan.kind != JoinKind::Inner
    }

    fn held(&self, sides: &Sides) -> usize {
        sides.left.len() + sides.right.len()
    }
}

/// The latest time of a left row that can match this right row.
fn last_use(join: &Join, right: &Row) -> Time {
    right.stamp.time.plus(-join.earliest)
}

/// The first of a left row's deadlines. If one is NULL nothing can match, and there is nothing to wait for.
fn first_bound(join: &Join, left: &Row, offset: impl Fn(&Deadline) -> Micros) -> Time {
    let bound = |deadline: &Deadline| {
        left.values[deadline.column].as_time().map_or(Time::START, |time| time.plus(offset(deadline)))
    };
    join.deadlines.iter().map(bound).min().unwrap_or(Time::START)
}

/// Returns how many pairs it has tried.
fn take_left(join: &Join, sides: &mut Sides, row: Row, turn: &mut Turn) -> u64 {
    let last_chance = first_bound(join, &row, |deadline| deadline.last_chance);
    let must_wait = last_chance >= turn.now;
    if must_wait && sides.left.len() + sides.right.len() >= turn.room {
        turn.refuse(0, row);
        return 0;
    }
    let (mut open, mut tried) = (Open { row, last_chance, has_matched: false }, 0);
    let mut in_reach = sides.right.iter().take_while(|right| right.stamp.time <= last_chance);
    let goes_on = in_reach.all(|right| {
        tried += 1;
        meet(join, &mut open, right, turn)
    });
    if !goes_on {
        turn.discard(open.row);
    } else if must_wait {
        turn.note(&open.row, || Note::Waits(last_chance));
        sides.left.insert(sides.left.partition_point(|other| other.last_chance <= last_chance), open);
    } else {
        close(join, open, turn);
    }
    tried
}

/// Tries one pair. Returns whether the left row still waits for others.
#[inline]
fn meet(join: &Join, open: &mut Open, right: &Row, turn: &mut Turn) -> bool {
    let left = &open.row;
    match join.condition.test(epzilla_expr::Row::pair(&left.values, &right.values)) {
        Ok(false) => {
            turn.note(left, || Note::Missed(right.stamp, right.values.clone()));
            return true;
        }
        Ok(true) => {
            let mut row = turn.spares.copy(&left.stamp, &left.values);
            if join.kind == JoinKind::Exists {
                row.stamp.time = row.stamp.time.max(right.stamp.time);
                row.values.push(Value::Boolean(true));
            } else {
                row.stamp = left.stamp.joined(&right.stamp);
                row.values.extend_from_slice(&right.values);
            }
            turn.cite(&row.stamp, [(&left.stamp, None), (&right.stamp, None)]);
            turn.emit(row);
        }
        // Nobody knows whether the pair matches, so the left row must not be reported as having no match.
        Err(fault) => {
            let pair = turn.spares.copy(&left.stamp.joined(&right.stamp), &[&left.values[..], &right.values].concat());
            turn.cite(&pair.stamp, [(&left.stamp, None), (&right.stamp, None)]);
            turn.fail(pair, Shape::Inputs, fault);
        }
    }
    open.has_matched = true;
    join.kind != JoinKind::Exists
}

/// Ends a left row's wait, and reports it if it found no match.
fn close(join: &Join, Open { mut row, has_matched, .. }: Open, turn: &mut Turn) {
    let deadline = |row: &Row| first_bound(join, row, |deadline| deadline.offset);
    if !has_matched {
        turn.note(&row, || Note::Unmatched(Some(deadline(&row)).filter(|time| *time != Time::START)));
    }
    if has_matched || join.kind == JoinKind::Inner {
        return turn.discard(row);
    }
    row.stamp.time = row.stamp.time.max(deadline(&row));
    if join.kind == JoinKind::Exists {
        row.values.push(Value::Boolean(false));
    } else {
        row.values.extend(std::iter::repeat_n(Value::Null, join.right_width));
    }
    turn.emit(row);
}
