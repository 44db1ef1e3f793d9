//! `MATCH_RECOGNIZE`: emits a match as soon as no preferred one is possible and no earlier one can skip it.
//!
//! SQL defines the result by backtracking over a finished table: try the first row, take its most preferred match,
//! skip, and go on. A stream has no end to look ahead to, and backtracking can take exponential time. So the pattern is
//! compiled to a small program, which the [`machine`] runs as a regular expression engine does without backtracking:
//! all the ways that a match could go advance together, one row at a time, in order of preference. Each row at which a
//! match may start begins one of the [`attempts`].
//!
//! Take `PATTERN (A B+)` with the rows `a b b c`. After the first `b` there is a match, but a longer one is preferred
//! and still possible, so nothing is emitted. The `c` ends the last way that could go on. Now `a b b` is final, and the
//! attempts that started inside it are dropped. Had no `c` come, only `WITHIN` or the end of the input would have
//! decided it.
//!
//! While they run, attempts do not remember which variable each row had, so that equal ones can be merged. A final
//! match is run once more to find that, and [`results`] then computes its measures.
//!
//! A key holds its rows from the first at which a match can still start. With none, it is finished, unless the pattern
//! looks before a match, counts matches, or is anchored at the key's first row. Conditions that read earlier rows of
//! the match keep attempts apart, so their number can explode. Beyond a limit the key's open matches are dropped, with
//! a reject.

mod attempts;
mod history;
mod liveness;
mod machine;
mod registers;
mod results;

use std::cell::RefCell;
use std::ops::Range;

use attempts::{Attempts, Overload, Search};
use epzilla_expr::measured;
use epzilla_model::{Time, Value};
use epzilla_sql::plan::{self, RowsPerMatch, Skip};
use history::{History, NotYet};
use machine::{Label, MAX_THREADS, Machine};
use results::Match;
use serde::{Deserialize, Serialize};

use super::footprint::{self, Footprint, LEAST_ROOM, listed};
use super::{Due, END_OF_INPUT, Logic, REUSED_ROWS, Shape, Turn, compare_by};
use crate::meter::NEGLIGIBLE;
use crate::prefetch::prefetch;
use crate::row::Row;
use crate::trace::Note;

/// While this many groups are under way, later attempts wait: the earliest may well skip them all.
const MOST_SPECULATION: usize = 64;
/// Most attempts are short, and a match skips those that have waited. Only where no condition can fail, since which
/// attempts run decides which failures are met.
const PATIENCE: u64 = 24;
/// With more attempts than `MAX_THREADS` waiting, this many steps for each are spent before they are all given up.
/// Were there no bound, a long run of rows on which each attempt fails late would cost the square of its length.
const STEPS_FOR_EACH_WAITING: u64 = 256;
/// The meter counts the steps beyond these of each search.
const FREE_STEPS: u64 = 8;
const STEP_COST: u64 = 800;

pub struct Recognizer {
    machine: Machine,
    key: Vec<usize>,
    depends_on_the_past: bool,
    /// Whether a match has no bearing on any other, and so need not wait for earlier ones.
    are_matches_independent: bool,
    scratch: RefCell<Scratch>,
}

#[derive(Default)]
struct Scratch {
    machine: machine::Scratch,
    results: results::Scratch,
    labels: Vec<Label>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Partition {
    history: History,
    attempts: Attempts,
    /// The rows before this one can join no further match.
    passed: u64,
    matches: u64,
    due: Option<Time>,
}

impl Recognizer {
    pub fn new(pattern: &plan::Pattern, key: &[usize]) -> Self {
        Self {
            machine: Machine::new(pattern),
            key: key.to_vec(),
            depends_on_the_past: pattern.depends_on_the_past(),
            are_matches_independent: pattern.skip == Skip::ToNextRow && !pattern.numbers_matches(),
            scratch: RefCell::default(),
        }
    }

    /// Whether this many attempts may wait behind one that is under way.
    #[inline]
    fn may_wait(&self, waiting: u64) -> bool {
        self.machine.cannot_fail && !self.are_matches_independent && waiting < PATIENCE
    }

    /// Does all that the rows allow. No more rows will come up to `complete_to`.
    fn advance(&self, partition: &mut Partition, complete_to: Time, turn: &mut Turn) {
        if let Err(overload) = self.search(partition, complete_to, turn) {
            let (history, last) = (&partition.history, partition.history.end() - 1);
            let row = turn.spares().copy(&history.at(last).stamp, history.values(last));
            let cause = match overload {
                Overload::Threads => format!("the pattern needs more than {MAX_THREADS} threads"),
                Overload::Starts => format!("more than {MAX_THREADS} rows would each start a long search"),
            };
            let help = "shorten WITHIN, or tighten the conditions that compare with earlier rows";
            turn.refuse_because(0, row, &format!("{cause}, so this key's open matches are dropped: {help}"));
            partition.attempts = Attempts::starting_at(partition.history.end());
        }
        self.pass_rows(partition, turn);
    }

