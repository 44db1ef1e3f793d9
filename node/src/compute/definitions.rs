//! A shard's own definitions. Turns their alerts and failures into records, and counts them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use epzilla_alerts::{Alert, Body, Content, FileLine, Header, Item, Kind, Reject, Row, SharedHeader, json};
use epzilla_catalog::{Catalog, Counts, Derived, Input, Quarantine, StopReason};
use epzilla_engine::Output;
use epzilla_model::{Failure, Name, Position, Rank, Reason, Signature, Time, Value};
use epzilla_protocol::output::Record;

use super::correction::{Amendments, Difference, Finding};

#[derive(Default)]
pub struct OwnDefinitions {
    entries: HashMap<Name, Entry, foldhash::fast::FixedState>,
    pub(super) amendments: Amendments,
}

#[derive(Default)]
struct Entry {
    owner: Name,
    sinks: Vec<Name>,
    keeps_state: bool,
    is_trigger: bool,
    is_barred: bool,
    paused_until: Option<Time>,
    counts: Counts,
    last_reject: Option<Position>,
    /// Of its last alert. New labels come with a new signature.
    header: Option<(Arc<Signature>, SharedHeader)>,
    /// Of its last late alert, with the one that it stands for.
    late_header: Option<(SharedHeader, SharedHeader)>,
}

impl Entry {
    fn header(&mut self, trigger: &Arc<Signature>) -> SharedHeader {
        self.header.take_if(|(known, _)| !Arc::ptr_eq(known, trigger));
        let (_, header) = self.header.get_or_insert_with(|| {
            let header = Header {
                kind: Kind::Trigger,
                owner: self.owner.clone(),
                sinks: self.sinks.clone(),
                columns: trigger.columns.to_vec(),
                labels: trigger.labels.to_vec(),
                is_late: false,
                keeps_state: self.keeps_state,
            };
            (trigger.clone(), header.share())
        });
        header.clone()
    }
}

/// The batch that is being computed.
pub struct Sent {
    pub source: String,
    pub first: Position,
}

impl OwnDefinitions {
    pub fn has(&self, name: &Name) -> bool {
        self.entries.contains_key(name)
    }

    pub fn runs(&self, name: &Name) -> bool {
        self.entries.get(name).is_some_and(|entry| !entry.is_barred)
    }

    /// They keep their counts.
    pub fn bar(&mut self, names: &[Name]) {
        names.iter().for_each(|name| _ = self.entries.entry(name.clone()).and_modify(|entry| entry.is_barred = true));
    }

    pub fn names(&self) -> BTreeSet<Name> {
        self.entries.keys().cloned().collect()
    }

    /// The reject that tells subscribers of a quarantine.
    pub fn notice(&mut self, row: &Quarantine, position: Position, catalog: &Catalog) -> Record {
        let (kind, owner) = self.kind_and_owner(&row.name, catalog);
        // A successor does not answer for it.
        if row.holds(catalog) {
            self.add_counts(&row.name, Counts::one(true));
        }
        // The log may have dropped it before the row was written.
        let kind = if self.has(&row.name) { kind } else { Kind::Trigger };
        let Quarantine { at, cause, .. } = row;
        let message = match row.reason {
            StopReason::Panic => format!("it is quarantined from here on, because it made the engine panic: {cause}"),
            StopReason::Unrestorable => {
                format!("it is stopped, because it cannot be restored at position {}: {cause}", at.0)
            }
            StopReason::Behind => {
                format!("it is stopped, and has missed all events from position {} on: {cause}", at.0)
            }
        };
        let reject =
            Reject { reason: Reason::Error.to_string().into(), message, place: None, record: Content::Nothing };
        let header = Header::new(kind, owner, Vec::new()).share();
        let item = Item { name: row.name.clone(), header, body: Body::Reject(reject.into()) };
        Record { position, rank: Rank::default(), item }
    }

    /// One that it has already keeps its counts.
    pub fn insert(&mut self, row: &Derived) {
        let counts = self.entries.remove(&row.name).unwrap_or_default().counts;
        let entry = Entry {
            owner: Name::new(&row.owner),
            sinks: row.sinks.clone(),
            keeps_state: row.keeps_state,
            is_trigger: row.is_trigger,
            is_barred: false,
            paused_until: row.paused_until,
            counts,
            last_reject: None,
            header: None,
            late_header: None,
        };
        self.entries.insert(row.name.clone(), entry);
    }

