//! Which events a correction must compute: those with its late events' keys and, if windows are bounded, near their times.
//!
//! Say a window is a minute long, and an event is an hour late. Only its key's rows of the next minute can change, and they
//! need only the minutes around it. What is left out makes other rows wrong, but in both rehearsals alike.

use std::collections::{BTreeMap, HashMap};

use epzilla_catalog::Input;
use epzilla_engine::KeySet;
use epzilla_model::{Batch, Chunk, Entry, KeyHash, Micros, Name, Route, SlotRange, Stage, Time};
use epzilla_sql::Program;
use epzilla_sql::plan::reaches;

use crate::compute::Script;

pub struct Focus {
    streams: BTreeMap<Name, Columns>,
    slots: SlotRange,
    /// How far on each side of a late event the others matter.
    margin: Micros,
    /// A late event that matters up to here is still in its key's state, and later events may still wait.
    present: Time,
    /// The first and last time that matters for each key.
    spans: HashMap<KeyHash, (Time, Time), foldhash::fast::FixedState>,
}

struct Columns {
    time: Option<usize>,
    keys: Vec<Vec<usize>>,
}

impl Columns {
    fn keys_of(&self, batch: &Batch, row: usize) -> impl Iterator<Item = KeyHash> {
        let and = move |hash, at: &usize| batch.columns[*at].hash_after(hash, row);
        self.keys.iter().map(move |key| key.iter().fold(KeyHash::of([]), and))
    }

    fn time_of(&self, batch: &Batch, row: usize) -> Option<Time> {
        self.time.map(|column| batch.columns[column].times()[row])
    }
}

impl Focus {
    /// `None` unless an event can concern only the keys that its own columns give.
    pub fn new(script: &Script, program: &Program) -> Option<Self> {
        let mut streams = BTreeMap::<_, Columns>::new();
        for (stream, route, _) in epzilla_sql::routes(program) {
            let Input { columns, kind, .. } = script.catalog.get(&stream)?;
            let new = || Columns { time: kind.watermark().map(|it| it.column), keys: Vec::new() };
            match route.through(|name| columns.iter().position(|(column, _)| column == name)) {
                Route::Key(key) => streams.entry(stream).or_insert_with(new).keys.push(key),
                Route::Event => {}
                Route::Everywhere => return None,
            }
        }
        let all = reaches(&program.definitions, |_, _| false);
        let margin = all.iter().map(|it| it.certain.map_or(Micros::MAX, |it| it.saturating_mul(2))).max()?;
        let (present, spans) = (script.correction.as_ref()?.watermark, HashMap::default());
        program.sets.iter().all(|set| set.last_stage == Stage::FIRST).then_some(Self {
            streams,
            slots: script.slots,
            margin,
            present,
            spans,
        })
    }

    /// Takes late events of the correction.
    pub fn widen(&mut self, stream: &Name, batch: &Batch) {
        let Some(columns) = self.streams.get(stream) else { return };
        for row in 0..batch.len() {
            let time = columns.time_of(batch, row).filter(|_| self.margin < Micros::MAX);
            let last = time.map(|time| time.plus(self.margin)).filter(|last| *last < self.present).unwrap_or(Time::END);
            let first = time.map_or(Time::START, |time| time.min(self.present).plus(-self.margin));
            for key in columns.keys_of(batch, row).filter(|key| self.slots.contains(Stage::FIRST.slot(key.slot()))) {
                let span = self.spans.entry(key).or_insert((first, last));
                *span = (span.0.min(first), span.1.max(last));
            }
        }
    }

    pub fn keys(&self) -> KeySet {
        self.spans.keys().copied().collect()
    }

    /// Those whose present state may change, and the others.
    pub fn keys_by_fate(&self) -> (KeySet, KeySet) {
        self.spans.keys().partition(|key| self.spans[key].1 == Time::END)
    }

    pub fn narrow(&self, chunk: Chunk) -> Chunk {
        let Some(Entry::Events { stream, .. }) = chunk.entries.first() else { return chunk };
        let Some(columns) = self.streams.get(stream) else { return chunk };
        chunk.only(|batch, row, _| {
            let mut spans = columns.keys_of(batch, row).filter_map(|key| self.spans.get(&key));
            spans.any(|(first, last)| columns.time_of(batch, row).is_none_or(|time| (*first..=*last).contains(&time)))
        })
    }
}
