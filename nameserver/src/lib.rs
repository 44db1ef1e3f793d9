//! The name server: tells clients which member to use.
//!
//! Internal to epzilla: this crate has no stable API.

use epzilla_common::member::{Fatal, Launch};

pub async fn run(_launch: Launch) -> Result<(), Fatal> {
    todo!()
}
