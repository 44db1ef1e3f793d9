//! What the state machine decided about an entry, and the step that each kind of reader gets from it.

use std::sync::Arc;

use epzilla_catalog::{Barrier, Commit, Correction, Table, Write};
use epzilla_common::LogIndex;
use epzilla_model::{Clock, Name, Position, Time};
use epzilla_protocol::log::{Action, Change, Events, Rejoining, Step, Wanted};
use epzilla_protocol::output::Record;

use super::rejects::{Subject, Timing};
use super::{Command, Content, Entry};

/// Small, and enough to make its step from the entry.
#[derive(Clone, Debug)]
pub struct Decision {
    pub index: LogIndex,
    pub first: Position,
    pub end: Position,
    pub(super) arrival: Time,
    pub barrier: Option<Barrier>,
    pub(super) backfill: Option<Time>,
    pub(super) late_from: Option<Time>,
    pub(super) effect: Effect,
}

#[derive(Clone, Debug)]
pub(super) enum Effect {
    /// `raised` is the watermark afterwards, if it has moved.
    Events {
        stream: Name,
        timing: Timing,
        raised: Option<Time>,
        rejects: Option<Arc<Subject>>,
    },
    Rows {
        table: Name,
        rejects: Option<Arc<Subject>>,
    },
    Ticks(Vec<(Name, Time)>),
    /// The clocks before it, and its writes to `Table::Shard`.
    Change {
        clocks: Arc<[(Name, Clock)]>,
        shards: Vec<Write>,
    },
    Delayed,
    Rejoin(Arc<[Rejoining]>),
    Correct(Arc<Correction>),
}

impl Decision {
    /// `None` if the entry means nothing to that reader.
    pub fn step(&self, entry: &Entry, wanted: &Wanted) -> Option<Step> {
        if self.needs_entry(wanted) { self.with(self.action(entry, wanted)?) } else { self.step_alone(wanted) }
    }

    pub fn needs_entry(&self, wanted: &Wanted) -> bool {
        match (wanted, &self.effect) {
            (Wanted::Streams(streams), Effect::Events { stream, .. }) => streams.contains(stream),
            (Wanted::Streams(tables), Effect::Rows { table, .. }) => tables.contains(table),
            (Wanted::Late(streams), Effect::Events { stream, .. }) => {
                self.late_from.is_some() && streams.contains(stream)
            }
            (Wanted::Streams(_) | Wanted::Late(_), effect) => matches!(effect, Effect::Change { .. }),
            (Wanted::Rejects, Effect::Delayed) => true,
            (Wanted::Rejects, _) => self.rejects() > 0,
        }
    }

    /// The step of a reader that does not need the entry.
    pub fn step_alone(&self, wanted: &Wanted) -> Option<Step> {
        self.with(match (wanted, &self.effect) {
            (Wanted::Streams(_), Effect::Events { stream, raised, .. }) => {
                let ticks = Vec::from_iter(raised.map(|watermark| (stream.clone(), watermark)));
                Action::Ticks(Some(ticks).filter(|ticks| !ticks.is_empty() || self.backfill.is_some())?)
            }
            (Wanted::Streams(_), Effect::Ticks(ticks)) => Action::Ticks(ticks.clone()),
            (Wanted::Streams(_), Effect::Rejoin(all)) => Action::Rejoin(all.clone()),
            (Wanted::Streams(_), Effect::Correct(correction)) => Action::Correct(correction.clone()),
            (Wanted::Rejects, Effect::Change { shards, .. }) => {
                Action::Change(Arc::new(Change { writes: shards.clone(), ..Change::default() }))
            }
            _ if self.barrier.is_some() => Action::Ticks(Vec::new()),
            _ => return None,
        })
    }

    pub fn is_change(&self) -> bool {
        matches!(self.effect, Effect::Change { .. } | Effect::Rejoin(_))
    }

    /// How many records of its batch were rejected.
    pub fn rejects(&self) -> u64 {
        self.subject().map_or(0, |subject| subject.count)
    }

    fn subject(&self) -> Option<&Subject> {
        match &self.effect {
            Effect::Events { rejects, .. } | Effect::Rows { rejects, .. } => rejects.as_deref(),
            Effect::Ticks(_) | Effect::Change { .. } | Effect::Delayed | Effect::Rejoin(_) | Effect::Correct(_) => None,
        }
    }

    fn action(&self, entry: &Entry, wanted: &Wanted) -> Option<Action> {
        let content = || match &entry.command {
            Command::Submit(submission) => submission.content.as_ref().ok(),
            _ => None,
        };
        Some(match (wanted, &self.effect, &entry.command) {
            (_, Effect::Delayed, Command::Deliver(delivery)) => {
                let placed = |record: &Record| Record { position: self.first, ..record.clone() };
                Action::Delayed { run: delivery.run, records: delivery.records.iter().map(placed).collect() }
            }
            (Wanted::Rejects, ..) => Action::Rejects(self.subject()?.records(content()?, self.first)),
            (_, Effect::Events { stream, timing, .. }, _) => {
                let (Content { source, batch, .. }, Timing { kind, clock, arrival, terms, .. }) =
                    (content()?, timing.clone());
                let (stream, source, batch) = (stream.clone(), source.clone(), batch.clone());
                Action::Events(Events { stream, source, batch, kind, clock, arrival, terms })
            }
            (_, Effect::Rows { table, .. }, _) => {
                let Content { replace, removed, batch, .. } = content()?;
                let removed = removed.as_ref().map(|(keys, _)| keys.clone());
                Action::Rows { table: table.clone(), replace: *replace, removed, batch: batch.clone() }
            }
            (_, Effect::Change { clocks, .. }, Command::Apply(change)) => Action::Change(Arc::new(Change {
                writes: computed(&change.commit),
                table_changes: change.table_changes.clone(),
                clocks: clocks.to_vec(),
                runs_out: !change.cuts_over,
            })),
            (_, Effect::Change { .. }, Command::Transact(commit)) => {
                Action::Change(Arc::new(Change { writes: computed(commit), ..Change::default() }))
            }
            _ => return None,
        })
    }

    fn with(&self, action: Action) -> Option<Step> {
        let Self { index, first, end, arrival, backfill, late_from, .. } = *self;
        Some(Step { index, first, end, arrival, action, barrier: self.barrier.clone(), backfill, late_from })
    }
}

fn computed(commit: &Commit) -> Vec<Write> {
    commit.writes.iter().filter(|write| Table::COMPUTED.contains(&write.table())).cloned().collect()
}
