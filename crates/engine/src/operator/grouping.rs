//! `GROUP BY` over fixed windows and sessions: emits one row for each group once no later row can join it.
//!
//! Rows come in order of time, so a key has one open session at most. A key without open groups is finished.

use std::collections::VecDeque;

use epzilla_model::{Digest, Time, Value};
use epzilla_sql::plan::{Closing, Grouping};
use serde::{Deserialize, Serialize};

use super::footprint::{self, Footprint, LEAST_ROOM, listed};
use super::{Due, Logic, Shape, Turn};
use crate::aggregate::{self, Accumulator, COLLECTED_BYTES};
use crate::row::{Row, Stamp};
use crate::trace::Sources;

#[derive(Default, Serialize, Deserialize)]
pub struct Groups {
    /// Sorted by their values, which for fixed windows is the order in which they close.
    open: VecDeque<Group>,
    /// The times of the open session's first and last row.
    session: Option<(Time, Time)>,
    /// The groups, and the values that their accumulators hold.
    held: usize,
}

#[derive(Serialize, Deserialize)]
struct Group {
    values: Box<[Value]>,
    accumulators: Box<[Accumulator]>,
    /// Of the row that arrived last.
    latest: Stamp,
    /// Only while rows are traced.
    #[serde(skip)]
    sources: Option<Box<Sources>>,
}

impl Group {
    fn held(&self) -> usize {
        1 + self.accumulators.iter().map(Accumulator::held).sum::<usize>()
    }

    fn time(&self) -> Time {
        self.values.first().and_then(Value::as_time).unwrap_or(self.latest.time)
    }
}

impl Logic for Grouping {
    type State = Groups;

    const FORMAT: u16 = 1;

    fn start(&self) -> Groups {
        Groups::default()
    }

    fn rows(&self, groups: &mut Groups, [rows, _]: &mut [Vec<Row>; 2], turn: &mut Turn) {
        for row in rows.drain(..) {
            let values = self.groups.iter().map(|&column| &row.values[column]);
            let place = groups.open.binary_search_by(|group| group.values.iter().cmp(values.clone()));
            let counts =
                !matches!(self.closing, Closing::Session { filter: Some(column), .. } if !row.values[column].is_true());
            let may_grow = place.map_or(counts || groups.session.is_none(), |at| groups.open[at].held() > 1);
            if may_grow && self.held(groups) >= turn.room {
                turn.refuse(0, row);
                continue;
            }
            if matches!(self.closing, Closing::Session { .. }) {
                groups.session = Some((groups.session.map_or(turn.now, |(first, _)| first), turn.now));
            }
            if counts {
                if let Err(at) = place {
                    let accumulators = self.aggregates.iter().map(Accumulator::new).collect();
                    let values = values.cloned().collect();
                    groups.open.insert(at, Group { values, accumulators, latest: row.stamp, sources: None });
                    groups.held += 1;
                }
                let (Ok(at) | Err(at)) = place;
                groups.held += add(self, &mut groups.open[at], &row);
                turn.trace(|tracer| {
                    tracer.add_source(groups.open[at].sources.get_or_insert_default(), &row.stamp, None)
                });
            }
            turn.discard(row);
        }
    }

    fn timer(&self, groups: &mut Groups, key: &[Value], turn: &mut Turn) {
        match self.closing {
            Closing::At { wait } => {
                let now = turn.now;
                while let Some(group) = groups.open.pop_front_if(|group| group.time().plus(wait) <= now) {
                    groups.held -= group.held();
                    emit(self, key, &group, group.time(), &[], turn);
                }
            }
            Closing::Session { gap, .. } => {
                let Groups { open, session: Some((first, last)), .. } = std::mem::take(groups) else { return };
                let end = last.plus(gap);
                open.iter().for_each(|group| emit(self, key, group, end, &[first, end].map(Value::Timestamp), turn));
            }
        }
    }

    fn due(&self, groups: &Groups) -> Due {
        let due = match self.closing {
            Closing::At { wait } => groups.open.front().map(|group| group.time().plus(wait)),
            Closing::Session { gap, .. } => groups.session.map(|(_, last)| last.plus(gap)),
        };
        due.map_or(Due::Finished, Due::At)
    }

    fn footprint(&self, _: usize) -> Footprint {
        let parts = footprint::values(self.groups.len()) + self.aggregates.len() * size_of::<Accumulator>();
        let (key, group) = (LEAST_ROOM * size_of::<Group>(), listed(size_of::<Group>()) + parts);
        if self.aggregates.iter().any(aggregate::collects) {
            // Most of what is held are then values, and not groups.
            return Footprint { key: key + group + 2 * COLLECTED_BYTES, held: COLLECTED_BYTES, keeps_text: true };
        }
        Footprint { key, held: group, keeps_text: self.aggregates.iter().any(aggregate::keeps_values) }
    }

    fn deadlines(&self, groups: &Groups) -> usize {
        groups.open.len()
    }

    fn held(&self, groups: &Groups) -> usize {
        groups.held.max(groups.session.is_some().into())
    }
}

/// Returns by how much the group has grown.
fn add(grouping: &Grouping, group: &mut Group, row: &Row) -> usize {
    let before = group.held();
    for (aggregate, accumulator) in grouping.aggregates.iter().zip(&mut group.accumulators) {
        if let Some(input) = aggregate::input(aggregate, &row.values) {
            accumulator.add(aggregate, &input);
        }
    }
    if row.stamp.rank > group.latest.rank {
        group.latest = row.stamp;
    }
    group.held() - before
}

fn emit(grouping: &Grouping, key: &[Value], group: &Group, time: Time, edges: &[Value], turn: &mut Turn) {
    let mut row = turn.spares.copy(&Stamp { time, ..group.latest }, key);
    row.values.extend(group.values.iter().chain(edges).cloned());
    row.stamp.rank.lineage = Digest::of(&row.values);
    turn.trace(|tracer| tracer.cite_all(&row.stamp, group.sources.as_deref().cloned().unwrap_or_default()));
    for (aggregate, accumulator) in grouping.aggregates.iter().zip(&group.accumulators) {
        match accumulator.result(aggregate) {
            Ok(value) => row.values.push(value),
            Err(fault) => return turn.fail(row, Shape::Output, fault),
        }
    }
    turn.emit(row);
}
