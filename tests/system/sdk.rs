//! The SDK against real processes.

use std::collections::BTreeSet;
use std::time::Duration;

use epzilla_client::{Apply, Client, Reason, Subscribe, internal};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::harness::web::{Ask, Web};
use crate::harness::{Process, Signal, System};

const RULES: &str = "CREATE STREAM e (n BIGINT NOT NULL, text VARCHAR); CREATE TRIGGER echo AS SELECT n, text FROM e;";

#[derive(Serialize, Deserialize)]
struct Event {
    n: u64,
    text: String,
}

fn event(n: u64) -> Event {
    Event { n, text: format!("{n:0100}") }
}

async fn connect(system: &System) -> Client {
    Client::connect(system.config()).await.unwrap()
}

async fn with_rules(system: &System) -> Client {
    let client = connect(system).await;
    client.apply(Apply::new().sql("rules", RULES)).await.unwrap();
    client
}

async fn assert_echoes(client: &Client, count: u64) {
    let mut alerts = client.alerts(Subscribe::from_start()).await.unwrap();
    alerts.stop_at_now().await.unwrap();
    for n in 0..count {
        assert_eq!(alerts.next().await.unwrap().unwrap().row::<Event>().unwrap().n, n);
    }
    assert!(alerts.next().await.unwrap().is_none());
}

#[tokio::test(flavor = "multi_thread")]
async fn clients_spread_evenly_over_dispatchers() {
    let system = System::up("--ha");
    system.apply(RULES);
    let mut producers = Vec::new();
    for n in 0..30 {
        let mut producer = connect(&system).await.producer();
        producer.send("e", &event(n)).await.unwrap();
        producer.flush().await.unwrap();
        producers.push(producer);
    }
    let counts = loop {
        for producer in &mut producers {
            producer.send("e", &event(0)).await.unwrap();
            producer.flush().await.unwrap();
        }
        let dispatchers = system.members().into_iter().filter(|member| member["role"] == "dispatcher");
        let counts: Vec<_> = dispatchers.map(|member| member["clients"].as_u64().unwrap()).collect();
        if counts.iter().sum::<u64>() >= 30 {
            break counts;
        }
    };
    assert!(counts.iter().all(|count| (8..=12).contains(count)), "{counts:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_producer_and_a_subscriber_fail_over_without_a_gap_or_a_repeat() {
    let system = System::up("--ha");
    let client = with_rules(&system).await;
    let mut alerts = client.alerts(Subscribe::from_start()).await.unwrap();
    let reading = tokio::spawn(async move {
        for n in 0..40_000 {
            assert_eq!(alerts.next().await.unwrap().unwrap().row::<Event>().unwrap().n, n);
        }
    });
    let mut victims =
        ["nameserver-1", "dispatcher-1", "accumulator-1", "dispatcher-2", "accumulator-2", "dispatcher-3"].into_iter();
    let mut producer = client.producer();
    for n in 0..40_000 {
        producer.send("e", &event(n)).await.unwrap();
        if n % 5_000 == 4_999
            && let Some(victim) = victims.next()
        {
            system.wait_until_healthy();
            system.signal(victim, Signal::KILL);
        }
    }
    assert_eq!(producer.flush().await.unwrap().accepted(), 40_000);
    reading.await.unwrap();
    assert_echoes(&client, 40_000).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_event_is_reported_to_its_producer() {
    let system = System::up("");
    let client = with_rules(&system).await;
    let mut producer = client.producer();
    producer.send("e", &event(0)).await.unwrap();
    let bad = producer.send("e", &serde_json::json!({"n": "many"})).await.unwrap();
    producer.send("e", &event(1)).await.unwrap();
    let receipt = producer.flush().await.unwrap();
    let rejects: Vec<_> = receipt.rejects().iter().map(|reject| (reject.number(), reject.reason())).collect();
    assert_eq!((receipt.accepted(), rejects), (2, vec![(bad, Reason::Malformed)]));
    assert_echoes(&client, 2).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_producer_waits_while_the_node_is_frozen_and_loses_nothing() {
    let system = System::with_settings("[log]\nbacklog_size = '1 MiB'\n").started("");
    let client = with_rules(&system).await;
    let node = system.signal("node-1", Signal::STOP);
    let mut producer = client.producer();
    let sending = tokio::spawn(async move {
        for n in 0..200_000 {
            producer.send("e", &event(n)).await.unwrap();
        }
        producer.flush().await.unwrap();
    });
    while internal::pushback(&client).is_none() {
        assert!(!sending.is_finished(), "20 MB went into a backlog of 1 MiB");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    crate::harness::signal(node, Signal::CONT);
    sending.await.unwrap();
    assert_echoes(&client, 200_000).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_subscriber_that_reads_nothing_holds_up_nobody() {
    let system = System::with_settings("[log]\nbacklog_size = '1 MiB'\n").started("");
    let client = with_rules(&system).await;
    let mut stuck = Process::start(&mut system.client("tail"));
    let mut producer = client.producer();
    for n in 0..50_000 {
        producer.send("e", &event(n)).await.unwrap();
    }
    producer.flush().await.unwrap();
    assert_echoes(&client, 50_000).await;
    (0..50_000).for_each(|n| assert!(stuck.line().contains(&format!("\"n\":{n},"))));
    stuck.stop(Signal::KILL);
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_are_deleted_by_key_in_order_from_the_sdk_over_http_and_from_a_file() {
    let mut system = System::up("");
    system.apply(
        "CREATE TABLE t (note TEXT NOT NULL, a INT, b TEXT, PRIMARY KEY (b, a)); CREATE STREAM e (b TEXT);
         CREATE TRIGGER found AS SELECT a FROM e JOIN t USING (b)",
    );
    let (mut producer, row) = (connect(&system).await.producer(), |a: i32| json!({"a": a, "b": "x", "note": "n"}));
    for a in 1..=6 {
        producer.send("t", &row(a)).await.unwrap();
    }
    for key in [json!({"a": 1, "b": "x"}), row(2), row(2), row(9), json!({"a": 3})] {
        producer.delete("t", &key).await.unwrap();
    }
    producer.send("t", &row(2)).await.unwrap();
    let receipt = producer.flush().await.unwrap();
    assert_eq!((receipt.accepted(), receipt.rejects()[0].number()), (11, 11));
    tokio::task::block_in_place(|| {
        let web = Web::of(&system);
        assert_eq!(web.post("/v1/streams/t/events?delete", r#"[{"a": 4, "b": "x"}]"#).expect(200)["accepted"], 1);
        web.post("/v1/streams/e/events?delete", "b\nx").refused(400, "no table with a PRIMARY KEY");
    });
    system.write("keys.csv", "a,b\n5,x\n");
    system.ok("send t keys.csv --delete");
    system.kill_everything();
    system.start("");
    system.send("e", "b\nx\n");
    let sorted = |column: String| Vec::from_iter(BTreeSet::from_iter(column.split(' '))).join(" ");
    assert_eq!(sorted(system.column("found", "a")), "2 3 6");
    assert_eq!(sorted(system.query("SELECT a FROM e JOIN t USING (b)", "").column("a")), "2 3 6");
}
