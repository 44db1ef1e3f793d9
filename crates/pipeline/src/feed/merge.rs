//! Several sources of one stream or table as one: merged by time with ties in their order, or else one after another.
//!
//! A block that no other source cuts into is passed on as it is.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use epzilla_model::Schema;
use epzilla_model::merge::{TimeMerge, Turn};

use crate::input::{Cursor, Source};
use crate::{Events, InputReport, Next, Result};

pub struct Merged {
    schema: Arc<Schema>,
    cursors: Vec<Cursor>,
    merge: TimeMerge,
    reports: Vec<InputReport>,
}

impl Merged {
    pub fn new(schema: Arc<Schema>, sources: Vec<Box<dyn Source>>) -> Self {
        let (cursors, mut merge) = (Vec::from_iter(sources.into_iter().map(Cursor::new)), TimeMerge::default());
        cursors.iter().enumerate().for_each(|(index, cursor)| cursor.report_to(&mut merge, index));
        Self { schema, cursors, merge, reports: Vec::new() }
    }

    /// Each run is some rows of one cursor's block.
    fn gather(&self, runs: Vec<(usize, Range<usize>)>) -> Events {
        if let [(index, rows)] = &runs[..]
            && rows.len() == self.cursors[*index].events.batch.len()
        {
            return self.cursors[*index].events.clone();
        }
        let rows = runs.into_iter().flat_map(|(index, rows)| rows.map(move |row| (&self.cursors[index].events, row)));
        Events::gather(&self.schema, rows)
    }
}

impl Source for Merged {
    fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    /// Reads one block, and takes events until some cursor's block is used up.
    fn next(&mut self) -> Result<Next> {
        let (mut runs, mut malformed, mut has_read) = (Vec::new(), Vec::new(), false);
        while !(has_read && self.merge.is_held_up())
            && let Some(turn) = self.merge.next_turn()
        {
            let index = match turn {
                Turn::Pending(index) => {
                    self.cursors[index].refill(&mut self.reports)?;
                    (malformed, has_read) = (self.cursors[index].take_malformed(), true);
                    index
                }
                Turn::Ready(lead) => {
                    let cursor = &mut self.cursors[lead.source];
                    let rows = cursor.row..cursor.row + cursor.rows_ahead(&lead);
                    cursor.row = rows.end;
                    runs.push((lead.source, rows));
                    lead.source
                }
            };
            self.cursors[index].report_to(&mut self.merge, index);
        }
        // A call starts where some cursor needs a block, unless all have ended.
        if !has_read {
            self.reports.sort_by_key(|report| report.input);
            return Ok(Next::End(mem::take(&mut self.reports)));
        }
        Ok(Next::Block(self.gather(runs), malformed))
    }
}
