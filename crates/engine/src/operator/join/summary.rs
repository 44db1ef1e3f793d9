//! A subquery that is used as a value: each left row leaves at its deadline, with aggregates over its matches.

use epzilla_expr::Row as Operands;
use epzilla_model::Time;
use epzilla_sql::plan::{Join, Summary};
use serde::{Deserialize, Serialize};

use super::{Found, first_bound};
use crate::aggregate::Totals;
use crate::operator::{Shape, Turn};
use crate::row::Row;
use crate::trace::{Note, Sources};

#[derive(Serialize, Deserialize)]
pub struct Summarised {
    totals: Totals,
    /// Only while rows are traced.
    #[serde(skip)]
    sources: Option<Box<Sources>>,
}

fn summary(join: &Join) -> &Summary {
    join.summary.as_ref().expect("only a join with a summary is made so")
}

impl Found for Summarised {
    fn new(join: &Join) -> Self {
        Self { totals: Totals::new(summary(join)), sources: None }
    }

    fn meet(&mut self, join: &Join, left: &Row, right: &Row, turn: &mut Turn) -> bool {
        let pair = Operands::pair(&left.values, &right.values);
        let counted = join
            .condition
            .test(pair)
            .and_then(|matches| if matches { self.totals.add(summary(join), pair).map(|()| true) } else { Ok(false) });
        match counted {
            Ok(false) => turn.note(left, || Note::Missed(right.stamp, right.values.clone())),
            Ok(true) => turn.trace(|tracer| {
                if self.sources.is_none() {
                    tracer.add_source(self.sources.insert(Box::default()), &left.stamp, None);
                }
                tracer.add_source(self.sources.get_or_insert_default(), &right.stamp, Some("counted"));
            }),
            // Nobody knows the aggregates without this pair, so the left row gives nothing.
            Err(fault) => {
                let pair =
                    turn.spares().copy(&left.stamp.joined(&right.stamp), &[&left.values[..], &right.values].concat());
                turn.cite(&pair.stamp, [(&left.stamp, None), (&right.stamp, None)]);
                turn.fail(pair, Shape::Inputs, fault);
                return false;
            }
        }
        true
    }

    fn close(self, join: &Join, mut row: Row, turn: &mut Turn) {
        let deadline = first_bound(join, &row, |deadline| deadline.offset);
        row.stamp.time = row.stamp.time.max(deadline);
        match self.sources {
            Some(sources) => turn.trace(|tracer| tracer.cite_all(&row.stamp, *sources)),
            None => turn.note(&row, || Note::Unmatched(Some(deadline).filter(|time| *time != Time::START))),
        }
        match self.totals.append_to(summary(join), &mut row.values) {
            Ok(()) => turn.emit(row),
            Err(fault) => turn.fail(row, Shape::Output, fault),
        }
    }

    fn is_awaited(&self) -> bool {
        true
    }

    fn held(&self) -> usize {
        self.totals.held()
    }
}
