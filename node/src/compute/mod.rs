//! A shard as a pure function: steps of the log go in, and records and checkpoint parts come out.
//!
//! Two instances of one shard give the same records and the same parts, byte for byte, whichever checkpoints they
//! started from and however the steps were cut into calls.

mod backtest;
mod change;
mod part;
mod quarantine;
mod roster;
mod scope;
mod step;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};

use bytes::Bytes;
use change::Turnover;
use epzilla_common::catalog::{Catalog, Input, Mark, Quarantine, Table};
use epzilla_common::protocol::log::Step;
use epzilla_common::protocol::output::Record;
use epzilla_common::protocol::status::TriggerReport;
use epzilla_common::{LogIndex, ShardId};
use epzilla_engine::{Limits, Shard};
use epzilla_model::{Name, Position, SlotRange};
use part::Parts;
pub use quarantine::message as panic_message;
use roster::Roster;
pub use scope::Scope;
use scope::Share;
use step::Begun;

/// A portion ends with the position at which it has this many records.
const PORTION_RECORDS: usize = 4_096;

/// Why a shard cannot go on. The instance that returned it must not be used again.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    /// The entry at which the engine has panicked, if that is what happened.
    pub panicked_at: Option<LogIndex>,
}

impl Error {
    fn new(message: String) -> Self {
        Self { message, panicked_at: None }
    }
}

/// A complete checkpoint.
pub struct Origin {
    pub catalog: Catalog,
    pub mark: Mark,
    /// Those that `Scope::parts` names, in any order.
    pub parts: Vec<Bytes>,
}

/// What one call of `Compute::advance` gave.
#[derive(Debug)]
pub struct Portion {
    /// In `Record::order`. A position's records are all in one portion.
    pub records: Vec<Record>,
    /// No later record is before it.
    pub frontier: Position,
    /// The shard's part of the checkpoint at this mark. Only `Scope::Shard` saves at marks.
    pub saved: Option<(LogIndex, Bytes)>,
    pub next: Next,
}

/// What a shard needs in order to go on.
#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    /// Another call of `advance`.
    Advance,
    /// More steps, through `feed`.
    Steps,
    /// These shards' parts at this mark, through `receive`: definitions arrive from them.
    Parts { mark: LogIndex, shards: Vec<ShardId> },
    /// That these are in the catalog, and then all of its rows through `quarantine`.
    Quarantine(Vec<Quarantine>),
}

/// How far the present step has come.
#[derive(Default)]
enum Phase {
    #[default]
    Between,
    Applying(Box<Begun>),
    Saving(Mark, Turnover),
    Awaiting(LogIndex, Vec<ShardId>, Turnover),
    Installing(Turnover),
}

pub struct Compute {
    share: Share,
    /// The definitions tables, as the log has them.
    catalog: Catalog,
    engine: Shard,
    roster: Roster,
    phase: Phase,
    steps: VecDeque<Step>,
    /// Where the log stands after `steps`.
    frontier: Position,
    /// Of the step that was begun last.
    entry: LogIndex,
    quarantines: Vec<Quarantine>,
    suspected: Option<LogIndex>,
}

impl Compute {
    /// Without an origin it starts before the log's first entry.
    pub fn start(scope: Scope, origin: Option<Origin>) -> Result<Self, Error> {
        Self::start_without(Vec::new(), scope, origin)
    }

    /// The definitions of `quarantines` stop where those say.
    pub fn start_without(quarantines: Vec<Quarantine>, scope: Scope, origin: Option<Origin>) -> Result<Self, Error> {
        Self::with(Share::new(scope)?, origin, quarantines)
    }

    fn with(share: Share, origin: Option<Origin>, quarantines: Vec<Quarantine>) -> Result<Self, Error> {
        let limits = Limits { output_rows: PORTION_RECORDS, ..Limits::default() };
        let engine = Shard::empty(SlotRange::ALL, share.reports_tables(), &limits);
        let (catalog, roster, phase, steps, frontier, entry, suspected) = Default::default();
        let mut compute =
            Self { share, catalog, engine, roster, phase, steps, frontier, entry, quarantines, suspected };
        origin.map_or(Ok(()), |origin| compute.restore(&origin))?;
        Ok(compute)
    }

