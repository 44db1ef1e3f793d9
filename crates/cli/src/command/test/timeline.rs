//! Turns the steps of a test into a list of inputs, and into checks at places in that list.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use epzilla_model::silence::{self, Silent};
use epzilla_model::{Batch, Clock, Name, Origin, Reason, TableChange, Time, Type, Value};
use epzilla_sql::{Diagnostic, Program, Source, compile_changes};

use super::cases::Act;
use super::compare::{Check, Reject, alert_columns};
use super::page::{Page, moved};
use super::script::{Action, Expectation, Kind, Step};
use super::table::Headers;
use super::{cell, records};

/// A test with up to this many inputs is interrupted before each, and a longer one before every step.
const FEW_INPUTS: usize = 200;

pub enum Input {
    /// One event, or one row of a table.
    Row(Name, Arc<Batch>),
    /// An event that is evaluated also if it is late, once `WorkOff` comes.
    LateRow(Name, Arc<Batch>),
    WorkOff,
    Malformed(Reject),
    Change(Name, TableChange),
    Advance(Name, Time),
}

pub struct Timeline<'a> {
    pub inputs: Vec<Input>,
    pub checks: Vec<Check<'a>>,
    /// For what comes after the last `expect`. It expects nothing.
    pub rest: Check<'a>,
    /// The inputs before which the second run is interrupted, ascending.
    pub stops: Vec<usize>,
    /// What a client would do to bring the inputs about, once the rules are applied.
    pub acts: Vec<Act>,
}

impl<'a> Timeline<'a> {
    pub fn has_late_events(&self) -> bool {
        self.inputs.iter().any(|input| matches!(input, Input::WorkOff))
    }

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
        let mut builder = Builder {
            page,
            program,
            inputs: Vec::new(),
            headers: Headers::default(),
            next: Check::default(),
            checks: Vec::new(),
            stops: Vec::new(),
            acts: Vec::new(),
            end,
            has_ended: false,
            clocks: BTreeMap::new(),
            now: Time::START,
        };
        let mistakes: Vec<_> = steps.iter().filter_map(|step| builder.step(step).err()).flatten().collect();
        if !mistakes.is_empty() {
            return Err(mistakes);
        }
        let Builder { inputs, next, checks, mut stops, acts, .. } = builder;
        if inputs.len() <= FEW_INPUTS {
            stops = (0..inputs.len()).collect();
        }
        Ok(Self { rest: Check { until: inputs.len(), ..next }, inputs, checks, stops, acts })
    }
}

struct Builder<'p, 'a> {
    page: &'p Page<'a>,
    program: &'p Program,
    inputs: Vec<Input>,
    headers: Headers,
    /// Gathers what the next `expect` must account for. Its place is the last action, if there has been one.
    next: Check<'a>,
    checks: Vec<Check<'a>>,
    stops: Vec<usize>,
    acts: Vec<Act>,
    end: Time,
    has_ended: bool,
    /// The streams' clocks, as far as events move them, and the time of day after the last silence.
    clocks: BTreeMap<Name, Clock>,
    now: Time,
}

