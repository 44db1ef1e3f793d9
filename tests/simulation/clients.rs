//! What users do all the while, through the SDK: send events, change triggers and follow the alerts.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use epzilla_client::{Apply, Client, Error, ErrorKind, Options, Subscribe, internal};
use epzilla_common::host::Clock;
use serde_json::json;
use tokio::time::sleep;

use crate::machine::Machine;
use crate::site::{CLIENTS, Site};

pub const STREAMS: [&str; 2] = ["a", "b"];
/// The client never gives up, so that each apply ends with a known outcome.
const PATIENCE: Duration = Duration::from_secs(3_600);

/// What the clients have been told.
#[derive(Default)]
pub struct Record {
    /// For each stream. Its events have the numbers from 0 on.
    pub acknowledged: [Cell<i64>; 2],
    pub alerts: RefCell<Vec<String>>,
    pub must_stop: Cell<bool>,
    pub have_stopped: Cell<bool>,
}

pub async fn connect(site: &Site, host: &str) -> Client {
    loop {
        let (settings, options) = (site.settings_at(turmoil::lookup(host)), Options::default().patience(PATIENCE));
        if let Ok(client) = internal::connect(site.host(Arc::default()), settings, options).await {
            return client;
        }
    }
}

pub async fn run(site: Rc<Site>, record: Rc<Record>) -> turmoil::Result {
    let client = connect(&site, CLIENTS).await;
    let mut inputs = inputs(&site);
    client.apply(rules(&site, &inputs)).await?;
    let writers = async {
        let [first, second] = [0, 1].map(|stream| produce(&site, &client, &record, stream));
        tokio::try_join!(biased; first, second, change(&site, &client, &record, &mut inputs))?;
        record.have_stopped.set(true);
        Ok(())
    };
    tokio::try_join!(biased; writers, subscribe(&client, &record))?;
    Ok(())
}

async fn produce(site: &Site, client: &Client, record: &Record, stream: usize) -> Result<(), Error> {
    let (mut producer, mut n) = (client.producer(), 0);
    while !record.must_stop.get() {
        // Several batches are then under way at once.
        for _ in 0..site.pick(&[1, 1, 3]) {
            for _ in 0..=site.below(6) {
                let ts = Machine::default().now().0 / 1_000
                    - site.below(if site.below(25) == 0 { 8_000 } else { 1_200 }) as i64;
                producer.send(STREAMS[stream], &json!({"ts": ts, "k": site.below(5), "n": n})).await?;
                n += 1;
            }
            sleep(Duration::from_millis(site.below(20))).await;
        }
        producer.flush().await?;
        record.acknowledged[stream].set(n);
        // Now and then it is silent.
        sleep(Duration::from_millis(site.below(if site.below(15) == 0 { 5_000 } else { 900 }))).await;
    }
    Ok(())
}

async fn change(site: &Site, client: &Client, record: &Record, inputs: &mut String) -> Result<(), Error> {
    while !record.must_stop.get() {
        sleep(Duration::from_millis(site.below(if site.is_elastic { 8_000 } else { 2_500 }))).await;
        if site.below(6) == 0 {
            *inputs = inputs.replace("a (", &format!("a (x{} INT, ", inputs.len()));
        }
        if site.below(12) == 0 {
            backfill(site, client).await?;
        }
        match client.apply(rules(site, inputs)).await {
            Err(error) if error.kind() == ErrorKind::Invalid && error.to_string().contains("quarantined") => {}
            outcome => _ = outcome?,
        }
    }
    Ok(())
}

async fn backfill(site: &Site, client: &Client) -> Result<(), Error> {
    let (mut producer, stream) = (client.backfill(), site.pick(&STREAMS));
    for _ in 0..=site.below(6) {
        let ts = Machine::default().now().0 / 1_000 - site.below(9_000) as i64;
        producer.send(stream, &json!({"ts": ts, "k": site.below(5), "n": 1_000 + site.below(100)})).await?;
    }
    producer.flush().await.map(drop)
}

