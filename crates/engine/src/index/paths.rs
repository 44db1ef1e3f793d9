//! Takes a condition apart into the simple tests under which the index files it.

use std::hash::BuildHasher;

use epzilla_expr::{Clue, Comparison, Expr, Needle, TextPattern};
use epzilla_model::{Text, Value};
use smallvec::{SmallVec, smallvec};

use super::ranges;

/// Further tests narrow little, and each costs a level.
const MOST_EQUALITIES: usize = 3;
const MOST_SEARCHES: usize = 2;
/// Searches under each of more alternatives would cost more memory than they save time.
const MOST_SEARCHED_ALTERNATIVES: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Test {
    Equal(Value),
    /// Keys of `ranges::key`, both included.
    Between(u64, u64),
    Holds(Needle),
    Regex(Text),
}

impl Test {
    pub fn is_in_tiers(&self) -> bool {
        matches!(self, Self::Between(..) | Self::Regex(_))
    }

    /// A guess at the share of rows that pass. It only decides which tests come first.
    fn commonness(&self) -> f64 {
        match self {
            Self::Equal(_) => 0.0,
            Self::Holds(needle) => 1.0 / (1_u64 << needle.len().min(48)) as f64,
            Self::Between(0, _) | Self::Between(_, u64::MAX) => 0.6,
            Self::Between(..) => 0.3,
            Self::Regex(_) => 0.25,
        }
    }
}

fn commonness(choice: &[Path]) -> f64 {
    choice.iter().map(|path| path.iter().map(|atom| atom.test.commonness()).product::<f64>()).sum()
}

#[derive(Clone, Debug)]
pub struct Atom<'a> {
    pub subject: &'a Expr,
    pub test: Test,
}

impl Atom<'_> {
    pub fn subject_hash(&self) -> u64 {
        foldhash::fast::FixedState::default().hash_one(self.subject)
    }
}

pub type Path<'a> = SmallVec<[Atom<'a>; 2]>;

pub struct Access<'a> {
    /// The condition holds only if the row passes all tests of some path. One empty path means "not indexed".
    pub paths: SmallVec<[Path<'a>; 1]>,
    /// If the row follows no path, the condition fails only if one of these does.
    pub hazards: Vec<&'a Expr>,
    /// The condition holds for every row for which the index names it.
    pub is_exact: bool,
    /// What its texts must hold besides.
    pub clue: Clue<(&'a Expr, Needle)>,
}

pub fn access(condition: &Expr) -> Access<'_> {
    let clues = Vec::from_iter(condition.conjuncts().iter().map(clue));
    let with_clues = clues.iter().rposition(|clue| !clue.is_none()).map_or(0, |last| last + 1);
    Access { clue: Clue::all(clues), ..filed(condition, with_clues) }
}

fn clue(condition: &Expr) -> Clue<(&Expr, Needle)> {
    match condition {
        Expr::And(terms) => Clue::all(terms.iter().map(clue)),
        Expr::Or(sides) => Clue::any(sides.iter().map(clue)),
        Expr::Matches(subject, pattern) => pattern.clue().map(&mut |needle| (subject.without_lower(), needle.clone())),
        _ => Clue::NONE,
    }
}

/// Without the clue, for which the first conjuncts are `used` already.
fn filed<'a>(condition: &'a Expr, mut used: usize) -> Access<'a> {
    let (mut equalities, mut searches, mut choice) = (Path::new(), Path::new(), None::<Vec<Path>>);
    let mut is_exact = true;
    for (at, conjunct) in condition.conjuncts().iter().enumerate() {
        if let Some((atom, is_whole)) = atom(conjunct) {
            if matches!(atom.test, Test::Equal(_)) {
                equalities.push(atom)
            } else {
                narrow(&mut searches, atom)
            }
            (used, is_exact) = (used.max(at + 1), is_exact && is_whole);
            continue;
        }
        is_exact &= choice.is_none() && matches!(conjunct, Expr::In(..));
        match alternatives(conjunct) {
            Some(mut paths) if paths.len() == 1 && matches!(conjunct, Expr::Matches(..)) => {
                searches.extend(paths.remove(0))
            }
            Some(paths) if choice.as_ref().is_none_or(|best| commonness(&paths) < commonness(best)) => {
                choice = Some(paths)
            }
            _ => continue,
        }
        used = used.max(at + 1);
    }
    let mut hazards = Vec::new();
    condition.conjuncts()[..used].iter().for_each(|conjunct| find_hazards(conjunct, &mut hazards));

    // One order for all conditions, so that `a = 1 AND b = 2` and `b = 3 AND a = 4` share their branches.
    equalities.sort_by_key(Atom::subject_hash);
    searches.sort_by(|a, b| a.test.commonness().total_cmp(&b.test.commonness()));
    let is_large = |choice: &Vec<_>| choice.len() > MOST_SEARCHED_ALTERNATIVES;
    let is_common = |choice: &Vec<_>| searches.first().is_some_and(|it| it.test.commonness() < commonness(choice));
    choice.take_if(|choice| is_large(choice) && is_common(choice));
    // Behind a needle, running a regex for all conditions would cost more than it saves.
    if searches.iter().chain(choice.iter().flatten().flatten()).any(|atom| matches!(atom.test, Test::Holds(_))) {
        searches.retain(|atom| !matches!(atom.test, Test::Regex(_)));
    }
    let most_searches = if choice.as_ref().is_some_and(is_large) { 0 } else { MOST_SEARCHES };
    is_exact &= hazards.is_empty() && equalities.len() <= MOST_EQUALITIES && searches.len() <= most_searches;
    let path = |chosen: &[Atom<'a>]| {
        equalities
            .iter()
            .take(MOST_EQUALITIES)
            .chain(chosen)
            .chain(searches.iter().take(most_searches))
            .cloned()
            .collect()
    };
    let paths =
        choice.map_or_else(|| smallvec![path(&[])], |choice| choice.iter().map(|chosen| path(chosen)).collect());
    Access { paths, hazards, is_exact, clue: Clue::NONE }
}

