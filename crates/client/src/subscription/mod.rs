//! Following the alert log, without a gap or a repeat.

mod cursor;
mod item;
mod reader;
mod subscribe;

use std::collections::VecDeque;
use std::fmt;

pub use cursor::Cursor;
use epzilla_alerts::{Item, Renderer};
use epzilla_model::Position;
use epzilla_protocol::alerts::{ReadAlerts, Start};
use epzilla_protocol::ingest::GetPosition;
use futures::FutureExt;
use futures::future::BoxFuture;
pub use item::{Alert, Reject};
use reader::{Page, Reader};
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
    async fn open(
        client: &Client,
        Subscribe { from, names, owner }: Subscribe,
        rejects: bool,
        convert: Convert<T>,
    ) -> Result<Self> {
        let (from, given) = match from {
            Beginning::Start => (Start::Oldest, None),
            Beginning::Now => (Start::Position(client.ask(&GetPosition {}, Limits::ORDINARY).await?), None),
            Beginning::After(cursor) => (start_after(cursor, client)?, Some(cursor)),
        };
        let mut reader = Reader::new(client, ReadAlerts { from, rejects, names, owner, ..ReadAlerts::default() });
        let Page { items, next, frontier } = reader.read(Some(Position::default())).await?;
        let (client, end) = (client.clone(), watch::Sender::new(None));
        let reading = read_on(reader, end.subscribe());
        let (items, renderer) = (items.into(), Renderer::default());
        Ok(Self { client, convert, renderer, reading, items, page_end: next, frontier, given, end })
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
    pub async fn stop_at_now(&mut self) -> Result<()> {
        let now = self.client.ask(&GetPosition {}, Limits::ORDINARY).await?;
        self.end.send_replace(Some(now));
        Ok(())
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

    fn has_ended(&self) -> bool {
        self.end.borrow().is_some_and(|end| self.frontier >= end)
    }

    async fn turn_page(&mut self) -> Result<()> {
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
