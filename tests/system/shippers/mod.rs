//! The protocols of log shippers: Elasticsearch's bulk API, OTLP and syslog.

mod programs;

use std::io::{Read, Write};
use std::net::{TcpStream, UdpSocket};

use serde_json::{Value, json};

use crate::harness::web::{Ask, Web, free_port};
use crate::harness::{Signal, System, eventually};

#[test]
fn a_shipper_finds_what_it_asks_elasticsearch_for_and_a_browser_the_console() {
    let system = System::up("");
    let web = Web::of(&system);
    for (header, value) in
        [("accept", "application/json"), ("content-type", "application/json"), ("user-agent", "Vector/0.45")]
    {
        let answer = web.get("/").header(header, value).send().unwrap();
        assert_eq!(answer.headers()["x-elastic-product"], "Elasticsearch");
        assert!(answer.text().unwrap().contains(r#""number":"8."#));
    }
    assert!(web.get("/").send().unwrap().text().unwrap().contains("<html"));
    assert_eq!(web.get("/_license?human=false").expect(200)["license"]["status"], "active");
    assert_eq!(web.get("/_cluster/health").expect(200)["status"], "green");
    let template = format!("{}/_index_template/filebeat-8.15.0", web.url);
    assert_eq!(web.client.head(&template).send().unwrap().status(), 200);
    assert_eq!(web.client.put(&template).body(" ".repeat(3 << 20)).expect(200)["acknowledged"], true);
}

#[test]
fn each_item_of_a_bulk_gets_its_own_answer_and_a_retry_with_ids_stores_nothing() {
    let system = System::secured("").started("");
    system.run("keys keys --add shipper --may send --stream logs_app").expect(0, &[]);
    system.apply("CREATE STREAM logs_app (n BIGINT NOT NULL); CREATE STREAM wages (n BIGINT); CREATE TRIGGER each AS SELECT n FROM logs_app");
    let web = Web::secured(&system);
    let post = |path: &str, lines: &[&str]| {
        web.post(path, lines.join("\n") + "\n").basic_auth("any", Some(system.token("shipper")))
    };
    let statuses = |answer: &Value| {
        Vec::from_iter(
            answer["items"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it.as_object().unwrap().values().next().unwrap()["status"].clone()),
        )
    };
    #[rustfmt::skip]
    let answer = post("/logs-app-2026.03.01/_bulk?filter_path=errors", &[
        r#"{"index":{}}"#, r#"{"n":1}"#,
        r#"{"create":{"_index":"logs_app","_type":"_doc"}}"#, r#"{"n":"x"}"#,
        r#"{"delete":{"_id":"7"}}"#,
        r#"{"index":{"_index":"nothing"}}"#, r#"{"n":3}"#,
        r#"{"index":{"_index":"wages"}}"#, r#"{"n":4}"#,
        r#"{"index":{}}"#, r#"{"n":5}{"n":6}"#,
        r#"{"create":{}}"#, r#"{"n":7}"#,
    ]).expect(200);
    assert_eq!(
        (&answer["errors"], statuses(&answer)),
        (&json!(true), [201, 400, 400, 404, 403, 400, 201].map(Value::from).into())
    );
    assert!(answer["items"][1]["create"]["error"]["reason"].as_str().unwrap().contains("`n`"), "{answer}");

    for _ in 0..2 {
        let answer = post("/_bulk", &[r#"{"index":{"_index":"logs_app","_id":"a"}}"#, r#"{"n":8}"#]).expect(200);
        assert_eq!((&answer["errors"], &answer["items"][0]["index"]["_id"]), (&json!(false), &json!("a")));
        post("/_bulk", &[r#"{"index":{"_index":"logs_app"}}"#, r#"{"n":9}"#]).expect(200);
    }
    let broken = post("/logs_app/_bulk", &[r#"{"index":{}}"#, r#"{"n":10}"#, r#"{"n":11}"#]).expect(400);
    assert!(broken["error"]["reason"].as_str().unwrap().contains("line 3"), "{broken}");
    web.post("/_bulk", "").expect(401);
    let chunk = post("/logs_app/_bulk", &[r#"{"create":{}}"#, r#"{"n":"x"}"#, r#"{"create":{}}"#, r#"{"n":12}"#]);
    assert_eq!(chunk.header("user-agent", "Fluent-Bit").expect(200)["errors"], false);
    assert_eq!(system.column("each", "n"), "1 7 8 9 9 12");
}

/// The fixture was encoded by the Python package `opentelemetry-proto`.
#[test]
fn otlp_logs_give_the_same_events_as_protobuf_and_as_json() {
    let system = System::up("");
    system.apply(
        r#"CREATE STREAM logs (timestamp TIMESTAMP, severity_text TEXT, body TEXT, trace_id TEXT, tags TEXT[] FROM 'attributes.tags',
             status INT NOT NULL FROM 'attributes["http.status"]', service TEXT FROM 'resource["service.name"]', scope TEXT FROM 'scope.name');
           CREATE TRIGGER each AS SELECT * FROM logs"#,
    );
    let (web, attribute) = (Web::of(&system), |key: &str, value: Value| json!({"key": key, "value": value}));
    let records = json!([
        {"timeUnixNano": "1772352000250000000", "severityNumber": 13, "severityText": "WARN", "body": {"stringValue": "denied"},
         "traceId": "5B8EFFF798038103D269B633813FC60C", "spanId": "", "eventName": null, "later": 1, "attributes": [
            attribute("http.status", json!({"intValue": "403"})),
            attribute("tags", json!({"arrayValue": {"values": [{"stringValue": "a"}, {"stringValue": "b"}]}}))]},
        {"observedTimeUnixNano": 1_772_352_001_000_000_000_u64, "attributes": [attribute("http.status", json!({"stringValue": "many"}))]},
    ]);
    let resource = json!({"attributes": [attribute("service.name", json!({"stringValue": "shop"}))]});
    let request = json!({"resourceLogs": [{"resource": resource, "scopeLogs": [{"scope": {"name": "auth"}, "logRecords": records}]}]});
    let post = |path, kind, body: &[u8]| web.post(path, body).header("content-type", kind);
    let partial = &post("/v1/logs", "application/json", request.to_string().as_bytes()).expect(200)["partialSuccess"];
    let message = partial["errorMessage"].as_str().unwrap();
    assert!(partial["rejectedLogRecords"] == "1" && message.starts_with("record 2: column `status`"), "{partial}");

    let answer =
        post("/v1/streams/logs/v1/logs", "application/x-protobuf", include_bytes!("../../fixtures/otlp-logs.bin"))
            .send()
            .unwrap();
    assert_eq!(answer.headers()["content-type"], "application/x-protobuf");
    assert_eq!(answer.bytes().unwrap()[2..], [&[8, 1, 18, message.len() as u8], message.as_bytes()].concat());
    let row = json!({"timestamp": "2026-03-01T08:00:00.250Z", "severity_text": "WARN", "body": "denied", "tags": ["a", "b"],
                     "trace_id": "5b8efff798038103d269b633813fc60c", "status": 403, "service": "shop", "scope": "auth"});
    assert_eq!(
        Vec::from_iter(system.alerts().iter().map(|it| serde_json::from_str::<Value>(it).unwrap()["row"].take())),
        [row.clone(), row]
    );

    assert_eq!(post("/v1/logs", "application/json", b"{}").expect(200), json!({}));
    assert!(post("/v1/logs", "application/json", b"{\"resourceLogs\": 1}").expect(400)["message"].is_string());
    assert_eq!(post("/v1/logs", "application/x-protobuf", b"\x0a\x7f").send().unwrap().status(), 400);
    // One resource with one scope, which has 2^19 empty records.
    let empty = [&b"\x0a\x84\x80\x40\x12\x80\x80\x40"[..], &b"\x12\x00".repeat(1 << 19)].concat();
    let answer = post("/v1/logs", "application/x-protobuf", &empty).send().unwrap();
    assert!(answer.status() == 413 && answer.text().unwrap().contains("records, attributes and values"));
}

#[test]
fn a_syslog_stream_keeps_its_connections_when_it_changes_and_shares_its_port_with_no_other() {
    let (system, port) = (System::up(""), free_port());
    let stream = |head: &str| format!("CREATE STREAM {head} WITH (source = 'syslog', port = {port})");
    system.apply(&stream("log (message TEXT)"));
    let mut line = eventually("it listens", || TcpStream::connect(("127.0.0.1", port)).ok());
    writeln!(line, "<13>one").unwrap();
    system.until_events(1);
    system.write("spy.sql", stream("spy (message TEXT)"));
    system.attempt("apply spy.sql --owner other").expect(2, &["`log` listens on port"]);
    system.apply(&stream("log (message TEXT, appname TEXT)"));
    writeln!(line, "<13>two").unwrap();
    system.until_events(2);

    // Other sockets take the place of these, and nothing that they accept is left unread.
    system.apply(&stream("log (message TEXT, appname TEXT)").replace("port =", "protocol = 'tcp', port ="));
    assert_eq!(line.read(&mut [0]).unwrap(), 0);
    writeln!(eventually("it listens", || TcpStream::connect(("127.0.0.1", port)).ok()), "<13>three").unwrap();
    system.until_events(3);
}

#[test]
fn syslog_comes_by_tcp_and_udp_and_another_dispatcher_takes_the_port_over() {
    let (system, port) = (System::up("--ha"), free_port());
    let taken = std::net::TcpListener::bind(("127.0.0.1", port)).unwrap();
    system.apply(&format!(
        "CREATE STREAM log (timestamp TIMESTAMP, peer INET, message TEXT) WITH (source = 'syslog', port = {port}, timezone = '+02:00');
         CREATE TRIGGER each AS SELECT * FROM log"
    ));
    system.until_problem(&format!("cannot listen on 127.0.0.1:{port}"));
    drop(taken);
    let connect = || eventually("it listens", || TcpStream::connect(("127.0.0.1", port)).ok());
    let first = "<13>1 2026-03-01T08:00:00Z h app - - - one";
    write!(connect(), "{} {first}<13>{}\n<13>Mar  1 2026 10:00:01 h app: two\r\n", first.len(), "x".repeat(70_000))
        .unwrap();
    system.until_events(2);
    UdpSocket::bind("127.0.0.1:0")
        .unwrap()
        .send_to(b"<13>1 2026-03-01T08:00:02Z h app - - - three", ("127.0.0.1", port))
        .unwrap();
    system.until_events(3);
    assert_eq!(system.column("each", "timestamp"), "2026-03-01T08:00:00Z 2026-03-01T08:00:01Z 2026-03-01T08:00:02Z");
    assert!(
        system.ok("tail --rejects --no-follow").stdout.contains("a message from 127.0.0.1 is longer than the limit")
    );
    system.wait_until_healthy();

    // Whichever has the port, it is one of the three.
    for (count, id) in (4..).zip(["dispatcher-1", "dispatcher-2", "dispatcher-3"]) {
        system.restart(id, Signal::KILL);
        system.wait_until_healthy();
        writeln!(connect(), "<13>more").unwrap();
        system.until_events(count);
    }
}
