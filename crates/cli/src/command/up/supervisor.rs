//! Starts the members' processes, restarts those that die, and stops them.
//!
//! Each stops when its standard input closes. That is how it is asked to, and why none outlives an `up` that is killed.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::net::IpAddr;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use epzilla_common::{Backoff, Role};
use tokio::process::{Child, Command};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::home::Home;
use super::ports;
use super::shape::Planned;
use crate::error::{Error, Result};
use crate::{console, invocation, role};

const KILL_AFTER: Duration = Duration::from_secs(4);
/// The pause before a restart doubles between these, and starts anew once a process has outlasted the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A larger log is set aside when its member starts, in place of the last such one.
const MAX_LOG_BYTES: u64 = 16 << 20;
/// How much of a log's end is searched for the error.
const LAST_WORDS_BYTES: u64 = 8 << 10;

/// The folder that has the roles' programs.
pub struct Programs(PathBuf);

impl Programs {
    pub fn find() -> Result<Self> {
        let own = invocation::program().map_err(|error| Error::cannot("find the path of this program", error))?;
        let programs = Self(own.with_file_name(""));
        let roles = [Role::NameServer, Role::Dispatcher, Role::Node, Role::Accumulator];
        match roles.map(|role| programs.of(role)).into_iter().find(|path| !path.is_file()) {
            Some(missing) => Err(Error::with_help(
                format!("{} is missing", missing.display()),
                "the four roles' programs belong beside `epzilla`; `cargo build` and `cargo install` make them all",
            )),
            None => Ok(programs),
        }
    }

    pub fn of(&self, role: Role) -> PathBuf {
        self.0.join(role::program(role)).with_extension(env::consts::EXE_EXTENSION)
    }
}

/// A member has ended before the system was ready.
pub struct Failure {
    pub error: Error,
    /// The one that it was to listen on.
    pub port: Option<u16>,
}

pub struct Supervisor {
    keepers: JoinSet<()>,
    failures: mpsc::Receiver<Failure>,
    policy: watch::Sender<Policy>,
    stop: CancellationToken,
}

/// What follows the end of a process.
#[derive(Clone, Copy)]
enum Policy {
    Fail,
    Restart,
    Leave,
}

impl Supervisor {
    pub fn start(programs: &Programs, home: &Home, members: &[Planned], flags: &[OsString]) -> Self {
        let (report, failures) = mpsc::channel(1);
        let (policy, stop, mut keepers) = (watch::Sender::new(Policy::Fail), CancellationToken::new(), JoinSet::new());
        for member in members {
            let keeper = Keeper {
                member: member.clone(),
                program: programs.of(member.role),
                flags: flags.to_vec(),
                config: home.config(),
                data: home.data(&member.id),
                log: home.log(&member.id),
                address: home.address(),
                stop: stop.clone(),
            };
            keepers.spawn(keeper.keep(policy.subscribe(), report.clone()));
        }
        Self { keepers, failures, policy, stop }
    }

    pub async fn first_failure(&mut self) -> Failure {
        match self.failures.recv().await {
            Some(failure) => failure,
            None => std::future::pending().await,
        }
    }

    /// Returns only if a member has failed just before.
    pub async fn keep_running(&mut self, restarts: bool) -> Failure {
        self.policy.send_replace(if restarts { Policy::Restart } else { Policy::Leave });
        self.first_failure().await
    }

    pub async fn stop(self) {
        self.stop.cancel();
        self.keepers.join_all().await;
    }
}

/// Looks after one member.
struct Keeper {
    member: Planned,
    program: PathBuf,
    flags: Vec<OsString>,
    config: PathBuf,
    data: PathBuf,
    log: PathBuf,
    address: IpAddr,
    stop: CancellationToken,
}

