//! The `main` of each role's binary: flags, logging and signals around the role's own `run`.
//!
//! It exits with 0 when it is told to stop, and with 2 when it cannot start or go on.

use std::net::{IpAddr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process;
use std::sync::Arc;
use std::time::Duration;
use std::{env, io, thread};

use clap::{CommandFactory, FromArgMatches};
use epzilla_common::host::Host;
use epzilla_common::security::Keys;
use epzilla_common::{MemberId, Role};
use epzilla_config::{Settings, check_name};
use epzilla_member::{Fatal, Launch};
use tokio_util::sync::CancellationToken;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::error::{Error, Result};
use crate::{COULD_NOT_RUN, console, invocation, memory};

/// They only move messages. Whatever computes or blocks has other threads.
const RUNTIME_THREADS: usize = 2;
/// A role survives being cut off at any point, so a stop need not wait for a slow one.
const STOP_WITHIN: Duration = Duration::from_secs(3);
/// They report each failed call, which the roles expect and handle.
const NOISY_LIBRARIES: [&str; 2] = ["openraft", "tarpc"];

#[derive(clap::Parser)]
#[command(version, after_help = "EPZILLA_LOG sets the level of the log: error, warn, info, debug or trace.")]
struct Arguments {
    /// The system's settings
    #[arg(long, value_name = "FILE", env = "EPZILLA_CONFIG")]
    config: PathBuf,
    /// This member's own folder, which is created if need be
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// This member's name, unique in the system
    #[arg(long, value_name = "NAME", value_parser = check_name)]
    id: String,
    /// The cluster in which this node serves. Without one it is a spare
    #[arg(long, value_name = "NAME", value_parser = check_name)]
    cluster: Option<String>,
    /// How many shards this node computes at once [default: its cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    threads: Option<u16>,
    /// IP, IP:PORT or :PORT [default: the address in the settings, and a free port]
    #[arg(long, value_name = "ADDRESS", value_parser = Listen::parse)]
    listen: Option<Listen>,
    /// Where this dispatcher serves HTTP and the console: IP, IP:PORT or :PORT [default: its own address, and a free
    /// port]
    #[arg(long, value_name = "ADDRESS", value_parser = Listen::parse)]
    http: Option<Listen>,
    /// The member.toml that `epzilla keys` has written [default: the file that the settings name]
    #[arg(long, value_name = "FILE", env = "EPZILLA_CREDENTIALS")]
    credentials: Option<PathBuf>,
    /// Listen beyond loopback without credentials, so that anyone who reaches this member can read and change
    /// everything
    #[arg(long)]
    insecure: bool,
    /// Stop when standard input closes, and so with the process that holds its other end
    #[arg(long, hide = true)]
    tethered: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Listen {
    ip: Option<IpAddr>,
    port: u16,
}

impl Listen {
    fn parse(text: &str) -> std::result::Result<Self, &'static str> {
        let whole = text.parse().map(|address: SocketAddr| Self { ip: Some(address.ip()), port: address.port() });
        let either = whole.or_else(|_| text.parse().map(|ip| Self { ip: Some(ip), port: 0 })).ok();
        let any = either.or_else(|| Some(Self { ip: None, port: text.strip_prefix(':')?.parse().ok()? }));
        any.ok_or("write an address such as 10.0.0.1, 10.0.0.1:7400 or :7400")
    }
}

pub fn nameserver() -> u8 {
    main(Role::NameServer, async |launch, _| epzilla_nameserver::run(launch).await)
}

pub fn dispatcher() -> u8 {
    main(Role::Dispatcher, async |launch, http| {
        let running = epzilla_dispatcher::run_with(launch, Some(&epzilla_connectors::Registry), |member, router| {
            epzilla_connectors::read_sources(member, router);
            http.into_iter()
                .for_each(|listener| epzilla_gateway::start(member, listener, &epzilla_connectors::Registry));
        });
        running.await
    })
}

pub fn node() -> u8 {
    main(Role::Node, async |launch, _| epzilla_node::run(launch).await)
}

pub fn accumulator() -> u8 {
    main(Role::Accumulator, async |launch, _| {
        epzilla_accumulator::run_with(launch, epzilla_connectors::feed_sinks).await
    })
}

/// A dispatcher gets the socket for HTTP.
fn main(role: Role, run: impl AsyncFnOnce(Launch, Option<TcpListener>) -> std::result::Result<(), Fatal>) -> u8 {
    memory::prepare();
    let arguments = match Arguments::of(role) {
        Ok(arguments) => arguments,
        Err(help) if !help.use_stderr() => help.exit(),
        Err(mistake) => {
            mistake.to_string().lines().for_each(console::note);
            return COULD_NOT_RUN;
        }
    };
    match serve(role, arguments, run) {
        Ok(()) => 0,
        Err(error) => {
            error.report();
            COULD_NOT_RUN
        }
    }
}

/// The file name of a role's program, without an extension.
pub(crate) fn program(role: Role) -> &'static str {
    match role {
        Role::NameServer => "epzilla-nameserver",
        Role::Dispatcher => "epzilla-dispatcher",
        Role::Node => "epzilla-node",
        Role::Accumulator => "epzilla-accumulator",
    }
}

