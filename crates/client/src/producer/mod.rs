//! The producer: events go into a bounded queue, and a task moves them from there through a window of batches.

mod queue;
mod receipt;
pub(crate) mod window;

use std::fmt;
use std::sync::Arc;

use epzilla_protocol::ingest::FinishBackfill;
use parking_lot::Mutex;
use queue::{Queue, Span};
pub use receipt::{Receipt, RejectedEvent};
use serde::Serialize;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;
use window::Window;

use crate::error::{Error, ErrorKind, Result};
use crate::route::Limits;
use crate::{Client, Decide, Decision};

/// As the dispatchers' limit for a record.
const MAX_EVENT_BYTES: usize = 16 << 20;
/// The buffer for one event is not kept at a greater size.
const KEPT_LINE_BYTES: usize = 64 << 10;

/// Sends events to any streams, and rows to any tables, in one order. Each is stored once, whichever members fail.
///
/// An event leaves at once if the producer is idle, and in a batch under load. A batch has one target, so long runs
/// for one stream are much faster than changing streams with every event. Dropping the producer abandons the events
/// that have not been flushed.
///
/// ```no_run
/// # async fn example(client: epzilla_client::Client) -> Result<(), epzilla_client::Error> {
/// #[derive(serde::Serialize)]
/// struct Reading {
///     sensor: u32,
///     celsius: f64,
/// }
///
/// let mut producer = client.producer();
/// for sensor in 0..1_000 {
///     producer.send("readings", &Reading { sensor, celsius: 21.5 }).await?;
/// }
/// for reject in producer.flush().await?.rejects() {
///     eprintln!("event {}: {}", reject.number(), reject.message());
/// }
/// # Ok(())
/// # }
/// ```
///
/// # Errors
///
/// No error ends a producer. One about earlier events comes from the next call of either method, and its message says
/// which events it concerns.
///
/// | Kind | Meaning | What to do |
/// | --- | --- | --- |
/// | [`Invalid`](ErrorKind::Invalid) | this event is no JSON object, or is larger than 16 MiB | go on with the next |
/// | [`Unavailable`](ErrorKind::Unavailable) | earlier events are in doubt, and are still being tried | call again; do not send those again |
/// | [`Refused`](ErrorKind::Refused) | earlier events were not stored | mend the cause, and send those again |
/// | [`Denied`](ErrorKind::Denied) | the credentials do not allow sending | connect with others |
/// | [`Expired`](ErrorKind::Expired) | an outage was so long that nobody can tell whether earlier events were stored | choose between a gap and a repeat |
pub struct Producer {
    client: Client,
    is_backfill: bool,
    shared: Arc<Shared>,
    line: Vec<u8>,
    _task: AbortOnDropHandle<()>,
}

struct Shared {
    queue: Mutex<Queue>,
    /// Wakes the task.
    begun: Notify,
    /// Wakes the caller.
    news: Notify,
}

impl Producer {
    pub(crate) fn start(client: &Client, is_backfill: bool) -> Self {
        let shared = Arc::new(Shared { queue: Mutex::new(Queue::new()), begun: Notify::new(), news: Notify::new() });
        let task = tokio::spawn(deliver(shared.clone(), Window::new(client, is_backfill)));
        Self { client: client.clone(), is_backfill, shared, line: Vec::new(), _task: AbortOnDropHandle::new(task) }
    }

    /// Takes an event for the stream or table `target`, and returns its number, counted from 1.
    ///
    /// The event must serialise to one JSON object, whatever format the target declares for files. The call waits while
    /// 8 MiB of events have no answer. If it fails or is cancelled, this event has not been taken.
    pub async fn send<T: Serialize + ?Sized>(&mut self, target: &str, event: &T) -> Result<u64> {
        // A caller that never has to wait must still let the task run.
        tokio::task::consume_budget().await;
        write_line(event, &mut self.line)?;
        self.take_line(target, false).await
    }

    /// As [`send`](Self::send), but deletes the row of `table` that has this primary key, if there is one.
    ///
    /// `key` must serialise to a JSON object with the key's columns. Other fields are ignored.
    pub async fn delete<T: Serialize + ?Sized>(&mut self, table: &str, key: &T) -> Result<u64> {
        tokio::task::consume_budget().await;
        write_line(key, &mut self.line)?;
        self.take_line(table, true).await
    }

