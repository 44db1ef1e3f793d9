//! The replicated state machine: what every dispatcher works out from the committed entries of the log.
//!
//! Raft puts entries in one order, but an entry is only a request: a batch may be a retry, its stream may have been
//! dropped since it was decoded, and a transaction may rest on rows that have changed. The leader cannot settle that
//! before it appends, because earlier entries are still under way. So the entry is appended as it is, and each
//! dispatcher decides when it applies it. All decide alike, since they use nothing but the entries: no I/O, no chance,
//! and no clock but the arrival time that the leader has put into each entry.
//!
//! The state is the catalog, each stream's clock and broker offsets, each producer's next sequence number, and the
//! barriers whose checkpoints are not complete yet. Applying an entry gives two things:
//!
//! - An [`Outcome`], which goes back to whoever proposed the entry.
//! - A [`Decision`], if the entry took effect. It has the entry's *positions*, its places in the one order of events
//!   that shards compute by. Together with the entry it gives the step that nodes and accumulators read.
//!
//! For example, let the next position be 100, and let producer `p` have sent its batches 0 to 6:
//!
//! | Entry | Outcome | Positions |
//! | --- | --- | --- |
//! | `p`'s batch 7, with 3 events | acknowledged | 100 for its rejects, and 101 to 103 |
//! | `p`'s batch 7 again, since a reply was lost | the same receipt | none |
//! | An apply that adds a column to the stream | committed | 104 |
//! | `p`'s batch 8, decoded before that apply | outdated: its dispatcher decodes it again | none |
//!
//! What can go wrong is that two dispatchers decide differently, which would give one position two meanings. So what a
//! released command does must never change, not even to correct it: stored logs are replayed, and during a rolling
//! upgrade two releases apply the same entries. New behaviour needs a new command or field, which is written only once
//! every dispatcher knows it.

mod applied;
mod arrivals;
mod audit;
pub mod coverage;
mod decision;
mod deliveries;
mod entry;
mod history;
mod keys;
mod late;
mod offsets;
mod places;
mod producers;
pub mod rejects;
mod runs;
mod stored;
mod streams;
mod tables;
#[cfg(test)]
pub mod tests;
mod v1;

use std::collections::{BTreeMap, BTreeSet};

pub use applied::{Applied, Extent, PAGE_BYTES, PagePlan};
pub use arrivals::Arrivals;
use coverage::Coverage;
pub use decision::Decision;
use decision::Effect;
pub use entry::{Command, Content, DefinitionChange, Entry, IdleTick, Outcome, Receipt, Submission};
use epzilla_catalog::{Barrier, Catalog, Checkpoint, Commit, Input, Key, Row, Shard, Table, Write};
use epzilla_common::rpc::{Answer, Cause};
use epzilla_common::{LogIndex, ProducerId, RunId, ShardId};
use epzilla_model::{Name, Position, Time};
use epzilla_protocol::connectors::Offsets;
use epzilla_protocol::ingest::ALONE;
use epzilla_protocol::log::{TableEdit, TableStatement};
use keys::Keys;
use places::Places;
use producers::Producers;
pub use producers::Turn;
use serde::{Deserialize, Serialize};
pub use streams::Stream;

/// Nodes keep the parts of each in memory.
pub const MAX_PENDING_BARRIERS: usize = 4;

/// A clone is cheap enough to take at each barrier.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StateMachine {
    /// It is a part of its own in a checkpoint.
    #[serde(skip)]
    pub catalog: Catalog,
    position: Position,
    /// Never decreases.
    arrival: Time,
    /// One for each stream of the catalog.
    streams: BTreeMap<Name, Stream>,
    /// Of the streams and tables that have a source. Here and below, each is kept with its input's `created`.
    offsets: BTreeMap<Name, (u64, Offsets)>,
    /// Of the files that are followed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    places: BTreeMap<Name, (u64, Places)>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    coverage: BTreeMap<Name, (u64, Coverage)>,
    producers: Producers,
    keys: Keys,
    /// The barriers after the latest complete checkpoint, oldest first.
    pending: Vec<Barrier>,
    /// The log after the latest barrier, without what only records checkpoints.
    since_barrier: Extent,
    /// How many acts of each token have been recorded.
    #[serde(default)]
    acts: BTreeMap<String, u64>,
    /// For each table that has been changed: its `created`, and the first position of the last change.
    #[serde(default)]
    tables: BTreeMap<Name, (u64, Position)>,
    /// The tables that have had no rows but those of their declaration, each with its `created`.
    #[serde(default)]
    pristine: BTreeMap<Name, u64>,
}

impl Default for StateMachine {
    fn default() -> Self {
        let (catalog, position, streams, offsets, producers, keys, pending, since_barrier, acts, tables) =
            Default::default();
        Self {
            catalog,
            position,
            arrival: Time::START,
            streams,
            offsets,
            places: BTreeMap::new(),
            coverage: BTreeMap::new(),
            producers,
            keys,
            pending,
            since_barrier,
            acts,
            tables,
            pristine: BTreeMap::new(),
        }
    }
}

