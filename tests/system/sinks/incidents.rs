//! Incidents, which a resolving alert or a withdrawal closes.

use serde_json::{Value, json};

use crate::harness::payments::STREAM;
use crate::harness::web::Hook;
use crate::harness::{System, wait_until};

fn start(receivers: [&Hook; 3], triggers: &str) -> System {
    let mut system = System::with_settings("");
    system.environment.push(("EPZILLA_SECRET_KEY", "0123456789"));
    let (system, [pager, chat, hook]) = (system.started(""), receivers.map(|receiver| &receiver.url));
    system.apply(&format!(
        "{STREAM}
         CREATE SINK duty WITH (type = 'pagerduty', url = '{pager}', routing_key_env = 'EPZILLA_SECRET_KEY');
         CREATE SINK chat WITH (type = 'slack', url = '{chat}', rate = 100);
         CREATE SINK hook WITH (type = 'webhook', url = '{hook}');
         {triggers}"
    ));
    system
}

/// Each event's action, and which of the incidents so far it is about.
fn actions(events: &[Value]) -> Vec<String> {
    let first_with = |event: &Value| events.iter().position(|other| other["dedup_key"] == event["dedup_key"]).unwrap();
    events.iter().map(|event| format!("{} {}", event["event_action"].as_str().unwrap(), first_with(event))).collect()
}

#[test]
fn a_resolving_alert_closes_the_incident_with_its_key_also_during_a_silence() {
    let [pager, chat, hook] = [(); 3].map(|()| Hook::start());
    let system = start(
        [&pager, &chat, &hook],
        "CREATE TRIGGER owes WITH (sink = 'duty, chat', incident_key = 'card', severity = 'critical')
           AS SELECT card, amount FROM payments WHERE amount < 0;
         CREATE TRIGGER pays WITH (sink = 'duty, chat', resolves = 'owes', incident_key = 'payer')
           AS SELECT card AS payer FROM payments WHERE amount > 0;",
    );
    for (count, payment) in (1..).zip([(0, "a", -5), (1, "b", -5), (2, "a", -7), (3, "a", 12)]) {
        system.pay(&[payment]);
        pager.bodies(count);
    }
    assert!(chat.bodies(4)[3]["text"].as_str().unwrap().starts_with("Resolved: owes\npayer: a\n"));
    system.ok("silence add --trigger owes --trigger pays --for 1h");
    system.pay(&[(4, "c", -1), (5, "b", 5)]);
    let events = pager.bodies(5);
    assert_eq!(actions(&events), ["trigger 0", "trigger 1", "trigger 0", "resolve 0", "resolve 1"]);
    let (key, payload) = (&events[0]["routing_key"], &events[0]["payload"]);
    assert_eq!(
        [key, &payload["summary"], &payload["severity"]],
        ["0123456789", "owes: card=a, amount=-5.00", "critical"]
    );

    system.write(
        "wrong.sql",
        "CREATE TRIGGER pays WITH (resolves = 'owes', incident_key = 'card, ts') AS SELECT * FROM payments",
    );
    system.attempt("apply wrong.sql").expect(2, &["have a key of 1 column"]);
}

#[test]
fn a_chat_is_not_told_the_end_of_an_incident_whose_opening_was_silenced() {
    let [pager, chat, hook] = [(); 3].map(|()| Hook::start());
    let mut system = start(
        [&pager, &chat, &hook],
        "CREATE TRIGGER owes WITH (sink = 'chat', incident_key = 'card') AS SELECT card FROM payments WHERE amount < 0;
         CREATE TRIGGER pays WITH (sink = 'chat', resolves = 'owes', incident_key = 'card')
           AS SELECT card FROM payments WHERE amount > 0;",
    );
    system.pay(&[(0, "a", -5)]);
    chat.bodies(1);
    system.ok("silence add --trigger owes --for 1h");
    system.pay(&[(1, "a", -5), (2, "b", -5)]);
    wait_until("both are silenced", || system.status()["sinks"][0]["silenced"] == 2);
    system.kill_everything();
    system.start("");
    system.pay(&[(3, "b", 5), (4, "a", 5)]);
    assert!(chat.bodies(2)[1]["text"].as_str().unwrap().starts_with("Resolved: owes\ncard: a"));
}

