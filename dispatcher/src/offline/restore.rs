//! Writes the folder of a new system's one dispatcher, from the end of a replay.
//!
//! The label comes last, so a restore that was interrupted leaves no folder that claims a system.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use epzilla_catalog::{Act, Barrier, Quarantine, Row, Write};
use epzilla_common::host::Host;
use epzilla_common::{LogIndex, MemberId, Role, SystemId};
use epzilla_config::Settings;
use epzilla_definitions::{Past, corrections};
use epzilla_member::{Fatal, Label};
use epzilla_protocol::checkpoint::Part;
use epzilla_protocol::log::Step;
use epzilla_store::Disk;
use openraft::StoredMembership;

use super::{Folder, Replay};
use crate::checkpoint::{CheckpointFiles, Manifest};
use crate::consensus::LogFiles;
use crate::consensus::types::{Membership, Progress, Vote, Voter, log_id};
use crate::fault::fault;
use crate::state_machine::{Command, Entry};

const FIRST_TERM: u64 = 1;

/// The dispatcher that a restore makes. It must be among the `founders` with which it is started.
pub struct Successor {
    /// Empty.
    pub disk: Arc<dyn Disk>,
    pub system_name: String,
    pub id: MemberId,
}

impl Replay<'_> {
    /// At the end of the log: goes on as a leader would, with the corrections for the late events that still wait. A
    /// new system could not work those off, since it lacks their log.
    pub fn correct_the_rest(&mut self) -> Result<Vec<Step>, Fatal> {
        let (waiting, mut steps) = (self.state_machine.arrears(), Vec::new());
        for circle in corrections::circles(self.catalog()) {
            let arrears = BTreeMap::from_iter(waiting.clone().into_iter().filter(|(name, _)| circle.contains(name)));
            if arrears.is_empty() {
                continue;
            }
            steps.extend(self.append(Command::Collect(arrears.keys().cloned().collect())));
            let correction = corrections::plan(self.catalog(), &self.past()?, arrears);
            let (number, mut transaction) = (correction.number, self.catalog().begin());
            transaction.put(correction);
            let commit = Arc::new(transaction.finish());
            steps.extend(self.append(Command::Transact(commit)));
            steps.extend(self.append(Command::Correct { guard: Arc::default(), number }));
        }
        Ok(steps)
    }

    /// It takes effect as the next entry would, and is written nowhere.
    fn append(&mut self, command: Command) -> Vec<Step> {
        let index = self.next;
        self.next = LogIndex(index.0 + 1);
        self.apply(index, &Entry::new(self.state_machine.arrival(), command))
    }

    /// Of a replay of all that is retained.
    fn past(&self) -> Result<Past, Fatal> {
        let (Folder { files, held, .. }, start) = (self.folder, self.start().map(|barrier| barrier.index));
        let oldest = start.map(|index| files.read_anchor(&held[&index])).transpose()?.unwrap_or_default();
        let later = held.values().filter(|manifest| manifest.is_complete && Some(manifest.barrier.index) > start);
        let later = later.map(|manifest| files.read_anchor(manifest)).collect::<Result<_, _>>()?;
        Ok(Past {
            oldest,
            later,
            clocks: self.clocks(),
            position: self.position(),
            late: self.late(),
            ..Past::default()
        })
    }

    /// The system that is founded from here knows from its start that these do not run.
    pub fn stop(&mut self, rows: Vec<Quarantine>) {
        self.state_machine.catalog.write(&Vec::from_iter(rows.into_iter().map(|row| Write::Put(row.into_record()))));
    }

    /// Founds a new system with the state after the steps taken so far. `save` gives each shard's and table's sealed
    /// part, for the new system's first barrier. A shard's must hold all of its state, also what has only just moved there.
    pub fn restore(
        mut self,
        host: &Host,
        Successor { disk, system_name, id }: Successor,
        mut save: impl FnMut(&Barrier, Part) -> Result<Vec<u8>, Fatal>,
    ) -> Result<Label, Fatal> {
        if !disk.list("").map_err(|cause| fault(&*disk, "", cause))?.is_empty() {
            return Err(fault(&*disk, "", "the folder is not empty. Restore into a new one"));
        }
        let _lock = disk.lock().map_err(|cause| fault(&*disk, "", cause))?;
        let voter = Voter { id, folder: host.random() };
        // A log that starts at 0 is taken to be whole.
        let index = self.next.max(LogIndex(1));
        let last = log_id(FIRST_TERM, index.0);
        let membership = Membership::new_with_defaults(vec![BTreeSet::from([voter.clone()])], []);
        let last_membership = StoredMembership::new(Some(last), membership);
        let progress = Progress { last_log_id: Some(last), last_membership };
        let barrier = self.state_machine.refound(index, host.now());
        let detail = format!("from the folder of {}, at position {}", self.folder.label.id, barrier.position.0);
        self.state_machine.record(index, &Act { token: String::new(), action: "replay --restore".into(), detail });
        let manifest = Manifest { barrier, progress, is_complete: true, lacking: BTreeSet::new() };

        let files = CheckpointFiles(disk.clone());
        files.write_state_machine(&manifest, &self.state_machine)?;
        for part in Part::of_nodes(&manifest.barrier) {
            files.write_part(index, part, &save(&manifest.barrier, part)?)?;
        }
        files.write_manifest(&manifest)?;
        let log = LogFiles::open(disk.clone(), Settings::default().log.segment_bytes)?;
        log.restart_after(last)?;
        log.write_vote(&Vote::new(FIRST_TERM, voter.clone()))?;

        let system = Some(SystemId(host.random()));
        let label = Label { system_name, system, role: Role::Dispatcher, id: voter.id, folder: voter.folder };
        label.write(&*disk)?;
        Ok(label)
    }
}
