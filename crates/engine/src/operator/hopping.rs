//! `GROUP BY` over `HOP` or `CUMULATE`, where each row comes once, with the first of its windows.
//!
//! The rows between two ends of windows form a **pane**, and all of them are in the same windows. So a key keeps one
//! summary for each pane, and a window that closes adds up its panes. With an hour every five minutes, a row is added
//! once and not twelve times.
//!
//! Some aggregates cannot be added up from parts, such as a median. A row then goes into a pane for each of its windows,
//! which counts for that window alone.

use std::collections::VecDeque;

use epzilla_model::{Micros, Put, Time, Value, codec};
use epzilla_sql::plan::{Aggregate, AggregateFunction, Grouping};
use serde::{Deserialize, Serialize};

use super::aggregated::Aggregated;
use super::footprint::Footprint;
use super::grouping::{Group, Groups};
use super::keyed::Saved;
use super::{Due, Logic, Turn, unreadable};
use crate::aggregate::REREAD_COST;
use crate::meter;
use crate::network::FiltersId;
use crate::prefetch::prefetch;
use crate::row::{Row, Stamp, append_all};

#[derive(Clone, Copy)]
pub struct Windows {
    pub slide: Micros,
    /// A multiple of the slide.
    pub size: Micros,
    pub is_cumulative: bool,
    /// No row of a window has a time more than this after its end.
    pub wait: Micros,
}

impl Windows {
    /// Shows the row as it is in each of its windows. It comes with the start and end of the first in the columns `edges`.
    pub fn for_each(self, row: &mut Row, edges: [usize; 2], mut visit: impl FnMut(&Row, [Time; 2])) {
        let [start, end] = edges.map(|edge| row.time_in(edge));
        for nth in 0..=(self.last_end(start, end).0 - end.0) / self.slide {
            let end = end.plus(nth * self.slide);
            let window = [self.start_of(end, start), end];
            [row.values[edges[0]], row.values[edges[1]]] = window.map(Value::Timestamp);
            visit(row, window);
            row.stamp.rank.tie = row.stamp.rank.tie.wrapping_add(1);
        }
    }

    #[inline(always)]
    fn last_end(self, start: Time, end: Time) -> Time {
        if self.is_cumulative { start.plus(self.size) } else { end.plus(self.size - self.slide) }
    }

    /// `other` is the start of any window that shares a row with this one.
    #[inline(always)]
    fn start_of(self, end: Time, other: Time) -> Time {
        if self.is_cumulative { other } else { end.plus(-self.size) }
    }
}

pub struct Hopping {
    windows: Windows,
    aggregates: Vec<Aggregate>,
    /// The columns of a row's first window.
    edges: [usize; 2],
    adds_up: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Panes {
    /// By their `ends`.
    open: VecDeque<Pane>,
    /// The end of the next window, unless the first pane starts later.
    next: Time,
    /// As in `Aggregated`, of all panes.
    held: usize,
    #[serde(skip)]
    unwanted: Option<Unwanted>,
}

/// The next windows have the same panes as one that no reader wanted, and need not be added up.
#[derive(Clone, Copy)]
struct Unwanted {
    by: FiltersId,
    /// The end of the first window that has other panes.
    until: Time,
    panes: u64,
}

#[derive(Serialize, Deserialize)]
struct Pane {
    /// Of its first window.
    start: Time,
    /// Of its first and its last window.
    ends: [Time; 2],
    /// Its stamp is that which the row has in the first window.
    aggregated: Aggregated,
}

impl Hopping {
    pub fn new(Grouping { groups, aggregates, .. }: &Grouping, windows: Windows) -> Self {
        // Rows need not come in the order of their panes, so nothing may depend on their order.
        use AggregateFunction::{Avg, Count, Max, Min, Sum};
        let adds_up = |it: &Aggregate| {
            it.combines_in_any_grouping() && matches!(it.function, Count | Sum(_) | Avg(_) | Min | Max)
        };
        Self {
            windows,
            aggregates: aggregates.clone(),
            edges: [groups[1], groups[0]],
            adds_up: aggregates.iter().all(adds_up),
        }
    }

    /// Returns whether there was room.
    #[inline(always)]
    fn add(&self, panes: &mut Panes, start: Time, ends: [Time; 2], row: &Row, turn: &mut Turn) -> bool {
        let Some(at) = self.find_or_open(panes, start, ends, row, turn) else { return false };
        panes.held += panes.open[at].aggregated.add(&self.aggregates, row, turn);
        true
    }

