//! Runs one test: compiles its rules, plays its steps, compares, and then plays them again with interruptions.

use std::path::Path;
use std::sync::Arc;

use epzilla_pipeline::Results;
use epzilla_sql::{Diagnostic, Program, Severity, Source, Span};

use super::compare::{Came, Check, Reject, lateness, mentions};
use super::page::{Page, moved};
use super::script::{Kind, Script, Step};
use super::timeline::{Input, Timeline};
use super::{late, play};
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
        let program = trial.compile(page, &script.steps);
        trial.take_expected_diagnostics(page, &script.steps);
        let needs_rules = |step: &&Step| matches!(step.kind, Kind::Act(_) | Kind::Expect(_));
        match program.map(|(program, rules)| (Timeline::of(page, &program, &script.steps), program, rules)) {
            Some((Ok(timeline), program, rules)) => match differences(page, &Arc::new(program), &rules, &timeline) {
                Ok(differences) => trial.differences.extend(differences),
                Err(cause) => trial.differences.push(format!("the test could not run: {cause}")),
            },
            Some((Err(mistakes), ..)) => trial.diagnostics.extend(mistakes),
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

fn differences(
    page: &Page,
    program: &Arc<Program>,
    rules: &[Source],
    timeline: &Timeline,
) -> Result<Vec<String>, String> {
    let results = play::play(program, &timeline.inputs, &[]).map_err(|error| error.to_string())?;
    let as_came = |it: &Results| Came { alerts: it.alerts.clone(), rejects: it.rejects.iter().map(reject).collect() };
    let all = match timeline.has_late_events() {
        true => late::play(program, rules, &timeline.inputs)?,
        false => results.iter().map(as_came).collect(),
    };
    let (mut checked, mut first_shortfall) = (0, None);
    let mut compare = |check: &Check| {
        let (mut came, mut rejects) = (Vec::new(), Vec::new());
        for (input, results) in timeline.inputs[checked..check.until].iter().zip(&all[checked..]) {
            if let Input::Malformed(reject) = input {
                rejects.push(reject.clone());
            }
            came.extend_from_slice(&results.alerts);
            rejects.extend_from_slice(&results.rejects);
        }
        checked = check.until;
        if came.len() < check.expected_alerts() {
            first_shortfall.get_or_insert_with(|| (page.place(check.at), check.until));
        }
        check.differences(page, &came, &rejects)
    };
    let mut differences: Vec<_> = timeline.checks.iter().flat_map(&mut compare).collect();
    let unchecked = compare(&timeline.rest);
    if !unchecked.is_empty() {
        differences.extend(unchecked);
        differences.push("no `expect` follows that step".into());
    }
    if let Some((place, until)) = first_shortfall
        && play::holds_back_alerts(program, &timeline.inputs[..until]).map_err(|error| error.to_string())?
    {
        differences.push(format!(
            "{place}: rows still wait for the watermark here; put `advance to TIME` or `end` before this `expect`"
        ));
    }
    differences.extend(disturbance(program, timeline, &results));
    Ok(differences)
}

fn reject(reject: &epzilla_pipeline::Reject) -> Reject {
    let message = reject.late.as_ref().map_or(reject.message.clone(), |late| lateness(late.time, late.watermark));
    Reject { reason: reject.reason, subject: reject.subject().1.clone(), message, line: reject.line }
}

fn disturbance(program: &Arc<Program>, timeline: &Timeline, straight: &[Results]) -> Option<String> {
    let fault = match play::play(program, &timeline.inputs, &timeline.stops) {
        Ok(results) if results == straight => return None,
        Ok(_) => "the alerts or rejects change when state is saved and restored".into(),
        Err(cause) => cause.to_string(),
    };
    Some(format!("{fault}; this is a fault in epzilla, so please report it with this scenario"))
}
