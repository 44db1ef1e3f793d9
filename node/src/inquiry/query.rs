//! A query, or a back-test: the rows that some triggers give over the retained log.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use epzilla_catalog::{Input, LogStart, Row, Write};
use epzilla_definitions::{bare_schema, table_change};
use epzilla_engine::{Output, TableRows};
use epzilla_model::{Batch, Chunk, Digest, Entry, Name, Origin, Position, Time};
use epzilla_protocol::inquiry::{Conclusion, FoundRow, QueryTask, RowChange, Rules};
use epzilla_protocol::log::TableStatement;
use epzilla_sql::plan::{Logic, Partitions, Plan, Step};
use epzilla_sql::{Definition, Program};

use super::{Desk, weight};
use crate::compute::{Error, Rehearsal, Script};

const MOST_MESSAGES: usize = 5;
const SCANNED_AT_ONCE: usize = 4_096;
/// What a row of the live version takes in the maps that find it.
const LISTED_BYTES: usize = 160;

pub fn compute(desk: &Desk, task: &QueryTask) -> Result<Conclusion, Error> {
    if task.newest_first {
        return newest_rows(desk, task);
    }
    let (mut given, mut conclusion) = (Given::default(), Conclusion::default());
    if let Some(live) = &task.live {
        let add = |row: FoundRow| {
            given
                .add(&live.triggers[row.trigger], FoundRow { trigger: task.tried.triggers.len() + row.trigger, ..row });
            (given.rows.len() as u64 <= task.limit, given.bytes)
        };
        rehearse(desk, task, live, &[], &mut Conclusion::default(), add)?;
        if given.rows.len() as u64 > task.limit {
            return Err(Error::new(format!(
                "the live version has over {} alerts to compare; ask about a shorter time",
                task.limit
            )));
        }
    }
    let (mut count, bytes) = (0, given.bytes);
    let mut give = |row: FoundRow| {
        count += 1;
        if count <= task.limit {
            desk.give(row);
        }
        count <= task.limit
    };
    let compare = |row: FoundRow| {
        let is_kept = task.live.as_ref().map(|_| given.take(&task.tried.triggers[row.trigger], &row));
        (
            give(FoundRow {
                change: is_kept.map(|is_kept| if is_kept { RowChange::Kept } else { RowChange::Gained }),
                ..row
            }),
            bytes,
        )
    };
    rehearse(desk, task, &task.tried, &task.table_changes, &mut conclusion, compare)?;
    _ = given.rows.into_iter().flatten().all(|row| give(FoundRow { change: Some(RowChange::Lost), ..row }));
    Ok(Conclusion { is_cut: count > task.limit, ..conclusion })
}

fn newest_rows(desk: &Desk, task: &QueryTask) -> Result<Conclusion, Error> {
    let (mut rows, mut bytes, mut is_cut, mut conclusion) = (VecDeque::new(), 0, false, Conclusion::default());
    let keep = |row: FoundRow| {
        bytes += weight(&row);
        rows.push_front(row);
        if rows.len() as u64 > task.limit
            && let Some(oldest) = rows.pop_back()
        {
            (bytes, is_cut) = (bytes - weight(&oldest), true);
        }
        (true, bytes as u64)
    };
    rehearse(desk, task, &task.tried, &task.table_changes, &mut conclusion, keep)?;
    rows.into_iter().for_each(|row| desk.give(row));
    Ok(Conclusion { is_cut, ..conclusion })
}

/// The live version's rows. One is the same as another if it stems from the same events, or has the same time and values.
#[derive(Default)]
struct Given {
    rows: Vec<Option<FoundRow>>,
    places: BTreeMap<Digest, Vec<usize>>,
    bytes: u64,
}

impl Given {
    fn marks(trigger: &Name, row: &FoundRow) -> [Digest; 2] {
        [Digest::of(&(trigger.folded(), row.lineage)), Digest::of(&(trigger.folded(), row.time, &row.values))]
    }

    fn add(&mut self, trigger: &Name, row: FoundRow) {
        Self::marks(trigger, &row)
            .into_iter()
            .for_each(|mark| self.places.entry(mark).or_default().push(self.rows.len()));
        self.bytes += (weight(&row) + LISTED_BYTES) as u64;
        self.rows.push(Some(row));
    }

    /// Returns whether it had the row.
    fn take(&mut self, trigger: &Name, row: &FoundRow) -> bool {
        Self::marks(trigger, row).iter().any(|mark| {
            let places = self.places.get_mut(mark);
            places.is_some_and(|places| {
                std::iter::from_fn(|| places.pop()).any(|place| self.rows[place].take().is_some())
            })
        })
    }
}