    /// The place of a pane that is about to change. `None` if there is no room for that.
    #[inline(always)]
    fn find_or_open(
        &self,
        panes: &mut Panes,
        start: Time,
        ends: [Time; 2],
        row: &Row,
        turn: &mut Turn,
    ) -> Option<usize> {
        let place = match panes.open.back() {
            Some(last) if last.ends == ends => Ok(panes.open.len() - 1),
            Some(last) if last.ends > ends => panes.open.binary_search_by_key(&ends, |pane| pane.ends),
            _ => Err(panes.open.len()),
        };
        if panes.held >= turn.room && place.map_or(true, |at| panes.open[at].aggregated.held() > 1) {
            return None;
        }
        if let Err(at) = place {
            // Each window that it opens will give a row.
            let known = at.checked_sub(1).map_or(ends[0], |before| panes.open[before].ends[1].max(ends[0]));
            turn.spend(meter::ROW * ((ends[1].0 - known.0).max(0) / self.windows.slide) as u64);
            panes.open.insert(at, Pane { start, ends, aggregated: Aggregated::new(&self.aggregates, row.stamp) });
            panes.held += 1;
        }
        if let Some(unwanted) = &mut panes.unwanted {
            unwanted.until = unwanted.until.min(ends[0]);
        }
        let (Ok(at) | Err(at)) = place;
        Some(at)
    }

    /// That of the pane's last row in the window with this end.
    #[inline(always)]
    fn stamp_in(&self, pane: &Pane, end: Time) -> Stamp {
        let mut stamp = pane.aggregated.latest;
        stamp.rank.tie = stamp.rank.tie.wrapping_add(((end.0 - pane.ends[0].0) / self.windows.slide) as u64);
        stamp
    }

    /// Gives the row of the window with this end. Returns how many panes it has had to add up.
    #[inline(never)]
    fn close(&self, panes: &mut Panes, key: &[Value], end: Time, filters: Option<FiltersId>, turn: &mut Turn) -> u64 {
        let (first, mut added) = (&panes.open[0], 0);
        let name = |row: &mut Vec<Value>| {
            append_all(key, row);
            row.put(Value::Timestamp(end));
            row.put(Value::Timestamp(self.windows.start_of(end, first.start)));
        };
        let (mut last_alike, mut later) = (first.ends[1], panes.open.get(1));
        let is_wanted = if !self.adds_up || later.is_none_or(|second| second.ends[0] > end) {
            first.aggregated.emit(&self.aggregates, name, || Stamp { time: end, ..self.stamp_in(first, end) }, turn)
        } else {
            let parts = || panes.open.iter().take_while(|it| it.ends[0] <= end).filter(|it| end <= it.ends[1]);
            let mut window = Aggregated::new(&self.aggregates, first.aggregated.latest);
            for pane in parts() {
                window.merge(&self.aggregates, &pane.aggregated, turn);
                (added, last_alike) = (added + 1, last_alike.min(pane.ends[1]));
            }
            later = panes.open.range(added as usize..).find(|pane| pane.ends[0] > end);
            let latest = || parts().map(|pane| self.stamp_in(pane, end)).max_by_key(|stamp| stamp.rank);
            window.emit(&self.aggregates, name, || Stamp { time: end, ..latest().unwrap_or(window.latest) }, turn)
        };
        let until = last_alike.plus(1).min(later.map_or(Time::END, |pane| pane.ends[0]));
        panes.unwanted = filters.filter(|_| !is_wanted).map(|by| Unwanted { by, until, panes: added });
        added
    }

    fn next_end(panes: &Panes) -> Option<Time> {
        panes.open.front().map(|pane| pane.ends[0].max(panes.next))
    }
}

impl Logic for Hopping {
    type State = Panes;

    const FORMAT: u16 = 2;
    const TAKES_ROWS_SINGLY: bool = true;
    const PREFETCH_STEPS: usize = 1;

