//! What a dispatcher does when its disk is full or its log is damaged.
//!
//! A file holds some room in reserve. When the disk fills, that file goes and no more events are taken, so that votes,
//! placements and the entries under way can still be written. Events are taken again once the reserve is back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use epzilla_common::host::Host;
use epzilla_common::{MemberId, Role};
use epzilla_member::{Fatal, Member};
use epzilla_protocol::beacon::DiskHealth;
use epzilla_store::{Disk, Error};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::consensus::LogFiles;

const RESERVE_FILE: &str = "reserve";
const RESERVES_A_SEGMENT: u64 = 8;
const LOOK_FOR_ROOM_EVERY: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_millis(250);

/// An entry as the member has it on disk, committed or not.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CopyRecord {
    pub index: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RecordCopy {
    pub bytes: Bytes,
    pub is_committed: bool,
}

#[async_trait]
pub trait Remedy: Send + Sync {
    /// Returns when what has failed is worth trying again.
    async fn remedy(&self, error: Error) -> Result<(), Fatal>;
}

/// Does `work` on another thread, until it succeeds or there is no remedy.
pub async fn persist<T: Send + 'static>(
    host: &Host,
    remedy: &dyn Remedy,
    work: impl Fn() -> Result<T, Error> + Send + Sync + 'static,
) -> Result<T, Fatal> {
    let work = Arc::new(work);
    loop {
        let attempt = work.clone();
        match host.work(move || attempt()).await {
            Ok(outcome) => return Ok(outcome),
            Err(error) => remedy.remedy(error).await?,
        }
    }
}

/// A cheap handle.
#[derive(Clone)]
pub struct DiskGuard {
    member: Member,
    is_full: watch::Sender<bool>,
    pub is_draining: Arc<AtomicBool>,
}

#[async_trait]
impl Remedy for DiskGuard {
    async fn remedy(&self, error: Error) -> Result<(), Fatal> {
        match error {
            Error::Damaged { number, .. } => return self.mend_record(number, &error).await,
            _ if error.is_damage() => return Err(beyond_repair(&self.member, error)),
            _ if !error.is_disk_full() => return Err(error.into()),
            _ if self.is_full() => sleep(RETRY_AFTER).await,
            _ => {
                self.declare_full(&error);
                let disk = self.member.disk().clone();
                _ = self.member.host().work(move || disk.remove(RESERVE_FILE)).await;
            }
        }
        Ok(())
    }
}

impl DiskGuard {
    pub fn start(member: &Member) -> Self {
        let disk_guard =
            Self { member: member.clone(), is_full: watch::Sender::new(false), is_draining: Arc::default() };
        member.spawn(disk_guard.clone().keep_reserve());
        disk_guard
    }

    pub fn is_full(&self) -> bool {
        *self.is_full.borrow()
    }

    pub async fn until_there_is_room(&self) {
        _ = self.is_full.subscribe().wait_for(|is_full| !is_full).await;
    }

    /// Whether its disk is full or it is draining, while a majority without it have room, so that one of those had
    /// better lead.
    pub fn should_yield(&self) -> bool {
        let founders = &self.member.settings().founders;
        let has_room = |id: &&String| {
            let seen = self.member.directory().get(&MemberId((*id).clone()));
            seen.is_some_and(|it| {
                it.is_live && it.beacon.id != *self.member.id() && it.beacon.vitals.disk != DiskHealth::Full
            })
        };
        (self.is_full() || self.is_draining.load(Ordering::Relaxed))
            && 2 * founders.iter().filter(has_room).count() > founders.len()
    }

    fn declare_full(&self, cause: &dyn std::fmt::Display) {
        if !self.is_full.send_replace(true) {
            tracing::error!("the disk is full: {cause}");
            self.member.set_vitals(|vitals| vitals.disk = DiskHealth::Full);
        }
    }

    async fn keep_reserve(self) -> Result<(), Fatal> {
        let bytes = self.member.settings().log.segment_bytes / RESERVES_A_SEGMENT;
        loop {
            let disk = self.member.disk().clone();
            match self.member.host().work(move || reserve(&*disk, bytes)).await {
                Ok(()) if self.is_full.send_replace(false) => {
                    tracing::info!("the disk has room again");
                    self.member.set_vitals(|vitals| vitals.disk = DiskHealth::Sound);
                }
                Ok(()) => {}
                Err(cause) => {
                    self.declare_full(&format_args!("{}: {cause}", self.member.disk().describe(RESERVE_FILE)))
                }
            }
            _ = self.is_full.subscribe().wait_for(|is_full| *is_full).await;
            sleep(LOOK_FOR_ROOM_EVERY).await;
        }
    }

    /// A dispatcher that has only just started gives the others time to be heard.
    async fn mend_record(&self, number: u64, damage: &Error) -> Result<(), Fatal> {
        let (member, settings) = (&self.member, self.member.settings());
        let wait = if settings.founders.len() > 1 { settings.timing.down_after } else { Duration::ZERO };
        let deadline = Instant::now() + wait;
        let mend = |copy: Option<RecordCopy>| {
            let disk = member.disk().clone();
            member.host().work(move || LogFiles::mend(disk, number, copy.as_ref()))
        };
        loop {
            for peer in member.directory().live(Role::Dispatcher).iter().filter(|peer| peer.id != *member.id()) {
                if let Ok(Some(copy)) = member.call(&peer.id, &CopyRecord { index: number }).await
                    && mend(Some(copy)).await?
                {
                    tracing::warn!("{damage}; it has been repaired from {}", peer.id);
                    return Ok(());
                }
            }
            if Instant::now() >= deadline {
                break;
            }
            sleep(RETRY_AFTER).await;
        }
        if !mend(None).await? {
            return Err(beyond_repair(member, damage));
        }
        tracing::warn!("{damage}; a flipped bit has been put right");
        Ok(())
    }
}

pub fn beyond_repair(member: &Member, damage: impl std::fmt::Display) -> Fatal {
    let id = member.id();
    Fatal(format!(
        "{damage}, and this damage cannot be repaired from a peer. If a majority run without {id}, start it on an \
         empty folder and run `epzilla replace {id}`; if not, start the others, or restore a backup"
    ))
}

/// It asks for twice the room, so that the disk is not full again with the next entry.
fn reserve(disk: &dyn Disk, bytes: u64) -> std::io::Result<()> {
    if disk.open(RESERVE_FILE).and_then(|file| file.size()).is_ok_and(|size| size == bytes) {
        return Ok(());
    }
    let made = disk.create(RESERVE_FILE).and_then(|file| {
        let block = vec![0; bytes.min(1 << 20) as usize];
        (0..2 * bytes).step_by(block.len()).try_for_each(|offset| file.write_at(offset, &block))?;
        file.truncate(bytes)
    });
    made.inspect_err(|_| _ = disk.remove(RESERVE_FILE))
}
