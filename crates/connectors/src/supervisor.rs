//! Runs one task for each connector that is this member's to run, and starts it again after each failure, with back-off.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use epzilla_catalog::{Catalog, Table};
use epzilla_common::Backoff;
use epzilla_common::rpc::{Answer, Context, POLL, Router, Serve};
use epzilla_member::{Dispatchers, Member};
use epzilla_model::{Name, Time};
use epzilla_protocol::catalog::Watch;
use epzilla_protocol::connectors::{GetHealth, Health};
use epzilla_protocol::services::ConnectorService;
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::failure::{Failure, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(1);
const MOST_ERROR_BYTES: usize = 500;

type Wanted<T> = fn(&Catalog, bool) -> BTreeMap<Name, T>;
type Healths = Arc<Mutex<BTreeMap<Name, Health>>>;

#[derive(Clone)]
struct Server(Healths);

impl ConnectorService for Server {
    async fn get_health(self, _: Context, _: GetHealth) -> Answer<BTreeMap<Name, Health>> {
        Ok(self.0.lock().clone())
    }
}

/// What one connector's task works with.
#[derive(Clone)]
pub struct Job {
    pub member: Member,
    pub dispatchers: Dispatchers,
    name: Name,
    healths: Healths,
}

impl Job {
    pub fn is_well(&self) {
        let mend = |health: &mut Health| (health.error.take(), std::mem::take(&mut health.failures)).0;
        if self.change_health(mend).flatten().is_some() {
            tracing::info!("`{}` works again", self.name);
        }
    }

    /// A source has delivered all that its broker had at that time.
    pub fn was_at_end(&self, time: Time) {
        self.change_health(|health| health.at_end = Some(time));
    }

    /// Shows the failure. Returns how many there have been in a row.
    pub fn report(&self, message: &str) -> u64 {
        let message = &message[..message.floor_char_boundary(MOST_ERROR_BYTES)];
        let count = |health: &mut Health| {
            if health.error.replace(message.into()).is_none_or(|last| last != message) {
                tracing::warn!("`{}` fails, and is tried again: {message:?}", self.name);
            }
            health.failures += 1;
            health.failures
        };
        self.change_health(count).unwrap_or_default()
    }

    /// A sink holds so many alerts, of which the first has waited so long.
    pub fn holds(&self, waiting: Option<(u64, Duration)>) {
        self.change_health(|health| health.waiting = waiting);
    }

    /// Shows the failure, and waits until the next attempt is due.
    pub async fn back_off(&self, failure: Failure) {
        sleep(self.pause(self.report(&failure.message), &failure)).await;
    }

    /// After so many failures in a row, of which this is the last.
    pub fn pause(&self, failures: u64, failure: &Failure) -> Duration {
        let jitter = 0.75 + (self.member.host().random() % 256) as f64 / 1_024.0;
        let pause = Backoff::new(FIRST_PAUSE, LONGEST_PAUSE).pause_after(failures).mul_f64(jitter);
        pause.max(failure.retry_after.min(LONGEST_RETRY_AFTER))
    }

    fn change_health<T>(&self, change: impl FnOnce(&mut Health) -> T) -> Option<T> {
        self.healths.lock().get_mut(&self.name).map(change)
    }
}

/// `wanted` is told whether this member leads.
pub fn start<T, F>(member: &Member, router: &mut Router, table: Table, wanted: Wanted<T>, run: fn(Job, T) -> F)
where
    T: Clone + PartialEq + Send + Sync + 'static,
    F: Future<Output = Result<Infallible>> + Send + 'static,
{
    let (dispatchers, healths) = (Dispatchers::without_topology(member), Healths::default());
    router.add(Server(healths.clone()).serve(), Serve::serve);
    let blank = Job { member: member.clone(), dispatchers, name: Name::default(), healths };
    member.spawn(async move { match follow(&blank, table, wanted, run).await {} });
}

async fn until_it_leads(member: &Member, leads: bool) {
    let mut changes = member.directory().changes();
    while member.beacon().vitals.leads != leads {
        _ = timeout(POLL, changes.changed()).await;
    }
}

async fn follow<T, F>(blank: &Job, table: Table, wanted: Wanted<T>, run: fn(Job, T) -> F) -> Infallible
where
    T: Clone + PartialEq + Send + Sync + 'static,
    F: Future<Output = Result<Infallible>> + Send + 'static,
{
    let (mut watch, mut running) = (Watch { tables: vec![table], after: None }, BTreeMap::<Name, (T, _)>::new());
    let (mut catalog, mut leads) = (Catalog::default(), false);
    loop {
        tokio::select! {
            biased;
            () = until_it_leads(&blank.member, !leads) => leads = !leads,
            answer = blank.dispatchers.call(&watch) => match answer {
                Ok(Some(latest)) => (watch.after, catalog) = (Some(latest.revision()), latest),
                _ => {
                    sleep(FIRST_PAUSE).await;
                    continue;
                }
            },
        }
        let wanted = wanted(&catalog, leads);
        running.retain(|name, (definition, _)| wanted.get(name) == Some(definition));
        blank.healths.lock().retain(|name, _| running.contains_key(name));
        for (name, definition) in wanted {
            running.entry(name.clone()).or_insert_with(|| {
                blank.healths.lock().insert(name.clone(), Health::default());
                let (job, own) = (Job { name, ..blank.clone() }, definition.clone());
                let work = async move {
                    loop {
                        let outcome = AssertUnwindSafe(run(job.clone(), own.clone())).catch_unwind().await;
                        let Err(failure) = outcome.unwrap_or_else(|_| Err("it has panicked; the log has more".into()));
                        job.back_off(failure).await;
                    }
                };
                (definition, AbortOnDropHandle::<()>::new(tokio::spawn(work)))
            });
        }
    }
}
