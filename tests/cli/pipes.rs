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