/// A decision before it has its place.
struct Transition {
    effect: Effect,
    positions: usize,
    /// The moves, if the entry is a barrier.
    moves: Option<Vec<(ShardId, ShardId)>>,
    /// The background runs that save their state at the barrier.
    runs: Vec<RunId>,
    /// The catalog before the entry, if that may change who holds a table.
    before: Option<Catalog>,
    /// As in a step.
    backfill: Option<Time>,
    late_from: Option<Time>,
}

impl Transition {
    fn new(effect: Effect, positions: usize) -> Self {
        Self { effect, positions, moves: None, runs: Vec::new(), before: None, backfill: None, late_from: None }
    }
}

impl StateMachine {
    /// An entry without a decision takes no position.
    pub fn apply(&mut self, index: LogIndex, entry: &Entry) -> (Outcome, Option<Decision>) {
        if entry.arrival > self.arrival {
            self.producers.pass(entry.arrival.0.saturating_sub(self.arrival.0));
            self.arrival = entry.arrival;
        }
        let is_bookkeeping = match &entry.command {
            Command::Transact(commit) => commit.writes.iter().all(is_checkpoint),
            Command::Deliver(delivery) => delivery.records.is_empty(),
            _ => false,
        };
        if !is_bookkeeping {
            self.since_barrier.entries += 1;
            self.since_barrier.bytes += entry.bytes();
        }
        let applied = match &entry.command {
            Command::Submit(submission) => Ok(self.submit(index, submission, entry.resumed)),
            Command::Advance { stream, watermark } => Ok(self.advance(stream.as_ref(), *watermark)),
            Command::Idle(ticks) => Ok((Outcome::Done, self.idle(ticks))),
            Command::Transact(commit) => self.transact(commit).map(|transition| (self.committed(), transition)),
            Command::Apply(change) => {
                self.change_definitions(change).map(|transition| (self.committed(), Some(transition)))
            }
            Command::Barrier => self.begin_checkpoint(Vec::new()),
            Command::SaveRuns(runs) => self.begin_checkpoint(runs.clone()),
            Command::Deliver(delivery) => Ok(self.deliver(delivery)),
            Command::Rejoin { guard, runs } => self.rejoin(guard, runs).map(|it| (Outcome::Done, Some(it))),
            Command::Collect(streams) => {
                self.collect(streams);
                Ok((Outcome::Done, None))
            }
            Command::Correct { guard, number } => self.correct(guard, *number).map(|it| (Outcome::Done, Some(it))),
        };
        let (outcome, transition) = applied.unwrap_or_else(|refusal| (Outcome::Refused(refusal), None));
        if let Some(act) = &entry.act
            && (transition.is_some() || matches!(outcome, Outcome::Committed(_)))
        {
            self.record(index, act);
        }
        (outcome, transition.map(|transition| self.place(index, transition)))
    }

    /// The first that no entry has yet.
    pub fn position(&self) -> Position {
        self.position
    }

    /// Of the last entry.
    pub fn arrival(&self) -> Time {
        self.arrival
    }

    pub fn streams(&self) -> &BTreeMap<Name, Stream> {
        &self.streams
    }

    pub fn pending(&self) -> &[Barrier] {
        &self.pending
    }

    /// The latest complete one.
    pub fn checkpoint(&self) -> Option<&Barrier> {
        self.catalog.get::<Checkpoint>(Key::Only).map(|checkpoint| &checkpoint.0)
    }

    pub fn since_barrier(&self) -> Extent {
        self.since_barrier
    }

    pub fn next_sequence(&self, producer: ProducerId) -> u64 {
        self.producers.next(producer)
    }

    pub fn turn(&self, submission: &Submission) -> Turn {
        match submission.sequence {
            ALONE => self.keys.get(submission.producer).cloned().map_or(Turn::Next, Turn::Past),
            sequence => self.producers.turn(submission.producer, sequence),
        }
    }

    pub fn room_for_barrier(&self) -> Answer<()> {
        if self.pending.len() < MAX_PENDING_BARRIERS {
            return Ok(());
        }
        let message = format!("it needs a checkpoint, and the last {MAX_PENDING_BARRIERS} are not complete yet");
        Err(Cause::Busy.because(message))
    }

    /// Makes it the state machine of a restored system, whose first checkpoint is at `index`: keeps the definitions,
    /// clocks, position and rows about tokens, forgets members and producers, and records the barrier as complete.
    pub fn refound(&mut self, index: LogIndex, now: Time) -> Barrier {
        self.arrival = self.arrival.max(now);
        let barrier = self.barrier(index, Vec::new(), None);
        self.catalog = self.catalog.only(
            &[
                Table::COMPUTED,
                &[Table::Sink, Table::Delivery, Table::Silence, Table::Refused],
                &[Table::Revoked, Table::Audited, Table::Filled, Table::Revised],
            ]
            .concat(),
        );
        self.catalog.write(&[Write::Put(Checkpoint(barrier.clone()).into_record())]);
        (self.producers, self.pending, self.since_barrier) = Default::default();
        self.streams.values_mut().for_each(|stream| stream.lateness.abandon());
        barrier
    }

