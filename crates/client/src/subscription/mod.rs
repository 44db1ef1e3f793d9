//! Following the alert log, without a gap or a repeat.

mod cursor;
mod item;
mod reader;
mod search;
mod subscribe;

use std::collections::VecDeque;
use std::fmt;

pub use cursor::Cursor;
use epzilla_alerts::{Item, Renderer};
use epzilla_model::{Name, Position};
use epzilla_protocol::alerts::Start;
use epzilla_protocol::ingest::GetPosition;
use epzilla_protocol::runs::{AwaitDelayed, Delayed};
use futures::FutureExt;
use futures::future::BoxFuture;
pub use item::{Alert, Reject};
use reader::{Page, Reader};
pub use search::Search;
use subscribe::Beginning;
pub use subscribe::Subscribe;
use tokio::sync::watch;

use crate::Client;
use crate::error::{ErrorKind, Result};
use crate::route::Limits;

/// Alerts or rejects in the order of the system's log, each once, whichever members fail. A slow reader holds up
/// nobody.
///
/// ```no_run
/// # use epzilla_client::{Client, Cursor, ErrorKind, Subscribe};
/// # fn save(_: Cursor) {}
/// # async fn example(client: Client, saved: Cursor) -> Result<(), epzilla_client::Error> {
/// let mut alerts = client.alerts(Subscribe::after(saved)).await?;
/// loop {
///     match alerts.next().await {
///         Ok(Some(alert)) => {
///             println!("{}", alert.json());
///             save(alert.cursor());
///         }
///         Ok(None) => return Ok(()),
///         Err(error) if error.kind() == ErrorKind::Unavailable => eprintln!("{error}"),
///         Err(error) => return Err(error),
///     }
/// }
/// # }
/// ```
pub struct Subscription<T> {
    client: Client,
    convert: Convert<T>,
    renderer: Renderer,
    /// The next read. It is kept here so that a cancelled `next` loses neither a page nor track of a failing member.
    reading: BoxFuture<'static, (Reader, Result<Page>)>,
    /// What is left of the last page, and where that page ends.
    items: VecDeque<(Cursor, Item)>,
    page_end: Option<Cursor>,
    frontier: Position,
    /// After the last item that was given.
    given: Option<Cursor>,
    /// A read looks at it when it begins.
    end: watch::Sender<Option<Position>>,
    /// What is still to be asked on reaching `end`: a trigger in the background gives its alerts later in the log.
    delayed: Option<AwaitDelayed>,
    names: Vec<Name>,
    owner: Option<Name>,
    behind: Vec<String>,
}

type Convert<T> = fn(Cursor, &Item, &mut Renderer) -> Result<T>;

impl Subscription<Alert> {
    pub(crate) async fn to_alerts(client: &Client, subscribe: Subscribe) -> Result<Self> {
        Self::open(client, subscribe, false, Alert::read).await
    }
}

impl Subscription<Reject> {
    pub(crate) async fn to_rejects(client: &Client, subscribe: Subscribe) -> Result<Self> {
        Self::open(client, subscribe, true, Reject::read).await
    }
}

impl Subscription<()> {
    /// For a reader of whole pages.
    pub(crate) async fn to_pages(client: &Client, subscribe: Subscribe, rejects: bool) -> Result<Self> {
        Self::open(client, subscribe, rejects, |_, _, _| Ok(())).await
    }
}

impl<T> Subscription<T> {
    async fn open(client: &Client, subscribe: Subscribe, rejects: bool, convert: Convert<T>) -> Result<Self> {
        let (from, given) = match subscribe.from {
            Beginning::Start => (Start::Oldest, None),
            Beginning::Now => (Start::Position(client.ask(&GetPosition {}, Limits::ORDINARY).await?), None),
            Beginning::After(cursor) => (start_after(cursor, client)?, Some(cursor)),
        };
        let mut reader = Reader::new(client, subscribe.request(from, rejects)?);
        let Subscribe { names, owner, .. } = subscribe;
        let Page { items, next, frontier } = reader.read(Some(Position::default())).await?;
        let (client, end) = (client.clone(), watch::Sender::new(None));
        let reading = read_on(reader, end.subscribe());
        let (items, renderer) = (items.into(), Renderer::default());
        let (page_end, delayed, behind) = (next, None, Vec::new());
        Ok(Self {
            client,
            convert,
            renderer,
            reading,
            items,
            page_end,
            frontier,
            given,
            end,
            delayed,
            names,
            owner,
            behind,
        })
    }

