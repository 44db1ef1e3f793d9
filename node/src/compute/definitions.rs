//! A shard's own definitions. Turns their alerts and failures into records, and counts them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use epzilla_alerts::{Alert, Body, Content, FileLine, Header, Item, Kind, Reject, Row, SharedHeader, json};
use epzilla_catalog::{Catalog, Derived, Input, Quarantine, StopReason};
use epzilla_engine::Output;
use epzilla_model::{Failure, Name, Position, Rank, Reason, Signature, Value};
use epzilla_protocol::output::Record;

use super::part::Counts;

#[derive(Default)]
pub struct OwnDefinitions {
    entries: HashMap<Name, Entry, foldhash::fast::FixedState>,
}

#[derive(Default)]
struct Entry {
    owner: Name,
    sink: Option<Name>,
    is_trigger: bool,
    is_barred: bool,
    counts: Counts,
    last_reject: Option<Position>,
    /// Of its last alert. New labels come with a new signature.
    header: Option<(Arc<Signature>, SharedHeader)>,
}

impl Entry {
    fn header(&mut self, trigger: &Arc<Signature>) -> SharedHeader {
        self.header.take_if(|(known, _)| !Arc::ptr_eq(known, trigger));
        let (_, header) = self.header.get_or_insert_with(|| {
            let header = Header {
                kind: Kind::Trigger,
                owner: self.owner.clone(),
                sink: self.sink.clone(),
                columns: trigger.columns.to_vec(),
                labels: trigger.labels.to_vec(),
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
        let (kind, owner) = self.count_failure(&row.name, catalog);
        // The log may have dropped it before the row was written.
        let kind = if self.has(&row.name) { kind } else { Kind::Trigger };
        let Quarantine { at, cause, .. } = row;
        let message = match row.reason {
            StopReason::Panic => format!("it is quarantined from here on, because it made the engine panic: {cause}"),
            StopReason::Unrestorable => {
                format!("it is stopped, because it cannot be restored at position {}: {cause}", at.0)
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
            sink: row.sink.clone(),
            is_trigger: row.is_trigger,
            is_barred: false,
            counts,
            last_reject: None,
            header: None,
        };
        self.entries.insert(row.name.clone(), entry);
    }

    pub fn remove(&mut self, names: &[Name]) {
        names.iter().for_each(|name| _ = self.entries.remove(name));
    }

    pub fn set_counts(&mut self, name: &Name, counts: Counts) {
        self.entries.entry(name.clone()).and_modify(|entry| entry.counts = counts);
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

    /// Appends the records of some whole positions, in order.
    pub fn record(&mut self, output: Output, sent: Option<&Sent>, catalog: &Catalog, records: &mut Vec<Record>) {
        let start = records.len();
        for failure in output.failures {
            records.push(self.reject(failure, sent, catalog));
        }
        let rows = Row::of_each(output.alerts.iter().map(|alert| &*alert.row));
        for (alert, row) in output.alerts.iter().zip(rows) {
            let name = alert.trigger.name.clone();
            let entry = self.entries.get_mut(&name).expect("only a shard's own triggers give alerts");
            entry.counts.alerts += 1;
            let body = Body::Alert(Alert { id: alert.id(), time: alert.time, row });
            let item = Item { name, header: entry.header(&alert.trigger), body };
            records.push(Record { position: alert.position, rank: alert.rank, item });
        }
        records[start..].sort_by(Record::order);
    }

    /// A replica that started after an earlier batch does not know its source, so no replica names it.
    fn reject(&mut self, failure: Failure, sent: Option<&Sent>, catalog: &Catalog) -> Record {
        let Failure { position, definition, rank, reason, message, origin, row } = failure;
        let (kind, owner) = self.count_failure(&definition.name, catalog);
        self.entries.entry(definition.name.clone()).and_modify(|entry| entry.last_reject = Some(position));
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

    /// Returns what kind of thing has failed, and its owner.
    fn count_failure(&mut self, name: &Name, catalog: &Catalog) -> (Kind, Name) {
        let Some(entry) = self.entries.get_mut(name) else {
            return (Kind::Table, catalog.get::<Input>(name).map(|table| Name::new(&table.owner)).unwrap_or_default());
        };
        entry.counts.rejects += 1;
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
