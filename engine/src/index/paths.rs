//! Takes a condition apart into the simple tests under which the index files it.

use epzilla_expr::{Comparison, Expr, TextPattern};
use epzilla_model::{Digest, Text, Value};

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

pub type Path<'a> = Vec<Atom<'a>>;

pub struct Access<'a> {
    /// The condition holds only if the row passes all tests of some path. One empty path means "not indexed".
    pub paths: Vec<Path<'a>>,
    /// If the row follows no path, the condition fails only if one of these does.
    pub hazards: Vec<&'a Expr>,
}

pub fn access(condition: &Expr) -> Access<'_> {
    let (paths, used) = paths(condition.conjuncts());
    let mut hazards = Vec::new();
    condition.conjuncts()[..used].iter().for_each(|conjunct| find_hazards(conjunct, &mut hazards));
    Access { paths, hazards }
}

fn find_hazards<'a>(expr: &'a Expr, hazards: &mut Vec<&'a Expr>) {
    if expr.fails_itself() {
        hazards.push(expr);
    } else if expr.can_fail() {
        expr.children().iter().for_each(|child| find_hazards(child, hazards));
    }
}

/// The paths, and how many of the first conjuncts they draw on.
fn paths(conjuncts: &[Expr]) -> (Vec<Path<'_>>, usize) {
    let (mut equalities, mut searches, mut choice, mut used) = (Path::new(), Path::new(), None, 0);
    for (at, conjunct) in conjuncts.iter().enumerate() {
        match atom(conjunct) {
            Some(atom) if matches!(atom.test, Test::Equal(_)) => equalities.push(atom),
            Some(atom) => narrow(&mut searches, atom),
            None if choice.is_some() => continue,
            None => match alternatives(conjunct) {
                Some(paths) => choice = Some(paths),
                None => continue,
            },
        }
        used = at + 1;
    }
    // One order for all conditions, so that `a = 1 AND b = 2` and `b = 3 AND a = 4` share their branches.
    equalities.sort_by_cached_key(|atom| Digest::of(atom.subject));
    equalities.truncate(MOST_EQUALITIES);
    searches.sort_by_key(|atom| match atom.test {
        Test::Between(0, _) | Test::Between(_, u64::MAX) => 2,
        Test::Between(..) => 1,
        _ => 0,
    });
    searches.truncate(if choice.as_ref().is_some_and(|choice: &Vec<_>| choice.len() > MOST_SEARCHED_ALTERNATIVES) {
        0
    } else {
        MOST_SEARCHES
    });
    let choice = choice.unwrap_or_else(|| vec![Path::new()]);
    (choice.iter().map(|chosen| [&equalities[..], chosen, &searches].concat()).collect(), used)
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
            Some(values.iter().map(|value| vec![Atom { subject, test: Test::Equal(value.clone()) }]).collect())
        }
        Expr::Or(sides) => {
            let all: Vec<_> = sides.iter().flat_map(|side| paths(side.conjuncts()).0).collect();
            all.iter().all(|path| !path.is_empty()).then_some(all)
        }
        _ => None,
    }
}

fn atom(condition: &Expr) -> Option<Atom<'_>> {
    let (subject, test) = match condition {
        Expr::Column(_) => (condition, Test::Equal(Value::Boolean(true))),
        Expr::Not(flag) if matches!(**flag, Expr::Column(_)) => (&**flag, Test::Equal(Value::Boolean(false))),
        Expr::IsNull(subject) => (&**subject, Test::Equal(Value::Null)),
        Expr::Compare(comparison, sides) => match &**sides {
            [subject, Expr::Literal(value)] => (subject, compared(*comparison, &value.0)?),
            [Expr::Literal(value), subject] => (subject, compared(comparison.flipped(), &value.0)?),
            _ => return None,
        },
        Expr::Matches(subject, pattern) => (&**subject, matched(pattern)?),
        _ => return None,
    };
    Some(Atom { subject, test })
}

fn compared(comparison: Comparison, value: &Value) -> Option<Test> {
    match comparison {
        Comparison::Equal => Some(Test::Equal(value.clone())),
        Comparison::Less | Comparison::LessOrEqual => Some(Test::Between(0, ranges::key(value)?)),
        Comparison::Greater | Comparison::GreaterOrEqual => Some(Test::Between(ranges::key(value)?, u64::MAX)),
        Comparison::NotEqual => None,
    }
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
