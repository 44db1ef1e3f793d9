//! A shard's own definitions. Turns their alerts and failures into records, and counts them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::Write;

use bytes::Bytes;
use epzilla_catalog::{Catalog, Derived, Input, Quarantine};
use epzilla_engine::Output;
use epzilla_formats::write::{AlertWriter, JsonLines, json};
use epzilla_model::{Failure, Name, Position, Rank, Reason, Value};
use epzilla_protocol::output::{Item, Record};

use super::part::Counts;

#[derive(Default)]
pub struct OwnDefinitions {
    entries: HashMap<Name, Entry, foldhash::fast::FixedState>,
    writer: JsonLines,
}

#[derive(Default)]
struct Entry {
    owner: Name,
    sink: Option<Name>,
    is_trigger: bool,
    is_barred: bool,
    counts: Counts,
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
        let message = format!("it is quarantined from here on, because it made the engine panic: {}", row.cause);
        let mut text = Vec::new();
        write_subject(Reason::Error, &message, kind, &row.name, &mut text);
        text.extend_from_slice(b",\"record\":null}");
        let item = Item { is_reject: true, name: row.name.clone(), owner, sink: None, json: text.into() };
        Record { position, time: None, rank: Rank::default(), item }
    }

    /// One that is on it already keeps its counts.
    pub fn insert(&mut self, row: &Derived) {
        let counts = self.entries.remove(&row.name).unwrap_or_default().counts;
        let entry = Entry {
            owner: Name::new(&row.owner),
            sink: row.sink.clone(),
            is_trigger: row.is_trigger,
            is_barred: false,
            counts,
        };
        self.entries.insert(row.name.clone(), entry);
    }

    pub fn remove(&mut self, names: &[Name]) {
        names.iter().for_each(|name| _ = self.entries.remove(name));
    }

    /// The writer remembers the labels of each trigger version, also of those that are gone.
    pub fn forget_labels(&mut self) {
        self.writer = JsonLines::default();
    }

    pub fn set_counts(&mut self, name: &Name, counts: Counts) {
        self.entries.entry(name.clone()).and_modify(|entry| entry.counts = counts);
    }

    pub fn counts(&self) -> BTreeMap<Name, Counts> {
        let counted = self.entries.iter().filter(|(_, entry)| entry.counts != Counts::default());
        counted.map(|(name, entry)| (name.folded(), entry.counts)).collect()
    }

    /// By name.
    pub fn triggers(&self) -> BTreeMap<&Name, Counts> {
        self.entries.iter().filter(|(_, entry)| entry.is_trigger).map(|(name, entry)| (name, entry.counts)).collect()
    }

    /// Appends the records of some whole positions, in order.
    pub fn record(&mut self, output: Output, sent: Option<&Sent>, catalog: &Catalog, records: &mut Vec<Record>) {
        // All the records share one allocation.
        let (start, mut text, mut ends) = (records.len(), Vec::new(), Vec::with_capacity(output.len()));
        for failure in &output.failures {
            let name = failure.definition.name.clone();
            let (kind, owner) = self.count_failure(&name, catalog);
            write_reject(failure, kind, sent, &mut text);
            ends.push(text.len());
            let item = Item { is_reject: true, name, owner, sink: None, json: Bytes::new() };
            records.push(Record { position: failure.position, time: None, rank: failure.rank, item });
        }
        for alert in &output.alerts {
            let name = alert.trigger.name.clone();
            let entry = self.entries.get_mut(&name).expect("only a shard's own triggers give alerts");
            entry.counts.alerts += 1;
            self.writer.write(alert, &mut text);
            text.pop_if(|last| *last == b'\n');
            ends.push(text.len());
            let item = Item {
                is_reject: false,
                name,
                owner: entry.owner.clone(),
                sink: entry.sink.clone(),
                json: Bytes::new(),
            };
            records.push(Record { position: alert.position, time: alert.time, rank: alert.rank, item });
        }
        let (text, mut from) = (Bytes::from(text), 0);
        for (record, end) in records[start..].iter_mut().zip(ends) {
            record.item.json = text.slice(std::mem::replace(&mut from, end)..end);
        }
        records[start..].sort_by(Record::order);
    }

    /// Returns what kind of thing has failed, and its owner.
    fn count_failure(&mut self, name: &Name, catalog: &Catalog) -> (&'static str, Name) {
        let Some(entry) = self.entries.get_mut(name) else {
            return ("table", catalog.get::<Input>(name).map(|table| Name::new(&table.owner)).unwrap_or_default());
        };
        entry.counts.rejects += 1;
        (if entry.is_trigger { "trigger" } else { "view" }, entry.owner.clone())
    }
}

/// A replica that started after an earlier batch does not know its source, so no replica names it.
fn write_reject(failure: &Failure, kind: &str, sent: Option<&Sent>, text: &mut Vec<u8>) {
    write_subject(failure.reason, &failure.message, kind, &failure.definition.name, text);
    if let Some(sent) = sent.filter(|sent| failure.rank.arrival >= sent.first) {
        text.extend_from_slice(b",\"file\":");
        json::string(&sent.source, text);
        _ = write!(text, ",\"line\":{}", failure.origin.line);
    }
    text.extend_from_slice(b",\"record\":");
    json::object(failure.row.iter().map(|(name, value)| (name, value)), text, json::value);
    text.push(b'}');
}

fn write_subject(reason: Reason, message: &str, kind: &str, name: &Name, text: &mut Vec<u8>) {
    _ = write!(text, "{{\"reason\":\"{reason}\",\"message\":");
    json::string(message, text);
    _ = write!(text, ",\"{kind}\":");
    json::string(name.as_str(), text);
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
