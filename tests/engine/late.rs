//! Random events come late by random amounts. Once they are worked off, the alerts that stand are the rows over all events.
//!
//! A trigger's own `SUPPRESS` keeps the alerts that it has given, so there the rule is weaker: they are rows of its query, no
//! two of a key are within its length, and every other row is within that length of one.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use epzilla_alerts::{Body, Content, Row};
use epzilla_model::{Alert, DAY, Digest, Time};
use epzilla_node::compute::Scope;
use epzilla_node::testing::Log;
use epzilla_protocol::output::Record;
use fastrand::Rng;

use crate::generate::Queries;
use crate::harness::{batch, compile, run};
use crate::model::{Case, Definition, STREAMS, Step, TABLE};
use crate::naive::{History, evaluate};
use crate::search::{Verdict, for_all, same};

const SEEDS: u64 = 150;
/// The generator has no row patterns.
const PATTERNS: &str = "
    CREATE TRIGGER rising AS SELECT * FROM s0 MATCH_RECOGNIZE (PARTITION BY k ORDER BY ts MEASURES count(*) AS c
      PATTERN (x y+ z) DEFINE y AS v > PREV(v), z AS v <= PREV(v));
    CREATE TRIGGER soon AS SELECT * FROM s0 MATCH_RECOGNIZE (PARTITION BY n ORDER BY ts MEASURES count(*) AS c
      AFTER MATCH SKIP TO NEXT ROW PATTERN (x y*) WITHIN INTERVAL '4' SECOND DEFINE x AS v > 3, y AS d > 1);";

#[test]
fn the_alerts_that_stand_are_the_rows_over_all_events() {
    for_all(SEEDS, Queries::Any, |case, rng| {
        let case = delayed(case, rng);
        let records = play(&case, &(case.sql() + PATTERNS), rng).replay(Scope::All);
        let standing = standing(&records)?;
        let of = |name: &str| Vec::from_iter(standing.get(name).into_iter().flatten().copied());
        let due = |all: &[Alert], name| {
            let mut own = Vec::from_iter(all.iter().filter(|it| it.trigger.name.is(name)).map(lineage));
            own.sort();
            own
        };
        let ideal = punctual(&case);
        let all = run(&compile(&(ideal.sql() + PATTERNS)), &ideal.steps).alerts;
        for name in ["rising", "soon"] {
            same(name, &due(&all, name), &of(name))?;
        }
        for trigger in case.triggers() {
            let Ok(naive) = evaluate(trigger, &History::new(&ideal)) else { continue };
            let is_read = case.definitions.iter().any(|reader| reader.query.reads(trigger));
            if trigger.suppress.is_some() && !is_read {
                check_suppression(&ideal, trigger, &of(&trigger.name), &records)?;
            } else {
                same(&trigger.name, &due(&all, &trigger.name), &of(&trigger.name))?;
                same("the number of rows", &[naive.rows.len()], &[of(&trigger.name).len()])?;
            }
        }
        Ok(())
    });
}

pub fn lineage(alert: &Alert) -> Digest {
    alert.rank.lineage
}

/// The table has its rows before the first event, since a late event sees it as it was at its time.
pub fn delayed(case: &Case, rng: &mut Rng) -> Case {
    let place = |(at, step): (usize, &Step)| match step {
        Step::Upsert(_) => (0, step.clone()),
        Step::Event { .. } if rng.u8(..6) == 0 => (1 + at + rng.usize(..case.steps.len()), step.clone()),
        _ => (1 + at, step.clone()),
    };
    let mut steps = Vec::from_iter(case.steps.iter().enumerate().map(place));
    steps.sort_by_key(|(at, _)| *at);
    Case { steps: steps.into_iter().map(|(_, step)| step).collect(), ..case.clone() }
}

/// The same events in the same order, of which none is late.
pub fn punctual(case: &Case) -> Case {
    let steps = case.steps.iter().filter(|step| !matches!(step, Step::Tick { .. })).cloned().collect();
    Case { delays: [DAY; STREAMS.len()], steps, ..case.clone() }.advanced_to(Time::END)
}