async fn subscribe(client: &Client, record: &Record) -> Result<(), Error> {
    let mut alerts = client.alerts(Subscribe::from_start()).await?;
    while let Some(alert) = alerts.next().await? {
        record.alerts.borrow_mut().push(alert.json().into());
    }
    Ok(())
}

fn inputs(site: &Site) -> String {
    let late = site.pick(&["late = 'evaluate'", "late = 'evaluate'", "late = 'reject'"]);
    let stream = |name| {
        let options =
            format!("WITH ({late}{})", site.pick(&["", "", ", idle_timeout = '3s'", ", idle_timeout = 'never'"]));
        format!(
            "CREATE STREAM {name} (ts TIMESTAMP, k INT, n BIGINT, WATERMARK FOR ts AS ts - INTERVAL '1' SECOND) {options};"
        )
    };
    STREAMS.map(stream).concat() + "CREATE TABLE t (k INT PRIMARY KEY, v BIGINT);"
}

/// All that there is to be. The later triggers read earlier ones, and so join their sets.
fn rules(site: &Site, inputs: &str) -> Apply {
    let total = |name: &str, stream: &str| {
        let function = site.pick(&["sum", "sum", "sum", "sum", "max"]);
        format!(
            "CREATE TRIGGER {name} AS SELECT ts, k, {function}(n) OVER (PARTITION BY k ORDER BY ts) AS n FROM {stream};"
        )
    };
    let optional = [
        "CREATE TRIGGER known AS SELECT n, v FROM b JOIN t USING (k);".into(),
        format!("INSERT INTO t VALUES ({}, {});", site.below(5), site.below(100)),
        format!(
            "CREATE TRIGGER counted {} AS SELECT k, count(*) AS c FROM TUMBLE(b, ts, INTERVAL '2' SECOND)
             GROUP BY k, window_start, window_end HAVING count(*) > {} {};",
            site.pick(&["", "", "", "", "WITH (enabled = 'false')", "WITH (history = 'none')"]),
            site.below(2),
            site.pick(&["", "", "SUPPRESS BY k FOR INTERVAL '3' SECOND"]),
        ),
        "CREATE TRIGGER rise AS SELECT * FROM a MATCH_RECOGNIZE (PARTITION BY k ORDER BY ts
         MEASURES FIRST(x.n) AS n PATTERN (x+ y) DEFINE x AS n % 3 > 0, y AS n % 3 = 0);"
            .into(),
        "CREATE TRIGGER alone AS SELECT x.n FROM total_a x WHERE NOT EXISTS (SELECT 1 FROM total_b y
         WHERE y.k = x.k AND y.ts BETWEEN x.ts AND x.ts + INTERVAL '1' SECOND);"
            .into(),
        "CREATE TRIGGER failing AS SELECT 6 / k AS v FROM a;".into(),
    ];
    let mut text =
        [inputs, "CREATE TRIGGER each AS SELECT n FROM a;", &total("total_a", "a"), &total("total_b", "b")].concat();
    // Many other sets would be parted before any is cut.
    text.extend(optional.into_iter().filter(|_: &String| site.below(3) > u64::from(site.has_stages)));
    // It has no key, so its shard can be split only between sets.
    if site.is_elastic && site.below(3) == 0 {
        text += "CREATE TRIGGER overall AS SELECT n FROM b QUALIFY sum(n) OVER (ORDER BY ts) % 7 = 0;";
    }
    if site.is_burdened {
        text += &burdens(site);
    }
    if site.has_stages {
        text += &stages(site);
    }
    // Each shard of a split set quarantines by itself, and one engine has no twin of that.
    if site.below(12) == 0 && !site.may_split() {
        text += "CREATE TRIGGER frail AS SELECT n FROM b WHERE fault_panic(k = 4);";
    }
    Apply::new().sql("rules.sql", text).prune(true).allow_state_loss(true)
}

