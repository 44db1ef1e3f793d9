//! Holds what came against what a scenario expects at that point, and shows the difference.

use std::collections::BTreeMap;
use std::iter;

use epzilla_formats::write::printable;
use epzilla_model::{Alert, Name, Reason, Signature, Time, Value};
use unicode_width::UnicodeWidthStr;

use super::cell;
use super::page::Page;
use super::script::ExpectedReject;
use super::table::Table;

/// How far ahead a diff looks for a row that it expects.
const LOOKAHEAD: usize = 100;
const SHOWN_BEFORE: usize = 3;
const SHOWN_LINES: usize = 40;

/// Consecutive `expect` steps. They list all that came since the check before.
#[derive(Default)]
pub struct Check<'a> {
    pub at: &'a str,
    /// How many inputs have come by then.
    pub until: usize,
    /// By trigger, each with its step. The columns are those of `alert_columns`.
    pub alerts: BTreeMap<Name, Vec<(&'a str, Table<'a>)>>,
    pub rejects: Vec<ExpectedReject<'a>>,
}

/// What one input has given.
#[derive(Default)]
pub struct Came {
    pub alerts: Vec<Alert>,
    pub rejects: Vec<Reject>,
}

#[derive(Clone)]
pub struct Reject {
    pub reason: Reason,
    /// The stream, table, view or trigger that rejected it.
    pub subject: Name,
    pub message: String,
    /// The record's line in the scenario, or 0 for a table change.
    pub line: u64,
}

pub fn lateness(time: Time, watermark: Time) -> String {
    let show = |time| cell::show(&Value::Timestamp(time));
    format!("{} is before the watermark, {}", show(time), show(watermark))
}

/// The alert's time, and then the trigger's own columns.
pub fn alert_columns(trigger: &Signature) -> Vec<Name> {
    iter::once("@time".into()).chain(trigger.columns.iter().cloned()).collect()
}

/// In any letter case.
pub fn mentions(text: &str, words: &str) -> bool {
    text.to_lowercase().contains(&words.to_lowercase())
}

fn value(alert: &Alert, column: usize) -> Value {
    column.checked_sub(1).map_or(alert.time.map_or(Value::Null, Value::Timestamp), |own| alert.row[own].clone())
}

impl Check<'_> {
    pub fn expected_alerts(&self) -> usize {
        self.alerts.values().flatten().map(|(_, table)| table.rows.len()).sum()
    }

    /// Lines to print. There are none if all is as expected.
    pub fn differences(&self, page: &Page, alerts: &[Alert], rejects: &[Reject]) -> Vec<String> {
        let mut by_trigger: BTreeMap<_, Vec<_>> = self.alerts.keys().map(|name| (name, Vec::new())).collect();
        alerts.iter().for_each(|alert| by_trigger.entry(&alert.trigger.name).or_default().push(alert));
        let mut lines = Vec::new();
        let mut report = |at, what: &str, diff: Vec<String>| {
            if !diff.is_empty() {
                lines.push(format!("{}: {what} up to here differ (- expected, + found)", page.place(at)));
                lines.extend(diff);
            }
        };
        for (trigger, found) in by_trigger {
            let tables = self.alerts.get(trigger).map_or(&[][..], Vec::as_slice);
            let at = tables.first().map_or(self.at, |(at, _)| at);
            report(at, &format!("the alerts of {trigger}"), alert_diff(tables, &found));
        }
        report(self.at, "the rejects", reject_diff(&self.rejects, rejects));
        lines
    }
}

