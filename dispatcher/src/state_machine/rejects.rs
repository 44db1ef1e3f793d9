//! A batch's rejects, for its sender and for the alert log. Both get the same ones, of bounded size.
//!
//! Late and future events are not stored as rejects: they follow from the batch and its `Timing`.

use std::collections::BTreeMap;
use std::ops::Range;

use epzilla_alerts::{self as alerts, Body, FileLine, Header, Item, Kind, Reject, Row, json};
use epzilla_catalog::Input;
use epzilla_model::words::clip;
use epzilla_model::{
    Admitted, Batch, Clock, Interval, Name, Position, Rank, Reason, SchemaKind, Terms, Text, Time, codec,
};
use epzilla_protocol::ingest::{Part, Rejected};
use epzilla_protocol::output::Record;
use serde::{Deserialize, Serialize};

use super::Content;

const MAX_MESSAGE_BYTES: usize = 1 << 10;
const MAX_RECORD_BYTES: usize = 16 << 10;
/// For a batch's malformed records, and again for its late and future events.
pub(super) const MAX_LISTED_BYTES: usize = 32 << 20;
/// What a reject takes besides its message, record and file.
const FRAME_BYTES: usize = 128;

/// What decides the fate of each event of a batch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    pub kind: SchemaKind,
    /// Before the batch.
    pub clock: Clock,
    pub arrival: Time,
    /// History is never late.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_backfill: bool,
    #[serde(default)]
    pub terms: Terms,
    /// Late events from this time on are accepted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub horizon: Option<Time>,
}

impl Timing {
    /// The clock afterwards, and what became of the rows, and a batch of only their times.
    pub(super) fn admit(&self, batch: &[u8]) -> Result<(Clock, Admitted, Batch), codec::Error> {
        let (mut kind, mut clock) = (self.kind.clone(), self.clock);
        let column = match &mut kind {
            SchemaKind::Stream { watermark: Some(watermark), .. } => std::mem::take(&mut watermark.column),
            _ => 0,
        };
        let times = Batch::decode_column(batch, column)?;
        let admitted = clock.admit(&kind, &times, self.arrival, self.terms);
        Ok((clock, admitted, times))
    }

    /// Of a late event.
    pub(super) fn rejects(&self, time: Time) -> bool {
        !self.is_backfill && self.horizon.is_none_or(|horizon| time < horizon)
    }

    /// What has become of each part of a batch, which have so many rows.
    pub fn parts(&self, batch: &Batch, parts: &[usize], columns: &[Name]) -> Vec<Part> {
        let (admitted, mut end) = (self.judge(batch), 0_usize);
        let part = |&count: &usize| {
            let (rows, mut listing) = (end..end.saturating_add(count), Listing::new(""));
            self.list(batch, &admitted, &rows, columns, &mut listing);
            let behind = admitted.late.iter().filter(|(row, _)| rows.contains(row)).count();
            let future = admitted.future.iter().filter(|row| rows.contains(row)).count();
            end = rows.end;
            let (accepted, late) = (count as u64 - listing.count(), (behind + future) as u64 - listing.count());
            let mut rejects = listing.finish();
            rejects.sort_by_key(|reject| reject.line);
            Part { accepted, late, rejects }
        };
        parts.iter().map(part).collect()
    }

    /// A retry may have been decoded for other columns than those of its timing.
    fn judge(&self, batch: &Batch) -> Admitted {
        let times = self.kind.watermark().and_then(|declared| batch.columns.get(declared.column));
        match times.filter(|column| column.times().len() == batch.len()) {
            Some(_) => Clock::admit(&mut { self.clock }, &self.kind, batch, self.arrival, self.terms),
            None => Admitted::default(),
        }
    }

    fn list(&self, batch: &Batch, admitted: &Admitted, rows: &Range<usize>, columns: &[Name], listing: &mut Listing) {
        let SchemaKind::Stream { watermark: Some(declared), max_future, .. } = self.kind else { return };
        let Some(times) = batch.columns.get(declared.column).map(|column| column.times()) else { return };
        for &(row, watermark) in admitted.late.iter().filter(|(row, _)| rows.contains(row) && self.rejects(times[*row]))
        {
            listing.push_event(batch, row, columns, Reason::Late, || {
                let limit = self.horizon.map_or(format!("the watermark {watermark}"), |horizon| {
                    format!("the retained history, which begins at {horizon}")
                });
                format!("its time {} is before {limit}", times[row])
            });
        }
        for &row in admitted.future.iter().filter(|row| rows.contains(row)) {
            listing.push_event(batch, row, columns, Reason::Future, || {
                let (time, limit, arrival) = (times[row], Interval::in_words(max_future), self.arrival);
                format!(
                    "its time {time} is more than {limit} after its arrival at {arrival}; \
                     check the sender's clock, or raise the stream's `max_future`"
                )
            });
        }
    }
}

/// A reject as its sender gets it, and the event's values if its record shows them all.
type Listed = (Rejected, Option<Row>);

/// Collects rejects until they fill their room, and only counts the rest.
pub struct Listing {
    listed: Vec<Listed>,
    room: usize,
    frame_bytes: usize,
    /// For each reason, the first line and how many.
    unlisted: BTreeMap<Reason, (u64, u64)>,
}

