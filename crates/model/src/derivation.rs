//! How the columns that no field holds get their values.

use crate::{Batch, Column, ColumnDef, ColumnSource, Layout, Schema, Time, Value};

/// The derived columns of a schema, each after those that it reads.
pub struct Derivation<'a> {
    schema: &'a Schema,
    columns: Vec<(usize, &'a ColumnDef)>,
}

impl<'a> Derivation<'a> {
    pub fn of(schema: &'a Schema) -> Self {
        let mut columns: Vec<_> = schema.columns.iter().enumerate().filter(|(_, column)| !column.is_read()).collect();
        columns.sort_by_key(|(_, column)| match column.source {
            ColumnSource::Computed { step, .. } => Some(step),
            _ => None,
        });
        Self { schema, columns }
    }

    /// Fills in the derived columns of a row whose others are there. The error names the column that has no value.
    pub fn complete(&self, row: &mut [Value], file_name: &Value) -> Result<(), String> {
        self.complete_partly(row, file_name, &mut Vec::new())?.into_iter().next().map_or(Ok(()), Err)
    }

    /// As `complete`, for a row that may have `unreadable` columns. A column that reads one of those, or that fails,
    /// joins them if the schema can do without it. Gives a message for each that has failed.
    pub fn complete_partly(
        &self,
        row: &mut [Value],
        file_name: &Value,
        unreadable: &mut Vec<usize>,
    ) -> Result<Vec<String>, String> {
        let mut failures = Vec::new();
        for &(index, column @ ColumnDef { name, source, not_null, .. }) in &self.columns {
            match source {
                ColumnSource::Computed { formula, .. } if unreadable.iter().any(|&other| formula.reads(other)) => {
                    if !self.schema.can_do_without(column) {
                        return Err(format!("column `{name}` is computed from what cannot be read, and needs a value"));
                    }
                    unreadable.push(index);
                }
                ColumnSource::Computed { formula, .. } => match formula.evaluate(row) {
                    Ok(value) => row[index] = value,
                    Err(cause) if self.schema.can_do_without(column) => {
                        failures.push(format!("column `{name}`: {cause}"));
                        unreadable.push(index);
                    }
                    Err(cause) => return Err(format!("column `{name}`: {cause}")),
                },
                // Until `stamp`.
                ColumnSource::ArrivalTime { .. } => row[index] = Value::Timestamp(Time(0)),
                ColumnSource::FileName if row[index].is_null() => row[index] = file_name.clone(),
                _ => {}
            }
            if *not_null && row[index].is_null() {
                return Err(format!("column `{name}`: the result is NULL, and the column needs a value"));
            }
        }
        Ok(failures)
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
                let spoilt = batch.unreadable.iter().filter(|(_, read)| formula.reads(*read));
                let spoilt = Vec::from_iter(spoilt.map(|&(row, _)| (row, index)));
                batch.unreadable.extend(spoilt);
                batch.unreadable.sort_unstable();
                batch.unreadable.dedup();
            }
        }
    }
}
