//! Joins LCR to Raft: the ring chooses who campaigns, and Raft's votes make that one the leader.
//!
//! Every campaign starts with a pre-vote, which fails while a majority still hears a leader. So a dispatcher that has
//! been cut off, frozen or restarted deposes nobody.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use epzilla_catalog::Group;
use epzilla_common::{MemberId, Role};
use epzilla_member::{Candidate, Sighting};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::Core;
use super::messages::Reach;
use super::timing::{HEARTBEAT, LEASE};
use super::types::{Membership, Voter, term_of};
use super::voters::is_majority;

/// After this many rounds without a leader, anyone may campaign.
const ROUNDS_OF_PATIENCE: u32 = 3;
const REACH_LIMIT: Duration = Duration::from_millis(150);
/// Between two pre-votes. Those inside another voter's lease of the old leader fail.
const RETRY_GAP: Duration = Duration::from_millis(25);

pub struct Elector {
    core: Arc<Core>,
    /// The latest term, and when it was first seen, unless that was at the start.
    term: Mutex<(u64, Option<Instant>)>,
    campaigning: tokio::sync::Mutex<()>,
}

impl Elector {
    pub fn new(core: Arc<Core>) -> Self {
        let term = Mutex::new((core.look(|metrics| metrics.current_term), None));
        Self { core, term, campaigning: tokio::sync::Mutex::new(()) }
    }

    fn membership(&self) -> Membership {
        self.core.look(|metrics| metrics.membership_config.membership().clone())
    }

    fn may_stand(&self) -> bool {
        let is_voter = self.core.look(|metrics| metrics.membership_config.voter_ids().any(|it| it == self.core.me));
        is_voter && !self.core.raft.is_leader() && !self.core.disk_guard.should_yield()
    }

    /// Whether a term began so lately that its votes may still be on their way. Another campaign would spoil them.
    fn is_vote_under_way(&self) -> bool {
        let (now, mut known) = (self.core.look(|metrics| metrics.current_term), self.term.lock());
        if known.0 != now {
            *known = (now, Some(Instant::now()));
        }
        known.1.is_some_and(|since| since.elapsed() < LEASE)
    }

    async fn reaches_majority(&self) -> bool {
        let (membership, Core { me, network, .. }) = (self.membership(), &*self.core);
        let ask = |to: Voter| async move { network.call(&to, Reach { to: to.clone() }).await.map(|()| to) };
        let mut answers: FuturesUnordered<_> = membership.voter_ids().filter(|it| it != me).map(ask).collect();
        let mut reached = vec![me.clone()];
        while !is_majority(&membership, |voter| reached.contains(voter)) {
            let Some(answer) = answers.next().await else { return false };
            reached.extend(answer.ok());
        }
        true
    }

    async fn campaign(&self) {
        let Ok(_only_one) = self.campaigning.try_lock() else { return };
        let started = Instant::now();
        while started.elapsed() < LEASE && self.lacks_leader() && self.core.raft.trigger().elect(true).await.is_ok() {
            sleep(RETRY_GAP).await;
        }
    }
}

#[async_trait]
impl Candidate for Elector {
    fn group(&self) -> Option<Group> {
        Some(Group::Dispatchers)
    }

    /// The directory takes seconds to call a member down, so a leader is left out as soon as it has fallen silent.
    fn ring(&self) -> Vec<MemberId> {
        let heard = self.core.hearing.last();
        let is_silent_leader = |it: &Sighting| {
            let of_it = heard.as_ref().filter(|heard| heard.vote.leader_id.voted_for.id == it.beacon.id);
            of_it.is_some_and(|heard| heard.at.elapsed() >= LEASE - HEARTBEAT && it.heard < heard.at + 2 * HEARTBEAT)
        };
        let all = self.core.member.directory().all().into_iter();
        let live = all.filter(|it| it.is_live && it.beacon.role == Role::Dispatcher && !is_silent_leader(it));
        live.map(|it| it.beacon.id).collect()
    }

    fn lacks_leader(&self) -> bool {
        !self.is_vote_under_way() && self.core.look(|it| self.core.hearing.recent(it)).is_none() && self.may_stand()
    }

    fn changes(&self) -> Option<watch::Receiver<()>> {
        Some(self.core.unrest.subscribe())
    }

    async fn rank(&self) -> Option<(u64, u64)> {
        let stands = self.may_stand() && timeout(REACH_LIMIT, self.reaches_majority()).await == Ok(true);
        self.core.log.last().filter(|_| stands).map(|last| (term_of(&last), last.index))
    }

    async fn won(&self) {
        self.campaign().await;
    }

    async fn leaderless(&self, rounds: u32) {
        if rounds >= ROUNDS_OF_PATIENCE {
            // So that two of them do not split the vote each time.
            sleep(Duration::from_millis(self.core.member.host().random() % HEARTBEAT.as_millis() as u64)).await;
            self.campaign().await;
        }
    }
}
