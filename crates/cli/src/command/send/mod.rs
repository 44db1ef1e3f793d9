//! `epzilla send`: reads files as `run` does, and returns when their events are durable.
//!
//! ```text
//! feed or follower -> pack (a thread of its own) -> window of batches -> account
//! ```

mod account;
mod delivery;
mod pack;
mod replace;

use std::path::PathBuf;
use std::sync::Arc;

use account::Account;
use delivery::{Delivery, Stop};
use epzilla_client::Client;
use epzilla_client::internal::{self, Window};
use epzilla_model::codec::tagged;
use epzilla_model::{Digest, Name, Schema};
use epzilla_pipeline::{Feed, Follower, InputReport, Monitor};
use epzilla_protocol::ingest::{Describe, FinishBackfill, GetPlaces, STALE_PLACE};
use pack::Packer;

use super::Verdict;
use crate::console;
use crate::error::{Error, Result};
use crate::input::{self, InputArgument};
use crate::remote::Remote;
use crate::report::{Gauge, RejectsFile};

const LEAST_RATE: f64 = 0.001;

#[derive(clap::Args)]
pub struct Send {
    /// The stream or table
    #[arg(value_name = "NAME")]
    name: String,

    /// A file, which may be compressed, or - for standard input. Several are merged by time
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// First order the events by time, so that none is late
    #[arg(long, conflicts_with = "follow")]
    sort: bool,

    /// Send no faster than this
    #[arg(long, value_name = "EVENTS_PER_S", value_parser = rate)]
    rate: Option<f64>,

    /// Go on as the files grow, are truncated or are rotated, until SIGINT or SIGTERM. A FILE may be a pattern such as
    /// 'logs/*.log'. The system keeps the place, so a later run sends only the rest
    #[arg(short, long)]
    follow: bool,

    /// Make these the table's only rows, in one step
    #[arg(long, conflicts_with_all = ["follow", "rate"])]
    replace: bool,

    /// Delete the table's rows that have these primary keys
    #[arg(long, conflicts_with_all = ["replace", "backfill"])]
    delete: bool,

    /// The events are history: none is late, and they fill the triggers' state without alerts
    #[arg(long, conflicts_with_all = ["follow", "replace"])]
    backfill: bool,

    /// Write every reject to this file, as JSON Lines
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,

    /// Exit with status 1 if there are more rejects than this
    #[arg(long, value_name = "N", default_value_t = 0)]
    max_rejects: u64,

    #[command(flatten)]
    remote: Remote,
}

impl Send {
    pub fn execute(self) -> Result<Verdict> {
        self.check_files()?;
        self.remote.run(async |client| self.send(client).await)
    }

