//! The rows that wait for the watermark, in order of time and then of arrival.

use std::collections::BTreeMap;

use epzilla_model::{KeyHash, Rank, Time};
use serde::{Deserialize, Serialize};

use super::queue::{Queue, ordered_by};
use crate::row::Row;

/// Among so many, a key's rows are found in some microseconds.
const MOST_SCANNED: usize = 8_192;

#[derive(Default)]
pub struct Inbox {
    queue: Queue<Waiting>,
    /// A copy of the rows, only while they are many and `copies_of` has been asked.
    by_key: Option<BTreeMap<Place, Row>>,
}

type Place = (KeyHash, Time, Rank, usize);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Waiting {
    pub time: Time,
    pub port: usize,
    pub hash: KeyHash,
    pub row: Row,
}

ordered_by!([] Waiting, |a, b| {
    let ties = || (a.row.stamp.rank, a.port).cmp(&(b.row.stamp.rank, b.port));
    a.time.cmp(&b.time).then_with(ties)
});

impl Waiting {
    fn place(&self) -> Place {
        (self.hash, self.time, self.row.stamp.rank, self.port)
    }
}

impl Inbox {
    #[inline(always)]
    pub fn push(&mut self, waiting: Waiting) {
        if self.by_key.is_none() {
            self.queue.push(waiting)
        } else {
            self.list(waiting.time, waiting.port, waiting.hash, waiting.row)
        }
    }

    /// It takes the parts, so that on the usual way they can stay in registers.
    #[cold]
    fn list(&mut self, time: Time, port: usize, hash: KeyHash, row: Row) {
        let waiting = Waiting { time, port, hash, row };
        self.by_key.iter_mut().for_each(|by_key| _ = by_key.insert(waiting.place(), waiting.row.clone()));
        self.queue.push(waiting);
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<Waiting> {
        if self.by_key.is_some() {
            self.unlist_first();
        }
        self.queue.pop()
    }

    #[cold]
    fn unlist_first(&mut self) {
        let Some(waiting) = self.queue.first() else { return };
        self.by_key.take_if(|by_key| by_key.remove(&waiting.place()).is_none() || by_key.len() < MOST_SCANNED / 2);
    }

    #[inline(always)]
    pub fn next_time(&self) -> Option<Time> {
        self.queue.first().map(|waiting| waiting.time)
    }

    /// Prepares for `first_few`.
    pub fn order_first(&mut self, time: Time) {
        self.queue.order_first(|waiting| waiting.time < time);
    }

    /// In order, as far as they are before that time.
    #[inline(always)]
    pub fn first_few(&self, time: Time) -> impl Iterator<Item = &Waiting> {
        self.queue.first_few(move |waiting| waiting.time < time)
    }

    pub fn retain(&mut self, keep: impl FnMut(&Waiting) -> bool) {
        self.queue.retain(keep);
        self.by_key = None;
    }

    pub fn len(&self) -> usize {
        self.queue.len()
    }

    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = &Waiting> {
        self.queue.iter()
    }

    /// In no particular order.
    pub fn before(&self, time: Time) -> impl Iterator<Item = &Waiting> {
        self.queue.those_while(move |waiting| waiting.time < time)
    }

    /// Of one key's rows before that time.
    pub fn copies_of(&mut self, hash: KeyHash, before: Time) -> Vec<Waiting> {
        if self.by_key.is_none() && self.len() <= MOST_SCANNED {
            return self.before(before).filter(|waiting| waiting.hash == hash).cloned().collect();
        }
        let list = || self.queue.iter().map(|waiting| (waiting.place(), waiting.row.clone())).collect();
        let own = self
            .by_key
            .get_or_insert_with(list)
            .range((hash, Time::START, Rank::default(), 0)..(hash, before, Rank::default(), 0));
        own.map(|(&(hash, time, _, port), row)| Waiting { time, port, hash, row: row.clone() }).collect()
    }
}
