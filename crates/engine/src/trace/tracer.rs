//! Records what the network does with a few watched rows, and nothing about the others.
//!
//! A row is known by its lineage. A step that gives a row a new lineage cites the rows that it was made from.

use std::collections::{BTreeSet, VecDeque};

use epzilla_model::{Digest, Time, Value};

use crate::HashMap;
use crate::row::Stamp;

/// Of a long list of sources, this many are kept from each end.
pub const SOURCES_AT_EACH_END: usize = 10;
/// Following rows forward ends with this many citations.
const MOST_CITATIONS: usize = 100_000;

/// A step's identity, and the lineage of a row at that step.
type Spot = (Digest, Digest);

#[derive(Default)]
pub struct Tracer {
    watched: BTreeSet<Digest>,
    /// Whether a row that is made from a watched one is watched too.
    follows: bool,
    /// What the step that is at work has reported, until `sign` says which step it is.
    unsigned: Vec<(Digest, Note)>,
    citations: usize,
    /// The watched rows that steps gave, with their times.
    pub(super) rows: HashMap<Spot, (Time, Vec<Value>)>,
    pub(super) notes: HashMap<Spot, Vec<Note>>,
}

pub enum Note {
    /// The step made the row from these.
    MadeFrom(Sources),
    /// The step used this row of an input for the row with the lineage `made`.
    UsedFor {
        port: usize,
        made: Digest,
    },
    /// The input of a union that gave the row.
    Branch(usize),
    /// The row of a table that went into the row.
    Met(Vec<Value>),
    /// The row of the first input waits for a partner until this time.
    Waits(Time),
    /// Its wait has ended without one, at this deadline if it had any.
    Unmatched(Option<Time>),
    /// The row of the first input was tried with this row of the second.
    Missed(Stamp, Vec<Value>),
    /// The row of the first input went into nothing.
    Unused(Box<str>),
    Suppressed {
        by: Stamp,
        until: Time,
    },
    Failed(String),
}

#[derive(Clone)]
pub struct Source {
    pub stamp: Stamp,
    pub label: Option<Box<str>>,
}

/// The two ends of a list of rows, and the watched rows between them.
#[derive(Clone, Default)]
pub struct Sources {
    pub first: Vec<Source>,
    pub left_out: u64,
    pub last: VecDeque<Source>,
}

impl Sources {
    pub fn iter(&self) -> impl Iterator<Item = &Source> {
        self.first.iter().chain(&self.last)
    }

    pub fn count(&self) -> u64 {
        (self.first.len() + self.last.len()) as u64 + self.left_out
    }
}

impl Tracer {
    pub fn new(watched: BTreeSet<Digest>, follows: bool) -> Self {
        Self { watched, follows, ..Self::default() }
    }

    pub fn watches(&self, lineage: Digest) -> bool {
        self.watched.contains(&lineage)
    }

    /// Whether some rows were not followed, because there were too many.
    pub fn is_full(&self) -> bool {
        self.citations >= MOST_CITATIONS
    }

    /// A step has given a row.
    #[cold]
    pub fn row(&mut self, step: Digest, stamp: &Stamp, values: &[Value]) {
        if self.watches(stamp.rank.lineage) {
            self.rows.insert((step, stamp.rank.lineage), (stamp.time, values.into()));
        }
    }

    #[cold]
    pub fn note(&mut self, stamp: &Stamp, note: impl FnOnce() -> Note) {
        if self.watches(stamp.rank.lineage) {
            self.unsigned.push((stamp.rank.lineage, note()));
        }
    }

    #[cold]
    pub fn add_source(&self, sources: &mut Sources, stamp: &Stamp, label: Option<&str>) {
        sources.last.push_back(Source { stamp: *stamp, label: label.map(Box::from) });
        if sources.last.len() > SOURCES_AT_EACH_END
            && let Some(source) = sources.last.pop_front()
        {
            if sources.first.len() < SOURCES_AT_EACH_END || self.follows && self.watches(source.stamp.rank.lineage) {
                sources.first.push(source);
            } else {
                sources.left_out += 1;
            }
        }
    }

    /// Appends a later list.
    #[cold]
    pub fn add_sources(&self, sources: &mut Sources, later: &Sources) {
        later.iter().for_each(|source| self.add_source(sources, &source.stamp, source.label.as_deref()));
        sources.left_out += later.left_out;
    }

    /// With two inputs, the first source is a row of the first, and all others are rows of the second.
    #[cold]
    pub fn cite<'a>(&mut self, made: &Stamp, rows: impl IntoIterator<Item = (&'a Stamp, Option<&'a str>)>) {
        if self.follows || self.watches(made.rank.lineage) {
            let mut sources = Sources::default();
            rows.into_iter().for_each(|(stamp, label)| self.add_source(&mut sources, stamp, label));
            self.cite_all(made, sources);
        }
    }

    #[cold]
    pub fn cite_all(&mut self, made: &Stamp, sources: Sources) {
        let made = made.rank.lineage;
        let lineages = || sources.iter().map(|source| source.stamp.rank.lineage);
        let mut is_wanted = self.watches(made);
        if self.follows && !self.is_full() {
            for (nth, source) in lineages().enumerate().filter(|(_, source)| self.watched.contains(source)) {
                self.unsigned.push((source, Note::UsedFor { port: nth.min(1), made }));
                self.citations += 1;
                is_wanted = true;
            }
            // A row that keeps its lineage is not followed for its witness's sake: it may be the next one's witness.
            if is_wanted && lineages().all(|source| source != made) {
                self.watched.insert(made);
            }
        }
        if is_wanted {
            self.unsigned.push((made, Note::MadeFrom(sources)));
        }
    }

    /// Files what was reported since the last call under this step. Of a row's misses only the last is kept.
    #[cold]
    pub fn sign(&mut self, step: Digest) {
        for (lineage, note) in self.unsigned.drain(..) {
            let notes = self.notes.entry((step, lineage)).or_default();
            if matches!(note, Note::Missed(..)) {
                notes.retain(|other| !matches!(other, Note::Missed(..)));
            }
            notes.push(note);
        }
    }
}
