//! Reads a dispatcher's folder without running a dispatcher, and founds a new system from one.
//!
//! Nothing here writes to the folder that it reads or takes its lock. Every call blocks.

mod replay;
mod restore;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use epzilla_common::{LogIndex, Role};
use epzilla_config::Settings;
use epzilla_member::{Fatal, Label};
use epzilla_protocol::checkpoint::Part;
use epzilla_protocol::log::BackfillBatch;
use epzilla_store::Disk;
pub use replay::Replay;
pub use restore::Successor;

use crate::checkpoint::{CheckpointFiles, Manifest};
use crate::consensus::types::entry_of;
use crate::consensus::{LogFiles, read_intent};
use crate::fault::fault;

pub struct Folder {
    label: Label,
    log: LogFiles,
    files: CheckpointFiles,
    held: BTreeMap<LogIndex, Arc<Manifest>>,
}

/// What `verify` has read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Verified {
    pub entries: u64,
    pub checkpoints: u64,
    pub parts: u64,
}

impl Folder {
    /// Give it a read-only disk: on another, a torn tail of the log is cut off.
    pub fn open(disk: Arc<dyn Disk>) -> Result<Self, Fatal> {
        let label = Label::read(&*disk)?.ok_or_else(|| fault(&*disk, "", "this is not a data folder of epzilla"))?;
        if label.role != Role::Dispatcher {
            let cause =
                format!("this is the folder of the {} `{}`, and only a dispatcher's has the log", label.role, label.id);
            return Err(fault(&*disk, "", cause));
        }
        let files = CheckpointFiles(disk.clone());
        let held = files.held()?;
        Ok(Self { label, log: LogFiles::open(disk, Settings::default().log.segment_bytes)?, files, held })
    }

    pub fn label(&self) -> &Label {
        &self.label
    }

    /// All that is retained: from the log's first entry, or else from the oldest checkpoint that the log leads on from.
    pub fn replay(&self) -> Result<Replay<'_>, Fatal> {
        let start = self.log.range().start;
        let oldest = self.held.range(LogIndex(start)..).next().filter(|_| start > 0);
        self.replay_from(oldest.map(|(_, manifest)| &**manifest))
    }

    /// The shortest way to the final state: from the latest complete checkpoint.
    pub fn replay_latest(&self) -> Result<Replay<'_>, Fatal> {
        self.replay_from(self.latest_complete())
    }

    /// From a checkpoint, or from the log's first entry. `None` if the folder no longer has that.
    pub fn replay_after(&self, barrier: Option<LogIndex>) -> Result<Option<Replay<'_>>, Fatal> {
        let manifest = barrier.and_then(|index| self.held.get(&index)).map(|manifest| &**manifest);
        let is_kept =
            manifest.is_some() == barrier.is_some() && barrier.map_or(0, |index| index.0 + 1) >= self.log.range().start;
        is_kept.then(|| Replay::new(self, manifest, self.log.range().end)).transpose()
    }

    /// `None` if the log has no batch there.
    pub fn backfill(&self, index: LogIndex) -> Result<Option<BackfillBatch>, Fatal> {
        let record = replay::Records::new(&self.log, index.0..index.0 + 1).next().transpose()?;
        let entry = record.as_ref().map(entry_of).transpose().map_err(|error| fault(&*self.files.0, "", error))?;
        Ok(entry.flatten().and_then(|entry| entry.batch()))
    }

    pub fn holds(&self, barrier: LogIndex) -> bool {
        self.held.contains_key(&barrier)
    }

    /// A part of the checkpoint at `barrier`, in layers as nodes have sealed them.
    pub fn part(&self, barrier: LogIndex, part: Part) -> Result<Vec<Bytes>, Fatal> {
        self.files.read_part(barrier, part)
    }

    /// How many entries at the end of the log may not have been committed. A replay includes them.
    pub fn in_doubt(&self) -> Result<u64, Fatal> {
        let checkpoint = self.held.values().next_back().and_then(|manifest| manifest.progress.last_log_id);
        let committed = self.log.hint()?.max(checkpoint).map_or(0, |id| id.index + 1);
        Ok(self.log.range().end.saturating_sub(committed))
    }

    /// Checks every checksum in the folder. The error names the first file that is damaged.
    pub fn verify(&self) -> Result<Verified, Fatal> {
        let mut verified = Verified { checkpoints: self.held.len() as u64, ..Verified::default() };
        read_intent(&*self.files.0)?;
        self.log.vote()?;
        self.log.hint()?;
        self.replay()?;
        for (index, manifest) in &self.held {
            let check = |part| self.files.check_part(*index, part).map(|_| verified.parts += 1);
            let checked =
                self.files.read_state_machine(manifest).and_then(|_| manifest.parts().into_iter().try_for_each(check));
            // A running dispatcher may have let the checkpoint go meanwhile.
            if checked.is_err() && self.files.held()?.contains_key(index) {
                checked?;
            }
        }
        for record in replay::Records::new(&self.log, self.log.range()) {
            entry_of(&record?).map_err(|error| fault(&*self.files.0, "", error))?;
            verified.entries += 1;
        }
        Ok(verified)
    }

    fn latest_complete(&self) -> Option<&Manifest> {
        self.held.values().rfind(|manifest| manifest.is_complete).map(|manifest| &**manifest)
    }

    fn replay_from<'a>(&'a self, checkpoint: Option<&'a Manifest>) -> Result<Replay<'a>, Fatal> {
        let latest = self.latest_complete();
        if !self.log.leads_on_from(latest.and_then(|manifest| manifest.progress.last_log_id))? {
            return Replay::new(self, latest, 0);
        }
        Replay::new(self, checkpoint, self.log.range().end)
    }
}
