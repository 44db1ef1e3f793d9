//! One input of the merge: its records that have arrived, and how far it is known.

use std::cmp::Ordering;
use std::collections::VecDeque;

use epzilla_model::Position;
use epzilla_protocol::output::{OutputPage, Place, Record};

use super::{count_in, weight};

/// An input is not read while it holds this much, so it never holds more than this and one page.
pub const BUFFER_BYTES: usize = 4 << 20;

pub struct Input {
    records: VecDeque<Record>,
    bytes: usize,
    /// All before it has arrived.
    pub next: Place,
    /// A removed shard has no records from here on.
    pub until: Option<Position>,
}

impl Input {
    pub fn starting_at(position: Position) -> Self {
        Self { records: VecDeque::new(), bytes: 0, next: Place { position, seen: 0 }, until: None }
    }

    pub fn has_room(&self) -> bool {
        self.bytes < BUFFER_BYTES
    }

    pub fn has_all(&self) -> bool {
        self.until.is_some_and(|until| self.next.position >= until)
    }

    pub fn is_finished(&self) -> bool {
        self.until.is_some_and(|until| self.position() >= until)
    }

    /// Nothing that it has yet to give is before this.
    pub fn position(&self) -> Position {
        self.records.front().map_or(self.next.position, |record| record.position)
    }

    /// By what each gives next. An empty one comes first at its position, since anything may still arrive there.
    pub fn order(&self, other: &Self) -> Ordering {
        match (self.records.front(), other.records.front()) {
            (Some(own), Some(others)) => own.order(others),
            (own, others) => (self.position(), own.is_some()).cmp(&(other.position(), others.is_some())),
        }
    }

    /// Takes what is new in a page that was asked for at `from`, which was `next` at some time.
    pub fn take(&mut self, from: Place, page: OutputPage) {
        let mut place = from;
        for record in page.records {
            if count_in(&mut place, record.position) >= self.next {
                self.push(record);
            }
        }
        self.next = self.next.max(page.next);
    }

    pub fn push(&mut self, record: Record) {
        self.bytes += weight(&record.item);
        self.records.push_back(record);
    }

    pub fn pop(&mut self) -> Option<Record> {
        let record = self.records.pop_front()?;
        self.bytes -= weight(&record.item);
        Some(record)
    }
}
