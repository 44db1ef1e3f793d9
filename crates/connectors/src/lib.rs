//! Sinks, which the accumulators' leader feeds, and streams from brokers, which the dispatchers' leader reads.
//!
//! Internal to epzilla: this crate has no stable API. Each runs in a task of its own, and keeps its place in the log.

mod connector;
mod crew;
mod failure;
mod kafka;
mod nats;
mod options;
mod registry;
mod sink;
mod source;
#[cfg(test)]
mod tests;
mod tls;
mod webhook;

use epzilla_catalog::{Catalog, Input, Sink, Table};
use epzilla_common::rpc::Router;
use epzilla_member::Member;
use failure::{Failure, Result};
pub use registry::Registry;

pub fn feed_sinks(member: &Member, router: &mut Router) {
    let wanted = |catalog: &Catalog| catalog.all().map(|sink: &Sink| (sink.name.clone(), sink.clone())).collect();
    crew::start(member, router, Table::Sink, wanted, sink::feed);
}

pub fn read_sources(member: &Member, router: &mut Router) {
    let wanted = |catalog: &Catalog| {
        let sourced = catalog.all().filter(|input: &&Input| epzilla_definitions::source_options(input).is_some());
        sourced.map(|input| (input.name.clone(), Input { partners: Vec::new(), ..input.clone() })).collect()
    };
    crew::start(member, router, Table::Input, wanted, source::read);
}
