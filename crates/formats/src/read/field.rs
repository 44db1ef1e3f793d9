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
    /// With its declared precision and scale.
    Decimal(Option<(u8, u8)>),
    Time,
    Text,
    /// Text that nobody will look at. It is checked as any other, but the usual values, and missing ones, become empty.
    Unwanted,
    Nothing,
}

impl Quick {
    fn of(ty: &Type, nullstr: Option<&str>) -> Self {
        match ty {
            Type::Varchar if nullstr.is_none() => Self::Text,
            _ if nullstr.is_some_and(|null| null.contains(|it: char| it.is_ascii_digit())) => Self::Nothing,
            Type::BigInt => Self::Integer,
            Type::Double => Self::Double,
            Type::Decimal(declared) => Self::Decimal(*declared),
            Type::Timestamp => Self::Time,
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

    /// Pushes a CSV cell or a pattern's group, which is NULL if it is empty.
    #[inline(always)]
    pub fn push_cell(&self, column: &mut Column, cell: &str, separators: Separators) -> Result<(), Unfit> {
        if cell.is_empty() { self.push_null(column, "is empty") } else { self.push_text(column, cell, separators) }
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

    pub fn may_be_null(&self) -> bool {
        !self.def.not_null && self.def.why_it_must_be_given().is_none()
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
            Type::BigInt if let Ok(number) = text.parse() => Ok(Value::BigInt(number)),
            Type::Double
                if separators.has_decimal_point()
                    && let Ok(number) = text.parse::<f64>()
                    && number.is_finite() =>
            {
                Ok(Value::Double(number))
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
