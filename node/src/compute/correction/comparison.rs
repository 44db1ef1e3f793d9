//! Runs some definitions over the log with and without a correction's late events, and keeps what differs.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};

use epzilla_catalog::{Catalog, Derived, LogStart, Reading};
use epzilla_engine::{KeySet, Output, Passes, Shard, Steering, TableRows, Watch};
use epzilla_model::{Alert, Batch, Chunk, Digest, Failure, KeyHash, Name, Signature, Time};
use epzilla_sql::Program;
use epzilla_sql::plan::{Logic, Plan, Step};

use super::Brief;
use super::amendments::Reserved;
use super::eras::{self, Eras};
use super::focus::Focus;
use crate::compute::part::Parts;
use crate::compute::rehearsal::{Excess, birth};
use crate::compute::{Error, Need, Retelling, Scene, Script};

type Tables = Vec<(Name, TableRows)>;

/// What the late events change for some definitions.
#[derive(Default)]
pub struct Finding {
    pub names: BTreeSet<Name>,
    /// It has their state at the handover, for these keys or for all.
    pub engine: Option<Shard>,
    pub keys: Option<KeySet>,
    /// The same without the late events, if both may differ from the live state for another reason: the log is cut, or
    /// has history that a definition does without. Then only the keys that the late events change are taken.
    pub control: Option<Shard>,
    /// By id.
    pub gained: BTreeMap<Digest, Difference>,
    pub lost: BTreeMap<Digest, Difference>,
    /// The ids that were given before a backfill, which neither rehearsal can know.
    pub given_earlier: BTreeSet<Digest>,
    pub failures: Vec<Failure>,
    /// As `Amendments::reserve`.
    pub reserved: BTreeMap<(Digest, KeyHash), (Name, Reserved)>,
    /// Those that must do this in a background run.
    pub excess: Vec<Excess>,
    /// What is to be said of some.
    pub troubles: BTreeMap<Name, String>,
    /// Those whose state it has not built right.
    pub unsound: BTreeSet<Name>,
}

/// An alert that only one of the rehearsals gives.
pub struct Difference {
    pub alert: Alert,
    /// Whether the log says that it was given.
    pub seems_given: bool,
    /// If not, another shard tells of it. This one must know its fate all the same, since the row may come here later.
    pub is_own: bool,
}

/// One `SUPPRESS`, with the triggers that end in it if nothing else reads its rows.
struct Suppression {
    owner: Name,
    triggers: Option<Vec<Arc<Signature>>>,
    passes: Arc<Mutex<Passes>>,
}

pub struct Comparison {
    brief: Arc<Brief>,
    script: Script,
    program: Program,
    pub retelling: Retelling,
    /// Until the survey is done: the tables and parts to start from.
    beginning: Option<(Tables, Option<Parts>)>,
    /// Whether its start is a checkpoint with all their state.
    is_seeded: bool,
    focus: Option<Focus>,
    /// How many of the correction's events it has found where they can be put in their place.
    found: u64,
    watch: Option<Watch>,
    /// Those of the two engines, of the differences, and of one of the eras' engines.
    bytes: Arc<[AtomicU64; 4]>,
    /// Without the late events, and with them.
    engines: Vec<Shard>,
    eras: Eras,
    suppressions: BTreeMap<Digest, Suppression>,
    /// With how much more often the second engine has had each. One of another shard's slots is `None`.
    failures: BTreeMap<Digest, (Name, Option<Failure>, i64)>,
    finding: Finding,
}

impl Comparison {
    pub fn new(
        brief: Arc<Brief>,
        script: Script,
        (retelling, tables): (Retelling, Tables),
        (parts, is_seeded): (Option<Parts>, bool),
        watch: Option<Watch>,
    ) -> Result<Self, Error> {
        let program = script.program()?;
        Ok(Self {
            brief,
            is_seeded,
            focus: Focus::new(&script, &program),
            finding: Finding { names: script.names.iter().cloned().collect(), ..Finding::default() },
            script,
            program,
            retelling,
            beginning: Some((tables, parts)),
            found: 0,
            watch,
            bytes: Arc::default(),
            engines: Vec::new(),
            eras: Eras::default(),
            suppressions: BTreeMap::new(),
            failures: BTreeMap::new(),
        })
    }

    pub fn effort(&self) -> u64 {
        self.engines.iter().map(Shard::effort).sum()
    }

