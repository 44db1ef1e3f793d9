//! A running system's definitions: what an apply changes in the catalog, and the way from the catalog back to plans.
//!
//! Internal to epzilla: this crate has no stable API. Everything here is a pure function.

use std::sync::Arc;

use epzilla_common::ShardId;
use epzilla_common::catalog::{Catalog, Commit, Input};
use epzilla_common::protocol::definitions::{Applied, Apply};
use epzilla_model::{Name, Schema, TableChange};
use epzilla_sql::Program;

pub struct Plan {
    /// Reads `Edition`, and writes only `Table::DEFINITIONS`. It has no writes if nothing changes.
    pub commit: Commit,
    pub table_changes: Vec<(Name, String)>,
    /// `(from, to)`. If there are any, the entry must be a mark.
    pub moves: Vec<(ShardId, ShardId)>,
    pub report: Applied,
}

/// New sets are spread over `shards` shards, or over as many as exist. The error holds every mistake, rendered.
pub fn plan(_catalog: &Catalog, _request: &Apply, _shards: usize) -> Result<Plan, String> {
    todo!()
}

/// The named views and triggers with all that they read, each with the version and plan that it was created with.
/// The program's schemas are the present ones of the streams and tables that they read, and it has no table changes.
pub fn compile(_catalog: &Catalog, _names: &[Name]) -> Result<Program, String> {
    todo!()
}

/// As it is now.
pub fn schema(_input: &Input) -> Result<Arc<Schema>, String> {
    todo!()
}

pub fn table_change(_table: &Input, _statement: &str) -> Result<TableChange, String> {
    todo!()
}

/// All definitions, as SQL that `apply` takes.
pub fn dump(_catalog: &Catalog) -> String {
    todo!()
}
