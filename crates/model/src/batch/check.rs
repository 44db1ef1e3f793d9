//! Whether a batch from elsewhere holds only what reading its stream's input could have given.

use std::mem::discriminant;
use std::ops::RangeInclusive;

use rust_decimal::Decimal;

use super::{Batch, Column, Data};
use crate::{ColumnDef, Time, Type, Value};

impl Batch {
    /// The error names the first column that is not as `defs` declare it.
    pub fn check(&self, defs: &[ColumnDef]) -> Result<(), String> {
        if self.columns.len() != defs.len() {
            return Err(format!("it has {} columns, and should have {}", self.columns.len(), defs.len()));
        }
        let may_be_unreadable = |column: usize| defs.get(column).is_some_and(|def| !def.not_null);
        if !self.unreadable.is_sorted_by_key(|&(row, _)| row)
            || !self.unreadable.iter().all(|&(row, column)| row < self.len() && may_be_unreadable(column))
        {
            return Err("it marks a field as unreadable that must have a value".into());
        }
        let mut columns = self.columns.iter().zip(defs);
        columns.try_for_each(|(column, def)| column.check(def).map_err(|flaw| format!("column `{}` {flaw}", def.name)))
    }
}

impl ColumnDef {
    /// Whether the value is NULL, or a valid one of the column's type.
    pub fn takes(&self, value: &Value) -> bool {
        fits(value, &self.ty, &self.times())
    }

    /// A formula may leave the years that can be read, but never reaches the ends of time.
    fn times(&self) -> RangeInclusive<Time> {
        if self.is_read() { Time::EARLIEST..=Time::LATEST } else { Time(i64::MIN + 1)..=Time(i64::MAX - 1) }
    }
}

impl Column {
    fn check(&self, def: &ColumnDef) -> Result<(), String> {
        let times = def.times();
        let others = if let Data::Other(values) = &self.data { &values[..] } else { &[] };
        if discriminant(&self.data) != discriminant(&Self::new(&def.ty, 0).data)
            || !others.iter().all(|value| fits(value, &def.ty, &times))
        {
            Err(format!("has a value that is no valid {}", def.ty))
        } else if def.not_null && (self.nulls.contains(&true) || others.iter().any(Value::is_null)) {
            Err("has a NULL, and needs a value".into())
        } else if !self.times().iter().all(|time| times.contains(time)) {
            Err("has a time outside the years 1 to 9999".into())
        } else {
            Ok(())
        }
    }
}

fn fits(value: &Value, ty: &Type, times: &RangeInclusive<Time>) -> bool {
    match (value, ty) {
        (Value::Null, _) => true,
        (Value::Array(elements), Type::Array(ty)) => elements.iter().all(|element| fits(element, ty, times)),
        (Value::Decimal(number), Type::Decimal(_)) => number.scale() <= Decimal::MAX_SCALE,
        (Value::Timestamp(time), Type::Timestamp) => times.contains(time),
        (Value::Date(date), Type::Date) => times.contains(&date.start()),
        (Value::Inet(inet), Type::Inet) => inet.prefix() <= inet.width() && (inet.is_v6() || inet.bits() << 32 == 0),
        _ => value.ty() == *ty,
    }
}
