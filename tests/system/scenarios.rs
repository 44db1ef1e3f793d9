//! Every scenario and cookbook recipe, each on a fresh system, so that its ids are those of `run`.

use std::path::Path;

use epzilla::cases::{Act, Case, cases};
use epzilla_client::internal::ask;
use epzilla_client::{Apply, Client};
use epzilla_common::ProducerId;
use epzilla_definitions::bare_schema;
use epzilla_protocol::ingest::{Advance, Describe, Payload, Submit, Submitted};

use crate::harness::System;

async fn play(case: Case) {
    let system = System::up("--clusters 2");
    let client = Client::connect(system.config()).await.unwrap();
    let rules = case.rules.into_iter().fold(Apply::new(), |apply, source| apply.sql(source.name, source.text));
    client.apply(rules).await.unwrap_or_else(|error| panic!("{}: {error}", case.title));
    let mut sequence = 0;
    for act in case.acts {
        match act {
            Act::Change { sql } => _ = client.apply(Apply::new().sql("change", sql)).await.unwrap(),
            Act::Advance { stream, watermark } => {
                ask(&client, &Advance { stream: Some(stream), watermark, force: true }).await.unwrap();
            }
            Act::Send { name, batch } => {
                let input = ask(&client, &Describe { name: name.clone() }).await.unwrap();
                let payload = Payload::decoded(&input, &bare_schema(&input), &batch, Vec::new());
                let submit = Submit { producer: ProducerId(1), sequence, ..Submit::new(name, "", payload) };
                assert!(matches!(ask(&client, &submit).await.unwrap(), Submitted::Taken { .. }), "{}", case.title);
                sequence += 1;
            }
        }
    }
    assert_eq!(system.alerts(), case.alerts, "{}", case.title);
}

async fn play_all(path: &str) {
    let mut cases = cases(&Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap();
    cases.retain(|case| !case.acts.is_empty());
    assert!(cases.iter().any(|case| !case.alerts.is_empty()));
    for case in cases {
        play(case).await;
    }
}

#[tokio::test]
async fn the_scenarios_give_the_same_alerts_and_ids_live() {
    play_all("scenarios").await;
}

#[tokio::test]
async fn the_cookbook_gives_the_same_alerts_and_ids_live() {
    play_all("../docs/cookbook.md").await;
}
