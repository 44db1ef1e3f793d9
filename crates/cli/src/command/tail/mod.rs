//! `epzilla tail`: prints alerts or rejects as `run` does, each with the cursor that resumes after it.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use epzilla_alerts::{Item, Renderer};
use epzilla_client::{Client, Cursor, ErrorKind, Search, Subscribe, Subscription, internal};
use epzilla_model::{Name, words};
use epzilla_protocol::status::GetStatus;
use epzilla_sql::did_you_mean;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout};

use super::Verdict;
use crate::error::{Error, Result};
use crate::remote::{self, LONG_WAIT, Remote, Signals};
use crate::{console, input};

/// How long a signal waits for the lines that are being written.
const WRITE_GRACE: Duration = Duration::from_millis(500);
/// For the questions to a dispatcher that only serve a note.
const ASIDE_LIMIT: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Tail {
    /// Where to begin: at the oldest that is kept, now, or after the line that had this cursor
    #[arg(long, value_name = "start|now|CURSOR", default_value = "start")]
    from: Beginning,

    /// Only this trigger, or with --rejects also this stream, table or view. May be repeated
    #[arg(short, long = "trigger", value_name = "NAME")]
    triggers: Vec<String>,

    /// Only the definitions of this owner
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,

    /// Only alerts from this event time on, or from so long ago, such as 2h
    #[arg(long, value_name = "TIME", value_parser = remote::moment, conflicts_with = "rejects")]
    since: Option<SystemTime>,

    /// Only alerts before this event time
    #[arg(long, value_name = "TIME", value_parser = remote::moment, conflicts_with = "rejects")]
    until: Option<SystemTime>,

    /// Only alerts with this label. May be repeated
    #[arg(short, long = "label", value_name = "NAME=VALUE", value_parser = words::label, conflicts_with = "rejects")]
    labels: Vec<(String, String)>,

    /// Only the alert with this id, or with --rejects its withdrawal; its first digits will do
    #[arg(long, value_name = "ID", value_parser = words::id_prefix)]
    id: Option<String>,

    /// Only those that have each of these words in a name, a label or a value
    #[arg(long, value_name = "WORDS")]
    text: Option<String>,

    /// Go backwards from the newest, or from before a cursor, and end at the oldest
    #[arg(long)]
    newest_first: bool,

    /// End after so many
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,

    /// Print rejects in place of alerts
    #[arg(long)]
    rejects: bool,

    /// End once everything that has been accepted so far is processed and printed
    #[arg(long)]
    no_follow: bool,

    #[command(flatten)]
    remote: Remote,
}

#[derive(Clone)]
struct Beginning(Subscribe);

impl FromStr for Beginning {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        Ok(Self(match text.to_lowercase().as_str() {
            "start" => Subscribe::from_start(),
            "now" => Subscribe::from_now(),
            _ => Subscribe::after(text.parse().map_err(|error| format!("give `start`, `now` or a cursor: {error}"))?),
        }))
    }
}

impl Tail {
    pub fn execute(self) -> Result<Verdict> {
        self.remote.run(async |client| {
            let mut signals = Signals::catch()?;
            let mut printer = Printer { writing: None, room: self.limit.unwrap_or(u64::MAX) };
            let work = async { tokio::try_join!(self.subscribe(client, &mut printer), self.check_names(client)) };
            tokio::select! {
                biased;
                () = signals.next() => {}
                Ok(true) = spawn_blocking(input::wait_for_closed_output) => return Err(Error::OutputClosed),
                outcome = work => outcome.map(drop)?,
            }
            timeout(WRITE_GRACE, printer.finish()).await.unwrap_or(Ok(()))?;
            Ok(Verdict::Passed)
        })
    }

    async fn subscribe(&self, client: &Client, printer: &mut Printer) -> Result<()> {
        let subscribe = self.triggers.iter().map(String::as_str).fold(self.from.0.clone(), Subscribe::trigger);
        let subscribe = self.labels.iter().fold(subscribe, |subscribe, (name, value)| subscribe.label(name, value));
        let subscribe = self.owner.as_deref().into_iter().fold(subscribe, Subscribe::owner);
        let subscribe = self.id.as_deref().into_iter().fold(subscribe, Subscribe::id);
        let subscribe = self.text.as_deref().into_iter().fold(subscribe, Subscribe::text);
        let subscribe =
            self.until.into_iter().fold(self.since.into_iter().fold(subscribe, Subscribe::since), Subscribe::until);
        if self.newest_first {
            return print_backwards(internal::search(client, subscribe, self.rejects).await.map_err(explain)?, printer)
                .await;
        }
        self.print(client, internal::subscribe(client, subscribe, self.rejects).await.map_err(explain)?, printer).await
    }