impl Listing {
    pub fn new(source: &str) -> Self {
        let frame_bytes = FRAME_BYTES + text_json(source).len();
        Self { listed: Vec::new(), room: MAX_LISTED_BYTES, frame_bytes, unlisted: BTreeMap::new() }
    }

    /// `describe` gives the message, and the record as JSON.
    pub fn push(&mut self, line: u64, reason: Reason, describe: impl FnOnce() -> (String, String)) {
        self.push_with_row(line, reason, || {
            let (message, record) = describe();
            (message, record, None)
        });
    }

    fn push_event(
        &mut self,
        batch: &Batch,
        row: usize,
        columns: &[Name],
        reason: Reason,
        message: impl FnOnce() -> String,
    ) {
        self.push_with_row(batch.origins[row].line, reason, || {
            let (record, values) = (row_json(batch, row, columns), Vec::from_iter(batch.row(row)));
            let is_whole = record.starts_with('{') && values.len() == columns.len();
            (message(), record, is_whole.then(|| Row::of(&values)))
        });
    }

    fn push_with_row(&mut self, line: u64, reason: Reason, describe: impl FnOnce() -> (String, String, Option<Row>)) {
        if self.room == 0 {
            self.unlisted.entry(reason).or_insert((line, 0)).1 += 1;
            return;
        }
        let (message, record, row) = describe();
        let message = clip(&message, MAX_MESSAGE_BYTES);
        self.room = self.room.saturating_sub(self.frame_bytes + message.len() + record.len());
        self.listed.push((Rejected { line, reason, message, record }, row));
    }

    pub fn count(&self) -> u64 {
        self.listed.len() as u64 + self.unlisted.values().map(|(_, count)| count).sum::<u64>()
    }

    pub fn finish(self) -> Vec<Rejected> {
        self.finish_with_rows().into_iter().map(|(reject, _)| reject).collect()
    }

    fn finish_with_rows(mut self) -> Vec<Listed> {
        self.listed.extend(self.unlisted.into_iter().map(|(reason, (line, count))| {
            let message = format!("{count} more from here on are not listed; send smaller batches to see each");
            (Rejected { line, reason, message, record: text_json("") }, None)
        }));
        self.listed
    }
}

/// All rejects of a batch with these columns, by line.
pub fn of(content: &Content, timing: Option<&Timing>, columns: &[Name]) -> Vec<Rejected> {
    with_rows(content, timing, columns).into_iter().map(|(reject, _)| reject).collect()
}

fn with_rows(content: &Content, timing: Option<&Timing>, columns: &[Name]) -> Vec<Listed> {
    let mut listing = Listing::new(&content.source);
    if let Some(timing) = timing
        && let Ok(batch) = codec::decode::<Batch>(&content.batch)
    {
        timing.list(&batch, &timing.judge(&batch), &(0..batch.len()), columns, &mut listing);
    }
    let mut rejects = listing.finish_with_rows();
    rejects.extend(content.malformed.iter().map(|reject| (reject.clone(), None)));
    rejects.sort_by_key(|(reject, _)| reject.line);
    rejects
}

pub fn column_names(input: &Input) -> Vec<Name> {
    input.columns.iter().map(|(name, _)| name.clone()).collect()
}

/// The stream or table that has rejected something, as it was then.
#[derive(Clone, Debug)]
pub(super) struct Subject {
    name: Name,
    owner: Name,
    kind: Kind,
    columns: Vec<Name>,
    timing: Option<Timing>,
    pub count: u64,
}

impl Subject {
    pub fn new(input: &Input, timing: Option<Timing>, count: u64) -> Self {
        let kind = if matches!(input.kind, SchemaKind::Table { .. }) { Kind::Table } else { Kind::Stream };
        let columns = column_names(input);
        Self { name: input.name.clone(), owner: Name::new(&input.owner), kind, columns, timing, count }
    }

    pub fn records(&self, content: &Content, position: Position) -> Vec<Record> {
        let header = Header::new(self.kind, self.owner.clone(), self.columns.clone()).share();
        let file = Text::new(clip(&content.source, MAX_RECORD_BYTES));
        let record = |(tie, (Rejected { line, reason, message, record }, row)): (u64, Listed)| {
            let reject = Reject {
                reason: reason.to_string().into(),
                message,
                place: Some(FileLine { file: file.clone(), line }),
                record: row.map_or_else(|| alerts::Content::from_json(&record), alerts::Content::Row),
            };
            let item = Item { name: self.name.clone(), header: header.clone(), body: Body::Reject(reject.into()) };
            Record { position, rank: Rank { arrival: position, tie, ..Rank::default() }, item }
        };
        (0..).zip(with_rows(content, self.timing.as_ref(), &self.columns)).map(record).collect()
    }
}

/// A JSON string with the text, or with its start.
pub fn text_json(text: &str) -> String {
    let mut out = Vec::new();
    json::string(&clip(text, MAX_RECORD_BYTES), &mut out);
    String::from_utf8_lossy(&out).into_owned()
}

/// A JSON object with the row's values, or a string with the start of one that is too long.
pub fn row_json(batch: &Batch, row: usize, columns: &[Name]) -> String {
    let mut out = Vec::new();
    json::object(columns.iter().zip(batch.row(row)), &mut out, |value, out| json::value(&value, out));
    let object = String::from_utf8_lossy(&out);
    if object.len() > MAX_RECORD_BYTES { text_json(&object) } else { object.into_owned() }
}
