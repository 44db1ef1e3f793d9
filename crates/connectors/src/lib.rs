//! Connectors: sinks, which take alerts to other systems, and sources, which bring a broker's messages into a stream.
//!
//! Internal to epzilla: this crate has no stable API.
//!
//! The other system and ours cannot commit together, and either may fail at any moment. So a connector keeps nothing of
//! its own. How far it has come is in the dispatchers' log, and after any failure it is opened anew from there:
//!
//! - A **source** runs on the dispatchers' leader. Each batch of events goes into the log in one entry with the broker's
//!   offsets after it. If the leader dies having read offsets 10 to 19, then either that entry is in the log and the next
//!   leader reads from 20, or it is not and the next reads from 10. No event is lost or repeated.
//! - A **sink** runs on the accumulators' leader. It delivers first and saves its cursor afterwards. If the leader dies
//!   between the two, the next delivers those alerts again, with the same ids. None is lost, and some may be repeated.
//!
//! | Module | Job |
//! | --- | --- |
//! | `connector` | The traits `Sink` and `Source`, which only move bytes |
//! | `options` | Rules for options, their check, and their values at run time |
//! | `webhook`, `nats`, `kafka` | One connector each: its options, its transport and its tests |
//! | `registry` | The list of connectors. The compiler has options checked through it |
//! | `supervisor` | One task for each sink or source while this member leads, with back-off and health |
//! | `sink`, `source` | What all connectors share: rendering alerts, decoding messages, and saving progress |
//!
//! To add a connector, write a folder with a `CONNECTOR` and list that in `registry`.

mod connector;
mod failure;
mod kafka;
mod nats;
mod options;
mod registry;
mod sink;
mod source;
mod supervisor;
#[cfg(test)]
mod tests;
mod tls;
mod webhook;

use epzilla_catalog::{Catalog, Input, Sink, Table};
use epzilla_common::rpc::Router;
use epzilla_member::Member;
pub use registry::Registry;

pub fn feed_sinks(member: &Member, router: &mut Router) {
    let wanted = |catalog: &Catalog| catalog.all().map(|sink: &Sink| (sink.name.clone(), sink.clone())).collect();
    supervisor::start(member, router, Table::Sink, wanted, sink::feed);
}

pub fn read_sources(member: &Member, router: &mut Router) {
    let wanted = |catalog: &Catalog| {
        let sourced = catalog.all().filter(|input: &&Input| epzilla_definitions::source_options(input).is_some());
        sourced.map(|input| (input.name.clone(), Input { partners: Vec::new(), ..input.clone() })).collect()
    };
    supervisor::start(member, router, Table::Input, wanted, source::read);
}
