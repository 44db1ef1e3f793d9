//! `epzilla up`: runs a whole system on this machine, as real role processes, until it is told to stop.

mod home;
mod ports;
mod ready;
mod shape;
mod supervisor;

use std::convert::Infallible;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use home::Home;
use shape::{Shape, Wishes};
pub use supervisor::Programs;
use supervisor::{Failure, Supervisor};
use tokio_util::sync::CancellationToken;

use super::Verdict;
use crate::console;
use crate::error::{Error, Result};
use crate::role::{self, Signal, cancel_on};

/// Another process may take a port between its being chosen and its being bound.
const MAX_STARTS: usize = 5;

#[derive(clap::Args)]
pub struct Up {
    /// Holds the settings, the members' data and their logs. The same folder resumes
    #[arg(long, value_name = "DIR")]
    dir: PathBuf,
    #[command(flatten)]
    wishes: Wishes,
    /// The first dispatcher's port for HTTP and the console; the others take the next [default: free ones]
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    http: Option<u16>,
    /// Leave a process dead when it dies
    #[arg(long)]
    no_restart: bool,
    /// The member.toml that `epzilla keys` has written [default: the file that the settings name, if any]
    #[arg(long, value_name = "FILE", env = "EPZILLA_CREDENTIALS")]
    credentials: Option<PathBuf>,
    /// Run without credentials although the settings name an address beyond loopback
    #[arg(long)]
    insecure: bool,
    /// Stop when standard input closes, and so with the process that holds its other end
    #[arg(long, hide = true)]
    tethered: bool,
}

impl Up {
    pub fn for_demo(dir: &Path, http: Option<u16>) -> Self {
        Self {
            dir: dir.into(),
            wishes: Wishes::ha(),
            http,
            no_restart: false,
            credentials: None,
            insecure: false,
            tethered: false,
        }
    }

    pub fn execute(self) -> Result<Verdict> {
        self.execute_with(async |_, _| std::future::pending().await)
    }

    /// Once the system is ready, `beside` runs with its settings file and its console's address.
    pub fn execute_with(self, beside: impl AsyncFn(&Path, &str) -> Result<Infallible>) -> Result<Verdict> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.map_err(|error| Error::cannot("start the runtime", error))?.block_on(self.run(beside))?;
        Ok(Verdict::Passed)
    }

    async fn run(self, beside: impl AsyncFn(&Path, &str) -> Result<Infallible>) -> Result<()> {
        let stop = CancellationToken::new();
        cancel_on(&stop, &[Signal::Interrupt, Signal::Terminate, Signal::HangUp])?;
        if self.tethered {
            role::cancel_at_end_of_input(stop.clone())?;
        }
        let programs = Programs::find()?;
        let home = Home::open(&self.dir)?;
        let mut shape = home.shape(&self.wishes)?;
        home.wait_until_vacated(&shape).await?;
        for starts_left in (0..MAX_STARTS).rev() {
            ports::assign(home.address(), &mut shape.members, self.http)?;
            let settings = home.save(&shape)?;
            let host = role::host(home.address(), &settings, self.credentials.as_deref(), self.insecure)?;
            let mut supervisor = Supervisor::start(&programs, &home, &shape.members, &self.flags_of_roles());
            let outcome = tokio::select! {
                biased;
                () = stop.cancelled() => Ok(()),
                failure = self.attend(&home, ready::wait(&host, &settings, &shape.members), &shape, &mut supervisor, &beside) => Err(failure),
            };
            supervisor.stop().await;
            match outcome {
                Err(Failure { port: Some(port), .. }) if starts_left > 0 && !ports::is_free(home.address(), port) => {}
                Err(failure) => return Err(failure.error),
                Ok(()) => break,
            }
        }
        Ok(())
    }

    fn flags_of_roles(&self) -> Vec<OsString> {
        let credentials = self.credentials.iter().flat_map(|file| ["--credentials".into(), file.into()]);
        credentials.chain(self.insecure.then(|| "--insecure".into())).collect()
    }

    /// Returns only if the system does not come up.
    async fn attend(
        &self,
        home: &Home,
        ready: impl Future<Output = String>,
        shape: &Shape,
        supervisor: &mut Supervisor,
        beside: &impl AsyncFn(&Path, &str) -> Result<Infallible>,
    ) -> Failure {
        let url = tokio::select! {
            biased;
            failure = supervisor.first_failure() => return failure,
            url = ready => url,
        };
        let config = home.config();
        // A system outlives the reader of this line.
        _ = console::print(&format!("ready {} ({})", config.display(), shape.summary()));
        console::note(format_args!("The console and the HTTP API are at {url}"));
        console::note("Ctrl-C stops it. In another terminal:");
        console::note(format_args!("  export EPZILLA_CONFIG={}", home.config_for_a_shell()));
        if self.credentials.is_some() {
            console::note("  export EPZILLA_CREDENTIALS=...  # admin.toml, or another client's file");
        }
        console::note("  epzilla apply RULES; epzilla send STREAM FILE; epzilla tail --from start; epzilla status");
        tokio::select! {
            biased;
            failure = supervisor.keep_running(!self.no_restart) => failure,
            Err(error) = beside(&config, &url) => Failure { error, port: None },
        }
    }
}
