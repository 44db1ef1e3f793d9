//! Against a real `mosquitto` with its default limits, which each test starts on loopback.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use super::{large, rules};
use crate::harness::web::free_port;
use crate::harness::{Process, Signal, System, assert_same_lines, trades, wait_until};

struct Mosquitto {
    server: Process,
    port: u16,
}

impl Mosquitto {
    fn start(system: &System, port: u16, more: &str) -> Self {
        // As root it would change to a user who cannot read the folder.
        system.write("mosquitto.conf", format!("user root\nallow_anonymous true\nlistener {port} 127.0.0.1\n{more}"));
        let server = Process::start(
            Command::new("mosquitto").args(["-c", "mosquitto.conf"]).current_dir(system.path("")).stderr(Stdio::null()),
        );
        wait_until("mosquitto answers", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { server, port }
    }

    fn client(&self, program: &str, flags: &str) -> Command {
        let mut command = Command::new(program);
        command.args(["-h", "127.0.0.1", "-q", "1", "-p", &self.port.to_string()]).args(flags.split_whitespace());
        command
    }

    fn publish(&self, flags: &str, lines: &str) {
        let mut publisher = self.client("mosquitto_pub", &format!("-l {flags}")).stdin(Stdio::piped()).spawn().unwrap();
        publisher.stdin.take().unwrap().write_all(lines.as_bytes()).unwrap();
        assert!(publisher.wait().unwrap().success());
    }
}

fn until_subscribed(system: &System) {
    wait_until("it has subscribed", || system.status()["position"].as_u64() > Some(1));
}

#[test]
#[ignore = "needs mosquitto"]
fn killing_the_leaders_in_mid_stream_loses_and_repeats_no_reading() {
    let system = System::up("--ha");
    let broker = Mosquitto::start(&system, free_port(), "max_queued_messages 0");
    let url = format!("url = 'mqtt://127.0.0.1:{}'", broker.port);
    let rules =
        rules(&format!("source = 'mqtt', {url}, topic = 'in/+'"), &format!("type = 'mqtt', {url}, topic = 'out'"));
    let session = "-t out -c -i reader";
    assert!(broker.client("mosquitto_sub", &format!("{session} -E")).status().unwrap().success());
    system.apply(&rules);
    until_subscribed(&system);
    for (part, role) in (0..).zip(["dispatcher", "accumulator", "dispatcher"]) {
        let leader = system.leader(role);
        std::thread::scope(|scope| {
            scope.spawn(|| broker.publish("-t in/trades", &trades::events(part * 10_000..(part + 1) * 10_000)));
            wait_until("it is under way", || system.events() > part * 10_000);
            system.restart(&leader, Signal::KILL);
        });
    }
    system.until_events(30_000);
    let expected = system.alerts_of_run(&rules, 30_000);
    assert_same_lines(&system.alerts(), &expected);
    let (mut reader, mut delivered) = (Process::start(&mut broker.client("mosquitto_sub", session)), Vec::new());
    while delivered.len() < large(&expected).len() {
        delivered.extend(Some(reader.line()).filter(|alert| !delivered.contains(alert)));
    }
    assert_same_lines(&delivered, &large(&expected));
}

/// Passes bytes to and from that port, but none to it while `is_mute`.
fn link(port: u16, is_mute: &'static AtomicBool) -> u16 {
    let pump = |mut from: TcpStream, mut to: TcpStream, is_mute: &'static AtomicBool| {
        std::thread::spawn(move || {
            let mut bytes = [0; 4_096];
            while let Ok(count @ 1..) = from.read(&mut bytes) {
                _ = to.write_all(&bytes[..if is_mute.load(SeqCst) { 0 } else { count }]);
            }
            to.shutdown(std::net::Shutdown::Both)
        })
    };
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        static NEVER: AtomicBool = AtomicBool::new(false);
        for near in listener.incoming().flatten() {
            let Ok(far) = TcpStream::connect(("127.0.0.1", port)) else { continue };
            pump(near.try_clone().unwrap(), far.try_clone().unwrap(), is_mute);
            pump(far, near, &NEVER);
        }
    });
    own
}

