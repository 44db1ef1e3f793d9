//! What became of a producer's events.

use epzilla_protocol::ingest::Rejected;

use crate::Reason;

const MAX_REJECTS_KEPT: usize = 1_000;
const MAX_TEXT_BYTES: usize = 4 << 10;

/// What became of the events since the last successful [`flush`](crate::Producer::flush).
#[derive(Clone, Debug)]
pub struct Receipt {
    accepted: u64,
    late: u64,
    rejected: u64,
    rejects: Vec<RejectedEvent>,
    warnings: Vec<String>,
}

impl Receipt {
    pub(super) fn empty() -> Self {
        Self { accepted: 0, late: 0, rejected: 0, rejects: Vec::new(), warnings: Vec::new() }
    }

    /// They take the place of earlier ones, which they bring up to date.
    pub(super) fn warn(&mut self, warnings: Vec<String>) {
        if !warnings.is_empty() {
            self.warnings = warnings;
        }
    }

    pub(super) fn add(&mut self, target: &str, sent: u64, (accepted, late): (u64, u64), rejects: Vec<Rejected>) {
        (self.accepted, self.late) = (self.accepted + accepted, self.late + late);
        // A very long list of rejects is cut short.
        self.rejected += sent.saturating_sub(accepted).max(rejects.len() as u64);
        let room = MAX_REJECTS_KEPT - self.rejects.len();
        self.rejects.extend(rejects.iter().take(room).map(|reject| RejectedEvent {
            number: reject.line,
            target: target.into(),
            reason: Reason::of(reject.reason),
            message: shortened(&reject.message),
            record: shortened(&reject.record),
        }));
    }

    /// How many events are stored and were not rejected.
    pub fn accepted(&self) -> u64 {
        self.accepted
    }

    /// How many of those came behind their stream's watermark. Triggers with state evaluate them a little later.
    pub fn late(&self) -> u64 {
        self.late
    }

    /// How many were malformed, too late or too far ahead.
    pub fn rejected(&self) -> u64 {
        self.rejected
    }

    /// The first 1,000 of those. [`Client::rejects`](crate::Client::rejects) has them all.
    pub fn rejects(&self) -> &[RejectedEvent] {
        &self.rejects
    }

    /// One for each column that triggers read and that has stopped arriving. After a
    /// [backfill](crate::Client::backfill), one for each trigger whose state must do without it.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

/// An event that was rejected on arrival.
#[derive(Clone, Debug)]
pub struct RejectedEvent {
    number: u64,
    target: String,
    reason: Reason,
    message: String,
    record: String,
}

impl RejectedEvent {
    /// What [`send`](crate::Producer::send) returned for it.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The stream or table that it was sent to.
    pub fn target(&self) -> &str {
        &self.target
    }

    /// Why it was rejected.
    pub fn reason(&self) -> Reason {
        self.reason
    }

    /// What was wrong with it, for people.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Its text as a JSON string, or its values as a JSON object. It is cut off after 4 KiB.
    pub fn record(&self) -> &str {
        &self.record
    }
}

fn shortened(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_TEXT_BYTES)].into()
}
