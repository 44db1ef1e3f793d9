//! Keeps account of late events, from their arrival to the handover of the correction that works them off.

use std::collections::BTreeMap;
use std::sync::Arc;

use epzilla_catalog::{Arrears, Commit, Correction, Horizon, Input, Key, Row, Write};
use epzilla_common::rpc::{Answer, Cause};
use epzilla_model::{Clock, Micros, Name, Position, SchemaKind, Time};
use serde::{Deserialize, Serialize};

use super::decision::Effect;
use super::{StateMachine, Transition};

/// Older events count half as much each time that there are so many.
const RECENT_EVENTS: u64 = 200_000;
const MILLISECOND: Micros = 1_000;

/// Of one stream.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lateness {
    /// Those that were accepted, and the position after the last.
    pub count: u64,
    pub end: Position,
    /// Those that are set aside for a correction, and those that have come since.
    pub collected: Option<Arrears>,
    open: Option<Arrears>,
    /// How many recent events were how far behind the clock, in classes that are a quarter wider each.
    disorder: Vec<u64>,
}

fn class_of(behind: Micros) -> usize {
    let units = behind.max(0).unsigned_abs().div_ceil(MILLISECOND.unsigned_abs());
    let shift = units.checked_ilog2().unwrap_or(0).saturating_sub(2);
    (4 * u64::from(shift) + units.div_ceil(1 << shift)) as usize
}

fn most_of(class: usize) -> Micros {
    let shift = (class / 4).saturating_sub(1);
    (((class - 4 * shift) as Micros) << shift).saturating_mul(MILLISECOND)
}

impl Lateness {
    pub fn arrears(&self) -> Option<Arrears> {
        Arrears::joined(self.collected, self.open)
    }

    pub(super) fn add(&mut self, arrears: Arrears) {
        (self.count, self.end) = (self.count + arrears.count, arrears.end);
        self.open = Arrears::joined(self.open, Some(arrears));
    }

    /// Takes the times of a batch that has come after `clock`.
    pub(super) fn measure(&mut self, clock: &Clock, times: &[Time], arrival: Time) {
        let mut reached = clock.time;
        for &time in times {
            let class = if time < reached { class_of(reached.0.saturating_sub(time.0)) } else { 0 };
            if self.disorder.len() <= class {
                self.disorder.resize(class + 1, 0);
            }
            self.disorder[class] += 1;
            reached = reached.max(time.min(arrival));
        }
        if self.disorder.iter().sum::<u64>() > RECENT_EVENTS {
            self.disorder.iter_mut().for_each(|count| *count /= 2);
        }
    }

    /// The delay that would have made 99.9% of the recent events punctual, or up to a quarter more.
    pub fn suggested_delay(&self) -> Option<Micros> {
        let mut spared = self.disorder.iter().sum::<u64>() / 1_000;
        self.disorder
            .iter()
            .rposition(|count| spared.checked_sub(*count).map(|rest| spared = rest).is_none())
            .map(most_of)
    }

    /// Those that are not worked off yet, once their log is gone.
    pub(super) fn abandon(&mut self) {
        (self.collected, self.open) = (None, None);
    }
}

impl StateMachine {
    /// As `Past::late`.
    pub fn late(&self) -> BTreeMap<Name, Position> {
        let with_late = self.streams.iter().filter(|(_, stream)| stream.lateness.count > 0);
        with_late.map(|(name, stream)| (name.clone(), stream.lateness.end)).collect()
    }

    pub fn arrears(&self) -> BTreeMap<Name, Arrears> {
        self.streams.iter().filter_map(|(name, stream)| Some((name.clone(), stream.lateness.arrears()?))).collect()
    }

    /// The time from which a stream's late events are accepted.
    pub(super) fn horizon(&self, input: &Input) -> Option<Time> {
        let known = self.catalog.get::<Horizon>(Key::Only).and_then(|row| row.watermarks.get(&input.name));
        let horizon = known.filter(|(created, _)| *created == input.created).map_or(Time::START, |(_, time)| *time);
        matches!(input.kind, SchemaKind::Stream { rejects_late: false, .. }).then_some(horizon)
    }

