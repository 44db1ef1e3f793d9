//! From a caller's rules, and from the data of the streams that they leave undeclared, to a program.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use epzilla::embedding;
use epzilla_model::{Name, Schema};
use epzilla_pipeline::kind;
use epzilla_sql::plan::{Logic, Step};
use epzilla_sql::{Diagnostic, Program, Source, did_you_mean};
use pyo3::prelude::*;

use crate::data::Data;
use crate::error::{self, bad_input, raised};
use crate::infer::{self, Inferred, Mentions};
use crate::watch::Watch;

const MOST_IN_DOUBT: usize = 12;
const MOST_CHOICES: usize = 64;

/// As `epzilla._inputs.Sources` has them.
#[derive(FromPyObject)]
pub struct Rules {
    paths: Vec<PathBuf>,
    texts: Vec<String>,
}

pub struct Compiled {
    pub program: Program,
    /// The statements that were inferred.
    pub declarations: String,
}

impl Rules {
    pub fn files(&self) -> PyResult<Vec<Source>> {
        let unreadable = |cause| raised("RuleError", error::with_help(cause));
        let files = embedding::rule_files(&self.paths, &["sql"]).map_err(unreadable)?;
        files.iter().map(|file| embedding::read_rules(file).map_err(unreadable)).collect()
    }

    /// They may end with a bare query.
    pub fn texts(&self) -> Vec<Source> {
        embedding::typed("rules", &self.texts).collect()
    }

    /// Data does not tell a stream from a table, so the likeliest choices are tried until the rules fit.
    pub fn compile(&self, inputs: &mut [Data], watch: &Watch) -> PyResult<Compiled> {
        let (mut sources, texts) = (self.files()?, self.texts());
        let (files, count) = (sources.len(), inputs.len());
        sources.push(Source { name: "<inferred>".into(), text: String::new() });
        sources.extend(texts);
        let inferred = infer_undeclared(&sources, inputs, watch)?;
        let mut first = None;
        for are_tables in choices(&inferred, count) {
            let statements =
                inferred.iter().zip(are_tables).map(|(it, is_table)| if is_table { &*it.table } else { &*it.stream });
            sources[files].text = statements.collect();
            let (rules, texts) = sources.split_at(files + 1);
            let outcome = epzilla_sql::compile_with(rules, texts, Some(&epzilla_connectors::Registry));
            let is_fit = outcome.as_ref().is_ok_and(|program| !joins_without_bound(program));
            if is_fit || first.as_ref().is_none_or(|(first, _)| matches!((first, &outcome), (Err(_), Ok(_)))) {
                first = Some((outcome, sources[files].text.clone()));
            }
            if is_fit {
                break;
            }
            watch.look()?;
        }
        let (outcome, declarations) = first.expect("there is one choice at least");
        sources[files].text.clone_from(&declarations);
        let program = outcome.map_err(|diagnostics| mistakes(&diagnostics, &sources, &declarations))?;
        check_inferred(&program, &inferred)?;
        error::warn(program.warnings.iter().map(|it| epzilla_sql::render(std::slice::from_ref(it), &sources, false)))?;
        Ok(Compiled { program, declarations })
    }
}

/// Those that are most like a table come first: the ones that the rules only join, or start from last.
fn infer_undeclared(sources: &[Source], inputs: &mut [Data], watch: &Watch) -> PyResult<Vec<Inferred>> {
    let declared = if inputs.is_empty() { Vec::new() } else { epzilla_sql::defined_names(sources) };
    let mut by_name = BTreeMap::<Name, Vec<&mut Data>>::new();
    for data in inputs.iter_mut().filter(|data| !declared.contains(&Name::new(&data.name))) {
        by_name.entry(Name::new(&data.name)).or_default().push(data);
    }
    let mentions = if by_name.is_empty() { Mentions::default() } else { Mentions::of(sources) };
    let mut inferred =
        by_name.values_mut().map(|all| infer::declare(all, &mentions, watch)).collect::<PyResult<Vec<_>>>()?;
    inferred.sort_by_key(|it| Reverse(mentions.rank(&it.name)));
    watch.start_again();
    Ok(inferred)
}

