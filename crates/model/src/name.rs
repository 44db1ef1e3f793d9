//! Names of streams, triggers and columns: they keep their spelling and compare in any letter case.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};
use smol_str::{SmolStr, StrExt};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Name(SmolStr);

impl Name {
    #[inline]
    pub fn new(spelling: &str) -> Self {
        Self(SmolStr::new(spelling))
    }

    /// The name as it was written.
    #[inline]
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The spelling that all equal names share.
    #[inline]
    pub fn folded(&self) -> Self {
        if self.is_folded() { self.clone() } else { Self(self.0.to_lowercase_smolstr()) }
    }

    /// Whether it is in ASCII and lower case.
    #[inline]
    pub fn is_folded(&self) -> bool {
        self.0.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase())
    }

    #[inline]
    pub fn is(&self, other: &str) -> bool {
        let (a, b) = (self.0.as_bytes(), other.as_bytes());
        match (a.first(), b.first()) {
            (Some(x), Some(y)) if (x | y).is_ascii() && (x ^ y) & !0x20 != 0 => false,
            _ => a == b || compare(&self.0, other).is_eq(),
        }
    }
}

/// The order of the lower-case spellings, which are made only if no ASCII character decides first.
#[inline]
fn compare(a: &str, b: &str) -> Ordering {
    for (x, y) in a.bytes().zip(b.bytes()) {
        if !(x | y).is_ascii() {
            return compare_folded(a, b);
        }
        if x != y && !x.eq_ignore_ascii_case(&y) {
            return x.to_ascii_lowercase().cmp(&y.to_ascii_lowercase());
        }
    }
    a.len().cmp(&b.len())
}

#[cold]
fn compare_folded(a: &str, b: &str) -> Ordering {
    a.to_lowercase_smolstr().cmp(&b.to_lowercase_smolstr())
}

impl From<&str> for Name {
    fn from(spelling: &str) -> Self {
        Self::new(spelling)
    }
}

impl PartialEq for Name {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.is(&other.0)
    }
}

impl Eq for Name {}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Name {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        compare(&self.0, &other.0)
    }
}

impl Hash for Name {
    fn hash<H: Hasher>(&self, state: &mut H) {
        if self.is_folded() { self.0.as_str().hash(state) } else { self.folded().0.as_str().hash(state) }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

    use super::*;

    #[test]
    fn names_are_ordered_as_their_folded_spellings() {
        let names = ["", "a", "A", "a_", "aB", "Ab1", "az", "aÉ", "Aé", "aéb", "k", "\u{212a}", "İ", "i", "ΟΣ", "οσ"];
        let hash = |name: &Name| BuildHasherDefault::<DefaultHasher>::default().hash_one(name);
        for a in names.map(Name::new) {
            for b in names.map(Name::new) {
                assert!(a != b || hash(&a) == hash(&b), "{a} and {b}");
                assert_eq!(a.cmp(&b), a.folded().as_str().cmp(b.folded().as_str()), "{a} and {b}");
            }
        }
    }
}
