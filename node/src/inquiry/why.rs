//! `epzilla why` on the retained log.

use std::cell::RefCell;

use epzilla_alerts::json;
use epzilla_catalog::Derived;
use epzilla_engine::trace::question::{Inquiry, Keys, Log, Mistake, Passage};
use epzilla_engine::trace::{Subject, events};
use epzilla_engine::{Limits, Watch};
use epzilla_model::{Chunk, Origin, Position, Signature};
use epzilla_protocol::inquiry::{Conclusion, Version, Why};
use epzilla_sql::Program;

use super::Desk;
use super::query::present_tables;
use crate::compute::{Archive, Error, Scene, Script};

pub fn compute(desk: &Desk, versions: Vec<Version>, question: &Why) -> Result<Conclusion, Error> {
    let mut excuse = None;
    for (nth, Version { rules, remarks, shortfall }) in versions.into_iter().enumerate() {
        let mut script =
            Script { is_faithful: true, ..Script::new(rules.catalog, rules.triggers, rules.start, desk.end) };
        let program = script.program()?;
        script.stand_ins = present_tables(desk, &script, &program, None, &[])?;
        let trigger = program.definitions.last().expect("a trigger comes after all that it reads");
        let (subject, log) = (
            Subject::new(&program, trigger),
            Retained { desk, script, program: &program, trigger: &trigger.signature, sources: RefCell::default() },
        );
        let inquiry = Inquiry { subject: &subject, log: &log };
        let lines = match &question.id {
            Some(prefix) => inquiry.behind_alert(prefix)?.ok(),
            None => {
                Some(inquiry.about_events(&Keys::resolve(&subject, &question.keys)?, question.at, question.within)?)
            }
        };
        if let Some(lines) = lines {
            let remarks = remarks.into_iter().chain(shortfall).map(|remark| format!("note: {remark}"));
            return Ok(Conclusion { lines: lines.into_iter().chain(remarks).collect(), ..Conclusion::default() });
        }
        excuse = excuse.or(shortfall).or(remarks.into_iter().next_back().filter(|_| nth == 0));
    }
    let (trigger, prefix) = (&question.trigger, question.id.as_deref().unwrap_or_default());
    let message = format!("the retained events give no alert of {trigger} whose id starts with {prefix}");
    Err(Error::new([message].into_iter().chain(excuse).collect::<Vec<_>>().join("; ")))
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
    trigger: &'a Signature,
    /// The files that events have come from. Each pass meets them in the same order.
    sources: RefCell<Vec<String>>,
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
                    excuse: retelling.excuse(self.trigger),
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

impl Retained<'_> {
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
