//! All inputs of a stream as one source in time order. Equal times keep the order of inputs and lines.

mod runs;

use std::collections::VecDeque;
use std::sync::Arc;
use std::{env, io, mem};

use epzilla_formats::Malformed;
use epzilla_model::{Batch, Origin, Schema, Value, Watermark, codec};

use super::source::{Events, Next, Source};
use super::{InputReport, Monitor};
use crate::{Error, Result};
use runs::{SortedItems, Sorter};

/// Shared by all streams, since each may keep its last run in memory.
const MEMORY_BYTES: usize = 12 << 20;
const LEAST_MEMORY_BYTES: usize = 256 << 10;
const BLOCK_BYTES: usize = 128 << 10;

/// An event while it is sorted: where it came from, its values, its text and its unreadable columns.
type Stored<Values, Text> = (Origin, Values, Text, Vec<usize>);

/// Tables and streams without time stay as they are.
pub fn each_stream(sources: Vec<Box<dyn Source>>, monitor: &Monitor) -> Vec<Box<dyn Source>> {
    let mut kept = Vec::new();
    let mut streams: Vec<(Watermark, VecDeque<Box<dyn Source>>)> = Vec::new();
    for source in sources {
        let stream = streams.iter_mut().find(|(_, inputs)| inputs[0].schema().name == source.schema().name);
        match (stream, source.schema().watermark()) {
            (Some((_, inputs)), _) => inputs.push_back(source),
            (None, Some(watermark)) => streams.push((watermark, [source].into())),
            (None, None) => kept.push(source),
        }
    }
    let memory_bytes = (MEMORY_BYTES / streams.len().max(1)).max(LEAST_MEMORY_BYTES);
    for (watermark, inputs) in streams {
        let (schema, sorter) = (inputs[0].schema().clone(), Sorter::new(memory_bytes, monitor.clone()));
        let (time_column, merge, reports) = (watermark.column, None, Vec::new());
        kept.push(Box::new(Sorted { schema, time_column, inputs, sorter, merge, reports }));
    }
    kept
}

/// Gives blocks without events while it reads its inputs, so that their malformed records need not be held.
struct Sorted {
    schema: Arc<Schema>,
    time_column: usize,
    inputs: VecDeque<Box<dyn Source>>,
    sorter: Sorter,
    merge: Option<SortedItems>,
    reports: Vec<InputReport>,
}

impl Source for Sorted {
    fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    fn next(&mut self) -> Result<Next> {
        let Some(input) = self.inputs.front_mut() else { return self.next_sorted().map_err(spill_error) };
        let malformed = match input.next()? {
            Next::Block(events, malformed) => {
                self.add(&events).map_err(spill_error)?;
                malformed.into_iter().map(|record| Malformed { row: 0, ..record }).collect()
            }
            Next::End(reports) => {
                self.reports.extend(reports);
                self.inputs.pop_front();
                Vec::new()
            }
        };
        Ok(Next::Block(Events::none(&self.schema), malformed))
    }
}

impl Sorted {
    fn add(&mut self, Events { batch, records }: &Events) -> io::Result<()> {
        let (mut values, mut bytes) = (Vec::new(), Vec::new());
        for (row, &time) in batch.columns[self.time_column].times().iter().enumerate() {
            values.clear();
            values.extend(batch.row(row));
            bytes.clear();
            let event: Stored<&[Value], &str> =
                (batch.origins[row], &values, &records.text(row), batch.unreadable_in(row).collect());
            codec::encode_into(&mut bytes, &event);
            self.sorter.push(time, &bytes)?;
        }
        Ok(())
    }

    fn next_sorted(&mut self) -> io::Result<Next> {
        let merge = match &mut self.merge {
            Some(merge) => merge,
            unstarted => unstarted.insert(self.sorter.finish()?),
        };
        let (mut batch, mut records) = (Batch::new(&self.schema, 0), Vec::new());
        let (mut bytes, mut block_bytes) = (Vec::new(), 0);
        while block_bytes < BLOCK_BYTES && merge.next(&mut bytes)?.is_some() {
            let (origin, values, text, unreadable): Stored<Vec<Value>, String> =
                codec::decode(&bytes).map_err(io::Error::other)?;
            batch.mark_unreadable(batch.len(), unreadable);
            batch.push(origin, values);
            records.push(text);
            block_bytes += bytes.len();
        }
        if batch.is_empty() {
            return Ok(Next::End(mem::take(&mut self.reports)));
        }
        Ok(Next::Block(Events { batch: Arc::new(batch), records: Arc::new(records) }, Vec::new()))
    }
}

fn spill_error(cause: io::Error) -> Error {
    Error::Sort { folder: env::temp_dir(), cause }
}
