//! The pieces that a text must hold if a pattern is to match it. An index looks for those of all patterns in one pass.
//!
//! Pieces are sought in the [folded](fold) text, so one pass serves tests that heed case, tests that do not, and tests of
//! `lower(text)`. `^get (?:/admin|/root).*\.php` gives "(`⟨get /admin` or `⟨get /root`) and `.php`", where `⟨` is the start.

use std::sync::{Arc, LazyLock};

use regex_syntax::hir::{Class, Hir, HirKind, Look};

use crate::function::text::{FIRST_OF_OTHER_LETTERS, has_only_ascii_letters, lower_char, upper_char};
use crate::like::LikePart;
use crate::{Expr, TextPattern};

/// They stand around a folded text, and are in no UTF-8.
const START: u8 = 0xfe;
const END: u8 = 0xff;
/// Of the spellings that a stretch of a regular expression may have before it is cut in two.
const MOST_SPELLINGS: usize = 16;
const LARGEST_CLASS: usize = 8;

/// A part of a folded text, and never empty.
pub type Needle = Arc<[u8]>;

/// What is true of every text that matches.
#[derive(Clone, Debug, PartialEq)]
pub enum Clue<N = Needle> {
    Has(N),
    All(Vec<Self>),
    Any(Vec<Self>),
}

impl<N> Clue<N> {
    pub const NONE: Self = Self::All(Vec::new());

    pub fn is_none(&self) -> bool {
        matches!(self, Self::All(parts) if parts.is_empty())
    }

    pub fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut parts = Vec::from_iter(parts.into_iter().filter(|part| !part.is_none()));
        if parts.len() == 1 { parts.remove(0) } else { Self::All(parts) }
    }

    pub fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        match parts.into_iter().map(|part| (!part.is_none()).then_some(part)).collect::<Option<Vec<_>>>() {
            Some(mut parts) if parts.len() == 1 => parts.remove(0),
            Some(parts) if !parts.is_empty() => Self::Any(parts),
            _ => Self::NONE,
        }
    }

    pub fn map<M>(&self, change: &mut impl FnMut(&N) -> M) -> Clue<M> {
        match self {
            Self::Has(needle) => Clue::Has(change(needle)),
            Self::All(parts) => Clue::All(parts.iter().map(|part| part.map(change)).collect()),
            Self::Any(parts) => Clue::Any(parts.iter().map(|part| part.map(change)).collect()),
        }
    }

    /// The number of its needles.
    pub fn size(&self) -> usize {
        match self {
            Self::Has(_) => 1,
            Self::All(parts) | Self::Any(parts) => parts.iter().map(Self::size).sum(),
        }
    }

    pub fn holds(&self, has: &mut impl FnMut(&N) -> bool) -> bool {
        match self {
            Self::Has(needle) => has(needle),
            Self::All(parts) => parts.iter().all(|part| part.holds(has)),
            Self::Any(parts) => parts.iter().any(|part| part.holds(has)),
        }
    }
}

/// Writes the text in one letter case, between the marks for its ends.
pub fn fold(text: &str, out: &mut Vec<u8>) {
    out.clear();
    out.push(START);
    append_folded(text, out);
    out.push(END);
}

fn append_folded(text: &str, out: &mut Vec<u8>) {
    let mut rest = if has_only_ascii_letters(text) { "" } else { text };
    let mut copied = 0;
    let mut copy = |part: &str| out.extend(part.bytes().map(|byte| byte.to_ascii_lowercase()));
    while let Some(at) = rest.bytes().position(|byte| byte >= FIRST_OF_OTHER_LETTERS) {
        let mut chars = rest[at..].chars();
        let (Some(c), after) = (chars.next(), chars.as_str()) else { break };
        if fold_char(c) != c {
            copy(&text[copied..text.len() - rest.len() + at]);
            copy(fold_char(c).encode_utf8(&mut [0; 4]));
            copied = text.len() - after.len();
        }
        rest = after;
    }
    copy(&text[copied..]);
}

#[inline]
fn fold_char(c: char) -> char {
    fn any(c: char) -> char {
        lower_char(upper_char(lower_char(c)))
    }
    /// The alphabets of Europe.
    static FIRST: LazyLock<Vec<char>> = LazyLock::new(|| ('\0'..'\u{530}').map(any).collect());
    match c {
        // The scripts of China, Japan and Korea have no case.
        '\u{2e00}'..='\u{a63f}' | '\u{ac00}'..='\u{faff}' => c,
        _ => FIRST.get(c as usize).copied().unwrap_or_else(|| any(c)),
    }
}

