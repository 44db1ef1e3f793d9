//! The types of columns and expressions.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Stored formats hold a variant's index: add new ones at the end.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    /// The type of a bare `NULL`, which fits anywhere.
    Null,
    Boolean,
    BigInt,
    Double,
    /// The precision and scale, where they are declared. A computed decimal keeps the digits that it has.
    Decimal(Option<(u8, u8)>),
    Varchar,
    Timestamp,
    Date,
    Interval,
    Inet,
    Array(Box<Type>),
}

impl Type {
    pub fn is_numeric(&self) -> bool {
        matches!(self, Self::BigInt | Self::Double | Self::Decimal(_))
    }

    /// An array of this type.
    #[must_use]
    pub fn array(self) -> Self {
        Self::Array(Box::new(self))
    }

    pub fn element(&self) -> Option<&Self> {
        if let Self::Array(element) = self { Some(element) } else { None }
    }

    /// Whether each of its values is one of `wider` as it stands.
    pub fn fits_in(&self, wider: &Self) -> bool {
        match (self, wider) {
            (Self::Decimal(_), Self::Decimal(None)) => true,
            (Self::Decimal(Some((digits, scale))), Self::Decimal(Some((more_digits, more_scale)))) => {
                scale <= more_scale && digits - scale <= more_digits - more_scale
            }
            (Self::Array(element), Self::Array(wider)) => element.fits_in(wider),
            _ => self == wider,
        }
    }

    /// Whether each of its values becomes one of `wider`, if need be as a number of another kind.
    pub fn widens_to(&self, wider: &Self) -> bool {
        self.fits_in(wider) || matches!((self, wider), (Self::BigInt, Self::Decimal(_) | Self::Double))
    }

    /// How many arrays it nests.
    pub fn depth(&self) -> usize {
        self.element().map_or(0, |element| element.depth() + 1)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Null => "NULL",
            Self::Boolean => "BOOLEAN",
            Self::BigInt => "BIGINT",
            Self::Double => "DOUBLE",
            Self::Decimal(None) => "DECIMAL",
            Self::Decimal(Some((precision, scale))) => return write!(f, "DECIMAL({precision},{scale})"),
            Self::Varchar => "VARCHAR",
            Self::Timestamp => "TIMESTAMP",
            Self::Date => "DATE",
            Self::Interval => "INTERVAL",
            Self::Inet => "INET",
            Self::Array(element) => return write!(f, "ARRAY<{element}>"),
        })
    }
}
