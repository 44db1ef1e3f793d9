//! Notices that a column of a stream has stopped arriving, as when a producer renames its field.
//!
//! A missing field is NULL, which is no fault in one event: many columns are filled only now and then. So each column
//! is judged by its own past, in events and not in time. It has a *lapse* while it is NULL for much longer than ever
//! before. A field that nobody has seen yet, and that comes where the column is missing, shortens the wait: a column
//! that has never been NULL then lapses with the first such event. If only some producers have renamed it, values keep
//! coming in between, and it lapses for as long as that *episode* lasts.
//!
//! The dispatcher that decodes a batch puts a [`Survey`] of it into the entry, so that no other has to decode it.

use std::collections::BTreeSet;

use epzilla_catalog::Input;
use epzilla_model::{Batch, Digest, Name};
use serde::{Deserialize, Serialize};

use super::{Content, StateMachine};

/// A stream with more unknown fields than this probably has data in its keys, and new ones mean nothing there.
const MOST_KNOWN: usize = 256;
const MOST_FIELD_BYTES: usize = 128;
/// A lapse of so many events says nothing about how often the column is NULL.
const LONG_LAPSE: u64 = 20;
/// After so many events without a new field, a column has simply become one that is NULL now and then.
const LONG_EPISODE: u64 = 1_000;

/// What a batch shows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Survey {
    /// Of the columns that have NULLs, in their order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    holes: Vec<Holes>,
    /// The fields that no column reads and that are not known yet, of its first and its last event.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    first: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    last: Vec<String>,
}

/// A column's number, how many of its rows are NULL, and the runs of them at the start, between values and at the end.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Holes(usize, u64, [u64; 3]);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Coverage {
    /// Of the stream's declaration.
    version: Option<Digest>,
    columns: Vec<Past>,
    /// The fields that no column reads, and that have come while nothing was amiss.
    known: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Past {
    column: Name,
    values: u64,
    /// The present run of NULLs, and the longest before it.
    absent: u64,
    longest: u64,
    /// The new fields that have come during the present run.
    instead: Vec<String>,
    episode: Option<Episode>,
}

/// From the first NULL of a column that always had a value, until it has had many values in a row again.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Episode {
    events: u64,
    nulls: u64,
    /// Each NULL takes `LONG_LAPSE` from them, so single events count from the last.
    values: u64,
    /// Whether a NULL has followed a value.
    has_relapsed: bool,
    instead: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lapse {
    pub column: Name,
    /// It is missing from so many of the last `among`.
    pub events: u64,
    pub among: u64,
    pub instead: Vec<String>,
}

impl Survey {
    /// `unknown` has the fields of the first and the last event that no column reads.
    pub fn of(batch: &Batch, [first, last]: [Vec<String>; 2]) -> Self {
        let holes = batch.columns.iter().enumerate().filter_map(|(number, column)| {
            let (mut nulls, mut run, mut end, mut runs) = (0, 0, 0, [0; 3]);
            let mut rows = column.null_rows().peekable();
            while let Some(row) = rows.next() {
                (nulls, run, end) = (nulls + 1, if row == end { run + 1 } else { 1 }, row + 1);
                if rows.peek() != Some(&end) {
                    let place = if end == batch.len() { 2 } else { usize::from(run < end as u64) };
                    runs[place] = runs[place].max(run);
                }
            }
            (nulls > 0).then_some(Holes(number, nulls, runs))
        });
        Self { holes: holes.collect(), first, last }
    }
}

impl Past {
    fn is_steady(&self) -> bool {
        self.values > 0 && self.longest == 0
    }

    fn has_lapsed(&self) -> bool {
        match self.instead.is_empty() {
            false => self.absent > 4 * self.longest,
            true if self.is_steady() => self.values >= 3 && self.absent >= LONG_LAPSE,
            true => self.values >= 20 && self.absent >= (10 * self.longest).max(100),
        }
    }

    fn lapse(&self) -> Option<Lapse> {
        let (events, among, instead) = match &self.episode {
            Some(it) if it.has_relapsed && !it.instead.is_empty() => (it.nulls, it.events, &it.instead),
            _ if self.has_lapsed() => (self.absent, self.absent, &self.instead),
            _ => return None,
        };
        Some(Lapse { column: self.column.clone(), events, among, instead: instead.clone() })
    }

