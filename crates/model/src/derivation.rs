//! How the columns that no field holds get their values.

use crate::{ColumnDef, ColumnSource, Schema, Value};

/// The derived columns of a schema, each after those that it reads.
pub struct Derivation<'a> {
    columns: Vec<(usize, &'a ColumnDef)>,
}

impl<'a> Derivation<'a> {
    pub fn of(schema: &'a Schema) -> Self {
        let mut columns: Vec<_> = schema.columns.iter().enumerate().filter(|(_, column)| !column.is_read()).collect();
        columns.sort_by_key(|(_, column)| match column.source {
            ColumnSource::Computed { step, .. } => Some(step),
            _ => None,
        });
        Self { columns }
    }

    /// Fills in the derived columns of a row whose others are there. The error names the column that has no value.
    pub fn complete(&self, row: &mut [Value], file_name: &Value) -> Result<(), String> {
        for &(index, ColumnDef { name, source, not_null, .. }) in &self.columns {
            match source {
                ColumnSource::Computed { formula, .. } => {
                    row[index] = formula.evaluate(row).map_err(|cause| format!("column `{name}`: {cause}"))?;
                }
                _ if row[index].is_null() => row[index] = file_name.clone(),
                _ => {}
            }
            if *not_null && row[index].is_null() {
                return Err(format!("column `{name}`: the result is NULL, and the column needs a value"));
            }
        }
        Ok(())
    }
}
