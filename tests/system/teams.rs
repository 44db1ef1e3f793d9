//! Teams share a system: a token reaches only what it is for, ends when it should, and leaves a trace.

use std::io::{BufRead, BufReader};

use serde_json::Value;

use crate::harness::web::{Ask, Web};
use crate::harness::{System, wait_until};
use crate::sandbox::{Finished, json_lines};

const SHARED: &str = "CREATE STREAM e (n BIGINT); CREATE STREAM wages (n BIGINT);
                      CREATE TABLE blocked (n BIGINT PRIMARY KEY); CREATE TABLE vip (n BIGINT PRIMARY KEY);
                      INSERT INTO blocked VALUES (1);
                      CREATE VIEW paid AS SELECT n FROM wages;
                      CREATE SINK pager WITH (type = 'webhook', url = 'http://127.0.0.1:1');
                      CREATE TRIGGER overpaid AS SELECT 1 / n AS s FROM wages WHERE n < 987654;
                      CREATE TRIGGER hit AS SELECT n FROM e JOIN blocked USING (n);";

fn start(flags: &str, tokens: &[&str]) -> System {
    let system = System::secured("").started(flags);
    tokens.iter().for_each(|token| _ = system.run(&format!("keys keys --add {token}")).expect(0, &[]));
    system.apply(SHARED);
    system.write("n.csv", "n\n1\n2\n");
    system
}

fn by(system: &System, holder: &str, command: &str) -> Finished {
    system.attempt(&format!("{command} --credentials keys/{holder}.toml"))
}

#[test]
fn a_producer_reaches_only_its_streams_and_tables_are_a_right_of_their_own() {
    let system = start("", &["till --may send --stream E", "lists --may tables --table vip"]);
    by(&system, "send", "send blocked n.csv --replace").expect(2, &["needs the right `tables`"]);
    by(&system, "till", "send wages n.csv").expect(2, &["not for the stream `wages`"]);
    by(&system, "lists", "send blocked n.csv").expect(2, &["not for the table `blocked`"]);
    by(&system, "lists", "send e n.csv").expect(2, &["needs the right `send`"]);
    let web = Web::secured(&system);
    for (holder, path) in [("send", "blocked/events?replace"), ("till", "wages/events"), ("lists", "blocked/events")] {
        web.post(&format!("/v1/streams/{path}"), "n\n2").bearer_auth(system.token(holder)).refused(403, "token of");
    }

    by(&system, "lists", "send vip n.csv --replace").expect(0, &[]);
    by(&system, "till", "send e n.csv").expect(0, &[]);
    assert_eq!(system.column("hit", "n"), "1");
}

#[test]
fn a_team_changes_and_reads_only_what_is_its_own() {
    let system = start("", &["fraud --may apply,subscribe --owner fraud --stream e"]);
    let apply = |sql: &str, flags: &str| {
        system.write("team.sql", sql);
        by(&system, "fraud", &format!("apply team.sql {flags}"))
    };
    apply("CREATE TRIGGER own AS SELECT n FROM e", "").expect(0, &[]);
    apply("DROP TRIGGER hit", "--owner default").expect(2, &["is for the owner `fraud`"]);
    let sink = "CREATE SINK out WITH (type = 'webhook', url = 'http://127.0.0.1:1', token_env = 'EPZILLA_SECRET_A')";
    for (sql, cause) in [
        ("DROP TRIGGER hit", "default"),
        ("DELETE FROM blocked", "needs the right `tables`"),
        ("CREATE TRIGGER spy AS SELECT n FROM paid", "not for the stream `wages`"),
        ("CREATE TRIGGER spy AS SELECT n FROM hit", "whose trigger `hit` it would read"),
        ("CREATE TRIGGER spam WITH (sink = 'pager') AS SELECT n FROM e", "whose sink `pager` it would feed"),
        ("CREATE OR REPLACE STREAM wages (z BIGINT)", "`overpaid` of `default` would no longer compile"),
        (sink, "EPZILLA_SECRET_FRAUD__"),
    ] {
        ["", "--dry-run"]
            .into_iter()
            .for_each(|flags| assert!(!apply(sql, flags).expect(2, &[cause]).stderr.contains("987654")));
    }

    system.send("wages", "n\n0");
    system.send("e", "n\n1\n2");
    assert_eq!(system.alerts().len(), 3);
    let triggers = |alerts: &[Value]| {
        alerts.iter().map(|alert| alert["trigger"].as_str().unwrap().into()).collect::<Vec<String>>()
    };
    assert_eq!(triggers(&json_lines(&by(&system, "fraud", "tail --no-follow").stdout)), ["own", "own"]);
    by(&system, "fraud", "tail --no-follow --owner default").expect(2, &["is for the owner `fraud`"]);
    let (web, token) = (Web::secured(&system), system.token("fraud"));
    let get = |path| web.get(path).bearer_auth(&token);
    assert_eq!(triggers(get("/v1/alerts").expect(200)["alerts"].as_array().unwrap()), ["own", "own"]);
    let mut followed = BufReader::new(get("/v1/alerts?follow").send().unwrap()).lines().map(Result::unwrap);
    assert!(followed.by_ref().filter(|line| line.starts_with("data: ")).take(2).all(|line| line.contains("\"own\"")));
    for path in ["/v1/status", "/v1/definitions", "/metrics"] {
        let text = get(path).send().unwrap().text().unwrap();
        assert!(text.contains("\"own\"") && !text.contains("overpaid") && !text.contains("pager"), "{text}");
    }
    get("/v1/audit").refused(403, "`admin`");
}

