//! Followers: responses that go on for ever, with one server-sent event for each alert.
//!
//! There may be thousands, in the process that also takes events. So what they cost is bounded: those that keep up share
//! one [`Feed`], only a few at a time read for themselves or write, and one that is not read holds little memory.

use std::convert::Infallible;
use std::fmt::Write;
use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use epzilla_alerts::Renderer;
use epzilla_client::{Client, Cursor, ErrorKind, Subscribe, Subscription, internal};
use epzilla_common::Activity;
use epzilla_common::security::Grant;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{Instant, sleep, timeout};

use super::feed::{Feed, Line, Recent};
use super::filter::Filter;
use crate::Shared;
use crate::problem::Problem;

const READING_AT_ONCE: usize = 64;
const WRITING_AT_ONCE: usize = 4;
/// So many followers that are behind may take a whole page at a time. All others take a portion.
const WHOLE_PAGES: usize = 128;
const PORTION_BYTES: usize = 64 << 10;
/// The least gap between two events that only move the cursor.
const TELL_EVERY: Duration = Duration::from_secs(1);
/// Some clients give up after 5 s. One that is given nothing also notices this soon that its token is no longer good.
const KEEP_ALIVE_EVERY: Duration = Duration::from_secs(3);
const RETRY_AFTER: Duration = Duration::from_millis(200);

pub struct Followers {
    most: usize,
    places: Arc<Semaphore>,
    reading: Semaphore,
    writing: Semaphore,
    whole_pages: Arc<Semaphore>,
    /// Of alerts, and of rejects.
    feeds: [Mutex<Weak<Feed>>; 2],
}

struct Follower {
    gateway: Shared,
    client: Client,
    grant: Arc<Grant>,
    filter: Filter,
    /// Its first, for as long as that has the first page or no cursor.
    opening: Option<Subscription<()>>,
    /// All before it has been given.
    cursor: Option<Cursor>,
    /// The last cursor that the client has got, and when.
    told: Option<(Cursor, Instant)>,
    recent: watch::Receiver<Recent>,
    /// Until the client has taken the last events.
    whole_page: Option<OwnedSemaphorePermit>,
    connection: Activity,
    _place: OwnedSemaphorePermit,
    _feed: Arc<Feed>,
}

impl Followers {
    pub fn new(most: usize) -> Self {
        Self {
            most,
            places: Arc::new(Semaphore::new(most)),
            reading: Semaphore::new(READING_AT_ONCE),
            writing: Semaphore::new(WRITING_AT_ONCE),
            whole_pages: Arc::new(Semaphore::new(WHOLE_PAGES)),
            feeds: Default::default(),
        }
    }

    fn feed(&self, client: &Client, rejects: bool) -> Arc<Feed> {
        let mut known = self.feeds[usize::from(rejects)].lock();
        let feed = known.upgrade().unwrap_or_else(|| Arc::new(Feed::start(client.clone(), rejects)));
        *known = Arc::downgrade(&feed);
        feed
    }
}

/// The response rides out an outage. An event called `cursor` moves the client past what the filter leaves out, and keeps a
/// quiet connection alive. Many clients fail on an event without data, and some take a comment for one.
pub async fn start(
    gateway: Shared,
    grant: Arc<Grant>,
    connection: Activity,
    filter: Filter,
    from: Subscribe,
) -> Result<Response, Problem> {
    let followers = &gateway.followers;
    let place = followers.places.clone().try_acquire_owned().map_err(|_| {
        let message =
            format!("this dispatcher has {} followers, which is all that it may; try another", followers.most);
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, message)
    })?;
    let client = gateway.client().await?.clone();
    let feed = followers.feed(&client, filter.rejects);
    connection.pin(true);
    let mut follower = Follower {
        gateway: gateway.clone(),
        client,
        grant,
        filter,
        opening: None,
        cursor: None,
        told: None,
        recent: feed.recent.clone(),
        whole_page: None,
        connection,
        _place: place,
        _feed: feed,
    };
    let lines = follower.read(from).await?;
    let first = follower.events(&lines).await?;
    let next = async |follower: Option<Follower>| {
        let mut follower = follower?;
        Some(match follower.next().await {
            Ok(events) => (events, Some(follower)),
            Err(problem) => (format!("event: error\ndata: {}\n\n", serde_json::json!(problem)), None),
        })
    };
    let events = stream::iter([first]).chain(stream::unfold(Some(follower), next));
    Ok(([(CONTENT_TYPE, "text/event-stream")], Body::from_stream(events.map(Ok::<_, Infallible>))).into_response())
}

