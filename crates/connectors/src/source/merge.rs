//! Decodes each partition's messages, and interleaves the partitions by event time. It owns no clock.
//!
//! An event goes on once no other partition could still bring an earlier one: each has shown that time, or has been at
//! its end for the timeout. So a partition that lags holds the others back, and its own events are not made late.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use epzilla_formats::{Reader, append_as_utf_8};
use epzilla_model::merge::{TimeMerge, Turn};
use epzilla_model::{Batch, Origin, Schema, Time};
use epzilla_protocol::ingest::Malformed;
use tokio::time::Instant;

use crate::connector::{Message, News, PORTION_BYTES, PORTION_MESSAGES};
use crate::failure::Result;

const MOST_RECORD_BYTES: usize = 16 << 10;

pub struct Merge {
    schema: Arc<Schema>,
    origin: String,
    partitions: BTreeMap<i32, Partition>,
    timeout: Duration,
    skips_gaps: bool,
}

struct Partition {
    waiting: VecDeque<Waiting>,
    bytes: usize,
    /// After what has been released.
    next: u64,
    latest: Time,
    at_end_since: Option<Instant>,
}

struct Waiting {
    /// The offset after it.
    next: u64,
    bytes: usize,
    content: Content,
}

enum Content {
    /// With a report if it was read from bytes that are not valid.
    Event(Event, Option<Malformed>),
    Reject(Malformed),
    Nothing,
}

struct Event {
    time: Time,
    batch: Arc<Batch>,
    row: usize,
}

/// What a message gives. A blank one has neither, and one with invalid bytes may have both.
#[derive(Default)]
struct Outcome {
    event: Option<Event>,
    problem: Option<String>,
}

impl Partition {
    /// Tells the merge when its next event is. A reject or a bare offset goes at once.
    fn report(&self, index: usize, merge: &mut TimeMerge, now: Instant, timeout: Duration) {
        match self.waiting.front().map(|head| &head.content) {
            Some(Content::Event(event, _)) => merge.ready(index, event.time, 0),
            Some(_) => merge.ready(index, Time::START, 0),
            None if self.at_end_since.is_some_and(|since| now - since >= timeout) => {}
            None => merge.pending(index, self.latest),
        }
    }
}

impl Merge {
    pub fn new(
        schema: Arc<Schema>,
        origin: &str,
        offsets: &BTreeMap<i32, u64>,
        timeout: Duration,
        skips_gaps: bool,
    ) -> Self {
        let partition =
            |next| Partition { waiting: VecDeque::new(), bytes: 0, next, latest: Time::START, at_end_since: None };
        let partitions = offsets.iter().map(|(&number, &next)| (number, partition(next))).collect();
        Self { schema, origin: origin.into(), partitions, timeout, skips_gaps }
    }

    /// Whether it has released all that the broker had.
    pub fn is_at_end(&self) -> bool {
        self.partitions.values().all(|partition| partition.waiting.is_empty() && partition.at_end_since.is_some())
    }

    pub fn full(&self) -> Vec<i32> {
        let is_full = |it: &Partition| it.waiting.len() >= 4 * PORTION_MESSAGES || it.bytes >= PORTION_BYTES;
        self.partitions.iter().filter(|(_, partition)| is_full(partition)).map(|(number, _)| *number).collect()
    }