impl<'a> Builder<'_, 'a> {
    fn step(&mut self, &Step { at, ref kind }: &Step<'a>) -> Result<(), Vec<Diagnostic>> {
        match kind {
            Kind::Act(_) if self.has_ended => {
                let help = "use `advance to TIME` in place of `end`, or start another `test`";
                Err(vec![self.page.mistake(at, "nothing can happen after `end`").help(help)])
            }
            Kind::Act(action) => {
                self.stops.push(self.inputs.len());
                self.act(action)?;
                self.next.at = at;
                Ok(())
            }
            Kind::Expect(expectation) => self.expect(at, expectation).map_err(|mistake| vec![mistake]),
            Kind::Rules { .. } | Kind::Include { .. } | Kind::ExpectDiagnostic { .. } => Ok(()),
        }
    }

    fn act(&mut self, action: &Action<'a>) -> Result<(), Vec<Diagnostic>> {
        let outcome = match *action {
            Action::Send { name, ref lines, is_late } => self.send(name, lines, is_late),
            Action::Silence { length } => self.silence(length),
            Action::Advance { stream, time } => self.time(time).and_then(|time| self.advance(stream, time)),
            Action::End => {
                self.has_ended = true;
                self.advance(None, self.end)
            }
            Action::Change { sql } => {
                let source = Source { name: self.page.source.name.clone(), text: sql.into() };
                let place = |mistake| moved(mistake, self.page.span(sql));
                let changes = compile_changes(self.program, &source);
                let changes = changes.map_err(|mistakes| mistakes.into_iter().map(place).collect::<Vec<_>>())?;
                self.inputs.extend(changes.into_iter().map(|(table, change)| Input::Change(table, change)));
                self.acts.push(Act::Change { sql: source.text });
                Ok(())
            }
        };
        outcome.map_err(|mistake| vec![mistake])
    }

    fn send(&mut self, name: &str, lines: &[&str], is_late: bool) -> Result<(), Diagnostic> {
        let schemas = &self.program.schemas;
        let unknown = || self.page.unknown("stream or table", name, schemas.iter().map(|schema| schema.name.as_str()));
        let schema = self.program.schema(&name.into()).ok_or_else(unknown)?;
        for record in records::read(self.page, lines, schema, &mut self.headers)? {
            let (line, name) = (record.line, schema.name.clone());
            self.inputs.push(match record.row {
                Ok(row) => {
                    let mut batch = Batch::new(schema, 1);
                    batch.push(Origin { input: 0, line }, row);
                    batch.mark_unreadable(0, record.unreadable);
                    let batch = Arc::new(batch);
                    self.acts.push(Act::Send { name: name.clone(), batch: batch.clone() });
                    if let Some(declared) = schema.watermark() {
                        let clock = self.clocks.entry(name.clone()).or_default();
                        clock.observe(batch.columns[declared.column].times()[0], Time::END, declared.delay);
                    }
                    if is_late { Input::LateRow(name, batch) } else { Input::Row(name, batch) }
                }
                Err(message) => Input::Malformed(Reject { reason: Reason::Malformed, subject: name, message, line }),
            });
        }
        self.inputs.extend(is_late.then_some(Input::WorkOff));
        Ok(())
    }

    /// As in a running system whose events are current, and arrive at once.
    fn silence(&mut self, text: &str) -> Result<(), Diagnostic> {
        let help = "write a number and a unit, such as `30s` or `5 minutes`";
        let length = match cell::parse(text, &Type::Interval) {
            Ok(Value::Interval(interval)) => interval.fixed().filter(|length| *length >= 0),
            _ => None,
        };
        let length = length.ok_or_else(|| self.page.mistake(text, "this is no length of time").help(help))?;
        let latest = self.clocks.values().map(|clock| clock.time).max().unwrap_or(Time::START);
        self.now = self.now.max(latest).plus(length);
        for schema in &self.program.schemas {
            let clock = self.clocks.get(&schema.name).copied().unwrap_or_default();
            let timeout = silence::timeout(&schema.kind, silence::SHORTEST);
            let silent_from = |timeout: &_| if clock.time == Time::START { latest } else { clock.time }.plus(*timeout);
            if let Some((declared, timeout)) = schema.watermark().zip(timeout.filter(|it| silent_from(it) <= self.now))
            {
                let silent = Silent { clock: &clock, rhythm: None, delay: declared.delay, timeout };
                self.advance(Some(schema.name.as_str()), silent.reached(self.now, Some(self.now)).watermark)?;
            }
        }
        Ok(())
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
            self.inputs.push(Input::Advance(stream.clone(), watermark));
            self.acts.push(Act::Advance { stream: stream.clone(), watermark });
        }
        Ok(())
    }

    fn expect(&mut self, at: &'a str, expectation: &Expectation<'a>) -> Result<(), Diagnostic> {
        let check = match self.checks.last_mut() {
            Some(check) if self.next.at.is_empty() => check,
            _ => self.checks.push_mut(Check { at, until: self.inputs.len(), ..mem::take(&mut self.next) }),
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
