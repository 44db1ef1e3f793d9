//! What a shard does at a barrier.
//!
//! At an ordinary one it saves a little with each portion, and computes on. It saves only what has changed since the
//! latest complete checkpoint, until its layers together are much larger than a whole save would be. At a barrier that changes its
//! definitions or slots it saves at once, and whole if other shards wait for that part.

use std::collections::BTreeMap;

use bytes::Bytes;
use epzilla_catalog::{Barrier, Table, TableVersion, Write};
use epzilla_common::LogIndex;
use epzilla_engine::{Epoch, Saving, StateLayer, TableRows};
use epzilla_model::SlotRange;
use epzilla_protocol::checkpoint::MOST_LAYERS;
use epzilla_protocol::log::{Action, Step};

use super::absence::versions;
use super::change::PendingInstall;
use super::part::{self, Notes, Parts, Unsealed};
use super::scope::{ActiveScope, Starting};
use super::tables::GivenTable;
use super::{Compute, Error, Origin, Phase, Scope};

/// A few milliseconds' work.
pub const PORTION_BYTES: usize = 1 << 20;
/// More than can be pending.
const MOST_BASES: usize = 8;

pub struct Draft {
    barrier: LogIndex,
    base: Option<LogIndex>,
    saving: Saving,
    notes: Notes,
}

/// What it needs to know of earlier barriers in order to save only changes.
#[derive(Default)]
pub struct Bases {
    /// Those that it has passed or started from, with the epoch that began there and the rows written to each table.
    passed: BTreeMap<LogIndex, (Epoch, BTreeMap<u64, u64>)>,
    complete: Option<LogIndex>,
    /// The bytes of each layer since its last whole save, and of that.
    layers: Vec<usize>,
}

/// A table's part of a checkpoint, which is encoded only if a dispatcher asks for it.
pub struct SavedTable {
    pub barrier: LogIndex,
    pub version: TableVersion,
    pub rows: TableRows,
    /// A complete checkpoint, and how many rows had been written then.
    pub base: Option<(LogIndex, u64)>,
}

/// A barrier at which it waits for other shards' state.
pub struct Awaiting {
    pub barrier: Barrier,
    /// Its own part, if it starts anew.
    own: Option<Bytes>,
    pub pending: PendingInstall,
}

type Saved = Option<(LogIndex, Unsealed)>;

/// Whether a save must be complete before this step.
pub fn is_ended_by(step: &Step) -> bool {
    let is_allowance = |write: &Write| write.table() == Table::Allowance;
    match &step.action {
        Action::Change(change) if change.writes.iter().all(is_allowance) => false,
        action => step.barrier.is_some() || action.is_change(),
    }
}

impl Compute {
    /// The state after `Next::Steps`. That of `Scope::All` serves as the part of every shard.
    pub fn save(&self) -> Bytes {
        self.seal(self.scope.slots(), self.whole_layer())
    }

    pub(super) fn whole_layer(&self) -> StateLayer {
        StateLayer { pieces: self.engine.save(), ..StateLayer::default() }
    }

    pub(super) fn seal(&self, slots: SlotRange, layer: StateLayer) -> Bytes {
        part::seal(self.position(), slots, layer, self.notes())
    }

    /// Without it, every save is whole.
    pub fn note_complete(&mut self, checkpoint: LogIndex) {
        self.bases.complete = Some(checkpoint);
        self.bases.passed.retain(|barrier, _| *barrier >= checkpoint);
    }

    /// It has started from its own part at this barrier, which had layers of these sizes.
    pub(super) fn note_start(&mut self, barrier: &Barrier, layers: Vec<usize>) {
        let epoch = self.engine.mark_saved();
        self.note_passed(barrier, epoch);
        self.bases.layers = layers;
    }

    fn note_passed(&mut self, barrier: &Barrier, epoch: Epoch) {
        let written =
            self.tables_at(barrier, |_| true).into_iter().map(|(version, rows)| (version.table_id(), rows.written()));
        self.bases.passed.insert(barrier.index, (epoch, written.collect()));
        if self.bases.passed.len() > MOST_BASES {
            self.bases.passed.pop_first();
        }
    }

    fn notes(&self) -> Notes {
        let supplies = if let ActiveScope::Run(_) = self.scope { self.own.names() } else { Default::default() };
        let supplies = versions(&self.catalog, supplies.iter().filter(|name| self.own.runs(name)));
        Notes {
            // Those of a run are in the catalog.
            counts: if supplies.is_empty() { self.own.counts() } else { Default::default() },
            stopped: self.stopped(),
            absent: self.absent.clone(),
            supplies,
            gauges: self.engine.gauges(),
            routes: self.routes.clone(),
            backfilled: self.engine.backfilled(),
            amendments: self.own.amendments.clone(),
        }
    }

    /// Before definitions come or go.
    pub(super) fn finish_draft(&mut self) {
        self.draft.iter_mut().for_each(|draft| _ = self.engine.go_on_saving(&mut draft.saving, usize::MAX));
    }

