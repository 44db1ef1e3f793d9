//! `GROUP BY` over fixed windows and sessions: emits one row for each group once no later row can join it.
//!
//! Rows come in order of time, so a key has one open session at most. A key without open groups is finished.

use std::collections::VecDeque;

use epzilla_model::{Time, Value};
use epzilla_sql::plan::{Closing, Grouping};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::aggregated::Aggregated;
use super::footprint::{self, Footprint};
use super::{Due, Logic, Turn};
use crate::prefetch::prefetch;
use crate::row::{Row, append_all};

#[derive(Default, Serialize, Deserialize)]
pub struct Groups {
    /// Sorted by their values, which for fixed windows is the order in which they close.
    pub(super) open: VecDeque<Group>,
    /// The times of the open session's first and last row.
    session: Option<(Time, Time)>,
    /// The groups, and the values that their accumulators hold.
    held: usize,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Group {
    pub values: SmallVec<[Value; 2]>,
    pub aggregated: Aggregated,
}

impl Group {
    fn time(&self) -> Time {
        self.values.first().and_then(Value::as_time).unwrap_or(self.aggregated.latest.time)
    }
}

impl Groups {
    /// The place of the row's group, or where that belongs.
    #[inline(always)]
    fn find(&self, plan: &Grouping, row: &Row) -> Result<usize, usize> {
        let values = plan.groups.iter().map(|&column| &row.values[column]);
        self.open.binary_search_by(|group| group.values.iter().cmp(values.clone()))
    }

    #[inline(always)]
    fn find_or_open(&mut self, place: Result<usize, usize>, plan: &Grouping, row: &Row) -> &mut Aggregated {
        if let Err(at) = place {
            let aggregated = Aggregated::new(&plan.aggregates, row.stamp);
            let group = self.open.insert_mut(at, Group { values: SmallVec::new(), aggregated });
            plan.groups.iter().for_each(|&column| group.values.push(row.values[column].clone()));
            self.held += 1;
        }
        let (Ok(at) | Err(at)) = place;
        &mut self.open[at].aggregated
    }
}

impl Logic for Grouping {
    type State = Groups;

    const FORMAT: u16 = 1;
    const TAKES_ROWS_SINGLY: bool = true;
    const PREFETCH_STEPS: usize = 2;

    #[inline(always)]
    fn prefetch(&self, groups: &Groups, step: usize) {
        groups
            .open
            .back()
            .into_iter()
            .for_each(|group| if step == 0 { prefetch(group) } else { group.aggregated.prefetch() });
    }

    fn start(&self) -> Groups {
        Groups { open: VecDeque::with_capacity(1), session: None, held: 0 }
    }

    fn reuse(&self, groups: Groups) -> Option<Groups> {
        (groups.open.capacity() == 1).then_some(groups)
    }

    fn rows(&self, groups: &mut Groups, [rows, _]: &mut [Vec<Row>; 2], turn: &mut Turn) {
        for row in rows.drain(..) {
            let place = groups.find(self, &row);
            let counts =
                !matches!(self.closing, Closing::Session { filter: Some(column), .. } if !row.values[column].is_true());
            let may_grow = place.map_or(counts || groups.session.is_none(), |at| groups.open[at].aggregated.held() > 1);
            if may_grow && self.held(groups) >= turn.room {
                turn.refuse(0, row);
                continue;
            }
            if matches!(self.closing, Closing::Session { .. }) {
                groups.session = Some((groups.session.map_or(turn.now, |(first, _)| first), turn.now));
            }
            if counts {
                groups.held += groups.find_or_open(place, self, &row).add(&self.aggregates, &row, turn);
            }
            turn.discard(row);
        }
    }

    fn add_sum(&self, groups: &mut Groups, first: &Row, sum: &Aggregated, turn: &mut Turn) {
        let place = groups.find(self, first);
        if place.is_err() && self.held(groups) >= turn.room {
            return turn.refuse(0, first.clone());
        }
        groups.find_or_open(place, self, first).add_sum(&self.aggregates, sum, turn);
    }

    fn timer(&self, groups: &mut Groups, key: &[Value], turn: &mut Turn) {
        match self.closing {
            Closing::At { wait } => {
                let now = turn.now;
                while let Some(group) = groups.open.front().filter(|group| group.time().plus(wait) <= now) {
                    groups.held -= group.aggregated.held();
                    let name = |row: &mut _| [key, &group.values].into_iter().for_each(|part| append_all(part, row));
                    group.aggregated.emit(&self.aggregates, name, || group.aggregated.stamp_at(group.time()), turn);
                    groups.open.pop_front();
                }
            }
            Closing::Session { gap, .. } => {
                let Groups { open, session: Some((first, last)), .. } = std::mem::take(groups) else { return };
                let end = last.plus(gap);
                for group in open {
                    let edges = [first, end].map(Value::Timestamp);
                    let name =
                        |row: &mut _| [key, &group.values, &edges].into_iter().for_each(|it| append_all(it, row));
                    group.aggregated.emit(&self.aggregates, name, || group.aggregated.stamp_at(end), turn);
                }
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
        let values = if self.groups.len() > 2 { footprint::values(self.groups.len()) } else { 0 };
        Aggregated::footprint(&self.aggregates, size_of::<Group>() + values)
    }

    fn deadlines(&self, groups: &Groups) -> usize {
        groups.open.len()
    }

    fn held(&self, groups: &Groups) -> usize {
        groups.held.max(groups.session.is_some().into())
    }
}
