//! Several sources of one stream or table as one: merged by time with ties in their order, or else one after another.
//!
//! A block that no other source cuts into is passed on as it is.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem;
use std::sync::Arc;

use epzilla_model::Schema;

use crate::error::Result;
use crate::pipeline::Survey;
use crate::pipeline::cursor::Cursor;
use crate::pipeline::source::{Events, Next, Source};

pub struct Merged {
    schema: Arc<Schema>,
    /// Those that have not ended.
    cursors: Vec<Cursor>,
    surveys: Vec<Survey>,
}

impl Merged {
    pub fn new(schema: Arc<Schema>, sources: Vec<Box<dyn Source>>) -> Self {
        Self { schema, cursors: sources.into_iter().map(Cursor::new).collect(), surveys: Vec::new() }
    }

    /// How many of the first cursors have a say in what comes next.
    fn rivals(&self) -> usize {
        if self.schema.watermark().is_some() { self.cursors.len() } else { 1 }
    }

    /// Takes events until some cursor's block is used up.
    fn merge(&mut self) -> Events {
        let heads =
            self.cursors.iter().enumerate().filter_map(|(nth, cursor)| Some(Reverse((cursor.keys().next()?, nth))));
        let (mut heads, mut rows) = (heads.collect::<BinaryHeap<_>>(), Vec::new());
        while let Some(Reverse((_, nth))) = heads.pop() {
            let cursor = &mut self.cursors[nth];
            rows.push((nth, cursor.row));
            cursor.row += 1;
            let Some(key) = cursor.keys().next() else { break };
            heads.push(Reverse((key, nth)));
        }
        match rows[..] {
            [(first, 0), ..] if rows.iter().all(|&(nth, _)| nth == first) => self.cursors[first].events.clone(),
            _ => Events::gather(&self.schema, rows.into_iter().map(|(nth, row)| (&self.cursors[nth].events, row))),
        }
    }
}

impl Source for Merged {
    fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    fn next(&mut self) -> Result<Next> {
        if self.cursors.is_empty() {
            self.surveys.sort_by_key(|survey| survey.input);
            return Ok(Next::End(mem::take(&mut self.surveys)));
        }
        let (rivals, mut malformed) = (self.rivals(), Vec::new());
        if let Some(cursor) = self.cursors[..rivals].iter_mut().find(|cursor| cursor.rows_left() == 0) {
            cursor.refill(&mut self.surveys)?;
            malformed = cursor.take_malformed();
        }
        let events = match &mut self.cursors[..rivals] {
            [only] => {
                let rows = mem::replace(&mut only.row, only.events.batch.len())..only.row;
                match rows.start {
                    0 => only.events.clone(),
                    _ => Events::gather(&self.schema, rows.map(|row| (&only.events, row))),
                }
            }
            rivals if rivals.iter().all(|cursor| cursor.rows_left() > 0) => self.merge(),
            _ => Events::none(&self.schema),
        };
        self.cursors.retain(|cursor| !cursor.has_ended());
        Ok(Next::Block(events, malformed))
    }
}
