//! The way to the leader. A request takes at most one hop, and follows a change of leader by itself.

use std::sync::Arc;
use std::time::Duration;

use epzilla_catalog::Act;
use epzilla_common::rpc::{Answer, Cause, Refusal, Request};
use epzilla_common::{LogIndex, MemberId};
use epzilla_model::Position;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout};

use super::{Service, problems};
use crate::consensus::Leadership;
use crate::consensus::types::Voter;
use crate::state_machine::{Command, Entry, Outcome, StateMachine};

/// Longer than an election takes, and short enough for the refusal to reach a caller who is still waiting.
const LEADER_WAIT: Duration = Duration::from_millis(1_500);
const RETRY_AFTER: Duration = Duration::from_millis(100);
/// The leader holds no request this long.
const RELAY_LIMIT: Duration = Duration::from_millis(2_500);
const SLOWEST_BYTES_A_SECOND: f64 = 4e6;
const CATCH_UP_WAIT: Duration = Duration::from_secs(1);

/// A request that only the leader serves, and that may be served twice.
pub trait ForLeader: Request {
    fn serve(self, service: Arc<Service>) -> impl Future<Output = Answer<Self::Reply>> + Send;

    /// Its size, if it is a batch.
    fn bulk_bytes(&self) -> Option<usize> {
        None
    }
}

/// Answers another dispatcher.
pub async fn serve<R: ForLeader>(service: Arc<Service>, request: R) -> Answer<R::Reply> {
    // Followers hear of a new leader just before it has applied its first entry.
    let mut leadership = service.consensus.leadership();
    if !timeout(RETRY_AFTER, leadership.wait_for(|now| now.leads)).await.is_ok_and(|now| now.is_ok()) {
        return Err(Cause::Unavailable.because(format!("{} does not lead", service.member.id())));
    }
    request.serve(service).await
}

/// Asks for an entry and a position that are after everything acknowledged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReadIndex {}

#[derive(Debug, Serialize, Deserialize)]
pub struct LogEnd {
    pub next: LogIndex,
    pub position: Position,
}

impl ForLeader for ReadIndex {
    async fn serve(self, service: Arc<Service>) -> Answer<Self::Reply> {
        service.consensus.read_index().await?;
        let next = *service.applied.next().borrow();
        Ok(LogEnd { next, position: service.applied.with(StateMachine::position) })
    }
}

impl Service {
    pub async fn ask_leader<R: ForLeader>(self: &Arc<Self>, request: R) -> Answer<R::Reply> {
        let (mut leadership, deadline) = (self.consensus.leadership(), Instant::now() + LEADER_WAIT);
        loop {
            let Leadership { leader, leads, .. } = leadership.borrow_and_update().clone();
            let answer = match leader.filter(|leader| leader != self.member.id()) {
                _ if leads => request.clone().serve(self.clone()).await,
                Some(leader) => self.relay(&leader, &request).await,
                None => Err(self.leaderless()),
            };
            if !answer.as_ref().is_err_and(|refusal| refusal.cause == Cause::Unavailable) {
                return answer;
            } else if Instant::now() >= deadline {
                return self.require_leader().and(answer);
            }
            _ = timeout(RETRY_AFTER, leadership.changed()).await;
        }
    }

    async fn relay<R: ForLeader>(&self, leader: &MemberId, request: &R) -> Answer<R::Reply> {
        let own = self.member.id();
        let lost = |cause: &str| Cause::Unavailable.because(format!("{own} cannot reach the leader {leader}: {cause}"));
        let address = self.member.directory().get(leader).ok_or_else(|| lost("its address is unknown"))?.beacon.address;
        let (caller, bytes) = request.bulk_bytes().map_or((self.member.caller(), 0), |bytes| (&self.bulk, bytes));
        let limit = RELAY_LIMIT + Duration::from_secs_f64(bytes as f64 / SLOWEST_BYTES_A_SECOND);
        let mut leadership = self.consensus.leadership();
        let deposed = async { _ = leadership.wait_for(|now| now.leader.as_ref() != Some(leader)).await };
        tokio::select! {
            biased;
            answer = caller.call_within(address, request, limit) => answer.map_err(|refusal| match refusal.cause {
                Cause::Unreachable | Cause::Foreign => lost(&refusal.message),
                _ => refusal,
            }),
            () = deposed => Err(lost("it has stopped leading")),
        }
    }

    /// Waits until this dispatcher has applied everything that has been acknowledged anywhere.
    pub async fn catch_up(self: &Arc<Self>) -> Answer<()> {
        let wanted = self.ask_leader(ReadIndex {}).await?.next;
        let mut next = self.applied.next();
        let reached = timeout(CATCH_UP_WAIT, next.wait_for(|next| *next >= wanted)).await.is_ok();
        reached.then_some(()).ok_or_else(|| Cause::Unavailable.because(format!("{} is behind", self.member.id())))
    }

    pub fn require_leader(&self) -> Answer<()> {
        let has_leader = self.consensus.leadership().borrow().leader.is_some();
        if has_leader { Ok(()) } else { Err(self.leaderless()) }
    }

    fn leaderless(&self) -> Refusal {
        let (mut sightings, disowned) = (self.member.directory().all(), self.disowned());
        sightings.retain(|seen| !disowned.contains(&seen.beacon.id));
        let causes = [problems::leaderless(&self.voters(), &sightings)].into_iter();
        Cause::Unavailable.because(causes.chain(disowned.iter().map(problems::disowned)).collect::<Vec<_>>().join("; "))
    }

    /// The voters that run on another folder than the one with which they vote.
    pub fn disowned(&self) -> Vec<MemberId> {
        let has_other_folder = |voter: &Voter| {
            self.member
                .directory()
                .get(&voter.id)
                .is_some_and(|seen| seen.is_live && seen.beacon.folder != voter.folder)
        };
        self.consensus.voters().into_iter().filter(has_other_folder).map(|voter| voter.id).collect()
    }

    pub fn voters(&self) -> Vec<MemberId> {
        let voters = self.consensus.leadership().borrow().voters.clone();
        let founders = self.member.settings().founders.iter().map(|id| id.as_str().into());
        if voters.is_empty() { founders.collect() } else { voters }
    }

    pub fn stamp(&self, command: Command) -> Entry {
        Entry { resumed: self.resumed(), ..Entry::new(self.member.host().now(), command) }
    }

    /// On the leader: appends a command, whatever the backlog, and waits until it is applied.
    pub async fn append(&self, command: Command) -> Answer<Outcome> {
        self.append_on_record(command, None).await
    }

    /// As `append`. The act goes into the audit trail if the command takes effect.
    pub async fn append_on_record(&self, command: Command, act: Option<Act>) -> Answer<Outcome> {
        self.consensus.propose(self.stamp(command).on_record(act)).await.await?.accepted()
    }
}

/// For an outcome that belongs to another kind of command.
pub fn unexpected(outcome: &Outcome) -> Refusal {
    Cause::Foreign.because(format!("the leader has answered {outcome:?}; it may run a later release"))
}