    pub(super) fn collect(&mut self, names: &[Name]) {
        for name in names {
            if let Some(stream) = self.streams.get_mut(name) {
                (stream.lateness.collected, stream.lateness.open) = (stream.lateness.arrears(), None);
            }
        }
    }

    pub(super) fn correct(&mut self, guard: &Commit, number: u64) -> Answer<Transition> {
        let is_collected = |(name, arrears): (&Name, &Arrears)| {
            self.streams.get(name).is_some_and(|stream| stream.lateness.collected == Some(*arrears))
        };
        let row = self.catalog.get::<Correction>(Key::Number(number));
        let row = row.filter(|row| row.arrears.iter().all(is_collected) && self.catalog.admits(guard));
        let row = row.ok_or_else(|| Cause::Conflict.because("the correction is out of date"))?;
        let row = Correction { handover: Some(self.position), ..row.clone() };
        for name in row.arrears.keys() {
            self.streams.entry(name.clone()).and_modify(|stream| stream.lateness.collected = None);
        }
        let writes = [row.writes(&self.catalog, self.position), vec![Write::Put(row.clone().into_record())]];
        self.catalog.write(&writes.concat());
        row.indispensable().for_each(|checkpoint| self.pin(checkpoint));
        Ok(Transition::new(Effect::Correct(Arc::new(row)), 1))
    }
}

#[cfg(test)]
mod tests {
    use epzilla_catalog::{Barrier, CorrectionStart, LogStart, Pinned, Serves};
    use epzilla_definitions::{Past, corrections};
    use epzilla_model::{HOUR, SECOND};

    use super::*;
    use crate::state_machine::Command;
    use crate::state_machine::tests::{Rig, stream};

    #[test]
    fn a_handover_pins_each_start_that_no_other_can_stand_in_for() {
        let mut rig = Rig::with([stream("e")]);
        let [oldest, doubted, quick] = [(); 3].map(|()| rig.barrier());
        rig.complete(&quick);
        rig.send("e", &[50, 10]);
        rig.run(Command::Collect(vec!["e".into()]));
        let start = |barrier: &Barrier, serves| CorrectionStart {
            start: LogStart { checkpoint: Some(barrier.clone()), ..LogStart::default() },
            serves,
            barred: [].into(),
            has_arrears: false,
        };
        let starts = vec![start(&quick, Serves::Known), start(&doubted, Serves::Doubted), start(&oldest, Serves::All)];
        let (catalog, arrears) = (rig.catalog(), rig.applied.with(StateMachine::arrears));
        let row = Correction { starts, ..corrections::plan(&catalog, &Past::default(), arrears) };
        let (number, mut transaction) = (row.number, catalog.begin());
        transaction.put(row);
        rig.run(Command::Transact(Arc::new(transaction.finish())));
        rig.run(Command::Correct { guard: Arc::default(), number });

        let pinned = |rig: &Rig| Vec::from_iter(rig.catalog().all::<Pinned>().map(|row| row.checkpoint));
        assert_eq!(pinned(&rig), [oldest.index, doubted.index]);
        let after = rig.barrier();
        rig.complete(&after);
        assert_eq!(pinned(&rig), []);
    }

    #[test]
    fn the_suggested_delay_spares_one_event_in_a_thousand() {
        let suggested = |behind: &[Micros]| {
            let times = (0..2_000).map(|at| Time(HOUR - behind.get(1_999 - at).unwrap_or(&0)));
            let mut lateness = Lateness::default();
            lateness.measure(&Clock::default(), &Vec::from_iter(times), Time::END);
            lateness.suggested_delay().unwrap()
        };
        assert_eq!(suggested(&[HOUR, HOUR]), 0);
        for behind in [1, 3 * MILLISECOND, 9 * MILLISECOND, 30 * SECOND, HOUR] {
            assert!((behind..=behind / 4 * 5 + MILLISECOND).contains(&suggested(&[HOUR, behind, HOUR])), "{behind}");
        }
    }
}