    /// Before `take`. `new` are the new fields of the batch's first and last event.
    fn follow_episode(&mut self, rows: u64, Holes(_, nulls, [leading, inner, trailing]): Holes, new: [&[String]; 2]) {
        if nulls > 0 && self.absent == 0 && self.is_steady() && self.values >= LONG_LAPSE {
            self.episode.get_or_insert_default();
        }
        let Some(episode) = &mut self.episode else { return };
        episode.has_relapsed |=
            nulls > 0 && (episode.events > episode.nulls || nulls > leading.max(inner).max(trailing));
        (episode.events, episode.nulls) = (episode.events + rows, episode.nulls + nulls);
        episode.values = (episode.values + rows - nulls).saturating_sub(nulls * LONG_LAPSE);
        for (is_null, new) in [leading > 0 || nulls == rows, trailing > 0].into_iter().zip(new) {
            if is_null && episode.instead.is_empty() {
                episode.instead = new.into();
            }
        }
        if episode.values >= LONG_LAPSE || episode.instead.is_empty() && episode.events >= LONG_EPISODE {
            self.end_episode();
        }
    }

    /// NULLs that a new field explains say nothing about the column.
    fn end_episode(&mut self) {
        if self.episode.take().is_some_and(|episode| !episode.instead.is_empty()) {
            self.longest = 0;
        }
    }

    fn take(&mut self, rows: u64, Holes(_, nulls, [leading, inner, trailing]): Holes) {
        if nulls == rows {
            self.absent += rows;
            return;
        }
        self.absent += leading;
        if !self.has_lapsed() || self.absent < LONG_LAPSE {
            self.longest = self.longest.max(self.absent);
        }
        (self.values, self.absent, self.longest) = (self.values + rows - nulls, trailing, self.longest.max(inner));
        self.instead.clear();
    }
}

impl Coverage {
    fn take(&mut self, input: &Input, rows: u64, Survey { holes, first, last }: &Survey) {
        if self.version.replace(input.version) != Some(input.version) {
            self.columns.iter_mut().for_each(Past::end_episode);
            let past = |(column, _): &(Name, _)| {
                let known = self.columns.iter().find(|past| past.column == *column).cloned();
                known.unwrap_or(Past { column: column.clone(), ..Past::default() })
            };
            self.columns = input.columns.iter().map(past).collect();
        }
        let lacks_at_first = |&Holes(number, nulls, [leading, ..]): &Holes| {
            self.columns.get(number).is_some_and(Past::is_steady) && (leading > 0 || nulls == rows)
        };
        let new_in_batch = self.new_among(last);
        let new_at_first = self.new_among(first);
        if !holes.iter().any(lacks_at_first) {
            self.learn(first);
        }
        let (mut holes, new) = (holes.iter().peekable(), self.new_among(last));
        for (number, past) in self.columns.iter_mut().enumerate() {
            // A column that is often NULL does not keep the first event's fields from being learnt.
            let new = if past.longest > 0 { &new_in_batch } else { &new };
            let holes = holes.next_if(|holes| holes.0 == number).copied().unwrap_or_default();
            past.follow_episode(rows, holes, [&new_at_first, &new_in_batch]);
            past.take(rows, holes);
            if past.values > 0 && past.absent > 0 && !new.is_empty() {
                past.instead.clone_from(new);
            }
        }
        if !self.columns.iter().any(|past| past.is_steady() && past.absent > 0) {
            self.learn(last);
        }
    }

    fn new_among(&self, fields: &[String]) -> Vec<String> {
        let new = fields.iter().filter(|field| field.len() <= MOST_FIELD_BYTES && !self.known.contains(*field));
        new.take(MOST_KNOWN.saturating_sub(self.known.len())).cloned().collect()
    }

    fn learn(&mut self, fields: &[String]) {
        self.known.extend(self.new_among(fields));
    }

    fn lapses(&self) -> Vec<Lapse> {
        self.columns.iter().filter_map(Past::lapse).collect()
    }
}

impl StateMachine {
    /// Returns the stream's lapses.
    pub(super) fn take_survey(&mut self, input: &Input, content: &Content) -> Vec<Lapse> {
        let Some(survey) = content.survey.as_ref().filter(|_| content.rows > 0) else { return Vec::new() };
        let (_, coverage) = self.coverage.entry(input.name.clone()).or_insert((input.created, Coverage::default()));
        coverage.take(input, content.rows, survey);
        coverage.lapses()
    }

