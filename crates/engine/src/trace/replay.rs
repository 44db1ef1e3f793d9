//! One pass of one trigger over the log, in a shard like any other but for its tracer.

use std::collections::BTreeSet;

use epzilla_model::{Alert, Batch, Chunk, Digest, Entry, Name, Position, SlotRange, Time};
use epzilla_sql::Program;

use super::{Recorded, Subject, Trace, Tracer};
use crate::network::Source;
use crate::{HashMap, Limits, Output, Shard, ShardSpec};

/// An event of a chunk.
pub struct Event<'a> {
    pub stream: &'a Name,
    pub lineage: Digest,
    pub position: Position,
    /// `None` in a stream without `WATERMARK`.
    pub time: Option<Time>,
    pub batch: &'a Batch,
    pub row: usize,
    pub is_ahead: bool,
}

pub fn events<'a>(chunk: &'a Chunk, program: &'a Program) -> impl Iterator<Item = Event<'a>> {
    let starts = chunk.entries.iter().scan(chunk.first, |next, entry| {
        let first = std::mem::replace(next, next.plus(entry.positions()));
        Some((first, entry))
    });
    let runs = starts.filter_map(|(first, entry)| {
        let Entry::Events { stream, batch, rows, ordinal, is_ahead } = entry else { return None };
        let (identity, watermark) = (Source::identity_of(stream), program.schema(stream)?.watermark());
        Some(rows.clone().enumerate().map(move |(nth, row)| Event {
            stream,
            lineage: Digest([identity, ordinal + nth as u64]),
            position: first.plus(nth),
            time: watermark.map(|watermark| batch.columns[watermark.column].times()[row]),
            batch,
            row,
            is_ahead: *is_ahead,
        }))
    });
    runs.flatten()
}

/// The lineages of the rows to record.
pub enum Watch {
    Only(BTreeSet<Digest>),
    /// Also every row that is made from them.
    Onward(BTreeSet<Digest>),
}

pub struct Replay<'a> {
    subject: &'a Subject<'a>,
    shard: Shard,
    output: Output,
    events: HashMap<Digest, Recorded>,
    alerts: HashMap<Digest, Alert>,
    excuses: HashMap<Digest, &'static str>,
}

impl<'a> Replay<'a> {
    pub fn new(subject: &'a Subject<'a>, limits: &Limits, watch: Watch) -> Self {
        let mut shard = Shard::new(subject.program, &ShardSpec { sets: Vec::new(), slots: SlotRange::ALL }, limits);
        shard.add(subject.program, subject.trigger, &|_, _| 0);
        *shard.tracer() = Some(Box::new(match watch {
            Watch::Only(lineages) => Tracer::new(lineages, false),
            Watch::Onward(lineages) => Tracer::new(lineages, true),
        }));
        let (output, events, alerts, excuses) = Default::default();
        Self { subject, shard, output, events, alerts, excuses }
    }

    pub(super) fn shard(&mut self) -> &mut Shard {
        &mut self.shard
    }

    /// Applies the whole chunk and shows each alert to `seen`. `text` gives the record of the event at a position.
    pub fn apply(
        &mut self,
        chunk: &Chunk,
        text: impl Fn(Position) -> String,
        excuse: Option<&'static str>,
        mut seen: impl FnMut(&Alert),
    ) {
        self.shard.jump_to(chunk.first);
        while self.shard.position() < chunk.end() && self.shard.consult_watch() {
            self.shard.apply(chunk, &mut self.output);
            self.output.failures.clear();
            for alert in self.output.alerts.drain(..) {
                seen(&alert);
                if self.shard.tracer().as_ref().is_some_and(|tracer| tracer.watches(alert.rank.lineage)) {
                    self.excuses.extend(excuse.map(|excuse| (alert.rank.lineage, excuse)));
                    self.alerts.insert(alert.rank.lineage, alert);
                }
            }
        }
        let Some(tracer) = self.shard.tracer() else { return };
        for event in events(chunk, self.subject.program).filter(|event| tracer.watches(event.lineage)) {
            let recorded = Recorded {
                stream: event.stream.clone(),
                origin: event.batch.origins[event.row],
                time: event.time,
                is_ahead: event.is_ahead,
                watermark: chunk.watermarks[(event.position.0 - chunk.first.0) as usize],
                values: event.batch.row(event.row).collect(),
                unreadable: event.batch.unreadable_in(event.row).collect(),
                text: text(event.position),
            };
            self.events.insert(event.lineage, recorded);
        }
    }

    pub fn finish(self) -> Trace<'a> {
        let Self { subject, mut shard, events, alerts, excuses, .. } = self;
        let clocks = shard.network.sources.iter();
        let watermarks = clocks.map(|(name, source)| (name.clone(), shard.schedule.watermark(source.clock))).collect();
        Trace { subject, tracer: *shard.tracer().take().unwrap_or_default(), events, alerts, excuses, watermarks }
    }
}
