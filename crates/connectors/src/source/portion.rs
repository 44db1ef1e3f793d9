//! The changes that go into the log as one batch.

use std::collections::BTreeMap;

use epzilla_catalog::Input;
use epzilla_model::{Batch, Origin};
use epzilla_protocol::ingest::{Malformed, Payload, Submit};

use crate::decode::{Change, Decoder};

#[derive(Default)]
pub struct Portion {
    /// Each with its message's offset.
    pub changes: Vec<(u64, Change)>,
    pub malformed: Vec<Malformed>,
}

impl Portion {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.malformed.is_empty()
    }

    /// A batch empties its table first, then deletes, and then adds. So whatever a later change undoes is left out.
    pub fn into_submit(self, input: &Input, decoder: &Decoder) -> Submit {
        let start = self.changes.iter().rposition(|(_, change)| matches!(change, Change::Clear));
        let changes = &self.changes[start.map_or(0, |at| at + 1)..];
        let (schema, keys) = (&decoder.schema, decoder.keys.as_ref().unwrap_or(&decoder.schema));
        let (mut rows, mut removed) = (Batch::new(schema, changes.len()), Batch::new(keys, 0));
        let (mut last_removals, mut samples) = (BTreeMap::new(), None);
        for (at, (line, change)) in changes.iter().enumerate() {
            if let Change::Remove(record) = change {
                removed.push(Origin { input: 0, line: *line }, record.block.batch.row(record.row));
                last_removals.insert(record.key(keys), at);
            }
        }
        for (at, (line, change)) in changes.iter().enumerate() {
            if let Change::Add(record) = change
                && last_removals.get(&record.key(schema)).is_none_or(|removal| *removal < at)
            {
                rows.push_from(Origin { input: 0, line: *line }, &record.block.batch, record.row);
                samples.get_or_insert([record; 2])[1] = record;
            }
        }
        let [first, last] = samples.map(|it| it.map(|record| record.block.record(record.row))).unwrap_or_default();
        let payload = Payload::decoded(input, schema, &rows, self.malformed).sampled([&first, &last]);
        let removals = (!removed.is_empty()).then(|| Payload::decoded(input, keys, &removed, Vec::new()));
        Submit { replace: start.is_some(), removals, ..Submit::new(input.name.clone(), &decoder.origin, payload) }
    }
}
