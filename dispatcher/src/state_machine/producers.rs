//! Which batch of each producer comes next, and what its last few were told.
//!
//! Silence is measured on the log's own time, to which no entry adds more than `LONGEST_STEP`. So a jump of a leader's
//! clock cannot make the state machine forget a producer that is still retrying.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use epzilla_common::ProducerId;
use epzilla_common::rpc::{Cause, Refusal};
use epzilla_model::{DAY, MINUTE, Micros};
use epzilla_protocol::ingest::WINDOW;
use serde::{Deserialize, Serialize};

use super::Receipt;

pub(super) const MAX_PRODUCERS: usize = 65_536;
pub(super) const FORGET_AFTER: Micros = DAY;
/// When a new producer needs the room.
pub(super) const EVICT_AFTER: Micros = 5 * MINUTE;
pub(super) const LONGEST_STEP: Micros = MINUTE;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Producers {
    now: Micros,
    by_id: BTreeMap<ProducerId, Producer>,
    /// Each of `by_id` with its `heard`.
    by_silence: BTreeSet<(Micros, ProducerId)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Producer {
    next: u64,
    heard: Micros,
    /// Of the last `WINDOW` batches before `next`.
    receipts: VecDeque<Receipt>,
}

/// Where a batch stands among its producer's.
#[derive(Debug, PartialEq)]
pub enum Turn {
    Next,
    Past(Receipt),
    Refused(Refusal),
}

impl Producers {
    pub fn pass(&mut self, time: Micros) {
        self.now += time.min(LONGEST_STEP);
        while self.longest_silence() >= FORGET_AFTER {
            self.forget_most_silent();
        }
    }

    pub fn next(&self, id: ProducerId) -> u64 {
        self.by_id.get(&id).map_or(0, |producer| producer.next)
    }

    pub fn turn(&self, id: ProducerId, sequence: u64) -> Turn {
        let Some(Producer { next, receipts, .. }) = self.by_id.get(&id) else { return self.first_turn(id, sequence) };
        match sequence.cmp(next) {
            Ordering::Equal => Turn::Next,
            Ordering::Greater => gap(id, sequence, *next),
            Ordering::Less => match (receipts.len() as u64).checked_sub(next - sequence) {
                Some(at) => Turn::Past(receipts[at as usize].clone()),
                None => Turn::Refused(Cause::Invalid.because(format!(
                    "batch {sequence} of producer {id} has had its turn, and only the last {WINDOW} answers are kept"
                ))),
            },
        }
    }

    fn first_turn(&self, id: ProducerId, sequence: u64) -> Turn {
        if sequence >= WINDOW as u64 {
            let message = format!("producer {id} has been forgotten after a long silence; go on as a new one");
            Turn::Refused(Cause::Gone.because(message))
        } else if sequence > 0 {
            gap(id, sequence, 0)
        } else if self.by_id.len() >= MAX_PRODUCERS && self.longest_silence() < EVICT_AFTER {
            let message = format!("{MAX_PRODUCERS} producers have sent lately; send more batches through each");
            Turn::Refused(Cause::Busy.because(message))
        } else {
            Turn::Next
        }
    }

    /// Uses up the number whose turn is `Next`.
    pub fn record(&mut self, id: ProducerId, receipt: Receipt) {
        if self.by_id.len() >= MAX_PRODUCERS && !self.by_id.contains_key(&id) {
            self.forget_most_silent();
        }
        let producer = self.by_id.entry(id).or_default();
        self.by_silence.remove(&(producer.heard, id));
        self.by_silence.insert((self.now, id));
        (producer.heard, producer.next) = (self.now, producer.next + 1);
        if producer.receipts.len() == WINDOW {
            producer.receipts.pop_front();
        }
        producer.receipts.push_back(receipt);
    }

    fn longest_silence(&self) -> Micros {
        self.by_silence.first().map_or(0, |(heard, _)| self.now - heard)
    }

    fn forget_most_silent(&mut self) {
        if let Some((_, id)) = self.by_silence.pop_first() {
            self.by_id.remove(&id);
        }
    }
}

fn gap(id: ProducerId, sequence: u64, next: u64) -> Turn {
    Turn::Refused(Cause::Conflict.because(format!("batch {sequence} of producer {id} came before batch {next}")))
}