    /// Format 1 had a group for each window, and a waiting row for each too, of which the first has the least tie.
    fn migrate(&self, format: u16, bytes: &[u8]) -> Result<Saved<Panes>, codec::Error> {
        if self.windows.is_cumulative {
            // No release had those.
            return Err(unreadable::<Self>(format));
        }
        let (mut waiting, keys): Saved<Groups> = codec::decode(bytes)?;
        waiting.retain(|it| it.row.stamp.rank.tie.is_multiple_of((self.windows.size / self.windows.slide) as u64));
        let pane = |Group { values, aggregated }| {
            let [end, start] = [0, 1].map(|at| values.get(at).and_then(Value::as_time).unwrap_or(Time::END));
            Pane { start, ends: [end; 2], aggregated }
        };
        let panes = |groups: Groups| {
            let open = VecDeque::from_iter(groups.open.into_iter().map(pane));
            Panes {
                held: open.iter().map(|pane| pane.aggregated.held()).sum(),
                open,
                next: Time::START,
                unwanted: None,
            }
        };
        Ok((waiting, keys.into_iter().map(|(key, seen, groups)| (key, seen, panes(groups))).collect()))
    }

    #[inline(always)]
    fn prefetch(&self, panes: &Panes, _: usize) {
        let ends = [panes.open.front(), panes.open.back()];
        ends.into_iter().flatten().for_each(|pane| prefetch(pane));
    }

    fn start(&self) -> Panes {
        Panes { open: VecDeque::with_capacity(1), next: Time::START, held: 0, unwanted: None }
    }

    fn rows(&self, panes: &mut Panes, [rows, _]: &mut [Vec<Row>; 2], turn: &mut Turn) {
        for mut row in rows.drain(..) {
            let [start, end] = self.edges.map(|edge| row.time_in(edge));
            let last_end = self.windows.last_end(start, end);
            let is_added = self.adds_up && self.add(panes, start, [end, last_end], &row, turn);
            if !is_added && turn.spend(meter::ROW * ((last_end.0 - end.0) / self.windows.slide) as u64) {
                let before = panes.held;
                self.windows.for_each(&mut row, self.edges, |row, [start, end]| {
                    if self.adds_up || !self.add(panes, start, [end; 2], row, turn) {
                        turn.refuse(0, row.clone());
                    }
                });
                turn.flow.hold((panes.held - before) * self.footprint(0).held);
            }
            turn.discard(row);
        }
    }

    fn add_sum(&self, panes: &mut Panes, first: &Row, sum: &Aggregated, turn: &mut Turn) {
        let [start, end] = self.edges.map(|edge| first.time_in(edge));
        match self.find_or_open(panes, start, [end, self.windows.last_end(start, end)], first, turn) {
            Some(at) => panes.open[at].aggregated.add_sum(&self.aggregates, sum, turn),
            None => turn.refuse(0, first.clone()),
        }
    }

    fn timer(&self, panes: &mut Panes, key: &[Value], turn: &mut Turn) {
        while let Some(end) = Self::next_end(panes).filter(|end| end.plus(self.windows.wait) <= turn.now) {
            let filters = turn.flow.network.filters_blind_to(turn.node, key.len()..key.len() + 2);
            let added = match panes.unwanted {
                Some(Unwanted { by, until, panes }) if end < until && Some(by) == filters && !turn.is_traced() => panes,
                _ => self.close(panes, key, end, filters, turn),
            };
            while let Some(pane) = panes.open.front().filter(|pane| pane.ends[1] <= end) {
                panes.held -= pane.aggregated.held();
                panes.open.pop_front();
            }
            panes.next = end.plus(self.windows.slide);
            // A leap of the watermark closes many windows of each key at once, and so can give far more than is held.
            let is_leap = turn.now.plus(self.windows.slide) < turn.watermark;
            let cost = REREAD_COST * added + if is_leap && self.adds_up { meter::ROW } else { 0 };
            if (is_leap || cost > meter::NEGLIGIBLE) && !turn.spend(cost) {
                return *panes = self.start();
            }
        }
    }

    #[inline(always)]
    fn due(&self, panes: &Panes) -> Due {
        Self::next_end(panes).map_or(Due::Finished, |end| Due::At(end.plus(self.windows.wait)))
    }

    fn footprint(&self, _: usize) -> Footprint {
        Aggregated::footprint(&self.aggregates, size_of::<Pane>())
    }

    fn deadlines(&self, panes: &Panes) -> usize {
        let mut next = panes.next;
        let opened = |pane: &Pane| {
            let first = std::mem::replace(&mut next, pane.ends[1].plus(self.windows.slide));
            next = next.max(first);
            ((next.0 - first.max(pane.ends[0]).0) / self.windows.slide) as usize
        };
        panes.open.iter().map(opened).sum()
    }

    fn held(&self, panes: &Panes) -> usize {
        panes.held
    }
}
