//! `SUPPRESS`: passes a key's row, then drops that key's rows for a time. The key is finished when the time is over.

use epzilla_model::{Micros, Time, Value};

use super::{Due, Logic, Turn};
use crate::row::Row;

pub struct Suppress {
    pub length: Micros,
    /// If not, a row of any time may still come, and the key is never finished.
    pub is_ordered: bool,
}

impl Logic for Suppress {
    /// The time from which a row passes again.
    type State = Option<Time>;

    fn start(&self) -> Option<Time> {
        None
    }

    fn rows(&self, quiet_until: &mut Option<Time>, [rows, _]: &mut [Vec<Row>; 2], turn: &mut Turn) {
        rows.sort_by_key(|row| row.stamp.time);
        for row in rows.drain(..) {
            if quiet_until.is_some_and(|until| row.stamp.time < until) {
                turn.discard(row);
            } else if turn.room == 0 {
                turn.refuse(0, row);
            } else {
                *quiet_until = Some(row.stamp.time.plus(self.length));
                turn.emit(row);
            }
        }
    }

    fn timer(&self, quiet_until: &mut Option<Time>, _: &[Value], _: &mut Turn) {
        *quiet_until = None;
    }

    fn due(&self, quiet_until: &Option<Time>) -> Due {
        quiet_until.map_or(Due::Finished, |until| if self.is_ordered { Due::At(until) } else { Due::Never })
    }

    fn held(&self, quiet_until: &Option<Time>) -> usize {
        quiet_until.is_some().into()
    }
}