    pub fn remove(&mut self, names: &[Name]) {
        names.iter().for_each(|name| _ = self.entries.remove(name));
    }

    pub fn set_counts(&mut self, name: &Name, counts: Counts) {
        self.entries.entry(name.clone()).and_modify(|entry| entry.counts = counts);
    }

    pub fn add_counts(&mut self, name: &Name, more: Counts) {
        self.entries.entry(name.clone()).and_modify(|entry| entry.counts += more);
    }

    /// One that another instance has made.
    pub fn count(&mut self, item: &Item) {
        self.add_counts(&item.name, Counts::one(item.is_reject()));
    }

    pub fn counts(&self) -> BTreeMap<Name, Counts> {
        let counted = self.entries.iter().filter(|(_, entry)| entry.counts != Counts::default());
        counted.map(|(name, entry)| (name.folded(), entry.counts)).collect()
    }

    pub fn last_rejects(&self) -> Vec<(Name, Position)> {
        let sorted: BTreeMap<_, _> =
            self.entries.iter().filter_map(|(name, it)| Some((name, it.last_reject?))).collect();
        sorted.into_iter().map(|(name, position)| (name.clone(), position)).collect()
    }

    /// By name.
    pub fn triggers(&self) -> BTreeMap<&Name, Counts> {
        self.entries.iter().filter(|(_, entry)| entry.is_trigger).map(|(name, entry)| (name, entry.counts)).collect()
    }

    /// Appends the records of some whole positions, in order, and counts them. `arrival` is that of those positions.
    pub fn record(
        &mut self,
        mut output: Output,
        sent: Option<&Sent>,
        arrival: Time,
        catalog: &Catalog,
        records: &mut Vec<Record>,
    ) {
        output.alerts.retain(|alert| {
            let entry = self.entries.get_mut(&alert.trigger.name).expect("only a shard's own triggers give alerts");
            let is_given = entry.paused_until.is_none_or(|until| arrival >= until);
            entry.counts.alerts += u64::from(is_given);
            is_given
        });
        for failure in &output.failures {
            if let Some(entry) = self.entries.get_mut(&failure.definition.name) {
                (entry.counts.rejects, entry.last_reject) = (entry.counts.rejects + 1, Some(failure.position));
            }
        }
        self.append(output, sent, catalog, records);
    }

    /// Marks an alert as one that a late event has added.
    pub fn mark_late(&mut self, item: &mut Item) {
        let Some(entry) = self.entries.get_mut(&item.name) else { return };
        entry.late_header.take_if(|(known, _)| *known != item.header);
        let late = || (item.header.clone(), Header { is_late: true, ..Header::clone(&item.header) }.share());
        item.header = entry.late_header.get_or_insert_with(late).1.clone();
    }

    /// Appends the records of a correction that is handed over at this position and arrival, and counts them.
    pub fn amend(
        &mut self,
        finding: Finding,
        (at, arrival): (Position, Time),
        catalog: &Catalog,
        records: &mut Vec<Record>,
    ) {
        let Finding { names, gained, lost, given_earlier, mut failures, reserved, troubles, .. } = finding;
        let own = |all: BTreeMap<_, Difference>| all.into_values().filter(|it| names.contains(&it.alert.trigger.name));
        for Difference { mut alert, seems_given, is_own } in own(lost) {
            let rehearsed_at = std::mem::replace(&mut alert.position, at);
            let Some(id) = self.amendments.withdraw(&alert, rehearsed_at, seems_given).filter(|_| is_own) else {
                continue;
            };
            let record = Content::Alert { id, time: alert.time, row: Row::of(&alert.row) };
            let message = format!("a late event has shown that the alert {id} does not hold");
            let mut item = self.remark(&alert.trigger.name, (Reason::Withdrawn, message), record, catalog);
            // With its alert's sinks and labels, it goes where that went.
            item.header = self.entries.get_mut(&item.name).map_or(item.header, |it| it.header(&alert.trigger));
            records.push(Record { position: at, rank: alert.rank, item });
        }
        for (name, message) in troubles {
            let item = self.remark(&name, (Reason::Late, message), Content::Nothing, catalog);
            records.push(Record { position: at, rank: Rank::default(), item });
        }
        let mut alerts = Vec::new();
        for Difference { mut alert, seems_given, is_own } in own(gained) {
            alert.position = at;
            if given_earlier.contains(&alert.id()) && !self.amendments.knows(&alert) {
                self.amendments.note(&alert, true, seems_given);
                continue;
            }
            let is_given = self.entries[&alert.trigger.name].paused_until.is_none_or(|until| arrival >= until);
            self.amendments.note(&alert, is_given, seems_given);
            alerts.extend(is_own.then_some(alert));
        }
        failures.retain(|failure| names.contains(&failure.definition.name));
        failures.iter_mut().for_each(|failure| failure.position = at);
        let start = records.len();
        self.record(Output { alerts, failures }, None, arrival, catalog, records);
        records[start..].iter_mut().filter(|it| !it.item.is_reject()).for_each(|it| self.mark_late(&mut it.item));
        for (place, (name, passes)) in reserved.into_iter().filter(|(_, (name, _))| names.contains(name)) {
            self.amendments.reserve(place, passes, name, at);
        }
    }

