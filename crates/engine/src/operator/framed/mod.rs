//! Window functions that may look ahead: `lead`, ranks, frames that follow the current row, and anything over a
//! partition that closes, such as the rows of one fixed window.
//!
//! A key's rows wait in a line. Each function takes every row as it comes, and then fills in its result for as many
//! rows, from the front, as it knows enough about. A row leaves when all have. Say the functions are `rank()` and
//! `lead(x)`: the first answers for a row at once, and the second when the next row is there. When the partition
//! closes, all that can be known is known, and the line empties.

mod memory;

use std::collections::VecDeque;

use epzilla_model::{Micros, Time, Value};
use epzilla_sql::plan::{Extent, Framed, FramedFunction, Partitions};
use memory::{Memory, Place};
use serde::{Deserialize, Serialize};

use super::footprint::{self, Footprint, listed};
use super::{Due, END_OF_INPUT, Logic, Shape, Turn, compare_by};
use crate::aggregate::{self, COLLECTED_BYTES, Partial, REREAD_COST};
use crate::row::Row;
use crate::trace::{Note, Sources};

pub struct Framer {
    plan: Framed,
    /// How long a row matters to later ones, if only time decides that.
    reach: Option<Micros>,
    /// Whether a row leaves with the time of its leaving.
    delays: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Partition {
    line: VecDeque<Waiting>,
    /// For each function, with how many of the line have its result.
    memories: Vec<(Memory, usize)>,
    /// Of the latest row.
    last: Option<Place>,
    /// Only while rows are traced.
    #[serde(skip)]
    sources: Option<Box<Sources>>,
}

#[derive(Serialize, Deserialize)]
struct Waiting {
    /// With a column for each function's result.
    row: Row,
    place: Place,
    fault: Option<String>,
}

impl Framer {
    pub fn new(plan: &Framed) -> Self {
        let [behind, ahead] = plan.reach(None);
        let delays = plan.partitions != Partitions::Endless || ahead != Some(0);
        Self { plan: plan.clone(), reach: behind.zip(ahead).map(|(behind, ahead)| behind.max(ahead)), delays }
    }

    fn take(&self, partition: &mut Partition, mut row: Row, is_peer: bool, turn: &mut Turn) {
        let time = match self.plan.order.first().filter(|_| self.plan.partitions != Partitions::Endless) {
            Some(first) => match row.values[first.column] {
                Value::Date(date) => date.start(),
                _ => row.time_in(first.column),
            },
            None => turn.now,
        };
        let after = |last: Place| Place { row: last.row + 1, group: last.group + i64::from(!is_peer), time };
        let place = *partition.last.insert(partition.last.map_or(Place { row: 0, group: 0, time }, after));
        for (function, (memory, _)) in self.plan.functions.iter().zip(&mut partition.memories) {
            memory.take(function, place, &row.values);
        }
        turn.trace(|tracer| tracer.add_source(partition.sources.get_or_insert_default(), &row.stamp, None));
        row.values.resize(row.values.len() + self.plan.functions.len(), Value::Null);
        partition.line.push_back(Waiting { row, place, fault: None });
    }

    /// Lets the rows go whose results are known, all rows up to `turn.now` having come. They leave at `time`.
    fn advance(&self, partition: &mut Partition, is_closed: bool, time: Time, turn: &mut Turn) {
        let Partition { line, memories, last, sources } = partition;
        let seen = last.filter(|_| !is_closed).map(|last| Place { time: turn.now, ..last });
        for (from_end, (function, (memory, done))) in
            self.plan.functions.iter().zip(memories.iter_mut()).rev().enumerate()
        {
            let rereads = matches!(function, FramedFunction::Aggregate(aggregate, _) if aggregate::rereads(aggregate));
            while let Some(Waiting { row, place, fault }) = line.get_mut(*done)
                && let Some(outcome) = memory.answer(function, *place, &row.values, seen)
            {
                let column = row.values.len() - 1 - from_end;
                match outcome {
                    Ok(value) => row.values[column] = value,
                    Err(cause) => *fault = Some(cause.into()),
                }
                *done += 1;
                if rereads && memory.is_fresh() && !turn.spend(REREAD_COST * memory.held() as u64) {
                    return *partition = Partition::default();
                }
            }
        }
        let ready = memories.iter().map(|(_, done)| *done).min().unwrap_or(line.len());
        memories.iter_mut().for_each(|(_, done)| *done -= ready);
        for Waiting { mut row, fault, .. } in line.drain(..ready) {
            if self.delays {
                row.stamp.time = row.stamp.time.max(time);
            }
            if !self.plan.functions.is_empty() {
                turn.note(&row, || Note::MadeFrom(sources.as_deref().cloned().unwrap_or_default()));
            }
            match fault {
                Some(fault) => turn.fail(row, Shape::Output, fault),
                None => turn.emit(row),
            }
        }
        if is_closed {
            *partition = Partition::default();
        }
    }