    /// Waits for the next one. It gives `None` only after [`stop_at_now`](Self::stop_at_now).
    ///
    /// It is safe to cancel, and after an error of the kind [`Unavailable`](ErrorKind::Unavailable) it goes on where it
    /// was. If the system no longer keeps what comes next, the kind is [`Expired`](ErrorKind::Expired).
    pub async fn next(&mut self) -> Result<Option<T>> {
        loop {
            if let Some((cursor, item)) = self.items.pop_front() {
                self.given = Some(cursor);
                return (self.convert)(cursor, &item, &mut self.renderer).map(Some);
            }
            if self.has_ended() {
                return Ok(None);
            }
            self.turn_page().await?;
        }
    }

    /// Makes [`next`](Self::next) give `None` once it has given all that follows from what has been acknowledged so
    /// far.
    ///
    /// A few later ones may come with them. Calling it again moves the end. It needs a majority of the dispatchers.
    /// A trigger that has fallen far behind is waited for only if the subscription names it: see [`behind`](Self::behind).
    pub async fn stop_at_now(&mut self) -> Result<()> {
        let now = self.client.ask(&GetPosition {}, Limits::ORDINARY).await?;
        self.end.send_replace(Some(now));
        let (names, owner) = (self.names.clone(), self.owner.clone());
        self.delayed = Some(AwaitDelayed { before: now, reached: now, names, owner, corrected: None });
        Ok(())
    }

    /// Once [`next`](Self::next) has given `None`: the triggers that were too far behind to wait for, or had stopped
    /// for lack of memory. Their alerts are still to come.
    pub fn behind(&self) -> &[String] {
        &self.behind
    }

    /// Where to go on after all that has been given, or `None` if that is not known yet.
    ///
    /// It also moves past what the subscription leaves out, so it expires later than the last alert's own cursor.
    pub fn cursor(&self) -> Option<Cursor> {
        if self.items.is_empty() { self.page_end.or(self.given) } else { self.given }
    }

    pub(crate) async fn next_page(&mut self) -> Result<Option<Vec<(Cursor, Item)>>> {
        if self.items.is_empty() {
            if self.has_ended() {
                return Ok(None);
            }
            self.turn_page().await?;
        }
        Ok(Some(self.take_page()))
    }

    pub(crate) fn take_page(&mut self) -> Vec<(Cursor, Item)> {
        std::mem::take(&mut self.items).into()
    }

    fn is_at_end(&self) -> bool {
        self.end.borrow().is_some_and(|end| self.frontier >= end)
    }

    fn has_ended(&self) -> bool {
        self.is_at_end() && self.delayed.is_none()
    }

    async fn turn_page(&mut self) -> Result<()> {
        if let Some(request) = self.delayed.clone().filter(|_| self.is_at_end()) {
            let request = AwaitDelayed { reached: self.frontier, ..request };
            let Delayed { end, is_final, behind, corrected } = self.client.ask(&request, Limits::ORDINARY).await?;
            self.end.send_replace(Some(end));
            self.delayed = Some(AwaitDelayed { corrected, ..request }).filter(|_| !is_final);
            self.behind = behind.iter().map(Name::to_string).collect();
            return Ok(());
        }
        let (reader, page) = (&mut self.reading).await;
        self.reading = read_on(reader, self.end.subscribe());
        let Page { items, next, frontier } = page?;
        self.given = self.cursor();
        (self.items, self.page_end, self.frontier) = (items.into(), next, self.frontier.max(frontier));
        Ok(())
    }
}

impl<T> fmt::Debug for Subscription<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").field("cursor", &self.cursor()).finish_non_exhaustive()
    }
}

fn read_on(mut reader: Reader, end: watch::Receiver<Option<Position>>) -> BoxFuture<'static, (Reader, Result<Page>)> {
    async move {
        let enough = *end.borrow();
        let page = reader.read(enough).await;
        (reader, page)
    }
    .boxed()
}

fn start_after(cursor: Cursor, client: &Client) -> Result<Start> {
    match client.directory.system() {
        Some(system) if system != cursor.0.system => Err(ErrorKind::Invalid.because(format_args!(
            "the cursor {cursor} is of another system than this one, {system}; a cursor does not outlive a restore"
        ))),
        _ => Ok(Start::After(cursor.0)),
    }
}
