//! Plans the corrections that work late events off: which definitions they concern, and where in the log they start.

use std::collections::{BTreeMap, BTreeSet};

use epzilla_catalog::{
    Allowance, Arrears, Catalog, Corrected, Correction, CorrectionStart, Derived, Input, Key, Quarantine, Reading, Run,
    Serves, Shard, Table,
};
use epzilla_model::{Digest, Name, Time};
use epzilla_sql::Definition;
use epzilla_sql::plan::{Reach, reaches};

use crate::load;
use crate::past::{Anchor, Past};

/// All that `premises` depends on.
pub const PREMISES: &[Table] =
    &[Table::Input, Table::Derived, Table::Shard, Table::Run, Table::Quarantine, Table::Corrected];

/// The streams that definitions with state read, in sets such that none reads two sets.
pub fn circles(catalog: &Catalog) -> Vec<BTreeSet<Name>> {
    let streams = |row| BTreeSet::from_iter(catalog.streams_beneath(row).into_iter().map(|it| it.name.clone()));
    let mut circles = Vec::<BTreeSet<Name>>::new();
    for mut circle in BTreeSet::from_iter(catalog.all::<Derived>().filter(|row| row.keeps_state).map(streams)) {
        let met = Vec::from_iter(circles.extract_if(.., |other| !other.is_disjoint(&circle)));
        circle.extend(met.into_iter().flatten());
        circles.push(circle);
    }
    circles
}

/// The definitions with state that read any of these streams.
pub fn concerned<'a, T>(catalog: &'a Catalog, streams: &'a BTreeMap<Name, T>) -> impl Iterator<Item = &'a Derived> {
    let reads_any = |row: &Derived| catalog.streams_beneath(row).iter().any(|it| streams.contains_key(&it.name));
    catalog.all().filter(move |row: &&Derived| row.keeps_state && reads_any(row))
}

/// Names all of the catalog that a correction of these definitions computes by.
pub fn digest<'a>(catalog: &'a Catalog, names: impl IntoIterator<Item = &'a Name>) -> Digest {
    let (mut open, mut seen, mut digest) = (Vec::from_iter(names), BTreeSet::new(), Digest::default());
    while let Some(name) = open.pop() {
        if !seen.insert(name) {
            continue;
        } else if let Some(row) = catalog.get::<Derived>(name) {
            let is_read = Reading::readers(catalog, name).next().is_some();
            digest = digest.and(Digest::of(&(row.version, row.created, &row.plan, is_read)));
            open.extend(&row.reads);
        } else if let Some(row) = catalog.get::<Input>(name) {
            let through = catalog.get(name).map(|row: &Corrected| row.through);
            digest = digest.and(Digest::of(&(row.version, row.created, through)));
        }
    }
    digest
}

/// As `digest`, and also who runs them.
pub fn premises(catalog: &Catalog, arrears: &BTreeMap<Name, Arrears>) -> Digest {
    let rows = BTreeMap::from_iter(concerned(catalog, arrears).map(|row| (&row.name, row.shard)));
    let groups = BTreeSet::from_iter(rows.values());
    let shards = catalog.all::<Shard>().filter(|it| groups.contains(&it.shard_group)).map(|it| (it.id, it.slots));
    let runs = Run::live(catalog).flat_map(|run| run.members.keys().map(|name| (name, run.id.0)));
    let stops = catalog.all::<Quarantine>().map(|row| (&row.name, row.created));
    let away = Vec::from_iter(runs.chain(stops).filter(|(name, _)| rows.contains_key(name)));
    digest(catalog, rows.keys().copied().chain(arrears.keys())).and(Digest::of(&(&rows, Vec::from_iter(shards), away)))
}

pub fn plan(catalog: &Catalog, past: &Past, arrears: BTreeMap<Name, Arrears>) -> Correction {
    let rows = Vec::from_iter(concerned(catalog, &arrears));
    let definitions = load(catalog, &Vec::from_iter(rows.iter().map(|row| row.name.clone()))).program.definitions;
    let (all, earliest) = (reaches(&definitions, |_, _| false), arrears.values().map(|it| it.earliest).min());
    let from = |streams| past.watermark(catalog, streams).min(earliest.unwrap_or(Time::END));
    let with_state = all.iter().zip(&definitions).filter(|(_, it)| it.keeps_state);
    let needs = Vec::from_iter(with_state.map(|(reach, _)| (reach, from(&reach.streams))));
    let streams = BTreeSet::from_iter(needs.iter().flat_map(|(reach, _)| &reach.streams));

    let doubts = doubts(catalog, past, &definitions, &all, earliest);
    let starts = Choice { catalog, past, rows: &rows, streams: &streams, arrears: &arrears }.starts(&needs, &doubts);
    Correction {
        doubts,
        number: catalog.revision().0,
        planned_at: past.position,
        starts: if rows.is_empty() { Vec::new() } else { starts },
        horizon: streams.iter().map(|it| past.oldest.watermark(catalog, it)).min().unwrap_or(Time::START),
        watermark: past.watermark(catalog, &streams.iter().copied().cloned().collect()),
        allowance: catalog.get::<Allowance>(Key::Only).cloned(),
        premises: premises(catalog, &arrears),
        groups: BTreeSet::from_iter(rows.iter().map(|row| row.shard)).into_iter().collect(),
        handover: None,
        arrears,
    }
}

