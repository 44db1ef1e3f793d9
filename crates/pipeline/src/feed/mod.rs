//! The files of one stream or table as one sequence of blocks, in the order in which a run would take their events.

mod follow;
mod merge;
mod pace;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use epzilla_model::Schema;
pub use follow::{Follower, Portion, Trail};
use merge::Merged;
use pace::Paced;

use crate::input::Source;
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
