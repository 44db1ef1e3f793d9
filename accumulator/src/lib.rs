//! The accumulator: merges the shards' output into one durable alert log, and serves it to subscribers.
//!
//! Internal to epzilla: this crate has no stable API.
//!
//! The log's items are a pure function of the dispatchers' log. So all accumulators hold the same, any of them can copy
//! from any other, and an item may be served before it is synced: a crash only makes it be computed again.

mod alert_log;
mod copy;
mod expiry;
mod follow;
mod membership;
mod merge;
mod poller;
mod rebuild;
mod restore;
mod role;
mod services;
mod subscribe;
mod syncing;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use epzilla_common::Role;
use epzilla_common::rpc::Router;
use epzilla_member::{Dispatchers, Fatal, Launch, Member};
pub use restore::RestoredLog;
use role::Accumulator;

/// The log is cut by whole segments, so several must fit into `retain_bytes`.
const LEAST_SEGMENTS: u64 = 4;

pub async fn run(launch: Launch) -> Result<(), Fatal> {
    run_with(launch, |_, _| {}).await
}

/// `extend` starts whatever else the process does.
pub async fn run_with(launch: Launch, extend: impl FnOnce(&Member, &mut Router)) -> Result<(), Fatal> {
    let member = Member::open(launch, Role::Accumulator).await?;
    let settings = member.settings();
    let segment_bytes = settings.log.segment_bytes.min(settings.retain_bytes / LEAST_SEGMENTS);
    let alerts = rebuild::open(&member, segment_bytes).await?;
    let accumulator = Arc::new(Accumulator::new(member.clone(), Dispatchers::start(&member), alerts));

    let mut router = Router::default();
    services::add(&accumulator, &mut router);
    membership::start(&accumulator, &mut router);
    member.spawn(syncing::run(accumulator.clone()));
    member.spawn(expiry::run(accumulator.clone()));
    member.spawn(rebuild::scrub(accumulator.clone()));
    member.spawn(follow::run(accumulator));
    extend(&member, &mut router);
    member.run(router).await
}
