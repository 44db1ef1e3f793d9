//! A join that gives a row for each match or for the first, and one for a left row that has had none.

use epzilla_model::{Time, Value};
use epzilla_sql::plan::{Join, JoinKind};
use serde::{Deserialize, Serialize};

use super::{Found, first_bound};
use crate::operator::{Shape, Turn};
use crate::row::Row;
use crate::trace::Note;

#[derive(Serialize, Deserialize)]
pub struct HasMatched(bool);

impl Found for HasMatched {
    fn new(_: &Join) -> Self {
        Self(false)
    }

    #[inline]
    fn meet(&mut self, join: &Join, left: &Row, right: &Row, turn: &mut Turn) -> bool {
        match join.condition.test(epzilla_expr::Row::pair(&left.values, &right.values)) {
            Ok(false) => {
                turn.note(left, || Note::Missed(right.stamp, right.values.clone()));
                return true;
            }
            Ok(true) => {
                let mut row = turn.spares().copy(&left.stamp, &left.values);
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
                let pair =
                    turn.spares().copy(&left.stamp.joined(&right.stamp), &[&left.values[..], &right.values].concat());
                turn.cite(&pair.stamp, [(&left.stamp, None), (&right.stamp, None)]);
                turn.fail(pair, Shape::Inputs, fault);
            }
        }
        self.0 = true;
        join.kind != JoinKind::Exists
    }

    fn close(self, join: &Join, mut row: Row, turn: &mut Turn) {
        let Self(has_matched) = self;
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

    fn is_awaited(&self) -> bool {
        !self.0
    }
}
