//! What the accumulator's tasks and handlers share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use epzilla_common::member::{Dispatchers, Fatal, Member};
use epzilla_common::rpc::{Cause, Refusal};
use epzilla_model::Position;
use tokio::sync::{Notify, watch};

use crate::journal::{Journal, Page};
use crate::merge::Stand;

const FULL_DISK_PAUSE: Duration = Duration::from_millis(250);

pub struct Accumulator {
    pub member: Member,
    pub dispatchers: Dispatchers,
    pub journal: Arc<Journal>,
    pub head: watch::Sender<Head>,
    /// All items before it are synced.
    pub durable: watch::Sender<Position>,
    /// Fires when there is something to sync.
    pub written: Notify,
    has_failed_to_read: AtomicBool,
}

#[derive(Clone, Debug)]
pub struct Head {
    /// The items so far, all of which can be read from the journal.
    pub count: u64,
    /// It may be ahead of the journal's, by positions without items.
    pub stand: Stand,
    pub is_in_sync: bool,
    /// Its sources no longer have what it needs next.
    pub is_stranded: bool,
}

impl Head {
    pub fn frontier(&self) -> Position {
        self.stand.place.position
    }

    pub fn is_serving(&self) -> bool {
        self.is_in_sync && !self.is_stranded
    }
}

impl Accumulator {
    pub fn new(member: Member, dispatchers: Dispatchers, journal: Journal) -> Self {
        let last = journal.last();
        let head = Head { count: last.end(), stand: last.stand.clone(), is_in_sync: false, is_stranded: false };
        member.set_vitals(|vitals| vitals.position = head.frontier());
        Self {
            member,
            dispatchers,
            journal: Arc::new(journal),
            durable: watch::Sender::new(head.frontier()),
            head: watch::Sender::new(head),
            written: Notify::new(),
            has_failed_to_read: AtomicBool::new(false),
        }
    }

    pub fn head(&self) -> Head {
        self.head.borrow().clone()
    }

    pub async fn head_when(&self, condition: impl FnMut(&Head) -> bool) -> Head {
        self.head.subscribe().wait_for(condition).await.map_or_else(|_| self.head(), |head| head.clone())
    }

    /// For a change that may decide whether it serves.
    pub fn change_standing(&self, change: impl FnOnce(&mut Head)) {
        self.head.send_modify(|head| {
            change(head);
            self.member.set_vitals(|vitals| vitals.is_serving = head.is_serving());
        });
    }

    pub async fn with_journal<T: Send + 'static>(&self, work: impl FnOnce(&Journal) -> T + Send + 'static) -> T {
        let journal = self.journal.clone();
        self.member.host().work(move || work(&journal)).await
    }

    /// Appends a page and shows it to subscribers. It waits out a full disk.
    pub async fn write(&self, page: Page) -> Result<(), Fatal> {
        let (page, mut has_warned) = (Arc::new(page), false);
        loop {
            let attempt = page.clone();
            match self.with_journal(|journal| journal.append(attempt)).await {
                Ok(()) => break,
                Err(error) if !error.is_disk_full() => return Err(error.into()),
                Err(_) if has_warned => {}
                Err(error) => tracing::error!("{error}; alerts wait until there is room"),
            }
            has_warned = true;
            tokio::time::sleep(FULL_DISK_PAUSE).await;
        }
        self.head.send_modify(|head| (head.count, head.stand) = (page.end(), page.stand.clone()));
        self.written.notify_one();
        Ok(())
    }

    /// Sends a reader elsewhere. The rest of the log is still of use, so the role goes on.
    pub fn unreadable(&self, error: &epzilla_store::Error) -> Refusal {
        if !self.has_failed_to_read.swap(true, Ordering::Relaxed) {
            tracing::error!("{error}; to copy the alerts from a peer, restart with an empty data folder");
        }
        Cause::Unavailable.because(format!("{} cannot read its alerts: {error}", self.member.id()))
    }
}
