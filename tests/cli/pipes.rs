//! Standard input and output as pipes that stay open. A fault here shows as a test that never ends.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};

use crate::sandbox::{EVENTS, RULES, Sandbox};

fn start(sandbox: &Sandbox, threads: usize) -> Child {
    let mut command = sandbox.command(&format!("run r.sql --input e=- --threads {threads}"));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

#[test]
fn each_alert_comes_as_soon_as_it_is_final_and_as_from_a_file() {
    let sandbox = Sandbox::with(&[("r.sql", RULES), ("e.csv", EVENTS)]);
    let expected = sandbox.run("run r.sql --input e=e.csv").stdout;
    for threads in [1, 3] {
        let mut child = start(&sandbox, threads);
        let (mut stdin, mut stdout) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()));
        let mut alerts = String::new();
        // The first write ends in the middle of the second event.
        for part in <[_; 2]>::from(EVENTS.split_at(EVENTS.len() - 6)) {
            stdin.write_all(part.as_bytes()).unwrap();
            stdout.read_line(&mut alerts).unwrap();
        }
        drop(stdin);
        assert!(child.wait().unwrap().success());
        assert_eq!(alerts, expected);
    }
}

#[test]
#[cfg(unix)]
fn a_closed_output_ends_the_run_quietly_while_the_input_is_open() {
    let sandbox = Sandbox::with(&[("r.sql", RULES)]);
    for threads in [1, 3] {
        let mut child = start(&sandbox, threads);
        let mut stdin = child.stdin.take().unwrap();
        stdin.write_all(EVENTS.as_bytes()).unwrap();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
    }
}

#[test]
fn a_silence_lets_current_events_through_and_passes_their_deadlines() {
    let rules = "CREATE STREAM e (ts TIMESTAMP, k VARCHAR, WATERMARK FOR ts AS ts) WITH (idle_timeout = '200ms');
        CREATE TRIGGER counted AS SELECT count(*) OVER (ORDER BY ts) AS n FROM e;
        CREATE TRIGGER last AS SELECT k FROM e a WHERE NOT EXISTS (
          SELECT 1 FROM e b WHERE b.k = a.k AND b.ts > a.ts AND b.ts <= a.ts + INTERVAL '1' SECOND);";
    let sandbox = Sandbox::with(&[("r.sql", rules)]);
    for threads in [1, 3] {
        let mut child = start(&sandbox, threads);
        let (mut stdin, stdout) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()));
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis();
        writeln!(stdin, r#"{{"ts": {now}, "k": "a"}}"#).unwrap();
        let alerts = Vec::from_iter(stdout.lines().take(2).map(Result::unwrap));
        assert!(alerts[0].contains("counted") && alerts[1].contains("last"), "{alerts:?}");
        drop(stdin);
        child.wait().unwrap();
    }
}

#[test]
fn an_arrival_time_must_be_in_a_file() {
    let rules = "CREATE STREAM e (k VARCHAR, n INT, ts TIMESTAMP METADATA FROM 'arrival_time', WATERMARK FOR ts AS ts);
        CREATE TRIGGER t AS SELECT ts FROM e";
    let files = [
        ("r.sql", rules),
        ("with.csv", "k,n,ts\na,1,2026-01-01\n"),
        ("e.csv", "k,n\na,1\n"),
        ("e.json", r#"{"k":"a"}"#),
    ];
    let sandbox = Sandbox::with(&files);
    assert_eq!(sandbox.run("run r.sql --input e=with.csv").expect(0, &[]).column("ts"), "2026-01-01T00:00:00Z");
    sandbox.run("run r.sql --input e=e.csv").expect(2, &["only a running system knows"]);
    sandbox.run("run r.sql --input e=e.json").expect(1, &["only a running system knows"]);
}
