//! Runs one test: compiles its rules, plays its steps, compares, and then plays them again with interruptions.

use std::path::Path;

use epzilla_engine::Output;
use epzilla_model::Failure;
use epzilla_sql::{Diagnostic, Program, Severity, Source, Span};

use super::compare::{Check, Reject, mentions};
use super::page::{Page, moved};
use super::replay;
use super::script::{Kind, Script, Step};
use super::timeline::Timeline;
use crate::rules;

pub struct Trial {
    /// What the diagnostics point into: the scenario's file, and then the rule files.
    pub sources: Vec<Source>,
    /// Those that the test does not expect. If one is an error, the test has not run.
    pub diagnostics: Vec<Diagnostic>,
    /// Lines that say how it failed.
    pub differences: Vec<String>,
}

impl Trial {
    pub fn new(page: &Page) -> Self {
        Self { sources: vec![page.source.clone()], diagnostics: Vec::new(), differences: Vec::new() }
    }

    pub fn of(page: &Page, script: &Script) -> Self {
        let mut trial = Self::new(page);
        let program = trial.compile(page, &script.steps).map(|(program, _)| program);
        trial.take_expected_diagnostics(page, &script.steps);
        let needs_rules = |step: &&Step| matches!(step.kind, Kind::Act(_) | Kind::Expect(_));
        match program.map(|program| (Timeline::of(page, &program, &script.steps), program)) {
            Some((Ok(timeline), program)) => trial.differences.extend(play(page, &program, &timeline)),
            Some((Err(mistakes), _)) => trial.diagnostics.extend(mistakes),
            None if trial.is_broken() => {}
            None => trial.diagnostics.extend(script.steps.iter().find(needs_rules).map(|step| {
                let help = "give `expect error` a test without events";
                page.mistake(step.at, "this cannot run, because the rules have an error").help(help)
            })),
        }
        trial
    }

    pub fn is_broken(&self) -> bool {
        self.diagnostics.iter().any(Diagnostic::is_error)
    }

    /// With the rules that it comes from.
    pub fn compile(&mut self, page: &Page, steps: &[Step]) -> Option<(Program, Vec<Source>)> {
        let (mut rules, mut homes) = (Vec::new(), Vec::new());
        for step in steps {
            match step.kind {
                Kind::Rules { sql } => {
                    rules.push(Source { name: page.source.name.clone(), text: sql.into() });
                    homes.push(page.span(sql));
                }
                Kind::Include { path } => {
                    for source in include(page, path).map_err(|mistake| self.diagnostics.push(mistake)).ok()? {
                        homes.push(Span { file: self.sources.len() as u32, start: 0, end: source.text.len() as u32 });
                        self.sources.push(source.clone());
                        rules.push(source);
                    }
                }
                _ => {}
            }
        }
        let compiled = epzilla_sql::compile_with(&rules, &[], Some(&epzilla_connectors::Registry));
        let diagnostics = compiled.as_ref().map_or_else(|all| all, |program| &program.warnings);
        self.diagnostics.extend(diagnostics.iter().map(|one| moved(one.clone(), homes[one.span.file as usize])));
        Some((compiled.ok()?, rules))
    }

    fn take_expected_diagnostics(&mut self, page: &Page, steps: &[Step]) {
        let mut expected = vec![false; self.diagnostics.len()];
        for step in steps {
            let Kind::ExpectDiagnostic { severity, words } = step.kind else { continue };
            let fits = |one: &Diagnostic| {
                let texts = [Some(&one.message), one.label.as_ref(), one.help.as_ref()];
                one.severity == severity && texts.into_iter().flatten().any(|text| mentions(text, words))
            };
            expected.iter_mut().zip(&self.diagnostics).for_each(|(expected, one)| *expected |= fits(one));
            if !self.diagnostics.iter().any(fits) {
                let kind = if severity == Severity::Error { "error" } else { "warning" };
                self.differences.push(format!("{}: the rules have no such {kind}", page.place(step.at)));
            }
        }
        let mut expected = expected.into_iter();
        self.diagnostics.retain(|_| expected.next() == Some(false));
    }
}

/// The path is relative to the scenario's folder.
fn include(page: &Page, path: &str) -> Result<Vec<Source>, Diagnostic> {
    let full = page.path().parent().unwrap_or(Path::new("")).join(path);
    let sources =
        rules::files(&[full], &["sql"]).and_then(|files| files.iter().map(|file| rules::read(file)).collect());
    sources.map_err(|error| page.mistake(path, error.to_string()))
}

fn play(page: &Page, program: &Program, timeline: &Timeline) -> Vec<String> {
    let output = replay::straight(program, &timeline.log);
    let (mut alerts, mut failures) = (&output.alerts[..], &output.failures[..]);
    let mut first_shortfall = None;
    let mut compare = |check: &Check| {
        let (came, failed);
        (came, alerts) = alerts.split_at(alerts.partition_point(|alert| alert.position < check.until));
        (failed, failures) = failures.split_at(failures.partition_point(|failure| failure.position < check.until));
        let mut rejects: Vec<_> = check.refused.iter().cloned().chain(failed.iter().map(reject)).collect();
        rejects.sort_by_key(|reject| reject.position);
        if came.len() < check.expected_alerts() {
            first_shortfall.get_or_insert_with(|| (page.place(check.at), check.until));
        }
        check.differences(page, came, &rejects)
    };
    let mut differences: Vec<_> = timeline.checks.iter().flat_map(&mut compare).collect();
    let unchecked = compare(&timeline.rest);
    if !unchecked.is_empty() {
        differences.extend(unchecked);
        differences.push("no `expect` follows that step".into());
    }
    if let Some((place, until)) = first_shortfall
        && replay::holds_back_alerts(program, &timeline.log, until)
    {
        differences.push(format!(
            "{place}: rows still wait for the watermark here; put `advance to TIME` or `end` before this `expect`"
        ));
    }
    differences.extend(disturbance(program, timeline, &output));
    differences
}

fn reject(failure: &Failure) -> Reject {
    let Failure { position, reason, definition, message, origin, .. } = failure.clone();
    Reject { position, reason, subject: definition.name.clone(), message, line: origin.line }
}

fn disturbance(program: &Program, timeline: &Timeline, straight: &Output) -> Option<String> {
    let fault = match replay::interrupted(program, &timeline.log, &timeline.stops) {
        Ok(output) if output == *straight => return None,
        Ok(_) => "the alerts or rejects change when state is saved and restored".into(),
        Err(cause) => format!("saved state cannot be restored: {cause}"),
    };
    Some(format!("{fault}; this is a fault in epzilla, so please report it with this scenario"))
}