fn folded(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len() + 2);
    append_folded(text, &mut bytes);
    bytes
}

/// A mark that is not at its end, as in `^^a`, says nothing more.
fn piece(bytes: &[u8]) -> Clue {
    let is_kept = |&(at, &byte): &(usize, &u8)| (byte != START || at == 0) && (byte != END || at + 1 == bytes.len());
    let needle = Vec::from_iter(bytes.iter().enumerate().filter(is_kept).map(|(_, byte)| *byte));
    if matches!(needle[..], [] | [START | END]) { Clue::NONE } else { Clue::Has(needle.into()) }
}

impl TextPattern {
    pub fn clue(&self) -> Clue {
        match self {
            Self::Contains(part) => piece(&folded(part)),
            Self::Prefix(part) => piece(&[&[START], &*folded(part)].concat()),
            Self::Suffix(part) => piece(&[&*folded(part), &[END]].concat()),
            Self::Like(like) => {
                let mut runs = vec![vec![START]];
                for part in like.pieces() {
                    match (part, runs.last_mut()) {
                        (LikePart::Text(text), Some(run)) => append_folded(text, run),
                        _ => runs.push(Vec::new()),
                    }
                }
                runs.last_mut().into_iter().for_each(|run| run.push(END));
                Clue::all(runs.iter().map(|run| piece(run)))
            }
            Self::Regex(regex) => regex.clue().clone(),
        }
    }
}

impl Expr {
    /// An expression whose text folds as this one's does.
    pub fn without_lower(&self) -> &Self {
        match self {
            Self::Call(function, arguments) if function.is("lower", &[epzilla_model::Type::Varchar]) => {
                arguments[0].without_lower()
            }
            _ => self,
        }
    }
}

/// What is known of the matches of a part of a regular expression.
enum Known {
    /// Each folds to one of these.
    Spellings(Vec<Vec<u8>>),
    Clue(Clue),
}

impl Known {
    fn clue(self) -> Clue {
        match self {
            Self::Spellings(all) => Clue::any(all.iter().map(|spelling| piece(spelling))),
            Self::Clue(clue) => clue,
        }
    }
}

pub(crate) fn of_regex(hir: &Hir) -> Clue {
    /// Shorter pieces are in most texts, and finding them costs more than it saves.
    fn without_short(clue: Clue) -> Clue {
        match clue {
            Clue::Has(ref needle) => {
                if needle.len() < 3 {
                    Clue::NONE
                } else {
                    clue
                }
            }
            Clue::All(parts) => Clue::all(parts.into_iter().map(without_short)),
            Clue::Any(parts) => Clue::any(parts.into_iter().map(without_short)),
        }
    }
    without_short(known(hir).clue())
}

fn known(hir: &Hir) -> Known {
    let only = |bytes: &[u8]| Known::Spellings(vec![bytes.into()]);
    match hir.kind() {
        HirKind::Look(Look::Start) => only(&[START]),
        HirKind::Look(Look::End) => only(&[END]),
        HirKind::Empty | HirKind::Look(_) => only(&[]),
        HirKind::Literal(bytes) => str::from_utf8(&bytes.0).map_or(Known::Clue(Clue::NONE), |text| only(&folded(text))),
        HirKind::Class(Class::Unicode(class)) => {
            let chars = Vec::from_iter(class.iter().flat_map(|it| it.start()..=it.end()).take(LARGEST_CLASS + 1));
            let mut all = Vec::from_iter(chars.iter().map(|c| folded(c.encode_utf8(&mut [0; 4]))));
            all.sort_unstable();
            all.dedup();
            if chars.len() > LARGEST_CLASS { Known::Clue(Clue::NONE) } else { Known::Spellings(all) }
        }
        HirKind::Class(Class::Bytes(_)) => Known::Clue(Clue::NONE),
        HirKind::Capture(group) => known(&group.sub),
        HirKind::Repetition(repeated) => match (repeated.min, repeated.max, known(&repeated.sub)) {
            (0, Some(1), Known::Spellings(all)) => Known::Spellings([all, vec![Vec::new()]].concat()),
            (0, ..) => Known::Clue(Clue::NONE),
            (_, _, once) => Known::Clue(once.clue()),
        },
        HirKind::Alternation(sides) => {
            let sides = Vec::from_iter(sides.iter().map(known));
            let spellings = sides.iter().map(|it| if let Known::Spellings(all) = it { Some(&all[..]) } else { None });
            match spellings.collect::<Option<Vec<_>>>() {
                Some(all) => Known::Spellings(all.concat()),
                None => Known::Clue(Clue::any(sides.into_iter().map(Known::clue))),
            }
        }
        HirKind::Concat(parts) => in_a_row(parts),
    }
}

