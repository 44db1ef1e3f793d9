//! Conditions with Sigma's two truth values, and their SQL.
//!
//! A test of a missing field is NULL in SQL and false in Sigma. `AND`, `OR` and `WHERE` treat the two alike, but SQL's
//! `NOT` leaves a NULL as it is, which would lose the event. So a negation is written `IS NOT TRUE`.

/// Up to this many bytes, a condition stands on one line.
const LINE: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub enum Logic {
    /// SQL that binds more tightly than `AND`.
    Test(String),
    All(Vec<Logic>),
    Any(Vec<Logic>),
    Not(Box<Logic>),
    AtLeast(u64, Vec<Logic>),
}

impl Logic {
    pub const TRUE: Self = Self::All(Vec::new());

    pub fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        let flat = parts.into_iter().flat_map(|part| if let Self::All(inner) = part { inner } else { vec![part] });
        <[Self; 1]>::try_from(Vec::from_iter(flat)).map_or_else(Self::All, |[only]| only)
    }

    pub fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        let flat = parts.into_iter().flat_map(|part| if let Self::Any(inner) = part { inner } else { vec![part] });
        <[Self; 1]>::try_from(Vec::from_iter(flat)).map_or_else(Self::Any, |[only]| only)
    }

    pub fn negated(self) -> Self {
        Self::Not(Box::new(self))
    }

    pub fn has_negation(&self) -> bool {
        match self {
            Self::Test(_) => false,
            Self::Not(_) => true,
            Self::All(parts) | Self::Any(parts) | Self::AtLeast(_, parts) => parts.iter().any(Self::has_negation),
        }
    }

    /// Lines after the first are indented by `depth` steps or more.
    pub fn sql(&self, depth: usize) -> String {
        let operand = |part: &Self| match part {
            Self::All(_) | Self::Any(_) => format!("({})", part.sql(depth + 1)),
            _ => part.sql(depth),
        };
        let joined = |parts: Vec<String>, operator: &str| {
            let is_short = parts.iter().map(|part| part.len() + 5).sum::<usize>() <= LINE;
            let gap = if is_short { " ".into() } else { format!("\n{}", "  ".repeat(depth)) };
            parts.join(&format!("{gap}{operator} "))
        };
        match self {
            Self::Test(sql) => sql.clone(),
            Self::All(parts) if parts.is_empty() => "TRUE".into(),
            Self::Any(parts) if parts.is_empty() => "FALSE".into(),
            Self::All(parts) => joined(parts.iter().map(operand).collect(), "AND"),
            Self::Any(parts) => joined(parts.iter().map(operand).collect(), "OR"),
            Self::Not(inner) => format!("({}) IS NOT TRUE", inner.sql(depth + 1)),
            Self::AtLeast(count, parts) => {
                let ones = parts.iter().map(|part| format!("if({}, 1, 0)", part.sql(depth + 1)));
                format!("{} >= {count}", joined(ones.collect(), "+"))
            }
        }
    }
}
