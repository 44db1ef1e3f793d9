//! Writes the folder of a new system's one dispatcher, from the end of a replay.
//!
//! The label comes last, so a restore that was interrupted leaves no folder that claims a system.

use std::collections::BTreeSet;
use std::sync::Arc;

use epzilla_catalog::{Barrier, Quarantine, Row, Write};
use epzilla_common::host::Host;
use epzilla_common::{LogIndex, MemberId, Role, SystemId};
use epzilla_config::Settings;
use epzilla_member::{Fatal, Label};
use epzilla_protocol::checkpoint::Part;
use epzilla_store::Disk;
use openraft::StoredMembership;

use super::Replay;
use crate::checkpoint::{CheckpointFiles, Manifest};
use crate::consensus::LogFiles;
use crate::consensus::types::{Membership, Progress, Vote, Voter, log_id};
use crate::fault::fault;

const FIRST_TERM: u64 = 1;

/// The dispatcher that a restore makes. It must be among the `founders` with which it is started.
pub struct Successor {
    /// Empty.
    pub disk: Arc<dyn Disk>,
    pub system_name: String,
    pub id: MemberId,
}

impl Replay<'_> {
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
