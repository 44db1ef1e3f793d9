//! Finds the header and the delimiter: the first line that, split somehow, names every declared column.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;

use epzilla_model::read::quote;
use epzilla_model::{Column, Schema, Type};

use super::{Cutter, Table, announced_delimiter, cells, is_comment, quotings};
use crate::read::ReadError;
use crate::read::encoding::{as_text, complaint};
use crate::read::field::{Field, Unfit};
use crate::read::names::Names;
use crate::read::number::Separators;
use crate::read::window::Window;

const DELIMITERS: &[u8] = b",;\t| ";
/// How many of a header's names a message lists.
pub(in crate::read) const NAMES_SHOWN: usize = 40;

pub(in crate::read) struct HeaderSearch<'a> {
    schema: &'a Schema,
    fields: &'a [Field],
    /// Declared, or announced by a line such as `sep=;`.
    delimiter: Option<u8>,
    /// The lines so far that were not blank, and the first of them.
    titles: usize,
    first_title: String,
    /// The line that came nearest to being the header.
    nearest: Option<Split>,
}

/// A line, split at one delimiter.
struct Split {
    delimiter: u8,
    cells: Vec<String>,
    end: usize,
    /// For each column, the cells that name it best.
    matches: Vec<Vec<usize>>,
    /// What is to be said if it has bytes that are not valid.
    complaint: Option<String>,
}

impl<'a> HeaderSearch<'a> {
    pub fn new(schema: &'a Schema, fields: &'a [Field]) -> Self {
        Self { schema, fields, delimiter: schema.read.delimiter, titles: 0, first_title: String::new(), nearest: None }
    }

    /// If the line settles the layout, consumes all that comes before the first row.
    pub fn try_line(&mut self, window: &mut Window, line: Range<usize>) -> Result<Option<(Cutter, Table)>, ReadError> {
        let text = as_text(&window.bytes()[line.clone()]).into_owned();
        if let Some(delimiter) = announced_delimiter(&text) {
            self.delimiter.get_or_insert(delimiter);
            return Ok(None);
        }
        if text.trim().bytes().all(|byte| DELIMITERS.contains(&byte)) {
            return Ok(None);
        }
        let splits = self.splits(window, line.clone())?;
        let header = self.schema.read.header;
        let is_first_row = |split: &&Split| !is_comment(text.trim()) && self.is_first_row(split);
        let (table, start) = if let Some(split) =
            splits.first().filter(|split| header != Some(false) && self.is_header(split))
        {
            if let Some(complaint) = &split.complaint {
                window.note(complaint.clone());
            }
            for column in split.missing().filter(|_| !self.schema.read.is_sparse) {
                window.note(format!(
                    "the header lacks the column `{}`, which is left NULL",
                    self.fields[column].def.field()
                ));
            }
            (
                self.by_name(split, as_text(&window.bytes()[line.start..split.end]).trim_end_matches(['\r', '\n']))?,
                split.end,
            )
        } else if let Some(split) = splits.iter().find(is_first_row) {
            if header.is_none() {
                window.note("there is no header, so the cells are read in the order of the declared columns; if that is right, set the option header = 'false'".into());
            }
            (self.by_position(split), line.start)
        } else {
            return self.pass_over(&text, splits).map(|()| None);
        };
        if self.titles > 0 {
            let lines = if self.titles == 1 { "1 line".into() } else { format!("{} lines", self.titles) };
            window.note(format!("skipped {lines} above the table, starting with {}", self.first_title));
        }
        window.consume(start);
        Ok(Some((Cutter::new(table.clone(), self.schema.read.decimal_separator), table)))
    }

    /// Why no header was found.
    pub fn failure(&self) -> ReadError {
        let Some(nearest) = &self.nearest else {
            return ReadError::Unusable("there is neither a CSV header nor a JSON record at the start; check the file, or set the option `format` or `encoding`".into());
        };
        if nearest.cells.iter().any(|cell| cell.contains('\0')) {
            return ReadError::Unusable(
                "this is binary data; export it as CSV or JSON Lines, or set the option `encoding`".into(),
            );
        }
        let missing: Vec<_> =
            nearest.missing().map(|column| format!("`{}`", self.fields[column].def.field())).collect();
        let mut present: Vec<_> = nearest.cells.iter().take(NAMES_SHOWN).map(|cell| quote(cell)).collect();
        present.extend((nearest.cells.len() > NAMES_SHOWN).then(|| "...".into()));
        let fix = if let Some(complaint) = &nearest.complaint {
            complaint
        } else if let Some(reason) = nearest.missing().find_map(|at| self.fields[at].def.why_it_must_be_given()) {
            reason
        } else if self.schema.read.encoding().is_some() && !nearest.cells.iter().all(|cell| cell.is_ascii()) {
            "check the option `encoding`, or say where a column is with FROM 'its header'"
        } else if missing.len() < self.fields.len() {
            "rename the column, or say where it is with FROM 'its header'"
        } else {
            "name headers with FROM 'its header', or set one of the options `delimiter`, header = 'false' (for rows alone) and `pattern` (for text lines)"
        };
        let plural = if missing.len() == 1 { "" } else { "s" };
        ReadError::Unusable(format!(
            "the header lacks the column{plural} {}: it has {}; {fix}",
            missing.join(", "),
            present.join(", ")
        ))
    }

