//! The alert log of a restored system, written offline.

use std::sync::Arc;

use epzilla_alerts::Item;
use epzilla_catalog::Barrier;
use epzilla_member::Fatal;
use epzilla_model::{Position, Time};
use epzilla_protocol::output::Record;
use epzilla_store::Disk;

use crate::alert_log::{AlertLog, PAGE_BYTES};
use crate::merge::{Progress, count_in, weight};

const SEGMENT_BYTES: u64 = 32 << 20;

/// Writes the alert log of a restored system into a new folder. The caller writes the folder's label, after `finish`.
pub struct RestoredLog {
    alerts: AlertLog,
    now: Time,
    /// Its index is before the system's first checkpoint, so a peer that has copied only this far copies on.
    progress: Progress,
    items: Vec<(Position, Item)>,
    bytes: usize,
}

impl RestoredLog {
    pub fn new(disk: Arc<dyn Disk>, now: Time) -> Result<Self, Fatal> {
        let folder = disk.describe("");
        let alerts = AlertLog::open(disk, SEGMENT_BYTES)?;
        if alerts.last().progress != Progress::default() {
            return Err(Fatal(format!("{folder} already has alerts; restore into an empty folder")));
        }
        Ok(Self { alerts, now, progress: Progress::default(), items: Vec::new(), bytes: 0 })
    }

    /// In `Record::order`.
    pub fn append(&mut self, records: Vec<Record>) -> Result<(), Fatal> {
        for Record { position, item, .. } in records {
            if position < self.progress.place.position {
                return Err(Fatal(format!("the alert at position {} comes after later ones", position.0)));
            }
            count_in(&mut self.progress.place, position);
            self.bytes += weight(&item);
            self.items.push((position, item));
            if self.bytes >= PAGE_BYTES {
                self.write()?;
            }
        }
        Ok(())
    }

    /// The log is complete before the barrier of the system's first checkpoint.
    pub fn finish(mut self, barrier: &Barrier) -> Result<(), Fatal> {
        let progress = Progress::after(barrier);
        if progress.place < self.progress.place {
            return Err(Fatal(format!("there are alerts after the checkpoint at position {}", barrier.position.0)));
        }
        self.progress = progress;
        self.write()?;
        self.alerts.sync()?;
        Ok(())
    }

    fn write(&mut self) -> Result<(), Fatal> {
        let page = self.alerts.last().followed_by(std::mem::take(&mut self.items), self.progress.clone(), self.now);
        self.bytes = 0;
        Ok(self.alerts.append(Arc::new(page))?)
    }
}
