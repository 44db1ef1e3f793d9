//! A background run's records, from when they are computed until they are in the log. It does no I/O.

use std::collections::{BTreeMap, VecDeque};

use epzilla_catalog::Mark;
use epzilla_model::{Name, Position};
use epzilla_protocol::output::Record;

/// A delivery ends with the record that reaches this size.
const PAGE_BYTES: usize = 1 << 20;

pub struct Outbox {
    /// The log has all before it, from this replica or another.
    delivered: Mark,
    /// Each with its number among those of its definition and position.
    records: VecDeque<(Record, u64)>,
    frontier: Position,
}

impl Outbox {
    pub fn new(delivered: Mark) -> Self {
        Self { delivered, records: VecDeque::new(), frontier: Position(0) }
    }

    pub fn delivered(&self) -> &Mark {
        &self.delivered
    }

    pub fn has_records(&self) -> bool {
        !self.records.is_empty()
    }

    /// Whether the log lacks anything that has been computed, if only that there was nothing to give.
    pub fn has_news(&self) -> bool {
        self.frontier > self.delivered.position
    }

    /// Takes all records from its frontier to the new one.
    pub fn push(&mut self, records: Vec<Record>, frontier: Position) {
        let (mut position, mut seen) = (None, BTreeMap::<Name, u64>::new());
        for record in records {
            if position.replace(record.position) != Some(record.position) {
                seen.clear();
            }
            let count = seen.entry(record.item.name.clone()).or_default();
            self.records.push_back((record, *count));
            *count += 1;
        }
        self.frontier = frontier;
        self.confirm(self.delivered.clone());
    }

    /// The next records, and the mark after them.
    pub fn page(&self) -> (Vec<Record>, Mark) {
        let mut bytes = 0;
        let has_room = |(record, _): &&(Record, u64)| {
            let before = bytes;
            bytes += size_of::<Record>() + record.item.weight();
            before < PAGE_BYTES
        };
        let page: Vec<_> = self.records.iter().take_while(has_room).collect();
        let position = self.records.get(page.len()).map_or(self.frontier, |(record, _)| record.position);
        let mut mark = if position > self.delivered.position { Mark::at(position) } else { self.delivered.clone() };
        let at_mark = page.iter().filter(|(record, _)| record.position == position);
        mark.seen.extend(at_mark.map(|(record, nth)| (record.item.name.clone(), nth + 1)));
        (page.into_iter().map(|(record, _)| record.clone()).collect(), mark)
    }

    /// The log has come to here.
    pub fn confirm(&mut self, mark: Mark) {
        let is_in_log = |(Record { position, item, .. }, nth): &mut (Record, u64)| {
            *position < mark.position
                || *position == mark.position && mark.seen.get(&item.name).is_some_and(|seen| *nth < *seen)
        };
        while self.records.pop_front_if(is_in_log).is_some() {}
        self.delivered = mark;
    }
}

#[cfg(test)]
mod tests {
    use epzilla_alerts::Item;

    use super::*;
    use crate::testing::alert_with;

    /// Of a third of a page each.
    fn records(all: &[(u64, &str)]) -> Vec<Record> {
        let record = |(tie, &(position, name)): (u64, &(u64, &str))| Record {
            position: Position(position),
            rank: epzilla_model::Rank { tie, ..Default::default() },
            item: Item { name: name.into(), ..alert_with(&" ".repeat(PAGE_BYTES / 3)) },
        };
        (0..).zip(all).map(record).collect()
    }

    #[test]
    fn a_replica_goes_on_in_the_middle_of_a_position_also_without_a_member() {
        let all = records(&[(1, "a"), (4, "a"), (4, "b"), (4, "a"), (4, "b"), (4, "b"), (4, "b"), (6, "b")]);
        let mut first = Outbox::new(Mark::at(Position(2)));
        first.push(all.clone(), Position(9));
        let (page, mark) = first.page();
        assert!(page == all[1..4]);

        let mut second = Outbox::new(mark);
        second.push(all.iter().filter(|record| record.item.name.is("b")).cloned().collect(), Position(9));
        let mut rest = Vec::new();
        while second.has_news() {
            let (page, mark) = second.page();
            rest.extend(page);
            second.confirm(mark);
        }
        assert!(rest == all[4..]);
        assert_eq!(*second.delivered(), Mark::at(Position(9)));
    }
}
