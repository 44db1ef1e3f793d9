//! One column's way from text to a value, shared by all formats.

use epzilla_model::read::{self, Step, TimeReader, Yearless, quote};
use epzilla_model::{Column, ColumnDef, Schema, Type, Value};

use super::number::{self, Separators};

pub(super) struct Field {
    pub def: ColumnDef,
    pub times: TimeReader,
    nullstr: Option<String>,
    pub quick: Quick,
    /// The steps of its path from the first `[*]` on. The walk goes as far as that array.
    pub within_array: Vec<Step>,
}

/// Why nothing was pushed.
pub(super) enum Unfit {
    /// With a message that names the column.
    Unreadable(String),
    /// Its year depends on the records before it, so only the general way can push it.
    Yearless(Yearless),
}

/// The values that a column can take without the general way.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Quick {
    Integer,
    Double,
    Epoch,
    Text,
    Nothing,
}

impl Quick {
    fn of(ty: &Type, nullstr: Option<&str>) -> Self {
        match ty {
            Type::Varchar if nullstr.is_none() => Self::Text,
            _ if nullstr.is_some_and(|null| null.parse::<f64>().is_ok_and(f64::is_finite)) => Self::Nothing,
            Type::BigInt => Self::Integer,
            Type::Double => Self::Double,
            Type::Timestamp => Self::Epoch,
            _ => Self::Nothing,
        }
    }
}

impl Field {
    pub fn all(schema: &Schema) -> Result<Vec<Self>, String> {
        let zone = schema.read.timezone.as_deref().map(read::zone).transpose()?;
        let field = |def: &ColumnDef| Self {
            def: def.clone(),
            times: TimeReader { format: def.format.clone(), zone: zone.clone() },
            nullstr: schema.read.nullstr.clone(),
            quick: Quick::of(&def.ty, schema.read.nullstr.as_deref()),
            within_array: def
                .from
                .iter()
                .flat_map(|path| path.steps())
                .skip_while(|step| **step != Step::Each)
                .cloned()
                .collect(),
        };
        Ok(schema.columns.iter().map(field).collect())
    }

    /// As `push_leading_number`, but only within a window of fixed size, which spares all tests for the end of the
    /// text.
    ///
    /// `quick` is the field's own. `ends` also gets the byte after the number.
    #[inline(always)]
    pub fn push_short_number(
        &self,
        quick: Quick,
        column: &mut Column,
        bytes: &[u8],
        ends: impl Fn(usize, u8) -> bool,
    ) -> Option<usize> {
        let window: &[u8; 32] = bytes.first_chunk()?;
        let ends = |len| window.get(len).is_some_and(|&next| ends(len, next));
        match quick {
            Quick::Integer | Quick::Epoch if let Some((value, len)) = number::short_integer(window) => {
                ends(len).then_some(())?;
                if quick == Quick::Epoch {
                    column.push_time(self.times.epoch(value)?)
                } else {
                    column.push_integer(value)
                }
                Some(len)
            }
            Quick::Double if let Some((value, len)) = number::short_double(window) => {
                ends(len).then(|| column.push_double(value)).map(|()| len)
            }
            Quick::Text | Quick::Nothing => None,
            _ => self.push_other_number(column, window, &ends),
        }
    }

    #[inline(never)]
    fn push_other_number(&self, column: &mut Column, bytes: &[u8], ends: &dyn Fn(usize) -> bool) -> Option<usize> {
        self.push_leading_number(column, bytes, ends)
    }

    /// Pushes the plain number at the start of `bytes` and gives its length, where that is quick and beyond doubt.
    #[inline(always)]
    fn push_leading_number(&self, column: &mut Column, bytes: &[u8], ends: impl Fn(usize) -> bool) -> Option<usize> {
        match self.quick {
            Quick::Integer => {
                let (value, len) = number::leading_integer(bytes).filter(|&(_, len)| ends(len))?;
                column.push_integer(value);
                Some(len)
            }
            Quick::Double => {
                let (value, len) = number::leading_double(bytes).filter(|&(_, len)| ends(len))?;
                column.push_double(value);
                Some(len)
            }
            Quick::Epoch => {
                let (count, len) = number::leading_integer(bytes).filter(|&(_, len)| ends(len))?;
                column.push_time(self.times.epoch(count)?);
                Some(len)
            }
            Quick::Text | Quick::Nothing => None,
        }
    }

    /// Pushes a CSV cell or a pattern's group, which is NULL if it is empty.
    #[inline(always)]
    pub fn push_cell(&self, column: &mut Column, cell: &str, separators: Separators) -> Result<(), Unfit> {
        if cell.is_empty() {
            return self.push_null(column, "is empty");
        } else if self.quick == Quick::Text {
            column.push_text(cell);
            return Ok(());
        }
        let quick = separators.has_decimal_point()
            && self.push_leading_number(column, cell.as_bytes(), |len| len == cell.len()).is_some();
        if quick { Ok(()) } else { self.push_text(column, cell, separators) }
    }

    pub fn push_text(&self, column: &mut Column, text: &str, separators: Separators) -> Result<(), Unfit> {
        if self.nullstr.as_deref() == Some(text) {
            self.push_null(column, "is the `nullstr`")
        } else if matches!(self.def.ty, Type::Varchar) {
            column.push_text(text);
            Ok(())
        } else {
            self.push_parsed(column, text.trim(), separators)
        }
    }

    /// `state` says what is the matter with the field, as in "is missing".
    pub fn push_null(&self, column: &mut Column, state: &str) -> Result<(), Unfit> {
        if let Some(reason) = self.def.why_it_must_be_given() {
            return Err(self.blame(&format!("{} {state}; {reason}", quote(self.def.field()))));
        } else if self.def.not_null {
            return Err(self.blame(&format!("{} {state}, and the column needs a value", quote(self.def.field()))));
        }
        column.push(Value::Null);
        Ok(())
    }

    fn push_parsed(&self, column: &mut Column, text: &str, separators: Separators) -> Result<(), Unfit> {
        let value = match &self.def.ty {
            _ if text.is_empty() => return self.push_null(column, "is empty"),
            Type::Timestamp => {
                column.push_time(self.times.time(text).map_err(|cause| self.explain(cause, text))?);
                return Ok(());
            }
            ty if ty.is_numeric() => number::parse(ty, text, separators),
            ty => read::parse_with(ty, text, &self.times),
        };
        column.push(value.map_err(|cause| self.explain(cause, text))?);
        Ok(())
    }

    #[cold]
    fn explain(&self, mut cause: String, text: &str) -> Unfit {
        if matches!(self.def.ty, Type::Timestamp | Type::Date)
            && let Some(time) = self.times.yearless(text)
        {
            return Unfit::Yearless(time);
        }
        if !self.def.not_null && is_like_null(text) {
            cause += &format!("; if it means NULL, set the option nullstr = {}", quote(text));
        }
        self.blame(&cause)
    }

    pub fn blame(&self, cause: &str) -> Unfit {
        Unfit::Unreadable(format!("column `{}`: {cause}", self.def.name))
    }
}

/// Whether some programs write this for a missing value.
pub(super) fn is_like_null(text: &str) -> bool {
    let words = ["na", "n/a", "#n/a", "null", "none", "nil", "nan", "nat", "-", "?", "\\n"];
    words.iter().any(|word| text.eq_ignore_ascii_case(word))
}