    /// A reject that no event has caused. It is counted.
    fn remark(&mut self, name: &Name, (reason, message): (Reason, String), record: Content, catalog: &Catalog) -> Item {
        let ((kind, owner), reason) = (self.kind_and_owner(name, catalog), reason.to_string().into());
        self.add_counts(name, Counts::one(true));
        let body = Body::Reject(Reject { reason, message, place: None, record }.into());
        Item { name: name.clone(), header: Header::new(kind, owner, Vec::new()).share(), body }
    }

    /// As records, without counting them.
    pub fn describe(&mut self, output: Output, catalog: &Catalog) -> Vec<Record> {
        let mut records = Vec::new();
        self.append(output, None, catalog, &mut records);
        records
    }

    fn append(&mut self, output: Output, sent: Option<&Sent>, catalog: &Catalog, records: &mut Vec<Record>) {
        let start = records.len();
        records.extend(output.failures.into_iter().map(|failure| self.reject(failure, sent, catalog)));
        let rows = Row::of_each(output.alerts.iter().map(|alert| &*alert.row));
        for (alert, row) in output.alerts.iter().zip(rows) {
            let name = alert.trigger.name.clone();
            let entry = self.entries.get_mut(&name).expect("only a shard's own triggers give alerts");
            let body = Body::Alert(Alert { id: self.amendments.id_of(alert), time: alert.time, row });
            let item = Item { name, header: entry.header(&alert.trigger), body };
            records.push(Record { position: alert.position, rank: alert.rank, item });
        }
        records[start..].sort_by(Record::order);
    }

    /// A replica that started after an earlier batch does not know its source, so no replica names it.
    fn reject(&self, failure: Failure, sent: Option<&Sent>, catalog: &Catalog) -> Record {
        let Failure { position, definition, rank, reason, message, origin, row } = failure;
        let (kind, owner) = self.kind_and_owner(&definition.name, catalog);
        let (columns, values): (_, Vec<_>) = row.into_iter().unzip();
        let sent = sent.filter(|sent| rank.arrival >= sent.first);
        let reject = Reject {
            reason: reason.to_string().into(),
            message,
            place: sent.map(|sent| FileLine { file: sent.source.as_str().into(), line: origin.line }),
            record: Content::Row(Row::of(&values)),
        };
        let header = Header::new(kind, owner, columns).share();
        Record {
            position,
            rank,
            item: Item { name: definition.name.clone(), header, body: Body::Reject(reject.into()) },
        }
    }

    /// What kind of thing it is, and its owner.
    fn kind_and_owner(&self, name: &Name, catalog: &Catalog) -> (Kind, Name) {
        let Some(entry) = self.entries.get(name) else {
            return (Kind::Table, catalog.get::<Input>(name).map(|table| Name::new(&table.owner)).unwrap_or_default());
        };
        (if entry.is_trigger { Kind::Trigger } else { Kind::View }, entry.owner.clone())
    }
}

/// Its values, with commas between.
pub fn key_json(key: &[Value]) -> String {
    let json = |value| {
        let mut text = Vec::new();
        json::value(value, &mut text);
        String::from_utf8_lossy(&text).into_owned()
    };
    key.iter().map(json).collect::<Vec<_>>().join(", ")
}
