//! The replicated log: openraft on this dispatcher's folder, with its voters, elections and checkpoints.
//!
//! Every event and every change must get one place in one order, and must not be lost once it is acknowledged, while
//! any minority of the dispatchers may crash or be cut off. That is Raft. openraft has the algorithm, and this module
//! gives it a log on disk (`log`), a network (`network`, `inbox`) and a state machine (`applier`).
//!
//! An entry goes this way:
//!
//! 1. The leader encodes it once in [`Consensus::propose`], and appends it to its log in memory.
//! 2. Its writer task syncs all that has gathered, while the followers are sent the same bytes and sync them too.
//! 3. Once a majority have it on disk, it is *committed*. Each dispatcher then applies it to its state machine.
//! 4. The leader answers the proposal with the outcome of that.
//!
//! Three things differ from a textbook Raft:
//!
//! - **Who campaigns** is chosen by a ring election and not by random timeouts (`election`). Raft's votes still decide.
//! - **A voter is an id together with its folder's number.** If `d2` loses its disk and starts on an empty folder, it may
//!   have forgotten a vote or an entry that counted. So it is somebody else, until an operator replaces it (`voters`).
//! - **A snapshot is the latest complete checkpoint.** It holds the shards' state, which only nodes can compute, so it is
//!   never built on demand, and a follower that is too far behind fetches its parts from any peer.
//!
//! A leader that is cut off does not know it at once. It can commit nothing, and a read that must be fresh first asks a
//! majority ([`Consensus::read_index`]). After a second without a majority it stops saying that it leads
//! (`leadership`), and its open proposals fail as `Unavailable`. They may still be committed by the next leader, which
//! is why every command is safe to repeat.

mod applier;
mod election;
pub mod encoding;
mod founding;
mod inbox;
mod leadership;
mod log;
mod messages;
mod network;
#[cfg(test)]
mod tests;
mod timing;
pub mod types;
pub mod v1;
mod voters;

use std::ops::Range;
use std::sync::Arc;

use applier::Applier;
use election::Elector;
use epzilla_common::rpc::{Answer, Cause, MAX_FRAME_BYTES, Refusal, Router};
use epzilla_common::{Epoch, LogIndex, MemberId};
use epzilla_member::{Fatal, Member};
use epzilla_store::Segment;
pub use founding::read_intent;
use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use inbox::unavailable;
use leadership::{Hearing, stopped};
pub use log::LogFiles;
use log::RaftLog;
use network::Network;
use openraft::async_runtime::WatchReceiver;
use openraft::impls::ProgressResponder;
use openraft::{ChangeMembers, LinearizerOption, RaftMetrics, ReadPolicy};
use timing::work_on;
use tokio::sync::watch;
use types::{LogId, Proposal, Raft, Runtime, Types, Voter, bytes_of, entry_of, is_decoded};

use crate::checkpoint::Checkpoints;
use crate::disk_guard::{DiskGuard, persist};
use crate::scrub;
use crate::state_machine::{Applied, Entry, Outcome};

/// A follower takes no larger append, and one may have some entries before this one.
const MAX_ENTRY_BYTES: usize = MAX_FRAME_BYTES - (8 << 20);

/// A cheap handle.
#[derive(Clone)]
pub struct Consensus(Arc<Core>);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Leadership {
    /// One that has lately been heard from, or that has lately heard from a majority if it is this dispatcher.
    pub leader: Option<MemberId>,
    pub epoch: Epoch,
    /// This dispatcher is `leader`, and has applied an entry of its own epoch.
    pub leads: bool,
    pub voters: Vec<MemberId>,
}

struct Core {
    member: Member,
    me: Voter,
    raft: Raft,
    disk_guard: DiskGuard,
    log: RaftLog,
    network: Network,
    checkpoints: Checkpoints,
    hearing: Hearing,
    leadership: watch::Sender<Leadership>,
    /// Fires when the leadership changes, and again and again while there is no leader.
    unrest: watch::Sender<()>,
}

