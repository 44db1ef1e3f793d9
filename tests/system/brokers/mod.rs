//! Streams from brokers, and sinks to them.

#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "kafka")]
mod kafka_login;
mod mqtt;
mod nats;

use crate::harness::trades;

/// The rules of `trades`, with these options on the stream and on the sink of `large`.
fn rules(source: &str, sink: &str) -> String {
    let rules = trades::RULES.replace("'1' SECOND);", &format!("'1' SECOND) WITH ({source});"));
    rules.replace("severity = 'low'", "severity = 'low', sink = 'out'") + &format!("CREATE SINK out WITH ({sink});")
}

fn large(alerts: &[String]) -> Vec<String> {
    alerts.iter().filter(|alert| alert.starts_with(r#"{"trigger":"large""#)).cloned().collect()
}
