//! Calls to whichever dispatcher is best placed to answer, and a copy of the topology that follows the catalog.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::{Fatal, Member, Sighting};
use epzilla_catalog::{Catalog, Table, Transaction};
use epzilla_common::rpc::{Answer, Caller, Cause, POLL, Request};
use epzilla_common::{Backoff, MemberId, Revision, Role};
use epzilla_protocol::catalog::{Latest, Transact, Watch};

/// After every dispatcher has refused, the pause doubles between these. News of any member ends it.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// A node's or accumulator's way to the dispatchers. A cheap handle.
#[derive(Clone)]
pub struct Dispatchers {
    member: Member,
    /// For `call`, so that pages of the log do not hold up the topology.
    bulk: Caller,
    topology: Arc<watch::Sender<Option<Catalog>>>,
}

/// The least is the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Preference {
    /// It has missed beacons, though it is not down yet.
    is_quiet: bool,
    is_behind: bool,
    follows: bool,
}

impl Dispatchers {
    /// Starts to watch `Table::TOPOLOGY`.
    pub fn start(member: &Member) -> Self {
        let dispatchers = Self::without_topology(member);
        member.spawn(dispatchers.clone().follow_topology());
        dispatchers
    }

    /// Only for `call`.
    pub fn without_topology(member: &Member) -> Self {
        Self { member: member.clone(), bulk: member.caller().apart(), topology: Arc::default() }
    }

    /// `None` until a dispatcher has answered. It never goes back to an earlier revision.
    pub fn topology(&self) -> watch::Receiver<Option<Catalog>> {
        self.topology.subscribe()
    }

    /// Asks one dispatcher, preferring the leader, and moves to another as soon as that one fails, goes down or stops
    /// serving. Tries until there is an answer, or `Invalid` or `Conflict`, or `Gone` from all that serve.
    pub async fn call<R: Request>(&self, request: &R) -> Answer<R::Reply> {
        self.call_by(&self.bulk, request).await
    }

    /// Runs `body` on the topology and commits, again after each conflict. Without writes nothing is sent. When it
    /// returns, `topology` shows the writes.
    pub async fn transact<T>(&self, body: impl FnMut(&mut Transaction) -> T + Send) -> Answer<T> {
        self.transact_over(&[], body).await
    }

    /// As `transact`, for a body that needs `more` tables too. They are fetched for each attempt.
    pub async fn transact_over<T>(
        &self,
        more: &[Table],
        mut body: impl FnMut(&mut Transaction) -> T + Send,
    ) -> Answer<T> {
        loop {
            let catalog = match more {
                [] => self.topology_from(Revision(0)).await,
                more => {
                    self.call_by(self.member.caller(), &Latest { tables: [Table::TOPOLOGY, more].concat() }).await?
                }
            };
            let mut transaction = catalog.begin();
            let outcome = body(&mut transaction);
            let commit = transaction.finish();
            if commit.writes.is_empty() {
                return Ok(outcome);
            }
            match self.call_by(self.member.caller(), &Transact { commit }).await {
                Ok(revision) => {
                    self.topology_from(revision).await;
                    return Ok(outcome);
                }
                Err(refusal) if refusal.cause == Cause::Conflict && !more.is_empty() => {}
                Err(refusal) if refusal.cause == Cause::Conflict => {
                    _ = timeout(POLL, self.topology_from(Revision(catalog.revision().0 + 1))).await;
                }
                Err(refusal) => return Err(refusal),
            }
        }
    }

    async fn topology_from(&self, least: Revision) -> Catalog {
        let mut topology = self.topology();
        loop {
            if let Some(catalog) = topology.borrow_and_update().as_ref().filter(|it| it.revision() >= least) {
                return catalog.clone();
            }
            // The sender lives as long as `self`.
            _ = topology.changed().await;
        }
    }

    async fn follow_topology(self) -> Result<(), Fatal> {
        loop {
            let after = self.topology.borrow().as_ref().map(Catalog::revision);
            match self.call_by(self.member.caller(), &Watch { tables: Table::TOPOLOGY.into(), after }).await {
                Ok(Some(catalog)) if Some(catalog.revision()) > after => _ = self.topology.send_replace(Some(catalog)),
                Ok(_) => {}
                Err(refusal) => {
                    tracing::debug!(%refusal, "cannot watch the topology");
                    sleep(LONGEST_PAUSE).await;
                }
            }
        }
    }

