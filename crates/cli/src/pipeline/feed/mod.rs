//! The files of one stream or table as one sequence of blocks, in the order in which a run would take their events.

mod follow;
mod merge;
mod pace;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

use epzilla_model::Schema;
use follow::Followed;
use merge::Merged;
use pace::Paced;
use tokio_util::sync::CancellationToken;

use super::report::Gauge;
use super::source::{Next, Source};
use super::{InputArgument, Inputs, SourceInfo, decode, read_error, sort};
use crate::error::Result;

pub struct Feed {
    pub sources: Arc<[SourceInfo]>,
    pub gauge: Gauge,
    source: Box<dyn Source>,
}

impl Feed {
    pub fn open(schema: &Arc<Schema>, files: &[InputArgument], sort: bool) -> Result<Self> {
        let inputs = Inputs::open_as(vec![schema; files.len()], files, false)?;
        let (sources, gauge) = (inputs.sources(), inputs.gauge());
        // An event from a pipe gets out sooner if it does not change threads.
        let pool = super::pool(if gauge.size.is_some() { super::cores() } else { 1 })?;
        let decoded = decode::start(inputs, &pool)?;
        let merged = Merged::new(schema.clone(), if sort { sort::each_stream(decoded) } else { decoded });
        Ok(Self { sources, gauge, source: Box::new(merged) })
    }

    /// A file that grows. Once `stop` is cancelled, it ends with the last whole record that is there.
    pub fn follow(schema: &Arc<Schema>, path: &Path, stop: CancellationToken) -> Result<Self> {
        let sources: Arc<[SourceInfo]> = [SourceInfo::of_lines(schema.clone(), path)].into();
        let gauge = Gauge::default();
        let followed = Followed::open(path, schema.clone(), gauge.meter.clone(), stop);
        let followed = followed.map_err(|cause| read_error(&sources[0].file, cause.into()))?;
        Ok(Self { source: decode::source(Box::new(followed), sources.clone(), 0), sources, gauge })
    }

    /// Makes `next` wait, so that events come evenly at this rate.
    #[must_use]
    pub fn paced(self, events_a_second: f64) -> Self {
        Self { source: Box::new(Paced::new(self.source, events_a_second)), ..self }
    }

    /// May wait for input. Not called again after it gives `Next::End`.
    pub fn next(&mut self) -> Result<Next> {
        self.source.next()
    }
}