#[test]
fn neither_an_older_resolution_nor_an_alert_that_is_sent_again_leaves_an_incident_wrong() {
    let [pager, chat, hook] = [(); 3].map(|()| Hook::start());
    let system = start(
        [&pager, &chat, &hook],
        "CREATE TRIGGER owes WITH (sink = 'duty', incident_key = 'card') AS SELECT card FROM payments WHERE amount < 0;",
    );
    let pays = |options: &str| {
        format!(
            "CREATE TRIGGER pays WITH (resolves = 'owes', incident_key = 'card' {options}) AS SELECT card FROM payments
             QUALIFY amount > 0 AND lag(amount) OVER (PARTITION BY card ORDER BY ts) < 0"
        )
    };
    system.write("pays.sql", pays(""));
    system.attempt("apply pays.sql --dry-run").expect(0, &["`pays` does not reach `duty`"]);
    system.apply(&pays(", sink = 'duty'"));
    // `pays` waits for the watermark, so its first alert comes after the second of `owes`.
    system.pay(&[(0, "a", -5), (1, "a", 5), (2, "a", -5)]);
    pager.bodies(2);
    system.pay(&[(1_000, "a", -5)]);
    assert_eq!(actions(&pager.bodies(3)), ["trigger 0"; 3]);

    pager.refuse(Some("400 Bad Request"));
    system.pay(&[(1_001, "b", -5)]);
    system.until_problem("has refused 1 alert");
    pager.refuse(None);
    system.pay(&[(1_002, "b", 5), (2_000, "other", 0)]);
    pager.bodies(4);
    system.ok("sink resend duty");
    system.pay(&[(2_001, "a", -5)]);
    assert_eq!(actions(&pager.bodies(5))[3..], ["resolve 3", "trigger 0"]);
    system.attempt("silence add --trigger owes --column crad=a --for 1h").expect(2, &["did you mean `card`?"]);
}

#[test]
fn a_withdrawn_alert_closes_its_incident_unless_another_of_its_alerts_stands() {
    let [pager, chat, hook] = [(); 3].map(|()| Hook::start());
    let unpaid = "AS SELECT card FROM payments d WHERE amount < 0 AND NOT EXISTS (SELECT 1 FROM payments p
                    WHERE p.card = d.card AND p.amount > 0 AND p.ts BETWEEN d.ts AND d.ts + INTERVAL '10' SECOND);";
    let system = start(
        [&pager, &chat, &hook],
        &format!("CREATE TRIGGER unpaid WITH (sink = 'duty, chat, hook', incident_key = 'card') {unpaid}"),
    );
    system.pay(&[(0, "a", -5), (100, "a", -5), (1_000, "other", 0)]);
    assert_eq!(actions(&pager.bodies(2)), ["trigger 0"; 2]);
    system.pay(&[(101, "a", 5)]);
    assert!(chat.bodies(3)[2]["text"].as_str().unwrap().starts_with("Withdrawn after a late event: unpaid\ncard: a\n"));
    system.pay(&[(1, "a", 5)]);
    assert_eq!(actions(&pager.bodies(3)), ["trigger 0", "trigger 0", "resolve 0"]);

    // A webhook gets only alerts, unless it asks for more.
    system.pay(&[(2_000, "b", -5), (3_000, "other", 0)]);
    assert_eq!(actions(&pager.bodies(4))[3], "trigger 3");
    assert_eq!(
        Value::from_iter(hook.bodies(3).iter().map(|alert| alert["row"]["card"].clone())),
        json!(["a", "a", "b"])
    );
    wait_until("its place is saved", || system.status()["sinks"][2]["count"] == 3);
    let told = Hook::start();
    system.apply(&format!("CREATE SINK hook WITH (type = 'webhook', url = '{}', withdrawals = 'send')", told.url));
    system.pay(&[(2_001, "b", 5)]);
    let (withdrawal, id) = (&told.bodies(1)[0], &hook.bodies(3)[2]["id"]);
    assert_eq!([&withdrawal["reason"], &withdrawal["id"]], [&Value::from("withdrawn"), id]);
    assert_eq!(told.all()[0].headers["idempotency-key"], format!("{}-withdrawn", id.as_str().unwrap()));
}