    /// Computes all that its retelling has been fed.
    pub fn advance(&mut self) -> Result<Need, Error> {
        if let Some(need) = self.survey()? {
            return Ok(need);
        }
        loop {
            match self.retelling.next_scene()? {
                Ok(Scene::New(chunk)) => self.show(1, &chunk)?,
                Ok(Scene::Chunk(chunk)) => {
                    let chunk = if let Some(focus) = &self.focus { focus.narrow(chunk) } else { chunk };
                    (0..2).try_for_each(|side| self.show(side, &chunk))?;
                    self.eras.show(&chunk, &self.retelling, &self.script)?;
                }
                Ok(Scene::Cleared(table)) => self.all_engines().for_each(|engine| engine.clear_table(&table)),
                Ok(Scene::Born(name, states)) => {
                    self.all_engines().for_each(|engine| engine.empty_operators(states.clone()));
                    for alerts in [&mut self.finding.gained, &mut self.finding.lost] {
                        alerts.retain(|_, it| it.alert.trigger.name != name);
                    }
                    self.failures.retain(|_, (definition, ..)| *definition != name);
                }
                Ok(Scene::Restarted(_)) => {}
                Err(need) => return Ok(need),
            }
        }
    }

    /// Finds the keys, and then starts the engines.
    fn survey(&mut self) -> Result<Option<Need>, Error> {
        let visit = |stream: &Name, batch: &Batch| {
            self.found += batch.len() as u64;
            self.focus.iter_mut().for_each(|focus| focus.widen(stream, batch));
        };
        if let Some(need) = self.retelling.survey(visit)? {
            return Ok(Some(need));
        }
        let Some((tables, parts)) = self.beginning.take() else { return Ok(None) };
        let keys = self.focus.as_ref().map(|focus| Arc::new(focus.keys()));
        let engine =
            |place| self.script.engine(&self.program, (&tables, parts.as_ref()), keys.as_ref(), self.watch_of(place));
        (self.engines, self.eras) = (vec![engine(0)?, engine(1)?], Eras::new(&self.script, || engine(3))?);
        self.steer();
        Ok(None)
    }

    fn all_engines(&mut self) -> impl Iterator<Item = &mut Shard> {
        self.engines.iter_mut().chain(self.eras.engines())
    }

    /// `place` is the engine's in `bytes`.
    fn watch_of(&self, place: usize) -> Option<Watch> {
        let (watch, all) = (self.watch.clone()?, self.bytes.clone());
        Some(Arc::new(move |bytes| {
            all[place].store(bytes, Relaxed);
            watch(all.iter().map(|bytes| bytes.load(Relaxed)).sum())
        }))
    }

    fn steer(&mut self) {
        for definition in &self.program.definitions {
            let (name, last) = (&definition.signature.name, last_operator(&definition.plan));
            let is_unread = definition.is_trigger && Reading::readers(&self.script.catalog, name).next().is_none();
            definition.plan.visit(&mut |plan| {
                let Step::Stateful(operator) = &plan.step else { return };
                let Logic::Suppress(_) = operator.logic else { return };
                let new = || Suppression { owner: name.clone(), triggers: Some(Vec::new()), passes: Arc::default() };
                let state = plan.id.nth(birth(&self.script.catalog, name, plan.id));
                let triggers = &mut self.suppressions.entry(state).or_insert_with(new).triggers;
                triggers.take_if(|_| !is_unread || last != plan.id || operator.frontier.is_unbounded());
                triggers.iter_mut().for_each(|triggers| triggers.push(definition.signature.clone()));
            });
        }
        for (state, Suppression { triggers, passes, .. }) in &mut self.suppressions {
            let reserved = self.brief.reserved.get(state).cloned().unwrap_or_default();
            let given = triggers.as_ref().map(|_| BTreeSet::new());
            *passes = Arc::new(Mutex::new(Passes { reserved, given, ..Passes::default() }));
            self.engines[0].steer(*state, Steering::Repeat(passes.clone()));
            triggers.iter().for_each(|_| self.engines[1].steer(*state, Steering::Respect(passes.clone())));
        }
    }

    fn show(&mut self, side: usize, chunk: &Chunk) -> Result<(), Error> {
        self.retelling.prepare(&mut self.engines[side], chunk);
        while self.engines[side].position() < chunk.end() {
            let mut output = Output::default();
            if let Some(excess) = self.script.stride(&mut self.engines[side], chunk, &mut output)? {
                self.engines.iter_mut().for_each(|engine| engine.remove(&excess.0));
                self.finding.excess.push(excess);
            }
            self.take(side, output, true);
            let unreported = self.engines[side].take_unreported();
            self.take(side, unreported, false);
        }
        Ok(())
    }

