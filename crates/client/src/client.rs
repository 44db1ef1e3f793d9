//! The handle from which everything else starts.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use epzilla_common::Role;
use epzilla_common::host::Host;
use epzilla_common::rpc::Request;
use epzilla_common::security::Keys;
use epzilla_config::Settings;
use epzilla_protocol::beacon;
use epzilla_protocol::inquiry::Question;
use futures::FutureExt;

use crate::error::{ErrorKind, Result};
use crate::route::{Directory, Limits, Route, Stay};
use crate::{
    Advance, Alert, Applied, Apply, Decide, Decision, History, Producer, Query, Reject, Revision, Rows, Search,
    Subscribe, Subscription, Why,
};

const DEFAULT_PATIENCE: Duration = Duration::from_secs(5);
/// A longer patience is cut to this, so that no deadline overflows.
const MAX_PATIENCE: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

/// How a [`Client`] behaves.
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    pub(crate) patience: Duration,
    credentials: Option<PathBuf>,
}

impl Default for Options {
    fn default() -> Self {
        Self { patience: DEFAULT_PATIENCE, credentials: None }
    }
}

impl Options {
    /// About how long a call goes on trying while no system, or no majority of it, answers. The default is 5 seconds.
    ///
    /// A system that answers and pushes back is waited for without a limit.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.patience = patience.min(MAX_PATIENCE);
        self
    }

    /// A file that `epzilla keys` has written, in place of the one that the settings name.
    pub fn credentials(mut self, file: impl Into<PathBuf>) -> Self {
        self.credentials = Some(file.into());
        self
    }
}

/// A handle on one running system. Clones are cheap, and share their connections.
///
/// Every call finds a live member by itself and repeats what is in doubt, without repeating its effect. A client stays
/// with the system that it met first, also through a restart on other ports.
#[derive(Clone)]
pub struct Client {
    pub(crate) directory: Arc<Directory>,
    pub(crate) patience: Duration,
}

impl Client {
    /// Finds the system that a settings file names, such as the `epzilla.toml` that `epzilla up` writes.
    pub async fn connect(config: impl AsRef<Path>) -> Result<Self> {
        Self::connect_with(config, Options::default()).await
    }

    /// As [`connect`](Self::connect), with other options.
    ///
    /// ```no_run
    /// # use std::time::Duration;
    /// # use epzilla_client::{Client, Options};
    /// # async fn example() -> Result<(), epzilla_client::Error> {
    /// let options = Options::default().patience(Duration::from_secs(60));
    /// let client = Client::connect_with("run/epzilla.toml", options).await?;
    /// # Ok(())
    /// # }
    /// ```
    pub async fn connect_with(config: impl AsRef<Path>, options: Options) -> Result<Self> {
        let (host, path) = (Host::os(), config.as_ref().to_owned());
        let settings = load(&host, path.clone()).await?;
        let (file, named) = (options.credentials.clone(), settings.clone());
        let keys = host.work(move || Keys::load(file.as_deref(), &named)).await;
        let host = host.with_keys(keys.map_err(|cause| ErrorKind::Config.because(cause))?);
        Self::find(host, settings, Some(path), options).await
    }

    /// The file is read again for each probe, since a system that restarts may write other addresses there.
    pub(crate) async fn find(host: Host, settings: Settings, file: Option<PathBuf>, options: Options) -> Result<Self> {
        let (name, prober) = (settings.name.clone(), host.clone());
        let probe = move |limit| {
            let (host, settings, file) = (prober.clone(), settings.clone(), file.clone());
            async move {
                let settings = match file {
                    Some(path) => load(&host, path).await.unwrap_or(settings),
                    None => settings,
                };
                beacon::probe(&host, &settings, limit).await
            }
            .boxed()
        };
        Self::meet(Directory::new(host, &name, Box::new(probe)), options).await
    }

    pub(crate) async fn meet(directory: Directory, Options { patience, .. }: Options) -> Result<Self> {
        directory.meet(patience).await.map_err(|message| ErrorKind::Unavailable.because(message))?;
        Ok(Self { directory: Arc::new(directory), patience })
    }

    /// Creates, changes or drops definitions. When it returns, the triggers see every event that is sent afterwards.
    ///
    /// An error of the kind [`Invalid`](ErrorKind::Invalid) shows every mistake in the SQL, on several lines.
    pub async fn apply(&self, apply: Apply) -> Result<Applied> {
        let request = apply.request(self.directory.new_id(), self.directory.tokens_owner());
        self.ask(&request, Limits::for_apply(&request)).await.map(Applied::of).map_err(|error| match error.kind() {
            ErrorKind::Expired => ErrorKind::Changed.because(error),
            _ => error,
        })
    }

    /// The applies that have changed something, the newest first.
    pub async fn history(&self, history: History) -> Result<Vec<Revision>> {
        Ok(self.ask(&history.0, Limits::ORDINARY).await?.into_iter().map(Revision::of).collect())
    }

    /// What an event would cause at once, given all that have been acknowledged. It stores nothing.
    pub async fn decide(&self, decide: &Decide) -> Result<Decision> {
        Decision::of(self.ask(&decide.request(), Limits::ORDINARY).await?)
    }

    /// Runs a query, or back-tests triggers, once over the retained events and the tables.
    pub async fn query(&self, query: Query) -> Result<Rows> {
        Rows::ask(self, Question::Query(query.0)).await
    }

    /// The events behind an alert, or why there was none, in lines for people.
    pub async fn why(&self, why: Why) -> Result<Vec<String>> {
        Ok(Rows::ask(self, why.question(self, None).await?).await?.explanation().await?.lines)
    }

    /// Raises watermarks, so that windows close and deadlines fire without another event. None is ever lowered.
    ///
    /// Flush the producers first: an event that arrives afterwards may be late.
    pub async fn advance(&self, advance: Advance) -> Result<()> {
        self.ask(&advance.request()?, Limits::ORDINARY).await.map(drop)
    }

    /// Starts a producer, on a task of its own.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn producer(&self) -> Producer {
        Producer::start(self, false)
    }

    /// Starts a producer of history. Its events are never late, fill the triggers' state once they are flushed, and
    /// give no alerts.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn backfill(&self) -> Producer {
        Producer::start(self, true)
    }

    /// Subscribes to alerts.
    pub async fn alerts(&self, subscribe: Subscribe) -> Result<Subscription<Alert>> {
        Subscription::to_alerts(self, subscribe).await
    }

    /// Searches the alerts, from the newest backwards. With [`Subscribe::after`] it begins before that cursor's alert.
    pub async fn search(&self, subscribe: Subscribe) -> Result<Search> {
        Search::open(self, subscribe, false).await
    }

    /// Subscribes to rejects: those of all producers, and the rows on which a trigger or view failed.
    pub async fn rejects(&self, subscribe: Subscribe) -> Result<Subscription<Reject>> {
        Subscription::to_rejects(self, subscribe).await
    }

    /// One call to any dispatcher.
    pub(crate) async fn ask<R: Request>(&self, request: &R, limits: Limits) -> Result<R::Reply> {
        Route::new(self, Role::Dispatcher, Stay::Briefly).call(request, limits, |refusal| refusal).await
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("system", &self.directory.name).finish_non_exhaustive()
    }
}

async fn load(host: &Host, path: PathBuf) -> Result<Settings> {
    host.work(move || Settings::load(&path)).await.map_err(|error| ErrorKind::Config.because(error))
}
