//! A running system's definitions: what an apply changes in the catalog, and the plans that it stores there.
//!
//! Internal to epzilla: this crate has no stable API. Everything here is a pure function. Hash maps serve only to look
//! up, so no result depends on their order.

mod apply;
mod dump;
mod live;
mod outline;
mod readers;
mod schemas;
mod shard_groups;
mod stored;
mod v1;

pub use apply::{Plan, check_permission, plan, plan_with};
pub use dump::dump;
pub use epzilla_sql::{Connectors, SINK_TYPE, SOURCE_TYPE};
pub use outline::{Outlined, outline};
pub use schemas::Schemas;
pub use shard_groups::{Reshaping, Set};
pub use stored::{Loaded, bare_schema, load, schema, sink_options, source_options, table_change};
pub use v1::lacks_plans;