/// Which inputs are tables. First those without a time are, and then one choice after another is changed, then two, and so on.
fn choices(inferred: &[Inferred], inputs: usize) -> impl Iterator<Item = Vec<bool>> {
    let mut likeliest = Vec::from_iter(inferred.iter().map(|it| !it.has_time));
    if likeliest.len() == inputs && likeliest.iter().all(|is_table| *is_table) {
        likeliest.last_mut().into_iter().for_each(|is_table| *is_table = false);
    }
    let mut changes = Vec::from_iter(0..1_u32 << inferred.len().min(MOST_IN_DOUBT));
    changes.sort_by_key(|changed| changed.count_ones());
    changes.into_iter().take(MOST_CHOICES).map(move |changed| {
        likeliest
            .iter()
            .enumerate()
            .map(|(nth, is_table)| is_table ^ (nth < MOST_IN_DOUBT && changed >> nth & 1 == 1))
            .collect()
    })
}

/// With a `state_ttl`, a lookup also compiles as a join of two streams. That would miss all rows which are older.
fn joins_without_bound(program: &Program) -> bool {
    let mut found = false;
    for definition in &program.definitions {
        definition.plan.visit(&mut |plan| {
            if let Step::Stateful(operator) = &plan.step
                && let Logic::Join(join) = &operator.logic
            {
                found |= join.loose.is_some_and(|loose| loose.ttl.is_some() && !loose.has_own_deadline);
            }
        });
    }
    found
}

pub fn mistakes(diagnostics: &[Diagnostic], sources: &[Source], inferred: &str) -> PyErr {
    let error = raised("RuleError", epzilla_sql::render(diagnostics, sources, false).trim_end());
    if inferred.is_empty() {
        error
    } else {
        error::with_note(
            error,
            format!(
                "\nThis was inferred from the data. To change it, put your own version among the rules.\n{inferred}"
            ),
        )
    }
}

fn check_inferred(program: &Program, inferred: &[Inferred]) -> PyResult<()> {
    let read = program.schemas_read();
    let declared =
        read.iter().map(|it| &it.name).filter(|name| !inferred.iter().any(|it| name.is(&it.name))).map(Name::as_str);
    for Inferred { name, has_time, .. } in inferred {
        match (read.iter().find(|schema| schema.name.is(name)), did_you_mean(name, declared.clone())) {
            (Some(schema), _) if schema.is_table() && *has_time => error::warn([format!(
                "{name} has a time column, but is read as a table, since no time bounds its join; declare it to settle that"
            )])?,
            (Some(_), _) => {}
            (None, Some(near)) => {
                return Err(bad_input(format_args!("the rules read no {name}\n  help: did you mean {near}?")));
            }
            (None, None) => error::warn([format!("the rules do not read the input {name}")])?,
        }
    }
    Ok(())
}

pub fn schema<'a>(program: &'a Program, name: &str) -> PyResult<&'a Arc<Schema>> {
    embedding::schema_named(program, &Name::new(name), "the input").map_err(error::of_command)
}

/// What `epzilla run` warns of before it reads.
pub fn gaps(program: &Program, inputs: &[Data]) -> Vec<String> {
    let lacking = embedding::needing_input(program).filter(|schema| !inputs.iter().any(|it| schema.name.is(&it.name)));
    let mut gaps = Vec::from_iter(lacking.map(|it| format!("the {} {} is read but has no input", kind(it), it.name)));
    if program.triggers().next().is_none() {
        gaps.push("the rules have no trigger, so the inputs are only checked; add CREATE TRIGGER, or a SELECT".into());
    }
    gaps
}
