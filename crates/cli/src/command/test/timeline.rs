//! Turns the steps of a test into a log, and into checks at positions of that log.

use std::mem;
use std::sync::Arc;

use epzilla_model::{Batch, Chunk, Name, Origin, Position, Reason, Schema, Sequencer, TableChange, Time, Type, Value};
use epzilla_sql::{Diagnostic, Program, Source, compile_changes};

use super::cases::Act;
use super::compare::{Check, Reject, alert_columns};
use super::page::{Page, moved};
use super::script::{Action, Expectation, Kind, Step};
use super::table::Headers;
use super::{cell, records};

/// A log up to this length is interrupted at every position, and a longer one after every step.
const SMALL_LOG: u64 = 200;

pub struct Timeline<'a> {
    /// Each entry has one position.
    pub log: Chunk,
    pub checks: Vec<Check<'a>>,
    /// For what comes after the last `expect`. It expects nothing.
    pub rest: Check<'a>,
    pub stops: Vec<Position>,
    /// What a client would do to bring the log about, once the rules are applied.
    pub acts: Vec<Act>,
}

impl<'a> Timeline<'a> {
    pub fn of(page: &Page<'a>, program: &Program, steps: &[Step<'a>]) -> Result<Self, Vec<Diagnostic>> {
        Self::ending_at(Time::END, page, program, steps)
    }

    /// The action `end` raises the watermarks to `end`.
    pub fn ending_at(
        end: Time,
        page: &Page<'a>,
        program: &Program,
        steps: &[Step<'a>],
    ) -> Result<Self, Vec<Diagnostic>> {
        let (sequencer, headers, next, checks, stops, acts) = Default::default();
        let mut builder =
            Builder { page, program, sequencer, headers, next, checks, stops, acts, end, has_ended: false };
        builder.change(program.table_changes.iter().cloned());
        let mistakes: Vec<_> = steps.iter().filter_map(|step| builder.step(step).err()).flatten().collect();
        if !mistakes.is_empty() {
            return Err(mistakes);
        }
        let Builder { mut sequencer, next, checks, mut stops, acts, .. } = builder;
        let log = sequencer.take();
        if log.end().0 <= SMALL_LOG {
            stops = (1..=log.end().0).map(Position).collect();
        }
        Ok(Self { rest: Check { until: log.end(), ..next }, log, checks, stops, acts })
    }
}

struct Builder<'p, 'a> {
    page: &'p Page<'a>,
    program: &'p Program,
    sequencer: Sequencer,
    headers: Headers,
    /// Gathers what the next `expect` must account for. Its place is the last action, if there has been one.
    next: Check<'a>,
    checks: Vec<Check<'a>>,
    stops: Vec<Position>,
    acts: Vec<Act>,
    end: Time,
    has_ended: bool,
}

