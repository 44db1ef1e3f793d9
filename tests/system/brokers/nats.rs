//! Against a real `nats-server`, which each test starts on loopback.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use async_nats::jetstream::{self, Context, stream};
use serde_json::json;
use tokio::runtime::Runtime;

use super::{large, rules};
use crate::harness::web::{Hook, free_port};
use crate::harness::{Process, Signal, System, assert_same_lines, eventually, trades, wait_until};
use crate::live_time::{event, now, streams, until_alerts};

struct Nats {
    server: Process,
    port: u16,
    context: Context,
    runtime: Runtime,
}

fn serve(system: &System, port: u16) -> Process {
    let mut command = Command::new("nats-server");
    command.args(["-js", "-a", "127.0.0.1", "-p", &port.to_string(), "-sd"]).arg(system.path("nats"));
    Process::start(command.stderr(Stdio::null()))
}

impl Nats {
    fn start(system: &System) -> Self {
        let port = free_port();
        let (server, runtime) = (serve(system, port), Runtime::new().unwrap());
        let client =
            eventually("NATS answers", || runtime.block_on(async_nats::connect(format!("127.0.0.1:{port}"))).ok());
        let context = runtime.block_on(async { jetstream::new(client) });
        for name in ["in", "out"] {
            let config =
                stream::Config { name: name.into(), subjects: vec![format!("{name}.>")], ..Default::default() };
            runtime.block_on(context.create_stream(config)).unwrap();
        }
        Self { server, port, context, runtime }
    }

    fn rules(&self, more: &str) -> String {
        let url = format!("url = 'nats://127.0.0.1:{}'", self.port);
        rules(
            &format!("source = 'nats', {url}, stream = 'in' {more}"),
            &format!("type = 'nats', {url}, subject = 'out.large'"),
        )
    }

    fn publish(&self, subject: &'static str, lines: &str) {
        for line in lines.lines() {
            self.runtime.block_on(async {
                self.context.publish(subject, line.to_owned().into()).await.unwrap().await.unwrap()
            });
        }
    }

    fn edit(&self, change: impl FnOnce(&mut stream::Config)) {
        let mut config = self.runtime.block_on(self.context.get_stream("in")).unwrap().cached_info().config.clone();
        change(&mut config);
        self.runtime.block_on(self.context.update_stream(config)).unwrap();
    }

    fn restart(&mut self, system: &System) {
        self.server.stop(Signal::TERM);
        self.server = serve(system, self.port);
        wait_until("NATS is back", || self.runtime.block_on(self.context.get_stream("in")).is_ok());
    }

    fn created(&self) -> i64 {
        self.runtime.block_on(self.context.get_stream("in")).unwrap().cached_info().created.unix_timestamp()
    }

    fn delivered(&self) -> Vec<String> {
        self.runtime.block_on(async {
            let (stream, mut all) = (self.context.get_stream("out").await.unwrap(), Vec::new());
            for sequence in 1..=stream.cached_info().state.last_sequence {
                all.push(String::from_utf8(stream.get_raw_message(sequence).await.unwrap().payload.into()).unwrap());
            }
            all
        })
    }
}

#[test]
#[ignore = "needs nats-server"]
fn killing_the_leaders_in_mid_stream_repeats_and_skips_nothing() {
    let system = System::up("--ha");
    let nats = Nats::start(&system);
    system.apply(&nats.rules(""));
    std::thread::scope(|scope| {
        scope.spawn(|| nats.publish("in.trades", &trades::events(0..30_000)));
        for (role, count) in [("dispatcher", 2_000), ("accumulator", 6_000), ("dispatcher", 12_000)] {
            wait_until("it is under way", || system.events() > count);
            system.restart(&system.leader(role), Signal::KILL);
        }
    });
    system.until_events(30_000);
    let expected = system.alerts_of_run(&nats.rules(""), 30_000);
    assert_same_lines(&system.alerts(), &expected);
    wait_until("all are delivered", || system.status()["sinks"][0]["count"] == large(&expected).len());
    assert_same_lines(&nats.delivered(), &large(&expected));
}