    async fn call_by<R: Request>(&self, caller: &Caller, request: &R) -> Answer<R::Reply> {
        self.member.joined().await;
        let (mut refused, mut backoff) = (BTreeMap::new(), Backoff::new(FIRST_PAUSE, LONGEST_PAUSE));
        loop {
            let mut changes = self.member.directory().changes();
            let live = self.live();
            let Some(chosen) = self.best(&live, &refused) else {
                _ = timeout(backoff.next_pause(), changes.changed()).await;
                refused.clear();
                continue;
            };
            let answer = tokio::select! {
                biased;
                answer = caller.call(chosen.beacon.address, request) => answer,
                () = self.outdone(chosen, &live, &refused, &mut changes) => {
                    // Things have changed, so who refused before may answer now.
                    refused.clear();
                    continue;
                }
            };
            let refusal = match answer {
                Err(refusal) if !matches!(refusal.cause, Cause::Invalid | Cause::Conflict) => refusal,
                settled => return settled,
            };
            tracing::debug!(dispatcher = %chosen.beacon.id, call = R::NAME, %refusal, "refused");
            refused.insert(chosen.beacon.id.clone(), refusal.cause);
            if refusal.cause == Cause::Gone && is_gone_from_all(&self.live(), &refused) {
                return Err(refusal);
            }
        }
    }

    fn live(&self) -> Vec<Sighting> {
        self.member.directory().matching(|it| it.is_live && it.beacon.role == Role::Dispatcher)
    }

    /// Of two that claim to lead, the one that was heard last is less likely to be frozen. One that is quiet is asked
    /// only if all are, since it would keep the call from the others.
    fn best<'a>(&self, live: &'a [Sighting], refused: &BTreeMap<MemberId, Cause>) -> Option<&'a Sighting> {
        let all_are_quiet = live.iter().all(|it| self.preference(it).is_quiet);
        let untried = live.iter().filter(|it| !refused.contains_key(&it.beacon.id));
        let eligible = untried.filter(|it| all_are_quiet || !self.preference(it).is_quiet);
        eligible.min_by_key(|it| (self.preference(it), std::cmp::Reverse(it.heard)))
    }

    fn preference(&self, sighting: &Sighting) -> Preference {
        let is_quiet = sighting.heard.elapsed() >= self.member.settings().timing.quiet_after();
        Preference { is_quiet, is_behind: !sighting.beacon.vitals.is_serving, follows: !sighting.beacon.vitals.leads }
    }

    /// Returns when a call to `chosen`, who was the best of `before`, is no longer worth waiting for.
    async fn outdone(
        &self,
        chosen: &Sighting,
        before: &[Sighting],
        refused: &BTreeMap<MemberId, Cause>,
        changes: &mut watch::Receiver<()>,
    ) {
        let timing = &self.member.settings().timing;
        let led = |id: &MemberId| before.iter().any(|it| it.beacon.id == *id && it.beacon.vitals.leads);
        let mut heard = chosen.heard;
        loop {
            let look_at = (heard + timing.quiet_after()).max(Instant::now() + timing.beacon_every / 2);
            _ = timeout_at(look_at, changes.changed()).await;
            let live = self.live();
            let is_chosen = |it: &&Sighting| it.beacon.id == chosen.beacon.id;
            let Some(current) = live.iter().find(is_chosen).filter(|it| it.beacon.address == chosen.beacon.address)
            else {
                return;
            };
            let own = self.preference(current);
            let is_better = |other: &Sighting| {
                let is_eligible = own.is_quiet || !refused.contains_key(&other.beacon.id);
                let is_new_leader = other.beacon.vitals.leads && !led(&other.beacon.id);
                is_new_leader || is_eligible && self.preference(other) < Preference { follows: false, ..own }
            };
            if live.iter().filter(|it| !is_chosen(it)).any(is_better) {
                return;
            }
            heard = current.heard;
        }
    }
}

fn is_gone_from_all(live: &[Sighting], refused: &BTreeMap<MemberId, Cause>) -> bool {
    let mut serving = live.iter().filter(|it| it.beacon.vitals.is_serving).peekable();
    serving.peek().is_some() && serving.all(|it| refused.get(&it.beacon.id) == Some(&Cause::Gone))
}
