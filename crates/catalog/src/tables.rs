//! The catalog's rows about where users' tables are held.

use epzilla_common::ShardId;
use epzilla_model::{Digest, Name, Position};
use serde::{Deserialize, Serialize};

use super::{Catalog, Shard};

/// The shard groups that hold a table: those that read it, or else the first. Checkpoints have such a table in a part
/// of its own. One without this row is from release 0.1.0: every shard holds it, and has it in its own part.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Holders {
    pub table: Name,
    /// Ascending, and never none.
    pub groups: Vec<ShardId>,
}

impl Holders {
    pub fn include(catalog: &Catalog, table: &Name, shard: ShardId) -> bool {
        let Some(row) = catalog.get::<Self>(table) else { return true };
        catalog.get::<Shard>(shard).is_some_and(|shard| row.groups.contains(&shard.shard_group))
    }
}

/// One state of a table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableVersion {
    pub name: Name,
    /// The edition that created it, and the entry that last changed its rows.
    pub created: u64,
    pub changed: Position,
}

impl TableVersion {
    /// The same for all states of the table.
    pub fn table_id(&self) -> u64 {
        Digest::of(&(self.name.folded(), self.created)).0[0]
    }

    pub fn digest(&self) -> Digest {
        Digest([self.table_id(), self.changed.0])
    }
}

/// A table's part of a checkpoint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TablePart {
    pub version: TableVersion,
    /// The shards that save it.
    pub makers: Vec<ShardId>,
}

/// The `INSERT` and `DELETE` statements that last came with a table's declaration, from its owner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Filled {
    pub table: Name,
    pub text: String,
    /// A hash of each row that they insert, ascending.
    pub rows: Vec<u64>,
    /// The names of their files, and of some views and triggers in those, by which a renamed file is known.
    pub files: Vec<String>,
    pub neighbours: Vec<Name>,
}
