//! A payload to the content of an entry. What comes out fits its `Input` in every value, so no later reader checks it.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use epzilla_catalog::Input;
use epzilla_formats::{Reader, unknown_fields};
use epzilla_model::words::clip;
use epzilla_model::{Batch, Derivation, Name, Reason, Schema, Value, codec};
use epzilla_protocol::ingest::{MAX_BATCH_BYTES, MOST_PARTS, Payload, Submit, is_sample};

use crate::state_machine::Content;
use crate::state_machine::coverage::Survey;
use crate::state_machine::rejects::{Listing, row_json, text_json};

/// A missing field takes no room in a payload and does in a batch, so bytes alone would not bound it.
const MAX_VALUES: usize = 16 << 20;
const MAX_ENCODED_BYTES: usize = 2 * MAX_BATCH_BYTES;
const MAX_SOURCE_BYTES: usize = 1 << 10;
const MAX_PLACE_BYTES: usize = 16 << 10;

/// The error says why none of the batch can be taken.
pub fn content(input: &Input, schema: &Arc<Schema>, request: &Submit) -> Result<Content, String> {
    let Input { name, created, version, .. } = input;
    if request.replace && !schema.is_table() {
        return Err(format!("`{name}` is a stream, and only a table can be replaced"));
    } else if request.backfill && schema.is_table() {
        return Err(format!("`{name}` is a table, and only a stream has history"));
    } else if let Some(column) = schema.arrival_column().filter(|_| request.backfill) {
        return Err(format!("`{}` is the time of arrival, so `{name}` cannot be given history", column.name));
    } else if request.bytes() > MAX_BATCH_BYTES {
        return Err(too_large());
    } else if request.places.iter().filter_map(|it| it.place.as_ref()).any(|place| place.len() > MAX_PLACE_BYTES) {
        return Err("a followed file's name is too long".into());
    } else if request.parts.len() > MOST_PARTS {
        return Err(too_large());
    } else if !request.parts.is_empty()
        && !matches!(request.payload, Payload::Decoded { version: read, .. } if read == *version)
    {
        return Err(format!("`{name}` has changed since the batch was read"));
    }
    let source = clip(&request.source, MAX_SOURCE_BYTES);
    let mut listing = Listing::new(&source);
    let mut decoder = Decoder { schema, source: &source, malformed: &mut listing, samples: Vec::new() };
    let (events, unchanged) = decoder.payload(input, &request.payload)?;
    let unknown = |nth: usize| decoder.samples.get(nth).map(|row| unknown_fields(row, schema)).unwrap_or_default();
    let is_surveyed = !schema.is_table() && !schema.read.is_sparse && !request.backfill;
    let survey = is_surveyed.then(|| Box::new(Survey::of(&events, [unknown(0), unknown(1)])));
    let (batch, rows) = (unchanged.map_or_else(|| encoded(&events), Ok)?, events.len() as u64);
    let mut removed = None;
    if let Some(removals) = &request.removals {
        let schema = &Arc::new(schema.of_keys()?);
        let (keys, _) = Decoder { schema, ..decoder }.payload(input, removals)?;
        removed = Some((encoded(&keys.project(schema.key()))?, keys.len() as u64));
    }
    let (malformed_count, malformed) = (listing.count(), listing.finish());
    let (target, created, version, replace) = (name.clone(), *created, *version, request.replace);
    Ok(Content {
        target,
        created,
        version,
        source,
        replace,
        backfill: request.backfill,
        takes_untimely: true,
        batch,
        rows,
        malformed,
        malformed_count,
        bookmark: request.bookmark.clone(),
        removed,
        places: request.places.clone(),
        survey,
    })
}

struct Decoder<'a> {
    schema: &'a Arc<Schema>,
    source: &'a str,
    malformed: &'a mut Listing,
    /// As in a payload.
    samples: Vec<String>,
}

