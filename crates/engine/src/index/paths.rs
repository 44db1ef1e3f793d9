//! Takes a condition apart into the simple tests under which the index files it.

use std::hash::BuildHasher;

use epzilla_expr::{Comparison, Expr, TextPattern};
use epzilla_model::{Text, Value};
use smallvec::{SmallVec, smallvec};

use super::needles::Anchor;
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
    Holds(Anchor, Text),
    Regex(Text),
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
}

pub fn access<'a>(condition: &'a Expr) -> Access<'a> {
    let (mut equalities, mut searches, mut choice) = (Path::new(), Path::new(), None);
    let (mut used, mut is_exact) = (0, true);
    for (at, conjunct) in condition.conjuncts().iter().enumerate() {
        if let Some((atom, is_whole)) = atom(conjunct) {
            if matches!(atom.test, Test::Equal(_)) {
                equalities.push(atom)
            } else {
                narrow(&mut searches, atom)
            }
            (used, is_exact) = (at + 1, is_exact && is_whole);
        } else if let Some(paths) = choice.is_none().then(|| alternatives(conjunct)).flatten() {
            choice = Some(paths);
            (used, is_exact) = (at + 1, is_exact && matches!(conjunct, Expr::In(..)));
        } else {
            is_exact = false;
        }
    }
    let mut hazards = Vec::new();
    condition.conjuncts()[..used].iter().for_each(|conjunct| find_hazards(conjunct, &mut hazards));

    // One order for all conditions, so that `a = 1 AND b = 2` and `b = 3 AND a = 4` share their branches.
    equalities.sort_by_key(Atom::subject_hash);
    searches.sort_by_key(|atom| match atom.test {
        Test::Between(0, _) | Test::Between(_, u64::MAX) => 2,
        Test::Between(..) => 1,
        _ => 0,
    });
    let most_searches = if choice.as_ref().is_some_and(|choice: &Vec<_>| choice.len() > MOST_SEARCHED_ALTERNATIVES) {
        0
    } else {
        MOST_SEARCHES
    };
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
    Access { paths, hazards, is_exact }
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

/// The paths of an `IN`, or of an `OR` whose every side has a test.
fn alternatives(condition: &Expr) -> Option<Vec<Path<'_>>> {
    match condition {
        Expr::In(subject, values) => {
            Some(values.iter().map(|value| smallvec![Atom { subject, test: Test::Equal(value.clone()) }]).collect())
        }
        Expr::Or(sides) => {
            let all: Vec<_> = sides.iter().flat_map(|side| access(side).paths).collect();
            all.iter().all(|path| !path.is_empty()).then_some(all)
        }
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
        Expr::Matches(subject, pattern) => (&**subject, (matched(pattern)?, false)),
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

fn matched(pattern: &TextPattern) -> Option<Test> {
    let (anchor, needle) = match pattern {
        TextPattern::Contains(needle) => (Anchor::Anywhere, needle.as_str()),
        TextPattern::Prefix(needle) => (Anchor::Start, needle.as_str()),
        TextPattern::Suffix(needle) => (Anchor::End, needle.as_str()),
        TextPattern::Like(like) => (Anchor::Anywhere, like.longest_literal()),
        TextPattern::Regex(regex) => return Some(Test::Regex(Text::new(regex.source()))),
    };
    (!needle.is_empty()).then(|| Test::Holds(anchor, Text::new(needle)))
}
