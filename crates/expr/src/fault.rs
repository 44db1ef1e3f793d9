//! Why an expression has no value for a row.

use std::fmt;

/// One pointer wide, so that a result is no larger than a value.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::box_collection, reason = "a `String` is three words")]
pub struct Fault(Box<String>);

pub(crate) type Try<T> = Result<T, Fault>;

impl Fault {
    #[cold]
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new(message.into()))
    }

    #[cold]
    pub fn out_of_range(what: impl fmt::Display) -> Self {
        Self::new(format!("{what} out of range"))
    }

    #[cold]
    pub(crate) fn division_by_zero() -> Self {
        Self::new("division by zero")
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl std::error::Error for Fault {}
