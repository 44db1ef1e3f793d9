//! How the columns that no field holds get their values.

use crate::{Batch, Column, ColumnDef, ColumnSource, Layout, Schema, Time, Value};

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
                // Until `stamp`.
                ColumnSource::ArrivalTime { .. } => row[index] = Value::Timestamp(Time(0)),
                ColumnSource::FileName if row[index].is_null() => row[index] = file_name.clone(),
                _ => {}
            }
            if *not_null && row[index].is_null() {
                return Err(format!("column `{name}`: the result is NULL, and the column needs a value"));
            }
        }
        Ok(())
    }

    /// Gives the rows their arrival time, and computes their columns again. One that fails then keeps its value.
    pub fn stamp(&self, batch: &mut Batch, arrival: Time) {
        for &(index, ColumnDef { ty, source, .. }) in &self.columns {
            let value = |row| match source {
                ColumnSource::ArrivalTime { .. } => Some(Value::Timestamp(arrival)),
                ColumnSource::Computed { formula, .. } => formula.evaluate(&Vec::from_iter(batch.row(row))).ok(),
                _ => None,
            };
            let mut column = Column::new(ty, batch.len());
            (0..batch.len()).for_each(|row| column.push(value(row).unwrap_or_else(|| batch.columns[index].get(row))));
            batch.columns[index] = column;
        }
    }

    /// Computes the columns that the batch did not have when it was logged. Where that fails, the value is NULL.
    pub fn make_up(&self, batch: &mut Batch, logged: &Layout) {
        for &(index, ColumnDef { name, ty, source, .. }) in &self.columns {
            let ColumnSource::Computed { formula, .. } = source else { continue };
            if logged.iter().all(|(other, _)| other != name) {
                let mut column = Column::new(ty, batch.len());
                for row in 0..batch.len() {
                    column.push(formula.evaluate(&Vec::from_iter(batch.row(row))).unwrap_or(Value::Null));
                }
                batch.columns[index] = column;
            }
        }
    }
}
