//! Backpressure: batches wait a while, and are then told what is behind. Nothing else is ever held.

use std::time::Duration;

use epzilla_catalog::{Catalog, InSync};
use epzilla_common::rpc::{Answer, Cause};
use epzilla_common::{MemberId, Role};
use epzilla_config::Log;
use epzilla_member::Sighting;
use epzilla_model::Position;
use epzilla_protocol::beacon::DiskHealth;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep, timeout};

use super::barriers::CHECKPOINT_ENTRIES;
use super::{Service, problems};
use crate::state_machine::{Applied, Extent};

const ROOM_BYTES: usize = 64 << 20;
/// What a batch takes however small it is, which bounds their number.
const LEAST_BYTES: usize = 8 << 10;
const ROOM_WAIT: Duration = Duration::from_millis(500);
const BACKLOG_WAIT: Duration = Duration::from_secs(1);
/// Accumulators tell their positions in beacons, which wake nobody.
const LOOK_EVERY: Duration = Duration::from_millis(20);
const BACKLOG_ENTRIES: u64 = 100_000;
/// How many checkpoints' worth of log may follow the latest complete one.
const CHECKPOINTS_BEHIND: u64 = 4;

/// Bounds the bytes of the batches at one stage. A larger batch has it to itself.
pub struct ByteLimit(Semaphore);

impl Default for ByteLimit {
    fn default() -> Self {
        Self(Semaphore::new(ROOM_BYTES))
    }
}

impl ByteLimit {
    pub async fn take(&self, bytes: usize) -> Answer<SemaphorePermit<'_>> {
        let taken = timeout(ROOM_WAIT, self.0.acquire_many(bytes.clamp(LEAST_BYTES, ROOM_BYTES) as u32)).await;
        let full = || format!("{} MiB of batches are on their way to the log already", ROOM_BYTES >> 20);
        taken.ok().and_then(Result::ok).ok_or_else(|| Cause::Busy.because(full()))
    }
}

impl Service {
    pub async fn wait_for_backlog(&self) -> Answer<()> {
        let deadline = Instant::now() + BACKLOG_WAIT;
        while let Some(reason) = self.held_back() {
            if Instant::now() >= deadline {
                return Err(Cause::Busy.because(reason));
            }
            sleep(LOOK_EVERY).await;
        }
        Ok(())
    }

    /// Why no events are taken, if the disk of this leader is full, or those of too many others.
    pub fn lack_of_room(&self) -> Option<String> {
        let mut full = self.member.directory().live(Role::Dispatcher);
        full.retain(|beacon| beacon.vitals.disk == DiskHealth::Full);
        let is_full = |id: &MemberId| full.iter().any(|beacon| beacon.id == *id);
        let lacks =
            !full.is_empty() && (is_full(self.member.id()) || !self.consensus.is_majority(|it| !is_full(&it.id)));
        let names = || problems::list(full.iter().map(|beacon| &beacon.id));
        lacks.then(|| format!("the disk of {} is full, so no events are taken until there is room", names()))
    }

    /// Why producers must wait, if they must.
    pub fn held_back(&self) -> Option<String> {
        let directory = self.member.directory();
        let readers = in_sync(&self.catalog(), |id| directory.get(id));
        held_back(&self.applied, readers.into_iter().min(), &self.member.settings().log)
    }
}

/// The live accumulators that are in sync, each with its position.
pub fn in_sync(catalog: &Catalog, find: impl Fn(&MemberId) -> Option<Sighting>) -> Vec<(Position, MemberId)> {
    let live = |row: &InSync| find(&row.accumulator).filter(|seen| seen.is_live && seen.beacon.folder == row.folder);
    catalog.all().filter_map(live).map(|seen| (seen.beacon.vitals.position, seen.beacon.id)).collect()
}

fn held_back(applied: &Applied, slowest: Option<(Position, MemberId)>, log: &Log) -> Option<String> {
    let beyond = |position, limit: Extent| {
        let past = applied.past(position);
        past.exceeds(limit).then(|| format!("{:.1} MiB in {} entries", past.bytes as f64 / 1_048_576.0, past.entries))
    };
    if let Some((position, accumulator)) = slowest
        && let Some(size) = beyond(position, Extent { entries: BACKLOG_ENTRIES, bytes: log.backlog_bytes })
    {
        return Some(format!("producers are held back: {size} of the log have not passed the nodes and {accumulator}"));
    }
    let complete =
        applied.with(|state_machine| state_machine.checkpoint().map(|barrier| barrier.position)).unwrap_or_default();
    let limit = Extent {
        entries: BACKLOG_ENTRIES + CHECKPOINTS_BEHIND * CHECKPOINT_ENTRIES,
        bytes: log.backlog_bytes.saturating_add(log.checkpoint_bytes.saturating_mul(CHECKPOINTS_BEHIND)),
    };
    let size = beyond(complete, limit)?;
    Some(format!(
        "producers are held back: {size} of the log are in no checkpoint; \
         one needs a running replica of every shard, and an accumulator in sync"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state_machine::tests::{Rig, stream};

    #[test]
    fn producers_wait_for_the_slowest_accumulator_and_for_checkpoints() {
        let log = Log { backlog_bytes: 1_000, checkpoint_bytes: 1_000, ..epzilla_config::Settings::default().log };
        let mut rig = Rig::with([stream("s")]);
        let held =
            |rig: &Rig, reader: Option<Position>| held_back(&rig.applied, reader.map(|at| (at, "a".into())), &log);
        let start = rig.position();
        rig.send("s", &[1; 10]);
        assert_eq!(held(&rig, Some(start)), None);
        rig.send("s", &[1; 100]);
        assert!(held(&rig, Some(start)).unwrap().ends_with("in 2 entries of the log have not passed the nodes and a"));
        assert_eq!((held(&rig, Some(rig.position())), held(&rig, None)), (None, None));

        rig.send("s", &[1; 500]);
        assert!(held(&rig, Some(rig.position())).unwrap().contains("in no checkpoint"));
        let barrier = rig.barrier();
        rig.complete(&barrier);
        assert_eq!(held(&rig, None), None);
    }
}