impl Arguments {
    fn of(role: Role) -> clap::error::Result<Self> {
        let about = match role {
            Role::NameServer => "Tell clients which dispatcher or accumulator to use",
            Role::Dispatcher => "Take events and definitions, and keep the replicated log",
            Role::Node => "Compute triggers",
            Role::Accumulator => "Keep the alerts, and serve them to subscribers",
        };
        let command = Self::command().name(program(role)).about(about);
        let only_for_nodes = |flag: clap::Arg| flag.hide(role != Role::Node);
        let command = command.mut_arg("http", |flag| flag.hide(role != Role::Dispatcher));
        let mut command = command.mut_arg("cluster", only_for_nodes).mut_arg("threads", only_for_nodes);
        let arguments = Self::from_arg_matches(&command.try_get_matches_from_mut(invocation::arguments())?)?;
        if (arguments.cluster.is_some() || arguments.threads.is_some()) && role != Role::Node {
            return Err(
                command.error(clap::error::ErrorKind::UnknownArgument, "only a node takes --cluster and --threads")
            );
        }
        if arguments.http.is_some() && role != Role::Dispatcher {
            return Err(command.error(clap::error::ErrorKind::UnknownArgument, "only a dispatcher takes --http"));
        }
        Ok(arguments)
    }

    fn launch(self, role: Role, stop: CancellationToken) -> Result<(Launch, Option<TcpListener>)> {
        let mut settings = Settings::load(&self.config).map_err(|error| Error::new(error.to_string()))?;
        settings.threads =
            self.threads.map_or_else(|| thread::available_parallelism().map_or(1, usize::from), usize::from);
        let Listen { ip, port } = self.listen.unwrap_or_default();
        let ip = ip.unwrap_or(settings.network.address);
        let http = self.http.unwrap_or_default();
        let http = SocketAddr::new(http.ip.unwrap_or(ip), http.port);
        let host =
            host(if ip.is_loopback() { http.ip() } else { ip }, &settings, self.credentials.as_deref(), self.insecure)?;
        let listen =
            || TcpListener::bind(http).map_err(|cause| Error::cannot(format_args!("listen for HTTP on {http}"), cause));
        let http = (role == Role::Dispatcher).then(listen).transpose()?;
        let launch = Launch {
            host,
            disk: epzilla_store::os_disk(&self.data),
            listen: (ip, port).into(),
            settings: Arc::new(settings),
            id: MemberId(self.id),
            cluster: self.cluster,
            pid: process::id(),
            stop,
        };
        Ok((launch, http))
    }
}

/// For a member that listens on `ip`.
pub(crate) fn host(ip: IpAddr, settings: &Settings, credentials: Option<&Path>, is_insecure: bool) -> Result<Host> {
    match Keys::load(credentials, settings).map_err(Error::new)? {
        Some(keys) if !keys.are_a_members() => Err(Error::with_help(
            format!("{} holds a client's credentials", keys.place),
            "a role needs the member.toml that `epzilla keys` has written",
        )),
        None if !ip.is_loopback() && !is_insecure => Err(Error::with_help(
            format!("{ip} is not a loopback address, and without credentials anyone who reaches it has every right"),
            "make them with `epzilla keys DIR` and pass --credentials DIR/member.toml, or pass --insecure",
        )),
        keys => Ok(Host::os().with_keys(keys)),
    }
}

