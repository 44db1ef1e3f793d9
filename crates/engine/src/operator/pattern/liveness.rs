//! Which registers a thread still needs at each instruction. The others are cleared, so that threads merge as soon as
//! no later condition could tell them apart.

use epzilla_sql::plan::{Formula, Instruction, Pattern, Place, Term, Tracker};

/// A set of the conditions' trackers, one bit each.
pub type Trackers = u128;

/// The trackers that a condition reads.
pub fn read_by(condition: &Formula, pattern: &Pattern) -> Trackers {
    let labels = pattern.condition_trackers.iter().position(|tracker| *tracker == Tracker::Labels);
    let read = |term: &Term| match *term {
        Term::Aggregate { tracker, .. } => [Some(tracker), None],
        Term::Classifier(place) if place.shift != 0 => [place.tracker, labels],
        term => [term.place().and_then(|place| place.tracker), None],
    };
    condition.terms.iter().flat_map(read).flatten().fold(0, |set, tracker| set | 1 << tracker)
}

/// By address. `reads` is by variable.
pub fn needed(pattern: &Pattern, reads: &[Trackers]) -> Vec<Trackers> {
    let overwritten = |variable: u8| {
        let trackers = pattern.condition_trackers.iter().enumerate();
        let last_rows = trackers
            .filter(|(_, tracker)| matches!(tracker, Tracker::Last { of, offset: 0 } if of >> variable & 1 == 1));
        last_rows.fold(0, |set: Trackers, (tracker, _)| set | 1 << tracker)
    };
    let mut needed = vec![0; pattern.program.len()];
    let mut has_grown = !pattern.condition_trackers.is_empty();
    while std::mem::take(&mut has_grown) {
        for (address, instruction) in pattern.program.iter().enumerate().rev() {
            let at = |address: &u32| needed[*address as usize];
            let set = match instruction {
                Instruction::Row { variable, .. } => {
                    (reads[usize::from(*variable)] | needed[address + 1]) & !overwritten(*variable)
                }
                Instruction::Fork(first, second) => at(first) | at(second),
                Instruction::Jump(to) | Instruction::Again(to) => at(to),
                Instruction::Repeat { exit, .. } => needed[address + 1] | at(exit),
                Instruction::Permute { arms, exit } => arms.iter().fold(at(exit), |set, arm| set | at(arm)),
                Instruction::AtStart | Instruction::Count => needed[address + 1],
                Instruction::AtEnd | Instruction::Accept => 0,
            };
            has_grown |= std::mem::replace(&mut needed[address], set) != set;
        }
    }
    needed
}

/// By tracker: the columns that are read of its row, if nothing else is. A thread then keeps their values in place of
/// the row, and merges with threads that found equal values in other rows.
pub fn copied(pattern: &Pattern) -> Vec<Option<Vec<usize>>> {
    let columns = |tracker| {
        let terms =
            pattern.terms(false).filter(|term| term.place().is_some_and(|place| place.tracker == Some(tracker)));
        let column = |term| match term {
            Term::Column(Place { shift: 0, .. }, column) => Some(Some(column)),
            Term::Exists(Place { shift: 0, .. }) => Some(None),
            _ => None,
        };
        Some(terms.map(column).collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
    };
    (0..pattern.condition_trackers.len()).map(columns).collect()
}
