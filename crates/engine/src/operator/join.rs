//! The interval join, which also decides presence and absence.
//!
//! Holds a left row until no right row can match it any more, and a right row for as long as a future left row could
//! look back to it. A key with neither is finished.

use std::collections::VecDeque;

use epzilla_model::{Micros, Time, Value};
use epzilla_sql::plan::{Deadline, Join, JoinKind};
use serde::{Deserialize, Serialize};

use super::{Due, Logic, REUSED_ROWS, Shape, Turn};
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

impl Logic for Join {
    type State = Sides;

    const FORMAT: u16 = 1;

    fn ignores_null_keys(&self, port: usize) -> bool {
        port == 1 || self.kind == JoinKind::Inner
    }

    fn is_second_port_passive(&self) -> bool {
        self.earliest >= 0
    }

    fn start(&self) -> Sides {
        Sides::default()
    }

    fn reuse(&self, sides: Sides) -> Option<Sides> {
        (sides.left.capacity() + sides.right.capacity() <= REUSED_ROWS).then_some(sides)
    }

    /// Left rows go first, so a right row need not be kept for left rows of its own time.
    fn rows(&self, sides: &mut Sides, [left, right]: &mut [Vec<Row>; 2], turn: &mut Turn) {
        for row in left.drain(..) {
            take_left(self, sides, row, turn);
        }
        for row in right.drain(..) {
            sides.left.retain_mut(|open| meet(self, open, &row, turn));
            if self.earliest >= 0 {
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
            close(self, open, turn);
        }
        while let Some(row) = sides.right.pop_front_if(|row| last_use(self, row) <= now) {
            turn.discard(row);
        }
    }

    fn due(&self, sides: &Sides) -> Due {
        let (left, right) =
            (sides.left.front().map(|open| open.last_chance), sides.right.front().map(|row| last_use(self, row)));
        left.into_iter().chain(right).min().map_or(Due::Finished, Due::At)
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

fn take_left(join: &Join, sides: &mut Sides, row: Row, turn: &mut Turn) {
    let last_chance = first_bound(join, &row, |deadline| deadline.last_chance);
    let must_wait = last_chance >= turn.now;
    if must_wait && join.held(sides) >= turn.room {
        return turn.refuse(0, row);
    }
    let mut open = Open { row, last_chance, has_matched: false };
    let mut in_reach = sides.right.iter().take_while(|right| right.stamp.time <= last_chance);
    if !in_reach.all(|right| meet(join, &mut open, right, turn)) {
        turn.discard(open.row);
    } else if must_wait {
        turn.note(&open.row, || Note::Waits(last_chance));
        sides.left.insert(sides.left.partition_point(|other| other.last_chance <= last_chance), open);
    } else {
        close(join, open, turn);
    }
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