fn serve(
    role: Role,
    arguments: Arguments,
    run: impl AsyncFnOnce(Launch, Option<TcpListener>) -> std::result::Result<(), Fatal>,
) -> Result<()> {
    start_logging()?;
    epzilla_common::raise_file_limit();
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(RUNTIME_THREADS).enable_all().build();
    let runtime = runtime.map_err(|error| Error::cannot("start the runtime", error))?;
    let outcome = runtime.block_on(async {
        let stop = CancellationToken::new();
        cancel_on(&stop, &[Signal::Interrupt, Signal::Terminate])?;
        if arguments.tethered {
            cancel_at_end_of_input(stop.clone())?;
        }
        let (launch, http) = arguments.launch(role, stop.clone())?;
        tokio::select! {
            biased;
            outcome = run(launch, http) => outcome.map_err(|Fatal(cause)| Error::new(cause))?,
            () = async { stop.cancelled().await; tokio::time::sleep(STOP_WITHIN).await } => {}
        }
        tracing::info!("stopped");
        Ok(())
    });
    runtime.shutdown_background();
    outcome
}

fn start_logging() -> Result<()> {
    let wanted = env::var("EPZILLA_LOG").ok().filter(|text| !text.is_empty());
    let mut targets: Targets = wanted.as_deref().unwrap_or("info").parse().map_err(|error| {
        Error::with_help(format!("EPZILLA_LOG: {error}"), "write, for example, `debug` or `info,openraft=debug`")
    })?;
    if targets.default_level().is_none() {
        targets = targets.with_default(LevelFilter::INFO);
    }
    for library in NOISY_LIBRARIES {
        if targets.iter().all(|(target, _)| target != library) {
            targets = targets.with_target(library, LevelFilter::OFF);
        }
    }
    // Otherwise a closed standard error would be reported on standard error, with a panic.
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    tracing_subscriber::registry().with(targets).with(lines).init();
    Ok(())
}

pub(crate) fn cancel_at_end_of_input(stop: CancellationToken) -> Result<()> {
    let watcher = thread::Builder::new().spawn(move || {
        _ = io::copy(&mut io::stdin(), &mut io::sink());
        stop.cancel();
    });
    watcher.map(drop).map_err(|error| Error::cannot("start a thread", error))
}

#[derive(Clone, Copy)]
pub(crate) enum Signal {
    Interrupt,
    Terminate,
    HangUp,
}

/// From its return on, these signals no longer end the process. It needs a runtime.
#[cfg(unix)]
pub(crate) fn cancel_on(stop: &CancellationToken, signals: &[Signal]) -> Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    for wanted in signals {
        let kind = match wanted {
            Signal::Interrupt => SignalKind::interrupt(),
            Signal::Terminate => SignalKind::terminate(),
            Signal::HangUp => SignalKind::hangup(),
        };
        let (mut arrivals, stop) =
            (signal(kind).map_err(|error| Error::cannot("handle signals", error))?, stop.clone());
        tokio::spawn(async move { arrivals.recv().await.map(|()| stop.cancel()) });
    }
    Ok(())
}

#[cfg(not(unix))]
pub(crate) fn cancel_on(stop: &CancellationToken, _: &[Signal]) -> Result<()> {
    let stop = stop.clone();
    tokio::spawn(async move { tokio::signal::ctrl_c().await.map(|()| stop.cancel()) });
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_may_lack_its_ip_or_its_port() {
        let listen = |ip: &str, port| Ok(Listen { ip: ip.parse().ok(), port });
        assert_eq!(Listen::parse("127.0.0.2:80"), listen("127.0.0.2", 80));
        assert_eq!(Listen::parse("::1"), listen("::1", 0));
        assert_eq!(Listen::parse(":80"), listen("", 80));
        assert!(["", "80", ":x", "host:80"].iter().all(|text| Listen::parse(text).is_err()));
    }
}
