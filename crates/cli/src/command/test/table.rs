//! Tables with `|` between their cells, in which a scenario writes events and alerts.

use std::collections::BTreeMap;

use epzilla_model::Name;
use epzilla_sql::{Diagnostic, did_you_mean};

use super::cell;
use super::page::Page;

pub struct Table<'a> {
    /// For each cell of a row, an index into the names that the table was read with.
    pub columns: Vec<usize>,
    pub rows: Vec<Vec<&'a str>>,
}

pub fn is_table(lines: &[&str]) -> bool {
    without_comments(lines).next().is_some_and(|line| line.starts_with('|'))
}

fn without_comments<'a>(lines: &[&'a str]) -> impl Iterator<Item = &'a str> {
    lines.iter().map(|line| line.trim()).filter(|line| !line.starts_with('#'))
}

/// The last header of each stream, table and trigger, which holds for a later table without one.
#[derive(Default)]
pub struct Headers(BTreeMap<Name, Vec<usize>>);

impl Headers {
    /// The columns of `owner` are among `names`. Those in `usual` are meant until a header names others.
    pub fn read<'a>(
        &mut self,
        page: &Page,
        lines: &[&'a str],
        owner: &Name,
        names: &[Name],
        usual: impl Iterator<Item = usize>,
    ) -> Result<Table<'a>, Diagnostic> {
        let mut rows = without_comments(lines).map(|line| cells(page, line)).collect::<Result<Vec<_>, _>>()?;
        let is_ruler = |cell: &&str| cell.contains("--") && cell.chars().all(|c| matches!(c, '-' | ':'));
        rows.retain(|row| !row.iter().all(is_ruler));

        let columns = self.0.entry(owner.clone()).or_insert_with(|| usual.collect());
        if let Some(header) = rows.first().map(|first| header(page, first, names)).transpose()?.flatten() {
            *columns = header;
            rows.remove(0);
        }
        if let Some(row) = rows.iter().find(|row| row.len() != columns.len()) {
            let wanted: Vec<_> = columns.iter().map(|&column| names[column].as_str()).collect();
            let message = format!("this row does not have one cell for each of: {}", wanted.join(", "));
            let help = "add or remove cells, or name the columns in a first row";
            return Err(page.mistake(page.between(row[0], row[row.len() - 1]), message).help(help));
        }
        Ok(Table { columns: columns.clone(), rows })
    }
}

/// At least one.
fn cells<'a>(page: &Page, line: &'a str) -> Result<Vec<&'a str>, Diagnostic> {
    let mut cells = Vec::new();
    let mut rest = line.strip_prefix('|');
    while let Some(text) = rest.filter(|text| cells.is_empty() || !is_remark(text)) {
        let (cell, after) = cell::split_first(text, '|');
        cells.push(cell);
        rest = after;
    }
    if rest.is_some() {
        return Ok(cells);
    }
    let help = "write `| a | b |`, close every quote, and start a remark after the row with `#`";
    Err(page.mistake(line, "a row must start and end with `|`").help(help))
}

fn is_remark(text: &str) -> bool {
    text.is_empty() || text.trim_start().starts_with('#') && !text.ends_with('|')
}

/// A first row is a header if more than half of its cells name columns. The others are then slips.
/// So is one in which some cell names a column, and every other nearly does.
fn header(page: &Page, row: &[&str], names: &[Name]) -> Result<Option<Vec<usize>>, Diagnostic> {
    let column = |cell: &str| names.iter().position(|name| name.is(cell));
    let named = row.iter().filter_map(|cell| column(cell)).count();
    if 2 * named <= row.len() {
        let unnamed: Vec<_> =
            names.iter().filter(|name| !row.iter().any(|cell| name.is(cell))).map(Name::as_str).collect();
        let others = row.iter().filter(|cell| column(cell).is_none());
        let slips: Option<Vec<_>> = others.map(|&cell| Some((cell, resembled(cell, &unnamed)?))).collect();
        let Some(&[(cell, name), ..]) = slips.as_deref().filter(|_| named > 0) else { return Ok(None) };
        let help = format!("did you mean `{name}`? If this row holds values, write '{cell}'");
        return Err(page.mistake(cell, format!("there is no column `{cell}`")).help(help));
    }
    let mut columns = Vec::new();
    for cell in row {
        let column = column(cell).ok_or_else(|| page.unknown("column", cell, names.iter().map(Name::as_str)))?;
        if columns.contains(&column) {
            return Err(page.mistake(cell, "this column is named twice").help("remove one of them"));
        }
        columns.push(column);
    }
    Ok(Some(columns))
}

/// The name that a bare word misspells, or is one part of.
fn resembled<'n>(cell: &str, names: &[&'n str]) -> Option<&'n str> {
    let is_word = cell.len() > 2 && cell.chars().all(|c| c.is_alphanumeric() || c == '_');
    let has_part = |name: &&&str| name.split('_').any(|part| part.eq_ignore_ascii_case(cell));
    did_you_mean(cell, names).or_else(|| names.iter().find(has_part)).copied().filter(|_| is_word)
}
