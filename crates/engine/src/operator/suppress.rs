//! `SUPPRESS`: passes a key's row, then drops that key's rows for a time. The key is finished when the time is over.

use epzilla_model::{Micros, Time, Value};
use serde::{Deserialize, Serialize};

use super::{Due, Logic, Turn};
use crate::row::{Row, Stamp};
use crate::trace::Note;

pub struct Suppress {
    pub length: Micros,
    /// If not, a row of any time may still come, and the key is never finished.
    pub is_ordered: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Quiet {
    /// The time from which a row passes again.
    until: Option<Time>,
    /// The last row that passed, only while rows are traced.
    #[serde(skip)]
    after: Option<Box<Stamp>>,
}

impl Logic for Suppress {
    type State = Quiet;

    const FORMAT: u16 = 1;

    fn start(&self) -> Quiet {
        Quiet::default()
    }

    fn rows(&self, quiet: &mut Quiet, [rows, _]: &mut [Vec<Row>; 2], turn: &mut Turn) {
        rows.sort_by_key(|row| row.stamp.time);
        for row in rows.drain(..) {
            // Only a row that comes out of time order can be before the last that passed.
            let covers = |until: &Time| until.plus(-2 * self.length) < row.stamp.time && row.stamp.time < *until;
            if let Some(until) = quiet.until.filter(covers) {
                quiet.after.iter().for_each(|by| turn.note(&row, || Note::Suppressed { by: **by, until }));
                turn.discard(row);
            } else if turn.room == 0 {
                turn.refuse(0, row);
            } else {
                quiet.until = quiet.until.max(Some(row.stamp.time.plus(self.length)));
                turn.trace(|_| quiet.after = Some(Box::new(row.stamp)));
                turn.emit(row);
            }
        }
    }

    fn timer(&self, quiet: &mut Quiet, _: &[Value], _: &mut Turn) {
        *quiet = Quiet::default();
    }

    fn due(&self, quiet: &Quiet) -> Due {
        quiet.until.map_or(Due::Finished, |until| if self.is_ordered { Due::At(until) } else { Due::Never })
    }

    fn held(&self, quiet: &Quiet) -> usize {
        quiet.until.is_some().into()
    }
}
