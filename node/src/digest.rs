//! A digest of a replica's output since the last barrier, by which two replicas see that they disagree. It does no I/O.
//!
//! It keeps no history. The replica that is behind holds the other's summary, and compares when it gets there.

use std::collections::{BTreeMap, VecDeque};

use epzilla_alerts::Alert;
use epzilla_common::MemberId;
use epzilla_model::{Position, Time};
use epzilla_protocol::output::Record;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

const KEPT_RANGES: usize = 8;

/// The output at `since..until`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RangeDigest {
    pub since: Position,
    pub until: Position,
    digest: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// Each from one barrier to the next.
    closed: VecDeque<RangeDigest>,
    open: RangeDigest,
}

#[derive(Default)]
pub struct OutputDigest {
    own: Summary,
    /// Of the peers that were ahead.
    awaited: BTreeMap<MemberId, RangeDigest>,
    /// The furthest that a peer has been seen to agree.
    confirmed: Position,
    pub dissent: Option<(MemberId, RangeDigest)>,
}

impl OutputDigest {
    /// Only ranges with the same start are compared, so `start` is usually that of the log, or a barrier.
    pub fn new(start: Position) -> Self {
        let open = RangeDigest { since: start, until: start, digest: 0 };
        Self { own: Summary { open, ..Summary::default() }, confirmed: start, ..Self::default() }
    }

    pub fn summary(&self) -> &Summary {
        &self.own
    }

    pub fn is_confirmed(&self) -> bool {
        self.confirmed == self.own.open.until
    }

    /// Takes all records from its frontier to the new one.
    pub fn push(&mut self, records: &[Record], frontier: Position) {
        let passed: Vec<_> = self.awaited.extract_if(.., |_, theirs| theirs.until <= frontier).collect();
        for (peer, theirs) in passed {
            let before = &records[..records.partition_point(|record| record.position < theirs.until)];
            self.compare(&peer, theirs, extended(self.own.open, before, theirs.until));
        }
        self.own.open = extended(self.own.open, records, frontier);
    }

    /// Its frontier is at a barrier.
    pub fn close(&mut self) {
        let Summary { closed, open } = &mut self.own;
        closed.push_front(std::mem::replace(open, RangeDigest { since: open.until, until: open.until, digest: 0 }));
        closed.truncate(KEPT_RANGES);
    }

    pub fn hear(&mut self, peer: &MemberId, summary: &Summary) {
        let own: Vec<_> = self.own.closed.iter().chain([&self.own.open]).copied().collect();
        for theirs in summary.closed.iter().chain([&summary.open]) {
            own.iter().for_each(|own| self.compare(peer, *theirs, *own));
        }
        if summary.open.until > self.own.open.until {
            self.awaited.entry(peer.clone()).or_insert(summary.open);
        }
    }

    fn compare(&mut self, peer: &MemberId, theirs: RangeDigest, own: RangeDigest) {
        if theirs == own {
            self.confirmed = self.confirmed.max(own.until);
        } else if (theirs.since, theirs.until) == (own.since, own.until) {
            self.dissent.get_or_insert((peer.clone(), own));
        }
    }
}

fn extended(range: RangeDigest, records: &[Record], until: Position) -> RangeDigest {
    RangeDigest { until, digest: records.iter().fold(range.digest, add), ..range }
}

/// Covers all that the JSON shows, without rendering an alert.
fn add(digest: u64, Record { position, item, .. }: &Record) -> u64 {
    let Some(Alert { id, time, row }) = item.as_alert() else {
        return xxh3_64_with_seed(item.json().unwrap_or_default().as_bytes(), digest ^ position.0);
    };
    // The id stands for the trigger's name and columns too.
    let words = [position.0, id.0[0], id.0[1], time.unwrap_or(Time::START).0 as u64].map(u64::to_le_bytes);
    let labels = item.header.labels.iter().flat_map(|(name, label)| [name.as_str().as_bytes(), label.as_bytes()]);
    let parts = [words.as_flattened(), row.as_bytes()].into_iter().chain(labels);
    parts.fold(digest, |digest, part| xxh3_64_with_seed(part, digest))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::alert_with;

    /// One record a letter, at consecutive positions. A bar is a barrier.
    fn push(digest: &mut OutputDigest, letters: &str) {
        for (number, run) in letters.split('|').enumerate() {
            if number > 0 {
                digest.close();
            }
            let start = digest.own.open.until;
            let record = |(at, letter): (usize, u8)| {
                let item = alert_with(&char::from(letter).to_string());
                Record { position: start.plus(at), rank: Default::default(), item }
            };
            digest.push(&run.bytes().enumerate().map(record).collect::<Vec<_>>(), start.plus(run.len()));
        }
    }

    /// Whether a replica objects that hears the other's summary between `before` and `after`.
    fn objects(theirs: &str, before: &str, after: &str) -> bool {
        let (mut other, mut own) = (OutputDigest::default(), OutputDigest::default());
        push(&mut other, theirs);
        push(&mut own, before);
        own.hear(&"other".into(), other.summary());
        push(&mut own, after);
        own.dissent.is_some()
    }

    #[test]
    fn a_difference_is_seen_at_once_or_on_the_way_or_behind_a_barrier() {
        assert!(objects("abc", "axc", "") && objects("abc", "a", "xcde") && objects("ab|c", "ax|cde", ""));
        assert!(objects("ab", "", "ba"));
    }

    #[test]
    fn being_ahead_or_behind_is_no_difference() {
        assert!(!objects("abc", "a", "bcde") && !objects("a", "abc", "d") && !objects("ab|cd", "a", "b|cde"));
    }
}