impl Decoder<'_> {
    /// With its encoding, if that can stay as it has come.
    fn payload(&mut self, input: &Input, payload: &Payload) -> Result<(Batch, Option<Bytes>), String> {
        match payload {
            Payload::JsonLines { text, first_line } => Ok((self.json_lines(text, *first_line)?, None)),
            Payload::Decoded { created, .. } if *created != input.created => {
                Err(format!("`{}` has been created anew since the batch was read; send it again", input.name))
            }
            Payload::Decoded { version, columns, batch, malformed, samples, .. } => {
                malformed.iter().for_each(|bad| self.reject(bad.line, &bad.message, &bad.record));
                self.samples = samples.iter().take(2).filter(|row| is_sample(row)).cloned().collect();
                self.decoded(batch, columns, *version != input.version)
            }
        }
    }

    fn reject(&mut self, line: u64, message: &str, record: &str) {
        self.malformed.push(line, Reason::Malformed, || (message.into(), text_json(record)));
    }

    fn json_lines(&mut self, text: &Bytes, first_line: u64) -> Result<Batch, String> {
        let reader = Reader::json_lines(text.clone(), self.schema.clone(), first_line);
        let mut reader = reader.map_err(|error| error.to_string())?.with_file_name(self.source);
        let mut batch = Batch::new(self.schema, 0);
        while let Some(block) = reader.next_block().map_err(|error| error.to_string())? {
            let decoded = block.decode();
            decoded.malformed.iter().for_each(|bad| self.reject(bad.origin.line, &bad.message, &bad.record));
            self.require_room(batch.len() + decoded.batch.len())?;
            if let Some(last) = decoded.batch.len().checked_sub(1) {
                let sample =
                    |row| Some(decoded.record(row)).filter(|it| is_sample(it)).unwrap_or_default().into_owned();
                self.samples.resize_with(1, || sample(0));
                self.samples.push(sample(last));
            }
            if batch.is_empty() {
                batch = Arc::unwrap_or_clone(decoded.batch);
            } else {
                batch.append(&decoded.batch);
            }
        }
        Ok(batch)
    }

    /// The bytes pass as they are, unless the batch was read before the stream's columns changed.
    fn decoded(&mut self, bytes: &Bytes, columns: &[Name], is_older: bool) -> Result<(Batch, Option<Bytes>), String> {
        let schema = self.schema;
        let unfit = |flaw: String| format!("the batch does not fit `{}`: {}", schema.name, clip(&flaw, 256));
        let known: BTreeMap<_, _> = schema.columns.iter().enumerate().map(|(at, column)| (&column.name, at)).collect();
        if let Some(name) = columns.iter().find(|name| !is_older && !known.contains_key(name)) {
            return Err(unfit(format!("there is no column `{name}`")));
        }
        let places = Vec::from_iter(columns.iter().filter_map(|name| known.get(name).copied()));
        let is_whole = places.len() == columns.len() && places.iter().copied().eq(0..schema.columns.len());
        if !is_whole && (!is_older || BTreeSet::from_iter(&places).len() < places.len()) {
            return Err(unfit("it does not have each column once, in order".into()));
        }
        let mut batch: Batch = codec::decode(bytes).map_err(|error| unfit(error.to_string()))?;
        if !is_whole {
            let is_known = |at: &usize| columns.get(*at).is_none_or(|name| known.contains_key(name));
            batch = batch.project(&Vec::from_iter((0..batch.columns.len()).filter(is_known)));
        }
        if schema.is_table() && !batch.unreadable.is_empty() {
            return Err(unfit("a row of a table has an unreadable field".into()));
        }
        let columns = &Vec::from_iter(places.iter().map(|&place| schema.columns[place].name.clone()));
        batch.check(&places.iter().map(|&place| schema.columns[place].clone()).collect::<Vec<_>>()).map_err(unfit)?;
        self.require_room(batch.len())?;
        Ok(if is_whole { (batch, Some(bytes.clone())) } else { (self.widen(&batch, columns, &places), None) })
    }

    /// New columns are as if their fields had been missing.
    fn widen(&mut self, narrow: &Batch, columns: &[Name], places: &[usize]) -> Batch {
        let (defs, derivation) = (&self.schema.columns, Derivation::of(self.schema));
        let (mut wide, file_name) = (Batch::new(self.schema, narrow.len()), Value::text(self.source));
        let mut values = Vec::new();
        for (row, &origin) in narrow.origins.iter().enumerate() {
            values.clear();
            values.resize(defs.len(), Value::Null);
            places.iter().zip(narrow.row(row)).for_each(|(&place, value)| values[place] = value);
            let lacking =
                defs.iter().zip(&values).find(|(def, value)| def.is_read() && def.not_null && value.is_null());
            let mut unreadable = Vec::from_iter(narrow.unreadable_in(row).map(|column| places[column]));
            let completed = match lacking {
                Some((def, _)) => Err(format!("column `{}` was added after it was read, and needs a value", def.name)),
                None => derivation.complete_partly(&mut values, &file_name, &mut unreadable),
            };
            match completed {
                Ok(flaws) => {
                    if !flaws.is_empty() {
                        let describe = || (flaws.join("; "), row_json(narrow, row, columns));
                        self.malformed.push(origin.line, Reason::Malformed, describe);
                    }
                    wide.mark_unreadable(wide.len(), unreadable);
                    wide.push(origin, values.drain(..));
                }
                Err(why) => {
                    self.malformed.push(origin.line, Reason::Malformed, || (why, row_json(narrow, row, columns)))
                }
            }
        }
        wide
    }

    fn require_room(&self, rows: usize) -> Result<(), String> {
        if rows.saturating_mul(self.schema.columns.len()) > MAX_VALUES { Err(too_large()) } else { Ok(()) }
    }
}

fn encoded(batch: &Batch) -> Result<Bytes, String> {
    let bytes = codec::encode(batch);
    if bytes.len() > MAX_ENCODED_BYTES { Err(too_large()) } else { Ok(bytes.into()) }
}

fn too_large() -> String {
    format!("a batch may have {} MiB and {MAX_VALUES} values; send smaller ones", MAX_BATCH_BYTES >> 20)
}
