//! The status for scripts. Every key is always there, with `null` for what is not known.

use epzilla_common::Role;
use epzilla_common::beacon::Load;
use epzilla_common::catalog::Moved;
use epzilla_common::protocol::status::{MemberStatus, ShardStatus, StreamStatus, TriggerStatus};
use epzilla_model::Time;
use serde_json::{Value, json};

use super::{Report, state_name};

pub fn of(report: &Report) -> Value {
    let status = &report.status;
    let checkpoint = status.checkpoint.map(|(position, time)| json!({"position": position, "time": time.to_string()}));
    json!({
        "name": status.name,
        "system": status.system.map(|system| system.to_string()),
        "health": report.health(),
        "majority": report.has_majority,
        "answered_by": status.answered_by,
        "problems": status.problems,
        "bottlenecks": status.bottlenecks,
        "position": status.position,
        "checkpoint": checkpoint,
        "http": null,
        "members": status.members.iter().map(member).collect::<Value>(),
        "clusters": status.clusters.iter().map(|(name, index)| json!({"name": name, "load_index": index})).collect::<Value>(),
        "moves": status.moves.iter().map(moved).collect::<Value>(),
        "shards": status.shards.iter().map(shard).collect::<Value>(),
        "streams": status.streams.iter().map(stream).collect::<Value>(),
        "triggers": status.triggers.iter().map(trigger).collect::<Value>(),
    })
}

fn member(member: &MemberStatus) -> Value {
    let beacon = member.beacon.as_ref();
    json!({
        "id": member.id,
        "role": member.role.name(),
        "cluster": member.cluster,
        "pid": beacon.map(|beacon| beacon.pid),
        "state": state_name(member.state),
        "leader": member.leads,
        "draining": member.is_draining,
        "load": beacon.filter(|it| it.role == Role::Node).map(|it| load(it.vitals.load)),
        "data": beacon.map(|beacon| &beacon.data),
        "address": beacon.map(|beacon| beacon.address),
        "lag": member.lag,
        "clients": beacon.map(|beacon| beacon.vitals.clients),
    })
}

fn load(Load { threads, busy, cpu, memory, network, lag, .. }: Load) -> Value {
    json!({"threads": threads, "busy": busy, "cpu": cpu, "memory": memory, "network": network, "lag": lag})
}

fn moved(Moved { time, what, reason, .. }: &Moved) -> Value {
    json!({"time": time.to_string(), "what": what, "reason": reason})
}

fn shard(ShardStatus { id, cluster, nodes, leaving, slots, busy, triggers, lag }: &ShardStatus) -> Value {
    json!({
        "id": id.to_string(),
        "cluster": cluster,
        "nodes": nodes,
        "leaving": leaving,
        "slots": [slots.first, slots.last],
        "busy": busy.map(|busy| (100.0 * busy).round() as u64),
        "triggers": triggers,
        "lag": lag,
    })
}

fn stream(StreamStatus { name, events, rejects, watermark }: &StreamStatus) -> Value {
    let watermark = watermark.filter(|&time| time != Time::START).map(|time| time.to_string());
    json!({"name": name, "events": events, "rejects": rejects, "watermark": watermark})
}

fn trigger(TriggerStatus { owner, shard, is_quarantined, report }: &TriggerStatus) -> Value {
    json!({
        "name": report.name,
        "owner": owner,
        "shard": shard.to_string(),
        "alerts": report.alerts,
        "rejects": report.rejects,
        "state_keys": report.state_keys,
        "state_rows": report.state_rows,
        "quarantined": is_quarantined,
        "held_by": report.held_by,
    })
}