fn alert_diff(tables: &[(&str, Table)], found: &[&Alert]) -> Vec<String> {
    let rows = tables.iter().flat_map(|(_, table)| table.rows.iter().map(|row| table.columns.iter().zip(row)));
    let expected: Vec<BTreeMap<usize, &str>> = rows.map(|row| row.map(|(&at, &cell)| (at, cell)).collect()).collect();
    let changes =
        diff(&expected, found, |row, alert| row.iter().all(|(&at, cell)| cell::spells(cell, &value(alert, at))));
    if changes.is_empty() {
        return Vec::new();
    }
    // An alert is shown whole, and an expected row with a gap for each column that it leaves out.
    let names = found.first().map(|alert| alert_columns(&alert.trigger));
    let columns = 0..names.as_ref().map_or(0, Vec::len);
    let row = |change: &Change<BTreeMap<usize, &str>, &Alert>| match *change {
        Change::Missing(row) if columns.is_empty() => row.values().map(|&cell| cell.into()).collect(),
        Change::Missing(row) => columns.clone().map(|at| row.get(&at).copied().unwrap_or("").into()).collect(),
        Change::Same(alert) | Change::Extra(alert) => columns.clone().map(|at| cell::show(&value(alert, at))).collect(),
    };
    let header = names.map(|names| (' ', names.iter().map(Name::to_string).collect()));
    aligned(&header.into_iter().chain(changes.iter().map(|change| (change.mark(), row(change)))).collect::<Vec<_>>())
}

fn aligned(rows: &[(char, Vec<String>)]) -> Vec<String> {
    let width = |cell: &String| printable(cell).width();
    let widest = |column: usize| rows.iter().filter_map(|(_, row)| row.get(column)).map(width).max().unwrap_or(0);
    let padded = |(column, cell): (usize, &String)| format!(" {cell}{} |", " ".repeat(widest(column) - width(cell)));
    let line =
        |(mark, row): &(char, Vec<_>)| format!("{mark} |{}", row.iter().enumerate().map(padded).collect::<String>());
    rows.iter().map(line).collect()
}

fn reject_diff(expected: &[ExpectedReject], found: &[Reject]) -> Vec<String> {
    let fits = |expected: &ExpectedReject, found: &Reject| {
        (expected.reason.is_empty() || expected.reason == found.reason.to_string())
            && (expected.subject.is_empty() || found.subject.is(expected.subject))
            && mentions(&found.message, expected.words)
    };
    let line = |change: Change<ExpectedReject, Reject>| match change {
        Change::Missing(ExpectedReject { reason, subject, words }) => {
            format!("- reject {}: {words}", format!("{reason} {subject}").trim()).trim_end_matches([':', ' ']).into()
        }
        Change::Same(found) | Change::Extra(found) => {
            let Reject { reason, subject, message, line, .. } = found;
            let place = if *line > 0 { format!(" (line {line})") } else { String::new() };
            format!("{} reject {reason} {subject}: {message}{place}", change.mark())
        }
    };
    diff(expected, found, fits).into_iter().map(line).collect()
}

enum Change<'a, E, F> {
    Same(&'a F),
    Missing(&'a E),
    Extra(&'a F),
}

impl<E, F> Change<'_, E, F> {
    fn mark(&self) -> char {
        match self {
            Self::Same(_) => ' ',
            Self::Missing(_) => '-',
            Self::Extra(_) => '+',
        }
    }
}

/// The lines around the first difference, or nothing if there is none.
fn diff<'a, E, F>(expected: &'a [E], mut found: &'a [F], fits: impl Fn(&E, &F) -> bool) -> Vec<Change<'a, E, F>> {
    let mut changes = Vec::new();
    for wanted in expected {
        if let Some(at) = found.iter().take(LOOKAHEAD).position(|one| fits(wanted, one)) {
            changes.extend(found[..at].iter().map(Change::Extra).chain([Change::Same(&found[at])]));
            found = &found[at + 1..];
        } else {
            changes.push(Change::Missing(wanted));
        }
    }
    changes.extend(found.iter().map(Change::Extra));
    let first = changes.iter().position(|change| !matches!(change, Change::Same(_)));
    first.map_or(Vec::new(), |at| changes.into_iter().skip(at.saturating_sub(SHOWN_BEFORE)).take(SHOWN_LINES).collect())
}
