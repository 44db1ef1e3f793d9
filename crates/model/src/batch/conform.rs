//! Brings a batch that was logged under an earlier declaration into the columns of a later one.

use super::{Batch, Column};
use crate::{Name, Type, Value};

/// A stream's or table's columns, in order.
pub type Layout = [(Name, Type)];

impl Batch {
    /// Columns are matched by name. One that it lacks, or has in a type that does not widen, is all NULL.
    pub fn conformed(&self, from: &Layout, to: &Layout) -> Self {
        let column = |(name, ty): &(Name, Type)| {
            let known = from.iter().zip(&self.columns).find(|((other, old), _)| other == name && old.widens_to(ty));
            match known {
                Some(((_, old), column)) if old.fits_in(ty) => column.clone(),
                _ => {
                    let mut column = Column::new(ty, self.len());
                    (0..self.len())
                        .for_each(|row| column.push(known.map_or(Value::Null, |(_, it)| widened(it.get(row), ty))));
                    column
                }
            }
        };
        Self { columns: to.iter().map(column).collect(), origins: self.origins.clone() }
    }
}

fn widened(value: Value, to: &Type) -> Value {
    match (value, to) {
        (Value::BigInt(number), Type::Double) => Value::Double(number as f64),
        (Value::BigInt(number), Type::Decimal(_)) => Value::Decimal(number.into()),
        (value, _) => value,
    }
}
