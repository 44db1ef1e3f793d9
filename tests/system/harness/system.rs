//! A system in a temporary folder, and the commands on it.

use std::fs::{self, File};
use std::io::Write;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::Value;

use super::process::exists;
use super::{Process, Signal, eventually, signal, wait_until};
use crate::sandbox::{Finished, Sandbox, json_lines, program};

/// Its folders are under `run/`, with the logs in `run/logs/`.
pub struct System {
    up: Option<Process>,
    sandbox: Sandbox,
    /// The network namespace in which roles and clients are started.
    pub namespace: Option<String>,
    /// Of what `up` starts.
    pub environment: Vec<(&'static str, &'static str)>,
}

impl Deref for System {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl System {
    /// Nothing runs yet.
    pub fn with_defaults() -> Self {
        Self { up: None, sandbox: Sandbox::with(&[]), namespace: None, environment: Vec::new() }
    }

    /// `settings` is the content of its TOML file. No pause of a slow test is a silence there.
    pub fn with_settings(settings: &str) -> Self {
        let (system, (before, after)) =
            (Self::with_defaults(), settings.split_once("[timing]\n").unwrap_or((settings, "")));
        system.write("run/epzilla.toml", format!("{before}\n[timing]\nshortest_silence = '1h'\n{after}"));
        system
    }

    /// Its settings name the members' credentials, so the harness has every right.
    pub fn secured(more_settings: &str) -> Self {
        let system = Self::with_settings(&format!("[security]\ncredentials = '../keys/member.toml'\n{more_settings}"));
        system.run("keys keys").expect(0, &[]);
        system
    }

    pub fn token(&self, holder: &str) -> String {
        epzilla_config::Credentials::read(&self.path(&format!("keys/{holder}.toml"))).unwrap().token
    }

    pub fn up(flags: &str) -> Self {
        Self::with_settings("").started(flags)
    }

    #[must_use]
    pub fn started(mut self, flags: &str) -> Self {
        self.start(flags);
        self
    }

    pub fn start(&mut self, flags: &str) {
        self.start_with(&program("epzilla"), flags);
    }

    /// `up` takes the roles' programs from beside `epzilla`, each time that it starts one.
    pub fn start_with(&mut self, epzilla: &Path, flags: &str) {
        let errors = File::create(self.path("up.log")).unwrap();
        let mut command = Command::new(epzilla);
        command.args(["up", "--dir", "run"]).args(flags.split_whitespace()).current_dir(self.path(""));
        let mut up = Process::start(command.envs(self.environment.clone()).stdin(Stdio::null()).stderr(errors));
        assert!(up.line().starts_with("ready"), "{}", self.read("up.log"));
        self.up = Some(up);
    }

    /// Gives the running nodes a limit, as of `ulimit -d`.
    #[cfg(target_os = "linux")]
    pub fn limit_nodes(&self, bytes: u64) {
        use rustix::process::{Pid, Resource, Rlimit, prlimit};
        for node in self.members().into_iter().filter(|member| member["role"] == "node") {
            let pid = Pid::from_raw(node["pid"].as_i64().unwrap() as i32);
            prlimit(pid, Resource::Data, Rlimit { current: Some(bytes), maximum: None }).unwrap();
        }
    }

    pub fn stop(&mut self) {
        assert_eq!(self.up.take().unwrap().stop(Signal::TERM), Some(0));
    }

    /// Nothing gets to write or say another word.
    pub fn kill_everything(&mut self) {
        let pids: Vec<_> = self.members().iter().filter_map(|member| member["pid"].as_u64()).collect();
        let mut up = self.up.take().unwrap();
        up.signal(Signal::STOP);
        pids.iter().for_each(|&pid| signal(pid as u32, Signal::KILL));
        up.stop(Signal::KILL);
    }

    /// A role's binary, with its folder under `run/`. `id` starts with the role.
    pub fn role(&self, id: &str, flags: &str) -> Command {
        let mut command = self.program(&format!("epzilla-{}", id.split('-').next().unwrap()));
        command.args(["--config", "run/epzilla.toml", "--data", &format!("run/{id}"), "--id", id]);
        command.args(flags.split_whitespace());
        command
    }

    fn program(&self, name: &str) -> Command {
        let binary = program(name);
        let binary = binary.to_str().unwrap();
        let mut command = Command::new(if self.namespace.is_some() { "ip" } else { binary });
        command.args(self.namespace.iter().flat_map(|name| ["netns", "exec", name, binary]));
        command.current_dir(self.path("")).stdin(Stdio::null());
        command
    }

    pub fn start_role(&self, id: &str, flags: &str) -> Process {
        fs::create_dir_all(self.path("run/logs")).unwrap();
        let log = File::options().create(true).append(true).open(self.path(&format!("run/logs/{id}.log"))).unwrap();
        Process::start(self.role(id, flags).stderr(log))
    }

    pub fn append(&self, name: &str, text: &str) {
        File::options().create(true).append(true).open(self.path(name)).unwrap().write_all(text.as_bytes()).unwrap();
    }

