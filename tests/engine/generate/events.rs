//! Draws the log: events with ties, disorder, stragglers and NULLs, a few ticks, and upserts.

use epzilla_model::{SECOND, Time, Value};

use super::Generator;
use crate::model::{Cells, Column, Step};

impl Generator {
    pub(super) fn steps(&mut self) -> Vec<Step> {
        // Some logs cross the epoch, where rounding towards zero would misplace a window.
        let mut now = Time(self.pick(&[-10, 0, 1_772_352_000]) * SECOND);
        let disorder = self.pick(&[0, 2, 4]);
        let mut steps = vec![self.upsert()];
        for _ in 0..self.rng.usize(20..70) {
            now = now.plus(if self.one_in(25) { self.seconds(5, 20) } else { self.seconds(0, 1) });
            let stream = self.rng.usize(..self.streams);
            steps.push(if self.one_in(30) {
                now = now.plus(SECOND);
                Step::Tick { stream, watermark: now }
            } else if self.table_changes && self.one_in(10) {
                self.upsert()
            } else {
                let behind = if self.one_in(15) { self.seconds(3, 9) } else { self.seconds(0, disorder) };
                // A microsecond off the second tells `<` from `<=` where whole seconds cannot.
                let jitter = if self.one_in(8) { self.pick(&[-1, 1]) } else { 0 };
                let key = self.nullable(Column::K);
                Step::Event { stream, cells: self.cells(now.plus(jitter - behind), key) }
            });
        }
        steps
    }

    fn upsert(&mut self) -> Step {
        let rows = (0..self.rng.usize(1..=3)).map(|_| {
            let key = self.value(Column::K);
            self.cells(Time(0), key)
        });
        Step::Upsert(rows.collect())
    }

    fn cells(&mut self, time: Time, key: Value) -> Cells {
        let rest = Column::ALL[2..].iter().map(|&column| self.nullable(column));
        [Value::Timestamp(time), key].into_iter().chain(rest).collect()
    }

    fn nullable(&mut self, column: Column) -> Value {
        if self.one_in(8) { Value::Null } else { self.value(column) }
    }

    /// One of the values that events have in this column.
    pub(super) fn value(&mut self, column: Column) -> Value {
        let long = "a text that is too long to be held inline, ab";
        match column {
            Column::K => Value::text(self.pick(&["a", "a", "b", "b", "c"])),
            Column::N => Value::BigInt(self.rng.i64(0..3)),
            Column::V => Value::BigInt(self.rng.i64(-2..8)),
            Column::D => Value::Double(f64::from(self.rng.i32(-2..10)) / 2.0),
            Column::S => Value::text(self.pick(&["", "ab", "abab", "AB", "cab", "a%b", "aéb", "É", "7", "12", long])),
            Column::Ts | Column::WindowStart | Column::WindowEnd => unreachable!("times come from the clock"),
        }
    }
}