    fn begin_checkpoint(&self, runs: Vec<RunId>) -> Answer<(Outcome, Option<Transition>)> {
        self.room_for_barrier()?;
        let transition = Transition { moves: Some(Vec::new()), runs, ..Transition::new(Effect::Ticks(Vec::new()), 1) };
        Ok((Outcome::Done, Some(transition)))
    }

    fn transact(&mut self, commit: &Commit) -> Answer<Option<Transition>> {
        if commit.writes.iter().any(|write| Table::DEFINITIONS.contains(&write.table())) {
            return Err(Cause::Invalid.because("definitions are changed only by an apply"));
        }
        let is_pending = |write: &Write| match write {
            Write::Put(record) => Checkpoint::of(record).is_some_and(|complete| self.pending.contains(&complete.0)),
            Write::Delete(..) => false,
        };
        if !commit.writes.iter().filter(|write| is_checkpoint(write)).all(is_pending) {
            return Err(Cause::Conflict.because("only a pending barrier can become the checkpoint"));
        }
        self.commit(commit)?;
        let complete = self.checkpoint().map(|barrier| barrier.index);
        self.pending.retain(|barrier| Some(barrier.index) > complete);
        self.unpin();
        let concerns_shards = commit.writes.iter().any(|write| Table::COMPUTED.contains(&write.table()));
        Ok(concerns_shards.then(|| Transition::new(Effect::Change { clocks: [].into(), shards: Vec::new() }, 1)))
    }

    fn change_definitions(
        &mut self,
        DefinitionChange { commit, table_changes, moves, moves_tables, cuts_over }: &DefinitionChange,
    ) -> Answer<Transition> {
        let is_barrier = !moves.is_empty() || *moves_tables;
        if is_barrier {
            self.room_for_barrier()?;
        }
        let before = is_barrier.then(|| self.catalog.clone());
        self.commit(commit)?;
        self.pin_warm_up(commit);
        self.follow_tables(commit, *cuts_over);
        for TableStatement { table, edit, .. } in table_changes {
            self.note_table_change(table, matches!(edit, None | Some(TableEdit::Upsert { .. })));
        }
        let clocks = self.streams.iter().map(|(name, stream)| (name.clone(), stream.clock)).collect();
        self.follow_catalog();
        keep_present(&mut self.offsets, &self.catalog);
        keep_present(&mut self.places, &self.catalog);
        keep_present(&mut self.coverage, &self.catalog);
        self.follow_sinks();
        let shards = commit.writes.iter().filter(|write| write.table() == Table::Shard).cloned().collect();
        let moves = is_barrier.then(|| moves.clone());
        Ok(Transition { moves, before, ..Transition::new(Effect::Change { clocks, shards }, 1 + table_changes.len()) })
    }

    fn commit(&mut self, commit: &Commit) -> Answer<()> {
        if !self.catalog.admits(commit) {
            return Err(Cause::Conflict.because("the catalog has changed since the transaction read it"));
        }
        if !commit.writes.is_empty() {
            self.catalog.write(&commit.writes);
        }
        Ok(())
    }

    fn committed(&self) -> Outcome {
        Outcome::Committed(self.catalog.revision())
    }

    fn place(
        &mut self,
        index: LogIndex,
        Transition { effect, positions, moves, runs, before, backfill, late_from }: Transition,
    ) -> Decision {
        let first = self.position;
        self.position = first.plus(positions);
        let barrier = moves.map(|moves| Barrier { runs, ..self.barrier(index, moves, before.as_ref()) });
        if let Some(barrier) = &barrier {
            self.pending.push(barrier.clone());
            self.since_barrier = Extent::default();
        }
        Decision { index, first, end: self.position, arrival: self.arrival, barrier, backfill, late_from, effect }
    }

    fn barrier(&self, index: LogIndex, moves: Vec<(ShardId, ShardId)>, before: Option<&Catalog>) -> Barrier {
        let existing = self.catalog.all::<Shard>().map(|shard| shard.id);
        let shards = Vec::from_iter(existing.chain(moves.iter().map(|(from, _)| *from)).collect::<BTreeSet<_>>());
        let tables = self.table_parts(before.unwrap_or(&self.catalog));
        Barrier { moves, tables, ..Barrier::plain(index, self.position, self.arrival, shards) }
    }
}

fn is_checkpoint(write: &Write) -> bool {
    write.table() == Table::Checkpoint
}

/// A stream or table that is dropped leaves nothing.
fn keep_present<T>(by_input: &mut BTreeMap<Name, (u64, T)>, catalog: &Catalog) {
    by_input.retain(|name, (created, _)| catalog.get(name).is_some_and(|input: &Input| input.created == *created));
}