    pub fn take(&mut self, mut news: Vec<(i32, News)>, now: Instant) -> Result<()> {
        news.sort_by_key(|(number, _)| *number);
        let messages =
            news.iter().filter_map(|(_, news)| if let News::Message(message) = news { Some(message) } else { None });
        let mut decoded = self.decode(messages)?.into_iter();
        for (number, news) in news {
            let place = if self.partitions.len() > 1 { format!("partition {number}: ") } else { String::new() };
            let partition = self.partitions.get_mut(&number).ok_or("a message has come from an unknown partition")?;
            let reject =
                |line, message: String, record| Malformed { line, message: format!("{place}{message}"), record };
            let (next, bytes, content) = match news {
                News::Message(Message { offset, body }) => {
                    partition.at_end_since = None;
                    let record = || {
                        let (start, mut text) = (&body[..body.len().min(MOST_RECORD_BYTES)], Vec::new());
                        append_as_utf_8(start, self.schema.read.encoding(), &mut text);
                        String::from_utf8_lossy(&text).into_owned()
                    };
                    let Outcome { event, problem } = decoded.next().unwrap_or_default();
                    let content = match event {
                        Some(event) => Content::Event(event, problem.map(|why| reject(offset, why, record()))),
                        None => {
                            Content::Reject(reject(offset, problem.unwrap_or("the message is empty".into()), record()))
                        }
                    };
                    (offset + 1, body.len(), content)
                }
                News::Gap { from, to } => {
                    let loss = format!("the broker no longer has offset {from}, and goes on at {to}");
                    if !self.skips_gaps {
                        return Err(format!("{place}{loss}; set `on_gap = 'skip'` to accept that").into());
                    }
                    (to, 0, Content::Reject(reject(from, loss, String::new())))
                }
                News::End(next) => {
                    partition.at_end_since.get_or_insert(now);
                    (next.max(partition.waiting.back().map_or(partition.next, |last| last.next)), 0, Content::Nothing)
                }
            };
            partition.bytes += bytes;
            partition.waiting.push_back(Waiting { next, bytes, content });
        }
        Ok(())
    }

    fn decode<'a>(&self, messages: impl Iterator<Item = &'a Message>) -> Result<Vec<Outcome>> {
        let (mut text, mut outcomes, encoding) = (Vec::new(), Vec::new(), self.schema.read.encoding());
        for message in messages {
            let start = text.len();
            append_as_utf_8(&message.body, encoding, &mut text);
            text[start..].iter_mut().for_each(|byte| *byte = if matches!(*byte, b'\n' | b'\r') { b' ' } else { *byte });
            text.push(b'\n');
            outcomes.push(Outcome::default());
        }
        let mut records = vec![0_usize; outcomes.len()];
        let mut reader = Reader::json_lines(text, self.schema.clone(), 1)?.with_file_name(&self.origin);
        while let Some(block) = reader.next_block()? {
            let block = block.decode();
            let times = self.schema.watermark().map(|watermark| block.batch.columns[watermark.column].times());
            for (row, origin) in block.batch.origins.iter().enumerate() {
                let (message, time) = (origin.line as usize - 1, times.map_or(Time::START, |times| times[row]));
                outcomes[message].event = Some(Event { time, batch: block.batch.clone(), row });
                records[message] += 1;
            }
            for bad in block.malformed {
                let message = bad.origin.line as usize - 1;
                records[message] += usize::from(!bad.is_evaluated);
                outcomes[message].problem = Some(bad.message);
            }
        }
        for (outcome, _) in outcomes.iter_mut().zip(records).filter(|(_, records)| *records > 1) {
            let problem = Some("the message holds several records; send one in each".into());
            *outcome = Outcome { event: None, problem };
        }
        Ok(outcomes)
    }

    /// A portion of what may go on, with each row's offset as its line, and the offsets after it.
    pub fn release(&mut self, now: Instant) -> (Batch, Vec<Malformed>, BTreeMap<i32, u64>) {
        let (mut batch, mut malformed, mut bytes) = (Batch::new(&self.schema, 0), Vec::new(), 0);
        let (mut merge, mut partitions) = (TimeMerge::default(), Vec::from_iter(self.partitions.values_mut()));
        for (index, partition) in partitions.iter().enumerate() {
            partition.report(index, &mut merge, now, self.timeout);
        }
        while batch.len() + malformed.len() < PORTION_MESSAGES
            && bytes < PORTION_BYTES
            && let Some(Turn::Ready(lead)) = merge.next_turn()
        {
            let partition = &mut *partitions[lead.source];
            let Some(head) = partition.waiting.pop_front() else { break };
            (partition.next, partition.bytes, bytes) = (head.next, partition.bytes - head.bytes, bytes + head.bytes);
            match head.content {
                Content::Event(Event { time, batch: rows, row }, report) => {
                    // The last one's and not the greatest, so that one wrong year does not end the waiting for good.
                    partition.latest = time;
                    batch.push(Origin { input: 0, line: head.next - 1 }, rows.row(row));
                    malformed.extend(report);
                }
                Content::Reject(reject) => malformed.push(reject),
                Content::Nothing => {}
            }
            partition.report(lead.source, &mut merge, now, self.timeout);
        }
        (batch, malformed, self.partitions.iter().map(|(number, partition)| (*number, partition.next)).collect())
    }
}

