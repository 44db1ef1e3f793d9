//! From a member to any dispatcher: the catalog.

use serde::{Deserialize, Serialize};

use epzilla_catalog::{Commit, Table};
use epzilla_common::Revision;

/// A long poll for a copy of `tables`, once one of them has changed after `after`. Without `after`, at once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Watch {
    pub tables: Vec<Table>,
    pub after: Option<Revision>,
}

/// A copy of these tables with every change that has been acknowledged. It needs a majority.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Latest {
    pub tables: Vec<Table>,
}

/// `Conflict` if something that it read has changed. It may not write `Table::DEFINITIONS`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Transact {
    pub commit: Commit,
}
