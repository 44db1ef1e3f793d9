//! Prometheus's Alertmanager: a sink that posts alerts to its API v2.
//!
//! Alertmanager knows an alert by all its labels, and ends one that is posted again with an `endsAt` in the past. A
//! resolving alert does not know the labels of the one that has fired. So every alert gets the label `incident`, and to
//! close one, the sink asks for the alerts that have it.

use std::time::Duration;

use async_trait::async_trait;
use epzilla_common::host::Host;
use futures::future::BoxFuture;
use reqwest::Method;
use serde_json::{Map, Value, json};

use crate::connector::{Connector, Receiver, Sink, SinkKind};
use crate::failure::{Failure, Result};
use crate::http::{self, Endpoint};
use crate::options::rule::{self, LOGIN, Rule, TOKEN};
use crate::options::{Options, Rules};
use crate::sink::{self, Outgoing, Status};
use crate::tls;

pub const CONNECTOR: Connector = Connector {
    name: "alertmanager",
    sink: Some(SinkKind {
        rules: Rules::of(&[http::URL, OWN, LOGIN, tls::RULES, sink::RULES, sink::CONCURRENT]),
        open,
        receiver: Receiver::Pager,
        concurrency: sink::CONCURRENCY,
        batch: 1,
        rate: None,
    }),
    source: None,
};

const OWN: &[Rule] = &[Rule::optional("resolve_after", |text| rule::duration(text).map(drop)), TOKEN];
/// Nobody can close an alert there by hand, so one with a key must end some time, also if nothing resolves it.
const RESOLVE_AFTER: Duration = Duration::from_hours(7 * 24);

struct Alertmanager {
    endpoint: Endpoint,
    resolve_after: Option<Duration>,
    host: Host,
}

fn open(options: &Options) -> BoxFuture<'_, Result<Box<dyn Sink>>> {
    Box::pin(async {
        let mut endpoint = Endpoint::new(options)?;
        if !endpoint.url.path().ends_with("/api/v2/alerts") {
            endpoint.url = endpoint.below(&["api", "v2", "alerts"]);
        }
        Ok(Box::new(Alertmanager { endpoint, resolve_after: options.duration("resolve_after"), host: Host::os() }) as _)
    })
}

#[async_trait]
impl Sink for Alertmanager {
    async fn deliver(&self, alerts: &[Outgoing]) -> Result<usize> {
        let alert = &alerts[0];
        let posted = if alert.status == Status::Firing { vec![self.firing(alert)] } else { self.ended(alert).await? };
        if !posted.is_empty() {
            self.endpoint.judge(self.endpoint.post(&posted.into()).await?, &[])?;
        }
        Ok(1)
    }
}

impl Alertmanager {
    /// It starts now and not at its event's time, which may be so long ago that it would be over at once.
    fn firing(&self, alert: &Outgoing) -> Value {
        let details = alert.details();
        let key =
            details.iter().filter(|(name, _)| alert.key_columns().any(|column| column.eq_ignore_ascii_case(name)));
        let mut labels = fields(key.map(|(name, value)| (&**name, &**value)).chain(alert.labels()));
        labels.extend(fields([("alertname", alert.trigger()), ("incident", &alert.incident_id())]));
        let mut annotations = fields([("summary", &*alert.summary()), ("alert_id", &alert.id.to_string())]);
        annotations.extend(alert.time.map(|time| ("event_time".into(), time.to_string().into())));
        annotations.extend(fields(details.iter().map(|(name, value)| (&**name, &**value))));
        let mut posted = json!({"labels": labels, "annotations": annotations});
        if let Some(length) = self.resolve_after.or(alert.incident.map(|_| RESOLVE_AFTER)) {
            let now = self.host.now();
            let end = now.plus(length.as_micros().try_into().unwrap_or(i64::MAX)).min(epzilla_model::Time::LATEST);
            (posted["startsAt"], posted["endsAt"]) = (now.to_string().into(), end.to_string().into());
        }
        posted
    }

    async fn ended(&self, alert: &Outgoing) -> Result<Vec<Value>> {
        let mut url = self.endpoint.url.clone();
        url.query_pairs_mut().append_pair("filter", &format!("incident=\"{}\"", alert.incident_id()));
        let body = self.endpoint.judge(http::send(self.endpoint.request(Method::GET, url)).await?, &[]);
        let open: Vec<Value> = serde_json::from_slice(&body.map_err(|it| Failure { is_refusal: false, ..it })?)
            .map_err(|cause| format!("the endpoint gives no list of alerts: {cause}"))?;
        let now = self.host.now();
        let end = |open: &Value| {
            // Its clock may be ahead, and it refuses an alert that ends before it starts.
            let start = open["startsAt"].as_str().and_then(|text| epzilla_model::words::moment(text, now).ok());
            let start = start.map_or(now, |start| start.min(now)).to_string();
            json!({"labels": open["labels"], "annotations": open["annotations"], "startsAt": start, "endsAt": now.to_string()})
        };
        Ok(open.iter().map(end).collect())
    }
}

/// With names that match `[a-zA-Z_][a-zA-Z0-9_]*`.
fn fields<'a>(all: impl IntoIterator<Item = (&'a str, &'a str)>) -> Map<String, Value> {
    let field = |(name, value): (&str, &str)| {
        let start = if name.starts_with(|first: char| !first.is_ascii_digit()) { "" } else { "_" };
        (format!("{start}{}", name.replace(|it: char| !it.is_ascii_alphanumeric(), "_")), value.into())
    };
    all.into_iter().map(field).collect()
}
