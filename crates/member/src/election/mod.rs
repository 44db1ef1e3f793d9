//! Elections within a group: the dispatchers, the nodes of one cluster, or the accumulators.
//!
//! A group without a leader must agree on who tries to become one. If all tried at once, they would spoil each other's
//! attempts. The algorithm is that of Le Lann, Chang and Roberts (LCR). The live members, sorted by id, form a ring.
//! Each candidate sends a *token* with its rank and id to its successor. A member passes on a token that is greater
//! than its own, and swallows any other. Only the greatest goes all the way round, and its sender has won.
//!
//! For example, `a`, `b` and `c` have the ranks 7, 9 and 7. `b` swallows the token of `a`. `a` passes on that of `c`,
//! which has the same rank and a greater id, and `b` swallows it too. The token of `b` passes `c` and `a`, and comes
//! home.
//!
//! Members know the ring only from beacons, so they may disagree on it. A successor that does not answer is skipped,
//! and a round without a winner is followed by another. There may even be two winners. So a win is only the right to
//! try: a dispatcher must then win Raft's votes, and any other member must claim the next epoch in the catalog
//! (`leadership`). Of two winners, one fails there.
//!
//! `lcr` has the algorithm, without sockets or a clock. This module gives it those, and tells the [`Candidate`] what came
//! of it.

mod lcr;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, OptionFuture};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use lcr::{Effect, Election, Input, ROUND, Token, Vacancy};
use tokio::sync::{Mutex, mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until};

use super::{Fatal, Member};
use epzilla_catalog::Group;
use epzilla_common::rpc::{Answer, Caller, Context, Router, Serve};
use epzilla_common::{MemberId, service};

const POLL_EVERY: Duration = Duration::from_millis(25);
/// A successor that has not answered by then is skipped. Each leaderless round adds as much again, up to two rounds'
/// time, so that a slow network can elect too.
const SKIP_AFTER: Duration = Duration::from_millis(80);
const MAX_TOKENS: usize = 256;

/// Passes a token on. The reply says whether the member has taken it; one of another group does not.
#[tarpc::service]
pub trait ElectionService {
    async fn token(request: Token) -> Answer<bool>;
}

service!("election" needs Member: ElectionServiceRequest => ElectionServiceResponse { Token => bool });

#[derive(Clone)]
struct Inbox {
    candidate: Arc<dyn Candidate>,
    tokens: mpsc::Sender<Token>,
}

impl ElectionService for Inbox {
    async fn token(self, _: Context, token: Token) -> Answer<bool> {
        Ok(self.candidate.group().as_ref() == Some(&token.group) && self.tokens.try_send(token).is_ok())
    }
}

/// One member's side of its group's elections.
#[async_trait::async_trait]
pub trait Candidate: Send + Sync + 'static {
    /// `None` while it belongs to no group.
    fn group(&self) -> Option<Group>;
    /// The ring's members that it believes live, itself included.
    fn ring(&self) -> Vec<MemberId>;
    /// While true, it starts rounds. Asked about every 25 ms, unless there are `changes`.
    fn lacks_leader(&self) -> bool;
    /// Fires whenever `group` or `lacks_leader` may have changed, and so saves the polling.
    fn changes(&self) -> Option<watch::Receiver<()>> {
        None
    }
    /// The greatest (rank, member id) wins. `None` passes tokens on without standing.
    async fn rank(&self) -> Option<(u64, u64)>;
    /// Its own token has come back. Not called again before it returns.
    async fn won(&self);
    /// This many rounds in a row have ended without a leader. Not called again before it returns.
    async fn leaderless(&self, _rounds: u32) {}
}

/// Takes part in LCR elections for as long as the member runs.
pub fn elect(member: &Member, router: &mut Router, candidate: Arc<dyn Candidate>) {
    let (inbox, tokens) = mpsc::channel(MAX_TOKENS);
    router.add(Inbox { candidate: candidate.clone(), tokens: inbox }.serve(), Serve::serve);
    let driver = Driver {
        election: Election::new(member.id().clone()),
        caller: member.caller().apart(),
        member: member.clone(),
        candidate,
        errands: FuturesUnordered::new(),
        failed_rounds: 0,
        winning: Arc::default(),
        reporting: Arc::default(),
    };
    member.spawn(driver.run(tokens));
}