    /// Takes the fields that are known already out of a survey, so that the usual entry has none.
    pub fn trim_survey(&self, stream: &Name, survey: &mut Survey) {
        let blank = Coverage::default();
        let coverage = self.coverage.get(stream).map_or(&blank, |(_, coverage)| coverage);
        (survey.first, survey.last) = (coverage.new_among(&survey.first), coverage.new_among(&survey.last));
    }

    pub fn lapses(&self) -> Vec<(Name, Vec<Lapse>)> {
        let all = self.coverage.iter().map(|(stream, (_, coverage))| (stream.clone(), coverage.lapses()));
        all.filter(|(_, lapses)| !lapses.is_empty()).collect()
    }
}

#[cfg(test)]
mod tests {
    use epzilla_model::{Column, Origin, Type, Value};

    use super::*;
    use crate::state_machine::tests::stream;

    /// In each batch, `v` is an event with a value, `-` one without, and `r` one with a new field in its place. All
    /// have one more field that no column reads.
    fn lapse(batches: &[&str]) -> Option<(u64, Vec<String>)> {
        let (input, mut coverage) =
            (Input { columns: vec![("amount".into(), Type::BigInt)], ..stream("s") }, Coverage::default());
        for events in batches.iter().map(|events| events.as_bytes()) {
            let mut batch = Batch { columns: vec![Column::new(&Type::BigInt, 0)], ..Batch::default() };
            for event in events {
                batch.push(Origin::default(), [if *event == b'v' { Value::BigInt(1) } else { Value::Null }]);
            }
            let fields =
                |event| ["note", "sum"][..1 + usize::from(event == b'r')].iter().map(|&it| it.into()).collect();
            let survey = Survey::of(&batch, [fields(events[0]), fields(events[events.len() - 1])]);
            coverage.take(&input, events.len() as u64, &survey);
        }
        coverage.lapses().pop().map(|lapse| (lapse.events, lapse.instead))
    }

    #[test]
    fn a_renamed_field_is_noticed_at_once_however_the_events_are_batched() {
        for batches in [&["v", "r", "r"][..], &["vrr"], &["vvv", "rr"], &["vr", "r"]] {
            assert_eq!(lapse(batches), Some((2, vec!["sum".into()])), "{batches:?}");
        }
        assert_eq!(lapse(&["v", "rr", "v"]), None);
        assert_eq!(lapse(&["v", &"r".repeat(500), "v", "r"]), Some((1, vec!["sum".into()])));
    }

    #[test]
    fn a_rename_by_some_producers_lasts_until_all_agree_again() {
        let (steady, sum) = ("v".repeat(20), || vec!["sum".to_owned()]);
        assert_eq!(lapse(&[&steady, "r", "v", "r", "v", "r", "v"]), Some((3, sum())));
        assert_eq!(lapse(&[&steady, "vrvrv", "rvv"]), Some((3, sum())));
        assert_eq!(lapse(&[&steady, "r", "v"]), None);
        assert_eq!(lapse(&[&steady, "rvrv", &steady]), None);
        assert_eq!(lapse(&[&steady, "-v-v", "-v"]), None);
        assert_eq!(lapse(&[&steady, "rvrv", &format!("v-{steady}{steady}")]), None);
    }

    #[test]
    fn a_column_that_is_often_null_lapses_only_after_far_longer_than_usual() {
        let (sparse, nulls) = (format!("{}v", "-".repeat(50)).repeat(30), |count| "-".repeat(count));
        assert_eq!(lapse(&[&sparse, &nulls(499)]), None);
        assert_eq!(lapse(&[&sparse, &nulls(499), "-"]), Some((500, vec![])));
        assert_eq!(lapse(&[&sparse, "r", &nulls(200)]), Some((201, vec!["sum".into()])));
        assert_eq!(lapse(&["vvv", &nulls(19)]), None);
        assert_eq!(lapse(&["vvv", &nulls(20)]), Some((20, vec![])));
        assert_eq!(lapse(&[&nulls(5_000), "r"]), None);
    }
}
