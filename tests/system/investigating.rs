//! The routes on which the console stands: searching, counting and explaining alerts, and checking SQL.

use serde_json::{Value, json};

use crate::harness::web::{Ask, Hook, Web};
use crate::harness::{Signal, System, wait_until};

const RULES: &str = "CREATE STREAM e (ts TIMESTAMP, who VARCHAR, n BIGINT, WATERMARK FOR ts AS ts);
CREATE TRIGGER big WITH (level = 'High') AS SELECT who, n FROM e WHERE n > 1;
CREATE TRIGGER alone AS SELECT who FROM e a WHERE n = 0 AND NOT EXISTS (
  SELECT 1 FROM e b WHERE b.who = a.who AND b.ts > a.ts AND b.ts <= a.ts + INTERVAL '1' MINUTE);";

fn start() -> (System, Web) {
    let system = System::up("");
    system.apply(RULES);
    let web = Web::of(&system);
    (system, web)
}

/// Each is a time of day, a name and a number.
fn send(web: &Web, events: &[&str]) {
    let lines = events.iter().map(|event| format!("2026-03-01 {event}\n"));
    web.post("/v1/streams/e/events", format!("ts,who,n\n{}", String::from_iter(lines))).expect(200);
}

fn each(list: &Value, pointer: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item.pointer(pointer).cloned()).collect::<Option<Value>>().unwrap()
}

#[test]
fn counts_agree_with_the_alerts_under_every_filter_and_go_on_from_their_cursor() {
    let (system, web) = start();
    send(&web, &["08:00:00,Åsa Lind,2", "08:00:20,\"o\"\"k\",3", "08:30:00,åsa,4", "08:31:00,bo,x"]);
    let filters =
        ["", "text=ÅSA", "text=lind+åsa", "text=o%22k", "text=who", "text=high", "since=2026-03-01T08:00:01Z"];
    let listed = filters.map(|filter| each(&web.get(&format!("/v1/alerts?{filter}")).expect(200)["alerts"], "/row/n"));
    assert_eq!(json!(listed), json!([[2, 3, 4], [2, 4], [2], [3], [], [2, 3, 4], [3, 4]]));
    let counted = filters.map(|filter| web.get(&format!("/v1/alerts/counts?{filter}")).expect(200)["total"].clone());
    assert_eq!(json!(counted), json!([3, 2, 1, 1, 0, 3, 2]));
    assert_eq!(web.get("/v1/alerts/counts?rejects&text=malformed+bo").expect(200)["total"], 1);
    assert_eq!(system.ok("tail --no-follow --text lind").stdout.lines().count(), 1);

    let all = web.get("/v1/alerts/counts").expect(200);
    let buckets = json!([{"start": "2026-03-01T08:00:00Z", "count": 2}, {"start": "2026-03-01T08:30:00Z", "count": 1}]);
    assert_eq!((&all["step_seconds"], &all["buckets"]), (&json!(30), &buckets));
    send(&web, &["09:10:00,cy,5"]);
    system.alerts();
    let later = web.get(&format!("/v1/alerts/counts?step=1h&from={}", all["next"].as_str().unwrap())).expect(200);
    assert_eq!(later["buckets"], json!([{"start": "2026-03-01T09:00:00Z", "count": 1}]));
    assert_eq!(later["triggers"], json!([{"name": "big", "count": 1}]));
    web.get("/v1/alerts/counts?rejects&since=1h").refused(400, "no time");
}

#[test]
fn an_alert_has_its_events_and_deadline_its_own_version_and_its_withdrawal() {
    let (system, web) = start();
    send(&web, &["08:00:00,ann,0", "08:05:00,bo,1"]);
    let id = web.get("/v1/alerts").expect(200)["alerts"][0]["id"].as_str().unwrap().to_owned();
    let why = || web.get(&format!("/v1/triggers/alone/why?id={id}")).expect(200);
    let moments = &why()["moments"];
    assert_eq!(each(moments, "/time"), json!(["2026-03-01T08:00:00Z", "2026-03-01T08:01:00Z"]));
    assert_eq!((each(moments, "/role"), &moments[0]["record"]["who"]), (json!(["event", "deadline"]), &json!("ann")));

    let report = || web.get(&format!("/v1/alerts/{}", &id[..8])).expect(200);
    assert_eq!((&report()["alert"]["id"], &report()["withdrawn"]), (&json!(id), &json!(false)));
    send(&web, &["08:00:30,ann,1"]);
    wait_until("it is withdrawn", || report()["withdrawn"] == true);
    assert_eq!(system.ok(&format!("tail --no-follow --rejects --id {id}")).stdout.lines().count(), 1);
    system.apply(&RULES.replace("n = 0", "n = 7"));
    assert!(why()["sql"].as_str().unwrap().contains("n = 0"));
    web.get("/v1/alerts/00000000").refused(404, "no alert");
}

