//! The sequencer makes a log in one process: it gives each event its position, moves the streams' clocks and says what
//! is late.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Batch, Chunk, Clock, Entry, Name, Origin, Position, Schema, TableChange, Time};

#[derive(Debug, Default)]
pub struct Sequencer {
    /// Each with the event that moved it last.
    clocks: BTreeMap<Name, (Clock, Origin)>,
    open: Chunk,
}

/// All that a sequencer needs to go on from the end of its log.
#[derive(Debug, Serialize, Deserialize)]
pub struct SequencerState {
    position: Position,
    clocks: BTreeMap<Name, (Clock, Origin)>,
}

/// An event before its stream's watermark. It stays in the log, for the triggers that keep no state.
#[derive(Clone, Debug, PartialEq)]
pub struct Late {
    pub position: Position,
    /// Its row in the batch.
    pub row: usize,
    pub time: Time,
    pub watermark: Time,
    /// The stream's clock, and the event that moved it there.
    pub clock: Time,
    pub moved_by: Origin,
}

impl Sequencer {
    pub fn resume(SequencerState { position, clocks }: SequencerState) -> Self {
        Self { clocks, open: Chunk { first: position, ..Chunk::default() } }
    }

    pub fn state(&self) -> SequencerState {
        SequencerState { position: self.position(), clocks: self.clocks.clone() }
    }

    /// The position that the next entry gets.
    pub fn position(&self) -> Position {
        self.open.end()
    }

    /// How many positions `take` would return.
    pub fn pending(&self) -> usize {
        self.open.watermarks.len()
    }

    /// Appends events of `stream` in the order of `rows`, and adds those that are late to `late`.
    pub fn events(&mut self, stream: &Schema, batch: &Arc<Batch>, rows: Range<usize>, late: &mut Vec<Late>) {
        let first = self.position();
        let (clock, last_mover) = self.clocks.entry(stream.name.clone()).or_default();
        match stream.watermark() {
            None => self.open.watermarks.extend(rows.clone().map(|_| clock.watermark)),
            Some(declared) => {
                let times = &batch.columns[declared.column].times()[rows.clone()];
                // In locals, because this loop runs for every event.
                let (mut moving, mut moved_by) = (*clock, &*last_mover);
                let events = times.iter().zip(&batch.origins[rows.clone()]).enumerate();
                self.open.watermarks.extend(events.map(|(nth, (&time, origin))| {
                    if time > moving.time {
                        moving.observe(time, Time::END, declared.delay);
                        moved_by = origin;
                    }
                    if moving.is_late(time) {
                        late.push(Late {
                            position: first.plus(nth),
                            row: rows.start + nth,
                            time,
                            watermark: moving.watermark,
                            clock: moving.time,
                            moved_by: *moved_by,
                        });
                    }
                    moving.watermark
                }));
                (*clock, *last_mover) = (moving, *moved_by);
            }
        }
        let ordinal = clock.events;
        clock.events += rows.len() as u64;
        self.open.entries.push(Entry::Events {
            stream: stream.name.clone(),
            batch: batch.clone(),
            rows,
            ordinal,
            is_ahead: false,
        });
    }

    /// Raises a watermark, unless it is there already. `Time::END` ends the stream.
    pub fn advance(&mut self, stream: &Name, watermark: Time) {
        let (clock, _) = self.clocks.entry(stream.clone()).or_default();
        if watermark > clock.watermark {
            clock.watermark = watermark;
            self.open.entries.push(Entry::Tick { stream: stream.clone() });
            self.open.watermarks.push(watermark);
        }
    }

    pub fn change_table(&mut self, table: &Name, change: TableChange) {
        self.open.entries.push(Entry::Table { table: table.clone(), change });
        self.open.watermarks.push(Time::START);
    }

    /// Everything appended since the last call.
    pub fn take(&mut self) -> Chunk {
        let next = Chunk { first: self.position(), ..Chunk::default() };
        mem::replace(&mut self.open, next)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ColumnDef, SchemaKind, Type, Value, Watermark};

    #[test]
    fn an_event_at_the_watermark_is_on_time() {
        let watermark = Some(Watermark { column: 0, delay: 5 });
        let stream = Schema {
            name: "s".into(),
            kind: SchemaKind::stream(watermark, 0),
            columns: vec![ColumnDef::new("ts", Type::Timestamp)],
            read: Default::default(),
        };
        let mut batch = Batch::new(&stream, 0);
        for (line, time) in (1..).zip([10, 5, 4, 12]) {
            batch.push(Origin { input: 0, line }, [Value::Timestamp(Time(time))]);
        }
        let (mut sequencer, mut late) = (Sequencer::default(), Vec::new());
        sequencer.events(&stream, &Arc::new(batch), 0..4, &mut late);
        sequencer.advance(&stream.name, Time(7));
        sequencer.advance(&stream.name, Time(9));

        assert_eq!(sequencer.take().watermarks, [5, 5, 5, 7, 9].map(Time));
        assert_eq!(late.iter().map(|late| (late.row, late.moved_by.line)).collect::<Vec<_>>(), [(2, 1)]);
        assert_eq!(sequencer.position(), Position(5));
    }
}
