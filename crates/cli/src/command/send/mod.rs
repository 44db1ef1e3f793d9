//! `epzilla send`: reads files as `run` does, and returns when their events are durable.
//!
//! ```text
//! feed -> pack (a thread of its own) -> window of batches -> account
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
use epzilla_model::{Name, Schema};
use epzilla_pipeline::Feed;
use epzilla_protocol::ingest::{Describe, FinishBackfill};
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

    /// A file, which may be gzipped, or - for standard input. Several are merged by time
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// First order the events by time, so that none is late
    #[arg(long, conflicts_with = "follow")]
    sort: bool,

    /// Send no faster than this
    #[arg(long, value_name = "EVENTS_PER_S", value_parser = rate)]
    rate: Option<f64>,

    /// Go on as the file grows, is truncated or is rotated, until SIGINT or SIGTERM
    #[arg(short, long)]
    follow: bool,

    /// Make these the table's only rows, in one step
    #[arg(long, conflicts_with_all = ["follow", "rate"])]
    replace: bool,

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

    fn check_files(&self) -> Result<()> {
        if self.follow && self.files.len() > 1 {
            return Err(Error::with_help("--follow takes one file", "start one `epzilla send` for each"));
        }
        for file in self.files.iter().filter(|file| file.as_os_str() != "-") {
            let cannot_read =
                |cause: &dyn std::fmt::Display| Error::cannot(format_args!("read {}", file.display()), cause);
            if file.metadata().map_err(|cause| cannot_read(&cause))?.is_dir() {
                return Err(cannot_read(&"it is a folder; name its files"));
            }
        }
        Ok(())
    }

    async fn send(&self, client: &Client) -> Result<Verdict> {
        let input = internal::ask(client, &Describe { name: Name::new(&self.name) }).await?;
        let schema = epzilla_definitions::schema(&input)
            .map_err(|cause| Error::cannot(format_args!("read the declaration of {}", input.name), cause))?;
        if self.replace && !schema.is_table() {
            return Err(Error::new(format!("--replace is for tables, and {} is a stream", schema.name)));
        }
        if self.backfill && schema.is_table() {
            return Err(Error::new(format!("--backfill is for streams, and {} is a table", schema.name)));
        }
        let files: Vec<_> =
            self.files.iter().map(|file| InputArgument::new(schema.name.clone(), file.clone())).collect();
        let (feed, gauge, stop) = self.open(&schema, &files)?;
        let rejects = self.rejects.as_deref().map(|path| RejectsFile::create(path, &[], &files)).transpose()?;
        let mut account = Account::new(&feed, gauge, rejects, self.sort);
        let packer = Packer::new(input, schema, &feed);
        let outcome = if self.replace {
            replace::table(client, feed, packer, &mut account, self.max_rejects).await
        } else {
            Delivery::new(Window::new(client, self.backfill), &mut account, self.follow, stop)?
                .run(packer.start(feed)?)
                .await
        };
        let rejects = account.close(outcome, self.rejects.as_deref())?;
        if self.backfill {
            internal::ask(client, &FinishBackfill {}).await?.iter().for_each(console::warn);
        }
        Ok(if rejects > self.max_rejects { Verdict::Failed } else { Verdict::Passed })
    }

    fn open(&self, schema: &Arc<Schema>, files: &[InputArgument]) -> Result<(Feed, Gauge, Stop)> {
        let (feed, gauge, stop) = match files[0].path().filter(|path| self.follow && path.is_file()) {
            Some(path) => {
                let file = path.display().to_string();
                let on_restart =
                    move |what: &str| console::note(format_args!("{file} was {what}; reading it from its start"));
                let feed = Feed::follow(schema, path, on_restart)?;
                let gauge = Gauge { monitor: feed.monitor.clone(), size: None, typed: false };
                let stop = Stop::AtPresentEnd(feed.monitor.clone());
                (feed, gauge, stop)
            }
            None => {
                let (mut inputs, gauge) = input::open(&vec![schema; files.len()], files, false)?;
                inputs.sort = self.sort;
                (Feed::open(schema, inputs)?, gauge, Stop::Soon)
            }
        };
        Ok(match self.rate {
            Some(rate) => (feed.paced(rate), gauge, Stop::Soon),
            None => (feed, gauge, stop),
        })
    }
}

fn rate(text: &str) -> std::result::Result<f64, String> {
    let rate = text.parse().ok().filter(|rate: &f64| rate.is_finite() && *rate >= LEAST_RATE);
    rate.ok_or_else(|| format!("give a number of events a second, of at least {LEAST_RATE}"))
}
