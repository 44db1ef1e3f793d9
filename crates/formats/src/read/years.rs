//! Gives a year to the times of one input that name none. `Calendar` has the rule.
//!
//! Each such time depends on the one before it, so the blocks of such an input are decoded in order, as they are cut.
//! Other inputs must not pay for that, so the first row decides. If it has no such time, a later one stands alone, as
//! each message of a broker does.

use std::collections::BTreeMap;
use std::time::SystemTime;

use epzilla_model::read::{Calendar, Dated, FirstYear, Yearless};
use epzilla_model::{Schema, Time, Type};

#[derive(Clone)]
pub(super) struct Years {
    declared: Option<i32>,
    /// When the file was last changed. Any other input arrives now.
    pub file_time: Option<SystemTime>,
    mode: Mode,
}

#[derive(Clone)]
enum Mode {
    BeforeFirstRow,
    /// By column.
    InOrder(BTreeMap<usize, Calendar>),
    Alone,
}

impl Years {
    pub fn new(schema: &Schema) -> Self {
        let has_times = schema.columns.iter().any(|column| matches!(column.ty, Type::Timestamp | Type::Date));
        let mode = if has_times { Mode::BeforeFirstRow } else { Mode::Alone };
        Self { declared: schema.read.year, file_time: None, mode }
    }

    pub fn let_each_stand_alone(&mut self) {
        self.mode = Mode::Alone;
    }

    /// Whether the next block must be decoded before another is cut.
    pub fn need_order(&self) -> bool {
        !matches!(self.mode, Mode::Alone)
    }

    /// Tells how many rows the block has so far.
    pub fn note_rows(&mut self, rows: usize) {
        if rows > 0 && matches!(self.mode, Mode::BeforeFirstRow) {
            self.mode = Mode::Alone;
        }
    }

    pub fn place(&mut self, column: usize, time: Yearless) -> Result<Dated, String> {
        let first = match self.declared {
            Some(year) => FirstYear::Declared(year),
            None => FirstYear::NotAfter(since_1970(self.file_time.unwrap_or_else(SystemTime::now))),
        };
        if let Mode::BeforeFirstRow = self.mode {
            self.mode = Mode::InOrder(BTreeMap::new());
        }
        match &mut self.mode {
            Mode::InOrder(calendars) => calendars.entry(column).or_default().place(time, first),
            _ => Calendar::default().place(time, first),
        }
    }
}

pub(super) fn since_1970(moment: SystemTime) -> Time {
    let micros = moment.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_micros();
    Time(micros.min(Time::LATEST.0 as u128) as i64)
}