    /// When time alone lets a function answer for its next row.
    fn next_answer(&self, partition: &Partition) -> Option<Time> {
        let due = |(function, (_, done)): (&FramedFunction, &(Memory, usize))| match function {
            FramedFunction::Aggregate(_, Extent::Time([_, Some(end)])) => {
                Some(partition.line.get(*done)?.place.time.plus(end.micros))
            }
            _ => None,
        };
        self.plan.functions.iter().zip(&partition.memories).filter_map(due).min()
    }

    /// When it has nothing more to give.
    fn end(&self, partition: &Partition) -> Option<Time> {
        match self.reach {
            Some(reach) => partition.last.map(|last| last.time.plus(reach)),
            None => (!partition.line.is_empty()).then_some(END_OF_INPUT),
        }
    }
}

impl Logic for Framer {
    type State = Partition;
    const FORMAT: u16 = 1;

    fn start(&self) -> Partition {
        Partition::default()
    }

    fn rows(&self, partition: &mut Partition, [rows, _]: &mut [Vec<Row>; 2], turn: &mut Turn) {
        let is_closed = self.plan.partitions != Partitions::Endless;
        if !is_closed {
            let fit = turn.room.saturating_sub(self.held(partition)).min(rows.len());
            rows.drain(fit..).for_each(|row| turn.refuse(0, row));
        }
        if partition.last.is_none() {
            partition.memories = self.plan.functions.iter().map(|function| (Memory::new(function), 0)).collect();
        }
        let latest = rows.iter().map(|row| row.stamp).max_by_key(|stamp| stamp.rank);
        rows.sort_by(|a, b| compare_by(&self.plan.order, a, b).then(a.stamp.time.cmp(&b.stamp.time)));
        for (number, mut row) in (0..).zip(rows.drain(..)) {
            if let Some(latest) =
                latest.filter(|_| self.plan.partitions == Partitions::Sorted && !self.plan.order.is_empty())
            {
                (row.stamp.rank.arrival, row.stamp.rank.tie, row.stamp.origin) =
                    (latest.rank.arrival, number, latest.origin);
            }
            let before = partition.line.back().filter(|_| number > 0);
            let is_peer = before.is_some_and(|before| compare_by(&self.plan.order, &before.row, &row).is_eq());
            self.take(partition, row, is_peer, turn);
        }
        self.advance(partition, is_closed, turn.now, turn);
    }

    fn timer(&self, partition: &mut Partition, _: &[Value], turn: &mut Turn) {
        let is_closed = self.end(partition).is_some_and(|end| end <= turn.now);
        self.advance(partition, is_closed, if turn.now == END_OF_INPUT { Time::START } else { turn.now }, turn);
    }

    fn before_forgetting(&self, partition: &mut Partition, turn: &mut Turn) {
        self.advance(partition, true, turn.now.plus(1), turn);
    }

    fn due(&self, partition: &Partition) -> Due {
        let next = self.next_answer(partition).into_iter().chain(self.end(partition)).min();
        next.map_or(if partition.last.is_some() { Due::Never } else { Due::Finished }, Due::At)
    }

    fn deadlines(&self, partition: &Partition) -> usize {
        if self.reach.is_some() { partition.line.len() } else { 0 }
    }

    fn held(&self, partition: &Partition) -> usize {
        let remembered = partition.memories.iter().map(|(memory, _)| memory.held());
        remembered.fold(partition.line.len().max(partition.last.is_some().into()), usize::max)
    }

    fn footprint(&self, width: usize) -> Footprint {
        let functions = self.plan.functions.len();
        let collects = |function: &&FramedFunction| matches!(function, FramedFunction::Aggregate(it, _) if aggregate::collects(it));
        let inputs = functions * listed(size_of::<(i64, Partial)>())
            + self.plan.functions.iter().filter(collects).count() * COLLECTED_BYTES / 2;
        let waiting = if self.delays { listed(size_of::<Waiting>()) + footprint::row(width + functions) } else { 0 };
        Footprint {
            key: functions * size_of::<(Memory, usize)>() + 3 * inputs,
            held: inputs + waiting,
            keeps_text: true,
        }
    }
}