#[cfg(test)]
mod tests {
    use epzilla_model::{ColumnDef, SECOND, SchemaKind, Type, Watermark};

    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(5);

    fn merge(skips_gaps: bool) -> Merge {
        let kind = SchemaKind::stream(Some(Watermark { column: 0, delay: 0 }), 0);
        let schema = Schema {
            name: "s".into(),
            kind,
            columns: vec![ColumnDef::new("ts", Type::Timestamp)],
            read: Default::default(),
        };
        Merge::new(schema.into(), "test", &[(0, 0), (1, 0)].into(), TIMEOUT, skips_gaps)
    }

    fn message(partition: i32, offset: u64, body: &str) -> (i32, News) {
        (partition, News::Message(Message { offset, body: body.to_owned().into() }))
    }

    fn event(partition: i32, offset: u64, second: u8) -> (i32, News) {
        message(partition, offset, &format!("{{\n\"ts\": \"1970-01-01 00:00:{second:02}\"}}"))
    }

    fn seconds(merge: &mut Merge, now: Instant) -> Vec<i64> {
        merge.release(now).0.columns[0].times().iter().map(|time| time.0 / SECOND).collect()
    }

    #[test]
    fn a_partition_holds_the_others_back_until_it_has_been_at_its_end_for_the_timeout() {
        let (mut merge, start) = (merge(false), Instant::now());
        merge.take(vec![event(0, 0, 2), event(0, 1, 4), event(0, 7, 9)], start).unwrap();
        let now = start + 100 * TIMEOUT;
        assert_eq!(seconds(&mut merge, now), [0; 0]);
        merge.take(vec![event(1, 0, 1), event(1, 1, 4), (1, News::End(2))], now).unwrap();
        assert_eq!(seconds(&mut merge, now), [1, 2, 4, 4]);
        assert_eq!(merge.release(now).2, [(0, 2), (1, 2)].into());
        assert_eq!(seconds(&mut merge, now + TIMEOUT), [9]);
        assert_eq!(merge.release(now).2, [(0, 8), (1, 2)].into());
    }

    #[test]
    fn a_message_is_read_in_the_declared_encoding_or_else_evaluated_and_reported() {
        let released = |encoding| {
            let (mut merge, now) = (merge(false), Instant::now());
            let schema = Arc::make_mut(&mut merge.schema);
            schema.columns.push(ColumnDef::new("shop", Type::Varchar));
            schema.read.set("encoding", encoding).unwrap();
            let body = b"{\"ts\": \"2026-01-01\", \"shop\": \"Caf\xe9\"}".to_vec().into();
            merge.take(vec![(0, News::Message(Message { offset: 7, body })), (1, News::End(0))], now).unwrap();
            let (batch, rejects, _) = merge.release(now + TIMEOUT);
            let rejects = rejects.iter().map(|reject| (reject.line, reject.message.contains("`encoding`")));
            (batch.columns[1].get(0).to_string(), rejects.collect::<Vec<_>>())
        };
        assert_eq!(released("latin1"), ("Café".into(), vec![]));
        assert_eq!(released("utf-8"), ("Caf\u{fffd}".into(), vec![(7, true)]));
    }

    #[test]
    fn a_message_with_several_records_is_one_reject() {
        let (mut merge, now) = (merge(false), Instant::now());
        merge.take(vec![message(0, 0, &"{\"ts\": \"2026-01-01\"}\n".repeat(3))], now).unwrap();
        let (batch, rejects, _) = merge.release(now);
        assert!(batch.is_empty() && rejects.len() == 1 && rejects[0].message.contains("several records"));
    }

    #[test]
    fn a_bad_message_or_a_gap_is_a_reject_and_blocks_nothing() {
        let (mut merge, now) = (merge(true), Instant::now());
        merge.take(vec![message(0, 0, "{"), message(0, 1, ""), (0, News::Gap { from: 2, to: 5 })], now).unwrap();
        let (_, rejects, offsets) = merge.release(now);
        assert_eq!((rejects.iter().map(|it| it.line).collect::<Vec<_>>(), offsets[&0]), (vec![0, 1, 2], 5));
        let error = self::merge(false).take(vec![(1, News::Gap { from: 2, to: 5 })], now).unwrap_err();
        assert!(error.message.starts_with("partition 1: the broker no longer has offset 2"));
    }
}
