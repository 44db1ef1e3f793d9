//! The HTTP API.

use std::io::{BufRead, BufReader, Write};

use serde_json::{Value, json};

use crate::harness::web::{Ask, Web};
use crate::harness::{Signal, System, assert_same_lines, eventually, trades};

const RULES: &str = "CREATE STREAM e (n BIGINT NOT NULL); CREATE TABLE t (n BIGINT PRIMARY KEY);
                     CREATE TRIGGER big AS SELECT n FROM e WHERE n > 1;";
const EVENTS: &str = "/v1/streams/e/events";

fn start(flags: &str) -> (System, Web) {
    let system = System::up(flags);
    let web = Web::of(&system);
    web.post("/v1/definitions", RULES).expect(200);
    (system, web)
}

fn numbers(page: &Value) -> Vec<i64> {
    page["alerts"].as_array().unwrap().iter().map(|alert| alert["row"]["n"].as_i64().unwrap()).collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

#[test]
fn events_in_every_format_give_alerts_in_pages() {
    let (_system, web) = start("");
    let send = |kind: &str, body: &str| web.post(EVENTS, body).header("content-type", kind).expect(200);
    assert_eq!(
        send("application/json", "{\n \"n\": 2\n}"),
        json!({"accepted": 1, "late": 0, "rejected": 0, "rejects": []})
    );
    send("application/json; charset=utf-8", r#"[{"n": 3}, {"n": 1}]"#);
    send("text/csv", "s,n\nx,4\n");
    let mixed = send("application/x-ndjson", "{\"n\": \"x\"}\n{\"n\": 5}\n");
    assert_eq!(
        (&mixed["rejected"], &mixed["rejects"][0]["line"], &mixed["rejects"][0]["reason"]),
        (&json!(1), &json!(1), &json!("malformed"))
    );
    web.post(EVENTS, gzip(b"{\"n\": 6}")).header("content-encoding", "gzip").expect(200);

    let first = web.get("/v1/alerts?limit=3&trigger=big&trigger=other").expect(200);
    let rest = web.get(&format!("/v1/alerts?from={}", first["next"].as_str().unwrap())).expect(200);
    assert_eq!(
        (numbers(&first), &first["more"], numbers(&rest), &rest["more"]),
        (vec![2, 3, 4], &json!(true), vec![5, 6], &json!(false))
    );
    assert_eq!(web.get("/v1/alerts?rejects").expect(200)["alerts"][0]["stream"], "e");
}

#[test]
fn requests_that_are_stored_together_get_the_answers_that_they_get_alone() {
    let (system, web) = start("");
    let rules =
        "CREATE STREAM timed (ts TIMESTAMP, n BIGINT NOT NULL, WATERMARK FOR ts AS ts) WITH (idle_timeout = 'never');
                 CREATE TRIGGER every AS SELECT n FROM timed;";
    web.post("/v1/definitions", rules).expect(200);
    let line = |time: &str, n: &str| format!("{{\"ts\": \"{time}\", \"n\": {n}}}\n");
    let (punctual, late, future) = ("2026-01-01T00:01:00Z", "2026-01-01T00:00:00Z", "2300-01-01T00:00:00Z");
    let bodies = |n: usize| {
        let n = &n.to_string();
        [
            line(punctual, n),
            line(late, n),
            line(future, n),
            line(punctual, n) + &line(future, n) + &line(late, n),
            line(punctual, "\"x\"") + &line(punctual, n),
            format!("n,ts\n{n},{late}\n"),
        ]
    };
    let send = |body: &str, key: &str| {
        let mut answer = web.post("/v1/streams/timed/events", body).header("idempotency-key", key).expect(200);
        answer["rejects"].as_array_mut().unwrap().iter_mut().for_each(|it| *it = json!([it["reason"], it["line"]]));
        answer
    };
    let alone = bodies(0).map(|body| send(&body, "alone"));
    assert_eq!(alone[3], json!({"accepted": 2, "late": 1, "rejected": 1, "rejects": [["future", 2]]}));
    std::thread::scope(|scope| {
        for n in 1..=12 {
            let (alone, bodies, send) = (&alone, bodies(n), &send);
            scope.spawn(move || (n..n + 6).for_each(|at| assert_eq!(send(&bodies[at % 6], ""), alone[at % 6])));
        }
    });
    let mut numbers = Vec::from_iter(system.column("every", "n").split(' ').map(|n| n.parse::<usize>().unwrap()));
    numbers.sort_unstable();
    assert_eq!(numbers, Vec::from_iter((0..=12).flat_map(|n| [n; 8])));
}

#[test]
fn it_gives_the_alerts_of_run() {
    let (system, web) = start("");
    web.post("/v1/definitions", trades::RULES).expect(200);
    (0..4).for_each(|part| {
        _ = web.post("/v1/streams/trades/events", trades::events(part * 500..(part + 1) * 500)).expect(200)
    });
    assert_same_lines(&system.alerts(), &system.alerts_of_run(trades::RULES, 2_000));
}

#[test]
fn a_key_makes_a_retry_safe_also_at_another_dispatcher_after_a_failover() {
    let (system, web) = start("--dispatchers 3");
    let send = |web: &Web, key: &str| web.post(EVENTS, "{\"n\": 7}\n{}").header("idempotency-key", key).expect(200);
    let first = send(&web, "one");
    let leader = system.leader("dispatcher");
    let other = system.members().into_iter().find(|it| it["role"] == "dispatcher" && it["id"] != *leader).unwrap();
    system.signal(&leader, Signal::KILL);
    let web = Web { url: other["http"].as_str().unwrap().into(), ..web };
    assert_eq!(send(&web, "one"), first);
    send(&web, "two");
    assert_eq!(system.column("big", "n"), "7 7");
}

#[test]
fn server_sent_events_resume_after_the_last_id() {
    let (_system, web) = start("");
    let first_alert = |last_id: &str, send: &str| {
        let request =
            web.get("/v1/alerts?from=now").header("accept", "text/event-stream").header("last-event-id", last_id);
        let mut lines = BufReader::new(request.send().unwrap()).lines().map(Result::unwrap);
        web.post(EVENTS, send).expect(200);
        serde_json::from_str::<Value>(&lines.find(|line| line.starts_with("data: ")).unwrap()[6..]).unwrap()
    };
    let first = first_alert("", "n\n2\n3");
    let second = first_alert(first["cursor"].as_str().unwrap(), "n\n4");
    assert_eq!([&first["row"]["n"], &second["row"]["n"]], [2, 3]);
}

#[test]
fn a_wrong_request_gets_its_status_and_its_cause_and_changes_nothing() {
    let (system, web) = start("");
    web.post("/v1/streams/ee/events", "{}").refused(404, "did you mean `e`?");
    web.post("/v1/streams/%ff/events", "{}").refused(400, "UTF-8");
    web.post(EVENTS, "").refused(400, "empty");
    web.post(EVENTS, "a,b\n1,2").header("content-type", "text/csv").refused(400, "`n`");
    web.post(EVENTS, "<n/>").header("content-type", "application/xml").refused(415, "text/csv");
    web.post(EVENTS, "{}").header("content-encoding", "br").refused(415, "gzip");
    web.post(EVENTS, "{}").header("content-encoding", "gzip").refused(400, "not valid gzip");
    web.post(EVENTS, vec![b' '; 17 << 20]).refused(413, "16 MiB");
    web.post(EVENTS, gzip(&vec![b' '; 17 << 20])).refused(413, "unpacked");
    web.post(EVENTS, gzip(&gzip(b"{}"))).refused(400, "twice");
    web.post("/v1/streams/e/events?replace", "n\n2").refused(400, "only a table");
    web.post("/v1/streams/t/events?replace", "n\n2\nx").refused(400, "line 3");
    web.get(EVENTS).refused(405, "GET");
    web.get("/v2").refused(404, "/openapi.json");
    web.get("/v1/alerts?from=yesterday").refused(400, "not a cursor");
    web.get("/v1/alerts?limit=0").refused(400, "limit");
    web.post("/v1/definitions?dryrun=true", "DROP TRIGGER big").refused(400, "dry_run");
    web.post("/v1/definitions", "DROP TRIGGER big; CREATE TRIGGER x AS SELECT m FROM e").refused(400, "request:1:46");
    assert_eq!(
        web.post("/v1/definitions?dry_run", "DROP TRIGGER big").expect(200)["definitions"][0]["effect"],
        "dropped"
    );
    let listed = web.get("/v1/definitions").expect(200);
    assert_eq!((&listed["definitions"][2]["name"], &listed["definitions"][2]["stratum"]), (&json!("big"), &json!(1)));
    assert_eq!(system.status()["streams"][0]["events"], 0);
}

#[test]
fn overload_is_a_429_with_retry_after() {
    let system = System::with_settings("[log]\nbacklog_size = '1 KiB'\n[timing]\ndown_after = '1h'").started("");
    let web = Web::of(&system);
    system.apply(RULES);
    system.signal("node-1", Signal::STOP);
    let send = || Some(web.post(EVENTS, "{\"n\": 1}\n".repeat(200)).send().unwrap()).filter(|it| it.status() != 200);
    let response = eventually("it pushes back", send);
    assert_eq!((response.status().as_u16(), response.headers()["retry-after"].to_str().unwrap()), (429, "1"));
}

#[test]
fn another_sites_page_is_refused() {
    let (_system, web) = start("");
    web.post(EVENTS, "n\n2").header("origin", "http://127.0.0.1:1").refused(403, "another site");
    web.post(EVENTS, "n\n2").header("origin", "null").refused(403, "another site");
    web.get("/v1/alerts").header("sec-fetch-site", "same-site").refused(403, "another site");
    web.get("/v1/alerts").header("host", "rebound.invalid").refused(403, "security.hosts");
    web.post(EVENTS, "n\n2").header("origin", &web.url).header("sec-fetch-site", "same-origin").expect(200);
}

#[test]
fn with_credentials_it_needs_tls_and_the_right_token() {
    let system = System::secured("").started("");
    let (web, token) = (Web::secured(&system), |holder| system.token(holder));
    assert!(web.url.starts_with("https://") && web.client.get(web.url.replace("https", "http")).send().is_err());
    web.get("/healthz").expect(200);
    for path in
        ["/v1/status", "/v1/rates", "/v1/alerts", "/v1/alerts/counts", "/v1/alerts/0a", "/v1/definitions", "/metrics"]
    {
        web.get(path).refused(401, "Bearer");
        web.get(path).bearer_auth(token("send").replace("~send~send", "~send~admin")).refused(401, "not issued");
        web.get(path).bearer_auth(token("send")).refused(403, "needs the right");
    }
    web.post("/v1/definitions", RULES).bearer_auth(token("admin")).expect(200);
    web.post(EVENTS, "n\n2").bearer_auth(token("subscribe")).refused(403, "`send`");
    web.post(EVENTS, "n\n3").bearer_auth(token("send")).expect(200);
    assert_eq!(numbers(&web.get("/v1/alerts").bearer_auth(token("subscribe")).expect(200)), [3]);
}

#[test]
fn metrics_are_bounded_and_every_route_is_described() {
    let (system, web) = start("");
    let many: String = (0..600).map(|n| format!("CREATE TRIGGER t{n} AS SELECT n FROM e WHERE n = {n};")).collect();
    system.apply(&format!("{many} CREATE TRIGGER \"z\"\"}}\n\" AS SELECT n FROM e"));
    system.send("e", "n\n599\n599");
    system.alerts();
    let text = web.get("/metrics").send().unwrap().text().unwrap();
    assert_eq!(text.lines().filter(|line| line.starts_with("epzilla_trigger_alerts_total{")).count(), 500);
    for line in [
        r#"_total{trigger="z\"}\n",owner="default"} 2"#,
        "epzilla_triggers_omitted 102",
        r#"role="accumulator",cluster=""} 1"#,
    ] {
        assert!(text.contains(line), "{line}");
    }
    for metric in
        include_str!("../../packaging/prometheus/alerts.yml").split(|c: char| !c.is_alphanumeric() && c != '_')
    {
        let family = format!("# TYPE {} ", metric.trim_end_matches("_total"));
        assert!(!metric.starts_with("epzilla_") || text.contains(&family), "the sample rules name {metric}");
    }
    let description = web.get("/openapi.json").expect(200);
    let paths: Vec<_> = description["paths"].as_object().unwrap().keys().collect();
    assert_eq!(
        paths,
        [
            "/_bulk",
            "/healthz",
            "/metrics",
            "/v1/alerts",
            "/v1/alerts/counts",
            "/v1/alerts/{id}",
            "/v1/audit",
            "/v1/definitions",
            "/v1/definitions/check",
            "/v1/definitions/history",
            "/v1/definitions/rollback",
            "/v1/infer",
            "/v1/query",
            "/v1/rates",
            "/v1/silences",
            "/v1/silences/{id}",
            "/v1/sinks/{name}/refused",
            "/v1/sinks/{name}/refused/{id}",
            "/v1/sinks/{name}/refused/{id}/resend",
            "/v1/sinks/{name}/test",
            "/v1/status",
            "/v1/streams/{name}/decide",
            "/v1/streams/{name}/events",
            "/v1/streams/{name}/v1/logs",
            "/v1/token",
            "/v1/triggers/{name}/why"
        ]
    );
}

#[test]
fn every_server_sent_event_has_data_and_one_that_is_no_alert_has_a_name() {
    let (_system, web) = start("");
    let answer = web.get("/v1/alerts?from=now&trigger=none&follow").send().unwrap();
    web.post(EVENTS, "n\n2\n").expect(200);
    let lines = Vec::from_iter(BufReader::new(answer).lines().map(Result::unwrap).take(8));
    for event in lines.chunks(4) {
        let cursor = event[1].strip_prefix("id: ").unwrap();
        assert_eq!(
            [&event[0], &event[2], &event[3]],
            ["event: cursor", &format!(r#"data:{{"cursor":"{cursor}"}}"#), ""]
        );
    }
    assert_ne!(lines[1], lines[5]);
}

#[test]
fn a_plain_host_name_reaches_the_metrics_and_nothing_else() {
    let (_system, web) = start("");
    let status = |path, host| web.get(path).header("host", host).send().unwrap().status().as_u16();
    assert_eq!(
        [
            status("/metrics", "alpha:7480"),
            status("/metrics", "alpha.example:7480"),
            status("/v1/status", "alpha:7480")
        ],
        [200, 403, 403]
    );
}