impl<'a> Builder<'_, 'a> {
    fn step(&mut self, &Step { at, ref kind }: &Step<'a>) -> Result<(), Vec<Diagnostic>> {
        match kind {
            Kind::Act(_) if self.has_ended => {
                let help = "use `advance to TIME` in place of `end`, or start another `test`";
                Err(vec![self.page.mistake(at, "nothing can happen after `end`").help(help)])
            }
            Kind::Act(action) => {
                self.act(action)?;
                self.next.at = at;
                self.stops.push(self.sequencer.position());
                Ok(())
            }
            Kind::Expect(expectation) => self.expect(at, expectation).map_err(|mistake| vec![mistake]),
            Kind::Rules { .. } | Kind::Include { .. } | Kind::ExpectDiagnostic { .. } => Ok(()),
        }
    }

    fn act(&mut self, action: &Action<'a>) -> Result<(), Vec<Diagnostic>> {
        let outcome = match *action {
            Action::Send { name, ref lines } => self.send(name, lines),
            Action::Advance { stream, time } => self.time(time).and_then(|time| self.advance(stream, time)),
            Action::End => {
                self.has_ended = true;
                self.advance(None, self.end)
            }
            Action::Change { sql } => {
                let source = Source { name: self.page.source.name.clone(), text: sql.into() };
                let place = |mistake| moved(mistake, self.page.span(sql));
                let changes = compile_changes(self.program, &source);
                self.change(changes.map_err(|mistakes| mistakes.into_iter().map(place).collect::<Vec<_>>())?);
                self.acts.push(Act::Change { sql: source.text });
                Ok(())
            }
        };
        outcome.map_err(|mistake| vec![mistake])
    }

    fn change(&mut self, changes: impl IntoIterator<Item = (Name, TableChange)>) {
        changes.into_iter().for_each(|(table, change)| self.sequencer.change_table(&table, change));
    }

    fn send(&mut self, name: &str, lines: &[&str]) -> Result<(), Diagnostic> {
        let schemas = &self.program.schemas;
        let unknown = || self.page.unknown("stream or table", name, schemas.iter().map(|schema| schema.name.as_str()));
        let schema = self.program.schema(&name.into()).ok_or_else(unknown)?;
        for record in records::read(self.page, lines, schema, &mut self.headers)? {
            let (position, line, subject) = (self.sequencer.position(), record.line, schema.name.clone());
            let refusal = match record.row {
                Ok(row) => self.append(schema, line, row).map(|message| (Reason::Late, message)),
                Err(message) => Some((Reason::Malformed, message)),
            };
            self.next.refused.extend(refusal.map(|(reason, message)| Reject {
                position,
                reason,
                subject,
                message,
                line,
            }));
        }
        Ok(())
    }

    /// Says why the row is late, if it is.
    fn append(&mut self, schema: &Schema, line: u64, row: Vec<Value>) -> Option<String> {
        let (mut batch, mut late) = (Batch::new(schema, 1), Vec::new());
        batch.push(Origin { input: 0, line }, row);
        let batch = Arc::new(batch);
        if schema.is_table() {
            self.sequencer.change_table(&schema.name, TableChange::Upsert(batch.clone()));
        } else {
            self.sequencer.events(schema, &batch, 0..1, &mut late);
        }
        self.acts.push(Act::Send { name: schema.name.clone(), batch });
        let show = |time| cell::show(&Value::Timestamp(time));
        late.pop().map(|late| format!("{} is before the watermark, {}", show(late.time), show(late.watermark)))
    }

    fn time(&self, text: &str) -> Result<Time, Diagnostic> {
        let value = cell::parse(text, &Type::Timestamp).map_err(|cause| self.page.mistake(text, cause))?;
        value.as_time().ok_or_else(|| self.page.mistake(text, "a watermark cannot be NULL").help("write a time"))
    }

    /// Without a name: every stream that has a watermark.
    fn advance(&mut self, name: Option<&str>, watermark: Time) -> Result<(), Diagnostic> {
        let streams = self.program.schemas.iter().filter(|schema| schema.watermark().is_some());
        let streams = streams.map(|schema| &schema.name);
        if let Some(name) = name.filter(|name| !streams.clone().any(|stream| stream.is(name))) {
            return Err(self.page.unknown("stream with a watermark called", name, streams.map(Name::as_str)));
        }
        for stream in streams.filter(|stream| name.is_none_or(|name| stream.is(name))) {
            self.sequencer.advance(stream, watermark);
            self.acts.push(Act::Advance { stream: stream.clone(), watermark });
        }
        Ok(())
    }

    fn expect(&mut self, at: &'a str, expectation: &Expectation<'a>) -> Result<(), Diagnostic> {
        let check = match self.checks.last_mut() {
            Some(check) if self.next.at.is_empty() => check,
            _ => self.checks.push_mut(Check { at, until: self.sequencer.position(), ..mem::take(&mut self.next) }),
        };
        match *expectation {
            Expectation::Nothing => {}
            Expectation::Reject(reject) => check.rejects.push(reject),
            Expectation::Alerts { trigger, ref lines } => {
                let triggers: Vec<_> = self.program.triggers().collect();
                let unknown =
                    || self.page.unknown("trigger", trigger, triggers.iter().map(|known| known.name.as_str()));
                let trigger = triggers.iter().find(|known| known.name.is(trigger)).ok_or_else(unknown)?;
                let names = alert_columns(trigger);
                let table = self.headers.read(self.page, lines, &trigger.name, &names, 1..names.len())?;
                check.alerts.entry(trigger.name.clone()).or_default().push((at, table));
            }
        }
        Ok(())
    }
}