    /// What both engines have given cancels out.
    fn take(&mut self, side: usize, Output { alerts, failures }: Output, is_own: bool) {
        let Finding { gained, lost, .. } = &mut self.finding;
        let [own, other] = if side == 0 { [lost, gained] } else { [gained, lost] };
        for alert in alerts {
            if other.remove(&alert.id()).is_none() {
                let seems_given = self.retelling.has_given(&alert.trigger);
                own.insert(alert.id(), Difference { alert, seems_given, is_own });
            }
        }
        for failure in failures {
            let (id, count) = (Digest::of(&(failure.definition.version, failure.rank.lineage)), 2 * side as i64 - 1);
            match self.failures.entry(id) {
                Entry::Vacant(place) => {
                    _ = place.insert((failure.definition.name.clone(), is_own.then_some(failure), count))
                }
                Entry::Occupied(place) if place.get().2 == -count => _ = place.remove(),
                Entry::Occupied(mut place) => place.get_mut().2 += count,
            }
        }
        self.bytes[2].store(((own.len() + other.len() + self.failures.len()) * Output::ROW_BYTES) as u64, Relaxed);
    }

    /// Once it has come to the handover.
    pub fn finish(mut self) -> Finding {
        if let Some((changed, unchanged)) = self.focus.as_ref().map(Focus::keys_by_fate) {
            self.engines.iter_mut().for_each(|engine| engine.forget_keys(&unchanged));
            self.finding.keys = Some(changed);
        }
        let LogStart { checkpoint, backfill, .. } = &self.script.start;
        let may_be_off = self.retelling.has_shifted || !backfill.is_empty() || checkpoint.is_some() && !self.is_seeded;
        let (engine, control) = (self.engines.pop(), self.engines.pop().filter(|_| may_be_off));
        let mut finding = Finding { engine, control, given_earlier: self.eras.given, ..self.finding };
        for (state, Suppression { owner, triggers, passes }) in self.suppressions {
            let Passes { mut reserved, reserving, overruled, .. } =
                std::mem::take(&mut *passes.lock().unwrap_or_else(PoisonError::into_inner));
            for trigger in triggers.iter().flatten() {
                overruled.iter().for_each(|lineage| _ = finding.gained.remove(&trigger.alert_id(*lineage)));
            }
            reserving
                .into_iter()
                .for_each(|(key, time, lineage)| reserved.entry(key).or_default().push((time, lineage)));
            finding.reserved.extend(reserved.into_iter().map(|(key, passes)| ((state, key), (owner.clone(), passes))));
        }
        finding.failures = self.failures.into_values().filter(|(.., count)| *count > 0).filter_map(|it| it.1).collect();
        let own = self.brief.correction.arrears.iter().filter(|(stream, _)| self.program.schema(stream).is_some());
        let missed = own.map(|(_, arrears)| arrears.count).sum::<u64>().saturating_sub(self.found);
        let trouble = || format!("the log was cut before {missed} late events were put in their place");
        finding.troubles = finding.names.iter().filter(|_| missed > 0).map(|name| (name.clone(), trouble())).collect();
        let correction = &self.brief.correction;
        let knows_all = self.is_seeded && correction.oldest().is_some_and(|it| it.index() < self.script.start.index());
        for (name, until) in correction.doubts.iter().filter(|(name, _)| !knows_all && finding.names.contains(name)) {
            for alerts in [&mut finding.gained, &mut finding.lost] {
                alerts.retain(|_, Difference { alert, .. }| alert.trigger.name != *name || alert.time > Some(*until));
            }
            finding.unsound.extend((*until >= correction.watermark).then(|| name.clone()));
            let rows = if *until == Time::END { "it".into() } else { format!("its rows up to {until}") };
            let trouble = format!("the log is too short to evaluate late events for {rows}");
            finding.troubles.insert(name.clone(), trouble);
        }
        for (name, read) in finding.names.iter().filter_map(|name| Some((name, eras::uneven_past(&self.script, name)?)))
        {
            let count = finding.gained.len() + finding.lost.len();
            [&mut finding.gained, &mut finding.lost]
                .into_iter()
                .for_each(|all| all.retain(|_, it| it.alert.trigger.name != *name));
            if finding.gained.len() + finding.lost.len() < count {
                let trouble = format!(
                    "late events add and withdraw none of its alerts, because `{read}` does without a backfill that it has"
                );
                finding.troubles.insert(name.clone(), trouble);
            }
        }
        finding
    }
}

/// The one whose rows are the plan's, but for their columns.
fn last_operator(plan: &Plan) -> Digest {
    if let (Step::Select { .. }, [input]) = (&plan.step, &plan.inputs[..]) { last_operator(input) } else { plan.id }
}

/// Whether a checkpoint has the state of all these definitions.
pub fn has_state(script: &Script, log: &Catalog, parts: Option<&Parts>) -> bool {
    let slots = script.computed_slots();
    let has = |row: &Derived| {
        let old = log.get::<Derived>(&row.name).filter(|old| row.states().all(|it| old.states().any(|own| own == it)));
        old.zip(parts).is_some_and(|(old, parts)| parts.slots_with(&old.name, old.created, slots) == [slots])
    };
    script.catalog.excerpt(&script.names).all().filter(|row: &&Derived| !row.operators.is_empty()).all(has)
}
