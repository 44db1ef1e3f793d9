//! What the commands on a running system share: finding it, signals, and saying why they wait.

use std::convert::Infallible;
use std::env;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use epzilla_client::{Client, ErrorKind, Options, internal};
use epzilla_common::host::Host;
use epzilla_model::words;
use tokio::time::sleep;

use crate::console;
use crate::error::{Error, Result};

const CONFIG_VARIABLE: &str = "EPZILLA_CONFIG";
/// As `up` names it in its folder.
const CONFIG_FILE: &str = "epzilla.toml";
/// A wait is explained once it has lasted this long.
pub const LONG_WAIT: Duration = Duration::from_secs(3);
const FAREWELL: Duration = Duration::from_millis(100);
const LOOK_EVERY: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Remote {
    /// The system's settings file, or the folder of `epzilla up` [default: $EPZILLA_CONFIG]
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// A file that `epzilla keys` has written [default: the one that the settings name]
    #[arg(long, value_name = "FILE", env = "EPZILLA_CREDENTIALS")]
    pub credentials: Option<PathBuf>,

    /// How long to go on trying while no system, or no majority of it, answers
    #[arg(long, value_name = "SECONDS", default_value_t = 5)]
    patience: u32,
}

impl Remote {
    /// Connects, and runs `work` to its end. Threads that are still blocked then are left behind.
    pub fn run<T>(&self, work: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
        let config = self.config()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|cause| Error::cannot("start the runtime", cause))?;
        let outcome = runtime.block_on(async {
            let options = Options::default().patience(Duration::from_secs(self.patience.into()));
            let options = self.credentials.iter().fold(options, Options::credentials);
            let client = Client::connect_with(&config, options).await.map_err(|error| match error.kind() {
                ErrorKind::Unavailable => Error::with_help(
                    error.to_string(),
                    format!(
                        "if it runs, check --credentials, the release, and the addresses in {}; `epzilla up` starts one",
                        config.display()
                    ),
                ),
                _ => error.into(),
            })?;
            tokio::select! {
                biased;
                outcome = work(&client) => outcome,
                never = explain_pushback(&client) => match never {},
            }
        });
        runtime.shutdown_background();
        outcome
    }

    /// As `run`, but a signal ends the work. What that drops gets a moment to say so to the system.
    pub fn run_until_signal<T>(&self, work: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
        self.run(async |client| {
            let mut signals = Signals::catch()?;
            let outcome = tokio::select! {
                biased;
                () = signals.next() => Err(Error::new("it has been cancelled")),
                outcome = work(client) => outcome,
            };
            if outcome.is_err() {
                sleep(FAREWELL).await;
            }
            outcome
        })
    }

    pub fn config(&self) -> Result<PathBuf> {
        let from_variable = || env::var_os(CONFIG_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from);
        let path = self.config.clone().or_else(from_variable).ok_or_else(|| {
            let help =
                format!("pass --config FILE or set {CONFIG_VARIABLE}; `epzilla up --dir DIR` writes DIR/{CONFIG_FILE}");
            Error::with_help("no system is named", help)
        })?;
        Ok(if path.is_dir() { path.join(CONFIG_FILE) } else { path })
    }
}

impl From<epzilla_client::Error> for Error {
    fn from(error: epzilla_client::Error) -> Self {
        match error.kind() {
            ErrorKind::Unavailable => {
                Self::with_help(error.to_string(), "`epzilla status` shows which members are down")
            }
            _ => Self::new(error.to_string()),
        }
    }
}

impl Error {
    /// Shows the mistakes that the system has found in some SQL, and then only says `summary`.
    pub fn in_sql(error: epzilla_client::Error, summary: &str) -> Self {
        let message = error.to_string();
        if error.kind() != ErrorKind::Invalid || !message.starts_with("error") && !message.contains('\n') {
            return error.into();
        }
        console::rendered(&message);
        Self::new(summary)
    }
}

/// Parses a time, or a span before now.
pub fn moment(text: &str) -> std::result::Result<SystemTime, String> {
    words::moment(text, Host::os().now()).map(internal::to_std)
}

/// One note for each long wait.
async fn explain_pushback(client: &Client) -> Infallible {
    let mut explained = false;
    loop {
        sleep(LOOK_EVERY).await;
        let pushback = internal::pushback(client).filter(|(lasted, _)| *lasted >= LONG_WAIT - LOOK_EVERY);
        if let Some((_, why)) = pushback.as_ref().filter(|_| !explained) {
            console::note(format_args!("waiting: {why}"));
        }
        explained = pushback.is_some();
    }
}

/// SIGINT and SIGTERM. Once there is one of these, they no longer end the process.
pub struct Signals {
    #[cfg(unix)]
    both: (tokio::signal::unix::Signal, tokio::signal::unix::Signal),
    #[cfg(windows)]
    both: (tokio::signal::windows::CtrlC, tokio::signal::windows::CtrlBreak),
}

impl Signals {
    pub fn catch() -> Result<Self> {
        Self::register().map_err(|cause| Error::cannot("listen for signals", cause))
    }

    #[cfg(unix)]
    fn register() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self { both: (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?) })
    }

    #[cfg(windows)]
    fn register() -> io::Result<Self> {
        use tokio::signal::windows::{ctrl_break, ctrl_c};
        Ok(Self { both: (ctrl_c()?, ctrl_break()?) })
    }

    /// Cancel-safe.
    pub async fn next(&mut self) {
        let (first, second) = &mut self.both;
        tokio::select! {
            biased;
            _ = first.recv() => {}
            _ = second.recv() => {}
        }
    }
}

/// On standard output, in one line.
pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    serde_json::to_writer(&mut out, value)
        .map_err(io::Error::from)
        .and_then(|()| writeln!(out))
        .and_then(|()| out.flush())
        .map_err(Error::of_stdout)
}