    async fn print(&self, client: &Client, mut subscription: Subscription<()>, printer: &mut Printer) -> Result<()> {
        if self.no_follow {
            subscription.stop_at_now().await?;
        }
        let (mut is_out, mut explain_at) = (false, self.no_follow.then(|| Instant::now() + LONG_WAIT));
        while printer.room > 0 {
            match internal::next_page(&mut subscription).await {
                Ok(None) => {
                    warn_of(subscription.behind());
                    break;
                }
                Ok(Some(page)) => {
                    is_out = false;
                    if !page.is_empty() {
                        printer.print(&page).await?;
                    } else if explain_at.take_if(|at| *at <= Instant::now()).is_some() {
                        explain_wait(client).await;
                    }
                }
                Err(error) if error.kind() == ErrorKind::Unavailable && !self.no_follow => {
                    if !std::mem::replace(&mut is_out, true) {
                        console::warn(format_args!("{error}; still trying, and nothing will be missed"));
                    }
                }
                Err(error) => return Err(explain(error)),
            }
        }
        Ok(())
    }

    async fn check_names(&self, client: &Client) -> Result<()> {
        if !self.rejects {
            unknown_triggers(client, &self.triggers).await.into_iter().for_each(console::warn);
        }
        Ok(())
    }
}

/// A warning for each. It is no error: the log may hold that trigger's old alerts, or it may be created later.
pub async fn unknown_triggers(client: &Client, names: &[String]) -> Vec<String> {
    if names.is_empty() {
        return Vec::new();
    }
    let Ok(Ok(status)) = timeout(ASIDE_LIMIT, internal::ask(client, &GetStatus::default())).await else {
        return Vec::new();
    };
    let live: BTreeSet<&Name> = status.shards.iter().flat_map(|shard| &shard.triggers).collect();
    let warning = |name: &String| {
        let near = did_you_mean(name, live.iter().map(|name| name.as_str()));
        let hint = near.map(|near| format!("; did you mean {near}?")).unwrap_or_default();
        format!("there is no trigger {name} now{hint}")
    };
    names.iter().filter(|name| !live.contains(&Name::new(name))).map(warning).collect()
}

async fn print_backwards(mut search: Search, printer: &mut Printer) -> Result<()> {
    warn_of(search.behind());
    loop {
        let (page, next) = internal::older_page(&mut search).await.map_err(explain)?;
        printer.print(&page).await?;
        if next.is_none() || printer.room == 0 {
            return Ok(());
        }
    }
}

fn warn_of(behind: &[String]) {
    for name in behind {
        console::warn(format_args!(
            "{name} is far behind or suspended, and has more alerts to come; see `epzilla status`"
        ));
    }
}

fn explain(error: epzilla_client::Error) -> Error {
    match error.kind() {
        ErrorKind::Expired => Error::with_help(error.to_string(), "--from start begins at the oldest that is kept"),
        _ => error.into(),
    }
}

async fn explain_wait(client: &Client) {
    console::note("waiting for the nodes to process everything that has been accepted");
    if let Ok(Ok(status)) = timeout(ASIDE_LIMIT, internal::ask(client, &GetStatus::default())).await {
        status.problems.iter().for_each(|problem| console::note(format_args!("  {problem}")));
    }
}

/// Writes on another thread, so that a reader that has stopped reading cannot keep a signal from being seen.
struct Printer {
    /// How many more lines are wanted.
    room: u64,
    writing: Option<tokio::task::JoinHandle<io::Result<()>>>,
}

impl Printer {
    async fn print(&mut self, page: &[(Cursor, Item)]) -> Result<()> {
        let count = self.room.min(page.len() as u64);
        let lines = lines(&page[..count as usize])?;
        self.room -= count;
        self.writing = Some(spawn_blocking(move || {
            let mut out = io::stdout().lock();
            out.write_all(&lines).and_then(|()| out.flush())
        }));
        self.finish().await
    }

    /// Waits for a write that is under way.
    async fn finish(&mut self) -> Result<()> {
        let Some(writing) = &mut self.writing else { return Ok(()) };
        let written = writing.await;
        self.writing = None;
        written.unwrap_or_else(|panic| Err(panic.into())).map_err(Error::of_stdout)
    }
}

fn lines(page: &[(Cursor, Item)]) -> Result<Vec<u8>> {
    let (mut renderer, mut lines) = (Renderer::default(), Vec::new());
    for (cursor, item) in page {
        let cannot = |cause| Error::cannot(format_args!("read the record before the cursor {cursor}"), cause);
        renderer.write(item, Some(cursor), &mut lines).map_err(cannot)?;
        lines.push(b'\n');
    }
    Ok(lines)
}

#[cfg(test)]
mod tests {
    use epzilla_alerts::{Alert, Body, Header, Kind, Row};
    use epzilla_model::{Digest, Value};

    use super::*;

    #[test]
    fn the_cursor_comes_last_and_no_other_byte_changes() {
        let (id, row) = (Digest::default(), Row::of(&[Value::Decimal("1.50".parse().unwrap())]));
        let header = Header::new(Kind::Trigger, "o".into(), vec!["x".into()]).share();
        let item = Item { name: "t".into(), header, body: Body::Alert(Alert { id, time: None, row }) };
        let printed = lines(&[("00000000000000ab-7".parse().unwrap(), item)]).ok().unwrap();
        let line =
            format!(r#"{{"trigger":"t","id":"{id}","time":null,"row":{{"x":1.50}},"cursor":"00000000000000ab-7"}}"#);
        assert_eq!(String::from_utf8(printed).unwrap(), line + "\n");
    }
}
