//! Decides which documents get a trigger, and writes the file.
//!
//! The SQL compiler has the last word on regular expressions, networks and limits. So the file is compiled here, and
//! written again without each rule that has an error, until none has.

use std::collections::{BTreeMap, HashMap};

use epzilla_sql::{Diagnostic, Source};
use rsigma_parser::{ConditionExpr, FilterRule};

use crate::correlation::Correlation;
use crate::documents::{Body, Document, Documents};
use crate::sources::describe;
use crate::sql::{Names, lower, slug};
use crate::triggers::{Writer, applies};
use crate::{Conversion, Note, Options, Outcome};

const HEADER: &str = "\
-- Written by `epzilla sigma`. Each view holds the events of one log source. In its columns a field's values are in
-- lower case and stand between ¦ marks, so that one test serves both a single value and a list.
";

/// The error is a mistake in the options or the mapping, which no rule can avoid.
pub fn convert(files: &[Source], options: &Options) -> Outcome<Conversion> {
    let mut documents = Documents::default();
    files.iter().for_each(|file| documents.read(file));
    let Documents { all, unreadable, mut warnings } = documents;
    let parts = parts(&all);
    let (mut wanted, mut unlisted) = (Vec::new(), BTreeMap::new());
    for document in &all {
        match &document.body {
            Body::Filter(filter) => warnings.extend(doubt(filter, &all).map(|text| document.note(text))),
            _ if parts.iter().any(|part| std::ptr::eq(*part, document)) => {}
            Body::Rule(rule) if options.mapping.route(&rule.logsource).is_none() => {
                *unlisted.entry(describe(&rule.logsource)).or_default() += 1;
            }
            _ => wanted.push(document),
        }
    }
    let mut failures = BTreeMap::new();
    let sql = loop {
        let known = failures.len();
        let sql = attempt(&all, &wanted, options, &mut failures)?;
        if failures.len() == known {
            break sql;
        }
    };
    let triggers = wanted.len() - failures.len();
    let failures: Vec<Note> = unreadable.into_iter().chain(failures.into_values()).collect();
    Ok(Conversion { sql, triggers, parts: parts.len(), unlisted, failures, warnings })
}

/// The documents that only serve a correlation. As Sigma has it, they get no trigger unless one says `generate`.
fn parts(all: &[Document]) -> Vec<&Document> {
    let correlations = Vec::from_iter(all.iter().filter_map(|document| match &document.body {
        Body::Correlation(rule, bounds) => Some((document, Correlation::new(rule, bounds))),
        _ => None,
    }));
    let readers = |document: &Document| {
        let reads = |(_, it): &&(_, Correlation)| it.references.iter().any(|reference| document.is_called(reference));
        Vec::from_iter(correlations.iter().filter(reads))
    };
    // One that reads itself keeps its trigger, so that the cycle is reported.
    let is_in_cycle = |document: &Document| {
        let (mut above, mut next) = (readers(document), 0);
        while let Some((reader, _)) = above.get(next) {
            let mut more = readers(reader);
            more.retain(|it| !above.iter().any(|known| std::ptr::eq(*known, *it)));
            above.extend(more);
            next += 1;
        }
        above.iter().any(|(reader, _)| std::ptr::eq(*reader, document))
    };
    let is_part = |document: &&Document| {
        let readers = readers(document);
        !readers.is_empty() && !readers.iter().any(|(_, it)| it.rule.generate) && !is_in_cycle(document)
    };
    all.iter().filter(is_part).collect()
}

fn doubt(filter: &FilterRule, all: &[Document]) -> Option<&'static str> {
    if !all.iter().any(|document| applies(filter, document)) {
        Some("this filter fits no rule that was read; check its `rules` and its `logsource`")
    } else if matches!(filter.detection.conditions[..], [ConditionExpr::Identifier(_)]) {
        Some("this filter keeps only the events that it selects; to drop them, put `not` before its condition")
    } else {
        None
    }
}

/// Writes the file without the `failures`, which are places in `wanted`. It is of use only if this adds none.
fn attempt(
    all: &[Document],
    wanted: &[&Document],
    options: &Options,
    failures: &mut BTreeMap<usize, Note>,
) -> Outcome<String> {
    let known = failures.len();
    let mut names = Names::without(&Vec::from_iter(options.mapping.streams().chain([options.stream.as_str()])));
    let trigger_names = trigger_names(wanted, &mut names);
    let (mut writer, mut triggers) = (Writer::new(all, options, names), Vec::new());
    for (at, (document, name)) in wanted.iter().zip(&trigger_names).enumerate() {
        if failures.contains_key(&at) {
            continue;
        }
        match writer.trigger(document, name) {
            Ok(sql) => triggers.push((at, sql)),
            Err(reason) => _ = failures.insert(at, document.note(reason)),
        }
    }
    if failures.len() > known || triggers.is_empty() {
        return Ok(String::new());
    }
    let mut text = format!("{HEADER}\n{}", writer.sources.statements()?.join("\n"));
    let mut starts = Vec::new();
    for (_, sql) in &triggers {
        starts.push(text.len());
        text.extend(["\n", sql]);
    }
    let file = [Source { name: String::new(), text }];
    for error in epzilla_sql::compile(&file).err().into_iter().flatten().filter(Diagnostic::is_error) {
        let reason = format!("{}, at {}", error.message, epzilla_model::read::quote(&file[0].text[error.span.range()]));
        let Some(nth) = starts.partition_point(|&start| start <= error.span.range().start).checked_sub(1) else {
            return Err(format!("the streams and fields cannot be declared: {reason}"));
        };
        let at = triggers[nth].0;
        failures.entry(at).or_insert_with(|| wanted[at].note(reason));
    }
    let [file] = file;
    Ok(file.text)
}

/// From the titles. Rules that share one add the start of their ids, so that no name depends on the files' order.
fn trigger_names(wanted: &[&Document], names: &mut Names) -> Vec<String> {
    let slugs = Vec::from_iter(wanted.iter().map(|document| lower(&slug(&document.title))));
    let mut uses = HashMap::<&str, usize>::new();
    slugs.iter().for_each(|slug| *uses.entry(slug).or_default() += 1);
    let name = |(document, slug): (&&Document, &String)| match &document.id {
        Some(id) if uses[slug.as_str()] > 1 => names.take(&format!("{slug} {}", String::from_iter(id.chars().take(8)))),
        _ => names.take(slug),
    };
    wanted.iter().zip(&slugs).map(name).collect()
}
