//! Silenced alerts are stored, and not delivered.

use serde_json::{Value, json};

use super::{STREAM, fed, numbers};
use crate::harness::web::{Ask, Hook, Web};
use crate::harness::{System, wait_until};
use crate::sandbox::json_lines;

fn taken(hook: &Hook, count: usize) -> Value {
    hook.bodies(count).iter().map(|alert| alert["row"]["n"].clone()).collect()
}

#[test]
fn a_silence_by_trigger_label_or_value_lasts_until_its_time_or_until_it_is_ended() {
    let (mut system, hook) = (System::up(""), Hook::start());
    let loud = "CREATE TRIGGER loud WITH (sink = 'pager', team = 'iot') AS SELECT -n AS n FROM e WHERE n > 0";
    system.apply(&format!("{STREAM}{}{loud}", fed("pager", &hook, "")));
    let by_label =
        json_lines(&system.ok("silence add --label team=iot --for 1h --reason repair --json").stdout).remove(0);
    let by_value = json!({"triggers": ["TO_PAGER"], "columns": {"n": 2}, "for": "1h"}).to_string();
    let by_value = Web::of(&system).post("/v1/silences", by_value).expect(200);
    system.ok("silence add --trigger to_pager --from 2999-01-01 --for 1h");
    system.kill_everything();
    system.start("");
    system.send("e", &numbers(1..4));
    assert_eq!(taken(&hook, 2), json!([1, 3]));
    assert_eq!(system.column("loud", "n"), "-1 -2 -3");
    wait_until("they are counted", || system.status()["sinks"][0]["silenced"] == 4);

    let web = Web::of(&system);
    assert_eq!(
        web.get("/v1/silences").expect(200)["silences"].as_array().unwrap()[..2],
        [by_label.clone(), by_value.clone()]
    );
    system.ok(&format!("silence end {}", by_label["id"].as_str().unwrap()));
    web.delete(&format!("/v1/silences/{}", by_value["id"].as_str().unwrap())).expect(200);
    system.ok("silence add --trigger loud --for 2s");
    wait_until("it has run out", || json_lines(&system.ok("silence list --json").stdout).len() == 1);
    system.send("e", &numbers(2..3));
    assert_eq!(taken(&hook, 4), json!([1, 3, -2, 2]));
    assert!(system.ok("audit").stdout.contains("label team=iot"));

    system.attempt("silence add --trigger lod --for 1h").expect(2, &["did you mean `loud`?"]);
    system.attempt("silence add --for 1h").expect(2, &["needs a trigger, a label or"]);
    web.post("/v1/silences", r#"{"trigger": "loud", "for": "1h"}"#).refused(400, "unknown field `trigger`");
    web.delete("/v1/silences/0").refused(404, "no silence");
}

#[test]
fn a_silence_also_takes_the_alerts_that_wait() {
    let (system, hook) = (System::up(""), Hook::start());
    hook.refuse(Some("503 Service Unavailable"));
    system.apply(&format!("{STREAM}{}", fed("pager", &hook, "")));
    system.send("e", &numbers(0..3));
    wait_until("they wait", || system.status()["sinks"][0]["waiting"] == 3);
    system.ok("silence add --column n=0 --for 1h");
    wait_until("one is silenced", || system.status()["sinks"][0]["silenced"] == 1);
    hook.refuse(None);
    assert_eq!(taken(&hook, 2), json!([1, 2]));
}