    fn search(&self, partition: &mut Partition, complete_to: Time, turn: &mut Turn) -> Result<(), Overload> {
        let scratch = &mut *self.scratch.borrow_mut();
        let (mut has_run, mut steps) = (false, 0);
        loop {
            let Partition { history, attempts, matches, .. } = partition;
            let (machine, match_number) = (&self.machine, *matches + 1);
            let front = (!machine.cannot_fail).then(|| attempts.front());
            let mut search = Search {
                machine,
                history,
                scratch: &mut scratch.machine,
                match_number,
                complete_to,
                blamed: Vec::new(),
                steps,
            };
            let (outcome, cost) =
                measured(|| if has_run { attempts.start(&mut search) } else { attempts.run(&mut search) });
            let to_pay = search.steps.max(FREE_STEPS) - steps.max(FREE_STEPS);
            steps = search.steps;
            if let Some(front) = front {
                for (start, (row, fault)) in search.blamed.into_iter().zip(scratch.machine.faults.drain(..)) {
                    let is_certain = start == front || self.machine.pattern.skip == Skip::ToNextRow;
                    note_fault(history, row, fault.to_string().into(), is_certain, turn);
                }
            }
            outcome?;
            if (to_pay > 0 || cost > NEGLIGIBLE) && !turn.spend(STEP_COST * to_pay + cost) {
                return Ok(());
            }
            while let Some(found) = partition.attempts.found.front().cloned()
                && (self.are_matches_independent || found.start < partition.attempts.front())
                && self.conclude(partition, found, scratch, turn).is_ok()
            {}
            let (waiting, groups) =
                (partition.history.end() - partition.attempts.next_start, partition.attempts.groups());
            if waiting > MAX_THREADS as u64 {
                if groups > 0 || !partition.attempts.found.is_empty() {
                    // An open attempt may yet skip them.
                    return Ok(());
                } else if steps > STEPS_FOR_EACH_WAITING * waiting {
                    return Err(Overload::Starts);
                }
            } else if waiting == 0
                || !self.are_matches_independent && groups >= MOST_SPECULATION
                || groups > 0 && self.may_wait(waiting)
            {
                return Ok(());
            }
            has_run = true;
        }
    }

    /// Emits the first match that is found, and skips.
    fn conclude(
        &self,
        partition: &mut Partition,
        rows: Range<u64>,
        scratch: &mut Scratch,
        turn: &mut Turn,
    ) -> Result<(), NotYet> {
        let (Partition { history, attempts, matches, .. }, pattern) = (partition, &self.machine.pattern);
        self.machine.retrace(rows.clone(), history, *matches + 1, &mut scratch.machine, &mut scratch.labels);
        let found = Match {
            pattern,
            history,
            key: &self.key,
            number: *matches + 1,
            start: rows.start,
            labels: &scratch.labels,
        };
        let resume = match skip_target(pattern.skip, &scratch.labels) {
            Ok(skipped) => {
                found.emit(&mut scratch.results, turn)?;
                (rows.start..rows.end.max(rows.start + 1)).for_each(|row| history.at_mut(row).is_matched = true);
                *matches += 1;
                rows.start + skipped as u64
            }
            Err(message) => {
                let row = turn.spares().copy(&found.stamp(0), history.values(found.last_row()));
                turn.fail(row, Shape::Inputs, message);
                rows.start + 1
            }
        };
        if self.are_matches_independent {
            attempts.found.pop_front();
        } else if self.machine.is_renumbered {
            *attempts = Attempts::starting_at(resume);
        } else {
            attempts.skip_to(resume);
        }
        Ok(())
    }

