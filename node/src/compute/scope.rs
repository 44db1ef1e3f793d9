//! Which definitions an instance runs: one shard's, a background run's, or all of them.

use std::collections::BTreeSet;

use epzilla_catalog::{
    Barrier, Catalog, Derived, FIRST_SHARD, Holders, Input, Run, RunCause, Shard, TableVersion, Versions,
};
use epzilla_common::ShardId;
use epzilla_model::{Digest, Name, Position, SlotRange};
use epzilla_protocol::checkpoint::Part;
use epzilla_protocol::output::Record;

use super::Error;
use super::assignment::Assignment;

#[derive(Clone, Debug)]
pub enum Scope {
    Shard(ShardId),
    /// The definitions of all shards. Its records are those of the separate shards, merged.
    All,
    /// As `All`, but every version of these is stopped as soon as it is installed, with all that reads it.
    AllBut(BTreeSet<Name>),
    /// A background run's members, with their records from its `from` on.
    Run(Run),
    /// The same, but held to the pace: what is overdrawn becomes absent.
    CatchUp(Run),
}

/// Whatever starts from a checkpoint. Its methods get that checkpoint's catalog.
pub trait Starting {
    fn parts(&self, barrier: &Barrier, catalog: &Catalog) -> Vec<Part>;

    /// Those that it needs besides.
    fn tables(&self, barrier: &Barrier, catalog: &Catalog) -> Vec<TableVersion>;
}

impl Starting for Scope {
    fn parts(&self, barrier: &Barrier, catalog: &Catalog) -> Vec<Part> {
        match self {
            Self::Shard(shard) if barrier.shards.contains(shard) => {
                with_sources(*shard, barrier).map(Part::Shard).collect()
            }
            // Any part has the watermarks, and the tables that have no part of their own.
            Self::Shard(_) => barrier.shards.iter().take(1).copied().map(Part::Shard).collect(),
            Self::All | Self::AllBut(_) => {
                barrier.shards.iter().copied().map(Part::Shard).chain(of_runs(barrier)).collect()
            }
            Self::Run(run) | Self::CatchUp(run) if barrier.runs.contains(&run.id) => vec![Part::Run(run.id)],
            Self::Run(run) | Self::CatchUp(run) => {
                let rows = run.members.keys().chain(run.needs.keys()).filter_map(|name| catalog.get(name));
                parts_with(rows, run.computed_slots(), barrier, catalog)
            }
        }
    }

    fn tables(&self, barrier: &Barrier, catalog: &Catalog) -> Vec<TableVersion> {
        let is_held = |version: &TableVersion| match self {
            Self::Shard(shard) => Holders::include(catalog, &version.name, *shard),
            Self::Run(run) | Self::CatchUp(run) => run.reads(&version.name, version.created),
            Self::All | Self::AllBut(_) => true,
        };
        barrier.tables.iter().map(|table| table.version.clone()).filter(is_held).collect()
    }
}

/// Those that may have these definitions' state for these slots. One shard's is always among them.
pub fn parts_with<'a>(
    rows: impl Iterator<Item = &'a Derived>,
    slots: SlotRange,
    barrier: &Barrier,
    catalog: &Catalog,
) -> Vec<Part> {
    let groups = BTreeSet::from_iter(rows.map(|row| row.shard));
    let own = catalog.all::<Shard>().filter(|it| groups.contains(&it.shard_group) && it.slots.overlaps(slots));
    let mut shards = BTreeSet::from_iter(own.flat_map(|shard| with_sources(shard.id, barrier)));
    if shards.is_empty() {
        shards.extend(barrier.shards.first());
    }
    shards.into_iter().map(Part::Shard).chain(of_runs(barrier)).collect()
}

fn of_runs(barrier: &Barrier) -> impl Iterator<Item = Part> {
    barrier.runs.iter().copied().map(Part::Run)
}

fn with_sources(shard: ShardId, barrier: &Barrier) -> impl Iterator<Item = ShardId> + use<> {
    [shard].into_iter().chain(sources(shard, barrier))
}

/// The shards from which definitions or key slots arrive at a barrier.
fn sources(shard: ShardId, barrier: &Barrier) -> Vec<ShardId> {
    let mut sources: Vec<_> = barrier.moves.iter().filter(|(_, to)| *to == shard).map(|(from, _)| *from).collect();
    sources.sort_unstable();
    sources.dedup();
    sources
}

/// A [`Scope`] with what it needs to follow the log.
pub enum ActiveScope {
    Shard(Assignment),
    /// With those that it leaves out.
    All(BTreeSet<Name>),
    /// Some definitions, tried out on a copy of their state, and whether they are held to the pace.
    Trial(BTreeSet<Name>, SlotRange, bool),
    Run(Box<ActiveRun>),
}

pub struct ActiveRun {
    pub row: Run,
    is_catch_up: bool,
}

impl ActiveRun {
    /// The edition of the member, or of the view that one reads.
    fn version_of(&self, name: &Name) -> Option<u64> {
        self.row.members.get(name).or_else(|| self.row.needs.get(name)).copied()
    }
}

impl ActiveScope {
    /// At the start of the log, or at the checkpoint that has this catalog.
    pub fn new(scope: Scope, catalog: Option<&Catalog>) -> Self {
        match scope {
            Scope::Shard(shard) => Self::Shard(Assignment::of(shard, catalog.and_then(|catalog| catalog.get(shard)))),
            Scope::All => Self::All(BTreeSet::new()),
            Scope::AllBut(names) => Self::All(names),
            Scope::Run(row) => Self::Run(Box::new(ActiveRun { row, is_catch_up: false })),
            Scope::CatchUp(row) => Self::Run(Box::new(ActiveRun { row, is_catch_up: true })),
        }
    }

