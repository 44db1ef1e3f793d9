//! Interleaves a source's partitions by event time. It owns no clock.
//!
//! An event goes on once no other partition could still bring an earlier one: each has shown that time, or has been at
//! its end for the timeout. So a partition that lags holds the others back, and its own events are not made late.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use epzilla_model::Time;
use epzilla_model::merge::{TimeMerge, Turn};
use epzilla_protocol::connectors::Offsets;
use epzilla_protocol::ingest::Malformed;
use tokio::time::Instant;

use super::portion::Portion;
use crate::connector::{News, PORTION_BYTES, PORTION_MESSAGES};
use crate::decode::{Change, Outcome, Record};
use crate::failure::Result;

pub struct Merge {
    /// After what has been released.
    offsets: Offsets,
    partitions: BTreeMap<i32, Partition>,
    /// `None` if no partition waits for another.
    timeout: Option<Duration>,
    skips_gaps: bool,
}

struct Partition {
    number: i32,
    waiting: VecDeque<Waiting>,
    bytes: usize,
    /// After what has been taken.
    next: u64,
    latest: Time,
    at_end_since: Option<Instant>,
}

#[derive(Default)]
struct Waiting {
    /// The offset after it.
    next: u64,
    mark: Option<u64>,
    is_message: bool,
    bytes: usize,
    former: Option<Record>,
    change: Option<Change>,
    reject: Option<Malformed>,
}

impl Waiting {
    fn time(&self) -> Option<Time> {
        if let Some(Change::Add(record)) = &self.change { Some(record.time) } else { None }
    }
}

impl Partition {
    /// Tells the merge when its next event is. Anything else goes at once.
    fn report(&self, index: usize, merge: &mut TimeMerge, now: Instant, timeout: Option<Duration>) {
        match self.waiting.front() {
            Some(head) => merge.ready(index, head.time().unwrap_or(Time::START), 0),
            None if timeout.is_none_or(|timeout| self.at_end_since.is_some_and(|since| now - since >= timeout)) => {}
            None => merge.pending(index, self.latest),
        }
    }
}

impl Merge {
    pub fn new(offsets: Offsets, timeout: Option<Duration>, skips_gaps: bool) -> Self {
        let partition = |(&number, &next)| {
            let waiting = VecDeque::new();
            (number, Partition { number, waiting, bytes: 0, next, latest: Time::START, at_end_since: None })
        };
        Self { partitions: offsets.next.iter().map(partition).collect(), offsets, timeout, skips_gaps }
    }

    /// Whether it has released all that the broker had.
    pub fn is_at_end(&self) -> bool {
        self.partitions.values().all(|partition| partition.waiting.is_empty() && partition.at_end_since.is_some())
    }

    pub fn full(&self) -> Vec<i32> {
        let is_full = |it: &&Partition| it.waiting.len() >= 4 * PORTION_MESSAGES || it.bytes >= PORTION_BYTES;
        self.partitions.values().filter(is_full).map(|partition| partition.number).collect()
    }

    pub fn take(&mut self, news: Vec<(i32, News, Outcome)>, now: Instant) -> Result<()> {
        let has_several = self.partitions.len() > 1;
        for (number, news, Outcome { change, former, problem, bytes }) in news {
            let place = || if has_several { format!("partition {number}: ") } else { String::new() };
            let partition = self.partitions.get_mut(&number).ok_or("a message has come from an unknown partition")?;
            let reject =
                |line, (message, record): (String, String)| Malformed { line, message: place() + &message, record };
            let waiting = match news {
                News::Message(message) => {
                    partition.at_end_since = None;
                    let reject = problem.map(|problem| reject(message.offset, problem));
                    let (next, mark) = (message.offset + 1, message.mark);
                    Waiting { next, mark, is_message: true, bytes, former, change, reject }
                }
                News::Gap { from, to } => {
                    let loss = format!("the broker no longer has offset {from}, and goes on at {to}");
                    if !self.skips_gaps {
                        return Err(format!("{}{loss}; set `on_gap = 'skip'` to accept that", place()).into());
                    }
                    Waiting { next: to, reject: Some(reject(from, (loss, String::new()))), ..Waiting::default() }
                }
                News::Mishap { why, record } => {
                    let (next, bytes) = (partition.next, record.len());
                    Waiting { next, bytes, reject: Some(reject(next, (why, record))), ..Waiting::default() }
                }
                News::Passed { next, mark, is_end } => {
                    partition.at_end_since = partition.at_end_since.or(is_end.then_some(now));
                    if next <= partition.next {
                        continue;
                    }
                    Waiting { next, mark, ..Waiting::default() }
                }
            };
            (partition.next, partition.bytes) = (waiting.next, partition.bytes + waiting.bytes);
            partition.waiting.push_back(waiting);
        }
        Ok(())
    }

