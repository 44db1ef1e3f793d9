//! What the accumulator's tasks and handlers share.

use std::sync::Arc;
use std::time::Duration;

use epzilla_common::rpc::{Cause, Refusal};
use epzilla_member::{Dispatchers, Fatal, Member};
use epzilla_model::Position;
use epzilla_protocol::beacon::DiskHealth;
use epzilla_store::Error;
use tokio::sync::{Notify, watch};

use crate::alert_log::{AlertLog, Page};
use crate::merge::Progress;

const FULL_DISK_PAUSE: Duration = Duration::from_millis(250);

pub struct Accumulator {
    pub member: Member,
    pub dispatchers: Dispatchers,
    pub alerts: Arc<AlertLog>,
    pub head: watch::Sender<Head>,
    /// All items before it are synced.
    pub durable: watch::Sender<Position>,
    /// Fires when there is something to sync.
    pub written: Notify,
    /// Held while the log is synced or given up, so that `durable` is never of a log that is gone.
    pub syncing: tokio::sync::Mutex<()>,
    is_damaged: watch::Sender<bool>,
}

#[derive(Clone, Debug)]
pub struct Head {
    /// The items so far, all of which can be read from the alert log.
    pub count: u64,
    /// It may be ahead of the alert log's, by positions without items.
    pub progress: Progress,
    pub is_in_sync: bool,
    /// Its inputs no longer have what it needs next.
    pub is_stranded: bool,
}

impl Head {
    pub fn frontier(&self) -> Position {
        self.progress.place.position
    }

    pub fn is_serving(&self) -> bool {
        self.is_in_sync && !self.is_stranded
    }
}

impl Accumulator {
    pub fn new(member: Member, dispatchers: Dispatchers, alerts: AlertLog) -> Self {
        let last = alerts.last();
        let head = Head { count: last.end(), progress: last.progress.clone(), is_in_sync: false, is_stranded: false };
        member.set_vitals(|vitals| vitals.position = head.frontier());
        Self {
            member,
            dispatchers,
            alerts: Arc::new(alerts),
            durable: watch::Sender::new(head.frontier()),
            head: watch::Sender::new(head),
            written: Notify::new(),
            syncing: Default::default(),
            is_damaged: watch::Sender::new(false),
        }
    }

    pub fn head(&self) -> Head {
        self.head.borrow().clone()
    }

    pub async fn head_when(&self, condition: impl FnMut(&Head) -> bool) -> Head {
        self.head.subscribe().wait_for(condition).await.map_or_else(|_| self.head(), |head| head.clone())
    }

    /// For a change that may decide whether it serves.
    pub fn change_service(&self, change: impl FnOnce(&mut Head)) {
        self.head.send_modify(|head| {
            change(head);
            self.member.set_vitals(|vitals| vitals.is_serving = head.is_serving());
        });
    }

    pub async fn with_log<T: Send + 'static>(&self, work: impl FnOnce(&AlertLog) -> T + Send + 'static) -> T {
        let alerts = self.alerts.clone();
        self.member.host().work(move || work(&alerts)).await
    }

    /// Appends a page and shows it to subscribers.
    pub async fn write(&self, page: Page) -> Result<(), Fatal> {
        let (after, page) = ((page.end(), page.progress.clone()), Arc::new(page));
        self.when_there_is_room(move |alerts| alerts.append(page.clone())).await?;
        self.head.send_modify(|head| (head.count, head.progress) = after);
        self.written.notify_one();
        Ok(())
    }

    /// Leaves it like one that has been started on an empty folder.
    pub async fn forget_alerts(&self) -> Result<(), Fatal> {
        let _syncing = self.syncing.lock().await;
        self.change_service(|head| (head.count, head.progress, head.is_stranded) = (0, Progress::default(), true));
        self.announce_durable(Position(0));
        self.when_there_is_room(AlertLog::clear).await?;
        self.is_damaged.send_replace(false);
        self.announce_disk(false);
        Ok(())
    }

    pub fn announce_durable(&self, position: Position) {
        self.member.set_vitals(|vitals| vitals.position = position);
        self.durable.send_replace(position);
    }

    /// Sends a reader elsewhere. The rest of the log is still of use, so the role goes on.
    pub fn unreadable(&self, error: &Error) -> Refusal {
        if error.is_damage() && !self.is_damaged.send_replace(true) {
            tracing::error!("{error}; the alerts are copied anew as soon as a sound peer has them");
            self.announce_disk(false);
        }
        Cause::Unavailable.because(format!("{} cannot read its alerts: {error}", self.member.id()))
    }

    pub async fn until_damaged(&self) {
        _ = self.is_damaged.subscribe().wait_for(|is_damaged| *is_damaged).await;
    }

    async fn when_there_is_room(
        &self,
        change: impl Fn(&AlertLog) -> Result<(), Error> + Clone + Send + 'static,
    ) -> Result<(), Fatal> {
        let mut has_waited = false;
        while let Err(error) = self.with_log(change.clone()).await {
            if !error.is_disk_full() {
                return Err(error.into());
            } else if !std::mem::replace(&mut has_waited, true) {
                tracing::error!("the disk is full: {error}; alerts wait until there is room");
                self.announce_disk(true);
            }
            tokio::time::sleep(FULL_DISK_PAUSE).await;
        }
        if has_waited {
            self.announce_disk(false);
        }
        Ok(())
    }

    fn announce_disk(&self, is_full: bool) {
        let otherwise = if *self.is_damaged.borrow() { DiskHealth::Damaged } else { DiskHealth::Sound };
        self.member.set_vitals(|vitals| vitals.disk = if is_full { DiskHealth::Full } else { otherwise });
    }
}