impl Follower {
    async fn next(&mut self) -> Result<String, Problem> {
        self.whole_page = None;
        let lines = match self.lines().await {
            Err(error) if error.kind() == ErrorKind::Unavailable => Vec::new(),
            lines => lines?,
        };
        self.gateway.check_token(&self.grant)?;
        self.events(&lines).await
    }

    /// Waits a while for some, and moves the cursor past them.
    async fn lines(&mut self) -> Result<Vec<Arc<Line>>, epzilla_client::Error> {
        if let Some(opening) = &mut self.opening {
            let items = internal::next_page(opening).await?.unwrap_or_default();
            let end = opening.cursor();
            self.opening.take_if(|_| end.is_some());
            return Ok(self.take(items.into_iter().map(Line::new).map(Arc::new), end));
        }
        let cursor = self.cursor.expect("one without a cursor keeps its first subscription");
        let end = self.recent.borrow_and_update().after(cursor).map(|(_, end)| end);
        if end == Some(cursor) {
            let is_told = self.told.is_some_and(|(told, _)| told == cursor);
            _ = timeout(if is_told { KEEP_ALIVE_EVERY } else { TELL_EVERY }, self.recent.changed()).await;
        }
        let gateway = self.gateway.clone();
        let turn = gateway.followers.writing.acquire().await;
        if let Some((lines, end)) = self.recent.borrow().after(cursor) {
            let (lines, cursor) = portion(lines.filter(|line| self.filter.admits(line)).cloned(), PORTION_BYTES);
            self.cursor = cursor.or(Some(end));
            return Ok(lines);
        }
        drop(turn);
        let lines = self.read(Subscribe::after(cursor)).await?;
        if self.cursor == Some(cursor) {
            sleep(RETRY_AFTER).await;
        }
        Ok(lines)
    }

    /// Reads one page for itself, without waiting for news.
    async fn read(&mut self, from: Subscribe) -> Result<Vec<Arc<Line>>, epzilla_client::Error> {
        let gateway = self.gateway.clone();
        let _turn = gateway.followers.reading.acquire().await;
        let mut subscription = self.filter.open(&self.client, from).await?;
        let (items, end) = (internal::take_page(&mut subscription), subscription.cursor());
        self.opening = end.is_none().then_some(subscription);
        Ok(self.take(items.into_iter().map(Line::new).map(Arc::new), end))
    }

    /// Takes as much as it may of a page that ends at `end`.
    fn take(&mut self, page: impl Iterator<Item = Arc<Line>>, end: Option<Cursor>) -> Vec<Arc<Line>> {
        self.whole_page = self.gateway.followers.whole_pages.clone().try_acquire_owned().ok();
        let (lines, cursor) = portion(page, if self.whole_page.is_some() { usize::MAX } else { PORTION_BYTES });
        self.cursor = cursor.or(end);
        lines
    }

    async fn events(&mut self, lines: &[Arc<Line>]) -> Result<String, Problem> {
        let is_due = |cursor: &Cursor| {
            self.told
                .is_none_or(|(told, at)| at.elapsed() >= if told == *cursor { KEEP_ALIVE_EVERY } else { TELL_EVERY })
        };
        let (last, due) = (lines.last().map(|line| line.cursor), self.cursor.filter(is_due));
        let Some(told) = due.or(last) else { return Ok(String::new()) };
        // Other tasks run between the turns, so thousands of followers are not ahead of them in the queue.
        let _turn = self.gateway.followers.writing.acquire().await;
        tokio::task::yield_now().await;
        let (mut renderer, mut events) = (Renderer::default(), String::new());
        for line in lines {
            _ = write!(events, "id: {}\ndata: {}\n\n", line.cursor, line.json(&mut renderer)?);
        }
        if Some(told) != last {
            // Without the optional blank, so that a script which picks the lines with `data: ` gets only alerts.
            _ = write!(events, "event: cursor\nid: {told}\ndata:{{\"cursor\":\"{told}\"}}\n\n");
        }
        self.told = Some((told, Instant::now()));
        Ok(events)
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.connection.pin(false);
    }
}

/// The first lines, of about `most_bytes`. It has the cursor of the last if it stops early.
fn portion(all: impl Iterator<Item = Arc<Line>>, most_bytes: usize) -> (Vec<Arc<Line>>, Option<Cursor>) {
    let (mut lines, mut bytes) = (Vec::new(), 0);
    for line in all {
        let cursor = line.cursor;
        bytes += line.weight();
        lines.push(line);
        if bytes >= most_bytes {
            return (lines, Some(cursor));
        }
    }
    (lines, None)
}
