//! Joins, `EXISTS` and `IN`, against a stream or the table.

use epzilla_model::{Time, Value};

use super::scalar::{Scope, is_among, not};
use super::{Evaluator, Row, Stop};
use crate::model::{Column, Link, LinkKind};

impl Evaluator<'_> {
    /// What becomes of `left`. `stream` is the link's source, unless that is the table.
    pub(super) fn link(&self, link: &Link, left: &Row, stream: &[Row]) -> Result<Vec<Row>, Stop> {
        let is_lookup = link.deadlines.is_empty();
        let table = if is_lookup { self.history.table(left.release)? } else { Vec::new() };
        let mut matches = Vec::new();
        for right in table.iter().chain(stream) {
            let mut pair = left.clone();
            pair.tables.push(right.tables[0].clone());
            if Scope::of(&pair).holds(Some(&link.on))? {
                if !is_lookup {
                    pair.wait(right.time, right.time);
                    pair.arrival = left.arrival.zip(right.arrival).map(|(left, right)| left.max(right));
                }
                matches.push(pair);
            }
        }

        let mut alone = left.clone();
        if matches.is_empty() && !is_lookup {
            let bounds = link.deadlines.iter().map(|bound| (left.ts(bound.table).plus(bound.offset), bound.strict));
            let deadline = bounds.clone().map(|(time, _)| time).min();
            let last_chance = bounds.map(|(time, strict)| time.plus(-i64::from(strict))).min();
            alone.wait(deadline.expect("it has a bound"), last_chance.expect("it has a bound"));
        }
        let (mut rows, answer) = match &link.kind {
            LinkKind::Left if matches.is_empty() => {
                alone.tables.push(Column::ALL.map(|_| Value::Null).into());
                (vec![alone], Value::Null)
            }
            LinkKind::Inner | LinkKind::Left => (matches, Value::Null),
            LinkKind::Exists => {
                if !is_lookup && !matches.is_empty() {
                    let time = earliest_witness(&matches, link.table)?;
                    alone.wait(time, time);
                    alone.arrival = None;
                }
                (vec![alone], Value::Boolean(!matches.is_empty()))
            }
            LinkKind::In { value, column, negated } => {
                let members = matches.iter().map(|pair| pair.cell(link.table, *column));
                let found = is_among(&Scope::of(left).value(value)?, members);
                (vec![alone], if *negated { not(&found) } else { found })
            }
        };
        rows.iter_mut().for_each(|row| row.answers.push(answer.clone()));
        Ok(rows)
    }
}

/// A derived witness has a time column and a time of its own, and it is open which of them makes it the earliest.
fn earliest_witness(matches: &[Row], table: usize) -> Result<Time, Stop> {
    let (ts, time) = matches.iter().map(|pair| (pair.ts(table), pair.time)).min().expect("there is a match");
    let agreed = matches.iter().all(|pair| pair.time == time || (pair.time > time && pair.ts(table) > ts));
    if agreed { Ok(time) } else { Err(Stop::Undetermined) }
}

impl Row {
    fn wait(&mut self, time: Time, due: Time) {
        self.time = self.time.max(time);
        self.due = self.due.max(due);
        self.release = None;
    }
}
