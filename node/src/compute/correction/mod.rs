//! How late events get into state, and give their alerts.
//!
//! A *correction* rehearses the log twice in step, for only the keys of its late events: as the system has seen it, and
//! with those events in their place. What only the second gives is a late alert, and what only the first gives is
//! withdrawn. The second's state then takes the place of those keys'.
//!
//! All of that takes effect at one entry, the *handover*, and follows from the log before it. So every instance finds the
//! same, whether it has prepared that beforehand, as a shard's replica does, or computes it when it gets there.

mod amendments;
mod comparison;
mod eras;
mod focus;
mod work;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use amendments::Amendments;
pub use comparison::{Difference, Finding};
use epzilla_catalog::{Correction, Derived, RunCause};
use epzilla_definitions::corrections;
use epzilla_model::{Digest, Name, Position, SlotRange};
use epzilla_protocol::output::Record;
pub use work::{Pending, Studio, work_off, work_off_in};

use super::cut_over::with_readers;
use super::{Compute, Error, Phase, Script};

/// All that the findings of a correction follow from, besides the log.
pub struct Brief {
    pub correction: Arc<Correction>,
    /// Findings for one brief serve for any other with the same.
    pub digest: Digest,
    /// It has all the definitions, and no start.
    script: Script,
    reserved: amendments::Reservations,
}

impl Compute {
    /// As it stands now. That is as at the handover, unless its definitions change.
    pub fn brief(&self, correction: &Arc<Correction>) -> Arc<Brief> {
        let concerned = corrections::concerned(&self.catalog, &correction.arrears);
        let names = Vec::from_iter(concerned.filter(|row| self.own.runs(&row.name)).map(|row| row.name.clone()));
        let allowance = correction.allowance.as_ref().zip(self.scope.allowance_of());
        let digest = corrections::digest(&self.catalog, &names).and(Digest::of(&(&names, self.scope.slots())));
        let script = Script {
            slots: self.scope.slots(),
            reported_slots: self.scope.reported_slots(),
            limits: allowance.map(|(allowance, shard)| (allowance.pace, allowance.bytes_of(shard))),
            correction: Some(correction.clone()),
            ..Script::new(self.catalog.clone(), names, Default::default(), Position(u64::MAX))
        };
        Arc::new(Brief { correction: correction.clone(), digest, script, reserved: self.own.amendments.reservations() })
    }

    /// Whether it has come to that position, and is not in the middle of a change.
    pub fn is_settled_after(&self, position: Position) -> bool {
        let is_settled = match &self.phase {
            Phase::Applying(step) => !step.is_change(),
            phase => matches!(phase, Phase::Between),
        };
        is_settled && self.position() >= position
    }

    /// What `Next::Correct` asks for.
    pub fn awaited_brief(&self) -> Arc<Brief> {
        let Phase::Correcting(brief) = &self.phase else { panic!("it does not wait for a correction") };
        brief.clone()
    }

    pub(super) fn begin_correction(&mut self, correction: &Arc<Correction>) -> Phase {
        let brief = self.brief(correction);
        if brief.script.names.is_empty() { self.end_correction(&brief, Vec::new()) } else { Phase::Correcting(brief) }
    }

    /// Answers `Next::Correct`. Without findings the definitions are absent, until some checkpoint has their state.
    pub fn correct(&mut self, findings: Option<Vec<Finding>>) -> Result<(), Error> {
        let Phase::Correcting(brief) = std::mem::take(&mut self.phase) else {
            return Err(Error::new("it does not wait for a correction".into()));
        };
        let (at, mut records) = (self.position(), Vec::new());
        let excess = match &findings {
            Some(all) => all.iter().flat_map(|finding| finding.excess.clone()).collect(),
            None => vec![(brief.script.names.clone(), RunCause::History)],
        };
        for (names, cause) in excess {
            let mut names = with_readers(&self.catalog, names);
            names.retain(|name| self.own.runs(name));
            self.take_out_own(names, cause);
        }
        for mut finding in findings.into_iter().flatten() {
            finding.names.retain(|name| self.own.runs(name));
            let rows = finding.names.difference(&finding.unsound).filter_map(|name| self.catalog.get::<Derived>(name));
            let states = BTreeSet::from_iter(rows.flat_map(Derived::states));
            match (&mut finding.engine, &finding.keys) {
                (None, _) => {}
                (Some(engine), _) if let Some(control) = &mut finding.control => {
                    for state in states {
                        let keys = engine.keep_differing(control, state);
                        self.engine.take_keys(engine, [state], &keys);
                    }
                }
                (Some(engine), Some(keys)) => self.engine.take_keys(engine, states, keys),
                (Some(engine), None) => {
                    self.finish_draft();
                    self.engine.take_operators(engine, states);
                }
            }
            // Of the shards that have them, one says so.
            finding
                .troubles
                .retain(|name, _| self.scope.reported_slots().contains(SlotRange::ALL.first) && self.own.runs(name));
            self.own.amend(finding, (at, self.arrival), &self.catalog, &mut records);
        }
        records.sort_by(Record::order);
        self.phase = self.end_correction(&brief, records);
        Ok(())
    }

    fn end_correction(&mut self, Brief { correction, script, .. }: &Brief, records: Vec<Record>) -> Phase {
        let (at, names) = (self.position(), BTreeSet::from_iter(&script.names));
        let is_over = |name: &Name, time| match self.catalog.get::<Derived>(name) {
            Some(_) => time < correction.horizon && names.contains(name),
            None => true,
        };
        self.own.amendments.forget(is_over);
        self.catalog.write(&correction.writes(&self.catalog, at));
        self.engine.skip_to(at.plus(1));
        Phase::Giving(records)
    }
}