pub fn play(case: &Case, sql: &str, rng: &mut Rng) -> Log {
    let (program, mut log) = (compile(&case.sql()), Log::new(1));
    let schema = |name: &str| program.schema(&name.into()).expect("every program declares the same inputs");
    log.apply(sql).takes_late = true;
    let is_one_batch = |a: &Step, b: &Step| matches!((a, b), (Step::Event { stream: a, .. }, Step::Event { stream: b, cells }) if a == b && !cells[2].is_null());
    for steps in case.advanced_to(Time::END).steps.chunk_by(is_one_batch) {
        let events =
            steps.iter().filter_map(|it| if let Step::Event { cells, .. } = it { Some(&**cells) } else { None });
        match &steps[0] {
            Step::Event { stream, .. } => {
                log.send_batch(STREAMS[*stream], &batch(schema(STREAMS[*stream]), events.enumerate()))
            }
            Step::Tick { stream, watermark } => log.tick_to(STREAMS[*stream], *watermark),
            Step::Upsert(rows) => {
                log.fill_batch(TABLE, false, &batch(schema(TABLE), rows.iter().map(|it| &**it).enumerate()))
            }
        };
        match rng.u8(..8) {
            0 | 1 => _ = log.correct(),
            2 => _ = log.barrier(),
            _ => {}
        }
    }
    log.correct();
    log
}

/// The lineages of each trigger's alerts that were not withdrawn. No id may come twice.
pub fn standing(records: &[Record]) -> Result<BTreeMap<String, BTreeSet<Digest>>, String> {
    let (mut seen, mut ids, mut all) = (BTreeSet::new(), BTreeSet::new(), BTreeMap::<_, BTreeSet<_>>::new());
    for Record { rank, item, .. } in records {
        let own = all.entry(item.name.to_string()).or_default();
        let is_sound = match &item.body {
            Body::Alert(alert) => seen.insert(alert.id) && ids.insert(alert.id) && own.insert(rank.lineage),
            Body::Reject(it) if let Content::Alert { id, .. } = &it.record => {
                ids.remove(id) && own.remove(&rank.lineage)
            }
            _ => true,
        };
        is_sound.then_some(()).ok_or_else(|| format!("this is repeated, or withdraws nothing: {:?}", item.json()))?;
    }
    Ok(all)
}

fn check_suppression(ideal: &Case, trigger: &Definition, standing: &[Digest], records: &[Record]) -> Verdict {
    let (mut case, suppress) = (ideal.only(trigger), trigger.suppress.as_ref().expect("it has one"));
    let (name, query, state_ttl) = (trigger.name.clone(), trigger.query.clone(), trigger.state_ttl);
    case.definitions.retain(|other| other.name != name);
    case.definitions.push(Rc::new(Definition { name, is_trigger: true, state_ttl, query, suppress: None }));
    let mut rows = run(&compile(&case.sql()), &case.steps).alerts;
    rows.retain(|row| row.trigger.name.is(&trigger.name));
    let given = Vec::from_iter(rows.iter().filter(|row| standing.contains(&lineage(row))));
    same("the alerts that are rows", &[standing.len()], &[given.len()])?;
    // A late event may have moved the others to another key.
    let is_unchanged = |row: &&Alert| {
        let own = records.iter().filter(|it| it.rank.lineage == lineage(row) && it.item.name.is(&trigger.name));
        own.filter_map(|it| it.item.as_alert()).any(|it| it.row == Row::of(&row.row))
    };
    let unchanged = Vec::from_iter(given.iter().copied().filter(is_unchanged));
    for row in &rows {
        let is_near = |other: &&&Alert| {
            suppress.by.iter().all(|by| row.row[*by as usize] == other.row[*by as usize])
                && row.time.zip(other.time).is_some_and(|(a, b)| (a.0 - b.0).abs() < suppress.quiet)
        };
        let (near, as_given) = (given.iter().filter(is_near).count(), unchanged.iter().filter(is_near).count());
        if near == 0 || as_given > 1 && unchanged.iter().any(|it| lineage(it) == lineage(row)) {
            return Err(format!("{} has {near} alerts near its row at {:?}", trigger.name, row.time));
        }
    }
    Ok(())
}
