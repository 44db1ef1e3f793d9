//! Brings a batch that was logged under an earlier declaration into the columns of a later one.

use std::collections::BTreeMap;

use super::{Batch, Column};
use crate::{Name, Type, Value};

/// A stream's or table's columns, in order.
pub type Layout = [(Name, Type)];

impl Batch {
    /// Columns are matched by name. One that it lacks, or has in a type that does not widen, is all NULL.
    pub fn conformed(&self, from: &Layout, to: &Layout) -> Self {
        let places: BTreeMap<_, _> =
            from.iter().take(self.columns.len()).enumerate().map(|(at, (name, _))| (name, at)).collect();
        let source = |(name, ty): &(Name, Type)| places.get(name).copied().filter(|&at| from[at].1.widens_to(ty));
        let column = |wanted @ (_, ty): &(Name, Type)| match source(wanted) {
            Some(at) if from[at].1.fits_in(ty) => self.columns[at].clone(),
            known => {
                let mut column = Column::new(ty, self.len());
                for row in 0..self.len() {
                    column.push(known.map_or(Value::Null, |at| widened(self.columns[at].get(row), ty)));
                }
                column
            }
        };
        let unreadable = self.unreadable_moved(to.iter().map(source));
        Self { columns: to.iter().map(column).collect(), origins: self.origins.clone(), unreadable }
    }
}

fn widened(value: Value, to: &Type) -> Value {
    match (value, to) {
        (Value::BigInt(number), Type::Double) => Value::Double(number as f64),
        (Value::BigInt(number), Type::Decimal(_)) => Value::Decimal(number.into()),
        (value, _) => value,
    }
}
