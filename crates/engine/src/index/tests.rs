use epzilla_expr::{BinaryOp, Comparison, Typed, build};
use epzilla_model::Type;

use super::*;

const WORDS: [&str; 6] = ["", "a", "Ab", "bab", "abcdefghi", "abcdefghj"];

fn number(random: &mut fastrand::Rng) -> Value {
    Value::BigInt(random.i64(-3..4))
}

fn word(random: &mut fastrand::Rng) -> Value {
    Value::text(WORDS[random.usize(..WORDS.len())])
}

/// Over a row of two numbers and a text.
fn condition(random: &mut fastrand::Rng, depth: usize) -> Typed {
    use Comparison::*;
    let (a, text) = (Typed::column(random.usize(..2), Type::BigInt), Typed::column(2, Type::Varchar));
    let compare = BinaryOp::Compare([Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual][random.usize(..6)]);
    let (constant, piece) = (Typed::literal(number(random)), word(random));
    let mut parts = || (0..random.usize(2..4)).map(|_| condition(random, depth - 1)).collect();
    let built = match depth {
        1 | 3 => build::and(parts()),
        2 => build::or(parts()),
        _ => match random.usize(..8) {
            0 | 1 => build::binary(compare, a, constant),
            2 => build::binary(compare, text, Typed::literal(piece)),
            3 => build::in_list(a, vec![constant, Typed::literal(number(random))]),
            4 => build::like(
                text,
                Typed::literal(Value::text(
                    &["%{}%", "{}%", "%{}", "_{}%"][random.usize(..4)].replace("{}", &piece.to_string()),
                )),
                None,
                random.bool(),
            ),
            5 => build::regex_match(text, Typed::literal(Value::text(&format!("({piece}|b.b)$"))), random.bool()),
            6 => build::is_null(a),
            _ => build::binary(
                compare,
                build::binary(BinaryOp::Divide, Typed::literal(Value::BigInt(6)), a).unwrap(),
                constant,
            ),
        },
    };
    built.unwrap()
}

#[test]
fn it_names_every_condition_that_holds_or_fails_through_insertions_and_removals() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut index, mut filed) = (Index::default(), Vec::<(u32, Expr)>::new());
    let (mut named, mut tried) = (0, 0);
    for target in 0..600 {
        let depth = random.usize(..4);
        filed.push((target, condition(&mut random, depth).expr));
        index.insert(&paths::access(&filed[filed.len() - 1].1), target);
        if random.usize(..3) == 0 {
            let (target, condition) = filed.swap_remove(random.usize(..filed.len()));
            index.remove(&[(paths::access(&condition), target)]);
        }
        if random.bool() {
            continue;
        }
        index.settle();
        let row = [number(&mut random), number(&mut random), word(&mut random)]
            .map(|value| if random.usize(..8) == 0 { Value::Null } else { value });
        let mut found = Vec::new();
        index.find(&row, &mut found, &mut Scratch::default());
        assert!(
            found.is_sorted_by(|a, b| a < b) && found.iter().all(|target| filed.iter().any(|known| known.0 == *target))
        );
        for (target, condition) in &filed {
            if found.contains(target) && paths::access(condition).is_exact {
                assert!(condition.test(Row::one(&row)).unwrap(), "{condition:?} on {row:?}");
            }
            assert!(
                found.contains(target) || matches!(condition.test(Row::one(&row)), Ok(false)),
                "{condition:?} on {row:?}"
            );
        }
        (named, tried) = (named + found.len(), tried + filed.len());
    }
    assert!(3 * named < 2 * tried, "{named} of {tried}");

    index.remove(&filed.iter().map(|(target, condition)| (paths::access(condition), *target)).collect::<Vec<_>>());
    assert_eq!((index.levels.len(), index.levels[0].branches.len(), index.hazards.len()), (1, 0, 0));
    assert!(index.texts.is_empty() && index.clues.is_empty());
}

#[test]
fn a_row_costs_what_it_matches() {
    let compare = |comparison, column, value| {
        build::binary(
            BinaryOp::Compare(comparison),
            Typed::column(column, Type::BigInt),
            Typed::literal(Value::BigInt(value)),
        )
        .unwrap()
        .expr
    };
    let mut index = Index::default();
    for target in 0..5_000 {
        let (key, low) = (target % 50, target / 50 * 10);
        let tests = vec![
            compare(Comparison::Less, 1, low + 9),
            compare(Comparison::Equal, 0, key),
            compare(Comparison::Greater, 1, low),
        ];
        index.insert(&paths::access(&Expr::and(tests)), target);
    }
    index.settle();
    let mut found = Vec::new();
    index.find(&[Value::BigInt(7), Value::BigInt(425)], &mut found, &mut Scratch::default());
    assert_eq!(found, [42 * 50 + 7]);
}
