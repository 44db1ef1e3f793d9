//! The whole system's figures for Prometheus, from one status. Any dispatcher gives the same series.

use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use epzilla_common::security::Grant;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use prometheus_client::registry::Registry;

use crate::Shared;
use crate::problem::Problem;
use crate::view::{Connector, Member, Status, Trigger};

/// Of triggers, and again of streams, sinks and sources.
const MOST_NAMED: usize = 500;

type Labels = Vec<(&'static str, String)>;
/// A name, what it means, its type, and its value for one thing.
type Metric<T> = (&'static str, &'static str, MetricType, fn(&T) -> Option<f64>);

#[derive(Debug, Default)]
struct Figures(Vec<Family>);

#[derive(Debug)]
struct Family {
    name: String,
    help: &'static str,
    kind: MetricType,
    samples: Vec<(Labels, f64)>,
}

/// Metrics of every member, shard, stream, trigger and sink, as OpenMetrics text.
#[utoipa::path(
    get,
    path = "/metrics",
    operation_id = "metrics",
    responses((status = 200, body = String, content_type = "application/openmetrics-text"), (status = "default", body = Problem)),
)]
pub async fn read(
    State(gateway): State<Shared>,
    Extension(grant): Extension<Arc<Grant>>,
) -> Result<impl IntoResponse, Problem> {
    let (mut registry, mut text) = (Registry::default(), String::new());
    registry.register_collector(Box::new(Figures::of(gateway.status(&grant).await?)));
    text::encode(&mut text, &registry).map_err(|cause| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, cause))?;
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}

fn count(value: u64) -> Option<f64> {
    Some(value as f64)
}

fn truth(value: bool) -> Option<f64> {
    Some(u8::from(value).into())
}

fn share(percent: u8) -> Option<f64> {
    Some(f64::from(percent) / 100.0)
}

#[rustfmt::skip]
const SYSTEM: &[Metric<Status>] = &[
    ("majority", "Whether a majority of the dispatchers answers", Gauge, |it| truth(it.majority)),
    ("problems", "How many problems the status lists", Gauge, |it| count(it.problems.len() as u64)),
    ("log_positions", "The end of the log", Counter, |it| count(it.position)),
    ("alerts_behind_seconds", "How long the oldest event has waited for its alerts", Gauge, |it| it.behind_seconds),
    ("producers_held_back", "Whether producers must wait", Gauge, |it| truth(it.producers_held_back)),
    ("checkpoint_position", "That of the latest checkpoint", Gauge, |it| count(it.checkpoint.as_ref().map_or(0, |it| it.position))),
    ("triggers", "How many there are", Gauge, |it| count(it.triggers.len() as u64)),
    ("triggers_omitted", "Those without series of their own", Gauge, |it| count(it.triggers.len().saturating_sub(MOST_NAMED) as u64)),
    ("triggers_quarantined", "Those that are quarantined", Gauge, |it| count(it.triggers.iter().filter(|it| it.quarantined).count() as u64)),
    ("triggers_suspended", "Those that wait for memory", Gauge, |it| count(it.triggers.iter().filter(|it| it.state == "suspended").count() as u64)),
    ("triggers_warming", "Those whose state is being built from the log", Gauge, |it| count(it.triggers.iter().filter(|it| it.state == "warming").count() as u64)),
    ("triggers_paused", "Those that have been paused", Gauge, |it| count(it.triggers.iter().filter(|it| it.state == "paused").count() as u64)),
    ("triggers_in_background", "Those that run apart from their shard", Gauge, |it| count(it.triggers.iter().filter(|it| it.state == "background").count() as u64)),
    ("alerts", "Of all present triggers", Gauge, |it| count(it.triggers.iter().map(|it| it.alerts).sum())),
    ("state_rows", "Of all triggers", Gauge, |it| count(it.triggers.iter().map(|it| it.state_rows).sum())),
];

#[rustfmt::skip]
const MEMBER: &[Metric<Member>] = &[
    ("up", "Whether it is live", Gauge, |it| truth(it.state != "down")),
    ("leader", "Whether it leads its group", Gauge, |it| truth(it.leader)),
    ("draining", "Whether it is being drained", Gauge, |it| truth(it.draining)),
    ("lag_positions", "How far it is behind the log", Gauge, |it| count(it.lag?)),
    ("restarts", "How often it has started again in quick succession", Gauge, |it| count(it.restarts.into())),
    ("clients", "Its clients", Gauge, |it| count(it.clients?.into())),
    ("busy_ratio", "The share of a node's threads that computes", Gauge, |it| share(it.load.as_ref()?.busy)),
    ("cpu_ratio", "A node's use of its threads' time", Gauge, |it| share(it.load.as_ref()?.cpu)),
    ("memory_ratio", "A node's use of the memory that it could have", Gauge, |it| share(it.load.as_ref()?.memory)),
    ("state_ratio", "A node's use of the memory that its shards' state may take", Gauge, |it| share(it.load.as_ref()?.state)),
    ("table_bytes", "About the memory that a node's tables take", Gauge, |it| count(it.load.as_ref()?.table_bytes)),
    ("network_ratio", "A node's use of its link", Gauge, |it| share(it.load.as_ref()?.network)),
];

