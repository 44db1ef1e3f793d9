//! A running system gives what `epzilla run` gives.

use std::path::Path;

use epzilla_common::host::Host;
use epzilla_common::rpc::{Caller, Identity};
use epzilla_config::Settings;
use epzilla_model::Position;
use epzilla_protocol::alerts::{ReadAlerts, Start};

use crate::harness::{System, assert_same_lines, trades};
use crate::sandbox::json_lines;

/// The alert log of one accumulator, up to the system's present position.
async fn log_of(system: &System, accumulator: &str) -> Vec<(u64, String)> {
    let member = system.members().into_iter().find(|member| member["id"] == accumulator).unwrap();
    let address = member["address"].as_str().unwrap().parse().unwrap();
    let end = Position(system.status()["position"].as_u64().unwrap());
    let caller = Caller::new(Host::os(), Identity::new(&Settings::load(&system.config()).unwrap().name));
    let mut request = ReadAlerts { enough: Some(end), ..ReadAlerts::default() };
    let mut log = Vec::new();
    loop {
        let page = caller.call(address, &request).await.unwrap();
        log.extend(page.items.iter().map(|(count, item)| (*count, item.json().unwrap())));
        if page.frontier >= end {
            return log;
        }
        request.from = Start::After(page.next);
    }
}

#[tokio::test]
async fn every_accumulator_holds_the_alerts_of_run_in_their_order() {
    let system = System::up("--ha");
    system.apply(trades::RULES);
    // Load may split the shards, so they are looked at before any event.
    assert!(system.alerts().is_empty());
    let status = system.status();
    let shards = status["shards"].as_array().unwrap();
    assert_eq!(shards.iter().map(|shard| shard["nodes"].as_array().unwrap().len()).collect::<Vec<_>>(), [2, 2]);
    assert_ne!(shards[0]["cluster"], shards[1]["cluster"]);

    system.send("trades", &trades::events(0..20_000));
    let expected = system.alerts_of_run(trades::RULES, 20_000);
    assert_same_lines(&system.alerts(), &expected);

    let first = log_of(&system, "accumulator-1").await;
    assert_eq!(first.len(), expected.len());
    assert!(first == log_of(&system, "accumulator-2").await);
}

#[test]
fn the_traffic_example_gives_the_same_once_its_watermark_is_advanced() {
    let system = System::up("");
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/traffic");
    for file in ["rules.sql", "cameras.csv", "sightings.csv"] {
        std::fs::copy(example.join(file), system.path(file)).unwrap();
    }
    for words in ["apply rules.sql", "send cameras cameras.csv", "send sightings sightings.csv"] {
        system.ok(words);
    }
    system.attempt("advance 2999-01-01 --all").expect(2, &["--force"]);
    system.ok("advance 2999-01-01 --all --force");
    let run = system.run("run rules.sql -i cameras=cameras.csv -i sightings=sightings.csv").expect(0, &[]);
    assert!(!run.stdout.is_empty());
    assert_eq!(system.alerts(), run.stdout.lines().collect::<Vec<_>>());
}

#[test]
fn a_cursor_resumes_after_its_alert_also_with_a_filter() {
    let system = System::up("");
    system.apply(trades::RULES);
    system.send("trades", &trades::events(0..2_000));
    let all = json_lines(&system.ok("tail --from start --no-follow").stdout);
    let (cursor, rest) = (all[100]["cursor"].as_str().unwrap(), &all[101..]);
    assert_eq!(json_lines(&system.ok(&format!("tail --from {cursor} --no-follow")).stdout), rest);
    let large: Vec<_> = rest.iter().filter(|alert| alert["trigger"] == "large").cloned().collect();
    assert_eq!(json_lines(&system.ok(&format!("tail --from {cursor} --no-follow --trigger large")).stdout), large);
    system.attempt("tail --from 0000000000000001-5 --no-follow").expect(2, &["system"]);
}
