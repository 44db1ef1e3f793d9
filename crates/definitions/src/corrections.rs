//! Plans the corrections that work late events off: which definitions they concern, and where in the log they start.

use std::collections::{BTreeMap, BTreeSet};

use epzilla_catalog::{
    Allowance, Arrears, Catalog, Corrected, Correction, CorrectionStart, Derived, Input, Key, LogStart, Quarantine,
    Reading, Run, Shard, Table,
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

    // No late event that its state lacks is behind its watermark.
    let is_clean = |anchor: &&Anchor| {
        let fits = |stream: &&Name| {
            let earlier = catalog.get(*stream).map(|row: &Corrected| row.earliest_since(anchor.position()));
            let mut times = earlier.into_iter().chain(arrears.get(stream).map(|it| it.earliest));
            times.all(|time| anchor.watermark(catalog, stream) <= time)
        };
        streams.iter().all(fits) && rows.iter().flat_map(|row| &row.birth).all(|birth| birth.made < anchor.position())
    };
    let (sure, oldest) = (past.start(catalog, &needs), past.start_at(catalog, &past.oldest, &streams));
    let place = |start: &LogStart| start.checkpoint.as_ref().map(|barrier| barrier.index);
    let clean = past.later.iter().rfind(is_clean).map(|anchor| past.start_at(catalog, anchor, &streams));
    let quick = clean.filter(|clean| place(clean) > place(&sure));
    // State from before the log's start is worth more than the history that was backfilled.
    let whole = Some(oldest.clone()).filter(|_| !sure.backfill.is_empty() && place(&sure).is_some());
    let last_resort = Some(oldest).filter(|oldest| place(oldest) < place(&sure));
    let seeded = quick.into_iter().chain(whole).map(|start| CorrectionStart { start, needs_state: true });
    let others = [sure].into_iter().chain(last_resort).map(|start| CorrectionStart { start, needs_state: false });
    let doubt = |(reach, definition): (&Reach, &Definition)| {
        let (name, first) = (&definition.signature.name, past.oldest.position());
        let birth = catalog.get::<Derived>(name)?.birth.as_deref()?;
        let until = past.gap(catalog, reach)?.until.filter(|until| Some(*until) >= earliest)?;
        (birth.since < first && first <= birth.made).then(|| (name.clone(), until))
    };
    Correction {
        doubts: all.iter().zip(&definitions).filter_map(doubt).collect(),
        number: catalog.revision().0,
        planned_at: past.position,
        starts: seeded.chain(others).filter(|_| !rows.is_empty()).collect(),
        horizon: streams.iter().map(|it| past.oldest.watermark(catalog, it)).min().unwrap_or(Time::START),
        watermark: past.watermark(catalog, &streams.iter().copied().cloned().collect()),
        allowance: catalog.get::<Allowance>(Key::Only).cloned(),
        premises: premises(catalog, &arrears),
        groups: BTreeSet::from_iter(rows.iter().map(|row| row.shard)).into_iter().collect(),
        handover: None,
        arrears,
    }
}