#[rustfmt::skip]
const TRIGGER: &[Metric<Trigger>] = &[
    ("alerts", "Since this version was created", Counter, |it| count(it.alerts)),
    ("rejects", "The rows on which it has failed", Counter, |it| count(it.rejects)),
    ("state_keys", "The keys that it holds", Gauge, |it| count(it.state_keys)),
    ("state_rows", "The rows that it holds", Gauge, |it| count(it.state_rows)),
    ("state_bytes", "About the memory that its state takes", Gauge, |it| count(it.state_bytes)),
    ("busy_ratio", "About the share of a thread that it keeps busy", Gauge, |it| Some(it.busy as f64 / 100.0)),
    ("behind_seconds", "How long the oldest event has waited for it in the background", Gauge, |it| it.behind_seconds),
];

#[rustfmt::skip]
const CONNECTOR: &[Metric<Connector>] = &[
    ("up", "Whether it runs without an error", Gauge, |it| truth(it.state == "running")),
    ("messages", "The alerts that it has delivered, or the events that it has read", Counter, |it| count(it.count)),
    ("failures", "Its failed attempts in a row", Gauge, |it| count(it.failures)),
];

#[rustfmt::skip]
const SINK: &[Metric<Connector>] = &[
    ("waiting", "The alerts that it has read and not delivered yet", Gauge, |it| count(it.waiting)),
    ("silenced", "The alerts that silences have kept from it", Counter, |it| count(it.silenced)),
    ("refused", "The alerts that its receiver has refused, and that are set aside", Gauge, |it| count(it.refused)),
];

impl Figures {
    fn of(mut status: Status) -> Self {
        let mut all = Self::default();
        all.add("", [&status].into_iter(), |_| Vec::new(), SYSTEM);
        let member = |it: &Member| {
            vec![
                ("member", it.id.clone()),
                ("role", it.role.into()),
                ("cluster", it.cluster.clone().unwrap_or_default()),
            ]
        };
        all.add("member_", status.members.iter(), member, MEMBER);
        all.add(
            "cluster_",
            status.clusters.iter(),
            |it| vec![("cluster", it.name.clone())],
            &[("load_index", "From 0 to 9", Gauge, |it| count(it.load_index?.into()))],
        );
        all.add(
            "shard_",
            status.shards.iter(),
            |it| vec![("shard", it.id.clone())],
            &[
                ("up", "Whether some node runs it", Gauge, |it| truth(it.lag.is_some())),
                ("lag_positions", "How far its first replica is behind the log", Gauge, |it| count(it.lag?)),
                ("behind_seconds", "The same, as a time", Gauge, |it| it.behind_seconds),
                ("missing_replicas", "How many more it should have", Gauge, |it| count(it.missing_replicas as u64)),
                ("busy_ratio", "The share of a thread that it keeps busy", Gauge, |it| Some(it.busy? as f64 / 100.0)),
            ],
        );
        status.streams.sort_by_key(|it| Reverse(it.events + it.rejects));
        all.add(
            "stream_",
            status.streams.iter().take(MOST_NAMED),
            |it| vec![("stream", it.name.clone())],
            &[
                ("events", "Those that were decoded", Counter, |it| count(it.events)),
                ("rejects", "Malformed, late and future ones", Counter, |it| count(it.rejects)),
            ],
        );
        status
            .triggers
            .sort_by_key(|it| Reverse((it.behind_seconds.is_some(), it.busy, it.alerts + it.rejects, it.state_rows)));
        let trigger = |it: &Trigger| vec![("trigger", it.name.clone()), ("owner", it.owner.clone())];
        all.add("trigger_", status.triggers.iter().take(MOST_NAMED), trigger, TRIGGER);
        let kinds =
            [("sink_", status.sinks, [CONNECTOR, SINK].concat()), ("source_", status.sources, CONNECTOR.into())];
        for (prefix, mut connectors, metrics) in kinds {
            connectors.sort_by_key(|it| Reverse((it.failures, it.refused)));
            all.add(prefix, connectors.iter().take(MOST_NAMED), |it| vec![("name", it.name.clone())], &metrics);
        }
        all
    }

    fn add<'a, T: 'a>(
        &mut self,
        prefix: &str,
        things: impl Iterator<Item = &'a T> + Clone,
        labels: fn(&T) -> Labels,
        metrics: &[Metric<T>],
    ) {
        for &(name, help, kind, value) in metrics {
            let samples = things.clone().filter_map(|thing| Some((labels(thing), value(thing)?))).collect();
            self.0.push(Family { name: format!("epzilla_{prefix}{name}"), help, kind, samples });
        }
    }
}

impl Collector for Figures {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for Family { name, help, kind, samples } in &self.0 {
            let mut family = encoder.encode_descriptor(name, help, None, *kind)?;
            for (labels, value) in samples {
                let write = |sample: &mut MetricEncoder| match kind {
                    Counter => sample.encode_counter::<NoLabelSet, _, u64>(&(*value as u64), None),
                    _ => sample.encode_gauge(value),
                };
                if labels.is_empty() { write(&mut family) } else { write(&mut family.encode_family(labels)?) }?;
            }
        }
        Ok(())
    }
}
