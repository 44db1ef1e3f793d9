//! `SUPPRESS`: passes a key's row, then drops that key's rows for a time. The key is finished when the time is over.
//!
//! Late events must not shift the alerts that were given. So when its keys are computed again with them, it is *steered*:
//! a row that passed before passes again, and overrules a new one that has passed shortly before it. That is noted as a
//! *reservation*, with which the next computation can tell what was given.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};

use epzilla_model::{Digest, KeyHash, Micros, Time, Value};
use epzilla_sql::plan::Operator;
use serde::{Deserialize, Serialize};

use super::footprint::Footprint;
use super::{Due, Logic, Turn};
use crate::row::{Row, Stamp};
use crate::trace::Note;

pub struct Suppress {
    length: Micros,
    /// If not, a row of any time may still come, and the key is never finished.
    is_ordered: bool,
    key: Vec<usize>,
    steering: Option<Steering>,
}

/// The first must be given each stretch of the log before the second.
pub enum Steering {
    /// Passes the rows that were given.
    Repeat(Arc<Mutex<Passes>>),
    /// Passes those of them that it still gets, and what they leave room for.
    Respect(Arc<Mutex<Passes>>),
}

/// Rows are named by their lineage.
#[derive(Default)]
pub struct Passes {
    /// No other row of its key passes in the time before one of these. Each goes when it has been repeated.
    pub reserved: BTreeMap<KeyHash, Vec<(Time, Digest)>>,
    /// The reservations that the second has made, and the rows that it has passed in vain.
    pub reserving: Vec<(KeyHash, Time, Digest)>,
    pub overruled: Vec<Digest>,
    /// If there is a second: what the first has passed, and it has not.
    pub given: Option<BTreeSet<Digest>>,
}

impl Suppress {
    pub fn new(plan: &Operator, length: Micros) -> Self {
        Self { length, is_ordered: !plan.frontier.is_unbounded(), key: plan.ports[0].key.clone(), steering: None }
    }

    #[cold]
    fn passes_steered(&self, steering: &Steering, quiet: &mut Quiet, row: &Row, is_covered: bool) -> bool {
        let (Steering::Repeat(passes) | Steering::Respect(passes)) = steering;
        let (time, lineage) = (row.stamp.time, row.stamp.rank.lineage);
        let (mut passes, key) = (
            passes.lock().unwrap_or_else(PoisonError::into_inner),
            KeyHash::of(self.key.iter().map(|&column| &row.values[column])),
        );
        if let Steering::Repeat(_) = steering {
            let is_barred = passes.reserved.get_mut(&key).is_some_and(|reserved| {
                reserved.retain(|(_, holder)| *holder != lineage);
                reserved.iter().any(|(at, _)| (time..time.plus(self.length)).contains(at))
            });
            passes.given.iter_mut().for_each(|given| given.extend((!is_covered && !is_barred).then_some(lineage)));
            return !is_covered && !is_barred;
        }
        if !passes.given.as_mut().is_some_and(|given| given.remove(&lineage)) && is_covered {
            return false;
        }
        if let Some(last) = quiet.after.replace(Box::new(row.stamp)).filter(|_| is_covered) {
            passes.overruled.push(last.rank.lineage);
            passes.reserving.push((key, time, lineage));
        }
        true
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Quiet {
    /// The time from which a row passes again.
    until: Option<Time>,
    /// The last row that passed, only while rows are traced or it is steered.
    #[serde(skip)]
    after: Option<Box<Stamp>>,
}

impl Logic for Suppress {
    type State = Quiet;

    const FORMAT: u16 = 1;

    fn steer(&mut self, steering: Steering) {
        self.steering = Some(steering);
    }

    fn start(&self) -> Quiet {
        Quiet::default()
    }

    fn rows(&self, quiet: &mut Quiet, [rows, _]: &mut [Vec<Row>; 2], turn: &mut Turn) {
        rows.sort_by_key(|row| row.stamp.time);
        for row in rows.drain(..) {
            // Only a row that comes out of time order can be before the last that passed.
            let covers = |until: &Time| until.plus(-2 * self.length) < row.stamp.time && row.stamp.time < *until;
            let until = quiet.until.filter(covers);
            let steered = self.steering.as_ref().map(|it| self.passes_steered(it, quiet, &row, until.is_some()));
            if !steered.unwrap_or(until.is_none()) {
                if let Some((by, until)) = quiet.after.as_ref().zip(until) {
                    turn.note(&row, || Note::Suppressed { by: **by, until });
                }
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

    fn footprint(&self, _: usize) -> Footprint {
        Footprint::default()
    }

    fn held(&self, quiet: &Quiet) -> usize {
        quiet.until.is_some().into()
    }
}
