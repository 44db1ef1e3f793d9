//! The node: computes shards from the log.
//!
//! Internal to epzilla: this crate has no stable API.

pub mod compute;

use epzilla_common::member::{Fatal, Launch};

pub async fn run(_launch: Launch) -> Result<(), Fatal> {
    todo!()
}
