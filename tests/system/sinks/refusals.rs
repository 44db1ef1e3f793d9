//! A refusal of one alert sets it aside, and a refusal of all holds the sink.

use serde_json::{Value, json};

use super::{STREAM, fed, numbers};
use crate::harness::web::{Ask, Hook, Web};
use crate::harness::{Signal, System, wait_until};
use crate::sandbox::json_lines;

fn taken(hook: &Hook, count: usize) -> Vec<Value> {
    hook.bodies(count).iter().map(|alert| alert["row"]["n"].clone()).collect()
}

#[test]
fn a_refused_alert_is_set_aside_with_its_explanation_until_it_is_sent_again_or_discarded() {
    let (mut system, hook) = (System::up("--accumulators 2"), Hook::start());
    hook.respond(|call| match call.json()["row"]["n"].as_u64() {
        Some(1 | 2) => ("400 Bad Request", "no such\ncustomer".into()),
        Some(3) => ("413 Content Too Large", String::new()),
        _ => ("200 OK", String::new()),
    });
    system.apply(&format!("{STREAM}{}", fed("pager", &hook, "")));
    system.send("e", &numbers(0..5));
    assert_eq!(taken(&hook, 2), [0, 4]);
    wait_until("the place is saved", || system.status()["sinks"][0]["count"] == 2);
    system.restart(&system.leader("accumulator"), Signal::KILL);
    system.kill_everything();
    system.start("");
    system.until_problem("the receiver of `pager` has refused 3 alerts");
    let refused = json_lines(&system.ok("sink refused pager --json").stdout);
    assert_eq!(Vec::from_iter(refused.iter().map(|it| &it["alert"]["row"]["n"])), [1, 2, 3]);
    assert_eq!(refused[0]["explanation"], "the endpoint answers 400 Bad Request: no such customer");
    let (web, id) = (Web::of(&system), |nth: usize| refused[nth]["id"].as_str().unwrap());
    let after = refused[0]["cursor"].as_str().unwrap();
    assert_eq!(web.get(&format!("/v1/sinks/pager/refused?after={after}")).expect(200)["refused"], json!(refused[1..]));

    system.leader("accumulator");
    system.attempt(&format!("sink resend pager {}", &id(0)[..8])).expect(1, &["is refused again", "no such customer"]);
    web.post(&format!("/v1/sinks/pager/refused/{}/resend", id(2)), "").refused(502, "413");
    web.delete(&format!("/v1/sinks/pager/refused/{}", id(2))).expect(200);
    hook.respond(|_| ("200 OK", String::new()));
    assert_eq!(system.ok("sink resend pager").stdout, "2 of 2 alerts delivered\n");
    assert_eq!(taken(&hook, 4), [0, 4, 1, 2]);
    system.wait_until_healthy();
    system.attempt("sink refused pagr").expect(2, &["did you mean `pager`?"]);
}

#[test]
fn a_revoked_key_holds_the_sink_and_no_answer_shows_a_secret() {
    let (mut system, hook, pager) = (System::with_settings(""), Hook::start(), Hook::start());
    system.environment.push(("EPZILLA_SECRET_KEY", "s3cret"));
    let system = system.started("");
    hook.respond(|call| ("401 Unauthorized", format!("{} is revoked", call.headers["authorization"])));
    pager.respond(|_| ("400 Bad Request", "Invalid routing key".into()));
    system.apply(&format!(
        "{STREAM}{} CREATE SINK duty WITH (type = 'pagerduty', url = '{}', routing_key_env = 'EPZILLA_SECRET_KEY');
         CREATE TRIGGER pages WITH (sink = 'duty') AS SELECT n FROM e",
        fed("hook", &hook, ", token_env = 'EPZILLA_SECRET_KEY'"),
        pager.url
    ));
    system.send("e", &numbers(0..3));
    system.until_problem("the sink `hook` fails: the endpoint answers 401 Unauthorized: Bearer *** is revoked");
    system.until_problem("the sink `duty` fails: the endpoint answers 400 Bad Request: Invalid routing key");
    let held = |sink: &Value| sink["waiting"] == 3 && sink["refused"] == 0;
    wait_until("all are held", || system.status()["sinks"].as_array().unwrap().iter().all(held));
    system.attempt("sink test hook").expect(1, &["has not delivered the test alert", "401"]);

    [&hook, &pager].iter().for_each(|receiver| receiver.respond(|_| ("202 Accepted", String::new())));
    assert_eq!((taken(&hook, 3), pager.bodies(3).len()), (vec![json!(0), json!(1), json!(2)], 3));
    Web::of(&system).post("/v1/sinks/hook/test", "").expect(200);
    assert_eq!(hook.bodies(4)[3]["trigger"], "epzilla_test");
    system.wait_until_healthy();
}
