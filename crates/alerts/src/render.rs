//! The JSON of an alert and of a reject.
//!
//! ```text
//! {"trigger":"hot","id":"5c0f...","time":"2026-03-01T08:00:01Z","row":{"celsius":97.5},"labels":{"level":"high"}}
//! {"reason":"late","message":"its time ...","stream":"readings","file":"a.csv","line":7,"record":{"celsius":20.0}}
//! ```

use std::fmt::Display;
use std::io::Write;

use epzilla_model::codec::Error;
use epzilla_model::{Digest, Name, Time, Value};

use crate::item::{Body, Content, FileLine, Item, Reject};
use crate::json::{self, Times};
use crate::row::{Cell, Row};

/// What it writes never depends on what it has written before.
#[derive(Default)]
pub struct Renderer {
    times: Times,
}

impl Renderer {
    /// Appends one object without a line end, with the cursor as its last field. It fails only if the row is damaged.
    pub fn write(&mut self, item: &Item, cursor: Option<&dyn Display>, out: &mut Vec<u8>) -> Result<(), Error> {
        match &item.body {
            Body::Alert(alert) => {
                let cells = cells(item, &alert.row)?;
                alert_start(|out| json::string(item.name.as_str(), out), alert.id, alert.time, &mut self.times, out);
                let row = item.header.columns.iter().zip(&cells);
                alert_rest(row, &item.header.labels, out, |cell, out| self.cell(cell, out));
                if item.header.is_late {
                    out.extend_from_slice(b",\"late\":true");
                }
            }
            Body::Reject(reject) => self.reject(item, reject, out)?,
            Body::Verbatim { json, .. } => match (json.strip_suffix(b"}"), cursor) {
                (Some(fields), Some(_)) => out.extend_from_slice(fields),
                _ => {
                    out.extend_from_slice(json);
                    return Ok(());
                }
            },
        }
        if let Some(cursor) = cursor {
            _ = write!(out, ",\"cursor\":\"{cursor}\"");
        }
        out.push(b'}');
        Ok(())
    }

    /// As `write`, into a string of its own.
    pub fn text(&mut self, item: &Item, cursor: Option<&dyn Display>) -> Result<String, Error> {
        let mut out = Vec::with_capacity(item.weight() + 128);
        self.write(item, cursor, &mut out)?;
        String::from_utf8(out).map_err(|cause| Error::Damaged(cause.to_string()))
    }

    /// Without the closing brace.
    fn reject(&mut self, item: &Item, reject: &Reject, out: &mut Vec<u8>) -> Result<(), Error> {
        out.extend_from_slice(b"{\"reason\":");
        json::string(&reject.reason, out);
        out.extend_from_slice(b",\"message\":");
        json::string(&reject.message, out);
        _ = write!(out, ",\"{}\":", item.header.kind.word());
        json::string(item.name.as_str(), out);
        if let Some(FileLine { file, line }) = &reject.place {
            out.extend_from_slice(b",\"file\":");
            json::string(file, out);
            _ = write!(out, ",\"line\":{line}");
        }
        if let Content::Alert { id, time, .. } = &reject.record {
            _ = write!(out, ",\"id\":\"{id}\",\"time\":");
            json::value(&time.map_or(Value::Null, Value::Timestamp), out);
        }
        out.extend_from_slice(b",\"record\":");
        match &reject.record {
            Content::Nothing => json::value(&Value::Null, out),
            Content::Text(text) => json::string(text, out),
            Content::Row(row) | Content::Alert { row, .. } => {
                json::object(item.header.columns.iter().zip(&cells(item, row)?), out, |cell, out| self.cell(cell, out));
            }
            Content::Json(json) => out.extend_from_slice(json.as_bytes()),
        }
        Ok(())
    }

    fn cell(&mut self, cell: &Cell, out: &mut Vec<u8>) {
        match cell {
            Cell::Value(Value::Timestamp(time)) => self.times.write(*time, out),
            Cell::Value(value) => json::value(value, out),
            Cell::Json(json) => out.extend_from_slice(json.as_bytes()),
        }
    }
}

impl Item {
    /// Its JSON, without a cursor.
    pub fn json(&self) -> Result<String, Error> {
        Renderer::default().text(self, None)
    }
}

fn cells(item: &Item, row: &Row) -> Result<Vec<Cell>, Error> {
    let (cells, columns) = (row.cells()?, item.header.columns.len());
    if cells.len() != columns {
        return Err(Error::Damaged(format!(
            "a row of `{}` has {} values for {columns} columns",
            item.name,
            cells.len()
        )));
    }
    Ok(cells)
}

/// An alert's JSON up to its time. `name` appends the trigger's name as a JSON string.
///
/// This and `alert_rest` are public for `epzilla run`, which prepares the text around a trigger's values once.
#[inline(always)]
pub fn alert_start(
    name: impl FnOnce(&mut Vec<u8>),
    id: Digest,
    time: Option<Time>,
    times: &mut Times,
    out: &mut Vec<u8>,
) {
    out.extend_from_slice(b"{\"trigger\":");
    name(out);
    out.extend_from_slice(b",\"id\":\"");
    out.extend_from_slice(&id.hex());
    out.extend_from_slice(b"\",\"time\":");
    match time {
        Some(time) => times.write(time, out),
        None => json::value(&Value::Null, out),
    }
}

/// What follows `alert_start`, without the closing brace. `write` appends each value of the row.
pub fn alert_rest<'a, T>(
    row: impl IntoIterator<Item = (&'a Name, T)>,
    labels: &[(Name, String)],
    out: &mut Vec<u8>,
    write: impl FnMut(T, &mut Vec<u8>),
) {
    out.extend_from_slice(b",\"row\":");
    json::object(row, out, write);
    if !labels.is_empty() {
        out.extend_from_slice(b",\"labels\":");
        json::object(labels.iter().map(|(name, label)| (name, label.as_str())), out, json::string);
    }
}
