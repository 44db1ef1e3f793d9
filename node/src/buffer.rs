//! A replica's output, from when it is computed until the accumulators have it.
//!
//! It takes whole positions, and is asked whether it is full only between them. So a position larger than the buffer
//! goes through, and the shard that is furthest behind can always be read to its frontier, made durable and go on.

use std::collections::VecDeque;

use epzilla_model::Position;
use epzilla_protocol::output::{OutputPage, Place, Record};

/// With this much that an accumulator still needs, the shard pauses.
pub const FULL_BYTES: usize = 32 << 20;
/// Up to this much stays though nobody in sync needs it, so that an accumulator that is a little behind can catch up.
pub const KEPT_BYTES: usize = 4 << 20;
/// A page ends with the record that reaches this size.
const PAGE_BYTES: usize = 1 << 20;

pub struct Buffer {
    /// It has all records of `start..frontier`.
    start: Position,
    frontier: Position,
    records: VecDeque<Record>,
    bytes: usize,
}

#[derive(Debug)]
pub enum ReadOutcome {
    Page(OutputPage),
    NotYet,
    Dropped,
}

impl Buffer {
    pub fn new(start: Position) -> Self {
        Self { start, frontier: start, records: VecDeque::new(), bytes: 0 }
    }

    pub fn frontier(&self) -> Position {
        self.frontier
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= FULL_BYTES
    }

    /// Takes all records from its frontier to the new one.
    pub fn push(&mut self, records: Vec<Record>, frontier: Position) {
        self.bytes += records.iter().map(size).sum::<usize>();
        self.records.extend(records);
        self.frontier = frontier;
    }

    /// Nobody in sync needs the records before `durable`.
    pub fn trim(&mut self, durable: Position) {
        while let Some(record) = self
            .records
            .pop_front_if(|record| record.position < self.start || self.bytes > KEPT_BYTES && record.position < durable)
        {
            self.bytes -= size(&record);
            self.start = record.position.plus(1);
        }
    }

    /// Whether `read` would give more than `NotYet`.
    pub fn has_passed(&self, from: Place) -> bool {
        from.position < self.frontier
    }

    pub fn read(&self, from: Place) -> ReadOutcome {
        if from.position < self.start {
            return ReadOutcome::Dropped;
        }
        if !self.has_passed(from) {
            return ReadOutcome::NotYet;
        }
        let seen = usize::try_from(from.seen).unwrap_or(usize::MAX);
        let first = self.first_at(from.position).saturating_add(seen).min(self.first_at(from.position.plus(1)));
        let mut bytes = 0;
        let has_room = |record: &&Record| {
            let before = bytes;
            bytes += size(record);
            before < PAGE_BYTES
        };
        let records: Vec<_> = self.records.range(first..).take_while(has_room).cloned().collect();
        let end = first + records.len();
        let next = match self.records.get(end) {
            Some(&Record { position, .. }) => Place { position, seen: (end - self.first_at(position)) as u64 },
            None => Place { position: self.frontier, seen: 0 },
        };
        ReadOutcome::Page(OutputPage { records, next })
    }

    fn first_at(&self, position: Position) -> usize {
        self.records.partition_point(|record| record.position < position)
    }
}

fn size(record: &Record) -> usize {
    size_of::<Record>() + record.item.weight()
}

#[cfg(test)]
mod tests {
    use epzilla_model::Rank;

    use super::*;
    use crate::testing::alert_with;

    /// Of a quarter of a page each.
    fn records(position: u64, count: usize) -> Vec<Record> {
        let item = alert_with(&" ".repeat(PAGE_BYTES / 4));
        let record = |tie| {
            let rank = Rank { tie, ..Rank::default() };
            Record { position: Position(position), rank, item: item.clone() }
        };
        (0..count as u64).map(record).collect()
    }

    fn at(position: u64) -> Place {
        Place { position: Position(position), seen: 0 }
    }

    #[test]
    fn a_position_larger_than_the_buffer_is_read_in_pages_and_then_makes_room() {
        let all = [records(3, 2), records(5, 4 * FULL_BYTES / PAGE_BYTES + 1), records(6, 1)].concat();
        let mut buffer = Buffer::new(Position(0));
        buffer.push(all.clone(), Position(9));
        let (mut read, mut from) = (Vec::new(), at(0));
        while let ReadOutcome::Page(page) = buffer.read(from) {
            assert!((1..=4).contains(&page.records.len()));
            read.extend(page.records);
            from = page.next;
            buffer.trim(from.position);
            assert_eq!(buffer.is_full(), from.position <= Position(5));
        }
        assert!(read == all);
        assert_eq!(from, at(9));
        assert!(matches!(buffer.read(Place { position: Position(5), seen: 7 }), ReadOutcome::Dropped));
    }

    #[test]
    fn a_little_is_kept_beyond_need() {
        let mut buffer = Buffer::new(Position(2));
        buffer.push(records(3, 2), Position(4));
        buffer.trim(Position(100));
        assert!(matches!(buffer.read(at(1)), ReadOutcome::Dropped));
        assert!(matches!(buffer.read(at(2)), ReadOutcome::Page(page) if page.records.len() == 2));
        assert!(matches!(buffer.read(at(4)), ReadOutcome::NotYet));
    }

    #[test]
    fn a_place_past_a_positions_records_skips_no_others() {
        let mut buffer = Buffer::new(Position(0));
        buffer.push([records(1, 1), records(2, 1)].concat(), Position(3));
        let from = Place { position: Position(1), seen: u64::MAX };
        assert!(matches!(buffer.read(from), ReadOutcome::Page(page) if page.records == records(2, 1)));
    }
}
