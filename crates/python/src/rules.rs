//! From a caller's rules, and from the data of the streams that they leave undeclared, to a program.

use std::path::PathBuf;
use std::sync::Arc;

use epzilla::embedding;
use epzilla_model::{Name, Schema};
use epzilla_pipeline::kind;
use epzilla_sql::{Diagnostic, Program, Source, did_you_mean};
use pyo3::prelude::*;

use crate::data::Data;
use crate::error::{self, bad_input, raised};
use crate::infer;
use crate::watch::Watch;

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

    /// Data does not tell a stream from a table. So the inputs that are most like a table, those without a time and then
    /// the smallest, are tried as tables until the rules fit.
    pub fn compile(&self, inputs: &mut [Data], watch: &Watch) -> PyResult<Compiled> {
        let (mut sources, texts) = (self.files()?, self.texts());
        let (mut inferred, count) = (Vec::new(), inputs.len());
        let mut known = Vec::new();
        if count > 0 {
            known = [epzilla_sql::defined_names(&sources), epzilla_sql::defined_names(&texts)].concat();
        }
        let declared = known.len();
        for data in inputs {
            if !known.contains(&Name::new(&data.name)) {
                known.push(Name::new(&data.name));
                inferred.push((infer::declare(data, watch)?, data.rows.unwrap_or(u64::MAX)));
            }
        }
        watch.start_again();
        inferred.sort_by_key(|(inferred, rows)| (inferred.has_time, *rows));
        let likeliest = inferred.iter().filter(|(it, _)| !it.has_time).count().min(count.saturating_sub(1));
        let (files, mut first_failure) = (sources.len(), None);
        sources.push(Source { name: "<inferred>".into(), text: String::new() });
        sources.extend(texts);
        for tables in [likeliest].into_iter().chain((0..=inferred.len()).filter(|&tables| tables != likeliest)) {
            let statements =
                inferred.iter().enumerate().map(|(nth, (it, _))| if nth < tables { &*it.table } else { &*it.stream });
            sources[files].text = statements.collect();
            let (rules, texts) = sources.split_at(files + 1);
            match epzilla_sql::compile_with(rules, texts, Some(&epzilla_connectors::Registry)) {
                Ok(program) => {
                    refuse_unread(&program, &known[declared..])?;
                    let render = |it| epzilla_sql::render(std::slice::from_ref(it), &sources, false);
                    error::warn(program.warnings.iter().map(render))?;
                    return Ok(Compiled { program, declarations: sources.swap_remove(files).text });
                }
                Err(diagnostics) => {
                    _ = first_failure.get_or_insert_with(|| mistakes(&diagnostics, &sources, &sources[files].text))
                }
            }
        }
        Err(first_failure.expect("there is one attempt at least"))
    }
}

pub fn mistakes(diagnostics: &[Diagnostic], sources: &[Source], inferred: &str) -> PyErr {
    let error = raised("RuleError", epzilla_sql::render(diagnostics, sources, false).trim_end());
    if inferred.is_empty() { error } else { error::with_note(error, format!("\nInferred from the data:\n{inferred}")) }
}

/// An input whose name is a slip for a declared one would otherwise be inferred, and then ignored.
fn refuse_unread(program: &Program, inferred: &[Name]) -> PyResult<()> {
    let read = Vec::from_iter(program.schemas_read().into_iter().map(|schema| &schema.name));
    let declared = read.iter().filter(|name| !inferred.contains(name)).map(|name| name.as_str());
    for name in inferred.iter().filter(|name| !read.contains(name)) {
        match did_you_mean(name.as_str(), declared.clone()) {
            Some(near) => {
                return Err(bad_input(format_args!("the rules read no {name}\n  help: did you mean {near}?")));
            }
            None => error::warn([format!("the rules do not read the input {name}")])?,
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
