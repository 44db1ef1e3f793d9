//! The log as a whole: watermarks, late events, and the table as it stood at any position.

use std::collections::{BTreeMap, BTreeSet};

use epzilla_model::Time;

use super::{Row, Stop};
use crate::model::{Case, Cells, Column, STREAMS, Step};

pub struct History<'a> {
    steps: &'a [Step],
    /// After each position, for each stream.
    watermarks: Vec<[Time; STREAMS.len()]>,
}

impl<'a> History<'a> {
    /// The case's streams must have ended.
    pub fn new(case: &'a Case) -> Self {
        let mut watermarks = [Time::START; STREAMS.len()];
        let after = |step: &Step| {
            match *step {
                Step::Event { stream, ref cells } => {
                    watermarks[stream] = watermarks[stream].max(time_of(cells).plus(-case.delays[stream]));
                }
                Step::Tick { stream, watermark } => watermarks[stream] = watermark,
                Step::Upsert(_) => {}
            }
            watermarks
        };
        Self { steps: &case.steps, watermarks: case.steps.iter().map(after).collect() }
    }

    pub(super) fn events(&self, of: usize) -> Vec<Row> {
        let rows = self.steps.iter().enumerate().filter_map(|(position, step)| match step {
            Step::Event { stream, cells } if *stream == of => Some(Row {
                late: time_of(cells) < self.watermarks[position][of],
                release: Some(position),
                arrival: Some(position),
                ..bare_row(cells)
            }),
            _ => None,
        });
        rows.collect()
    }

    /// A stream's events in order of arrival, without the late ones.
    pub fn on_time(&self, of: usize) -> Vec<Cells> {
        self.events(of).into_iter().filter(|row| !row.late).flat_map(|row| row.tables).collect()
    }

    /// The first position at which the watermarks of all `streams` are after `time`.
    pub fn passes(&self, streams: &BTreeSet<usize>, time: Time) -> usize {
        let passed = |watermarks: &[Time; STREAMS.len()]| streams.iter().all(|&stream| watermarks[stream] > time);
        self.watermarks.iter().position(passed).expect("the streams end")
    }

    /// The table at `position`. If that is unknown, the table must not have changed since the first event.
    pub(super) fn table(&self, position: Option<usize>) -> Result<Vec<Row>, Stop> {
        let mut since_first_event = self.steps.iter().skip_while(|step| !matches!(step, Step::Event { .. }));
        if position.is_none() && since_first_event.any(|step| matches!(step, Step::Upsert(_))) {
            return Err(Stop::Undetermined);
        }
        let mut table = BTreeMap::new();
        for step in &self.steps[..position.unwrap_or(self.steps.len())] {
            if let Step::Upsert(rows) = step {
                table.extend(rows.iter().map(|cells| (&cells[Column::K as usize], cells)));
            }
        }
        Ok(table.into_values().map(bare_row).collect())
    }
}

pub fn time_of(cells: &Cells) -> Time {
    cells[Column::Ts as usize].as_time().expect("every event has a time")
}

fn bare_row(cells: &Cells) -> Row {
    let (tables, time) = (vec![cells.clone()], time_of(cells));
    Row { tables, time, release: None, arrival: None, late: false, due: time, answers: Vec::new() }
}
