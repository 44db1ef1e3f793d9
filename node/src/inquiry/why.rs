//! `epzilla why` on the retained log.

use std::cell::RefCell;

use epzilla_alerts::{Row, json};
use epzilla_catalog::Derived;
use epzilla_engine::trace::question::{Inquiry, Keys, Log, Mistake, Passage};
use epzilla_engine::trace::{Subject, events};
use epzilla_engine::{Limits, Watch};
use epzilla_model::{Chunk, Explanation, Origin, Position};
use epzilla_protocol::inquiry::{Conclusion, Given, Version, Why};
use epzilla_sql::{Definition, Program};

use super::Desk;
use super::query::present_tables;
use crate::compute::{Archive, Error, Scene, Script};

/// An alert that no longer holds is looked for as things stood before each of the last so many corrections, and before
/// the first.
const MOST_CORRECTIONS: usize = 8;

const IN_THEIR_PLACE: &str = "late events are in their place here, so an alert from before they came may since be withdrawn, \
     have other values, or be one that SUPPRESS would now drop; `tail` and `tail --rejects` have what was given";
const LEFT_OUT: &str = "late events that came after this alert are left out here, because with them the trigger does not \
     give it, or gives other values; `tail --rejects` says whether it has been withdrawn";
const GIVEN_AGAIN: &str = "this row had been withdrawn and holds again, so it is shown here under its first id";

/// How an alert is recognised among those that the retained events give, from the surest way to the loosest.
#[derive(Clone, Copy, PartialEq)]
enum Likeness {
    IdAndRow,
    TimeAndRow,
    Id,
}

pub fn compute(desk: &Desk, versions: Vec<Version>, question: &Why) -> Result<Conclusion, Error> {
    let has_late = versions.iter().any(|version| !version.rules.start.late.is_empty());
    let surer: &[Likeness] = match question.given.as_ref().filter(|_| has_late) {
        Some(Given { is_late: true, .. }) => &[Likeness::IdAndRow, Likeness::TimeAndRow],
        Some(_) => &[Likeness::IdAndRow],
        None => &[],
    };
    for likeness in surer {
        if let Ok(conclusion) = search(desk, versions.clone(), question, *likeness)? {
            return Ok(conclusion);
        }
    }
    search(desk, versions, question, Likeness::Id)?.map_err(|excuse| {
        let (trigger, prefix) = (&question.trigger, question.id.as_deref().unwrap_or_default());
        let message = format!("the retained events give no alert of {trigger} whose id starts with {prefix}");
        Error::new([message].into_iter().chain(excuse).collect::<Vec<_>>().join("; "))
    })
}

/// If it finds no such alert, the inner error may say why.
fn search(
    desk: &Desk,
    versions: Vec<Version>,
    question: &Why,
    likeness: Likeness,
) -> Result<Result<Conclusion, Option<String>>, Error> {
    let (mut excuse, mut earlier) = (None, Vec::new());
    for (nth, Version { rules, remarks, shortfall }) in versions.into_iter().enumerate() {
        let mut script =
            Script { is_faithful: true, ..Script::new(rules.catalog, rules.triggers, rules.start, desk.end) };
        let program = script.program()?;
        script.stand_ins = present_tables(desk, &script, &program, None, &[])?;
        let has_late = !script.start.late.is_empty() && trigger_of(&program).keeps_state;
        let mut notes = Vec::from_iter(remarks.iter().chain(&shortfall).cloned());
        if likeness == Likeness::TimeAndRow {
            notes.push(GIVEN_AGAIN.into());
        }
        let log = Retained::new(desk, script.clone(), &program);
        if let Some(answer) = log.answer(question, likeness)? {
            return Ok(Ok(conclusion(answer, (has_late && likeness == Likeness::Id).then_some(IN_THEIR_PLACE), notes)));
        }
        excuse = excuse.or(shortfall).or(remarks.into_iter().next_back().filter(|_| nth == 0));
        let corrected = log.corrected.into_inner();
        if has_late {
            earlier.push((script, program, corrected, notes));
        }
    }
    for (mut script, program, corrected, notes) in earlier {
        let first = corrected.first().filter(|_| corrected.len() > MOST_CORRECTIONS);
        for &before in corrected.iter().rev().take(MOST_CORRECTIONS).chain(first) {
            script.start.late.values_mut().for_each(|end| *end = before.min(*end));
            if let Some(answer) = Retained::new(desk, script.clone(), &program).answer(question, likeness)? {
                return Ok(Ok(conclusion(answer, Some(LEFT_OUT), notes)));
            }
        }
        excuse = excuse.or(Some("if late events have withdrawn it, `tail --rejects` has its row".into()));
    }
    Ok(Err(excuse))
}

fn trigger_of(program: &Program) -> &Definition {
    program.definitions.last().expect("a trigger comes after all that it reads")
}