/// Chooses where a correction may start.
struct Choice<'a> {
    catalog: &'a Catalog,
    past: &'a Past,
    /// The definitions that it concerns, and their streams.
    rows: &'a [&'a Derived],
    streams: &'a BTreeSet<&'a Name>,
    arrears: &'a BTreeMap<Name, Arrears>,
}

impl Choice<'_> {
    /// The quickest first.
    fn starts(&self, needs: &[(&Reach, Time)], doubts: &BTreeMap<Name, Time>) -> Vec<CorrectionStart> {
        let Self { catalog, past, streams, .. } = *self;
        let (sure, oldest) = (past.start(catalog, needs), past.start_at(catalog, &past.oldest, streams));
        let open = |start, serves| CorrectionStart { start, serves, barred: BTreeSet::new(), has_arrears: false };
        let mut starts = Vec::new();
        if let Some(clean) = past.later.iter().rfind(|anchor| self.is_clean(anchor)) {
            starts.extend(Some(self.at(clean, Serves::Known)).filter(|quick| quick.start.index() > sure.index()));
        }
        starts.extend(self.for_the_doubted(doubts));
        // State from before the log's start is worth more than the history that was backfilled.
        if !sure.backfill.is_empty() && sure.checkpoint.is_some() {
            starts.push(open(oldest.clone(), Serves::Older));
        }
        let last_resort = Some(oldest).filter(|oldest| oldest.index() < sure.index());
        starts.extend([sure].into_iter().chain(last_resort).map(|start| open(start, Serves::All)));
        starts
    }

    /// The first checkpoint that has their state, and whose waiting late events are still in the log. One that has all
    /// other state too is preferred.
    fn for_the_doubted(&self, doubts: &BTreeMap<Name, Time>) -> Option<CorrectionStart> {
        let first = self.past.oldest.position();
        let waiting = |anchor: &Anchor| self.streams.iter().filter_map(|it| anchor.arrears.get(*it).copied()).min();
        let knows = |anchor: &&Anchor| {
            self.serves(anchor, |name| doubts.contains_key(name)) && waiting(anchor).is_none_or(|at| at >= first)
        };
        let knowing = || self.past.later.iter().filter(|_| !doubts.is_empty()).filter(knows);
        let anchor = knowing().find(|anchor| self.barred(anchor).is_empty()).or_else(|| knowing().next())?;
        Some(CorrectionStart { has_arrears: waiting(anchor).is_some(), ..self.at(anchor, Serves::Doubted) })
    }

    fn at(&self, anchor: &Anchor, serves: Serves) -> CorrectionStart {
        let start = self.past.start_at(self.catalog, anchor, self.streams);
        CorrectionStart { start, serves, barred: self.barred(anchor), has_arrears: false }
    }

    fn barred(&self, anchor: &Anchor) -> BTreeSet<Name> {
        self.rows.iter().map(|row| &row.name).filter(|name| anchor.lacking.contains(name)).cloned().collect()
    }

    /// Whether it is younger than those definitions, and can take the correction's events.
    fn serves(&self, anchor: &Anchor, is_among: impl Fn(&Name) -> bool) -> bool {
        let mut births = self.rows.iter().filter(|row| is_among(&row.name)).flat_map(|row| &row.birth);
        births.all(|birth| birth.made < anchor.position())
            && self.is_before(anchor, |stream| self.arrears.get(stream).map(|arrears| arrears.earliest))
    }

    /// Whether it serves all, and no earlier late event that it lacks is behind its watermark.
    fn is_clean(&self, anchor: &Anchor) -> bool {
        let lacked =
            |stream: &Name| self.catalog.get(stream).map(|row: &Corrected| row.earliest_since(anchor.position()));
        self.serves(anchor, |_| true) && self.is_before(anchor, lacked)
    }

    /// Whether none of its watermarks has passed the time that is given for that stream.
    fn is_before(&self, anchor: &Anchor, time_of: impl Fn(&Name) -> Option<Time>) -> bool {
        self.streams.iter().all(|it| time_of(it).is_none_or(|time| anchor.watermark(self.catalog, it) <= time))
    }
}

/// As `Correction::doubts`, for late events from `earliest` on.
fn doubts(
    catalog: &Catalog,
    past: &Past,
    definitions: &[Definition],
    all: &[Reach],
    earliest: Option<Time>,
) -> BTreeMap<Name, Time> {
    let first = past.oldest.position();
    let young = |it: &Definition| {
        catalog.get::<Derived>(&it.signature.name)?.birth.as_deref().filter(|birth| first <= birth.made)
    };
    let unknown = reaches(definitions, |definition, _| young(definition).is_none());
    let mut doubts = BTreeMap::new();
    for ((definition, reach), unknown) in definitions.iter().zip(all).zip(unknown) {
        let (knows_more, is_endless) = match young(definition) {
            Some(birth) => (birth.since < first, unknown.nominal.is_none()),
            None => (reach.streams.iter().any(|stream| past.oldest.arrears.contains_key(stream)), true),
        };
        let inherits = definition.reads.iter().any(|read| doubts.contains_key(&definitions[*read].signature.name));
        let gap = past.cut(catalog, reach).filter(|_| knows_more || inherits);
        let until = gap.and_then(|gap| gap.until.or((is_endless || inherits).then_some(Time::END)));
        doubts.extend(until.filter(|until| Some(*until) >= earliest).map(|it| (definition.signature.name.clone(), it)));
    }
    doubts
}