    /// Writes `ca.pem`, and for `server` and `client` a `.pem` and a `.key` that it has signed for 127.0.0.1.
    pub fn write_certificates(&self) {
        let named = |name: &str| {
            let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
            params.distinguished_name.push(DnType::CommonName, name);
            params
        };
        let mut params = named("authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        self.write("ca.pem", authority.pem());
        for name in ["server", "client"] {
            let key = KeyPair::generate().unwrap();
            self.write(&format!("{name}.pem"), named(name).signed_by(&key, &authority).unwrap().pem());
            self.write(&format!("{name}.key"), key.serialize_pem());
        }
    }

    pub fn config(&self) -> PathBuf {
        self.path("run/epzilla.toml")
    }

    pub fn client(&self, words: &str) -> Command {
        let mut command = self.program("epzilla");
        command.args(words.split_whitespace()).env("EPZILLA_CONFIG", self.config());
        command
    }

    pub fn attempt(&self, words: &str) -> Finished {
        Finished::of(&mut self.client(words))
    }

    #[track_caller]
    pub fn ok(&self, words: &str) -> Finished {
        self.attempt(words).expect(0, &[])
    }

    #[track_caller]
    pub fn apply(&self, sql: &str) -> Finished {
        self.write("applied.sql", sql);
        self.ok("apply applied.sql")
    }

    #[track_caller]
    pub fn send(&self, name: &str, content: &str) {
        self.write("sent.txt", content);
        self.ok(&format!("send {name} sent.txt"));
    }

    /// All that has been accepted so far gives these, without their cursors.
    #[track_caller]
    pub fn alerts(&self) -> Vec<String> {
        let without_cursor = |line: &str| format!("{}}}", line.rsplit_once(",\"cursor\":").unwrap().0);
        self.ok("tail --from start --no-follow").stdout.lines().map(without_cursor).collect()
    }

    /// One column of a trigger's alerts, with spaces between.
    #[track_caller]
    pub fn column(&self, trigger: &str, column: &str) -> String {
        self.ok(&format!("tail --from start --no-follow --trigger {trigger}")).column(column)
    }

    pub fn status(&self) -> Value {
        eventually("status answers", || json_lines(&self.attempt("status --json").stdout.replace('\n', "")).pop())
    }

    pub fn members(&self) -> Vec<Value> {
        self.status()["members"].as_array().unwrap().clone()
    }

    pub fn leader(&self, role: &str) -> String {
        let leads = |member: &Value| member["role"] == role && member["leader"] == true && member["state"] == "live";
        let leader = eventually("there is a leader", || self.members().into_iter().find(leads));
        leader["id"].as_str().unwrap().into()
    }

    /// Returns the process's id.
    pub fn signal(&self, id: &str, which: Signal) -> u32 {
        let member = self.members().into_iter().find(|member| member["id"] == id).unwrap();
        let pid = member["pid"].as_u64().unwrap() as u32;
        signal(pid, which);
        pid
    }

    /// Ends it, and waits until `up` has started it again.
    pub fn restart(&self, id: &str, which: Signal) {
        let old = self.signal(id, which);
        let is_back = |member: &Value| member["id"] == id && member["pid"] != old && member["state"] != "down";
        wait_until("it is back", || self.members().iter().any(is_back));
    }

    pub fn shard_of(&self, trigger: &str) -> Value {
        let has_it = |shard: &&Value| shard["triggers"].as_array().unwrap().contains(&trigger.into());
        self.status()["shards"].as_array().unwrap().iter().find(has_it).unwrap().clone()
    }

    pub fn nodes_of(&self, trigger: &str) -> Vec<String> {
        serde_json::from_value(self.shard_of(trigger)["nodes"].clone()).unwrap()
    }

    #[track_caller]
    pub fn until_problem(&self, words: &str) {
        wait_until(words, || self.status()["problems"].to_string().contains(words));
    }

    /// Until the first stream has so many, and no more.
    #[track_caller]
    pub fn until_events(&self, count: u64) {
        // One reading, since a dispatcher that has just started may answer the next with less.
        assert_eq!(eventually("the events are read", || Some(self.events()).filter(|read| *read >= count)), count);
    }

    pub fn events(&self) -> u64 {
        self.status()["streams"][0]["events"].as_u64().unwrap()
    }

    pub fn wait_until_healthy(&self) {
        wait_until("every member is back and nothing is amiss", || {
            let status = self.status();
            let is_up = |member: &Value| member["state"] != "down" && exists(member["pid"].as_u64().unwrap() as u32);
            status["problems"] == serde_json::json!([]) && status["members"].as_array().unwrap().iter().all(is_up)
        });
    }

    /// Until a complete checkpoint covers all that has been accepted.
    pub fn wait_for_checkpoint(&self) {
        let position = self.status()["position"].as_u64().unwrap();
        wait_until("a checkpoint is complete", || self.status()["checkpoint"]["position"].as_u64() >= Some(position));
    }
}

impl Drop for System {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for log in fs::read_dir(self.path("run/logs")).into_iter().flatten().flatten() {
                let text = fs::read_to_string(log.path()).unwrap_or_default();
                let lines: Vec<_> = text.lines().collect();
                eprintln!("--- {}\n{}", log.file_name().display(), lines[lines.len().saturating_sub(25)..].join("\n"));
            }
        }
    }
}