    pub(super) fn save_at(&mut self, barrier: Barrier, pending: Option<PendingInstall>) -> Saved {
        let starts_anew = pending.as_ref().is_some_and(|pending| pending.starts_anew);
        let mut moving = barrier.moves.iter().flat_map(|&(from, to)| [from, to]);
        let is_involved = starts_anew || moving.any(|shard| Some(shard) == self.scope.shard());
        self.begin_saving(&barrier, is_involved);
        let pending = pending.filter(|pending| is_involved || !pending.is_empty())?;
        let (index, mut part) = self.go_on_saving(usize::MAX)?;
        let mut own = None;
        if starts_anew {
            part = Unsealed::Sealed(own.insert(part.seal().bytes).clone());
        }
        self.phase = Phase::Awaiting(Box::new(Awaiting { barrier, own, pending }));
        Some((index, part))
    }

    fn begin_saving(&mut self, barrier: &Barrier, is_whole: bool) {
        let state_bytes = self.engine.state_bytes() as usize;
        let Bases { passed, complete, layers } = &self.bases;
        let base = complete.and_then(|complete| passed.get_key_value(&complete));
        let is_maker = |name: &_| {
            let makers = barrier.tables.iter().filter(|it| it.version.name == *name).flat_map(|it| &it.makers);
            self.scope.shard().is_some_and(|shard| makers.copied().any(|maker| maker == shard))
        };
        for (version, rows) in self.tables_at(barrier, is_maker) {
            let base = base.and_then(|(index, (_, written))| Some((*index, *written.get(&version.table_id())?)));
            self.saved_tables.push(SavedTable { barrier: barrier.index, version, rows, base });
        }
        // A restore holds all layers beside the state.
        let most_bytes = layers.first().map_or(0, |whole| whole / 4 * 5).max(state_bytes / 5 * 3);
        let has_room = layers.len() < MOST_LAYERS && layers.iter().sum::<usize>() <= most_bytes;
        let base = base.filter(|_| has_room && !is_whole).map(|(index, (epoch, _))| (*index, *epoch));
        // It then costs little more, and spares a later checkpoint with few changes from being whole.
        let base = base.filter(|(_, epoch)| self.engine.changed_bytes(*epoch) as usize <= state_bytes / 3 * 2);
        let oldest = passed.values().next().map_or(Epoch::MAX, |(epoch, _)| *epoch);
        let (saving, epoch) = self.engine.begin_saving(base.map(|(_, epoch)| epoch), oldest);
        let base = base.map(|(index, _)| index).filter(|_| !saving.is_whole());
        self.draft = Some(Draft { barrier: barrier.index, base, saving, notes: self.notes() });
        self.note_passed(barrier, epoch);
    }

    pub(super) fn go_on_saving(&mut self, budget_bytes: usize) -> Saved {
        let Draft { barrier, base, saving, notes } =
            self.draft.take_if(|draft| self.engine.go_on_saving(&mut draft.saving, budget_bytes))?;
        if base.is_none() {
            self.bases.layers.clear();
        }
        self.bases.layers.push(saving.bytes());
        Some((barrier, Unsealed::Draft { saving: saving.into(), slots: self.scope.slots(), notes: notes.into(), base }))
    }

    /// Takes what `Next::Parts` asked for. Starting anew is the very same as a restart from this barrier's checkpoint.
    pub fn receive(&mut self, others: Vec<Vec<Bytes>>, mut tables: Vec<GivenTable>) -> Result<(), Error> {
        let (barrier, own, pending) = match std::mem::take(&mut self.phase) {
            Phase::Awaiting(it) if self.scope.sources(&it.barrier).len() == others.len() => {
                (it.barrier, it.own, it.pending)
            }
            _ => return Err(Error::new(format!("the shard does not wait for {} parts", others.len()))),
        };
        let Some((shard, own)) = self.scope.shard().zip(own) else {
            self.take_tables(tables);
            let parts = Parts::open(others, self.position(), self.scope.slots())?;
            return self.finish_change(pending, Some(&parts).filter(|parts| !parts.saves.is_empty()));
        };
        let (scope, catalog) = (Scope::Shard(shard), self.catalog.clone());
        let held = scope.tables(&barrier, &catalog);
        tables.extend(self.tables_at(&barrier, |name| held.iter().any(|version| version.name == *name)));
        let origin = Origin { catalog, barrier, parts: [vec![own]].into_iter().chain(others).collect(), tables };
        let environment = self.environment();
        // The old state goes first, so that the node need not hold both.
        let Self { steps, frontier, entry, suspected, taken_out, .. } =
            std::mem::replace(self, Self::start(Scope::All, None)?);
        *self = Self::start_in(environment, scope, Some(origin))?;
        (self.steps, self.frontier, self.entry, self.suspected) = (steps, frontier, entry, suspected);
        self.taken_out.splice(..0, taken_out);
        Ok(())
    }
}
