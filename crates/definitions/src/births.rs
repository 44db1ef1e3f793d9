//! Decides where each new definition gets its state.
//!
//! An operator whose plan and inputs are those of one in the definition's predecessor goes on with that one's state. Any
//! other is built from the retained log, unless the definition starts cold. Say a trigger counts failed logins by user,
//! tests `n >= 5` and suppresses repeats. With `n >= 6` the count is kept. The suppression now gets other rows, so it is
//! built anew: from the log, and from the count as the log's first checkpoint has it.
//!
//! The log may be too short for that. The definition then has a *gap*, which closes as time goes on. It *loses state* if
//! its predecessor knew what is in the gap.

use std::collections::{BTreeMap, BTreeSet};

use epzilla_catalog::{Birth, Catalog, Checkpoint, Derived, Gap, Key, Transaction, WarmUp};
use epzilla_model::{Digest, Name};
use epzilla_sql::Definition;
use epzilla_sql::plan::{Logic, Plan, Reach, Step, reaches};
use foldhash::HashMap;

use crate::past::{Past, gap_since};

/// Sets a number apart from every edition.
const MIXED: u64 = 1 << 63;

type Reaches<'a> = HashMap<&'a Name, &'a Reach>;

pub struct Nursery<'a> {
    /// With the streams and tables as they will be.
    pub catalog: &'a Catalog,
    pub past: &'a Past,
    pub edition: u64,
    pub new: HashMap<&'a Name, Newborn<'a>>,
    /// The streams and tables whose rows are no longer those that their readers have had.
    pub unsettled: BTreeSet<&'a Name>,
}

#[derive(Clone, Copy)]
pub struct Newborn<'a> {
    /// The version whose place it takes, if it is to go on from that.
    pub predecessor: Option<&'a Derived>,
    pub is_cold: bool,
}

#[derive(Default)]
pub struct Births {
    /// Of those that keep state.
    pub by_name: HashMap<Name, Birth>,
    /// Those that would lose state, each with what the log lacks.
    pub losers: BTreeMap<Name, Gap>,
    /// If any is built from the log.
    pub warm_up: Option<WarmUp>,
}

/// A later checkpoint may let the one go that it starts from, so none must complete before the commit.
pub fn write(warm_up: Option<WarmUp>, transaction: &mut Transaction) {
    if let Some(row) = warm_up {
        _ = transaction.get::<Checkpoint>(Key::Only);
        transaction.put(row);
    }
}

/// Whether it has operators besides those that it keeps.
fn has_own(definition: &Definition, kept: &BTreeMap<Digest, u64>) -> bool {
    crate::stored::operators(definition).len() > kept.len()
}