impl Consensus {
    /// Keeps the vitals `is_serving`, `leads` and `holds`.
    pub async fn start(member: &Member, router: &mut Router, applied: Arc<Applied>) -> Result<Self, Fatal> {
        founding::check_is_founder(member)?;
        let core = Arc::new(Core::open(member, applied).await?);
        inbox::serve(&core, router);
        epzilla_member::elect(member, router, Arc::new(Elector::new(core.clone())));
        member.spawn(core.log.clone().keep_writing());
        member.spawn(core.log.clone().keep_tidy());
        member.spawn(leadership::keep(core.clone()));
        member.spawn(founding::found(core.clone()));
        member.spawn(voters::keep(core.clone()));
        if core.raft.voter_ids().eq([core.me.clone()]) {
            core.raft.trigger().elect(true).await.map_err(stopped)?;
        }
        let consensus = Self(core);
        consensus.0.checkpoints.start(router, &consensus);
        member.spawn(scrub::keep(member.clone(), consensus.clone(), consensus.0.checkpoints.clone()));
        Ok(consensus)
    }

    pub async fn stop(&self) {
        _ = self.0.raft.shutdown().await;
        self.0.leadership.send_modify(|leadership| (leadership.leader, leadership.leads) = (None, false));
        if let Err(error) = self.0.log.tidy().await {
            tracing::warn!(%error, "cannot note how far the log is committed");
        }
    }

    pub fn leadership(&self) -> watch::Receiver<Leadership> {
        self.0.leadership.subscribe()
    }

    /// Returns once the entry has its place in the leader's queue, so that the next call's entry comes after it. The
    /// future that it returns ends when the entry is applied, or with `Unavailable` soon after the majority is lost.
    pub async fn propose(&self, entry: Entry) -> BoxFuture<'static, Answer<Outcome>> {
        if !self.0.leadership.borrow().leads {
            return ready(Err(self.0.not_leading())).boxed();
        }
        let (responder, written) = ProgressResponder::complete_only();
        let written = self.0.while_leading(written);
        let proposal = work_on(self.0.member.host(), entry.bytes() as usize, || Proposal::new(entry)).await;
        if proposal.bytes().len() > MAX_ENTRY_BYTES {
            let (size, most) = (proposal.bytes().len() >> 20, MAX_ENTRY_BYTES >> 20);
            let message = format!("the change takes {size} MiB of the log, and one may take {most}; apply it in parts");
            return ready(Err(Cause::Invalid.because(message))).boxed();
        }
        // If Raft has stopped, it drops the responder.
        _ = self.0.raft.client_write_ff(proposal, Some(responder)).await;
        let refusal = self.0.not_leading();
        async move { written.await?.ok().and_then(Result::ok).map(|written| written.data).ok_or(refusal) }.boxed()
    }

    /// On the leader: confirms with a majority that it leads, and waits until all that is committed is applied.
    pub async fn read_index(&self) -> Answer<()> {
        let confirmation = LinearizerOption::from(ReadPolicy::ReadIndex).with_wait_timeout(timing::CUT_OFF);
        let confirmed = self.0.while_leading(self.0.raft.ensure_linearizable(confirmation)).await?;
        confirmed.map(drop).map_err(|_| self.0.not_leading())
    }

    /// Applied entries from the start of `range` on, until `most_bytes` are reached. `None` for Raft's own.
    pub async fn read(&self, range: Range<LogIndex>, most_bytes: usize) -> Answer<Vec<Option<Entry>>> {
        let records = self.0.log.read(range.start.0..range.end.0, most_bytes).await;
        if range.start.0 < self.0.log.range().start {
            return Err(Cause::Gone.because(format!("the log has been cut after entry {}", range.start)));
        }
        let records = records.map_err(unavailable)?;
        let bytes = records.iter().filter(|record| !is_decoded(record)).map(bytes_of).sum();
        let decode = move || records.iter().map(|it| Ok(entry_of(it).map_err(unavailable)?.cloned())).collect();
        work_on(self.0.member.host(), bytes, decode).await
    }

    /// Whether those for whom `counts` holds are a majority of the voters.
    pub fn is_majority(&self, counts: impl Fn(&Voter) -> bool) -> bool {
        self.0.look(|metrics| voters::is_majority(metrics.membership_config.membership(), counts))
    }

    pub fn voters(&self) -> Vec<Voter> {
        self.0.look(|metrics| metrics.membership_config.voter_ids().collect())
    }

    /// On the leader: takes out a voter whose folder is gone.
    pub async fn retire(&self, voter: Voter) -> Answer<()> {
        let removal = self.0.raft.change_membership(ChangeMembers::RemoveVoters([voter.clone()].into()), false);
        self.0.while_leading(removal).await?.map_err(|error| Cause::Busy.because(error))?;
        tracing::info!("{voter} no longer votes with the folder that it has lost");
        Ok(())
    }

    /// While it is, it leaves the lead to the others.
    pub fn set_draining(&self, is_draining: bool) {
        self.0.disk_guard.is_draining.store(is_draining, std::sync::atomic::Ordering::Relaxed);
    }

    pub async fn scrub(&self) -> Result<(), Fatal> {
        self.0.log.scrub().await
    }

    pub fn checkpoints(&self) -> &Checkpoints {
        &self.0.checkpoints
    }

    /// The first entry that has not been cut away.
    pub fn first_kept(&self) -> LogIndex {
        LogIndex(self.0.log.range().start)
    }

    /// The entry after the last that it has, committed or not.
    pub fn end_of_log(&self) -> LogIndex {
        LogIndex(self.0.log.range().end)
    }

    pub fn segments(&self) -> Vec<Segment> {
        self.0.log.segments()
    }

    /// Makes the latest complete checkpoint, which is at `latest`, Raft's snapshot, and gives up the entries through
    /// `through`. The leader keeps those that it is sending until it has sent them.
    pub async fn cut(&self, latest: Option<LogId>, through: LogIndex) -> Result<(), Fatal> {
        let raft = &self.0.raft;
        raft.trigger().snapshot().await.map_err(stopped)?;
        _ = raft.wait(Some(timing::CUT_OFF)).metrics(|metrics| metrics.snapshot >= latest, "snapshot").await;
        raft.trigger().purge_log(through.0).await.map_err(stopped)
    }
}