#[test]
#[ignore = "needs mosquitto"]
fn a_reading_whose_acknowledgement_is_lost_counts_once_and_a_lost_session_is_reported() {
    static IS_MUTE: AtomicBool = AtomicBool::new(false);
    let mut system = System::up("");
    let mut broker = Mosquitto::start(&system, free_port(), "");
    system.apply(&format!(
        "CREATE STREAM readings (topic TEXT METADATA FROM 'topic', celsius DOUBLE METADATA FROM 'value')
           WITH (source = 'mqtt', url = 'mqtt://127.0.0.1:{}', topic = 'site/+/celsius');
         CREATE TRIGGER hot AS SELECT split_part(topic, '/', 2) AS site FROM readings WHERE celsius > 90",
        link(broker.port, &IS_MUTE)
    ));
    until_subscribed(&system);
    broker.publish("-t site/a/celsius -r", "97.5\n");
    system.until_events(1);
    IS_MUTE.store(true, SeqCst);
    broker.publish("-t site/b/celsius", &format!("99\n99\nwarm\n{}", "20\n".repeat(5_000)));
    system.until_events(5_004);
    system.kill_everything();
    IS_MUTE.store(false, SeqCst);
    system.start("");
    wait_until("it reads again", || system.status()["sources"][0]["state"] == "running");
    broker.publish("-t site/c/celsius", "99\n");
    system.until_events(5_005);
    assert_eq!(
        (system.column("hot", "site"), &system.status()["streams"][0]["rejects"]),
        ("a b b c".into(), &1.into())
    );

    broker.server.stop(Signal::KILL);
    system.until_problem("the source of `readings` fails");
    let _broker = Mosquitto::start(&system, broker.port, "");
    wait_until("it is reported", || system.ok("tail --rejects --no-follow").stdout.contains("has lost the session"));
    system.until_problem("the source of `readings` may have missed messages before");
}

#[test]
#[ignore = "needs mosquitto"]
fn a_table_follows_retained_messages_over_tls_and_an_alert_that_is_too_large_is_set_aside() {
    let (system, secure) = (System::up(""), free_port());
    system.write_certificates();
    let tls = format!(
        "listener {secure} 127.0.0.1\ncafile ca.pem\ncertfile server.pem\nkeyfile server.key\nrequire_certificate true"
    );
    let broker =
        Mosquitto::start(&system, free_port(), &format!("max_packet_size 1000\nmessage_size_limit 500\n{tls}"));
    broker.publish("-t limits/a -r", "{\"most\": 1}\n");
    broker.publish("-t limits/b -r", "{\"most\": 2}\n");
    let rules = |certificate: &str| {
        let options = format!("url = 'mqtts://127.0.0.1:{secure}', ca_file = 'ca.pem' {certificate}");
        format!(
            "CREATE TABLE limits (topic TEXT METADATA FROM 'topic', site TEXT AS split_part(topic, '/', 2), most INT NOT NULL, PRIMARY KEY (site))
               WITH (source = 'mqtt', topic = 'limits/#', {options});
             CREATE STREAM e (site TEXT, note TEXT); CREATE SINK out WITH (type = 'mqtt', topic = 'out', {options});
             CREATE TRIGGER known WITH (sink = 'out') AS SELECT most, note FROM e JOIN limits USING (site)"
        )
    };
    system.apply(&rules(""));
    system.until_problem("cannot connect to the MQTT broker");
    system.apply(&rules(", cert_file = 'client.pem', key_file = 'client.key'"));
    wait_until("it has both", || system.status()["sources"][0]["count"] == 2);
    assert!(broker.client("mosquitto_pub", "-t limits/a -r -n").status().unwrap().success());
    wait_until("it has the deletion", || system.status()["sources"][0]["count"] == 3);
    system.send("e", &format!("site,note\na,\nb,{}\nb,\n", "x".repeat(2_000)));
    assert_eq!(system.column("known", "most"), "2 2");
    wait_until("one is delivered", || system.status()["sinks"][0]["count"] == 1);
    assert!(system.ok("sink refused out").stdout.contains("takes packets of up to 1000 bytes"));

    // The broker does not announce its other limit.
    system.send("e", &format!("site,note\nb,{}\nb,\n", "x".repeat(600)));
    wait_until("the next is delivered", || system.status()["sinks"][0]["count"] == 2);
    assert!(system.ok("sink refused out").stdout.contains("the message is too large"));
}
