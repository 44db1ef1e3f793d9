//! Which sinks get an alert, in which form and in which order.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::{Value, json};

use super::{STREAM, fed, numbers};
use crate::harness::web::Hook;
use crate::harness::{Signal, System, wait_until};

#[test]
fn a_trigger_names_several_sinks_and_a_sink_chooses_by_label() {
    let (system, [a, b, grave]) = (System::up(""), [(); 3].map(|()| Hook::start()));
    let sink =
        |name, hook: &Hook, more| format!("CREATE SINK {name} WITH (type = 'webhook', url = '{}' {more});", hook.url);
    system.apply(&format!(
        "{STREAM}{}{}{}
         CREATE TRIGGER both WITH (sink = 'a, b', severity = 'low') AS SELECT n FROM e WHERE n = 1;
         CREATE TRIGGER chosen WITH (severity = 'high') AS SELECT n FROM e WHERE n = 2;
         CREATE TRIGGER twice WITH (sink = 'grave,b', severity = 'critical') AS SELECT n FROM e WHERE n = 3;
         CREATE TRIGGER last WITH (sink = 'a,b,grave') AS SELECT n FROM e WHERE n = 4;",
        sink("a", &a, ""),
        sink("b", &b, ""),
        sink("grave", &grave, ", labels = 'severity=high|critical'"),
    ));
    system.send("e", &numbers(0..5));
    let triggers =
        |hook: &Hook, count| Value::from_iter(hook.bodies(count).iter().map(|alert| alert["trigger"].clone()));
    assert_eq!(triggers(&a, 2), json!(["both", "last"]));
    assert_eq!(triggers(&b, 3), json!(["both", "twice", "last"]));
    assert_eq!(triggers(&grave, 3), json!(["chosen", "twice", "last"]));
}

#[test]
fn a_webhook_fills_its_template_and_a_chat_gets_a_message() {
    let (mut system, [hook, slack, teams]) = (System::with_settings(""), [(); 3].map(|()| Hook::start()));
    system.environment.push(("EPZILLA_SECRET_KEY", "{{id}}"));
    let system = system.started("");
    system.apply(&format!(
        r#"CREATE STREAM e (who VARCHAR);
           CREATE SINK hook WITH (type = 'webhook', url = '{}', body = '{{"text": "{{{{trigger}}}} by {{{{row.who}}}}"}}',
                                  'header.X-Who' = '{{{{row.who}}}}', 'header.X-Key_env' = 'EPZILLA_SECRET_KEY');
           CREATE SINK slack WITH (type = 'slack', url = '{}'); CREATE SINK teams WITH (type = 'teams', url = '{}');
           CREATE TRIGGER t WITH (sink = 'hook, slack, teams') AS SELECT who FROM e"#,
        hook.url, slack.url, teams.url
    ));
    system.send("e", &json!({"who": "\"<!channel>\r\nX-Admin: 1"}).to_string());
    assert_eq!(hook.bodies(1), [json!({"text": "t by \"<!channel>\r\nX-Admin: 1"})]);
    let headers = &hook.all()[0].headers;
    assert_eq!([&headers["x-who"], &headers["x-key"]], ["\"<!channel>  X-Admin: 1", "{{id}}"]);
    assert!(
        slack.bodies(1)[0]["text"].as_str().unwrap().starts_with("Alert: t\nwho: \"&lt;!channel&gt;  X-Admin: 1\n")
    );
    assert_eq!(teams.bodies(1)[0]["attachments"][0]["content"]["body"][0]["inlines"][0]["text"], "Alert: t");
}

#[test]
fn keys_go_side_by_side_and_each_in_order_through_a_failover_and_past_one_that_is_stuck() {
    const KEYS: u64 = 200;
    let (system, hook) = (System::up("--accumulators 2 --no-restart"), Hook::start());
    let counts = Arc::new([(); 3].map(|()| AtomicUsize::new(0)));
    let shared = counts.clone();
    hook.respond(move |call| {
        let ([at_once, most, is_mended], n) = (&*shared, call.json()["row"]["n"].as_u64().unwrap());
        most.fetch_max(at_once.fetch_add(1, SeqCst) + 1, SeqCst);
        // The later ones are answered only once many have been under way together.
        if n >= KEYS * 2 {
            wait_until("many are under way", || most.load(SeqCst) >= 100);
        }
        at_once.fetch_sub(1, SeqCst);
        (if n == KEYS * 5 && is_mended.load(SeqCst) == 0 { "500 Oops" } else { "200 OK" }, String::new())
    });
    let rules = fed("pager", &hook, ", order_by = 'k'").replace("SELECT n", &format!("SELECT n, n % {KEYS} AS k"));
    system.apply(&format!("{STREAM}{rules}"));
    system.send("e", &numbers(0..2_000));
    wait_until("all but the rest of one key are saved", || system.status()["sinks"][0]["count"] == 1_995);
    system.signal(&system.leader("accumulator"), Signal::KILL);
    counts[2].store(1, SeqCst);
    system.send("e", &numbers(2_000..2_200));

    let mut by_key = BTreeMap::<u64, Vec<u64>>::new();
    for row in hook.bodies(2_200).iter().map(|alert| &alert["row"]) {
        by_key.entry(row["k"].as_u64().unwrap()).or_default().push(row["n"].as_u64().unwrap());
    }
    assert!(
        by_key.iter().all(|(key, numbers)| numbers.iter().copied().eq((*key..2_200).step_by(KEYS as usize))),
        "{by_key:?}"
    );
}
