//! Streams from brokers, and sinks to them.

#[cfg(feature = "kafka")]
mod kafka;
mod nats;

use crate::harness::{System, trades, wait_until};

/// The rules of `trades`, with these options on the stream and on the sink of `large`.
fn rules(source: &str, sink: &str) -> String {
    let rules = trades::RULES.replace("'1' SECOND);", &format!("'1' SECOND) WITH ({source});"));
    rules.replace("severity = 'low'", "severity = 'low', sink = 'out'") + &format!("CREATE SINK out WITH ({sink});")
}

fn events(system: &System) -> u64 {
    system.status()["streams"][0]["events"].as_u64().unwrap()
}

#[track_caller]
fn until_events(system: &System, count: u64) {
    wait_until("the events are read", || events(system) >= count);
    assert_eq!(events(system), count);
}

#[track_caller]
fn until_problem(system: &System, words: &str) {
    wait_until(words, || system.status()["problems"].to_string().contains(words));
}

fn large(alerts: &[String]) -> Vec<String> {
    alerts.iter().filter(|alert| alert.starts_with(r#"{"trigger":"large""#)).cloned().collect()
}
