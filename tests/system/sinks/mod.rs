//! Sinks, with a webhook or with a mock of their receiver.

mod incidents;
mod refusals;
mod routing;
mod silences;

use std::time::Duration;

use serde_json::json;

use crate::harness::web::{Ask, Hook, Web};
use crate::harness::{Signal, System, assert_same_lines, wait_until};

const STREAM: &str = "CREATE STREAM e (n BIGINT);";

fn fed(name: &str, hook: &Hook, options: &str) -> String {
    format!(
        "CREATE SINK {name} WITH (type = 'webhook', url = '{}' {options});
         CREATE TRIGGER to_{name} WITH (sink = '{name}') AS SELECT n FROM e;",
        hook.url
    )
}

fn numbers(range: std::ops::Range<u32>) -> String {
    range.map(|n| format!("{{\"n\":{n}}}\n")).collect()
}

#[test]
fn a_webhook_gets_every_alert_in_order_through_a_failover() {
    let (system, hook) = (System::up("--accumulators 2 --no-restart"), Hook::start());
    system.apply(&format!("{STREAM}{}", fed("pager", &hook, "")));
    system.send("e", &numbers(0..500));
    wait_until("the place is saved", || system.status()["sinks"][0]["count"] == 500);
    system.send("e", &numbers(500..3_000));
    wait_until("more are under way", || hook.all().len() > 600);
    system.signal(&system.leader("accumulator"), Signal::KILL);
    system.send("e", &numbers(3_000..3_100));
    wait_until("all have arrived", || hook.taken().len() == 3_100);
    assert_same_lines(&hook.taken(), &system.alerts());
    assert_eq!(hook.all().iter().filter(|call| call.body.contains(r#""n":499}"#)).count(), 1);
    assert!(
        hook.all().iter().all(|call| call.body.contains(&format!(r#""id":"{}""#, call.headers["idempotency-key"])))
    );
}

#[test]
fn a_failing_endpoint_shows_in_status_is_asked_as_seldom_as_it_says_and_delays_no_other() {
    let (system, sick, well) = (System::up(""), Hook::start(), Hook::start());
    sick.refuse(Some("429 Too Many Requests\r\nretry-after: 1"));
    system.apply(&format!("{STREAM}{}{}", fed("sick", &sick, ""), fed("well", &well, "")));
    system.send("e", &numbers(0..5));
    wait_until("the other has all", || well.taken().len() == 5 && sick.all().len() >= 2);
    assert!(sick.all()[1].at - sick.all()[0].at >= Duration::from_secs(1));
    system.ok("status").expect(0, &[]).stdout.find("problem: the sink `sick` fails: the endpoint answers 429").unwrap();
    assert_eq!(system.status()["sinks"][0]["state"], "failing");

    // It keeps its place when it is pointed elsewhere.
    let other = Hook::start();
    assert!(system.apply(&fed("sick", &other, "")).stdout.contains("updated    sink"));
    wait_until("it has caught up", || other.taken().len() == 5 && system.status()["problems"] == json!([]));
}

#[test]
fn a_noisy_trigger_pushes_out_no_alert_that_a_sink_has_yet_to_deliver() {
    let system = System::with_settings("retain_size = '64 KiB'").started("");
    let (pager, idle) = (Hook::start(), Hook::start());
    pager.refuse(Some("503 Service Unavailable"));
    let sink = |name, hook, condition| fed(name, hook, "").replace("FROM e", &format!("FROM e WHERE {condition}"));
    let (rare, never) = (sink("pager", &pager, "n % 1000 = 0"), sink("idle", &idle, "n = 20000"));
    system.apply(&format!("{STREAM}{rare}{never} CREATE TRIGGER noisy AS SELECT n FROM e"));
    (0..20).for_each(|part| system.send("e", &numbers(part * 1_000..(part + 1) * 1_000)));
    wait_until("the log has lost them", || system.column("to_pager", "n").split(' ').count() < 10);

    system.restart("accumulator-1", Signal::KILL);
    pager.refuse(None);
    system.send("e", &numbers(20_000..20_001));
    wait_until("all have arrived", || pager.taken().len() == 21 && idle.taken().len() == 1);
    assert!(pager.taken().iter().zip(0..).all(|(alert, n)| alert.contains(&format!(r#""n":{}}}"#, n * 1_000))));
    system.wait_until_healthy();
}

#[test]
fn a_secret_comes_from_the_environment_and_is_shown_nowhere() {
    let (mut system, hook) = (System::with_settings(""), Hook::start());
    system.environment.push(("EPZILLA_SECRET_PAGER", "s3cret"));
    let system = system.started("");
    let (set, unset) = (", token_env = 'EPZILLA_SECRET_PAGER'", ", token_env = 'EPZILLA_SECRET_UNSET'");
    system.apply(&format!("{STREAM}{}{}", fed("pager", &hook, set), fed("lost", &hook, unset)));
    system.send("e", &numbers(0..1));
    wait_until("one works", || {
        hook.all().len() == 1 && system.ok("status").stdout.contains("EPZILLA_SECRET_UNSET is not set")
    });
    assert_eq!(hook.all()[0].headers["authorization"], "Bearer s3cret");
    let definitions = system.run("replay run/dispatcher-1 --triggers").stdout;
    assert!(definitions.contains("CREATE SINK pager"));
    assert!(
        ![definitions, system.status().to_string(), system.read("run/logs/accumulator-1.log")]
            .concat()
            .contains("s3cret")
    );
}

#[test]
fn an_alert_goes_where_its_trigger_pointed_at_the_time() {
    let (system, hook) = (System::up(""), Hook::start());
    let sink = format!("CREATE SINK pager WITH (type = 'webhook', url = '{}');", hook.url);
    for (n, options) in (0..).zip(["", "WITH (sink = 'pager')", "", "WITH (sink = 'PAGER')"]) {
        system.apply(&format!("{STREAM}{sink} CREATE TRIGGER t {options} AS SELECT n FROM e"));
        system.send("e", &numbers(n..n + 1));
    }
    wait_until("two have arrived", || hook.taken().len() == 2);
    assert_eq!(hook.taken(), [1, 3].map(|at| system.alerts()[at].clone()));
    system.write("drop.sql", "DROP SINK pager");
    system.attempt("apply drop.sql").expect(2, &["`t` of `default` sends its alerts there"]);
    system.write("rest.sql", STREAM);
    assert!(system.ok("apply rest.sql --prune").stdout.contains("dropped    sink"));
    assert_eq!(system.status()["sinks"], json!([]));
}

#[test]
fn one_apply_shows_every_mistake_in_the_options_of_connectors() {
    let rules = "CREATE STREAM b (n INT) WITH (source = 'kafka', brokers = 'h:1', topik = 't');
                 CREATE SINK s WITH (type = 'webhook', url = 'ftp://h');";
    let advice = ["did you mean `topic`?", "kafka needs the option `topic`", "write http://HOST or https://HOST"];
    let system = System::up("");
    system.write("wrong.sql", rules);
    system.attempt("apply wrong.sql").expect(2, &advice);
    for words in advice {
        Web::of(&system).post("/v1/definitions", rules).refused(400, words);
    }
}