    /// Some of what may go on, and the offsets after it.
    pub fn release(&mut self, now: Instant) -> (Portion, Offsets) {
        let (mut portion, mut bytes, offsets) = (Portion::default(), 0, &mut self.offsets);
        let (mut merge, mut partitions) = (TimeMerge::default(), Vec::from_iter(self.partitions.values_mut()));
        for (index, partition) in partitions.iter().enumerate() {
            partition.report(index, &mut merge, now, self.timeout);
        }
        while portion.changes.len() + portion.malformed.len() < PORTION_MESSAGES
            && bytes < PORTION_BYTES
            && let Some(Turn::Ready(lead)) = merge.next_turn()
        {
            let partition = &mut *partitions[lead.source];
            let Some(head) = partition.waiting.pop_front() else { break };
            (partition.bytes, bytes) = (partition.bytes - head.bytes, bytes + head.bytes);
            offsets.next.insert(partition.number, head.next);
            (offsets.mark, offsets.messages) =
                (head.mark.or(offsets.mark), offsets.messages + u64::from(head.is_message));
            // The last one's and not the greatest, so that one wrong year does not end the waiting for good.
            partition.latest = head.time().unwrap_or(partition.latest);
            let changes = head.former.map(Change::Remove).into_iter().chain(head.change);
            portion.changes.extend(changes.map(|change| (head.next - 1, change)));
            portion.malformed.extend(head.reject);
            partition.report(lead.source, &mut merge, now, self.timeout);
        }
        (portion, offsets.clone())
    }
}

#[cfg(test)]
mod tests {
    use epzilla_model::SECOND;

    use super::*;
    use crate::decode::tests::{decoder, message};

    const TIMEOUT: Duration = Duration::from_secs(5);

    fn merge(skips_gaps: bool) -> Merge {
        Merge::new(Offsets { next: [(0, 0), (1, 0)].into(), ..Offsets::default() }, Some(TIMEOUT), skips_gaps)
    }

    fn take(merge: &mut Merge, news: Vec<(i32, News)>, now: Instant) -> Result<()> {
        merge.take(decoder("STREAM s (ts TIMESTAMP, WATERMARK FOR ts AS ts)", "").decode(news)?, now)
    }

    fn at(partition: i32, offset: u64, body: &str) -> (i32, News) {
        (partition, News::Message(crate::connector::Message { offset, ..message(body) }))
    }

    fn event(partition: i32, offset: u64, second: u8) -> (i32, News) {
        at(partition, offset, &format!("{{\n\"ts\": \"1970-01-01 00:00:{second:02}\"}}"))
    }

    fn seconds(merge: &mut Merge, now: Instant) -> Vec<i64> {
        let second = |(_, change)| if let Change::Add(record) = change { record.time.0 / SECOND } else { -1 };
        merge.release(now).0.changes.into_iter().map(second).collect()
    }

    #[test]
    fn a_partition_holds_the_others_back_until_it_has_been_at_its_end_for_the_timeout() {
        let (mut merge, start) = (merge(false), Instant::now());
        take(&mut merge, vec![event(0, 0, 2), event(0, 1, 4), event(0, 7, 9)], start).unwrap();
        let now = start + 100 * TIMEOUT;
        assert_eq!(seconds(&mut merge, now), [0; 0]);
        take(&mut merge, vec![event(1, 0, 1), event(1, 1, 4), (1, News::END)], now).unwrap();
        assert_eq!(seconds(&mut merge, now), [1, 2, 4, 4]);
        assert_eq!(merge.release(now).1.next, [(0, 2), (1, 2)].into());
        assert_eq!(seconds(&mut merge, now + TIMEOUT), [9]);
        assert_eq!(merge.release(now).1.next, [(0, 8), (1, 2)].into());
    }

    #[test]
    fn an_update_of_the_key_removes_the_old_row_in_the_same_batch() {
        let (mut merge, now) =
            (Merge::new(Offsets { next: [(0, 0)].into(), ..Offsets::default() }, None, false), Instant::now());
        let update = at(0, 4, r#"{"op": "u", "before": {"id": 1}, "after": {"id": 2}}"#);
        merge.take(decoder("TABLE t (id INT PRIMARY KEY)", "").decode(vec![update]).unwrap(), now).unwrap();
        assert!(matches!(merge.release(now).0.changes[..], [(4, Change::Remove(_)), (4, Change::Add(_))]));
    }

    #[test]
    fn a_bad_message_or_a_gap_is_a_reject_and_blocks_nothing() {
        let (mut merge, now) = (merge(true), Instant::now());
        take(&mut merge, vec![at(0, 0, "{"), at(0, 1, ""), (0, News::Gap { from: 2, to: 5 })], now).unwrap();
        let (portion, offsets) = merge.release(now);
        assert_eq!((Vec::from_iter(portion.malformed.iter().map(|it| it.line)), offsets.next[&0]), (vec![0, 1, 2], 5));
        let error = take(&mut self::merge(false), vec![(1, News::Gap { from: 2, to: 5 })], now).unwrap_err();
        assert!(error.message.starts_with("partition 1: the broker no longer has offset 2"));
    }
}