/// Triggers whose rows change their key, also before and after a step that is too slow.
fn stages(site: &Site) -> String {
    let frame = site.pick(&["", "", "RANGE INTERVAL '2' SECOND PRECEDING"]);
    let always = format!(
        "CREATE VIEW rekeyed AS SELECT ts, k, n, sum(n) OVER (PARTITION BY n % 7 ORDER BY ts {frame}) AS s FROM total_a;
         CREATE TRIGGER two AS SELECT n, s FROM rekeyed WHERE s % 3 <> {};",
        site.pick(&[0, 0, 0, 1])
    );
    let mut optional = vec![
        "CREATE TRIGGER three AS SELECT x.n FROM rekeyed x WHERE NOT EXISTS (SELECT 1 FROM b
         WHERE b.k = x.k AND b.ts BETWEEN x.ts AND x.ts + INTERVAL '1' SECOND);",
        "CREATE TRIGGER above AS SELECT count(*) AS c, max(n) AS m FROM TUMBLE(total_b, ts, INTERVAL '1' SECOND) GROUP BY window_end;",
    ];
    if site.is_burdened {
        optional.extend([
            "CREATE TRIGGER slow_before AS SELECT n, count(*) OVER (PARTITION BY n % 3 ORDER BY ts) AS c FROM slow;",
            "CREATE TRIGGER slow_after AS SELECT s, w FROM (SELECT * FROM rekeyed WHERE s % 60 < 15) JOIN words ON (s + w) % 199 = 0;",
        ]);
    }
    let copies = Vec::from_iter((0..if site.has_hot_key { 60 } else { 3 }).map(|c| c.to_string())).join(", ");
    let total = format!(
        "CREATE TRIGGER all_keys AS WITH copies AS (SELECT ts, n + c AS n FROM b, UNNEST(ARRAY[{copies}]) AS u(c))
         SELECT sum(n) AS n FROM HOP(copies, ts, INTERVAL '1' SECOND, INTERVAL '2' SECOND) GROUP BY window_end;"
    );
    optional.into_iter().filter(|_| site.below(4) > 0).fold(always + &total, |text, more| text + more)
}

/// Triggers whose cost comes and goes with the events' numbers, and readers of them.
fn burdens(site: &Site) -> String {
    let rows: Vec<_> = (0..200).map(|w| format!("({w})")).collect();
    let frail = if site.may_split() { "" } else { site.pick(&["", "", "", "", "AND (n <> 70 OR fault_panic(w = 3))"]) };
    let always = format!(
        "CREATE TABLE words (w BIGINT PRIMARY KEY); INSERT INTO words VALUES {};
         CREATE VIEW spells AS SELECT ts, k, n FROM a WHERE n % 60 < 15;
         CREATE VIEW scanned AS SELECT ts, k, n FROM spells JOIN words ON (n + w) % 100 = 0;
         CREATE TRIGGER slow AS SELECT ts, k, sum(n) OVER (PARTITION BY k ORDER BY ts) AS n FROM scanned;",
        rows.join(", ")
    );
    let optional = [
        format!("CREATE TRIGGER scanning AS SELECT n, w FROM spells JOIN words ON (n * w) % 199 = 1 {frail};"),
        "CREATE TRIGGER follower AS SELECT x.n FROM slow x WHERE EXISTS (SELECT 1 FROM total_b y
         WHERE y.k = x.k AND y.ts BETWEEN x.ts - INTERVAL '1' SECOND AND x.ts);"
            .into(),
        "CREATE VIEW surges AS SELECT ts, k, n FROM b WHERE n % 60 BETWEEN 20 AND 39;
         CREATE TRIGGER greedy AS SELECT n, count(DISTINCT ts) AS c FROM HOP(surges, ts, INTERVAL '250' MILLISECOND, INTERVAL '4' SECOND)
         GROUP BY n, window_end HAVING n % 10 = 0;"
            .into(),
        "CREATE TRIGGER hoarding AS SELECT n FROM b QUALIFY count(*) OVER (PARTITION BY n % 90 ORDER BY ts) > 1;".into(),
    ];
    optional.into_iter().filter(|_| site.below(5) > 0).fold(always, |text, more| text + &more)
}
