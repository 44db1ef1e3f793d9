//! The record of recent moves, which `status` shows.

use epzilla_catalog::{Key, Moved, Transaction};
use epzilla_model::Time;

const KEPT: u64 = 64;

/// Each is what has happened, and why.
#[derive(Clone, Default)]
pub struct History(Vec<(String, String)>);

impl History {
    pub fn add(&mut self, what: String, reason: impl Into<String>) {
        self.0.push((what, reason.into()));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn write(self, transaction: &mut Transaction, time: Time) {
        let next = transaction.all::<Moved>().last().map_or(0, |row| row.number + 1);
        for (number, (what, reason)) in (next..).zip(self.0) {
            transaction.put(Moved { number, time, what, reason });
            number.checked_sub(KEPT).inspect(|old| transaction.delete::<Moved>(Key::Number(*old)));
        }
    }
}
