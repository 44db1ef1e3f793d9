//! Decides what becomes of each background run. It owns no clock and no socket.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use epzilla_catalog::{
    Allowance, Barrier, Catalog, Checkpoint, Delivered, Edition, Key, Quarantine, Replicas, Run, RunCause, RunEnd,
    Shard, StopReason, Transaction,
};
use epzilla_common::{LogIndex, MemberId, RunId, ShardId};
use epzilla_model::{Name, Position};
use epzilla_protocol::runs::{RunLoad, RunState};
use tokio::time::Instant;

use crate::service::placement::Loads;
use crate::state_machine::{Arrivals, Command};

/// A run that is no further behind has caught up.
const CAUGHT_UP: Duration = Duration::from_secs(1);
/// It rejoins after this long within the pace. That doubles with each time in a row that it has rejoined.
const FIRST_CALM: Duration = Duration::from_secs(2);
const LONGEST_CALM: Duration = Duration::from_mins(5);
/// One that keeps up but cannot rejoin saves its state this often, so that it can start again from there.
const SAVE_EVERY: Duration = Duration::from_mins(2);
const LEAST_SAVE_GAP: Duration = Duration::from_secs(1);
/// A member that has been dropped may go on to the place of the drop, if that takes no longer.
const GRACE: Duration = Duration::from_secs(8);
/// A dispatcher that has the log may only be restarting.
const LOST_FOR: Duration = Duration::from_secs(10);

pub struct RunFacts<'a> {
    pub catalog: &'a Catalog,
    pub position: Position,
    pub is_barrier_pending: bool,
    pub loads: Loads,
    /// What each live node could give to one more run.
    pub rooms: BTreeMap<MemberId, u64>,
    pub arrivals: Arrivals,
    /// The entries before this one have made way for newer ones.
    pub cut_before: Option<LogIndex>,
    pub now: Instant,
}

#[derive(Default)]
pub struct Review {
    runs: BTreeMap<RunId, Known>,
    /// How often each definition has rejoined in a row, and when last.
    rejoins: BTreeMap<Name, (u32, Instant)>,
    last_save: Option<Instant>,
}

struct Known {
    /// The members that are dropped or stopped, each with a position after that, and since when a replica has worked
    /// towards it.
    over: BTreeMap<Name, (Position, Instant)>,
    saved: Instant,
    /// It was fit to rejoin when it was told to save its state after this position.
    prepared: Option<Position>,
    lost_since: Option<Instant>,
}

impl Review {
    pub fn command(&mut self, facts: &RunFacts) -> Option<Command> {
        let (catalog, now) = (facts.catalog, facts.now);
        self.runs.retain(|id, _| catalog.get::<Run>(*id).is_some_and(|run| run.end.is_none()));
        self.rejoins.retain(|_, (_, last)| now - *last < 2 * LONGEST_CALM);
        let mut transaction = catalog.begin();
        _ = transaction.get::<Edition>(Key::Only);
        for run in Run::live(catalog) {
            let new = || Known { over: BTreeMap::new(), saved: now, prepared: None, lost_since: None };
            self.runs.entry(run.id).or_insert_with(new).revise(run, facts, &mut transaction);
        }
        let commit = transaction.finish();
        if commit.writes.is_empty() { self.bring_back(facts) } else { Some(Command::Transact(Arc::new(commit))) }
    }

