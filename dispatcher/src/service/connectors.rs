//! What a dispatcher knows of sinks and sources.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use epzilla_catalog::{Catalog, Delivery, Input, Sink};
use epzilla_common::Role;
use epzilla_common::rpc::Answer;
use epzilla_definitions::{SINK_TYPE, SOURCE_TYPE, sink_options, source_options};
use epzilla_member::Member;
use epzilla_model::Name;
use epzilla_protocol::connectors::{GetHealth, GetOffsets, Health, Offsets};
use epzilla_protocol::status::ConnectorStatus;

use super::Service;

const ANSWER_WAIT: Duration = Duration::from_secs(1);

pub async fn offsets(service: Arc<Service>, GetOffsets { stream }: GetOffsets) -> Answer<Offsets> {
    service.catch_up().await?;
    Ok(service.applied.with(|state_machine| state_machine.offsets(&stream)))
}

pub async fn sinks(member: &Member, catalog: &Catalog) -> Vec<ConnectorStatus> {
    let status = |sink: &Sink| {
        let count = catalog.get(&sink.name).map_or(0, |row: &Delivery| row.delivered);
        (sink.name.clone(), sink_options(sink).remove(SINK_TYPE), count)
    };
    with_health(member, Role::Accumulator, catalog.all().map(status).collect()).await
}

pub async fn sources(service: &Service, catalog: &Catalog) -> Vec<ConnectorStatus> {
    let status = |input: &Input| {
        let count = service
            .applied
            .with(|state_machine| state_machine.streams().get(&input.name).map_or(0, |it| it.clock.events));
        (input.name.clone(), source_options(input).and_then(|mut options| options.remove(SOURCE_TYPE)), count)
    };
    with_health(&service.member, Role::Dispatcher, catalog.all().map(status).collect()).await
}

/// Of the connectors that this role's leader runs.
pub async fn health(member: &Member, role: Role) -> BTreeMap<Name, Health> {
    let Some(leader) = member.directory().live(role).into_iter().find(|beacon| beacon.vitals.leads) else {
        return BTreeMap::new();
    };
    member.caller().call_within(leader.address, &GetHealth {}, ANSWER_WAIT).await.unwrap_or_default()
}

async fn with_health(member: &Member, role: Role, mut all: Vec<(Name, Option<String>, u64)>) -> Vec<ConnectorStatus> {
    all.retain(|(_, protocol, _)| protocol.is_some());
    let mut health = if all.is_empty() { BTreeMap::new() } else { health(member, role).await };
    let status = |(name, protocol, count): (Name, Option<String>, u64)| ConnectorStatus {
        health: health.remove(&name),
        name,
        protocol: protocol.unwrap_or_default().to_lowercase(),
        count,
    };
    all.into_iter().map(status).collect()
}