    /// Whether it reports a failure of an entry's change to a table. One of those that hold it before the entry does.
    pub fn reports_table(&self, table: &Name, before: &Catalog, after: &Catalog) -> bool {
        let created = |catalog: &Catalog| catalog.get::<Input>(table).map(|input| input.created);
        let holders = if created(before) == created(after) { before } else { after }.get::<Holders>(table);
        match self {
            Self::Shard(assignment) => assignment.shard == holders.map_or(FIRST_SHARD, |row| row.groups[0]),
            Self::Run(_) => false,
            Self::All(_) | Self::Trial(..) => true,
        }
    }

    pub fn holds(&self, table: &Input, catalog: &Catalog) -> bool {
        match self {
            Self::Shard(assignment) => Holders::include(catalog, &table.name, assignment.shard),
            Self::Run(run) => {
                catalog.get::<Holders>(&table.name).is_none() || run.row.reads(&table.name, table.created)
            }
            Self::All(_) | Self::Trial(..) => true,
        }
    }

    pub fn announces_stops(&self) -> bool {
        !matches!(self, Self::Run(_))
    }

    pub fn enforces_the_pace(&self) -> bool {
        match self {
            Self::Shard(_) => true,
            Self::Trial(.., enforces) => *enforces,
            Self::All(_) => false,
            Self::Run(run) => run.is_catch_up || run.row.cause == RunCause::History,
        }
    }

    /// The shard whose allowance it has. A run that builds state from the log has its shard's, so that one heavy trigger
    /// does not hold up the others of its apply.
    pub fn allowance_of(&self) -> Option<ShardId> {
        match self {
            Self::Run(run) if run.row.cause == RunCause::History && !run.is_catch_up => Some(run.row.shard),
            _ => self.shard(),
        }
    }

    /// Whether it gives the records of one that it runs.
    pub fn reports(&self, name: &Name) -> bool {
        !matches!(self, Self::Run(run) if !run.row.members.contains_key(name))
    }

    /// Drops the records that a background run computes only for the sake of its state. It must have all its members
    /// where their records begin.
    pub fn keep_own(&self, records: &mut Vec<Record>, absent: &Versions, frontier: Position) -> Result<(), Error> {
        let Self::Run(run) = self else { return Ok(()) };
        records.retain(|record| record.position >= run.row.from && self.reports(&record.item.name));
        match absent.keys().find(|name| self.reports(name)).filter(|_| frontier > run.row.from && !run.is_catch_up) {
            Some(name) => Err(Error::new(format!("none of its checkpoints has the state of `{name}`"))),
            None => Ok(()),
        }
    }

    /// Whether it runs one of the log's definitions.
    pub fn owns(&self, definition: &Derived) -> bool {
        match *self {
            Self::Shard(assignment) => Some(definition.shard) == assignment.shard_group,
            Self::All(_) => true,
            Self::Trial(ref names, ..) => names.contains(&definition.name),
            Self::Run(ref run) => {
                run.version_of(&definition.name) == Some(definition.created) || self.is_only_predecessor(definition)
            }
        }
    }

    /// Whether it runs an earlier version for the sake of the operators that a later one keeps.
    pub fn is_only_predecessor(&self, definition: &Derived) -> bool {
        let Self::Run(run) = self else { return false };
        run.version_of(&definition.name) > Some(definition.created)
            && definition.states().any(|state| run.row.kept.contains(&state))
    }

    /// Whether it needs one of the operators of a definition that it runs.
    pub fn wants(&self, definition: &Derived, state: Digest) -> bool {
        !matches!(self, Self::Run(run) if self.is_only_predecessor(definition) && !run.row.kept.contains(&state))
    }

    pub fn leaves_out(&self, name: &Name) -> bool {
        matches!(self, Self::All(left_out) if left_out.contains(name))
    }

    /// All that it runs when the log's catalog is `log`.
    pub fn own(&self, log: &Catalog) -> Vec<Name> {
        log.all::<Derived>().filter(|row| self.owns(row)).map(|row| row.name.clone()).collect()
    }

    pub fn saves_at(&self, barrier: &Barrier) -> bool {
        match self {
            Self::Shard(assignment) => barrier.shards.contains(&assignment.shard),
            Self::Run(run) => !run.is_catch_up && barrier.runs.contains(&run.row.id),
            Self::All(_) | Self::Trial(..) => false,
        }
    }

    pub fn sources(&self, barrier: &Barrier) -> Vec<ShardId> {
        if let Self::Shard(assignment) = self { sources(assignment.shard, barrier) } else { Vec::new() }
    }

    pub fn slots(&self) -> SlotRange {
        match *self {
            Self::Shard(Assignment { slots, .. }) | Self::Trial(_, slots, _) => slots,
            Self::Run(ref run) => run.row.computed_slots(),
            Self::All(_) => SlotRange::ALL,
        }
    }

    /// Those of its slots whose records it gives.
    pub fn reported_slots(&self) -> SlotRange {
        if let Self::Run(run) = self { run.row.slots } else { self.slots() }
    }

    pub fn shard(&self) -> Option<ShardId> {
        if let Self::Shard(assignment) = self { Some(assignment.shard) } else { None }
    }
}
