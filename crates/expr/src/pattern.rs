//! Constant patterns for text, in the simplest form that means the same, so that an index can use them.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use epzilla_model::Text;
use regex::{Regex, RegexBuilder};
use regex_automata::nfa::thompson::pikevm::PikeVM;
use regex_syntax::hir::{Class, Hir, HirKind};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Clue, Fault, LikePattern, MAX_PATTERN_BYTES, clue};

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
#[derive(Clone)]
pub struct RegexPattern(Arc<Prepared>);

struct Prepared {
    source: String,
    clue: Clue,
    /// Most are never run, since no text has their clue.
    compiled: OnceLock<Regex>,
    /// For its first few texts: far less work to build, and much slower to run.
    simple: OnceLock<Option<Box<PikeVM>>>,
    simply_searched: AtomicUsize,
}

/// The bytes of text after which compiling would have paid.
const MOST_SIMPLY_SEARCHED: usize = 4 << 10;
/// Half of what the library allows.
const SURELY_FITS_BYTES: usize = 5 << 20;

impl RegexPattern {
    pub(crate) fn new(source: &str, ignore_case: bool) -> Result<Self, Fault> {
        check_size(source)?;
        Self::checked([if ignore_case { "(?i)" } else { "" }, source].concat())
    }

    fn checked(source: String) -> Result<Self, Fault> {
        let hir = regex_syntax::parse(&source).map_err(|error| {
            let report = error.to_string();
            let cause = report.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Fault::new(format!("invalid regular expression: {cause}"))
        })?;
        let too_large =
            |_| Fault::new("this regular expression compiles to more than 10 MiB: use smaller repeat counts");
        let compiled = match most_bytes(&hir) {
            ..=SURELY_FITS_BYTES => OnceLock::new(),
            _ => Regex::new(&source).map_err(too_large)?.into(),
        };
        let (simple, simply_searched) = Default::default();
        Ok(Self(Arc::new(Prepared { source, clue: clue::of_regex(&hir), compiled, simple, simply_searched })))
    }

    /// The expression, with any flags inline.
    pub fn source(&self) -> &str {
        &self.0.source
    }

    pub(crate) fn clue(&self) -> &Clue {
        &self.0.clue
    }

    pub fn matches(&self, text: &str) -> bool {
        crate::cost::spend(text.len());
        let Prepared { source, compiled, simple, simply_searched, .. } = &*self.0;
        if compiled.get().is_none()
            && simply_searched.fetch_add(text.len() + 1, Relaxed) + text.len() < MOST_SIMPLY_SEARCHED
            && let Some(simple) = simple.get_or_init(|| PikeVM::new(source).ok().map(Box::new))
        {
            return simple.is_match(&mut simple.create_cache(), text);
        }
        self.regex().is_match(text)
    }

    pub(crate) fn regex(&self) -> &Regex {
        let compile = || RegexBuilder::new(self.source()).size_limit(usize::MAX).build();
        self.0.compiled.get_or_init(|| compile().expect("it has been parsed, and has no limit on its size"))
    }
}

/// More than it compiles to.
fn most_bytes(hir: &Hir) -> usize {
    let within = hir.kind().subs().iter().map(most_bytes).fold(128, usize::saturating_add);
    match hir.kind() {
        HirKind::Literal(bytes) => 64 * bytes.0.len(),
        HirKind::Class(Class::Unicode(class)) => {
            class.iter().map(|it| if it.end().is_ascii() { 64 } else { 1_000 }).sum::<usize>() + within
        }
        HirKind::Class(Class::Bytes(class)) => 64 * class.ranges().len() + within,
        HirKind::Repetition(it) => within.saturating_mul(it.max.unwrap_or(it.min).max(1) as usize),
        _ => within,
    }
}

impl fmt::Debug for RegexPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source().fmt(f)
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
        Self::checked(String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

pub(crate) fn check_size(source: &str) -> Result<(), Fault> {
    if source.len() > MAX_PATTERN_BYTES {
        return Err(Fault::new(format!("a pattern may have {MAX_PATTERN_BYTES} bytes, and this has {}", source.len())));
    }
    Ok(())
}