#[test]
fn each_alert_says_what_became_of_it_at_a_sink_also_after_a_restart() {
    let ((system, web), hook) = (start(), Hook::start());
    hook.respond(|call| match call.json()["row"]["who"].as_str() {
        Some("refused" | "discarded") => ("422 Unprocessable", "no such user".into()),
        Some("stuck") => ("503 Service Unavailable", String::new()),
        _ => ("200 OK", String::new()),
    });
    send(&web, &["08:00:00,before,2"]);
    system.apply(&format!("CREATE SINK desk WITH (type = 'webhook', url = '{}', labels = 'level=High')", hook.url));
    system.ok("silence add --column who=quiet --for 1h");
    let names = ["quiet", "fine", "quiet", "quiet", "refused", "discarded", "fine", "stuck"];
    send(&web, &Vec::from_iter(names.map(|who| format!("08:01:00,{who},2")).iter().map(String::as_str)));
    let alerts = web.get("/v1/alerts").expect(200)["alerts"].clone();
    wait_until("two are set aside", || system.status()["sinks"][0]["refused"] == 2);
    web.delete(&format!("/v1/sinks/desk/refused/{}", alerts[6]["id"].as_str().unwrap())).expect(200);

    let state = |alert: &Value| {
        let path = format!("/v1/alerts/{}?cursor={}", alert["id"].as_str().unwrap(), alert["cursor"].as_str().unwrap());
        web.get(&path).expect(200)["deliveries"][0]["state"].as_str().unwrap().to_owned()
    };
    let states = || Vec::from_iter(alerts.as_array().unwrap().iter().map(state)).join(" ");
    let expected = "unknown silenced delivered silenced silenced refused discarded delivered waiting";
    wait_until("all but the last are settled", || states() == expected);
    system.restart("accumulator-1", Signal::KILL);
    wait_until("it is in sync", || web.get("/v1/alerts/counts").send().unwrap().status() == 200);
    assert_eq!(states(), expected);

    // Under other labels, nothing says that those alerts were this sink's.
    system.apply("CREATE SINK desk WITH (type = 'webhook', url = 'http://127.0.0.1:1', labels = 'level=High|Low')");
    let expected = "unknown unknown unknown unknown unknown refused unknown unknown waiting";
    assert_eq!(states(), expected);
}

#[test]
fn each_alert_is_explained_with_its_own_values_whatever_late_events_have_done_since() {
    let (system, web) = start();
    system.apply(
        "CREATE TRIGGER total AS SELECT sum(n) AS total FROM TUMBLE(e, ts, INTERVAL '1' MINUTE)
         GROUP BY window_start, window_end, who HAVING sum(n) > 10",
    );
    send(&web, &["08:00:00,again,20", "08:00:01,changed,21", "08:05:00,other,1"]);
    for late in ["08:00:10,again,-15", "08:00:20,again,30", "08:00:30,changed,7"] {
        system.alerts();
        send(&web, &[late]);
    }
    let alerts = web.get("/v1/alerts?trigger=total").expect(200)["alerts"].clone();
    let explained = alerts.as_array().unwrap().iter().map(|alert| {
        let why = web.get(&format!("/v1/triggers/total/why?id={}", alert["id"].as_str().unwrap())).expect(200);
        json!([alert["row"]["total"], each(&why["moments"], "/record/n")])
    });
    assert_eq!(Value::from_iter(explained), json!([[20, [20]], [21, [21]], [35, [20, -15, 30]]]));
}