impl Nursery<'_> {
    /// `definitions` has the new ones, each after all that it reads.
    pub fn births(&self, definitions: &[Definition]) -> Births {
        let (mut births, mut cuts) = (Births::default(), HashMap::<&Name, Gap>::default());
        let is_new = |it: &&Definition| it.keeps_state && self.new.contains_key(&it.signature.name);
        if !definitions.iter().any(|it| is_new(&it)) {
            return births;
        }
        let whole = reaches(definitions, |_, _| false);
        let by_name = HashMap::from_iter(definitions.iter().map(|it| &it.signature.name).zip(&whole));
        let mut kept: HashMap<_, _> =
            definitions.iter().filter(is_new).map(|it| (&it.signature.name, self.kept(it, &by_name))).collect();
        let unknown = reaches(definitions, |it, plan| {
            self.is_in_checkpoint(&it.signature.name, plan, kept.get(&it.signature.name))
        });
        let is_built = |it: &Definition| {
            let name = &it.signature.name;
            kept.get(name).is_some_and(|kept| !self.new[name].is_cold && has_own(it, kept))
        };
        let built = definitions.iter().zip(&whole).filter(|(it, _)| is_built(it));
        let needs = Vec::from_iter(built.map(|(_, reach)| (reach, self.past.watermark(self.catalog, &reach.streams))));
        births.warm_up = (!needs.is_empty()).then(|| WarmUp { start: self.past.start(self.catalog, &needs) });
        let backfill = births.warm_up.iter().flat_map(|row| &row.start.backfill);
        let backfilled = BTreeSet::from_iter(backfill.map(|row| row.stream.clone()));
        for (place, definition) in definitions.iter().enumerate() {
            let name = &definition.signature.name;
            let (Some(kept), Some(&Newborn { predecessor, is_cold })) = (kept.remove(name), self.new.get(name)) else {
                continue;
            };
            let (reach, now) = (&whole[place], self.past.watermark(self.catalog, &whole[place].streams));
            let has_own = has_own(definition, &kept);
            let (own_gap, own_cut) = match (has_own, is_cold) {
                (false, _) => (None, None),
                (true, true) => {
                    (self.past.latest_event(self.catalog, &reach.streams).map(|it| gap_since(it, reach.nominal)), None)
                }
                (true, false) => {
                    let needed = if reach.streams.is_disjoint(&backfilled) { &unknown[place] } else { reach };
                    (self.past.gap(self.catalog, needed), self.past.cut(self.catalog, needed))
                }
            };
            let reads = || definition.reads.iter().map(|&read| &definitions[read].signature.name);
            let cut = reads().map(|read| cuts.get(read).copied()).fold(own_cut, Gap::widest);
            let cut = cut.filter(|gap| gap.matters_at(now));
            cuts.extend(cut.map(|gap| (name, gap)));
            if let Some((gap, old)) = cut.zip(predecessor).filter(|_| !is_cold)
                && old.operators.len() > kept.len()
                && self.knows_more(old, reach)
            {
                births.losers.insert(name.clone(), gap);
            }
            let earlier =
                predecessor.filter(|_| !kept.is_empty()).map(|old| old.birth.as_deref().cloned().unwrap_or_default());
            let of_read =
                |read: &Name| births.by_name.get(read).or_else(|| self.catalog.get::<Derived>(read)?.birth.as_deref());
            let gaps = reads().filter_map(of_read).chain(&earlier).map(|birth| birth.gap);
            let since = if is_cold { self.past.position } else { self.past.oldest.position() };
            let birth = Birth {
                number: if kept.is_empty() && !is_cold {
                    self.edition
                } else {
                    Digest::of(&(self.edition, &kept)).0[0] | MIXED
                },
                made: earlier.as_ref().filter(|_| !has_own).map_or(self.past.position, |old| old.made),
                since: earlier.as_ref().map_or(since, |old| old.since.min(since)),
                gap: gaps.fold(own_gap, Gap::widest).filter(|gap| gap.matters_at(now)),
                reach: reach.nominal,
                kept,
                is_cold,
            };
            births.by_name.insert(name.clone(), birth);
        }
        births
    }

    /// Nothing is handed from what started cold to what is to be warm, or the other way.
    fn kept(&self, definition: &Definition, reaches: &Reaches) -> BTreeMap<Digest, u64> {
        let (Newborn { predecessor, is_cold }, mut kept) = (self.new[&definition.signature.name], BTreeMap::new());
        if let Some(old) = predecessor.filter(|old| old.birth.as_ref().is_some_and(|birth| birth.is_cold) == is_cold) {
            self.keep(&definition.plan, old, reaches, &mut kept);
        }
        kept
    }

    /// Returns whether the step's inputs are as they were.
    fn keep(&self, plan: &Plan, old: &Derived, reaches: &Reaches, kept: &mut BTreeMap<Digest, u64>) -> bool {
        let mut is_settled = match &plan.step {
            Step::Scan { stream, .. } => !self.unsettled.contains(stream),
            Step::Lookup(lookup) => !self.unsettled.contains(&lookup.index.table),
            Step::Read(read) => !self.new.contains_key(&read.name),
            _ => true,
        };
        plan.inputs.iter().for_each(|input| is_settled &= self.keep(input, old, reaches, kept));
        // Windows of several lengths have one operator. Its history is known to be whole only as far as it has been read.
        if matches!(&plan.step, Step::Stateful(it) if matches!(&it.logic, Logic::Sliding(it) if it.can_share()))
            && let Some(known) = old.birth.as_ref().and_then(|birth| birth.reach)
        {
            is_settled &= plan.nominal_reach(&|name| reaches[name].clone()).is_some_and(|reach| reach <= known);
        }
        if is_settled && matches!(plan.step, Step::Stateful(_)) && old.operators.contains(&plan.id) {
            kept.insert(plan.id, old.birth_of(plan.id));
        }
        is_settled
    }

    /// Whether the log's first checkpoint has the operator's state. `kept` is that of a new definition.
    fn is_in_checkpoint(&self, name: &Name, plan: &Plan, kept: Option<&BTreeMap<Digest, u64>>) -> bool {
        let holder = self.catalog.get::<Derived>(name).filter(|_| kept.is_none_or(|kept| kept.contains_key(&plan.id)));
        holder.is_some_and(|row| row.birth.as_ref().is_none_or(|birth| birth.made < self.past.oldest.position()))
    }

    /// Whether a predecessor has state from before the log's start.
    fn knows_more(&self, old: &Derived, reach: &Reach) -> bool {
        let Birth { since, reach: nominal, .. } = old.birth.as_deref().cloned().unwrap_or_default();
        let gap = self.past.cut(self.catalog, &Reach { nominal, ..reach.clone() });
        since < self.past.oldest.position()
            && gap.is_some_and(|gap| gap.matters_at(self.past.watermark(self.catalog, &reach.streams)))
    }
}
