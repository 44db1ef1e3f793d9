//! The accumulator: merges the shards' output into one durable alert log, and serves it to subscribers.
//!
//! Internal to epzilla: this crate has no stable API.

use std::sync::Arc;

use epzilla_common::member::{Fatal, Launch};
use epzilla_common::protocol::output::Record;
use epzilla_model::{Position, Time};
use epzilla_store::Disk;

pub async fn run(_launch: Launch) -> Result<(), Fatal> {
    todo!()
}

/// Writes the alert log of a restored system into a new folder. The caller writes the folder's label.
pub struct Seed {}

impl Seed {
    pub fn new(_disk: Arc<dyn Disk>, _now: Time) -> Result<Self, Fatal> {
        todo!()
    }

    pub fn append(&mut self, _records: Vec<Record>) -> Result<(), Fatal> {
        todo!()
    }

    /// The log is complete before the mark of the system's first checkpoint.
    pub fn finish(self, _mark: &epzilla_common::catalog::Mark) -> Result<(), Fatal> {
        let _: Position;
        todo!()
    }
}
