//! The latest alerts or rejects, which are read and rendered once for all followers that keep up.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use epzilla_alerts::{Item, Renderer};
use epzilla_client::{Client, Cursor, ErrorKind, Subscribe, internal};
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::unreadable;
use crate::problem::Problem;

const KEPT_BYTES: usize = 16 << 20;
/// Each page wakes every follower, so the more there are, the fewer and larger the pages.
const PAUSE_A_FOLLOWER: Duration = Duration::from_micros(40);
const RETRY_AFTER: Duration = Duration::from_millis(200);

/// It reads for as long as it lives.
pub struct Feed {
    pub recent: watch::Receiver<Recent>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
pub struct Recent {
    /// It has all that lies between these. `None` until it has begun.
    span: Option<(Cursor, Cursor)>,
    lines: VecDeque<Arc<Line>>,
    bytes: usize,
}

pub struct Line {
    pub cursor: Cursor,
    pub item: Item,
    json: OnceLock<String>,
}

impl Line {
    pub fn new((cursor, item): (Cursor, Item)) -> Self {
        Self { cursor, item, json: OnceLock::new() }
    }

    pub fn json(&self, renderer: &mut Renderer) -> Result<&str, Problem> {
        if let Some(json) = self.json.get() {
            return Ok(json);
        }
        let json = renderer.text(&self.item, Some(&self.cursor)).map_err(unreadable)?;
        Ok(self.json.get_or_init(|| json))
    }

    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.item.weight()
    }
}

impl Recent {
    /// What follows `cursor`, and the cursor after all that. `None` if it does not reach back so far.
    pub fn after(&self, cursor: Cursor) -> Option<(impl Iterator<Item = &Arc<Line>>, Cursor)> {
        let (_, end) = self.span.filter(|(start, _)| *start <= cursor)?;
        Some((self.lines.range(self.lines.partition_point(|line| line.cursor <= cursor)..), end.max(cursor)))
    }

    /// Returns whether it has changed.
    fn extend(&mut self, items: Vec<(Cursor, Item)>, end: Cursor) -> bool {
        let Some((mut start, _)) = self.span else {
            self.span = Some((end, end));
            return true;
        };
        for line in items.into_iter().map(Line::new) {
            self.bytes += line.weight();
            self.lines.push_back(Arc::new(line));
        }
        while let Some(oldest) = self.lines.pop_front_if(|_| self.bytes > KEPT_BYTES) {
            (start, self.bytes) = (oldest.cursor, self.bytes - oldest.weight());
        }
        self.span.replace((start, end)) != self.span
    }
}

impl Feed {
    pub fn start(client: Client, rejects: bool) -> Self {
        let (sender, recent) = watch::channel(Recent::default());
        let read = async move {
            loop {
                // Meanwhile each follower reads for itself, and so meets any error that concerns it.
                _ = read(&client, rejects, &sender).await;
                sender.send_if_modified(|recent| std::mem::take(recent).span.is_some());
                sleep(RETRY_AFTER).await;
            }
        };
        Self { recent, _task: AbortOnDropHandle::new(tokio::spawn(read)) }
    }
}

async fn read(client: &Client, rejects: bool, recent: &watch::Sender<Recent>) -> Result<(), epzilla_client::Error> {
    let mut subscription = internal::subscribe(client, Subscribe::from_now(), rejects).await?;
    let mut items = internal::take_page(&mut subscription);
    loop {
        if let Some(end) = subscription.cursor() {
            recent.send_if_modified(|recent| recent.extend(items, end));
        }
        let pause = PAUSE_A_FOLLOWER * recent.receiver_count() as u32;
        // A timer cannot be shorter than a millisecond.
        if pause >= Duration::from_millis(1) {
            sleep(pause).await;
        }
        items = match internal::next_page(&mut subscription).await {
            Err(error) if error.kind() == ErrorKind::Unavailable => Vec::new(),
            page => page?.unwrap_or_default(),
        };
    }
}
