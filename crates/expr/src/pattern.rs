//! Constant patterns for text, in the simplest form that means the same, so that an index can use them.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use epzilla_model::Text;
use regex::Regex;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Fault, LikePattern, MAX_PATTERN_BYTES};

/// It is part of stored plans, as [`Expr`](crate::Expr) is.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TextPattern {
    Contains(Text),
    Prefix(Text),
    Suffix(Text),
    Like(LikePattern),
    Regex(RegexPattern),
}

impl TextPattern {
    #[inline]
    pub fn matches(&self, text: &str) -> bool {
        match self {
            Self::Contains(part) => text.contains(part.as_str()),
            Self::Prefix(part) => text.starts_with(part.as_str()),
            Self::Suffix(part) => text.ends_with(part.as_str()),
            Self::Like(pattern) => pattern.matches(text),
            Self::Regex(pattern) => pattern.matches(text),
        }
    }
}

/// A regular expression that may match anywhere in a text, in time linear in that text.
#[derive(Clone, Debug)]
pub struct RegexPattern(Arc<Regex>);

impl RegexPattern {
    pub(crate) fn new(source: &str, ignore_case: bool) -> Result<Self, Fault> {
        check_size(source)?;
        let flags = if ignore_case { "(?i)" } else { "" };
        Regex::new(&[flags, source].concat()).map(|regex| Self(Arc::new(regex))).map_err(|error| match error {
            regex::Error::Syntax(report) => {
                let cause = report.lines().last().unwrap_or_default().trim_start_matches("error: ");
                Fault::new(format!("invalid regular expression: {cause}"))
            }
            _ => Fault::new("this regular expression compiles to more than 10 MiB: use smaller repeat counts"),
        })
    }

    /// The expression, with any flags inline.
    pub fn source(&self) -> &str {
        self.0.as_str()
    }

    pub fn matches(&self, text: &str) -> bool {
        crate::cost::spend(text.len());
        self.0.is_match(text)
    }

    pub(crate) fn regex(&self) -> &Regex {
        &self.0
    }
}

impl PartialEq for RegexPattern {
    fn eq(&self, other: &Self) -> bool {
        self.source() == other.source()
    }
}

impl Eq for RegexPattern {}

impl Hash for RegexPattern {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.source().hash(state);
    }
}

impl Serialize for RegexPattern {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.source().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for RegexPattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Regex::new(&String::deserialize(deserializer)?).map(|regex| Self(Arc::new(regex))).map_err(D::Error::custom)
    }
}

pub(crate) fn check_size(source: &str) -> Result<(), Fault> {
    if source.len() > MAX_PATTERN_BYTES {
        return Err(Fault::new(format!("a pattern may have {MAX_PATTERN_BYTES} bytes, and this has {}", source.len())));
    }
    Ok(())
}
