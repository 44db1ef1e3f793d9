//! Has the state of live definitions built anew, once history has been sent to their streams.
//!
//! Each takes its own place, as in an apply, but keeps its version and so its alerts' ids.

use std::collections::BTreeSet;

use epzilla_catalog::{Backfilled, Catalog, Derived, Edition, Key, Quarantine, Run, RunCause};
use epzilla_model::Name;
use epzilla_sql::plan::{Reach, reaches};

use crate::births::{self, Newborn, Nursery};
use crate::past::Past;
use crate::{Plan, load};

/// The batches of history that no definition's state has yet.
pub fn unbuilt(catalog: &Catalog) -> impl Iterator<Item = &Backfilled> {
    catalog.starting_at(Key::Number(catalog.get::<Edition>(Key::Only).map_or(0, |edition| edition.backfilled.0)))
}

/// It has no writes if there is nothing to do. Its warnings name the definitions that must do without.
pub fn rebuild(catalog: &Catalog, past: &Past) -> Plan {
    let mut transaction = catalog.begin();
    let last = transaction.get::<Edition>(Key::Only).cloned().unwrap_or_default();
    let Some(through) = unbuilt(catalog).last().map(|row| row.first.plus(1)) else { return Plan::default() };
    let is_running = |row: &&Derived| Derived::present(catalog, &row.name, row.created).is_some();
    let names =
        Vec::from_iter(catalog.all().filter(is_running).filter(|row| row.keeps_state).map(|row| row.name.clone()));
    _ = transaction.all::<Quarantine>();
    let definitions = load(catalog, &names).program.definitions;
    let (all_reaches, mut spared, mut warnings) =
        (reaches(&definitions, |_, _| false), BTreeSet::<&Name>::new(), Vec::new());
    let unsettled = unbuilt(catalog).map(|row| &row.stream).collect();
    let mut nursery = Nursery { catalog, past, edition: last.number + 1, new: Default::default(), unsettled };
    let is_concerned = |row: &Derived, reach: &Reach| {
        let mut batches = past.backfill(catalog, reach, past.watermark(catalog, &reach.streams));
        !row.operators.is_empty() && batches.any(|batch| batch.first >= last.backfilled)
    };
    // A successor would start at the log's end, without the alerts that the run has yet to give.
    let runs = Run::live(catalog).filter(|run| run.cause != RunCause::History);
    spared.extend(runs.flat_map(|run| run.present(catalog)).map(|row| &row.name));
    for (definition, reach) in definitions.iter().zip(&all_reaches) {
        let name = &definition.signature.name;
        if spared.contains(name) && catalog.get(name).is_some_and(|row| is_concerned(row, reach)) {
            warnings.push(format!(
                "`{name}` does without the history, because it is behind; drop it and create it again to have it"
            ));
        }
    }
    let mut births = loop {
        // What a spared one reads stays as it is too, since its operators must go on with the same inputs.
        for definition in definitions.iter().rev() {
            let row = catalog.get::<Derived>(&definition.signature.name).expect("a plan is loaded from its row");
            if spared.contains(&row.name)
                || !row.operators.is_empty() && row.birth.as_ref().is_some_and(|it| it.is_cold)
            {
                spared.extend(row.reads.iter().chain([&row.name]));
            }
        }
        nursery.new.clear();
        for (definition, reach) in definitions.iter().zip(&all_reaches) {
            let row = catalog.get::<Derived>(&definition.signature.name).expect("a plan is loaded from its row");
            if !spared.contains(&row.name) && is_concerned(row, reach)
                || row.reads.iter().any(|read| nursery.new.contains_key(read))
            {
                nursery.new.insert(&row.name, Newborn { predecessor: Some(row), is_cold: false });
            }
        }
        let births = nursery.births(&definitions);
        if births.losers.is_empty() {
            break births;
        }
        for (name, gap) in &births.losers {
            spared.extend(catalog.get::<Derived>(name).map(|row| &row.name));
            warnings.push(format!(
                "`{name}` does without the history, because it has state from before {} that could not be built again; \
                 drop it and create it again if that may go",
                gap.since
            ));
        }
    };
    for row in definitions.iter().filter_map(|it| nursery.new.get(&it.signature.name)?.predecessor) {
        let birth = births.by_name.remove(&row.name).map(Box::new);
        transaction.put(Derived { created: nursery.edition, birth, ..row.clone() });
    }
    births::write(births.warm_up, &mut transaction);
    let is_gone = |row: &&Backfilled| row.first < past.oldest.position().min(through);
    catalog.all().take_while(is_gone).for_each(|row| transaction.delete::<Backfilled>(Key::Number(row.first.0)));
    transaction.put(Edition { number: nursery.edition, backfilled: through, ..last });
    let mut plan = Plan { commit: transaction.finish(), ..Plan::default() };
    plan.report.warnings = warnings;
    plan
}