/// `take` says whether to go on, and how many bytes it holds.
fn rehearse(
    desk: &Desk,
    task: &QueryTask,
    rules: &Rules,
    changes: &[TableStatement],
    conclusion: &mut Conclusion,
    mut take: impl FnMut(FoundRow) -> (bool, u64),
) -> Result<(), Error> {
    let mut script = Script::new(rules.catalog.clone(), rules.triggers.clone(), rules.start.clone(), desk.end);
    let program = script.program()?;
    script.stand_ins = present_tables(desk, &script, &program, task.scanned.as_ref(), changes)?;
    // A back-test has the tables as the live version had them, unless its rules change one.
    let is_frozen = |name: &&Name| task.live.is_none() || changes.iter().any(|change| change.table == **name);
    script.frozen = script.stand_ins.keys().filter(is_frozen).cloned().collect();
    let scanned = task.scanned.as_ref().and_then(|table| Some((table, script.stand_ins.remove(&table.name)?)));
    if scanned.is_some() {
        (script.start, script.end) = Default::default();
    }

    let place = |definition: &Definition| {
        let place = rules.triggers.iter().position(|name| *name == definition.signature.name)?;
        Some((definition.signature.name.clone(), (place, ends_windows(&program, &definition.plan))))
    };
    let triggers = BTreeMap::from_iter(program.definitions.iter().filter_map(place));
    let held = Arc::new(AtomicU64::new(0));
    let (watch, besides) = (desk.watch(0), held.clone());
    let watch = Arc::new(move |bytes| watch(bytes + besides.load(Relaxed)));
    let mut is_wanted = true;
    let mut consider = |Output { alerts, failures }: Output| {
        conclusion.rejects += failures.len() as u64;
        let room = MOST_MESSAGES - conclusion.reject_messages.len();
        conclusion
            .reject_messages
            .extend(failures.iter().take(room).map(|it| format!("{}: {}", it.definition.name, it.message)));
        for alert in alerts {
            let (trigger, ends_windows) = triggers[&alert.trigger.name];
            // A window that ends at `since` has only earlier events.
            let is_within = |time: Time| {
                task.since.is_none_or(|since| time >= since) && task.until.is_none_or(|until| time < until)
            };
            if is_wanted && alert.time.is_none_or(|time| is_within(time.plus(-i64::from(ends_windows)))) {
                let bytes;
                (is_wanted, bytes) = take(FoundRow {
                    trigger,
                    time: alert.time,
                    lineage: alert.rank.lineage,
                    values: alert.row.to_vec(),
                    change: None,
                });
                held.store(bytes, Relaxed);
            }
        }
        is_wanted
    };
    let mut reader = desk.reader(&script);
    let mut rehearsal = Rehearsal::perform(script, &mut reader, Some(watch), &mut consider)?;
    let scan = scanned.iter().flat_map(|(table, rows)| as_events(table, rows));
    let streams = program.schemas.iter().filter(|schema| task.closes && !schema.is_table());
    let ends = streams.map(|it| Chunk {
        first: desk.end,
        entries: vec![Entry::Tick { stream: it.name.clone() }],
        watermarks: vec![Time::END],
    });
    for chunk in scan.chain(ends) {
        if !consider(Output::default()) {
            break;
        }
        rehearsal.finish_with(chunk, &mut consider)?;
    }
    Ok(())
}

/// Whether its rows' time is the end of a window.
fn ends_windows(program: &Program, plan: &Plan) -> bool {
    match &plan.step {
        Step::Read(read) => {
            program.definitions.iter().any(|it| it.signature.name == read.name && ends_windows(program, &it.plan))
        }
        Step::Stateful(operator) if matches!(operator.logic, Logic::Grouping(_)) => true,
        Step::Stateful(operator) if matches!(&operator.logic, Logic::Framed(it) if it.partitions == Partitions::Closed) => {
            true
        }
        _ => plan.inputs.first().is_some_and(|input| ends_windows(program, input)),
    }
}

/// Those that the program reads, as they are at the end of the log and after `changes`.
pub fn present_tables(
    desk: &Desk,
    script: &Script,
    program: &Program,
    scanned: Option<&Input>,
    changes: &[TableStatement],
) -> Result<BTreeMap<Name, TableRows>, Error> {
    let read = program.schemas.iter().filter(|schema| schema.is_table()).map(|schema| &schema.name);
    let tables = BTreeSet::from_iter(read.chain(scanned.map(|table| &table.name)).cloned());
    if tables.is_empty() {
        return Ok(BTreeMap::new());
    }
    let mut catalog = script.catalog.clone();
    catalog.write(&Vec::from_iter(scanned.map(|table| Write::Put(table.clone().into_record()))));
    let start = LogStart { checkpoint: desk.checkpoint.clone(), ..LogStart::default() };
    let script = Script {
        tables: tables.iter().cloned().collect(),
        ..Script::new(catalog.clone(), Vec::new(), start, desk.end)
    };
    let mut reader = desk.reader(&script);
    let mut rehearsal = Rehearsal::perform(script, &mut reader, Some(desk.watch(0)), |_| true)?;
    for statement in changes.iter().filter(|statement| tables.contains(&statement.table)) {
        let Some(table) = catalog.get(&statement.table) else { continue };
        let entry = Entry::Table {
            table: statement.table.clone(),
            change: table_change(table, statement).map_err(Error::new)?,
        };
        rehearsal
            .finish_with(Chunk { first: desk.end, entries: vec![entry], watermarks: vec![Time::START] }, |_| true)?;
    }
    Ok(tables.into_iter().filter_map(|name| Some((name.clone(), rehearsal.table(&name)?))).collect())
}

fn as_events<'a>(table: &'a Input, rows: &'a TableRows) -> impl Iterator<Item = Chunk> + 'a {
    let (schema, mut rows, mut done) = (bare_schema(table), rows.iter(), 0);
    std::iter::from_fn(move || {
        let mut batch = Batch::new(&schema, SCANNED_AT_ONCE);
        rows.by_ref().take(SCANNED_AT_ONCE).for_each(|values| batch.push(Origin::default(), values.iter().cloned()));
        let (count, ordinal) = (Some(batch.len()).filter(|count| *count > 0)?, done);
        done += count as u64;
        let entries = vec![Entry::Events {
            stream: table.name.clone(),
            batch: batch.into(),
            rows: 0..count,
            ordinal,
            is_ahead: false,
        }];
        Some(Chunk { first: Position(ordinal), entries, watermarks: vec![Time::START; count] })
    })
}