#[test]
#[ignore = "needs nats-server"]
fn a_bad_message_another_subject_and_a_restart_of_the_server_block_nothing() {
    let system = System::up("");
    let mut nats = Nats::start(&system);
    system.apply(&nats.rules(", subject = 'in.trades'"));
    nats.publish("in.other", &trades::events(0..3));
    nats.publish("in.trades", &format!("not json\n\n{}", trades::events(0..5)));
    system.until_events(5);
    let rejects = system.ok("tail --rejects --no-follow");
    assert!(
        rejects.stdout.contains(r#""file":"nats:in","line":4,"#) && rejects.stdout.contains("the message is empty"),
        "{}",
        rejects.stdout
    );

    nats.server.stop(Signal::TERM);
    system.until_problem("the source of `trades` fails");
    nats.server = serve(&system, nats.port);
    wait_until("NATS is back", || nats.runtime.block_on(nats.context.get_stream("in")).is_ok());
    nats.publish("in.trades", &trades::events(5..9));
    system.until_events(9);
}

#[test]
#[ignore = "needs nats-server"]
fn expired_messages_stop_the_stream_until_the_loss_is_accepted() {
    let mut system = System::up("");
    let nats = Nats::start(&system);
    nats.publish("in.trades", &trades::events(0..2));
    system.apply(&nats.rules(", start = 'latest'"));
    wait_until("it has a place", || system.status()["position"].as_u64() > Some(2));
    nats.publish("in.trades", &trades::events(2..5));
    system.until_events(3);
    system.stop();
    nats.publish("in.trades", &trades::events(5..7));
    nats.runtime.block_on(async { nats.context.get_stream("in").await.unwrap().purge().await.unwrap() });
    nats.publish("in.trades", &trades::events(7..8));
    system.start("");
    system.until_problem("no longer has offset 6, and goes on at 8");
    assert_eq!(system.events(), 3);
    system.apply(&nats.rules(", on_gap = 'skip'"));
    system.until_events(4);
    assert!(system.ok("tail --rejects --no-follow").stdout.contains("no longer has offset 6"));
}

#[test]
#[ignore = "needs nats-server"]
fn a_stream_that_is_created_anew_is_a_gap_however_long_it_is() {
    let mut system = System::up("");
    let nats = Nats::start(&system);
    system.apply(&nats.rules(""));
    nats.publish("in.trades", &trades::events(0..2));
    system.until_events(2);
    system.stop();
    let old = nats.runtime.block_on(nats.context.get_stream("in")).unwrap().cached_info().clone();
    wait_until("the new one is of another second", || {
        nats.runtime.block_on(nats.context.delete_stream("in")).unwrap();
        let new = nats.runtime.block_on(nats.context.create_stream(old.config.clone())).unwrap();
        new.cached_info().created.unix_timestamp() != old.created.unix_timestamp()
    });
    nats.publish("in.trades", &trades::events(2..7));
    system.start("");
    system.until_problem("no longer has offset 3, and goes on at 1");
    system.apply(&nats.rules(", on_gap = 'skip'"));
    system.until_events(7);
}

#[test]
#[ignore = "needs nats-server"]
fn a_stream_that_is_edited_is_the_same_after_a_restart_of_the_server() {
    let mut system = System::up("");
    let mut nats = Nats::start(&system);
    system.apply(&nats.rules(", on_gap = 'skip'"));
    nats.publish("in.trades", &trades::events(0..3));
    system.until_events(3);
    system.stop();
    let created = nats.created();
    wait_until("NATS 2.9 tells another time, or a later one has shown that it does not", || {
        nats.restart(&system);
        nats.edit(|config| config.max_messages += 1_000);
        nats.restart(&system);
        nats.created() != created || now() / 1_000 > created + 3
    });
    nats.publish("in.trades", &trades::events(3..4));
    system.start("");
    system.until_events(4);
    assert_eq!(system.status()["streams"][0]["rejects"], 0);
}

#[test]
#[ignore = "needs nats-server"]
fn a_table_follows_overwritten_subjects_in_avro_and_protobuf_from_a_registry() {
    let (mut system, registry) = (System::up(""), Hook::start());
    let nats = Nats::start(&system);
    nats.edit(|config| config.max_messages_per_subject = 1);
    system.apply(&format!(
        "CREATE TABLE limits (subject TEXT PRIMARY KEY METADATA FROM 'subject', most BIGINT FROM 'limit.most')
           WITH (source = 'nats', url = 'nats://127.0.0.1:{}', stream = 'in', schema_registry = '{}');
         CREATE STREAM e (subject TEXT); CREATE TRIGGER known AS SELECT most FROM e JOIN limits USING (subject)",
        nats.port, registry.url
    ));
    let (avro, protobuf) = (|most: char| format!("\0\0\0\0\x01{most}"), "\0\0\0\0\x02\0\x0a\x02\x08\x09");
    registry.refuse(Some("404 Not Found"));
    nats.publish("in.a", &avro('\x02'));
    system.until_problem("the schema registry fails");
    registry.respond(|call| {
        let references = json!([{"name": "limit.proto", "subject": "a/b", "version": 3}]);
        let answer = match call.path.trim_start_matches("/alerts") {
            "/schemas/ids/1" => json!({"references": [{"name": "Limit", "subject": "limit", "version": 1}],
                "schema": r#"{"type": "record", "name": "Row", "fields": [{"name": "limit", "type": "Limit"}]}"#}),
            "/subjects/limit/versions/1?deleted=true" => {
                json!({"schema": r#"{"type": "record", "name": "Limit", "fields": [{"name": "most", "type": "long"}]}"#})
            }
            "/schemas/ids/2" => json!({"schemaType": "PROTOBUF", "references": references,
                "schema": r#"syntax = "proto3"; import "limit.proto"; message Row { Limit limit = 1; }"#}),
            "/subjects/a%2Fb/versions/3?deleted=true" => json!({"schema": r#"syntax = "proto3"; message Limit { int64 most = 1; }"#}),
            _ => return ("404 Not Found", r#"{"error_code": 40403}"#.into()),
        };
        ("200 OK", answer.to_string())
    });
    let until_read =
        |system: &System, count: u64| wait_until("it is read", || system.status()["sources"][0]["count"] == count);
    until_read(&system, 1);
    system.stop();
    nats.publish("in.a", &['\x04', '\x06', '\x08'].map(avro).join("\n"));
    nats.publish("in.gone", &avro('\x02'));
    nats.publish("in.odd", "\0\0\0\0\x07");
    nats.runtime.block_on(async { nats.context.publish("in.b", protobuf.into()).await.unwrap().await.unwrap() });
    system.start("");
    until_read(&system, 5);
    nats.publish("in.gone", "\n");
    until_read(&system, 6);
    system.send("e", "subject\nin.a\nin.b\nin.gone\nin.odd\n");
    assert_eq!(system.column("known", "most"), "4 9");
    assert!(system.ok("tail --rejects --no-follow").stdout.contains("its schema 7 cannot be used"));
    system.wait_until_healthy();
}

#[test]
#[ignore = "needs nats-server"]
fn large_messages_are_read_and_an_alert_that_is_too_large_is_set_aside() {
    let system = System::up("");
    let nats = Nats::start(&system);
    let (url, text) = (format!("url = 'nats://127.0.0.1:{}'", nats.port), "x".repeat(900_000));
    nats.publish("in.e", &String::from_iter((0..40).map(|n| format!("{{\"n\": {n}, \"text\": \"{text}\"}}\n"))));
    system.apply(&format!(
        "CREATE STREAM e (n INT, text TEXT) WITH (source = 'nats', {url}, stream = 'in');
         CREATE SINK out WITH (type = 'nats', {url}, subject = 'out.e');
         CREATE TRIGGER t WITH (sink = 'out') AS SELECT CASE WHEN n = 0 THEN text || text END AS text FROM e"
    ));
    system.until_events(40);
    wait_until("the others are delivered", || system.status()["sinks"][0]["count"] == 39);
    assert_eq!([&system.status()["sinks"][0]["refused"], &system.status()["sources"][0]["failures"]], [1, 0]);
}

#[test]
#[ignore = "needs nats-server"]
fn a_url_may_hold_a_token_or_an_escaped_password() {
    for (flags, login) in
        [(&["--auth", "t0ken"][..], "t0ken"), (&["--user", "ann", "--pass", "p@ss/w%rd"], "ann:p%40ss%2Fw%25rd")]
    {
        let (mut system, port) = (System::with_settings(""), free_port());
        system.environment.push(("EPZILLA_SECRET_URL", format!("nats://{login}@127.0.0.1:{port}").leak()));
        let (system, mut command) = (system.started(""), Command::new("nats-server"));
        command.args(["-js", "-a", "127.0.0.1", "-p", &port.to_string(), "-sd"]).arg(system.path("nats")).args(flags);
        let _server = Process::start(command.stderr(Stdio::null()));
        system.apply("CREATE STREAM e (n INT) WITH (source = 'nats', url_env = 'EPZILLA_SECRET_URL', stream = 'none')");
        system.until_problem("stream not found");
    }
}

#[test]
#[ignore = "needs nats-server"]
fn the_released_system_goes_on_from_its_offsets() {
    let mut released = crate::stored::Released::copy();
    let system = &mut released.system;
    let nats = Nats::start(system);
    system.environment.push(("EPZILLA_SECRET_NATS", format!("nats://127.0.0.1:{}", nats.port).leak()));
    system.start("");
    let scan = |second| format!("{{\"ts\":\"2026-03-01T08:00:{second}Z\",\"k\":\"k{}\"}}\n", second % 3);
    nats.publish("scans", &(11..14).map(scan).collect::<String>());
    wait_until("the new messages are read", || system.status()["sources"][0]["count"].as_u64() >= Some(14));
    assert_eq!(system.column("scan_count", "scans"), "1 1 1 2 2 2 3 3 3 4 4 4 5");
}

/// Passes bytes between a port of its own and that one, while `is_cut` does not say otherwise.
fn link(port: u16, is_cut: &'static AtomicBool) -> u16 {
    let pump = move |mut from: TcpStream, mut to: TcpStream| {
        std::thread::spawn(move || {
            let mut bytes = [0; 4_096];
            while let Ok(count @ 1..) = from.read(&mut bytes) {
                wait_until("the link is back", || !is_cut.load(Relaxed));
                _ = to.write_all(&bytes[..count]);
            }
            to.shutdown(Shutdown::Both)
        })
    };
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for (near, far) in
            listener.incoming().flatten().zip(std::iter::from_fn(|| TcpStream::connect(("127.0.0.1", port)).ok()))
        {
            pump(near.try_clone().unwrap(), far.try_clone().unwrap());
            pump(far, near);
        }
    });
    own
}

#[test]
#[ignore = "needs nats-server"]
fn time_stands_still_while_the_link_is_cut() {
    static IS_CUT: AtomicBool = AtomicBool::new(false);
    let system = System::with_defaults().started("");
    let nats = Nats::start(&system);
    let source = format!(
        "SECOND) WITH (source = 'nats', url = 'nats://127.0.0.1:{}', stream = 'in');",
        link(nats.port, &IS_CUT)
    );
    system.apply(&format!(
        "{} CREATE TRIGGER silent AS SELECT id FROM beats a WHERE NOT EXISTS (
           SELECT 1 FROM beats b WHERE b.ts > a.ts AND b.ts <= a.ts + INTERVAL '3' SECOND);",
        streams(&["beats"]).replace("SECOND);", &source)
    ));
    let begun = now();
    for id in 0..75 {
        wait_until("the next is due", || now() >= begun + 200 * id);
        IS_CUT.store((10..70).contains(&id), Relaxed);
        nats.publish("in.beats", &event(now(), id));
    }
    system.until_events(75);
    until_alerts(&system, "silent", "id", "74");
    assert_eq!(system.status()["streams"][0]["late"], 0);
}