    /// A pipe has no place to keep, and is simply read until it ends.
    fn follows_files(&self) -> bool {
        let is_pipe =
            |file: &PathBuf| file.as_os_str() == "-" || file.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir());
        self.follow && !self.files.iter().any(is_pipe)
    }

    fn check_files(&self) -> Result<()> {
        if self.follow && self.files.len() > 1 && !self.follows_files() {
            return Err(Error::with_help("--follow takes a pipe only alone", "start another `epzilla send` for it"));
        }
        for file in self.files.iter().filter(|file| file.as_os_str() != "-") {
            let cannot_read =
                |cause: &dyn std::fmt::Display| Error::cannot(format_args!("read {}", file.display()), cause);
            match file.metadata() {
                Ok(metadata) if metadata.is_dir() => return Err(cannot_read(&"it is a folder; name its files")),
                Err(cause) if !self.follow => return Err(cannot_read(&cause)),
                _ => {}
            }
        }
        Ok(())
    }

    async fn send(&self, client: &Client) -> Result<Verdict> {
        let input = internal::ask(client, &Describe { name: Name::new(&self.name) }).await?;
        let mut schema = epzilla_definitions::schema(&input)
            .map_err(|cause| Error::cannot(format_args!("read the declaration of {}", input.name), cause))?;
        if self.replace && !schema.is_table() {
            return Err(Error::new(format!("--replace is for tables, and {} is a stream", schema.name)));
        } else if self.backfill && schema.is_table() {
            return Err(Error::new(format!("--backfill is for streams, and {} is a table", schema.name)));
        } else if self.delete {
            schema = schema.of_keys().map_err(Error::new)?.into();
        }
        let files: Vec<_> =
            self.files.iter().map(|file| InputArgument::new(schema.name.clone(), file.clone())).collect();
        let (feed, gauge) = self.open(&schema, &files)?;
        let rejects = self.rejects.as_deref().map(|path| RejectsFile::create(path, &[], &files)).transpose()?;
        let (inputs, monitor) = (feed.iter().flat_map(|feed| feed.inputs.clone()).collect(), gauge.monitor.clone());
        let mut account = Account::new(schema.clone(), inputs, gauge, rejects, self.sort);
        account.is_live = self.follow;
        let packer = Packer { input, schema, deletes: self.delete };
        let outcome = match feed {
            None => self.follow(client, packer, &monitor, &mut account).await,
            Some(feed) if self.replace => replace::table(client, feed, packer, &mut account, self.max_rejects).await,
            Some(feed) => {
                let delivery =
                    Delivery::new(Window::new(client, self.backfill), &mut account, self.follow, Stop::Soon)?;
                delivery.run(packer.read(feed)?).await.map(Option::unwrap_or_default)
            }
        };
        let rejects = account.close(outcome, self.rejects.as_deref())?;
        if self.backfill {
            internal::ask(client, &FinishBackfill {}).await?.iter().for_each(console::warn);
        }
        Ok(if rejects > self.max_rejects { Verdict::Failed } else { Verdict::Passed })
    }

    /// There is no feed if files are followed.
    fn open(&self, schema: &Arc<Schema>, files: &[InputArgument]) -> Result<(Option<Feed>, Gauge)> {
        if self.follows_files() {
            return Ok((None, Gauge { monitor: Monitor::default(), size: None, typed: false }));
        }
        let (mut inputs, gauge) = input::open(&vec![schema; files.len()], files, false)?;
        inputs.sort = self.sort;
        Ok((Some(self.rate.into_iter().fold(Feed::open(schema, inputs)?, Feed::paced)), gauge))
    }

    /// It begins again whenever the system has other places than it has thought, as when the last batch of a sender
    /// that was killed is stored only after this one has started.
    async fn follow(
        &self,
        client: &Client,
        packer: Packer,
        monitor: &Monitor,
        account: &mut Account,
    ) -> Result<Vec<InputReport>> {
        let (host, request) =
            (sysinfo::System::host_name().unwrap_or_default(), GetPlaces { target: packer.input.name.clone() });
        loop {
            let places = internal::ask(client, &request).await?;
            let trails = places.iter().map(|(id, place)| tagged::decode(place).map(|trail| (*id, trail)));
            let trails = trails
                .collect::<std::result::Result<_, _>>()
                .map_err(|cause| Error::cannot("read a file's place", cause))?;
            let follower = Follower::new(&packer.schema, &self.files, &host, trails, monitor)?.paced(self.rate);
            let packed =
                packer.clone().follow(follower, places.iter().map(|(id, it)| (*id, Digest::of_bytes(it))).collect())?;
            let stop = if self.rate.is_some() { Stop::Soon } else { Stop::AtPresentEnd(monitor.clone()) };
            if let Some(reports) = Delivery::new(Window::new(client, false), account, true, stop)?.run(packed).await? {
                return Ok(reports);
            }
            account.progress.above(|| console::warn(format_args!("{STALE_PLACE}; going on from where that has come")));
        }
    }
}

fn rate(text: &str) -> std::result::Result<f64, String> {
    let rate = text.parse().ok().filter(|rate: &f64| rate.is_finite() && *rate >= LEAST_RATE);
    rate.ok_or_else(|| format!("give a number of events a second, of at least {LEAST_RATE}"))
}
