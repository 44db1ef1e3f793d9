//! A running system's definitions: what an apply changes in the catalog, and the plans that it stores there.
//!
//! Internal to epzilla: this crate has no stable API. Everything here is a pure function. Hash maps serve only to look
//! up, so no result depends on their order.

mod apply;
pub mod backfill;
mod births;
pub mod corrections;
mod dump;
pub mod history;
mod holders;
pub mod inquiry;
mod live;
mod outline;
mod past;
mod readers;
mod schemas;
mod shard_groups;
mod stored;
mod v1;

pub use apply::{Facts, Inserted, Plan, check_permission, check_reads, plan, plan_with};
pub use dump::dump;
pub use epzilla_sql::{Connectors, SINK_TYPE, SOURCE_TYPE};
pub use outline::{Outlined, outline};
pub use past::{Anchor, Clocks, Past};
pub use schemas::Schemas;
pub use shard_groups::{Reshaping, Set};
pub use stored::{
    Loaded, bare_schema, load, read_columns, schema, selector, sink_options, source_options, table_change, table_edit,
};
pub use v1::lacks_plans;
