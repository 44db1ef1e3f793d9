//! PagerDuty: a sink that triggers and resolves through the Events API v2.

use async_trait::async_trait;
use futures::future::BoxFuture;
use serde_json::{Value, json};

use crate::connector::{Connector, Receiver, Sink, SinkKind};
use crate::failure::Result;
use crate::http::{self, Endpoint};
use crate::options::rule::{self, Rule, URL_ENV};
use crate::options::{Options, Rules};
use crate::sink::{self, Outgoing, Status};
use crate::tls;

pub const CONNECTOR: Connector = Connector {
    name: "pagerduty",
    sink: Some(SinkKind {
        rules: Rules::of(&[OWN, tls::RULES, sink::RULES, sink::CONCURRENT]),
        open,
        receiver: Receiver::Pager,
        concurrency: sink::CONCURRENCY,
        batch: 1,
        rate: None,
    }),
    source: None,
};

const OWN: &[Rule] = &[Rule::required("routing_key_env", rule::variable), Rule::optional("url", http::url), URL_ENV];
const EVENTS: &str = "https://events.pagerduty.com/v2/enqueue";
/// It answers a wrong key with 400, as it does a wrong event.
const ABOUT_ALL: &[&str] = &["routing key", "routing_key"];

struct PagerDuty {
    endpoint: Endpoint,
    routing_key: String,
}

fn open(options: &Options) -> BoxFuture<'_, Result<Box<dyn Sink>>> {
    Box::pin(async {
        let mut endpoint = Endpoint::at(options.secret("url")?.as_deref().unwrap_or(EVENTS), options)?;
        if endpoint.url.path() == "/" {
            endpoint.url = endpoint.below(&["v2", "enqueue"]);
        }
        Ok(Box::new(PagerDuty { endpoint, routing_key: options.secret("routing_key")?.unwrap_or_default() }) as _)
    })
}

#[async_trait]
impl Sink for PagerDuty {
    async fn deliver(&self, alerts: &[Outgoing]) -> Result<usize> {
        let (alert, routing_key) = (&alerts[0], &self.routing_key);
        let mut event =
            json!({"routing_key": routing_key, "event_action": "resolve", "dedup_key": alert.incident_id()});
        if alert.status == Status::Firing {
            (event["event_action"], event["payload"]) = ("trigger".into(), payload(alert));
        }
        self.endpoint.judge(self.endpoint.post(&event).await?, ABOUT_ALL).map(|_| 1)
    }
}

fn payload(alert: &Outgoing) -> Value {
    let severity = match alert.item.header.label("severity").unwrap_or_default().to_lowercase().as_str() {
        "critical" | "fatal" | "emergency" => "critical",
        "warning" | "warn" | "medium" => "warning",
        "info" | "informational" | "low" => "info",
        _ => "error",
    };
    let (row, labels) = (Value::from_iter(alert.details()), Value::from_iter(alert.labels()));
    let mut payload = json!({
        "summary": alert.summary(),
        "source": "epzilla",
        "severity": severity,
        "class": alert.trigger(),
        "custom_details": {"id": alert.id.to_string(), "row": row, "labels": labels},
    });
    if let Some(time) = alert.time {
        payload["timestamp"] = time.to_string().into();
    }
    payload
}