    fn bring_back(&mut self, facts: &RunFacts) -> Option<Command> {
        let (catalog, now) = (facts.catalog, facts.now);
        let ready = whole_sets(catalog, Run::live(catalog).filter(|run| self.is_ready(run, facts)).collect());
        let is_saved = |run: &&Run| {
            let Some(Checkpoint(latest)) = catalog.get(Key::Only) else { return false };
            let is_fresh = self.runs[&run.id].prepared.is_some_and(|prepared| latest.position > prepared);
            is_fresh && latest.runs.contains(&run.id)
        };
        let saved = whole_sets(catalog, ready.iter().copied().filter(is_saved).collect());
        if !saved.is_empty() {
            let mut guard = catalog.begin();
            _ = guard.get::<Edition>(Key::Only);
            saved.iter().for_each(|run| _ = guard.get::<Run>(run.id));
            let taken_out = saved.iter().filter(|run| run.cause != RunCause::History);
            for name in BTreeSet::from_iter(taken_out.flat_map(|run| run.members.keys())) {
                let (count, last) = self.rejoins.entry(name.clone()).or_insert((0, now));
                (*count, *last) = (*count + 1, now);
                tracing::info!("`{name}` rejoins its shard");
            }
            return Some(Command::Rejoin { guard: Arc::new(guard.finish()), runs: ids(&saved) });
        }
        if facts.is_barrier_pending || self.last_save.is_some_and(|last| now - last < LEAST_SAVE_GAP) {
            return None;
        }
        // They save together, since the log is cut only at a checkpoint that has them all.
        let able = || Run::live(catalog).filter(|run| caught_up(run, facts).is_some()).map(|run| run.id);
        let is_due = able().any(|id| now - self.runs[&id].saved >= SAVE_EVERY);
        let (ready, due) = (ids(&ready), able().filter(|_| is_due));
        let saving: BTreeSet<_> = due.chain(ready.iter().copied()).collect();
        for (id, known) in self.runs.iter_mut().filter(|(id, _)| saving.contains(id)) {
            (known.saved, known.prepared) = (now, Some(facts.position).filter(|_| ready.contains(id)));
        }
        if saving.is_empty() {
            return None;
        }
        self.last_save = Some(now);
        tracing::info!("background runs save their state: {}", saving.len());
        Some(Command::SaveRuns(saving.into_iter().collect()))
    }

    fn is_ready(&self, run: &Run, facts: &RunFacts) -> bool {
        let Some(load) = caught_up(run, facts) else { return false };
        let rejoins = run.members.keys().filter_map(|name| Some(self.rejoins.get(name)?.0)).max().unwrap_or(0);
        let calm = FIRST_CALM.saturating_mul(1 << rejoins.min(16)).min(LONGEST_CALM);
        let is_calm = |at: Position| facts.arrivals.age(at).is_none_or(|age| age >= calm);
        let delivered = run.delivered(facts.catalog).mark.position;
        self.runs[&run.id].over.values().all(|(end, _)| delivered >= *end)
            && (run.cause == RunCause::History || is_calm(load.last_overdraft.unwrap_or_default().max(run.from)))
            && fits(run, load, facts)
    }
}

impl Known {
    /// Stops the members that cannot catch up, and ends the run once none has more to give.
    fn revise(&mut self, run: &Run, facts: &RunFacts, transaction: &mut Transaction) {
        let (catalog, now) = (facts.catalog, facts.now);
        let (present, delivered) =
            (BTreeSet::from_iter(run.present(catalog).map(|row| &row.name)), run.delivered(catalog));
        let is_heard = facts.loads.of_run(run.id).next().is_some();
        for name in run.members.keys().filter(|name| !present.contains(name)) {
            let (_, since) = self.over.entry(name.clone()).or_insert((facts.position, now));
            *since = if is_heard { *since } else { now };
        }
        let (lost, mut left, mut is_finished) = (self.lost(run, &delivered, facts), run.clone(), true);
        for (name, &created) in &run.members {
            let cause = match self.over.get(name) {
                Some((end, _)) if delivered.mark.position >= *end => continue,
                Some(&(end, since)) if is_too_slow(run, end, now - since, facts) => {
                    Some("it was dropped, replaced or stopped before it had caught up")
                }
                _ => lost.as_deref(),
            };
            let Some(cause) = cause else {
                is_finished = false;
                continue;
            };
            left.former.extend(left.members.remove_entry(name));
            let (shard, at) = (run.home(catalog), delivered.mark.position);
            if transaction.get::<Quarantine>(Key::Version(name.clone(), created, shard)).is_none() {
                let (name, reason) = (name.clone(), StopReason::Behind);
                let cause = format!("{cause}{}", since_when(at, facts));
                tracing::warn!("`{name}` is stopped at position {}: {cause}", at.0);
                transaction.put(Quarantine { name, created, shard, at, reason, cause });
            }
        }
        left.shard = roomier_home(run, facts).unwrap_or(run.shard);
        if is_finished || left != *run {
            _ = (transaction.get::<Run>(run.id), transaction.get::<Shard>(run.home(catalog)));
            left.end = Some(RunEnd { at: facts.position, rejoins: false }).filter(|_| is_finished);
            transaction.put(left);
        }
    }

