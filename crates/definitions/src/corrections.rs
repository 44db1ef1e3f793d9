//! Plans the corrections that work late events off: which definitions they concern, and where in the log they start.

use std::collections::{BTreeMap, BTreeSet};

use epzilla_catalog::{
    Allowance, Arrears, Catalog, Corrected, Correction, CorrectionStart, Derived, Input, Key, LogStart, Quarantine,
    Reading, Run, Serves, Shard, Table,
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
    let is_before = |anchor: &Anchor, stream: &Name, time: Option<Time>| {
        time.is_none_or(|time| anchor.watermark(catalog, stream) <= time)
    };
    // It is younger than they are, and can take the correction's events.
    let has = |anchor: &Anchor, names: &dyn Fn(&Name) -> bool| {
        let mut births = rows.iter().filter(|row| names(&row.name)).flat_map(|row| &row.birth);
        births.all(|birth| birth.made < anchor.position())
            && streams.iter().all(|it| is_before(anchor, it, arrears.get(*it).map(|it| it.earliest)))
    };
    // Nor is an earlier late event that it lacks behind its watermark.
    let is_clean = |anchor: &&Anchor| {
        let earlier = |stream: &Name| catalog.get(stream).map(|row: &Corrected| row.earliest_since(anchor.position()));
        has(anchor, &|_| true) && streams.iter().all(|it| is_before(anchor, it, earlier(it)))
    };
    let start_at = |anchor| past.start_at(catalog, anchor, &streams);
    let (sure, oldest) = (past.start(catalog, &needs), start_at(&past.oldest));
    let place = |start: &LogStart| start.checkpoint.as_ref().map(|barrier| barrier.index);
    let barred = |anchor: &Anchor| {
        BTreeSet::from_iter(rows.iter().map(|row| &row.name).filter(|name| anchor.lacking.contains(name)).cloned())
    };
    let later = |anchor| (start_at(anchor), barred(anchor));
    let quick = past.later.iter().rfind(is_clean).map(later).filter(|(clean, _)| place(clean) > place(&sure));
    let is_led_to = |anchor: &Anchor| {
        streams.iter().filter_map(|it| anchor.arrears.get(*it)).all(|first| *first >= past.oldest.position())
    };
    let knows = |it: &&Anchor| !doubts.is_empty() && has(it, &|name| doubts.contains_key(name)) && is_led_to(it);
    let knowing = past.later.iter().filter(knows);
    let knowing = knowing.clone().find(|it| barred(it).is_empty()).or(knowing.clone().next());
    // State from before the log's start is worth more than the history that was backfilled.
    let whole = Some(oldest.clone()).filter(|_| !sure.backfill.is_empty() && place(&sure).is_some());
    let last_resort = Some(oldest).filter(|oldest| place(oldest) < place(&sure));
    let open = |start| (start, BTreeSet::new());
    let starts = [
        (quick, Serves::Known),
        (knowing.map(later), Serves::Doubted),
        (whole.map(open), Serves::Older),
        (Some(open(sure)), Serves::All),
        (last_resort.map(open), Serves::All),
    ];
    let starts = starts.into_iter().filter_map(|(start, serves)| {
        let lead_in = past.oldest.checkpoint.clone().filter(|_| serves == Serves::Doubted);
        start.map(|(start, barred)| CorrectionStart { start, serves, barred, lead_in })
    });
    Correction {
        doubts,
        number: catalog.revision().0,
        planned_at: past.position,
        starts: starts.filter(|_| !rows.is_empty()).collect(),
        horizon: streams.iter().map(|it| past.oldest.watermark(catalog, it)).min().unwrap_or(Time::START),
        watermark: past.watermark(catalog, &streams.iter().copied().cloned().collect()),
        allowance: catalog.get::<Allowance>(Key::Only).cloned(),
        premises: premises(catalog, &arrears),
        groups: BTreeSet::from_iter(rows.iter().map(|row| row.shard)).into_iter().collect(),
        handover: None,
        arrears,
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