impl Core {
    /// Loads the latest complete checkpoint, and applies the log as far as it is known to be committed.
    async fn open(member: &Member, applied: Arc<Applied>) -> Result<Self, Fatal> {
        let disk_guard = DiskGuard::start(member);
        let checkpoints = Checkpoints::open(member, &disk_guard, applied.clone()).await?;
        let latest = checkpoints.latest_complete().and_then(|manifest| manifest.progress.last_log_id);
        let (host, disk, limit) = (member.host().clone(), member.disk().clone(), member.settings().log.segment_bytes);
        let remedy = Arc::new(disk_guard.clone());
        let open = move || RaftLog::open(host.clone(), remedy.clone(), LogFiles::open(disk.clone(), limit)?, latest);
        let log = persist(member.host(), &disk_guard, open).await?;

        let (me, network) = (Voter::from(&member.beacon()), Network::new(member, &disk_guard, checkpoints.clone()));
        let applier = Applier::new(member.host().clone(), applied, checkpoints.clone());
        let config = Arc::new(timing::raft_config().validate().map_err(stopped)?);
        let start = Raft::new(me.clone(), config, network.clone(), log.clone(), applier);
        let raft = Runtime::scope(member.host().random(), start).await.map_err(stopped)?;
        // Its metrics are empty until its task has run once.
        raft.is_initialized().await.map_err(stopped)?;
        let (hearing, leadership, unrest) = Default::default();
        Ok(Self {
            member: member.clone(),
            me,
            raft,
            disk_guard,
            log,
            network,
            checkpoints,
            hearing,
            leadership,
            unrest,
        })
    }

    fn look<T>(&self, at: impl FnOnce(&RaftMetrics<Types>) -> T) -> T {
        at(&self.raft.metrics().borrow_watched())
    }

    /// Gives `work` up when this dispatcher no longer leads in the present epoch.
    fn while_leading<F: Future>(&self, work: F) -> impl Future<Output = Answer<F::Output>> + use<F> {
        let (mut leadership, refusal) = (self.leadership.subscribe(), self.not_leading());
        let epoch = leadership.borrow().epoch;
        async move {
            tokio::select! {
                biased;
                outcome = work => Ok(outcome),
                _ = leadership.wait_for(|leadership| !leadership.leads || leadership.epoch != epoch) => Err(refusal),
            }
        }
    }

    fn not_leading(&self) -> Refusal {
        unavailable(format!("{} does not lead a majority of the dispatchers", self.me))
    }
}