struct Driver {
    election: Election,
    member: Member,
    /// A token must not wait behind large frames.
    caller: Caller,
    candidate: Arc<dyn Candidate>,
    errands: FuturesUnordered<BoxFuture<'static, Option<Input>>>,
    failed_rounds: u32,
    /// Held during `Candidate::won` and `Candidate::leaderless`.
    winning: Arc<Mutex<()>>,
    reporting: Arc<Mutex<()>>,
}

impl Driver {
    async fn run(mut self, mut tokens: mpsc::Receiver<Token>) -> Result<(), Fatal> {
        let (mut changes, mut input) = (self.candidate.changes(), None);
        loop {
            let vacancy = self.vacancy();
            if vacancy.is_none() {
                self.failed_rounds = 0;
            }
            for input in [Input::Sees(vacancy)].into_iter().chain(input) {
                self.election.step(Instant::now(), input).into_iter().for_each(|effect| self.perform(effect));
            }
            let deadline = self.election.deadline();
            input = tokio::select! {
                biased;
                Some(outcome) = self.errands.next() => outcome,
                Some(token) = tokens.recv(), if self.errands.len() < MAX_TOKENS => Some(Input::Token(token)),
                () = changed(&mut changes) => None,
                Some(()) = OptionFuture::from(deadline.map(sleep_until)) => None,
            };
        }
    }

    fn vacancy(&self) -> Option<Vacancy> {
        let group = self.candidate.lacks_leader().then(|| self.candidate.group())??;
        Some(Vacancy { group, ring: self.candidate.ring() })
    }

    fn perform(&mut self, effect: Effect) {
        let candidate = self.candidate.clone();
        match effect {
            Effect::AskRank => self.errands.push(async move { Some(Input::Ranked(candidate.rank().await)) }.boxed()),
            Effect::Send(to, token) => self.send(to, token),
            Effect::Won { round } => {
                let (id, group) = (self.member.id().clone(), candidate.group());
                // Without a majority the same member wins round after round.
                let is_news = self.failed_rounds < 4 || self.failed_rounds.is_power_of_two();
                self.unless_busy(&self.winning, async move {
                    if let Some(group) = group.filter(|_| is_news) {
                        tracing::info!("`{id}` won round {round} of the LCR election among {}", describe(&group));
                    }
                    candidate.won().await;
                });
            }
            Effect::Leaderless { rounds } => {
                self.failed_rounds = rounds;
                self.unless_busy(&self.reporting, async move { candidate.leaderless(rounds).await });
            }
        }
    }

    fn send(&self, to: MemberId, token: Token) {
        let (caller, address) = (self.caller.clone(), self.member.directory().address(&to));
        let patience = SKIP_AFTER.saturating_mul(self.failed_rounds.saturating_add(1)).min(ROUND * 2);
        let errand = async move {
            match address {
                Some(address) if caller.call_within(address, &token, patience).await == Ok(true) => None,
                _ => Some(Input::Missed(to, token)),
            }
        };
        self.errands.push(errand.boxed());
    }

    fn unless_busy(&self, turn: &Arc<Mutex<()>>, errand: impl Future<Output = ()> + Send + 'static) {
        if let Ok(turn) = turn.clone().try_lock_owned() {
            self.errands.push(errand.map(|()| drop(turn)).map(|()| None).boxed());
        }
    }
}

async fn changed(changes: &mut Option<watch::Receiver<()>>) {
    if let Some(changes) = changes
        && changes.changed().await.is_ok()
    {
        return;
    }
    sleep(POLL_EVERY).await;
}

pub fn describe(group: &Group) -> String {
    match group {
        Group::Dispatchers => "the dispatchers".into(),
        Group::Cluster(name) => format!("the nodes of cluster `{name}`"),
        Group::Accumulators => "the accumulators".into(),
    }
}
