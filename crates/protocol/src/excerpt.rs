//! A batch cut down to the events that a range of key slots needs. Of the others only the watermarks remain.

use std::sync::Arc;

use bytes::Bytes;
use epzilla_model::{Batch, Chunk, Entry, Name, Position, Route, SlotRange, Stage, Time, codec};
use serde::{Deserialize, Serialize};

use super::log::Events;

/// What a split shard asks for. A stream that is not listed comes whole.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Selection {
    pub slots: SlotRange,
    /// Keys name columns by their present place in the stream.
    pub routes: Vec<(Name, Routes)>,
}

/// Each with the stage to whose slots it leads.
type Routes = Vec<(Stage, Route<usize>)>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Excerpt {
    pub stream: Name,
    pub source: String,
    /// An encoded `Batch` of the events that are needed.
    pub batch: Bytes,
    /// An encoded `Layout`.
    layout: Bytes,
}

/// Where the events are among the batch's positions. It is bulk data, so its fields have no tags.
#[derive(Serialize, Deserialize)]
struct Layout {
    runs: Vec<Run>,
    /// For each position, how far the watermark moves. Small numbers take few bytes.
    steps: Vec<i64>,
}

/// Consecutive positions: those of events that are left out, and then those of consecutive events that are not.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Run {
    left_out: usize,
    kept: usize,
    /// Of the first that is kept.
    ordinal: u64,
    is_ahead: bool,
}

impl Selection {
    /// `None` if the batch is to go whole.
    pub fn excerpt(&self, events: &Events) -> Result<Option<Excerpt>, codec::Error> {
        let Some((_, routes)) = self.routes.iter().find(|(stream, _)| *stream == events.stream) else {
            return Ok(None);
        };
        let batch: Batch = codec::decode(&events.batch)?;
        let admitted = { events.clock }.admit(&events.kind, &batch, events.arrival, events.terms);
        let is_needed = batch.routed(routes, self.slots, events.clock.events);
        let (mut runs, mut rows) = (Vec::<Run>::new(), Vec::<usize>::new());
        for (row, is_ahead) in
            admitted.runs.into_iter().flat_map(|(rows, is_ahead)| rows.map(move |row| (row, is_ahead)))
        {
            let follows = |run: &Run| run.is_ahead == is_ahead && rows.last().is_some_and(|last| last + 1 == row);
            if runs.last().is_none_or(|run| run.kept > 0 && !(follows(run) && is_needed[row])) {
                runs.push(Run::default());
            }
            let run = runs.last_mut().expect("there is one now");
            if !is_needed[row] {
                run.left_out += 1;
                continue;
            }
            (run.ordinal, run.kept) = (events.clock.events + (row - run.kept) as u64, run.kept + 1);
            run.is_ahead = is_ahead;
            rows.push(row);
        }
        let step =
            |last: &mut i64, watermark: &Time| Some(watermark.0.wrapping_sub(std::mem::replace(last, watermark.0)));
        let layout = Layout { runs, steps: admitted.watermarks.iter().scan(0, step).collect() };
        let (batch, layout) = (codec::encode(&batch.pick(&rows)).into(), codec::encode(&layout).into());
        Ok(Some(Excerpt { stream: events.stream.clone(), source: events.source.clone(), batch, layout }))
    }
}

impl Excerpt {
    /// As `Events::chunk`.
    pub fn chunk(&self, first: Position) -> Result<Chunk, codec::Error> {
        let (batch, mut entries, mut next) = (Arc::new(codec::decode::<Batch>(&self.batch)?), Vec::new(), 0);
        let Layout { runs, steps } = codec::decode(&self.layout)?;
        for Run { left_out, kept, ordinal, is_ahead } in runs {
            let (stream, rows) = (|| self.stream.clone(), next..next + kept);
            entries.extend((left_out > 0).then(|| Entry::Elsewhere { stream: stream(), events: left_out }));
            entries.extend((kept > 0).then(|| Entry::Events {
                stream: stream(),
                batch: batch.clone(),
                rows,
                ordinal,
                is_ahead,
            }));
            next += kept;
        }
        if next != batch.len() || entries.iter().map(Entry::positions).sum::<usize>() != steps.len() {
            return Err(codec::Error::Damaged("its runs do not fit its events".into()));
        }
        let watermark = |last: &mut i64, step: &i64| {
            *last = last.wrapping_add(*step);
            Some(Time(*last))
        };
        Ok(Chunk { first: first.plus(1), entries, watermarks: steps.iter().scan(0, watermark).collect() })
    }
}