#[test]
fn a_check_places_mistakes_and_a_dry_run_gives_diffs_and_neither_changes_anything() {
    let (_system, web) = start();
    let check = |sql: &str| web.post("/v1/definitions/check", sql).expect(200);
    let sql = "CREATE TRIGGER t AS SELECT 'größe' AS a, hwo FROM e";
    let (remark, start) = (&check(sql)["remarks"][0], sql.find("hwo").unwrap());
    assert_eq!(
        json!([remark["start"], remark["end"], remark["help"]]),
        json!([start, start + 3, "did you mean `who`?"])
    );
    assert_eq!(check("SELECT n FROM e"), json!({"remarks": [], "is_query": true}));
    assert_eq!(check("CREATE TRIGGER t AS SELECT n FROM e WHERE n > 5 AND n < 3")["remarks"][0]["is_error"], false);
    assert_eq!(check("CREATE STREAM e (m BIGINT)")["remarks"][0]["start"], Value::Null);

    let (before, changed) = (web.get("/v1/definitions").expect(200), RULES.replace("n > 1", "n > 9"));
    let plan = web.post("/v1/definitions?dry_run&diff", &*changed).expect(200);
    let diffs = Vec::from_iter(plan["definitions"].as_array().unwrap().iter().filter_map(|it| it["diff"].as_str()));
    assert!(
        matches!(diffs[..], [diff] if diff.contains("\n-CREATE TRIGGER big") && diff.ends_with("n > 9;\n")),
        "{plan}"
    );
    assert_eq!((web.get("/v1/definitions").expect(200), &plan["edition"]), (before, &Value::Null));
    web.post(&format!("/v1/definitions?if_unchanged={}", plan["fingerprint"].as_str().unwrap()), changed).expect(200);
}

#[test]
fn lists_come_in_parts_and_from_their_newest_end() {
    let (system, web) = start();
    send(&web, &["08:00:00,a,2", "08:00:01,b,3", "08:00:02,c,4"]);
    let newest = web.post("/v1/query?order=newest&limit=2", "SELECT who FROM e").expect(200);
    assert_eq!((each(&newest["rows"], "/row/who"), &newest["more"]), (json!(["c", "b"]), &json!(true)));

    wait_until("they are counted", || web.get("/v1/status?trigger=BIG").expect(200)["triggers"][0]["alerts"] == 3);
    let parts = ["limit=1", "limit=1&order=alerts", "offset=1", "text=LON+running"].map(|parameters| {
        let status = web.get(&format!("/v1/status?{parameters}")).expect(200);
        json!([each(&status["triggers"], "/name"), status["trigger_count"]])
    });
    assert_eq!(json!(parts), json!([[["alone"], 2], [["big"], 2], [["big"], 2], [["alone"], 1]]));
    let set = &web.get("/v1/definitions?set=big&columns").expect(200)["definitions"];
    assert_eq!((each(set, "/name"), each(set, "/time_column")), (json!(["e", "big"]), json!(["ts", null])));
    assert_eq!(set[1]["columns"], json!([{"name": "who", "type": "VARCHAR"}, {"name": "n", "type": "BIGINT"}]));

    system.ok("silence add --trigger big --for 1h");
    let acts = &web.get("/v1/audit?order=newest").expect(200)["acts"];
    let older = &web.get(&format!("/v1/audit?order=newest&after={}", acts[0]["number"])).expect(200)["acts"];
    assert_eq!((each(acts, "/action"), each(older, "/action")), (json!(["silence add", "apply"]), json!(["apply"])));
}

#[test]
fn an_inferred_stream_replaces_nothing_and_reads_its_sample() {
    let (_system, web) = start();
    let sample = "\u{feff}When;Card No;Amount\r\n2026-03-01 08:00:00;c1;12,5\r\n2026-03-01 08:00:05;c2;700,25\r\n";
    let inferred = web.post("/v1/infer?name=e.csv", sample).expect(200);
    assert_eq!(json!([inferred["name"], inferred["measure"], inferred["threshold"]]), json!(["e_2", "amount", 700.0]));
    web.post("/v1/definitions", inferred["sql"].as_str().unwrap()).expect(200);
    assert_eq!(web.post("/v1/streams/e_2/events", sample).expect(200)["accepted"], 2);
    web.post("/v1/infer", "").expect(400);
}
