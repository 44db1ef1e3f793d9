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

use crate::input::{Source, decode, read_error};
use crate::{InputInfo, Inputs, Monitor, Next, Options, Result};

pub struct Feed {
    /// By `Origin::input`.
    pub inputs: Vec<Arc<InputInfo>>,
    pub monitor: Monitor,
    source: Box<dyn Source>,
}

impl Feed {
    /// All the inputs must be for this `schema`.
    pub fn open(schema: &Arc<Schema>, inputs: Inputs) -> Result<Self> {
        let (infos, monitor, mut options) = (inputs.infos().to_vec(), inputs.monitor(), Options::default());
        if inputs.size().is_none() {
            // An event from a pipe gets out sooner if it does not change threads.
            options.threads = 1;
        }
        let merged = Merged::new(schema.clone(), inputs.start(0, &options.pool()?)?);
        Ok(Self { inputs: infos, monitor, source: Box::new(merged) })
    }

    /// A file that grows. Cancelling its monitor is no failure: it then ends with the last whole record that is there.
    ///
    /// `on_restart` is told `"rotated"` or `"truncated"` whenever the reading starts over.
    pub fn follow(schema: &Arc<Schema>, path: &Path, on_restart: impl FnMut(&str) + Send + 'static) -> Result<Self> {
        let (label, monitor) = (path.display().to_string(), Monitor::default());
        let followed = Followed::open(path, schema.clone(), monitor.clone(), Box::new(on_restart));
        let followed = followed.map_err(|cause| read_error(&label, cause))?;
        let info = Arc::new(InputInfo { schema: schema.clone(), label, counts_records: false });
        Ok(Self { source: decode::source(Box::new(followed), info.clone(), 0), inputs: vec![info], monitor })
    }

    /// Makes `next_block` wait, so that events come evenly at this rate.
    #[must_use]
    pub fn paced(self, events_a_second: f64) -> Self {
        Self { source: Box::new(Paced::new(self.source, events_a_second)), ..self }
    }

    /// May wait for input. Not called again after it gives `Next::End`.
    pub fn next_block(&mut self) -> Result<Next> {
        self.source.next()
    }
}
