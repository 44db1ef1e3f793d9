//! Sinks, which the accumulators' leader feeds, and streams from brokers, which the dispatchers' leader reads.
//!
//! Internal to epzilla: this crate has no stable API. Each runs in a task of its own, and keeps its place in the log.

mod crew;
#[cfg(feature = "kafka")]
mod kafka;
mod nats;
mod secret;
mod sink;
mod source;
mod webhook;

use std::fmt::Display;
use std::time::Duration;

use epzilla_catalog::{Catalog, Input, Sink, Table};
use epzilla_common::rpc::Router;
use epzilla_member::Member;

#[cfg(not(feature = "kafka"))]
const NO_KAFKA: &str = "this epzilla was built without Kafka; install it with `--features kafka`";

pub fn feed_sinks(member: &Member, router: &mut Router) {
    let wanted = |catalog: &Catalog| catalog.all().map(|sink: &Sink| (sink.name.clone(), sink.clone())).collect();
    crew::start(member, router, Table::Sink, wanted, sink::feed);
}

pub fn read_sources(member: &Member, router: &mut Router) {
    let wanted = |catalog: &Catalog| {
        let sourced = catalog.all().filter(|input: &&Input| epzilla_definitions::source(input).is_some());
        sourced.map(|input| (input.name.clone(), Input { partners: Vec::new(), ..input.clone() })).collect()
    };
    crew::start(member, router, Table::Input, wanted, source::read);
}

/// Every failure is tried again. Its text is shown in `status`, so it holds no secret.
#[derive(Debug)]
struct Failure {
    message: String,
    /// The least pause that the other side has asked for.
    retry_after: Duration,
}

impl<T: Display> From<T> for Failure {
    fn from(cause: T) -> Self {
        Self { message: cause.to_string(), retry_after: Duration::ZERO }
    }
}

type Result<T> = std::result::Result<T, Failure>;

/// The clients of NATS and HTTP take the process's provider.
#[allow(deprecated, reason = "the other provider takes minutes to build")]
fn prepare_tls() {
    _ = rustls::crypto::ring::default_provider().install_default();
}
