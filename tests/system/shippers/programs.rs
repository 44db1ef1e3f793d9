//! With the real rsyslog, Alertmanager, Prometheus and a validator of OpenAPI, which each test starts on loopback.

use std::collections::BTreeSet;
use std::ops::Range;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::harness::web::{Hook, Web, client, free_port};
use crate::harness::{Process, Signal, System, eventually, wait_until};

const RULES: &str = r"
    CREATE VIEW logins AS SELECT timestamp, regexp_extract(message, '(\w+) password for (\w+)', 1) AS outcome,
      regexp_extract(message, '(\w+) password for (\w+)', 2) AS who FROM log;
    CREATE TRIGGER guessing WITH (sink = 'manager', incident_key = 'who', severity = 'high') AS
      SELECT who FROM logins WHERE outcome = 'Failed'
      QUALIFY count(*) OVER (PARTITION BY who ORDER BY timestamp ROWS 1000 PRECEDING) = 5;
    CREATE TRIGGER admitted WITH (sink = 'manager', resolves = 'guessing', incident_key = 'who') AS
      SELECT who FROM logins WHERE outcome = 'Accepted';";

fn get(url: &str) -> Option<Value> {
    serde_json::from_str(&client().build().unwrap().get(url).send().ok()?.text().ok()?).ok()
}

/// A system whose stream `log` has these options, and an Alertmanager that notifies a webhook.
struct Site {
    _manager: Process,
    url: String,
    notified: Hook,
    system: System,
}

impl Site {
    fn start(options: &str) -> Self {
        let (system, notified, address) =
            (System::with_defaults().started("--ha"), Hook::start(), format!("127.0.0.1:{}", free_port()));
        let config = format!(
            "route: {{receiver: hook, group_by: [who], group_wait: 0s, group_interval: 1s}}\n\
             receivers: [{{name: hook, webhook_configs: [{{url: '{}'}}]}}]",
            notified.url
        );
        system.write("manager.yml", config);
        let mut command = Command::new("prometheus-alertmanager");
        command.args([
            "--config.file=manager.yml",
            "--storage.path=manager",
            "--cluster.listen-address=",
            "--web.listen-address",
            &address,
        ]);
        let (manager, url) =
            (Process::start(command.current_dir(system.path("")).stderr(Stdio::null())), format!("http://{address}"));
        system.apply(&format!(
            "CREATE STREAM log (timestamp TIMESTAMP, message TEXT, WATERMARK FOR timestamp AS timestamp - INTERVAL '1' SECOND) {options};
             CREATE SINK manager WITH (type = 'alertmanager', url = '{url}'); {RULES}"
        ));
        Self { _manager: manager, url, notified, system }
    }

    /// It follows `auth.log`.
    fn rsyslog(&self, output: &str) -> Process {
        let folder = self.system.path("").display().to_string();
        self.system.write("auth.log", "");
        let input = format!(
            r#"global(workDirectory="{folder}") module(load="imfile") input(type="imfile" File="{folder}/auth.log" Tag="sshd:")"#
        );
        self.system.write("rsyslog.conf", format!("{input}\n{output}\n"));
        Process::start(
            Command::new("rsyslogd")
                .args(["-n", "-iNONE", "-f"])
                .arg(self.system.path("rsyslog.conf"))
                .stderr(Stdio::null()),
        )
    }

    fn log(&self, outcome: &str, users: Range<u32>, times: usize) {
        self.system.append(
            "auth.log",
            &String::from_iter(users.map(|user| format!("{outcome} password for u{user}\n"))).repeat(times),
        );
    }

    #[track_caller]
    fn until_open(&self, users: Range<u32>) {
        let (url, expected) =
            (format!("{}/api/v2/alerts", self.url), BTreeSet::from_iter(users.map(|user| format!("u{user}"))));
        let who = |alert: &Value| alert["labels"]["who"].as_str().unwrap_or("?").to_owned();
        wait_until("those incidents are open", || {
            get(&url).is_some_and(|all| expected == all.as_array().unwrap().iter().map(who).collect())
        });
    }
}

