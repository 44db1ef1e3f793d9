//! Fifty nodes and one trigger, which starts on one of them.

use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use epzilla_client::{Apply, Error};
use epzilla_common::Role;
use serde_json::json;
use tokio::time::{interval, sleep};

use crate::clients;
use crate::site::{self, JUDGE, Member, Site};

/// At full rate, each comes once a second.
const KEYS: u64 = 2_000;
const SHOPS: u64 = 1_999;
const STREAM: &str = "CREATE STREAM a (ts TIMESTAMP, k BIGINT, shop BIGINT, WATERMARK FOR ts AS ts);";

/// With a cost of a unit of effort which, at full rate, keeps the mean node about 60% busy.
struct Trigger {
    sql: &'static str,
    micros_a_unit: u64,
    /// What a node may send and receive in a second without events. Across a cut, each step of the clock is passed on.
    idle_bytes: f64,
}

const ONE_KEY: Trigger = Trigger {
    sql: "CREATE TRIGGER often AS SELECT k, count(*) OVER (PARTITION BY k ORDER BY ts) AS c FROM a QUALIFY c = 5;",
    micros_a_unit: 3_000,
    idle_bytes: 64_000.0,
};
const TWO_KEYS: Trigger = Trigger {
    sql: "CREATE TRIGGER often AS SELECT k, count(*) OVER (PARTITION BY k ORDER BY ts) AS c,
          count(*) OVER (PARTITION BY shop ORDER BY ts) AS d FROM a QUALIFY c = 5 AND d > c;",
    micros_a_unit: 1_150,
    idle_bytes: 256_000.0,
};

fn furnish(site: &mut Site) {
    [Role::NameServer, Role::Dispatcher, Role::Accumulator].into_iter().for_each(|role| site.add(role, None));
    ["a", "b", "c", "d", "e"].repeat(10).into_iter().for_each(|cluster| site.add(Role::Node, Some(cluster)));
    site.settings.threads = 1;
}

/// Each node's increase of `counter` during `work`.
async fn rise(site: &Site, counter: fn(&Member) -> u64, work: impl Future) -> Vec<f64> {
    let before: Vec<_> = site.of(Role::Node).map(counter).collect();
    work.await;
    site.of(Role::Node).zip(before).map(|(node, before)| (counter(node) - before) as f64).collect()
}

async fn play(site: Rc<Site>, trigger: Trigger) -> Result<(), Error> {
    site.set_cost(trigger.micros_a_unit);
    let client = clients::connect(&site, JUDGE).await;
    client.apply(Apply::new().sql("rules.sql", [STREAM, trigger.sql].concat())).await?;
    let (mut producer, mut pace, mut n) = (client.producer(), interval(Duration::from_millis(250)), 0);
    let mut send_for_a_second = async |rate: u64| {
        for _ in 0..4 {
            pace.tick().await;
            for _ in 0..rate / 4 {
                n += 1;
                producer
                    .send("a", &json!({"ts": 1_767_225_600_000 + n / 2, "k": n % KEYS, "shop": n % SHOPS}))
                    .await
                    .unwrap();
            }
        }
    };
    for second in 0..50 {
        send_for_a_second(KEYS.min((40.0 * 1.15_f64.powi(second)) as u64)).await;
    }
    let steady = async {
        for _ in 0..5 {
            send_for_a_second(KEYS).await;
        }
    };
    let loads = rise(&site, |node| node.machine.effort.load(Relaxed), steady).await;
    let most = |values: &[f64]| values.iter().copied().fold(0.0, f64::max);
    let unevenness = most(&loads) / (loads.iter().sum::<f64>() / loads.len() as f64);

    sleep(Duration::from_secs(2)).await;
    let traffic = |node: &Member| node.machine.lines.lock().unwrap().traffic as u64;
    let bytes_a_second = most(&rise(&site, traffic, sleep(Duration::from_secs(4))).await) / 4.0;
    let busy = loads.iter().sum::<f64>() / loads.len() as f64 * trigger.micros_a_unit as f64 / 5e4;
    eprintln!(
        "the busiest node has {unevenness:.2} times the mean of {busy:.0}%; idle traffic is {bytes_a_second:.0} bytes a second"
    );
    assert!(unevenness <= 1.25, "{loads:?}");
    assert!(bytes_a_second < trigger.idle_bytes);
    Ok(())
}

fn share(trigger: Trigger) {
    let story = async |site| play(site, trigger).await.map_err(|error| error.to_string());
    site::run(1, furnish, story).map(drop).unwrap();
}

#[test]
#[ignore = "takes minutes"]
fn fifty_nodes_share_one_trigger_evenly_and_talk_little() {
    share(ONE_KEY);
}

#[test]
#[ignore = "takes minutes"]
fn fifty_nodes_share_one_with_two_keys() {
    share(TWO_KEYS);
}
