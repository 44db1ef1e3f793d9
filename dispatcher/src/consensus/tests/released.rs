//! The folder of a dispatcher of release 0.1.0, with every format in version 1.

use std::path::Path;
use std::sync::Arc;

use epzilla_catalog::{Catalog, Derived};
use epzilla_common::LogIndex;
use epzilla_model::codec;
use epzilla_store::{Disk, read_only_os_disk};

use crate::checkpoint::CheckpointFiles;
use crate::consensus::LogFiles;
use crate::consensus::encoding::Encoded;
use crate::consensus::types::{Record, entry_of};
use crate::state_machine::{Entry, StateMachine};

fn disk() -> Arc<dyn Disk> {
    read_only_os_disk(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/release-0.1.0/run/dispatcher-1"))
}

fn log() -> (LogFiles, Vec<Record>) {
    let log = LogFiles::open(disk(), 1 << 20).unwrap();
    let records = log.read(log.range(), usize::MAX).unwrap();
    assert!(records.len() > 68 && records.len() as u64 == log.range().end);
    (log, records)
}

/// Otherwise a follower's copy of an old record could not mend the leader's.
#[test]
fn each_record_is_written_again_byte_for_byte() {
    let (log, records) = log();
    for record in records {
        assert_eq!(log.copy(record.log_id.index).unwrap().unwrap(), codec::encode(&record.to_form()));
    }
}

#[test]
fn the_vote_the_hint_and_the_manifests_agree_with_the_log() {
    let (log, records) = log();
    let (vote, last) = (log.vote().unwrap().unwrap(), records.last().unwrap().log_id);
    assert!(vote.is_committed() && vote.leader_id.term == last.leader_id.term);
    assert!(log.hint().unwrap().is_some_and(|committed| committed.index > 67));
    let held = CheckpointFiles(disk()).held().unwrap();
    assert!(held.keys().eq(&[LogIndex(39), LogIndex(67)]));
    for (index, manifest) in held {
        assert_eq!(manifest.progress.last_log_id, Some(records[index.0 as usize].log_id));
        let voters: Vec<_> = manifest.progress.last_membership.voter_ids().collect();
        assert!(voters.len() == 3 && voters.contains(&vote.leader_id.voted_for) && manifest.is_complete);
    }
}

#[test]
fn its_entries_lead_to_the_state_in_its_checkpoints_also_after_a_trip_through_version_2() {
    let (files, mut state_machine, mut compared) = (CheckpointFiles(disk()), StateMachine::default(), 0);
    let held = files.held().unwrap();
    for record in log().1 {
        let (index, Some(entry)) = (LogIndex(record.log_id.index), entry_of(&record).unwrap()) else { continue };
        state_machine.apply(index, &Entry::decode(&entry.encode()).unwrap());
        if let Some(manifest) = held.get(&index) {
            let stored = files.read_state_machine(manifest).unwrap();
            assert_eq!(StateMachine::open(&stored.seal()).unwrap().seal(), state_machine.seal());
            assert_eq!(Catalog::open(&stored.catalog.seal()).unwrap(), state_machine.catalog);
            assert!(stored.catalog.all::<Derived>().count() > 5);
            compared += 1;
        }
    }
    assert_eq!(compared, 2);
}