#[test]
#[ignore = "needs rsyslog and Alertmanager"]
fn a_log_file_goes_through_rsyslog_and_the_bulk_api_to_alertmanager_while_the_leaders_are_killed() {
    let site = Site::start("");
    let system = &site.system;
    let servers = system.members().into_iter().filter_map(|member| Some(format!("\"{}\"", member["http"].as_str()?)));
    let _rsyslog = site.rsyslog(&format!(
        r#"module(load="omelasticsearch")
           template(name="event" type="list" option.jsonf="on") {{
             property(outname="timestamp" name="timereported" dateFormat="rfc3339" format="jsonf")
             property(outname="message" name="msg" format="jsonf") }}
           action(type="omelasticsearch" server=[{}] searchIndex="log" template="event" bulkmode="on"
                  action.resumeRetryCount="-1" action.resumeInterval="1")"#,
        Vec::from_iter(servers).join(",")
    ));
    site.log("Failed", 0..50, 3);
    system.until_events(150);
    for (round, role) in (0..).zip(["dispatcher", "accumulator"]) {
        system.signal(&system.leader(role), Signal::KILL);
        site.log("Failed", round * 20..(round + 1) * 20, 2);
        site.until_open(0..(round + 1) * 20);
    }
    system.until_events(230);

    let notice = |status: &str| {
        site.notified
            .all()
            .iter()
            .map(|call| call.json())
            .find(|it| it["status"] == status && it["groupLabels"]["who"] == "u0")
    };
    let alert = eventually("it has notified", || notice("firing"))["alerts"][0].take();
    assert_eq!(
        [&alert["labels"]["alertname"], &alert["labels"]["severity"], &alert["annotations"]["summary"]],
        ["guessing", "high", "guessing: who=u0"]
    );
    site.log("Accepted", 0..10, 1);
    site.until_open(10..40);
    eventually("it has told of the end", || notice("resolved"));
    system.ok("sink test manager");
}

#[test]
#[ignore = "needs rsyslog and Alertmanager"]
fn a_log_file_goes_through_rsyslog_and_syslog_to_alertmanager_across_a_kill_of_the_leader() {
    let port = free_port();
    let site = Site::start(&format!("WITH (source = 'syslog', port = {port})"));
    let _rsyslog = site.rsyslog(&format!(
        r#"action(type="omfwd" target="127.0.0.1" port="{port}" protocol="tcp" TCP_Framing="octet-counted"
                  template="RSYSLOG_SyslogProtocol23Format" action.resumeRetryCount="-1" action.resumeInterval="1")"#
    ));
    site.log("Failed", 0..20, 3);
    site.system.until_events(60);
    site.system.restart(&site.system.leader("dispatcher"), Signal::KILL);
    site.log("Failed", 0..10, 2);
    site.until_open(0..10);
    site.system.until_events(80);
}

#[test]
#[ignore = "needs Prometheus"]
fn prometheus_scrapes_with_each_job_of_the_docs() {
    let docs = include_str!("../../../docs/http.md");
    let jobs = Vec::from_iter(docs.split("```yaml\n").skip(1).filter_map(|rest| Some(rest.split_once("```")?.0)));
    assert_eq!(jobs.len(), 2);
    for (job, system) in jobs.into_iter().zip([System::up(""), System::secured("").started("")]) {
        let (own, address) = (
            system.status()["http"].as_str().unwrap().split("//").nth(1).unwrap().to_owned(),
            format!("127.0.0.1:{}", free_port()),
        );
        if job.contains("https") {
            system.write("keys/subscribe.token", system.token("subscribe"));
        }
        let job = job
            .replace(r#""alpha:7480", "beta:7480", "gamma:7480""#, r#""127.0.0.1:7480""#)
            .replace("127.0.0.1:7480", &own);
        system.write("prometheus.yml", format!("global: {{scrape_interval: 1s}}\nscrape_configs:\n{job}"));
        let mut command = Command::new("prometheus");
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=series", "--web.listen-address", &address]);
        let _prometheus = Process::start(command.current_dir(system.path("")).stderr(Stdio::null()));
        let url = format!("http://{address}/api/v1/query?query=epzilla_majority");
        wait_until("it has the series", || {
            get(&url).is_some_and(|answer| answer["data"]["result"][0]["value"][1] == "1")
        });
    }
}

#[test]
#[ignore = "needs openapi-spec-validator"]
fn the_description_is_valid_openapi() {
    let system = System::up("");
    system.write("openapi.json", Web::of(&system).get("/openapi.json").send().unwrap().bytes().unwrap());
    let validator = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/python-tools/bin/openapi-spec-validator");
    let output = Command::new(validator).args(["--schema", "3.1"]).arg(system.path("openapi.json")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}
