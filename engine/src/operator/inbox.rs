//! The rows that wait for the watermark, in order of time and then of arrival.

use std::cmp::{Ordering, Reverse};
use std::collections::{BinaryHeap, VecDeque};

use epzilla_model::{KeyHash, Time};
use serde::{Deserialize, Serialize};

use crate::row::Row;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Waiting {
    pub time: Time,
    pub port: usize,
    pub hash: KeyHash,
    pub row: Row,
}

impl Ord for Waiting {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let ties = || (self.row.stamp.rank, self.port).cmp(&(other.row.stamp.rank, other.port));
        self.time.cmp(&other.time).then_with(ties)
    }
}

impl PartialOrd for Waiting {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Waiting {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Waiting {}

/// Rows that come in order only pass through a queue. The heap is for the others.
#[derive(Default)]
pub struct Inbox {
    in_order: VecDeque<Waiting>,
    stragglers: BinaryHeap<Reverse<Waiting>>,
}

impl Inbox {
    #[inline(always)]
    pub fn push(&mut self, waiting: Waiting) {
        if self.in_order.back().is_none_or(|last| *last <= waiting) {
            self.in_order.push_back(waiting);
        } else {
            self.stragglers.push(Reverse(waiting));
        }
    }

    #[inline(always)]
    fn is_straggler_first(&self) -> bool {
        self.stragglers.peek().is_some_and(|first| self.in_order.front().is_none_or(|front| first.0 < *front))
    }

    #[inline(always)]
    pub fn next_time(&self) -> Option<Time> {
        let first = if self.is_straggler_first() {
            self.stragglers.peek().map(|first| &first.0)
        } else {
            self.in_order.front()
        };
        first.map(|waiting| waiting.time)
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<Waiting> {
        if self.is_straggler_first() { self.stragglers.pop().map(|first| first.0) } else { self.in_order.pop_front() }
    }

    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = &Waiting> {
        self.in_order.iter().chain(self.stragglers.iter().map(|waiting| &waiting.0))
    }
}