impl Keeper {
    async fn keep(self, policy: watch::Receiver<Policy>, report: mpsc::Sender<Failure>) {
        let (id, mut port) = (&self.member.id, self.member.port);
        let mut backoff = Backoff::new(FIRST_PAUSE, LONGEST_PAUSE);
        loop {
            let started = Instant::now();
            let ending = match self.run(port).await {
                Ok(Some(ending)) => ending,
                Ok(None) => return,
                Err(error) => format!("cannot run {}: {error}", self.program.display()),
            };
            let policy = *policy.borrow();
            match policy {
                Policy::Fail => {
                    let help = format!("its log is {}", self.log.display());
                    let error = Error::with_help(format!("{id} did not start: {ending}"), help);
                    _ = report.try_send(Failure { error, port });
                    return;
                }
                Policy::Leave => return console::warn(format_args!("{id} has ended: {ending}")),
                Policy::Restart => console::warn(format_args!("{id} has ended, and is restarted: {ending}")),
            }
            if started.elapsed() >= LONGEST_PAUSE {
                backoff.reset();
            }
            if self.stop.run_until_cancelled(sleep(backoff.next_pause())).await.is_none() {
                return;
            }
            // On any other port it is still found, through the other peers.
            port = self.member.port.filter(|&port| ports::is_free(self.address, port));
        }
    }

    /// Runs the process once. Returns why it has ended, unless it was told to.
    async fn run(&self, port: Option<u16>) -> io::Result<Option<String>> {
        let log = self.open_log()?;
        let first_byte = log.metadata()?.len();
        let mut child = self.command(port).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(log).spawn()?;
        let tether = child.stdin.take();
        if let Some(status) = self.stop.run_until_cancelled(child.wait()).await {
            return Ok(Some(self.cause(status?, first_byte)));
        }
        drop(tether);
        thaw(&child);
        if timeout(KILL_AFTER, child.wait()).await.is_err() {
            _ = child.kill().await;
        }
        Ok(None)
    }

    fn command(&self, port: Option<u16>) -> Command {
        let mut command = Command::new(&self.program);
        command.arg("--config").arg(&self.config).arg("--data").arg(&self.data);
        command.args(["--id", &self.member.id, "--tethered"]).args(&self.flags);
        command.args(self.member.cluster.iter().flat_map(|cluster| ["--cluster", cluster]));
        command.args(port.into_iter().flat_map(|port| ["--listen".into(), format!(":{port}")]));
        let http = self.member.http.filter(|&port| ports::is_free(self.address, port));
        command.args(http.into_iter().flat_map(|port| ["--http".into(), format!(":{port}")]));
        // Ctrl-C then reaches only `up`, which would otherwise see its members die.
        #[cfg(unix)]
        command.process_group(0);
        command
    }

    fn open_log(&self) -> io::Result<File> {
        let open = || {
            self.log.parent().map_or(Ok(()), fs::create_dir_all)?;
            if self.log.metadata().is_ok_and(|log| log.len() > MAX_LOG_BYTES) {
                fs::rename(&self.log, self.log.with_extension("log.old"))?;
            }
            File::options().create(true).append(true).open(&self.log)
        };
        open().map_err(|error| io::Error::other(format!("{}: {error}", self.log.display())))
    }

    /// The error that the process has logged since `first_byte`, or else its status.
    fn cause(&self, status: ExitStatus, first_byte: u64) -> String {
        let mut end = Vec::new();
        _ = File::open(&self.log).and_then(|mut log| {
            log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(LAST_WORDS_BYTES).max(first_byte)))?;
            log.read_to_end(&mut end)
        });
        let end = String::from_utf8_lossy(&end);
        end.lines().rev().find_map(|line| line.strip_prefix("error: ")).map_or_else(|| status.to_string(), Into::into)
    }
}

/// A process that has been stopped by a signal cannot end by itself.
#[cfg(unix)]
fn thaw(child: &Child) {
    use rustix::process::{Pid, Signal, kill_process};
    if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
        _ = kill_process(pid, Signal::CONT);
    }
}

#[cfg(not(unix))]
fn thaw(_: &Child) {}
