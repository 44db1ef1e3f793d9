//! Tables of functions, written as plain Rust.
//!
//! A row's Rust types give its SQL signature. It gives NULL if any argument is NULL, and it can fail if it returns a
//! [`Try`], unless its `safe if` rule accepts the arguments. Rows of one name are overloads; the first wins a tie.
//!
//! A stored plan names a row by its signature. So a released row stays, and keeps its meaning.

use std::fmt;
use std::hash::{Hash, Hasher};

use epzilla_model::{Date, Inet, Interval, Text, Time, Type, Value};
use rust_decimal::Decimal;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Expr;
use crate::fault::Try;

pub(crate) struct Builtin {
    pub name: &'static str,
    pub parameters: &'static [Type],
    pub result: Type,
    /// Whether a call with these arguments cannot fail.
    pub is_safe: fn(&[Expr]) -> bool,
    pub run: fn(&[&Value]) -> Try<Value>,
}

macro_rules! table {
    ($($name:literal ($($argument:ident: $ty:ty),*) -> $result:ty = $body:expr $(, safe if $safe:expr)?;)*) => {
        pub(super) static TABLE: &[$crate::function::builtin::Builtin] = {
            use epzilla_model::Value;
            use $crate::function::builtin::{Argument, Builtin, Outcome};
            &[$(Builtin {
                name: $name,
                parameters: &[$(<$ty as Argument>::TYPE),*],
                result: <$result as Outcome>::TYPE,
                is_safe: table!(@safe $result $(, $safe)?),
                run: |values| {
                    fn run($($argument: $ty),*) -> $result {
                        $body
                    }
                    let [$($argument),*] = values else { return Ok(Value::Null) };
                    $(let Some($argument) = <$ty as Argument>::of($argument) else { return Ok(Value::Null) };)*
                    run($($argument),*).into_value()
                },
            }),*]
        };
    };
    (@safe $result:ty) => { |_| !<$result as Outcome>::CAN_FAIL };
    (@safe $result:ty, $safe:expr) => { $safe };
}

pub(crate) trait Argument<'a>: Sized {
    const TYPE: Type;
    fn of(value: &'a Value) -> Option<Self>;
}

pub(crate) trait Outcome {
    const TYPE: Type;
    const CAN_FAIL: bool = false;
    fn into_value(self) -> Try<Value>;
}

macro_rules! plain_types {
    ($($rust:ty => $variant:ident $(($detail:expr))?),*) => {$(
        impl Argument<'_> for $rust {
            const TYPE: Type = Type::$variant $(($detail))?;
            fn of(value: &Value) -> Option<Self> {
                if let Value::$variant(inner) = value { Some(*inner) } else { None }
            }
        }

        impl Outcome for $rust {
            const TYPE: Type = Type::$variant $(($detail))?;
            fn into_value(self) -> Try<Value> {
                Ok(Value::$variant(self))
            }
        }
    )*};
}

plain_types!(
    bool => Boolean, i64 => BigInt, f64 => Double, Decimal => Decimal(None),
    Time => Timestamp, Date => Date, Interval => Interval, Inet => Inet
);

impl<'a> Argument<'a> for &'a str {
    const TYPE: Type = Type::Varchar;
    fn of(value: &'a Value) -> Option<Self> {
        value.as_str()
    }
}

impl Outcome for Text {
    const TYPE: Type = Type::Varchar;
    fn into_value(self) -> Try<Value> {
        crate::cost::spend_on_making(&self);
        Ok(Value::Varchar(self))
    }
}

impl<T: Outcome> Outcome for Option<T> {
    const TYPE: Type = T::TYPE;

    fn into_value(self) -> Try<Value> {
        self.map_or(Ok(Value::Null), T::into_value)
    }
}

impl<T: Outcome> Outcome for Try<T> {
    const TYPE: Type = T::TYPE;
    const CAN_FAIL: bool = true;
    fn into_value(self) -> Try<Value> {
        self?.into_value()
    }
}

/// For `safe if`: whether an argument is a constant number that passes a test.
pub(super) fn constant_at(arguments: &[Expr], index: usize, test: fn(f64) -> bool) -> bool {
    arguments.get(index).and_then(Expr::as_literal).and_then(super::cast::to_double).is_some_and(test)
}

impl Builtin {
    pub fn is_operator(&self) -> bool {
        !self.name.starts_with(char::is_alphabetic)
    }

    fn signature(&self) -> (&str, &[Type]) {
        (self.name, self.parameters)
    }
}

impl PartialEq for Builtin {
    fn eq(&self, other: &Self) -> bool {
        self.signature() == other.signature()
    }
}

impl Eq for Builtin {}

impl Hash for Builtin {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.signature().hash(state);
    }
}

impl Serialize for Builtin {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.signature().serialize(serializer)
    }
}

fn every() -> impl Iterator<Item = &'static Builtin> {
    super::builtins().chain(super::variadic::ALL).chain(super::array::ALL).chain(super::json::ALL)
}

impl<'de> Deserialize<'de> for &'static Builtin {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (name, parameters) = <(String, Vec<Type>)>::deserialize(deserializer)?;
        let found = every().find(|builtin| builtin.signature() == (&name, &parameters));
        found.ok_or_else(|| D::Error::custom(format!("this release has no function `{name}` for these types")))
    }
}

impl fmt::Debug for Builtin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.signature().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use epzilla_model::codec::tagged;

    use super::*;

    #[test]
    fn each_is_found_again_by_its_signature() {
        for builtin in every() {
            assert!(
                std::ptr::eq(tagged::decode::<&Builtin>(&tagged::encode(builtin)).unwrap(), builtin),
                "{builtin:?}"
            );
        }
    }
}
