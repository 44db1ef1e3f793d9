//! Credentials keep strangers out, and each client to its own rights.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream, UdpSocket};

use epzilla_config::Credentials;

use crate::harness::{Process, System};
use crate::sandbox::{EVENTS, Finished, RULES};

fn secured(more_settings: &str) -> System {
    let system = System::secured(more_settings);
    system.write("rules.sql", RULES);
    system.write("e.csv", EVENTS);
    system
}

#[test]
fn each_token_allows_its_own_commands_and_no_others() {
    let system = secured("").started("--ha");
    system.run("keys keys --add both --may send,subscribe").expect(0, &[]);
    let commands =
        ["apply rules.sql", "status", "advance 2020-01-01 --all", "send e e.csv --max-rejects 9", "tail --no-follow"];
    let allowed = |holder: &str| {
        commands.map(|command| {
            let done = system.attempt(&format!("{command} --credentials keys/{holder}.toml"));
            assert!(done.status == 0 || done.stderr.contains("needs the right"), "{done:?}");
            u8::from(done.status == 0)
        })
    };
    let rights = ["admin", "send", "subscribe", "both"].map(allowed);
    assert_eq!(rights, [[1, 1, 1, 1, 1], [0, 0, 0, 1, 0], [0, 0, 0, 0, 1], [0, 0, 0, 1, 1]]);
    assert_eq!(system.column("seen", "k"), "a b a b a b");
}

#[test]
fn strangers_and_revoked_or_altered_tokens_are_refused() {
    let system = secured("revoked = ['subscribe']").started("");
    system.attempt("tail --credentials keys/subscribe.toml").expect(2, &["revoked"]);
    system.write("altered.toml", system.read("keys/send.toml").replace("~send~send~", "~send~admin~"));
    system.attempt("status --credentials altered.toml").expect(2, &["not issued"]);

    system.run("keys others").expect(0, &[]);
    system
        .attempt("status --patience 1 --credentials others/admin.toml")
        .expect(2, &["no member", "others/admin.toml"]);
    system.write("plain.toml", system.read("run/epzilla.toml").replace("credentials =", "#"));
    system.attempt("status --patience 1 --config plain.toml").expect(2, &["no member", "without credentials"]);
    Finished::of(&mut system.role("node-2", "--credentials keys/admin.toml")).expect(2, &["client's credentials"]);
}

#[test]
fn keys_are_private_never_overwritten_and_never_shown() {
    let system = secured("");
    let mut up = system.command("up --dir run");
    let mut up = Process::start(up.env("EPZILLA_LOG", "trace,tarpc=trace").stderr(std::process::Stdio::null()));
    assert!(up.line().starts_with("ready"));
    system.ok("apply rules.sql --credentials keys/admin.toml");
    system.run("keys keys").expect(2, &["never overwritten"]);
    let mode =
        std::os::unix::fs::PermissionsExt::mode(&system.path("keys/member.toml").metadata().unwrap().permissions());
    assert_eq!(mode & 0o077, 0);

    let logs =
        ["nameserver", "dispatcher", "node", "accumulator"].map(|role| system.read(&format!("run/logs/{role}-1.log")));
    let shown =
        [logs.concat(), system.status().to_string(), system.ok("replay run/dispatcher-1 --triggers").stdout].concat();
    for holder in ["member", "admin"] {
        let credentials = Credentials::read(&system.path(&format!("keys/{holder}.toml"))).unwrap();
        let text = credentials.to_toml();
        let mut secrets = text.split(['"', '\n', '~']).filter(|piece| piece.len() == 64);
        assert!(secrets.clone().count() > 2 && secrets.all(|secret| !shown.contains(secret)));
    }
}

/// The address is one of those kept for documentation. No host has it, so nothing can be bound or sent.
#[test]
fn a_role_refuses_another_address_than_loopback_without_credentials() {
    let system = System::with_settings("name = 'a'\nfounders = ['dispatcher-1']\n");
    let attempt = |flags: &str| Finished::of(&mut system.role("node-1", &format!("--listen 192.0.2.1 {flags}")));
    attempt("").expect(2, &["not a loopback address", "--insecure", "epzilla keys"]);
    system.run("keys keys").expect(0, &[]);
    for flags in ["--insecure", "--credentials keys/member.toml"] {
        attempt(flags).expect(2, &["cannot listen"]);
    }
}

#[test]
fn garbage_costs_only_its_connection() {
    for system in [secured("").started("--no-restart"), System::up("--no-restart")] {
        system.apply(RULES);
        let mut chance = fastrand::Rng::with_seed(5);
        for address in system.members().iter().map(|member| member["address"].as_str().unwrap()) {
            for start in [&b""[..], b"\x16\x03\x01", b"EPZN\x01\0", b"EPZN\x01\0\0\0\0\x20", b"EPZN\x01\0\x7f\0\0\0"] {
                let garbage: Vec<_> = start.iter().copied().chain((0..chance.u8(..)).map(|_| chance.u8(..))).collect();
                UdpSocket::bind("127.0.0.1:0").unwrap().send_to(&garbage, address).unwrap();
                let mut connection = TcpStream::connect(address).unwrap();
                _ = connection.write_all(&garbage).and_then(|()| connection.shutdown(Shutdown::Write));
                _ = connection.read_to_end(&mut Vec::new());
            }
        }
        system.send("e", EVENTS);
        assert_eq!(system.column("seen", "k"), "a b");
        system.wait_until_healthy();
    }
}