    /// The ways to split the record that starts with this line, the likeliest first.
    fn splits(&self, window: &mut Window, line: Range<usize>) -> Result<Vec<Split>, ReadError> {
        let mut splits = Vec::new();
        for &delimiter in self.delimiter.as_ref().map_or(DELIMITERS, std::slice::from_ref) {
            let quotings = quotings(self.schema.read.quoting, delimiter);
            let end = cells::end_of_long_record(window, line.clone(), delimiter, quotings[0], usize::MAX, |_| false)?
                .unwrap_or(line.end);
            let record = as_text(&window.bytes()[line.start..end]);
            let text = record.trim_end_matches(['\r', '\n']);
            let Some(cells) = quotings.iter().find_map(|&quoting| cells::texts(text, delimiter, quoting)) else {
                continue;
            };
            let cells: Vec<_> = cells.into_iter().map(Cow::into_owned).collect();
            let names = Names::new(&cells);
            let matches = self.fields.iter().map(|field| names.find(field.def.field()).to_vec()).collect();
            let complaint = matches!(record, Cow::Owned(_)).then(|| complaint("the header", window.source().encoding));
            let split = Split { delimiter, cells, end, matches, complaint };
            // Any title has spaces, so they count only between the declared names and nothing else.
            let is_exact = || split.missing().count() == 0 && split.named() == self.fields.len();
            if delimiter != b' ' || self.delimiter.is_some() || is_exact() {
                splits.push(split);
            }
        }
        splits.sort_by_key(Split::distance);
        Ok(splits)
    }

    /// It may lack columns that were added later, but only if it has no other name, which might be one of them misspelt.
    fn is_header(&self, split: &Split) -> bool {
        let is_gained = |column: usize| self.schema.read.gained.contains(&self.fields[column].def.name);
        let known = || split.matches.iter().flatten().collect::<BTreeSet<_>>().len();
        let is_optional = |column: usize| self.schema.read.lets_input_lack(&self.fields[column].def);
        split.missing().count() == 0
            || split.missing().all(is_gained) && split.named() > 0 && known() == split.named()
            || split.missing().all(is_optional) && known() > 0
    }

    /// Unless `header` is declared, the table's first line must hold a value of the right type for each column.
    fn is_first_row(&self, split: &Split) -> bool {
        if let Some(header) = self.schema.read.header {
            return !header;
        }
        let separators = Separators::initial(self.schema.read.decimal_separator, Some(split.delimiter));
        let pairs = || self.fields.iter().zip(&split.cells);
        self.nearest.as_ref().is_none_or(|title| title.named() == 1 && self.fields.len() > 1)
            && split.cells.len() == self.fields.len()
            && pairs().any(|(field, cell)| field.def.ty != Type::Varchar && !cell.is_empty())
            && pairs().all(|(field, cell)| {
                !matches!(
                    field.push_cell(&mut Column::new(&field.def.ty, 1), cell, separators),
                    Err(Unfit::Unreadable(_))
                )
            })
    }

    /// Gives up early, for the sake of a pipe, when a row follows a header that has most of the columns.
    fn pass_over(&mut self, text: &str, splits: Vec<Split>) -> Result<(), ReadError> {
        if self.titles == 0 {
            self.first_title = quote(text.trim());
        }
        self.titles += 1;
        let Some(split) = splits.into_iter().next().filter(|_| !is_comment(text.trim())) else { return Ok(()) };
        match &self.nearest {
            Some(nearest) if nearest.distance() <= split.distance() => {
                let is_header =
                    2 * nearest.missing().count() < self.fields.len() && nearest.cells.len() == split.cells.len();
                return if is_header { Err(self.failure()) } else { Ok(()) };
            }
            _ => self.nearest = Some(split),
        }
        Ok(())
    }

    fn by_name(&self, split: &Split, header: &str) -> Result<Table, ReadError> {
        let positions = self.fields.iter().zip(&split.matches).map(|(field, matches)| match matches[..] {
            [] => Ok(None),
            [position] => Ok(Some(position)),
            _ => Err(ReadError::Unusable(format!(
                "the header has {} columns called `{}`; rename all but one",
                matches.len(),
                field.def.field()
            ))),
        });
        Ok(Table {
            delimiter: split.delimiter,
            quotings: quotings(self.schema.read.quoting, split.delimiter),
            positions: positions.collect::<Result<_, _>>()?,
            named: split.named(),
            // A cell without a name may be that of a missing column, so it must stay empty.
            width: if split.missing().count() == 0 { split.cells.len() } else { split.named() },
            // In a single column, the header's word may well be a value too.
            header: (split.cells.len() > 1).then(|| header.into()),
        })
    }

    fn by_position(&self, split: &Split) -> Table {
        let named = self.fields.len();
        Table {
            delimiter: split.delimiter,
            quotings: quotings(self.schema.read.quoting, split.delimiter),
            positions: (0..named).map(Some).collect(),
            named,
            width: named.max(split.cells.len()),
            header: None,
        }
    }
}

impl Split {
    fn missing(&self) -> impl Iterator<Item = usize> {
        (0..self.matches.len()).filter(|&column| self.matches[column].is_empty())
    }

    /// The number of cells up to the last that is not empty.
    fn named(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    /// Less is more like the header.
    fn distance(&self) -> impl Ord + use<> {
        (self.missing().count(), std::cmp::Reverse(self.named()))
    }
}
