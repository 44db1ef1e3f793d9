//! `FILL`: gives a key's empty windows a row each, for some time after its last window with rows.
//!
//! A window is known to be empty once a watermark has passed it, or a later window of its key has rows. The end of the
//! input shows nothing of the kind, so it adds no windows after a key's last.

use epzilla_expr::Row as Operands;
use epzilla_model::{Digest, Time, Value};
use epzilla_sql::plan::Fill;
use serde::{Deserialize, Serialize};

use super::footprint::{self, Footprint};
use super::{Due, END_OF_INPUT, Logic, Turn};
use crate::meter;
use crate::row::{Row, Stamp};

pub struct Filler {
    plan: Fill,
    key: Vec<usize>,
}

/// The windows that follow a key's last one with rows.
#[derive(Serialize, Deserialize)]
pub struct Gap {
    /// The row of the next, should it stay empty.
    next: Row,
    /// Of the last one with rows.
    after: Stamp,
    /// The input has ended, so only a later row can show that more are empty.
    has_stalled: bool,
}

impl Filler {
    pub fn new(plan: &Fill, key: &[usize]) -> Self {
        Self { plan: plan.clone(), key: key.to_vec() }
    }

    /// `None` if it would end too long `after` the last window with rows.
    fn following(&self, row: &Row, after: Stamp) -> Option<Gap> {
        let mut next = row.clone();
        for (column, value) in &self.plan.changes {
            next.values[*column] = value.eval(Operands::one(&row.values)).unwrap_or_default();
        }
        next.stamp.time = next.time_in(self.plan.end);
        let key = Vec::from_iter(self.key.iter().map(|&column| next.values[column].canonical()));
        next.stamp.rank.lineage = Digest::of(&(key, next.stamp.time));
        (next.stamp.time <= after.time.plus(self.plan.length)).then_some(Gap { next, after, has_stalled: false })
    }

    /// Gives the rows of the windows that end before that time.
    fn fill_before(&self, state: &mut Option<Gap>, time: Time, turn: &mut Turn) {
        while let Some(Gap { next, after, .. }) = state.take_if(|gap| gap.next.stamp.time < time) {
            *state = self.following(&next, after).filter(|_| turn.spend(meter::ROW));
            turn.cite(&next.stamp, [(&after, Some("the last with rows"))]);
            turn.emit(next);
        }
    }
}

impl Logic for Filler {
    type State = Option<Gap>;
    const FORMAT: u16 = 1;

    fn start(&self) -> Option<Gap> {
        None
    }

    fn rows(&self, state: &mut Option<Gap>, [rows, _]: &mut [Vec<Row>; 2], turn: &mut Turn) {
        self.fill_before(state, turn.now, turn);
        for row in rows.drain(..) {
            if turn.room == 0 {
                turn.refuse(0, row);
            } else {
                *state = self.following(&row, row.stamp);
                turn.emit(row);
            }
        }
    }

    fn timer(&self, state: &mut Option<Gap>, _: &[Value], turn: &mut Turn) {
        match state {
            Some(gap) if gap.has_stalled => *state = None,
            Some(gap) if turn.is_ending() => gap.has_stalled = true,
            _ => self.fill_before(state, turn.now.plus(1), turn),
        }
    }

    fn due(&self, state: &Option<Gap>) -> Due {
        state
            .as_ref()
            .map_or(Due::Finished, |gap| Due::At(if gap.has_stalled { END_OF_INPUT } else { gap.next.stamp.time }))
    }

    fn deadlines(&self, state: &Option<Gap>) -> usize {
        self.held(state)
    }

    fn held(&self, state: &Option<Gap>) -> usize {
        state.is_some().into()
    }

    fn footprint(&self, width: usize) -> Footprint {
        Footprint { key: 0, held: footprint::row(width), keeps_text: true }
    }
}
