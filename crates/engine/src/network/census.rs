//! How many operators of each stage get their rows from where. From that follows what a range of slots needs.

use epzilla_model::{SlotRange, Stage};
use epzilla_sql::Staging;

use crate::crossing::Share;

#[derive(Default)]
pub struct Census([Counts; Stage::LAST.0 as usize + 1]);

#[derive(Clone, Copy, Default)]
struct Counts {
    fed: isize,
    reading_events: isize,
    /// Among those.
    taking_sums: isize,
}

impl Census {
    pub fn count(&mut self, staging: &Staging, more: isize) {
        let counts = &mut self.0[usize::from(staging.stage.0)];
        counts.fed += more * isize::from(staging.is_fed);
        counts.reading_events += more * isize::from(staging.reads_events);
        counts.taking_sums += more * isize::from(staging.takes_sums());
    }

    fn within(&self, slots: SlotRange) -> impl DoubleEndedIterator<Item = (Stage, Counts)> {
        (slots.first.stage().0..=slots.last.stage().0).map(|stage| (Stage(stage), self.0[usize::from(stage)]))
    }

    /// Whether an event may be needed for its key, whichever slot answers for it.
    pub fn needs_all_events(&self, share: &Share) -> bool {
        self.within(share.slots).any(|(_, it)| it.reading_events > it.taking_sums * isize::from(share.has_sums_stage))
    }

    pub fn has_cuts(&self) -> bool {
        self.0.iter().any(|counts| counts.fed > 0)
    }

    /// Whether rows can come from there.
    pub fn is_fed_by(&self, share: &Share, other: SlotRange) -> bool {
        let sends_sums = share.has_sums_stage && other.has_any_of(Stage::SUMS);
        let has_operators = other.last.stage() >= Stage::FIRST;
        other.last < share.slots.first
            && self.within(share.slots).any(|(stage, it)| {
                it.fed > 0 && has_operators && other.first.stage() < stage || it.taking_sums > 0 && sends_sums
            })
    }
}
