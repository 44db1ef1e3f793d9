//! A member's view of its system's members, shared among its tasks.

use std::net::SocketAddr;
use std::time::Duration;

use epzilla_config::Timing;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until};

use super::table::{MemberTable, News, is_news};
use epzilla_common::{MemberId, Role, SystemId};
use epzilla_protocol::beacon::Beacon;
use epzilla_protocol::beacon::datagram::Announcement;

/// The members of this system that have been heard, the own one included.
pub struct Directory {
    own: Mutex<Beacon>,
    others: Mutex<MemberTable>,
    changes: watch::Sender<()>,
    /// Wakes at every beacon, whether it is news or not, and at every sweep.
    beats: Notify,
}

#[derive(Clone, Debug)]
pub struct Sighting {
    pub beacon: Beacon,
    /// When it was last heard.
    pub heard: Instant,
    /// Heard within `down_after`, and has not said goodbye.
    pub is_live: bool,
    /// How often in a row it has started again. It is 0 once a run has lasted `STEADY_AFTER`.
    pub restarts: u32,
}

impl Sighting {
    pub const STEADY_AFTER: Duration = Duration::from_secs(60);

    /// None for a member that has stayed down.
    pub fn recent_restarts(&self) -> u32 {
        if self.heard.elapsed() < Self::STEADY_AFTER { self.restarts } else { 0 }
    }
}

impl Directory {
    pub(super) fn new(own: Beacon, timing: &Timing) -> Self {
        let others = Mutex::new(MemberTable::new(Instant::now(), timing));
        Self { own: Mutex::new(own), others, changes: watch::Sender::new(()), beats: Notify::new() }
    }

    pub fn get(&self, id: &MemberId) -> Option<Sighting> {
        let other = self.others.lock().get(id).cloned();
        other.or_else(|| Some(self.own_sighting()).filter(|own| own.beacon.id == *id))
    }

    /// By id, also those that are down.
    pub fn all(&self) -> Vec<Sighting> {
        self.matching(|_| true)
    }

    /// By id.
    pub fn live(&self, role: Role) -> Vec<Beacon> {
        self.matching(|it| it.is_live && it.beacon.role == role).into_iter().map(|it| it.beacon).collect()
    }

    /// Fires when a member appears, goes down, or changes its address, its system, or a vital that is announced at
    /// once.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// Waits for a beacon of the member that comes after `time`. `None` if it has not been heard by then, or is down.
    pub async fn heard_after(&self, id: &MemberId, time: Instant) -> Option<Sighting> {
        sleep_until(time).await;
        loop {
            let beat = self.beats.notified();
            let sighting = self.get(id).filter(|it| it.is_live)?;
            if sighting.heard >= time {
                return Some(sighting);
            }
            beat.await;
        }
    }

    pub(super) fn matching(&self, is_wanted: impl Fn(&Sighting) -> bool) -> Vec<Sighting> {
        let mut found: Vec<_> = self.others.lock().all().filter(|it| is_wanted(it)).cloned().collect();
        let own = self.own_sighting();
        if is_wanted(&own) {
            found.insert(found.partition_point(|it| it.beacon.id < own.beacon.id), own);
        }
        found
    }

    pub(super) fn address(&self, id: &MemberId) -> Option<SocketAddr> {
        self.get(id).map(|it| it.beacon.address)
    }

    /// Of the other members that are live, or of those that are down.
    pub(super) fn addresses(&self, are_live: bool) -> Vec<SocketAddr> {
        self.others.lock().all().filter(|it| it.is_live == are_live).map(|it| it.beacon.address).collect()
    }

    pub(super) fn own(&self) -> Beacon {
        self.own.lock().clone()
    }

    fn own_sighting(&self) -> Sighting {
        Sighting { beacon: self.own(), heard: Instant::now(), is_live: true, restarts: 0 }
    }

    /// Returns whether others should hear of it at once.
    pub(super) fn change_own(&self, change: impl FnOnce(&mut Beacon)) -> bool {
        let mut own = self.own.lock();
        let before = own.clone();
        change(&mut own);
        let is_news = is_news(&before, &own);
        drop(own);
        if is_news {
            self.changes.send_replace(());
        }
        is_news
    }

    pub(super) fn hear(&self, announcement: &Announcement) -> News {
        let news = self.others.lock().hear(Instant::now(), announcement);
        self.beats.notify_waiters();
        let Beacon { role, id, address, .. } = &announcement.beacon;
        match news {
            News::None => return news,
            News::Changed => {}
            News::Arrived => tracing::info!("{role} `{id}` is live at {address}"),
            News::Left => tracing::info!("{role} `{id}` has stopped"),
        }
        self.changes.send_replace(());
        news
    }

    pub(super) fn sweep(&self) {
        let lost = self.others.lock().sweep(Instant::now());
        self.beats.notify_waiters();
        for id in lost {
            tracing::warn!("`{id}` is down: its beacons have ceased");
            self.changes.send_replace(());
        }
    }

    /// Forgets the members of other systems, which were heard before this one had any.
    pub(super) fn keep_only(&self, system: SystemId) {
        self.others.lock().retain(|beacon| beacon.system.is_none_or(|other| other == system));
        self.changes.send_replace(());
    }
}
