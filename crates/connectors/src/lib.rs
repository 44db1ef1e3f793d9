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
//! | `connector` | The traits `Sink` and `Source` |
//! | `options` | Rules for options, their check, and their values at run time |
//! | `webhook`, `chat`, `pagerduty`, `alertmanager`, `nats`, `kafka`, `mqtt`, `syslog` | The connectors: options, transport and tests |
//! | `http`, `tls` | What several of them connect with |
//! | `registry` | The list of connectors. The compiler has options checked through it |
//! | `supervisor` | One task for each sink or source, with back-off and health |
//! | `sink` | Reads a sink's alerts, schedules them, and saves its progress |
//! | `source` | Merges a source's partitions, and submits them with their offsets |
//! | `decode` | From messages to rows: Avro, Protobuf, envelopes and metadata |
//!
//! To add a connector, write a module with a `CONNECTOR` and list that in `registry`.

mod alertmanager;
mod chat;
mod connector;
mod decode;
mod failure;
mod http;
mod kafka;
mod mqtt;
mod nats;
mod options;
mod pagerduty;
mod registry;
mod sink;
mod source;
mod supervisor;
mod syslog;
#[cfg(test)]
mod tests;
mod tls;
mod webhook;

use epzilla_catalog::{Catalog, Input, Sink, Table};
use epzilla_common::rpc::Router;
use epzilla_member::Member;
use options::Options;
pub use registry::Registry;

pub fn feed_sinks(member: &Member, router: &mut Router) {
    let wanted = |catalog: &Catalog, leads| {
        catalog.all().filter(|_| leads).map(|sink: &Sink| (sink.name.clone(), sink.clone())).collect()
    };
    sink::offer::serve(member, router);
    supervisor::start(member, router, Table::Sink, wanted, sink::feed);
}

pub fn read_sources(member: &Member, router: &mut Router) {
    let wanted = |catalog: &Catalog, leads| {
        let runs_here = |input: &&Input| {
            let options = epzilla_definitions::source_options(input).map(Options);
            options.is_some_and(|options| leads || registry::source(&options).is_ok_and(|kind| kind.listens))
        };
        let own = |input: &Input| Input { partners: Vec::new(), filled_by: None, ..input.clone() };
        catalog.all().filter(runs_here).map(|input| (input.name.clone(), own(input))).collect()
    };
    supervisor::start(member, router, Table::Input, wanted, source::read);
}
