//! Works out who leads, and whether this dispatcher serves.
//!
//! openraft names a leader until it hears of another, even a dead one or itself when it is cut off. Here a leader
//! counts only while there is word of it.

use std::sync::Arc;
use std::time::Duration;

use epzilla_common::Epoch;
use epzilla_member::Fatal;
use openraft::Instant as _;
use openraft::RaftMetrics;
use openraft::async_runtime::WatchReceiver;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::timing::{CUT_OFF, FAR_BEHIND, LEASE};
use super::types::{LogId, Types, Vote, Voter, term_of};
use super::{Core, Leadership};

/// How soon a leader notices that it is cut off.
const LEADER_GAP: Duration = Duration::from_millis(200);
const LEADERLESS_GAP: Duration = Duration::from_millis(25);

/// The last word from the latest leader.
#[derive(Default)]
pub struct Hearing {
    last: Mutex<Option<Heard>>,
    has_resumed: Notify,
}

#[derive(Clone)]
pub struct Heard {
    pub vote: Vote,
    pub at: Instant,
    committed: Option<LogId>,
}

impl Hearing {
    pub fn note(&self, vote: &Vote, committed: Option<LogId>) {
        let mut last = self.last.lock();
        if last.as_ref().is_some_and(|last| last.vote > *vote) {
            return;
        }
        if last.as_ref().is_none_or(|last| last.vote != *vote || last.at.elapsed() >= LEASE) {
            self.has_resumed.notify_one();
        }
        *last = Some(Heard { vote: vote.clone(), at: Instant::now(), committed });
    }

    pub fn last(&self) -> Option<Heard> {
        self.last.lock().clone()
    }

    /// The last word, if it is recent and not from a leader that Raft has left behind.
    pub fn recent(&self, metrics: &RaftMetrics<Types>) -> Option<Heard> {
        self.last().filter(|heard| heard.at.elapsed() < LEASE && heard.vote >= metrics.vote)
    }
}

/// Whether a follower keeps up: it times how long it takes to apply what the leader had committed.
#[derive(Default)]
struct CatchUpTimer {
    target: Option<(LogId, Instant)>,
    keeps_up: bool,
}

impl CatchUpTimer {
    fn update(&mut self, applied: Option<LogId>, committed: Option<LogId>) {
        let Some(committed) = committed else { return };
        let (target, since) = *self.target.get_or_insert_with(|| (committed, Instant::now()));
        let is_in_time = since.elapsed() < FAR_BEHIND;
        if applied >= Some(target) {
            (self.target, self.keeps_up) = (None, is_in_time || applied >= Some(committed));
        } else {
            self.keeps_up &= is_in_time;
        }
    }
}

/// Keeps `Core::leadership` and the vitals. Fails when Raft does.
pub async fn keep(core: Arc<Core>) -> Result<(), Fatal> {
    let (mut any_change, mut role_change) = (core.raft.metrics(), core.raft.server_metrics());
    let (mut catch_up, mut ticks) = (CatchUpTimer::default(), true);
    loop {
        let (leadership, is_serving) = core.look(|metrics| {
            let running = metrics.running_state.clone();
            running.map(|()| review(&core, metrics, &mut catch_up)).map_err(stopped)
        })?;
        let is_catching_up = leadership.leader.is_some() && !is_serving;
        let is_new_leader = !leadership.leads && core.raft.is_leader();
        let next_review = match (&leadership.leader, core.hearing.last()) {
            (Some(leader), Some(heard)) if *leader != core.me.id => heard.at + LEASE,
            (Some(_), _) => Instant::now() + LEADER_GAP,
            (None, _) => Instant::now() + LEADERLESS_GAP,
        };
        // Raft's ticks only send heartbeats, so a follower need not wake for them.
        let follows = leadership.leader.as_ref().is_some_and(|leader| *leader != core.me.id) && !core.raft.is_leader();
        // Only on a change: setting it wakes Raft, which publishes its metrics, which would wake this loop again.
        if ticks == follows {
            ticks = !follows;
            core.raft.runtime_config().tick(ticks);
        }
        publish(&core, leadership, is_serving);
        let is_running = tokio::select! {
            biased;
            changed = role_change.changed() => changed.is_ok(),
            changed = any_change.changed(), if is_catching_up || is_new_leader => changed.is_ok(),
            () = core.hearing.has_resumed.notified() => true,
            () = sleep_until(next_review) => true,
        };
        if !is_running {
            return core.raft.is_initialized().await.map(drop).map_err(stopped);
        }
    }
}

pub fn stopped(cause: impl std::fmt::Display) -> Fatal {
    Fatal(format!("the replicated log has stopped: {cause}"))
}

fn review(core: &Core, metrics: &RaftMetrics<Types>, catch_up: &mut CatchUpTimer) -> (Leadership, bool) {
    let voters: Vec<Voter> = metrics.membership_config.voter_ids().collect();
    let epoch = Epoch(metrics.current_term);
    let mut leadership =
        Leadership { epoch, voters: voters.iter().map(|it| it.id.clone()).collect(), ..Leadership::default() };
    // Only an entry of the leader's own epoch shows how far the log is committed.
    let is_of_epoch = |id: &LogId| term_of(id) == epoch.0;
    if metrics.state.is_leader() {
        let is_heard = metrics.last_quorum_acked.is_some_and(|at| at.into_inner().elapsed() < CUT_OFF);
        let has_majority = is_heard || voters == [core.me.clone()];
        leadership.leader = has_majority.then(|| core.me.id.clone());
        leadership.leads = has_majority && metrics.last_applied.as_ref().is_some_and(is_of_epoch);
        let is_serving = leadership.leads;
        return (leadership, is_serving);
    }
    let Some(heard) = core.hearing.recent(metrics) else { return (leadership, false) };
    leadership.leader = Some(heard.vote.leader_id.voted_for.id);
    catch_up.update(metrics.last_applied, heard.committed.filter(is_of_epoch));
    // Until it votes, a system that counts on it cannot lose another.
    let votes = metrics.membership_config.get_joint_config().iter().all(|voters| voters.contains(&core.me));
    (leadership, catch_up.keeps_up && votes)
}

fn publish(core: &Core, leadership: Leadership, is_serving: bool) {
    core.member.set_vitals(|vitals| (vitals.is_serving, vitals.leads) = (is_serving, leadership.leads));
    let is_leaderless = leadership.leader.is_none();
    let has_changed = core.leadership.send_if_modified(|known| {
        match &leadership.leader {
            Some(leader) if leadership.leads && (!known.leads || known.epoch != leadership.epoch) => {
                tracing::info!("`{leader}` leads the dispatchers in epoch {}", leadership.epoch);
            }
            leader if *leader == known.leader || *leader == Some(core.me.id.clone()) => {}
            Some(leader) => tracing::info!("follows {leader}"),
            None => tracing::warn!("the dispatchers have no leader that this one can hear"),
        }
        std::mem::replace(known, leadership) != *known
    });
    if has_changed || is_leaderless {
        core.unrest.send_replace(());
    }
}
