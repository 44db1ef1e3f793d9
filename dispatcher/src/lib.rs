//! The dispatcher: keeps the one replicated log, the catalog and the checkpoints, and takes clients' calls.
//!
//! Internal to epzilla: this crate has no stable API.

mod checkpoint;
mod consensus;
mod disk_guard;
mod fault;
pub mod offline;
mod scrub;
mod service;
mod state_machine;

use std::sync::Arc;

use epzilla_common::Role;
use epzilla_common::rpc::Router;
use epzilla_definitions::Connectors;
use epzilla_member::{Fatal, Launch, Member};

use consensus::Consensus;
use state_machine::Applied;

pub async fn run(launch: Launch) -> Result<(), Fatal> {
    run_with(launch, None, |_, _| {}).await
}

/// `connectors` check the options of an apply's sinks and sources. `extend` starts whatever else the process does.
pub async fn run_with(
    launch: Launch,
    connectors: Option<&'static dyn Connectors>,
    extend: impl FnOnce(&Member, &mut Router),
) -> Result<(), Fatal> {
    let member = Member::open(launch, Role::Dispatcher).await?;
    let (mut router, applied) = (Router::default(), Arc::new(Applied::default()));
    let consensus = Consensus::start(&member, &mut router, applied.clone()).await?;
    service::start(&member, &mut router, &consensus, &applied, connectors);
    extend(&member, &mut router);
    let outcome = member.run(router).await;
    consensus.stop().await;
    outcome
}
