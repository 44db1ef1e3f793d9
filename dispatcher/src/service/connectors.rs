//! What a dispatcher knows of sinks and sources.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use epzilla_catalog::{Catalog, Delivery, Input, Refused, Resent, Sink};
use epzilla_common::Role;
use epzilla_common::rpc::Answer;
use epzilla_definitions::{SINK_TYPE, SOURCE_TYPE, sink_options, source_options};
use epzilla_member::Member;
use epzilla_model::{MINUTE, Micros, Name};
use epzilla_protocol::beacon::Beacon;
use epzilla_protocol::connectors::{GetHealth, GetOffsets, Health, Offsets};
use epzilla_protocol::status::ConnectorStatus;
use futures::future::join_all;

use super::Service;

const ANSWER_WAIT: Duration = Duration::from_secs(1);
const LOSS_SHOWN_FOR: Micros = 60 * MINUTE;

pub async fn offsets(service: Arc<Service>, GetOffsets { stream }: GetOffsets) -> Answer<Offsets> {
    service.catch_up().await?;
    Ok(service.applied.with(|state_machine| state_machine.offsets(&stream)))
}

pub async fn sinks(member: &Member, catalog: &Catalog) -> Vec<ConnectorStatus> {
    let status = |sink: &Sink| {
        let (count, silenced) = catalog.get(&sink.name).map_or((0, 0), |row: &Delivery| (row.delivered, row.silenced));
        let refused = Refused::of_sink(catalog, &sink.name).count() as u64;
        let protocol = sink_options(sink).remove(SINK_TYPE)?.to_lowercase();
        Some(ConnectorStatus {
            name: sink.name.clone(),
            protocol,
            count: count + catalog.get(&sink.name).map_or(0, |row: &Resent| row.total),
            silenced,
            refused,
            session_lost: None,
            health: None,
        })
    };
    with_health(member, Role::Accumulator, catalog.all().filter_map(status).collect()).await
}

pub async fn sources(service: &Service, catalog: &Catalog) -> Vec<ConnectorStatus> {
    let status = |input: &Input| {
        let (name, protocol) = (input.name.clone(), source_options(input)?.remove(SOURCE_TYPE)?.to_lowercase());
        let count = service.applied.with(|state_machine| match state_machine.streams().get(&name) {
            Some(stream) => stream.clock.events,
            None => state_machine.offsets(&name).messages,
        });
        let session_lost = service.applied.with(|state_machine| state_machine.offsets(&name).session_lost);
        let session_lost = session_lost.filter(|time| service.member.host().now() < time.plus(LOSS_SHOWN_FOR));
        Some(ConnectorStatus { name, protocol, count, silenced: 0, refused: 0, session_lost, health: None })
    };
    with_health(&service.member, Role::Dispatcher, catalog.all().filter_map(status).collect()).await
}

/// Of the connectors that the dispatchers' leader runs.
pub async fn leaders_health(member: &Member) -> BTreeMap<Name, Health> {
    match member.directory().live(Role::Dispatcher).iter().find(|beacon| beacon.vitals.leads) {
        Some(leader) => health(member, leader).await,
        None => BTreeMap::new(),
    }
}

async fn health(member: &Member, of: &Beacon) -> BTreeMap<Name, Health> {
    member.caller().call_within(of.address, &GetHealth {}, ANSWER_WAIT).await.unwrap_or_default()
}

/// A source that listens runs on every dispatcher, and only one on each host gets the port. It is well if any is.
async fn with_health(member: &Member, role: Role, mut all: Vec<ConnectorStatus>) -> Vec<ConnectorStatus> {
    let members = if all.is_empty() { Vec::new() } else { member.directory().live(role) };
    let asked = members.iter().filter(|beacon| role == Role::Dispatcher || beacon.vitals.leads);
    let answers = join_all(asked.map(|beacon| health(member, beacon))).await;
    for status in &mut all {
        let healths = answers.iter().filter_map(|healths| healths.get(&status.name));
        status.health = healths.min_by_key(|health| health.error.is_some()).cloned();
    }
    all
}