#[test]
fn a_token_ends_when_it_is_revoked_or_expires_also_on_open_connections() {
    let system = start("--dispatchers 3", &["watch --may send,subscribe"]);
    let (web, token) = (Web::secured(&system), system.token("watch"));
    let follower = web.get("/v1/alerts?follow").bearer_auth(&token).send().unwrap();
    let mut tail = system.client("tail --credentials keys/watch.toml");
    let tail = std::thread::spawn(move || Finished::of(&mut tail));
    system.ok("revoke watch.toml");
    tail.join().unwrap().expect(2, &["revoked"]);
    assert!(follower.text().unwrap().contains("has been revoked"));
    by(&system, "watch", "send e n.csv").expect(2, &["revoked"]);
    web.get("/v1/alerts").bearer_auth(&token).refused(401, "revoked");
    system.attempt("revoke member").expect(2, &["cannot be revoked"]);
    system.ok("revoke wach --credentials keys/admin.toml").expect(0, &["warning", "wach.toml"]);
    system.ok("revoke watch --undo");
    wait_until("it is accepted again", || by(&system, "watch", "send e n.csv").status == 0);

    let mut keys = system.command("keys keys --add brief --may subscribe --expires");
    Finished::of(keys.arg("2 seconds")).expect(0, &[]);
    by(&system, "brief", "tail").expect(2, &["expired at"]);
}

#[test]
fn every_change_is_recorded_with_its_token_and_outlives_a_restart() {
    let mut system = start("", &["lists --may tables"]);
    system.write("drop.sql", "DROP TRIGGER hit");
    by(&system, "admin", "apply drop.sql --dry-run").expect(0, &[]);
    by(&system, "admin", "apply drop.sql").expect(0, &[]);
    by(&system, "lists", "send vip n.csv --replace").expect(0, &[]);
    by(&system, "admin", "revoke lists").expect(0, &[]);
    system.stop();
    system.start("");

    let acts = json_lines(&system.ok("audit --json").stdout);
    let shown = |act: &Value| ["token", "action", "detail"].map(|key| act[key].as_str().unwrap()).join(" | ");
    let expected =
        ["admin | apply | as default: dropped hit", "lists | send --replace | vip, rows: 2", "admin | revoke | lists"];
    assert_eq!(acts[1..].iter().map(shown).collect::<Vec<_>>(), expected);
    assert_eq!(json_lines(&system.ok("audit --json --token lists").stdout), acts[2..3]);
    let page = Web::secured(&system).get(&format!("/v1/audit?after={}", acts[2]["number"]));
    assert_eq!(page.bearer_auth(system.token("admin")).expect(200)["acts"].as_array().unwrap()[..], acts[3..]);
    by(&system, "lists", "send vip n.csv").expect(2, &["revoked"]);
}

#[test]
fn a_limit_that_would_not_limit_is_refused() {
    let system = System::secured("");
    for (flags, cause) in [
        ("--may admin --owner fraud", "an admin cannot be limited"),
        ("--may apply --owner Fraud", "small letters"),
        ("--may apply --owner fraud--eu", "small letters"),
        ("--may apply --stream e", "add --owner"),
        ("--may subscribe --stream e", "use --owner"),
        ("--may send --table t", "add tables to --may"),
        ("--may send --expires 2001-01-01", "not in the future"),
    ] {
        system.run(&format!("keys keys --add odd {flags}")).expect(2, &[cause]);
    }
}

#[test]
fn a_team_silences_chooses_and_tests_only_its_own_and_opens_no_public_port() {
    let system = start("", &["fraud --may apply,subscribe --owner fraud"]);
    let apply = |sql: &str| {
        system.write("own.sql", sql);
        by(&system, "fraud", "apply own.sql")
    };
    let sink = "CREATE SINK mine WITH (type = 'webhook', url = 'http://127.0.0.1:1', labels = 'severity=high'";
    apply(&format!("{sink})")).expect(2, &["add `owner = 'fraud'`"]);
    apply(&format!("{sink}, owner = 'fraud')")).expect(0, &[]);
    apply("CREATE STREAM log (message TEXT) WITH (source = 'syslog', port = 1, bind = '127.0.0.2')")
        .expect(2, &["option `bind`"]);
    for command in ["sink test pager", "sink refused pager", "sink discard pager"] {
        by(&system, "fraud", command).expect(2, &["there is no sink `pager`"]);
    }
    by(&system, "fraud", "silence add --trigger hit --for 1h").expect(2, &["there is no trigger `hit`"]);
    by(&system, "subscribe", "silence add --column n=1 --for 1h").expect(2, &["needs the right `apply`"]);
    let others = json_lines(&system.ok("silence add --trigger hit --for 1h --json").stdout).remove(0);
    by(&system, "fraud", &format!("silence end {}", others["id"].as_str().unwrap()))
        .expect(2, &["there is no silence"]);
    by(&system, "fraud", "silence add --column n=1 --for 1h").expect(0, &[]);
    let own = json_lines(&by(&system, "fraud", "silence list --json").stdout);
    assert!(own.len() == 1 && own[0]["owner"] == "fraud", "{own:?}");
}
