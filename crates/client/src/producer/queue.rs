//! What a producer and its task share: the events that wait for their turn, and the news of those that have gone.

use std::collections::VecDeque;
use std::fmt;
use std::time::Duration;

use epzilla_model::Name;
use epzilla_protocol::ingest::{Payload, Submit, Submitted};
use tokio::time::Instant;

use super::Receipt;
use crate::error::{Error, ErrorKind, Result};

const BATCH_BYTES: usize = 512 << 10;
/// Of all events without an answer. The last one may go beyond it.
const MAX_HELD_BYTES: usize = 8 << 20;
/// What a batch counts for besides its text, so that many tiny ones are bounded too.
const BATCH_OVERHEAD_BYTES: usize = 256;
/// How long a batch that is not full waits for more events, while others are under way.
const LINGER: Duration = Duration::from_millis(1);
/// What rejects name as their file. Their line is the event's number.
const SOURCE: &str = "<producer>";

pub struct Queue {
    /// Only the last may still grow.
    drafts: VecDeque<Draft>,
    held_bytes: usize,
    /// Events are numbered from 1. These are the last that was taken, and the last whose fate is known.
    pub taken: u64,
    settled: u64,
    receipt: Receipt,
    /// The first batch that was not stored, and how many events shared its fate, until the caller has been told.
    loss: Option<(Error, u64)>,
    /// Until the caller has been told, or the system answers again.
    outage: Option<Error>,
}

struct Draft {
    span: Span,
    text: Vec<u8>,
    begun: Instant,
}

/// The events of one batch.
pub struct Span {
    target: Name,
    /// They are the keys of rows to delete.
    deletes: bool,
    events: Numbers,
    bytes: usize,
}

#[derive(Clone, Copy)]
struct Numbers {
    first: u64,
    last: u64,
}

impl Numbers {
    fn count(self) -> u64 {
        self.last - self.first + 1
    }
}

impl fmt::Display for Numbers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { first, last } = self;
        if first == last { write!(f, "event {first}") } else { write!(f, "events {first} to {last}") }
    }
}

impl Queue {
    pub fn new() -> Self {
        let (drafts, receipt) = (VecDeque::new(), Receipt::empty());
        Self { drafts, held_bytes: 0, taken: 0, settled: 0, receipt, loss: None, outage: None }
    }

    /// Takes one line, and gives its number and whether it begins a batch. `None` if there is no room.
    pub fn take(&mut self, target: &str, deletes: bool, line: &[u8]) -> Result<Option<(u64, bool)>> {
        self.report_outage()?;
        self.report_loss()?;
        if self.held_bytes >= MAX_HELD_BYTES {
            return Ok(None);
        }
        self.taken += 1;
        self.held_bytes += line.len();
        let fits = |draft: &&mut Draft| {
            draft.text.len() + line.len() <= BATCH_BYTES
                && draft.span.target.is(target)
                && draft.span.deletes == deletes
        };
        if let Some(Draft { span, text, .. }) = self.drafts.back_mut().filter(fits) {
            text.extend_from_slice(line);
            (span.events.last, span.bytes) = (self.taken, span.bytes + line.len());
            return Ok(Some((self.taken, false)));
        }
        self.held_bytes += BATCH_OVERHEAD_BYTES;
        let events = Numbers { first: self.taken, last: self.taken };
        let span = Span { target: target.into(), deletes, events, bytes: line.len() + BATCH_OVERHEAD_BYTES };
        self.drafts.push_back(Draft { span, text: line.into(), begun: Instant::now() });
        Ok(Some((self.taken, true)))
    }

    /// `None` while some events have no answer.
    pub fn settled(&mut self) -> Result<Option<()>> {
        self.report_outage()?;
        if self.settled < self.taken {
            return Ok(None);
        }
        self.report_loss().map(Some)
    }

    pub fn take_receipt(&mut self) -> Receipt {
        std::mem::replace(&mut self.receipt, Receipt::empty())
    }

    /// The oldest batch if it is to leave now, or else when it will be.
    pub fn next_batch(&mut self, may_linger: bool) -> std::result::Result<(Submit, Span), Option<Instant>> {
        if let Some(only) = self.drafts.front().filter(|_| may_linger && self.drafts.len() == 1)
            && only.begun.elapsed() < LINGER
        {
            return Err(Some(only.begun + LINGER));
        }
        let Draft { span, text, .. } = self.drafts.pop_front().ok_or(None)?;
        let payload = Payload::JsonLines { text: text.into(), first_line: span.events.first };
        let submit = Submit::new(span.target.clone(), SOURCE, payload);
        Ok((if span.deletes { submit.deleting() } else { submit }, span))
    }

    pub fn settle(&mut self, Span { target, events, bytes, .. }: Span, outcome: Result<Submitted>) {
        (self.settled, self.outage) = (events.last, None);
        self.held_bytes -= bytes;
        let error = match outcome {
            Ok(Submitted::Taken { accepted, late, rejects, warnings, .. }) => {
                self.receipt.warn(warnings);
                return self.receipt.add(target.as_str(), events.count(), (accepted, late), rejects);
            }
            Ok(Submitted::Refused(why)) => {
                ErrorKind::Refused.because(format_args!("the system did not store {events}, for {target}: {why}"))
            }
            Err(error) => error.kind().because(format_args!(
                "{events}, for {target}, may or may not have been stored, and will not be sent again: {error}"
            )),
        };
        match &mut self.loss {
            Some((_, later)) => *later += events.count(),
            none => *none = Some((error, 0)),
        }
    }

    /// `newest` is the last batch that has been sent at all.
    pub fn stall(&mut self, error: Error, newest: Option<&Span>) {
        let first = self.settled + 1;
        let doubt = match newest {
            Some(span) => {
                let events = Numbers { first, last: span.events.last };
                format!("{events} may or may not have been stored, and no later one has")
            }
            None => format!("nothing from event {first} on has been stored"),
        };
        let advice = match error.kind() {
            ErrorKind::Unavailable => "; the producer goes on trying, and stores none of them twice",
            _ => "",
        };
        self.outage = Some(error.kind().because(format_args!("{error}; {doubt}{advice}")));
    }

    fn report_outage(&mut self) -> Result<()> {
        self.outage.take().map_or(Ok(()), Err)
    }

    fn report_loss(&mut self) -> Result<()> {
        match self.loss.take() {
            None => Ok(()),
            Some((error, 0)) => Err(error),
            Some((error, later)) => {
                let last = self.settled;
                Err(error.kind().because(format_args!("{error}; {later} more up to event {last} have failed too")))
            }
        }
    }
}