fn conclusion(mut explanation: Explanation, on_late_events: Option<&str>, notes: Vec<String>) -> Conclusion {
    let notes = on_late_events.map(String::from).into_iter().chain(notes);
    explanation.lines.extend(notes.map(|note| format!("note: {note}")));
    Conclusion { explanation, ..Conclusion::default() }
}

impl From<Mistake> for Error {
    fn from(Mistake { message, help }: Mistake) -> Self {
        Self::new([message].into_iter().chain(help).collect::<Vec<_>>().join("; "))
    }
}

struct Retained<'a> {
    desk: &'a Desk,
    script: Script,
    program: &'a Program,
    /// The files that events have come from. Each pass meets them in the same order.
    sources: RefCell<Vec<String>>,
    /// After a pass: as `Retelling::corrected`.
    corrected: RefCell<Vec<Position>>,
}

impl Log for Retained<'_> {
    type Error = Error;

    fn read(&self, visit: &mut dyn FnMut(Passage)) -> Result<(), Error> {
        let (script, mut reader) = (&self.script, self.desk.reader(&self.script));
        let origin = script.start.checkpoint.as_ref().map(|barrier| reader.origin(script, barrier)).transpose()?;
        let (mut retelling, tables) = script.open(origin.as_ref())?;
        retelling.sources = Some(Vec::new());
        tables.into_iter().for_each(|(name, rows)| visit(Passage::Table(&name, Some(rows))));
        while self.desk.may_go_on() {
            match retelling.next_scene()? {
                Ok(Scene::Chunk(chunk) | Scene::New(chunk)) => visit(Passage::Chunk {
                    chunk: &chunk,
                    text: &|position| self.text(&chunk, position),
                    unreadable: Vec::new(),
                    excuse: retelling.excuse(&trigger_of(self.program).signature),
                }),
                Ok(Scene::Cleared(table)) => visit(Passage::Table(&table, None)),
                Ok(Scene::Born(name, states)) => {
                    let row = script.catalog.get::<Derived>(&name).expect("only its definitions are born");
                    let plans = row.operators.iter().zip(row.states()).filter(|(_, state)| states.contains(state));
                    visit(Passage::Born(plans.map(|(plan, _)| *plan).collect()));
                }
                Ok(Scene::Restarted(_)) => {}
                Err(need) => {
                    if !retelling.supply(need, &mut reader)? {
                        self.sources.replace(retelling.sources.unwrap_or_default());
                        self.corrected.replace(retelling.corrected);
                        return Ok(());
                    }
                }
            }
        }
        Err(Error::cancelled())
    }

    fn place(&self, Origin { input, line }: Origin) -> String {
        format!("{}:{line}", self.sources.borrow().get(input as usize).map_or("", String::as_str))
    }

    fn limits(&self) -> Limits {
        Limits { state_rows: usize::MAX, ..Limits::default() }
    }

    fn watch(&self) -> Option<Watch> {
        Some(self.desk.watch(0))
    }
}

impl<'a> Retained<'a> {
    fn new(desk: &'a Desk, script: Script, program: &'a Program) -> Self {
        Self { desk, script, program, sources: RefCell::default(), corrected: RefCell::default() }
    }

    /// `None` if it gives no alert with that id.
    fn answer(&self, question: &Why, likeness: Likeness) -> Result<Option<Explanation>, Error> {
        let subject = Subject::new(self.program, trigger_of(self.program));
        let inquiry = Inquiry { subject: &subject, log: self };
        let answer = match &question.id {
            Some(prefix) if likeness == Likeness::Id => inquiry.behind_alert(prefix)?.ok(),
            Some(prefix) => inquiry.behind_first(&|alert| {
                let is_near = match likeness {
                    Likeness::TimeAndRow => alert.time == question.at,
                    _ => alert.id().hex().starts_with(prefix.as_bytes()),
                };
                is_near && question.given.as_ref().is_some_and(|given| given.row == Row::of(&alert.row))
            })?,
            None => {
                Some(inquiry.about_events(&Keys::resolve(&subject, &question.keys)?, question.at, question.within)?)
            }
        };
        let sql = self.script.catalog.get::<Derived>(&question.trigger).map(|row| row.text.clone());
        Ok(answer.map(|answer| Explanation { sql, ..answer }))
    }

    /// The log has an event's values and not its text, so it is shown as a JSON object.
    fn text(&self, chunk: &Chunk, position: Position) -> String {
        let mut text = Vec::new();
        if let Some(event) = events(chunk, self.program).find(|event| event.position == position)
            && let Some(schema) = self.program.schema(event.stream)
        {
            let fields = schema.columns.iter().map(|column| &column.name).zip(event.batch.row(event.row));
            json::object(fields, &mut text, |value, out| json::value(&value, out));
        }
        String::from_utf8_lossy(&text).into()
    }
}
