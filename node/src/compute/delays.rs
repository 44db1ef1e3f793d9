//! Lets one instance with all definitions give its records in the order of the alert log, though some were delayed.
//!
//! That instance takes nothing out, and so gives every alert where it became final. The system gave those of a
//! background run later: in the run's deliveries, and the last few within its rejoin. So for those stretches the
//! deliveries are taken from the log, and the instance's own records are dropped or held back.
//!
//! A run of only some key slots cannot be told from the others' records, and one that has not ended has no place yet
//! for the rest of its alerts. Such a definition has all its alerts where they became final.

use std::collections::BTreeMap;

use epzilla_catalog::{Catalog, Derived, Mark, Run, RunEnd, Table};
use epzilla_common::{Revision, RunId};
use epzilla_model::{Name, Position, SlotRange};
use epzilla_protocol::output::Record;

use super::rejoin::shifted;

#[derive(Default)]
pub struct Delays {
    absences: BTreeMap<Name, BTreeMap<RunId, Absence>>,
    noted: Revision,
    followed: Revision,
    /// Those of rejoins that lie ahead.
    held_back: Vec<Record>,
}

struct Absence {
    created: u64,
    /// From here on the name is another definition's, or nobody's.
    until: Position,
    slots: SlotRange,
    from: Position,
    delivered: Mark,
    end: Option<RunEnd>,
}

impl Delays {
    /// To be called with the catalog after each entry, before any record is placed.
    pub fn note(&mut self, catalog: &Catalog) {
        let revision = catalog.changed(&[Table::Run, Table::Delivered]);
        if std::mem::replace(&mut self.noted, revision) == revision {
            return;
        }
        // A member that is no longer named has been stopped.
        let stopped = Some(RunEnd { at: Position::default(), rejoins: false });
        self.absences.values_mut().flat_map(BTreeMap::values_mut).for_each(|it| it.end = it.end.or(stopped));
        for run in catalog.all::<Run>() {
            let (Run { slots, from, end, .. }, delivered) = (run, run.delivered(catalog).mark);
            for (name, &created) in &run.members {
                let (until, delivered) = (Position(u64::MAX), delivered.clone());
                let absence = Absence { created, until, slots: *slots, from: *from, delivered, end: *end };
                self.absences.entry(name.clone()).or_default().insert(run.id, absence);
            }
        }
    }

    /// To be called with the instance's catalog and position after each step.
    pub fn follow(&mut self, catalog: &Catalog, position: Position) {
        let revision = catalog.changed(&[Table::Derived]);
        if std::mem::replace(&mut self.followed, revision) == revision {
            return;
        }
        for (name, all) in &mut self.absences {
            let created = catalog.get::<Derived>(name).map(|row| row.created);
            let over = all.values_mut().filter(|it| it.from <= position && created != Some(it.created));
            over.for_each(|it| it.until = it.until.min(position));
        }
    }

    /// The definitions that are still in a background run at the end of the log.
    pub fn unfinished(&self) -> impl Iterator<Item = &Name> {
        self.absences.iter().filter(|(_, all)| all.values().any(|it| it.end.is_none())).map(|(name, _)| name)
    }

    /// Of a run's delivery, those that the instance's own records do not stand for.
    pub fn delivered(&self, mut records: Vec<Record>) -> Vec<Record> {
        records.retain(|record| self.absences_of(&record.item.name).is_some());
        records
    }

    /// Takes the instance's records before `frontier`, and returns those that the alert log has there.
    pub fn place(&mut self, records: Vec<Record>, frontier: Position) -> Vec<Record> {
        if self.absences.is_empty() {
            return records;
        }
        let mut placed = Vec::with_capacity(records.len());
        for record in records {
            match self.position_of(&record) {
                Some(position) if position == record.position => placed.push(record),
                Some(position) => self.held_back.push(Record { position, ..record }),
                None => {}
            }
        }
        placed.extend(self.held_back.extract_if(.., |record| record.position < frontier));
        placed.sort_by(Record::order);
        placed
    }

    fn absences_of(&self, name: &Name) -> Option<impl Iterator<Item = &Absence>> {
        let is_known = |it: &Absence| it.slots == SlotRange::ALL && it.end.is_some();
        self.absences.get(name).filter(|all| all.values().all(is_known)).map(BTreeMap::values)
    }

    /// `None` if it is in a delivery.
    fn position_of(&self, Record { position, item, .. }: &Record) -> Option<Position> {
        let begun =
            || self.absences_of(&item.name).into_iter().flatten().filter(|it| (it.from..it.until).contains(position));
        if begun().any(|it| *position < it.delivered.position) {
            return None;
        }
        // After a rejoin that has failed, a later one has them.
        let rejoins = begun().filter_map(|it| it.end.filter(|end| end.rejoins && *position < end.at));
        let Some(at) = rejoins.map(|end| end.at).max() else { return Some(*position) };
        let together = self.absences.values().flat_map(BTreeMap::values);
        let together = together.filter(|it| it.end == Some(RunEnd { at, rejoins: true }));
        Some(shifted(*position, together.map(|it| it.delivered.position).min()?, at))
    }
}
