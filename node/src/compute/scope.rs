//! Which definitions an instance runs: one shard's, all of them, or others in place of the log's.

use std::collections::BTreeSet;

use epzilla_catalog::{Barrier, Catalog, Derived};
use epzilla_common::ShardId;
use epzilla_model::{Name, SlotRange};

use super::Error;
use super::assignment::Assignment;
use super::backtest::Rules;

/// Every shard has all tables. This one always exists, so it reports the changes to them that fail.
const FIRST: ShardId = ShardId(1);

#[derive(Clone, Debug)]
pub enum Scope {
    Shard(ShardId),
    /// The definitions of all shards. Its records are those of the separate shards, merged.
    All,
    /// As `All`, but every version of these is stopped as soon as it is installed, with all that reads it.
    AllBut(BTreeSet<Name>),
    /// The views and triggers of this catalog, on the log's streams and tables. Each starts empty, and runs for as long
    /// as the log's streams and tables have the columns that it reads in this catalog's.
    Backtest(Catalog),
}

impl Scope {
    /// The shards whose parts it needs to start from a checkpoint.
    pub fn parts(&self, barrier: &Barrier) -> Vec<ShardId> {
        match *self {
            Self::Shard(shard) if barrier.shards.contains(&shard) => [vec![shard], sources(shard, barrier)].concat(),
            Self::All | Self::AllBut(_) => barrier.shards.clone(),
            // Any part has the tables and the watermarks.
            Self::Shard(_) | Self::Backtest(_) => barrier.shards.iter().copied().take(1).collect(),
        }
    }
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
    Backtest(Rules),
    /// Some definitions, tried out on a copy of their state.
    Trial(BTreeSet<Name>, SlotRange),
}

impl ActiveScope {
    /// At the start of the log, or at the checkpoint that has this catalog.
    pub fn new(scope: Scope, catalog: Option<&Catalog>) -> Result<Self, Error> {
        Ok(match scope {
            Scope::Shard(shard) => Self::Shard(Assignment::of(shard, catalog.and_then(|catalog| catalog.get(shard)))),
            Scope::All => Self::All(BTreeSet::new()),
            Scope::AllBut(names) => Self::All(names),
            Scope::Backtest(catalog) => Self::Backtest(Rules::new(catalog)?),
        })
    }

    pub fn reports_tables(&self) -> bool {
        !matches!(*self, Self::Shard(assignment) if assignment.shard != FIRST)
    }

    pub fn runs_the_logs_definitions(&self) -> bool {
        !matches!(self, Self::Backtest(_))
    }

    /// Whether it runs one of the log's definitions.
    pub fn owns(&self, definition: &Derived) -> bool {
        match *self {
            Self::Shard(assignment) => Some(definition.shard) == assignment.shard_group,
            Self::All(_) => true,
            Self::Backtest(_) => false,
            Self::Trial(ref names, _) => names.contains(&definition.name),
        }
    }

    pub fn leaves_out(&self, name: &Name) -> bool {
        matches!(self, Self::All(left_out) if left_out.contains(name))
    }

    /// All that it runs when the log's catalog is `log`.
    pub fn own(&self, log: &Catalog) -> Vec<Name> {
        match self {
            Self::Backtest(rules) => rules.fitting(log).cloned().collect(),
            _ => log.all::<Derived>().filter(|row| self.owns(row)).map(|row| row.name.clone()).collect(),
        }
    }

    /// The catalog that has the rows of what it runs.
    pub fn definitions<'a>(&'a self, log: &'a Catalog) -> &'a Catalog {
        if let Self::Backtest(rules) = self { rules.catalog() } else { log }
    }

    pub fn saves_at(&self, barrier: &Barrier) -> bool {
        matches!(self, Self::Shard(assignment) if barrier.shards.contains(&assignment.shard))
    }

    pub fn sources(&self, barrier: &Barrier) -> Vec<ShardId> {
        if let Self::Shard(assignment) = self { sources(assignment.shard, barrier) } else { Vec::new() }
    }

    pub fn slots(&self) -> SlotRange {
        match *self {
            Self::Shard(Assignment { slots, .. }) | Self::Trial(_, slots) => slots,
            Self::All(_) | Self::Backtest(_) => SlotRange::ALL,
        }
    }

    pub fn shard(&self) -> Option<ShardId> {
        if let Self::Shard(assignment) = self { Some(assignment.shard) } else { None }
    }
}
