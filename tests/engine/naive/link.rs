//! Joins, `EXISTS` and `IN`, against a stream or the table.

use epzilla_model::{Time, Value};

use super::scalar::{Scope, is_among, not};
use super::{Evaluator, Row, Stop};
use crate::model::{Column, Link, LinkKind};

impl Evaluator<'_> {
    /// What becomes of `left`, one of `lefts`. `stream` is the link's source, unless that is the table.
    pub(super) fn link(&self, link: &Link, left: &Row, lefts: &[Row], stream: &[Row]) -> Result<Vec<Row>, Stop> {
        let is_lookup = link.deadlines.is_empty();
        let table = if is_lookup { self.history.table(left.release)? } else { Vec::new() };
        let mut partners = Vec::new();
        for right in table.iter().chain(stream) {
            partners.extend(Scope::of(&pair(left, right)).holds(Some(&link.on))?.then_some(right));
        }
        let is_as_of = matches!(link.kind, LinkKind::AsOf { .. });
        if is_as_of {
            partners = match latest(&partners)? {
                Some(partner) if self.remembers(link, partner, left, lefts)? => vec![partner],
                _ => Vec::new(),
            };
        }
        let mut matches = Vec::new();
        for right in partners {
            let mut pair = pair(left, right);
            if !is_lookup {
                pair.wait(right.time, right.time);
            }
            // `ASOF` only adds columns, so its rows stay in the order of the left ones.
            if !is_lookup && !is_as_of {
                pair.arrival = left.arrival.zip(right.arrival).map(|(left, right)| left.max(right));
            }
            matches.push(pair);
        }

        let mut alone = left.clone();
        if matches.is_empty() && !is_lookup && !is_as_of {
            let bounds = link.deadlines.iter().map(|bound| (left.ts(bound.table).plus(bound.offset), bound.strict));
            let deadline = bounds.clone().map(|(time, _)| time).min();
            let last_chance = bounds.map(|(time, strict)| time.plus(-i64::from(strict))).min();
            alone.wait(deadline.expect("it has a bound"), last_chance.expect("it has a bound"));
        }
        let (mut rows, answer) = match &link.kind {
            LinkKind::Left | LinkKind::AsOf { outer: true } if matches.is_empty() => {
                alone.tables.push(Column::ALL.map(|_| Value::Null).into());
                (vec![alone], Value::Null)
            }
            LinkKind::Inner | LinkKind::Left | LinkKind::AsOf { .. } => (matches, Value::Null),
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

    /// Whether `state_ttl` has spared the partner. It is open whether other left rows keep the key from being quiet.
    fn remembers(&self, link: &Link, partner: &Row, left: &Row, lefts: &[Row]) -> Result<bool, Stop> {
        let time = |row: &Row| row.ts(link.deadlines[0].table);
        let Some(ttl) = self.state_ttl.filter(|&ttl| time(left) >= partner.ts(0).plus(ttl)) else { return Ok(true) };
        let asks = |other: &&Row| Scope::of(&pair(other, partner)).holds(Some(&link.on)) == Ok(true);
        let mut times: Vec<_> = lefts.iter().filter(asks).map(time).filter(|&other| other <= time(left)).collect();
        times.push(partner.ts(0));
        times.sort();
        if times.windows(2).any(|pair| pair[1] >= pair[0].plus(ttl)) { Ok(false) } else { Err(Stop::Undetermined) }
    }
}

fn pair(left: &Row, right: &Row) -> Row {
    Row { tables: [&left.tables, &right.tables[..1]].concat(), ..left.clone() }
}

/// Of the rows with the greatest time, the last to arrive.
fn latest<'a>(rows: &[&'a Row]) -> Result<Option<&'a Row>, Stop> {
    let Some(&last) = rows.iter().max_by_key(|row| (row.ts(0), row.arrival)) else { return Ok(None) };
    let is_open = rows.iter().any(|row| row.ts(0) == last.ts(0) && row.is_unordered_with(last));
    if is_open { Err(Stop::Undetermined) } else { Ok(Some(last)) }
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
