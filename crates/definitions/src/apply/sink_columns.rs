//! Warns of a column that a sink's options name and that none of its triggers has, since it would always be null.
//!
//! A sink is checked when the files have it or one of its triggers. One that has no trigger yet is not.

use std::collections::BTreeSet;
use std::sync::Arc;

use epzilla_catalog::Derived;
use epzilla_model::{Name, Signature};
use epzilla_sql::live::{Body, Found, Kind, Linked, Rules};
use epzilla_sql::{Diagnostic, did_you_mean};

use super::Context;
use super::decisions::Decisions;
use super::sinks::SinkChanges;
use crate::live::Live;
use crate::{selector, sink_options, stored};

pub fn warnings(
    context: &Context,
    files: &Rules,
    decisions: &Decisions,
    linked: &Linked,
    sinks: &SinkChanges,
) -> Vec<Diagnostic> {
    let Some(connectors) = context.facts.connectors else { return Vec::new() };
    let (owner, mut warnings) = (Name::new(&context.request.owner), Vec::new());
    for sink in sinks.all_after(context.catalog).filter(|sink| !context.is_foreign(&sink.owner)) {
        let (mut named, selector) = (connectors.named_columns(sink_options(sink)), selector(sink));
        if named.is_empty() {
            continue;
        }
        let new = Vec::from_iter(decisions.all.iter().filter(|it| it.is_new()).filter_map(|decision| {
            let Some(Body::Derived(syntax)) = decision.body() else { return None };
            let sinks = Vec::from_iter(syntax.sinks().into_iter().map(|sink| sink.name));
            let signature = &linked.interface(decision.name)?.0.signature;
            let reaches = decision.kind() == Some(Kind::Trigger) && selector.chooses(&sinks, &signature.labels, &owner);
            reaches.then(|| (decision.span(), signature.clone()))
        }));
        let syntax = files.sinks.wishes.get(&sink.name).and_then(|wish| wish.syntax.as_ref());
        let written = syntax.map(|syntax| syntax.connector_options());
        let Some(blamed) = written.as_ref().map(|it| it.subject).or(new.first().map(|(span, _)| *span)) else {
            continue;
        };
        // Reading a plan takes long, so this stops as soon as every column is found.
        let live = context.catalog.all::<Derived>().filter_map(|row| {
            let may_reach = row.is_trigger && (row.sinks.contains(&sink.name) || !selector.labels.is_empty());
            let signature = if may_reach { signature_after(row, decisions, linked)? } else { return None };
            selector.chooses(&row.sinks, &signature.labels, &Name::new(&row.owner)).then_some(signature)
        });
        let mut columns = BTreeSet::new();
        for signature in new.into_iter().map(|(_, signature)| signature).chain(live) {
            columns.extend(signature.columns.iter().cloned());
            named.retain(|(_, column)| !columns.contains(column));
            if named.is_empty() {
                break;
            }
        }
        named.sort();
        named.dedup();
        for (option, column) in named.iter().filter(|_| !columns.is_empty()) {
            let setting = written.iter().flat_map(|it| &it.list).find(|it| it.name.is(option));
            let message =
                format!("no trigger of the sink `{}` has the column `{column}` that its `{option}` names", sink.name);
            let help = match did_you_mean(column.as_str(), columns.iter().map(Name::as_str)) {
                Some(near) => format!("did you mean `{near}`?"),
                None => "select it in a trigger, or it is always null".into(),
            };
            warnings.push(Diagnostic::warning(setting.map_or(blamed, |it| it.value_span), message).help(help));
        }
    }
    warnings
}

/// `None` if the files drop it or give it another text.
fn signature_after(row: &Derived, decisions: &Decisions, linked: &Linked) -> Option<Arc<Signature>> {
    if decisions.get(&row.name).is_some_and(|it| it.is_new() && it.body().is_some()) {
        None
    } else if let Some((export, _)) = linked.interface(&row.name) {
        Some(export.signature.clone())
    } else if !decisions.ends(&row.name)
        && let Ok(Found::Stored(stored)) = stored::found(Live::Derived(row))
    {
        Some(stored.planned.export.signature.clone())
    } else {
        None
    }
}