    /// As [`Client::decide`], and then stores the event. When it returns, that is durable, as are all before it.
    ///
    /// A late event is stored as a reject. The next [`flush`](Self::flush) accounts for these events too.
    pub async fn decide(&mut self, decide: &Decide) -> Result<Decision> {
        self.shared.wait_for(Queue::settled).await?;
        let decision = self.client.decide(decide).await?;
        self.line.clone_from(&decide.line);
        self.take_line(decide.stream.as_str(), false).await?;
        self.shared.wait_for(Queue::settled).await?;
        Ok(decision)
    }

    /// As `send` or `delete`, for one JSON object with its line end, and no other.
    pub(crate) async fn send_line(&mut self, target: &str, line: &[u8], deletes: bool) -> Result<u64> {
        check_size(line)?;
        self.line.clear();
        self.line.shrink_to(KEPT_LINE_BYTES);
        self.line.extend_from_slice(line);
        self.take_line(target, deletes).await
    }

    pub(crate) fn taken(&self) -> u64 {
        self.shared.queue.lock().taken
    }

    async fn take_line(&mut self, target: &str, deletes: bool) -> Result<u64> {
        let (number, begins_batch) = self.shared.wait_for(|queue| queue.take(target, deletes, &self.line)).await?;
        if begins_batch {
            self.shared.begun.notify_one();
        }
        Ok(number)
    }

    /// Waits until every event so far is durable or rejected. It is safe to cancel, and to call again after an error.
    pub async fn flush(&mut self) -> Result<Receipt> {
        self.shared.wait_for(Queue::settled).await?;
        let warnings =
            if self.is_backfill { self.client.ask(&FinishBackfill {}, Limits::ORDINARY).await? } else { Vec::new() };
        let mut receipt = self.shared.queue.lock().take_receipt();
        receipt.warn(warnings);
        Ok(receipt)
    }
}

impl fmt::Debug for Producer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Producer").finish_non_exhaustive()
    }
}

impl Shared {
    async fn wait_for<T>(&self, attempt: impl Fn(&mut Queue) -> Result<Option<T>>) -> Result<T> {
        loop {
            if let Some(outcome) = attempt(&mut self.queue.lock())? {
                return Ok(outcome);
            }
            self.news.notified().await;
        }
    }

    /// Moves batches into the window, and says when the next one is due.
    fn fill(&self, window: &mut Window<Span>) -> Option<Instant> {
        while window.has_room() {
            match self.queue.lock().next_batch(!window.is_empty()) {
                Ok((submit, span)) => window.push(submit, span),
                Err(due) => return due,
            }
        }
        None
    }
}

fn invalid(why: &dyn fmt::Display) -> Error {
    ErrorKind::Invalid.because(format_args!("cannot send this event: {why}"))
}

fn check_size(line: &[u8]) -> Result<()> {
    if line.trim_ascii_end().len() > MAX_EVENT_BYTES {
        return Err(invalid(&format_args!("it is larger than the limit of {} MiB", MAX_EVENT_BYTES >> 20)));
    }
    Ok(())
}

pub(crate) fn write_line<T: Serialize + ?Sized>(event: &T, line: &mut Vec<u8>) -> Result<()> {
    line.clear();
    line.shrink_to(KEPT_LINE_BYTES);
    serde_json::to_writer(&mut *line, event).map_err(|error| invalid(&error))?;
    if line.first() != Some(&b'{') {
        return Err(invalid(&"it is not a JSON object; send a struct or a map"));
    }
    check_size(line)?;
    // Raw JSON inside the event may bring line ends, which can only stand between its tokens.
    line.iter_mut().for_each(|byte| *byte = if matches!(*byte, b'\n' | b'\r') { b' ' } else { *byte });
    line.push(b'\n');
    Ok(())
}

async fn deliver(shared: Arc<Shared>, mut window: Window<Span>) {
    loop {
        let due = shared.fill(&mut window);
        let has_room = window.has_room();
        tokio::select! {
            biased;
            next = window.next() => {
                match next {
                    Ok((span, outcome)) => shared.queue.lock().settle(span, outcome),
                    Err(error) => shared.queue.lock().stall(error, window.in_doubt().last()),
                }
                shared.news.notify_one();
            }
            () = shared.begun.notified(), if has_room => {}
            () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
        }
    }
}