fn find_hazards<'a>(expr: &'a Expr, hazards: &mut Vec<&'a Expr>) {
    if expr.fails_itself() {
        hazards.push(expr);
    } else if expr.can_fail() {
        expr.children().iter().for_each(|child| find_hazards(child, hazards));
    }
}

/// Adds a search. Two bounds on one subject become one range.
fn narrow<'a>(searches: &mut Path<'a>, atom: Atom<'a>) {
    for known in searches.iter_mut().filter(|known| known.subject == atom.subject) {
        if let (Test::Between(low, high), Test::Between(above, below)) = (&mut known.test, &atom.test) {
            (*low, *high) = ((*low).max(*above), (*high).min(*below));
            return;
        }
    }
    searches.push(atom);
}

/// The paths of an `IN`, of a pattern, or of an `OR` whose every side has a test.
fn alternatives(condition: &Expr) -> Option<Vec<Path<'_>>> {
    match condition {
        Expr::In(subject, values) => {
            Some(values.iter().map(|value| smallvec![Atom { subject, test: Test::Equal(value.clone()) }]).collect())
        }
        Expr::Or(sides) => {
            let all: Vec<_> = sides.iter().flat_map(|side| filed(side, 0).paths).collect();
            all.iter().all(|path| !path.is_empty()).then_some(all)
        }
        Expr::Matches(subject, pattern) => rarest(subject.without_lower(), &pattern.clue()).or_else(|| {
            let TextPattern::Regex(regex) = &**pattern else { return None };
            Some(vec![smallvec![Atom { subject, test: Test::Regex(Text::new(regex.source())) }]])
        }),
        _ => None,
    }
}

/// A test that every row passes for which the condition holds, and whether no other row does.
fn atom(condition: &Expr) -> Option<(Atom<'_>, bool)> {
    let (subject, (test, is_whole)) = match condition {
        Expr::Column(_) => (condition, (Test::Equal(Value::Boolean(true)), true)),
        Expr::Not(flag) if matches!(**flag, Expr::Column(_)) => (&**flag, (Test::Equal(Value::Boolean(false)), true)),
        Expr::IsNull(subject) => (&**subject, (Test::Equal(Value::Null), true)),
        Expr::Compare(comparison, sides) => match &**sides {
            [subject, Expr::Literal(value)] => (subject, compared(*comparison, &value.0)?),
            [Expr::Literal(value), subject] => (subject, compared(comparison.flipped(), &value.0)?),
            _ => return None,
        },
        _ => return None,
    };
    Some((Atom { subject, test }, is_whole))
}

fn compared(comparison: Comparison, value: &Value) -> Option<(Test, bool)> {
    if comparison == Comparison::Equal {
        return Some((Test::Equal(value.clone()), !value.is_null()));
    }
    let (key, is_whole) = (ranges::key(value)?, ranges::has_own_key(value));
    let test = match comparison {
        Comparison::Less if is_whole => Test::Between(0, key.checked_sub(1)?),
        Comparison::Greater if is_whole => Test::Between(key.checked_add(1)?, u64::MAX),
        Comparison::Less | Comparison::LessOrEqual => Test::Between(0, key),
        Comparison::Greater | Comparison::GreaterOrEqual => Test::Between(key, u64::MAX),
        Comparison::Equal | Comparison::NotEqual => return None,
    };
    Some((test, is_whole))
}

/// Needles of which every text with this clue has one.
fn rarest<'a>(subject: &'a Expr, clue: &Clue) -> Option<Vec<Path<'a>>> {
    match clue {
        Clue::Has(needle) => Some(vec![smallvec![Atom { subject, test: Test::Holds(needle.clone()) }]]),
        Clue::All(parts) => {
            parts.iter().filter_map(|part| rarest(subject, part)).min_by(|a, b| commonness(a).total_cmp(&commonness(b)))
        }
        Clue::Any(parts) => Some(parts.iter().map(|part| rarest(subject, part)).collect::<Option<Vec<_>>>()?.concat()),
    }
}