fn in_a_row(parts: &[Hir]) -> Known {
    /// Of a stretch that is lengthened although it has many spellings.
    const MOST_BYTES: usize = 4 * crate::MAX_PATTERN_BYTES;
    let (mut run, mut clues) = (vec![Vec::new()], Vec::new());
    let bytes = |all: &[Vec<u8>]| all.iter().map(Vec::len).sum::<usize>();
    for part in parts.iter().map(known) {
        match part {
            Known::Spellings(next)
                if run.len() * next.len() <= MOST_SPELLINGS.max(run.len()).max(next.len())
                    && bytes(&run) * next.len() + bytes(&next) * run.len() <= MOST_BYTES =>
            {
                match &next[..] {
                    [only] => run.iter_mut().for_each(|start| start.extend_from_slice(only)),
                    _ => {
                        run = run
                            .iter()
                            .flat_map(|start| next.iter().map(move |end| [&start[..], end].concat()))
                            .collect()
                    }
                }
            }
            Known::Spellings(next) => clues.push(Known::Spellings(std::mem::replace(&mut run, next)).clue()),
            Known::Clue(clue) => {
                clues.extend([Known::Spellings(std::mem::replace(&mut run, vec![Vec::new()])).clue(), clue])
            }
        }
    }
    let last = Known::Spellings(run);
    if clues.is_empty() { last } else { Known::Clue(Clue::all(clues.into_iter().chain([last.clue()]))) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::function::text::lower;
    use crate::{LikePattern, RegexPattern};

    fn allows(clue: &Clue, text: &str) -> bool {
        let mut bytes = Vec::new();
        fold(text, &mut bytes);
        clue.holds(&mut |needle| bytes.windows(needle.len()).any(|part| *part == **needle))
    }

    #[test]
    fn every_character_folds_as_its_lower_case_does() {
        for text in ('\0'..=char::MAX).map(String::from) {
            assert_eq!(folded(&text), folded(&lower(&text)), "{text}");
        }
    }

    #[test]
    fn a_clue_holds_for_every_text_that_matches_and_for_few_others() {
        let (mut random, mut refused) = (fastrand::Rng::with_seed(1), 0);
        let letters = ["a", "B", "k", "\u{212a}", "s", "ſ", "İ", "é", "É", "µ", "\n", "%", "_"];
        let signs =
            ["^", "$", "(?i)", "(?m)", "|", "(", ")", "?", "*", "+", "{2}", ".", "[ab]", "[^a]", r"\b", "(a|Bk|)"];
        let mut spell = |parts: &[&str], most| {
            String::from_iter((0..random.usize(..most)).map(|_| parts[random.usize(..parts.len())]))
        };
        for _ in 0..4_000 {
            let (source, like) = (spell(&[&letters[..], &signs].concat(), 7), spell(&letters, 4));
            let regex = RegexPattern::new(&source, false).map(TextPattern::Regex);
            let plain =
                [TextPattern::Contains, TextPattern::Prefix, TextPattern::Suffix].map(|it| it(like.as_str().into()));
            for pattern in
                regex.into_iter().chain(LikePattern::new(&like, "", false).map(TextPattern::Like)).chain(plain)
            {
                let clue = pattern.clue();
                for text in (0..20).map(|_| spell(&letters, 5)) {
                    let matches = pattern.matches(&text) || pattern.matches(&lower(&text));
                    assert!(!matches || allows(&clue, &text), "{pattern:?} on {text:?}");
                    refused += usize::from(!allows(&clue, &text));
                }
            }
        }
        assert!(refused > 200_000, "{refused}");
    }

    #[test]
    fn a_list_in_any_case_gives_its_words() {
        let clue = RegexPattern::new(r"^GET (/sKy|/root).*\.php", true).unwrap().clue().clone();
        let starts = Clue::any([b"\xfeget /sky".as_slice(), b"\xfeget /root"].map(piece));
        assert_eq!(clue, Clue::all([starts, piece(b".php")]));
    }
}