    /// Deals with the rows that can join no further match, drops those that nothing can read, and sets the timer.
    fn pass_rows(&self, partition: &mut Partition, turn: &mut Turn) {
        let (Partition { history, attempts, passed, due, matches }, pattern) = (partition, &self.machine.pattern);
        let front = attempts.found.front().map_or(u64::MAX, |found| found.start).min(attempts.front());
        let is_unmatched_wanted = pattern.rows == RowsPerMatch::AllWithUnmatched || turn.is_traced();
        let unpassed = std::mem::replace(passed, front)..front;
        for number in unpassed.take_while(|_| is_unmatched_wanted || !self.machine.cannot_fail) {
            let seen = history.at_mut(number);
            if seen.is_matched {
                continue;
            }
            let stamp = seen.stamp;
            if let Some(message) = seen.doubt.take() {
                note_fault(history, number, message, true, turn);
            }
            if pattern.rows == RowsPerMatch::AllWithUnmatched {
                let mut unmatched = turn.spares().copy(&stamp.branch(0, 1, u64::MAX), history.values(number));
                unmatched.values.extend(std::iter::repeat_n(Value::Null, pattern.measures.exprs.len()));
                turn.cite(&unmatched.stamp, [(&stamp, None)]);
                turn.emit(unmatched);
            } else {
                turn.trace(|tracer| {
                    tracer.note(&stamp, || Note::Unused(self.machine.diagnose(number, history, *matches + 1).into()))
                });
            }
        }
        history.drop_before(front.saturating_sub(pattern.look_back as u64));
        *due = (front < history.end()).then(|| attempts.next_limit(&self.machine, history).unwrap_or(END_OF_INPUT));
    }
}

/// A row on which a condition fails is rejected once, however many attempts meet it.
fn note_fault(history: &mut History, row: u64, message: Box<str>, is_certain: bool, turn: &mut Turn) {
    let seen = history.at_mut(row);
    if !is_certain {
        seen.doubt.get_or_insert(message);
    } else if !std::mem::replace(&mut seen.is_rejected, true) {
        let row = turn.spares().copy(&history.at(row).stamp, history.values(row));
        turn.fail(row, Shape::Inputs, message);
    }
}

/// How many rows after a match's first the search goes on.
fn skip_target(skip: Skip<plan::Variables>, labels: &[Label]) -> Result<usize, &'static str> {
    let target = match skip {
        _ if labels.is_empty() => Some(1),
        Skip::PastLastRow => Some(labels.len()),
        Skip::ToNextRow => Some(1),
        Skip::ToFirst(set) => labels.iter().position(|label| set >> label.variable & 1 == 1),
        Skip::ToLast(set) => labels.iter().rposition(|label| set >> label.variable & 1 == 1),
    };
    match target {
        None => Err("AFTER MATCH SKIP names a variable that has no row in this match"),
        Some(0) => Err("AFTER MATCH SKIP leads back to the first row of this match, and so would not advance"),
        Some(target) => Ok(target),
    }
}

impl Logic for Recognizer {
    /// Boxed, because a key starts anew after most matches, and its state is then handed on.
    type State = Box<Partition>;

    const FORMAT: u16 = 1;

    const PREFETCH_STEPS: usize = 2;

    #[inline(always)]
    fn prefetch(&self, partition: &Self::State, step: usize) {
        if step == 0 { prefetch::<Partition>(&**partition) } else { partition.history.prefetch() }
    }

    fn start(&self) -> Self::State {
        Box::default()
    }

    fn reuse(&self, mut partition: Self::State) -> Option<Self::State> {
        let Partition { history, attempts, passed, matches, due } = &mut *partition;
        (*passed, *matches, *due) = Default::default();
        history.clear();
        attempts.clear();
        (history.capacity() <= REUSED_ROWS).then_some(partition)
    }

    fn rows(&self, partition: &mut Self::State, [rows, _]: &mut [Vec<Row>; 2], turn: &mut Turn) {
        let ties = &self.machine.pattern.ties;
        if !ties.is_empty() {
            rows.sort_by(|a, b| compare_by(ties, a, b));
        }
        for mut row in rows.drain(..) {
            if turn.is_stopped() {
                return;
            } else if self.held(partition) < turn.room {
                partition.history.push(&mut row, turn.now);
                turn.discard(row);
                let Partition { history, attempts, .. } = &mut **partition;
                if !(self.may_wait(history.end() - attempts.next_start) && attempts.only_go_on(&self.machine, history))
                {
                    self.advance(partition, turn.now.plus(-1), turn);
                }
            } else {
                // Only more rows could end the open attempts, so they would hold the room for ever.
                turn.refuse(0, row);
                partition.attempts = Attempts::starting_at(partition.history.end());
                self.pass_rows(partition, turn);
            }
        }
    }

    fn timer(&self, partition: &mut Self::State, _: &[Value], turn: &mut Turn) {
        partition.history.has_ended = turn.now == END_OF_INPUT;
        self.advance(partition, turn.now, turn);
    }

    fn before_forgetting(&self, partition: &mut Self::State, turn: &mut Turn) {
        partition.history.has_ended = true;
        self.advance(partition, turn.now, turn);
    }

    fn due(&self, partition: &Self::State) -> Due {
        let is_remembered = self.depends_on_the_past && partition.history.end() > 0;
        partition.due.map_or(if is_remembered { Due::Never } else { Due::Finished }, Due::At)
    }

    fn footprint(&self, width: usize) -> Footprint {
        let row = size_of::<history::Seen>() + footprint::values(width);
        Footprint { key: size_of::<Partition>() + (LEAST_ROOM - 1) * row, held: listed(row), keeps_text: true }
    }

    fn deadlines(&self, partition: &Self::State) -> usize {
        partition.due.is_some().into()
    }

    fn held(&self, partition: &Self::State) -> usize {
        partition.history.len().max((partition.history.end() > 0 && self.depends_on_the_past).into())
    }
}
