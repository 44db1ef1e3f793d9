//! The leader of a cluster or of the accumulators: the winner of an election, once it has claimed an epoch.
//!
//! A process leads only under an epoch that it has claimed itself. A restarted leader finds its name in the catalog,
//! but announces that it does not lead, so its group elects again.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};

use super::election::describe;
use super::{Candidate, Dispatchers, Fatal, Member, elect};
use epzilla_catalog::{Catalog, Group, Leader, Transaction};
use epzilla_common::rpc::Router;
use epzilla_common::{Epoch, MemberId};
use epzilla_protocol::beacon::Beacon;

/// A win grows stale: after an outage the old leader may be back.
const CLAIM_WITHIN: Duration = Duration::from_secs(2);

/// Elects the leader of the group that `group` gives for each member, or `None` for one that may not lead. The winner
/// claims the next epoch in the catalog. The receiver has that epoch while this member leads. Keeps `Vitals::leads`.
pub fn lead(
    member: &Member,
    router: &mut Router,
    dispatchers: &Dispatchers,
    group: impl Fn(&Beacon, &Catalog) -> Option<Group> + Send + Sync + 'static,
) -> watch::Receiver<Option<Epoch>> {
    let contender = Arc::new(Contender {
        member: member.clone(),
        dispatchers: dispatchers.clone(),
        topology: dispatchers.topology(),
        group_of: group,
        settles_at: Instant::now() + member.settings().timing.quiet_after(),
        claim: Mutex::default(),
        epoch: watch::Sender::new(None),
        changes: watch::Sender::new(()),
    });
    let epoch = contender.epoch.subscribe();
    elect(member, router, contender.clone());
    member.spawn(contender.follow());
    epoch
}

struct Contender<G> {
    member: Member,
    dispatchers: Dispatchers,
    topology: watch::Receiver<Option<Catalog>>,
    group_of: G,
    /// Until then, a leader that it has not heard may well be live.
    settles_at: Instant,
    /// The row that this process wrote last.
    claim: Mutex<Option<Leader>>,
    epoch: watch::Sender<Option<Epoch>>,
    changes: watch::Sender<()>,
}

impl<G: Fn(&Beacon, &Catalog) -> Option<Group> + Send + Sync + 'static> Contender<G> {
    async fn follow(self: Arc<Self>) -> Result<(), Fatal> {
        let (mut members, mut topology) = (self.member.directory().changes(), self.topology.clone());
        loop {
            let is_settled = Instant::now() >= self.settles_at;
            self.publish();
            tokio::select! {
                biased;
                _ = topology.changed() => {}
                _ = members.changed() => {}
                () = sleep_until(self.settles_at), if !is_settled => {}
            }
        }
    }

    fn publish(&self) {
        // Held throughout, so that two callers do not publish in the wrong order.
        let claim = self.claim.lock();
        let holds = |claim: &&Leader| {
            self.situation().is_some_and(|(catalog, group)| catalog.get::<Leader>(&group) == Some(claim))
        };
        let epoch = claim.as_ref().filter(holds).map(|claim| claim.epoch);
        if self.epoch.send_if_modified(|known| std::mem::replace(known, epoch) != epoch) {
            self.member.set_vitals(|vitals| vitals.leads = epoch.is_some());
            if let Some(Leader { group, member, epoch: claimed, .. }) = &*claim {
                let verb = if epoch.is_some() { "leads" } else { "no longer leads" };
                tracing::info!("`{member}` {verb} {} in epoch {claimed}", describe(group));
            }
        }
        self.changes.send_replace(());
    }

    fn catalog(&self) -> Option<Catalog> {
        self.topology.borrow().clone()
    }

    fn situation(&self) -> Option<(Catalog, Group)> {
        let catalog = self.catalog()?;
        (self.group_of)(&self.member.beacon(), &catalog).map(|group| (catalog, group))
    }

    fn is_in_office(&self, leader: &Leader, catalog: &Catalog) -> bool {
        if leader.member == *self.member.id() {
            return self.claim.lock().as_ref() == Some(leader);
        }
        let Some(seen) = self.member.directory().get(&leader.member) else { return Instant::now() < self.settles_at };
        seen.is_live
            && seen.beacon.vitals.leads
            && (self.group_of)(&seen.beacon, catalog).as_ref() == Some(&leader.group)
    }

    /// Writes the next epoch's row, unless the group has found a leader meanwhile.
    fn stake_claim(&self, transaction: &mut Transaction) -> Option<Leader> {
        let (catalog, group) = self.situation()?;
        let last = transaction.get::<Leader>(&group);
        if last.is_some_and(|leader| self.is_in_office(leader, &catalog)) {
            return None;
        }
        let epoch = Epoch(last.map_or(0, |leader| leader.epoch.0) + 1);
        let claim = Leader::new(group, self.member.id().clone(), epoch);
        transaction.put(claim.clone());
        Some(claim)
    }
}

#[async_trait::async_trait]
impl<G: Fn(&Beacon, &Catalog) -> Option<Group> + Send + Sync + 'static> Candidate for Contender<G> {
    fn group(&self) -> Option<Group> {
        self.situation().map(|(_, group)| group)
    }

    fn ring(&self) -> Vec<MemberId> {
        let Some((catalog, group)) = self.situation() else { return Vec::new() };
        let live = self.member.directory().live(self.member.beacon().role).into_iter();
        live.filter(|it| (self.group_of)(it, &catalog).as_ref() == Some(&group)).map(|it| it.id).collect()
    }

    fn lacks_leader(&self) -> bool {
        self.situation().is_some_and(|(catalog, group)| {
            !catalog.get::<Leader>(&group).is_some_and(|leader| self.is_in_office(leader, &catalog))
        })
    }

    fn changes(&self) -> Option<watch::Receiver<()>> {
        Some(self.changes.subscribe())
    }

    async fn rank(&self) -> Option<(u64, u64)> {
        Some((0, 0))
    }

    async fn won(&self) {
        let claiming = self.dispatchers.transact(|transaction| self.stake_claim(transaction));
        match timeout(CLAIM_WITHIN, claiming).await {
            Ok(Ok(Some(claim))) => {
                *self.claim.lock() = Some(claim);
                self.publish();
            }
            Ok(Ok(None)) | Err(_) => {}
            Ok(Err(refusal)) => tracing::debug!(%refusal, "cannot claim an epoch"),
        }
    }
}