    fn restore(&mut self, Origin { catalog, mark, parts }: &Origin) -> Result<(), Error> {
        self.catalog = catalog.only(Table::DEFINITIONS);
        self.share.check_slots(&self.catalog)?;
        for input in catalog.all::<Input>() {
            self.declare(input)?;
        }
        let parts = Parts::open(parts, mark.position)?;
        // Before the first apply there is no shard, and so no part.
        if !mark.shards.is_empty() {
            self.engine.restore_inputs(&parts.pieces).map_err(part::unfit)?;
        }
        self.engine.skip_to(mark.position);
        let own = self.share.own(&self.catalog);
        self.install(&own)?;
        if self.share.runs_the_logs_definitions() { self.inherit(&parts, &own) } else { Ok(()) }
    }

    /// Queues steps. `frontier` is the first position of the entry after them.
    pub fn feed(&mut self, steps: impl IntoIterator<Item = Step>, frontier: Position) {
        self.steps.extend(steps);
        self.frontier = self.frontier.max(frontier);
    }

    /// Computes until it has a portion of records, has saved a part, or needs something.
    pub fn advance(&mut self) -> Result<Portion, Error> {
        catch_unwind(AssertUnwindSafe(|| self.proceed())).unwrap_or_else(|panic| {
            let message = format!("the engine panicked at log entry {}: {}", self.entry, panic_message(&*panic));
            Err(Error { message, panicked_at: Some(self.entry) })
        })
    }

    fn proceed(&mut self) -> Result<Portion, Error> {
        let (mut records, mut saved) = (Vec::new(), None);
        let next = loop {
            match std::mem::take(&mut self.phase) {
                Phase::Between => {
                    let Some(step) = self.steps.pop_front() else {
                        self.engine.skip_to(self.frontier);
                        break Next::Steps;
                    };
                    self.entry = step.index;
                    if self.suspected.take_if(|entry| *entry == step.index).is_some() {
                        let culprits = self.culprits(&step)?;
                        self.steps.push_front(step);
                        break Next::Quarantine(culprits);
                    }
                    self.phase = Phase::Applying(Box::new(self.begin(step, &mut records)?));
                }
                Phase::Applying(begun) => {
                    self.phase = self.apply(begun, &mut records);
                    // Saving takes long, and the records need not wait for it.
                    if records.len() >= PORTION_RECORDS || matches!(self.phase, Phase::Saving(..)) {
                        break Next::Advance;
                    }
                }
                Phase::Saving(mark, turnover) => {
                    saved = Some((mark.index, self.save()));
                    self.phase = match self.share.sources(&mark) {
                        sources if sources.is_empty() => Phase::Installing(turnover),
                        sources => Phase::Awaiting(mark.index, sources, turnover),
                    };
                    break Next::Advance;
                }
                Phase::Awaiting(mark, shards, turnover) => {
                    self.phase = Phase::Awaiting(mark, shards.clone(), turnover);
                    break Next::Parts { mark, shards };
                }
                Phase::Installing(turnover) => self.turn_over(&turnover, None)?,
            }
        };
        if !self.quarantines.is_empty() {
            records.sort_by(Record::order);
        }
        Ok(Portion { records, frontier: self.position(), saved, next })
    }

    /// Takes the parts that `Next::Parts` asked for.
    pub fn receive(&mut self, parts: &[Bytes]) -> Result<(), Error> {
        match std::mem::take(&mut self.phase) {
            Phase::Awaiting(_, shards, turnover) if shards.len() == parts.len() => {
                self.turn_over(&turnover, Some(&Parts::open(parts, self.position())?))
            }
            _ => Err(Error::new(format!("the shard does not wait for {} parts", parts.len()))),
        }
    }

    /// The next position to compute.
    pub fn position(&self) -> Position {
        self.engine.position()
    }

    /// Those whose events it wants after the steps that it has computed.
    pub fn streams(&self) -> Vec<Name> {
        self.engine.streams_read()
    }

    /// The definitions tables after the steps that it has computed.
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// The state after `Next::Steps`. That of `Scope::All` serves as the part of every shard.
    pub fn save(&self) -> Bytes {
        part::seal(self.position(), self.engine.save(), self.roster.counts())
    }

    /// Its own triggers, by name.
    pub fn report(&self) -> Vec<TriggerReport> {
        let report = |(name, counts): (&Name, part::Counts)| {
            let holding = self.engine.holding(name);
            TriggerReport {
                name: name.clone(),
                alerts: counts.alerts,
                rejects: counts.rejects,
                state_keys: holding.size.keys as u64,
                state_rows: holding.size.rows as u64,
                held_by: holding.held_by,
            }
        };
        self.roster.triggers().into_iter().map(report).collect()
    }
}