    /// Why it can never catch up.
    fn lost(&mut self, run: &Run, delivered: &Delivered, facts: &RunFacts) -> Option<String> {
        let origin = run.origins[0].as_ref().map_or(LogIndex(0), Barrier::next);
        if facts.cut_before.is_some_and(|first| first > delivered.entry.max(origin)) {
            return Some("it fell so far behind that `retain_size` no longer held its events".into());
        }
        let cause = |load: &RunLoad| if let RunState::Lost(cause) = &load.state { Some(cause.clone()) } else { None };
        let cause = facts.loads.of_run(run.id).map(cause).collect::<Option<Vec<_>>>().and_then(|mut all| all.pop());
        self.lost_since = cause.as_ref().map(|_| self.lost_since.unwrap_or(facts.now));
        cause.filter(|_| self.lost_since.is_some_and(|since| facts.now - since >= LOST_FOR))
    }
}

/// If no replica has the memory that it needs, a shard whose nodes all do.
fn roomier_home(run: &Run, facts: &RunFacts) -> Option<ShardId> {
    let wanted =
        |load: &RunLoad| if let RunState::NeedsMemory { wanted, .. } = load.state { Some(wanted) } else { None };
    let wanted = facts.loads.of_run(run.id).map(wanted).min()??;
    let room = |row: &Replicas| row.nodes.iter().map(|node| facts.rooms.get(node).copied()).min().flatten();
    let others = facts.catalog.all::<Replicas>().filter(|row| facts.catalog.get::<Shard>(row.shard).is_some());
    let own = run.replicas(facts.catalog).map(|row| &row.nodes);
    others
        .filter(|row| Some(&row.nodes) != own && room(row) >= Some(wanted))
        .max_by_key(|row| room(row))
        .map(|row| row.shard)
}

/// One that warms up keeps to the pace, and so is sure to get there.
fn is_too_slow(run: &Run, end: Position, waited: Duration, facts: &RunFacts) -> bool {
    let computes = |load: &RunLoad| !matches!(load.state, RunState::NeedsMemory { .. } | RunState::Lost(_));
    if run.cause == RunCause::History && facts.loads.of_run(run.id).any(computes) {
        return false;
    }
    let left = GRACE.saturating_sub(waited).as_secs_f64();
    let is_hopeless = |load: &RunLoad| load.seconds_to(end).is_some_and(|seconds| seconds > left);
    let mut loads = facts.loads.of_run(run.id).peekable();
    loads.peek().is_some() && (waited >= GRACE || waited >= GRACE / 4 && loads.all(is_hopeless))
}

fn since_when(position: Position, facts: &RunFacts) -> String {
    format!(", at least {} s behind", facts.arrivals.wait(position).as_secs())
}

/// A replica that has.
fn caught_up<'a>(run: &Run, facts: &'a RunFacts) -> Option<&'a RunLoad> {
    let running = facts.loads.of_run(run.id).filter(|load| load.state == RunState::Running);
    running.max_by_key(|load| load.position).filter(|load| facts.arrivals.wait(load.position) < CAUGHT_UP)
}

/// Whether each shard that would get its state has room for it.
fn fits(run: &Run, load: &RunLoad, facts: &RunFacts) -> bool {
    let Some(allowance) = facts.catalog.get::<Allowance>(Key::Only) else { return true };
    let groups = BTreeSet::from_iter(run.present(facts.catalog).map(|row| row.shard));
    let mut shards = facts.catalog.all::<Shard>();
    !shards.any(|shard| {
        let held = facts.loads.state_bytes(shard.id) + load.state_bytes.saturating_sub(load.feeding_bytes);
        let is_full = held > allowance.bytes_of(shard.id) / 10 * 9;
        groups.contains(&shard.shard_group) && shard.slots.overlaps(run.slots) && is_full
    })
}

/// Leaves out each run that shares a member with one that is left out: a shard needs all its slots of a definition.
fn whole_sets<'a>(catalog: &Catalog, mut runs: Vec<&'a Run>) -> Vec<&'a Run> {
    loop {
        let (count, ids) = (runs.len(), ids(&runs));
        let others: Vec<_> = Run::live(catalog).filter(|run| !ids.contains(&run.id)).collect();
        runs.retain(|run| !others.iter().any(|other| other.shares_members(&run.members)));
        if runs.len() == count {
            return runs;
        }
    }
}

fn ids(runs: &[&Run]) -> Vec<RunId> {
    runs.iter().map(|run| run.id).collect()
}
