//! Against a real `nats-server`, which each test starts on loopback.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use async_nats::jetstream::{self, Context, stream};
use tokio::runtime::Runtime;

use super::{events, large, rules, until_events, until_problem};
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
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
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
            wait_until("it is under way", || events(&system) > count);
            system.restart(&system.leader(role), Signal::KILL);
        }
    });
    until_events(&system, 30_000);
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
    until_events(&system, 5);
    let rejects = system.ok("tail --rejects --no-follow");
    assert!(
        rejects.stdout.contains(r#""file":"nats:in","line":4,"#) && rejects.stdout.contains("the message is empty"),
        "{}",
        rejects.stdout
    );

    nats.server.stop(Signal::TERM);
    until_problem(&system, "the source of `trades` fails");
    nats.server = serve(&system, nats.port);
    wait_until("NATS is back", || nats.runtime.block_on(nats.context.get_stream("in")).is_ok());
    nats.publish("in.trades", &trades::events(5..9));
    until_events(&system, 9);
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
    until_events(&system, 3);
    system.stop();
    nats.publish("in.trades", &trades::events(5..7));
    nats.runtime.block_on(async { nats.context.get_stream("in").await.unwrap().purge().await.unwrap() });
    nats.publish("in.trades", &trades::events(7..8));
    system.start("");
    until_problem(&system, "no longer has offset 6, and goes on at 8");
    assert_eq!(events(&system), 3);
    system.apply(&nats.rules(", on_gap = 'skip'"));
    until_events(&system, 4);
    assert!(system.ok("tail --rejects --no-follow").stdout.contains("no longer has offset 6"));
}

#[test]
#[ignore = "needs nats-server"]
fn a_stream_that_is_created_anew_is_a_gap_however_long_it_is() {
    let mut system = System::up("");
    let nats = Nats::start(&system);
    system.apply(&nats.rules(""));
    nats.publish("in.trades", &trades::events(0..2));
    until_events(&system, 2);
    system.stop();
    let old = nats.runtime.block_on(nats.context.get_stream("in")).unwrap().cached_info().clone();
    wait_until("the new one is of another second", || {
        nats.runtime.block_on(nats.context.delete_stream("in")).unwrap();
        let new = nats.runtime.block_on(nats.context.create_stream(old.config.clone())).unwrap();
        new.cached_info().created.unix_timestamp() != old.created.unix_timestamp()
    });
    nats.publish("in.trades", &trades::events(2..7));
    system.start("");
    until_problem(&system, "no longer has offset 3, and goes on at 1");
    system.apply(&nats.rules(", on_gap = 'skip'"));
    until_events(&system, 7);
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
    until_events(&system, 75);
    until_alerts(&system, "silent", "id", "74");
    assert_eq!(system.status()["streams"][0]["late"], 0);
}
