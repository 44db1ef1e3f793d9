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
mod connectors;
mod decision;
mod entry;
mod keys;
mod producers;
pub mod rejects;
mod stored;
mod streams;
#[cfg(test)]
pub mod tests;
mod v1;

use std::collections::{BTreeMap, BTreeSet};

pub use applied::{Applied, Extent, PAGE_BYTES, PagePlan};
pub use arrivals::Arrivals;
pub use decision::Decision;
use decision::Effect;
pub use entry::{Command, Content, DefinitionChange, Entry, IdleTick, Outcome, Receipt, Submission};
use epzilla_catalog::{Barrier, Catalog, Checkpoint, Commit, Key, Row, Shard, Table, Write};
use epzilla_common::rpc::{Answer, Cause};
use epzilla_common::{LogIndex, ProducerId, ShardId};
use epzilla_model::{Name, Position, Time};
use epzilla_protocol::connectors::Offsets;
use epzilla_protocol::ingest::ALONE;
use keys::Keys;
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
    /// Of those that read from a broker, each with its stream's `created`.
    offsets: BTreeMap<Name, (u64, Offsets)>,
    producers: Producers,
    keys: Keys,
    /// The barriers after the latest complete checkpoint, oldest first.
    pending: Vec<Barrier>,
    /// The log after the latest barrier, without what only records checkpoints.
    since_barrier: Extent,
    /// How many acts of each token have been recorded.
    #[serde(default)]
    acts: BTreeMap<String, u64>,
}

impl Default for StateMachine {
    fn default() -> Self {
        let (catalog, position, streams, offsets, producers, keys, pending, since_barrier, acts) = Default::default();
        Self {
            catalog,
            position,
            arrival: Time::START,
            streams,
            offsets,
            producers,
            keys,
            pending,
            since_barrier,
            acts,
        }
    }
}

/// A decision before it has its place.
struct Transition {
    effect: Effect,
    positions: usize,
    /// The moves, if the entry is a barrier.
    moves: Option<Vec<(ShardId, ShardId)>>,
}

impl Transition {
    fn new(effect: Effect, positions: usize) -> Self {
        Self { effect, positions, moves: None }
    }
}

impl StateMachine {
    /// An entry without a decision takes no position.
    pub fn apply(&mut self, index: LogIndex, entry: &Entry) -> (Outcome, Option<Decision>) {
        if entry.arrival > self.arrival {
            self.producers.pass(entry.arrival.0.saturating_sub(self.arrival.0));
            self.arrival = entry.arrival;
        }
        if !matches!(&entry.command, Command::Transact(commit) if commit.writes.iter().all(is_checkpoint)) {
            self.since_barrier.entries += 1;
            self.since_barrier.bytes += entry.bytes();
        }
        let applied = match &entry.command {
            Command::Submit(submission) => Ok(self.submit(submission)),
            Command::Advance { stream, watermark } => Ok(self.advance(stream.as_ref(), *watermark)),
            Command::Idle(ticks) => Ok((Outcome::Done, self.idle(ticks))),
            Command::Transact(commit) => self.transact(commit).map(|transition| (self.committed(), transition)),
            Command::Apply(change) => {
                self.change_definitions(change).map(|transition| (self.committed(), Some(transition)))
            }
            Command::Barrier => self.room_for_barrier().map(|()| {
                (
                    Outcome::Done,
                    Some(Transition { moves: Some(Vec::new()), ..Transition::new(Effect::Ticks(Vec::new()), 1) }),
                )
            }),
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
        let barrier = self.barrier(index, Vec::new());
        self.catalog = self
            .catalog
            .only(&[Table::COMPUTED, &[Table::Sink, Table::Delivery, Table::Revoked, Table::Audited]].concat());
        self.catalog.write(&[Write::Put(Checkpoint(barrier.clone()).into_record())]);
        (self.producers, self.pending, self.since_barrier) = Default::default();
        barrier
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
        let concerns_shards = commit.writes.iter().any(|write| Table::COMPUTED.contains(&write.table()));
        Ok(concerns_shards.then(|| Transition::new(Effect::Change { clocks: [].into(), shards: Vec::new() }, 1)))
    }

    fn change_definitions(
        &mut self,
        DefinitionChange { commit, table_changes, moves }: &DefinitionChange,
    ) -> Answer<Transition> {
        if !moves.is_empty() {
            self.room_for_barrier()?;
        }
        self.commit(commit)?;
        let clocks = self.streams.iter().map(|(name, stream)| (name.clone(), stream.clock)).collect();
        self.follow_catalog();
        self.follow_connectors();
        let shards = commit.writes.iter().filter(|write| write.table() == Table::Shard).cloned().collect();
        let moves = (!moves.is_empty()).then(|| moves.clone());
        Ok(Transition { effect: Effect::Change { clocks, shards }, positions: 1 + table_changes.len(), moves })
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

    fn place(&mut self, index: LogIndex, Transition { effect, positions, moves }: Transition) -> Decision {
        let first = self.position;
        self.position = first.plus(positions);
        let barrier = moves.map(|moves| self.barrier(index, moves));
        if let Some(barrier) = &barrier {
            self.pending.push(barrier.clone());
            self.since_barrier = Extent::default();
        }
        Decision { index, first, end: self.position, barrier, effect }
    }

    fn barrier(&self, index: LogIndex, moves: Vec<(ShardId, ShardId)>) -> Barrier {
        let existing = self.catalog.all::<Shard>().map(|shard| shard.id);
        let shards = Vec::from_iter(existing.chain(moves.iter().map(|(from, _)| *from)).collect::<BTreeSet<_>>());
        Barrier { index, position: self.position, time: self.arrival, shards, moves }
    }
}

fn is_checkpoint(write: &Write) -> bool {
    write.table() == Table::Checkpoint
}
