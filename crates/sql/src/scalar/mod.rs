//! Turns the syntax of an expression into a typed expression.
//!
//! A mistake does not keep its siblings from being bound, so one pass reports all, and none causes another.

mod bytes;
mod rows;

use epzilla_expr::{BinaryOp as Op, Comparison, Row, TypeError, Typed, build};
use epzilla_model::read::{self, TimeReader};
use epzilla_model::{Type, Value};

pub use self::rows::{are_equal, fields};
use crate::diagnostic::{Diagnostic, Span};
use crate::syntax::ast::{BinaryOp, Call, Expr, ExprKind, Test};

/// Whatever gives an expression its meaning beyond constants, operators and scalar functions.
pub trait Context {
    /// Is asked first about every node: columns, aggregates, window calls and subqueries are resolved here.
    /// `None` leaves the node to `bind`. `Some(None)` claims it, and says that its mistake has been reported.
    fn special(&mut self, expr: &Expr) -> Option<Option<Typed>>;

    fn report(&mut self, diagnostic: Diagnostic);
}

type Built = Result<Typed, TypeError>;
type Parts = smallvec::SmallVec<[Typed; 2]>;

/// `None` if a mistake has been reported.
pub fn bind(expr: &Expr, context: &mut dyn Context) -> Option<Typed> {
    if let Some(claimed) = context.special(expr) {
        return claimed;
    }
    if let Some(diagnostic) = misplaced(expr) {
        context.report(diagnostic);
        return None;
    }
    if let Some(whole) = rows::comparison(expr, context).or_else(|| bytes::pair(expr, context)) {
        return whole;
    }
    let bind_part = if matches!(expr.kind, ExprKind::And(_) | ExprKind::Or(_)) { bind_condition } else { bind };
    let (mut parts, mut is_whole) = (Parts::new(), true);
    expr.for_each_part(&mut |part| is_whole &= bind_part(part, context).map(|part| parts.push(part)).is_some());
    let built = assemble(&expr.kind, is_whole.then_some(parts)?)?;
    reported(built, expr.span, context)
}

/// Binds an expression that must be `BOOLEAN`.
pub fn bind_condition(expr: &Expr, context: &mut dyn Context) -> Option<Typed> {
    let built = build::condition(bind(expr, context)?);
    reported(built, expr.span, context)
}

/// Evaluates an expression that reads no row. The result is a literal.
pub fn constant(expr: &Expr) -> Result<Typed, Diagnostic> {
    let mut context = NoRow::default();
    let Some(typed) = bind(expr, &mut context) else {
        return Err(context.mistakes.into_iter().next().expect("`bind` reports whatever makes it fail"));
    };
    match typed.expr.eval(Row::one(&[])) {
        Ok(value) => Ok(Typed { ty: typed.ty, ..Typed::literal(value) }),
        Err(fault) => Err(type_error(fault.into(), expr.span)),
    }
}

pub fn type_error(error: TypeError, span: Span) -> Diagnostic {
    let help =
        error.help.unwrap_or_else(|| "check the names, values and types here; `CAST(x AS type)` converts".into());
    Diagnostic::error(span, error.message).help(help)
}

/// Claims nothing.
#[derive(Default)]
struct NoRow {
    mistakes: Vec<Diagnostic>,
}

impl Context for NoRow {
    fn special(&mut self, _: &Expr) -> Option<Option<Typed>> {
        None
    }

    fn report(&mut self, diagnostic: Diagnostic) {
        self.mistakes.push(diagnostic);
    }
}

fn reported(built: Built, span: Span, context: &mut dyn Context) -> Option<Typed> {
    built.map_err(|error| context.report(type_error(error, span))).ok()
}

/// The mistake of a node that only a context could have given a meaning.
fn misplaced(expr: &Expr) -> Option<Diagnostic> {
    let (message, help) = match &expr.kind {
        ExprKind::Column { name, .. } => {
            (format!("a constant is needed here, and `{name}` is a column"), "write the value itself")
        }
        ExprKind::Exists(_) | ExprKind::InQuery { .. } | ExprKind::Subquery(_) => {
            ("a subquery cannot be used here".into(), "put it in the select list or in WHERE of a query")
        }
        ExprKind::Call(call) if call.name.name.is("row") => {
            ("a row value goes only with `=`, `<>` and IN".into(), "take the columns one at a time")
        }
        ExprKind::Call(call) => misplaced_call(call)?,
        _ => return None,
    };
    Some(Diagnostic::error(expr.span, message).help(help))
}

fn misplaced_call(call: &Call) -> Option<(String, &'static str)> {
    let modifiers = [
        (call.over.is_some(), "OVER"),
        (call.star, "*"),
        (call.distinct, "DISTINCT"),
        (call.filter.is_some(), "FILTER"),
        (call.ignore_nulls, "IGNORE NULLS"),
        (!call.order_by.is_empty(), "ORDER BY"),
    ];
    let (_, modifier) = modifiers.into_iter().find(|&(present, _)| present)?;
    let help = "that goes with aggregates and window functions, which stand in SELECT, HAVING and QUALIFY";
    Some((format!("`{}` cannot be used with `{modifier}` here", call.name), help))
}

/// Builds a node from its parts, which are in the order of `Expr::for_each_part`.
fn assemble(kind: &ExprKind, parts: Parts) -> Option<Built> {
    let mut parts = parts.into_iter();
    Some(match kind {
        ExprKind::Null => Ok(Typed::literal(Value::Null)),
        ExprKind::Boolean(truth) => Ok(Typed::literal(Value::Boolean(*truth))),
        ExprKind::Number(digits) => build::number(digits),
        ExprKind::String(text) => Ok(Typed::literal(Value::Varchar(text.clone()))),
        ExprKind::Interval(interval) => Ok(Typed::literal(Value::Interval(*interval))),
        ExprKind::Not(_) => build::not(parts.next()?),
        ExprKind::Negate(_) => build::negate(parts.next()?),
        ExprKind::And(_) => build::and(parts.collect()),
        ExprKind::Or(_) => build::or(parts.collect()),
        ExprKind::Binary { op, .. } => binary(*op, parts.next()?, parts.next()?),
        ExprKind::Is { test: Test::Null, .. } => build::is_null(parts.next()?),
        ExprKind::Is { test, .. } => {
            build::is_truth(parts.next()?, (*test != Test::Unknown).then_some(*test == Test::True))
        }
        ExprKind::Between { .. } => build::between(parts.next()?, parts.next()?, parts.next()?),
        ExprKind::Like { ignore_case, is_v1, .. } => {
            let (text, pattern, escape) = (parts.next()?, parts.next()?, parts.next());
            let checked = pattern.expr.as_literal().filter(|_| escape.is_none() && !is_v1);
            checked
                .map_or(Ok(()), build::check_backslashes)
                .and_then(|()| build::like(text, pattern, escape, *ignore_case))
        }
        ExprKind::InList { .. } => build::in_list(parts.next()?, parts.collect()),
        ExprKind::Case { operand, arms, .. } => {
            let operand = operand.as_ref().and_then(|_| parts.next());
            let arms = arms.iter().map_while(|_| parts.next().zip(parts.next())).collect();
            build::case(operand, arms, parts.next())
        }
        ExprKind::Cast { ty, lenient, length, .. } => {
            build::cast(parts.next()?, ty.clone(), *lenient).and_then(|cast| {
                let cut =
                    |text, &length| build::call("left", vec![text, Typed::literal(Value::BigInt(i64::from(length)))]);
                length.iter().try_fold(cast, cut)
            })
        }
        ExprKind::Call(call) if is_local_time_in_zone(call) => {
            let zone = parts.next()?;
            build::from_time_zone(parts.next()?, zone)
        }
        ExprKind::Call(call) => called(call, parts.collect()),
        ExprKind::Column { .. } | ExprKind::InQuery { .. } | ExprKind::Exists(_) | ExprKind::Subquery(_) => {
            return None;
        }
    })
}

fn called(call: &Call, mut arguments: Vec<Typed>) -> Built {
    let name = call.name.name.as_str();
    match &mut arguments[..] {
        [_, start] if call.is_v1 && name == "substring" => *start = build::cast(start.clone(), Type::BigInt, false)?,
        [_, patterns] if !call.is_v1 && name.contains("like a") => {
            patterns.expr.as_literal().map_or(Ok(()), build::check_backslashes)?;
        }
        _ => {}
    }
    build::call(name, arguments)
}

/// `TIMESTAMP '2026-07-01 12:00' AT TIME ZONE ...`: as in PostgreSQL, a literal without an offset is a local time.
fn is_local_time_in_zone(call: &Call) -> bool {
    let [_, Expr { kind: ExprKind::Cast { expr, ty: Type::Timestamp, .. }, .. }] = &call.args[..] else { return false };
    let ExprKind::String(text) = &expr.kind else { return false };
    let read = |zone| TimeReader { format: None, zone }.time(text);
    call.name.name.is("timezone") && read(None) != read(read::zone("+01:00").ok())
}

fn binary(op: BinaryOp, left: Typed, right: Typed) -> Built {
    let op = match op {
        BinaryOp::Add => Op::Add,
        BinaryOp::Subtract => Op::Subtract,
        BinaryOp::Multiply => Op::Multiply,
        BinaryOp::Divide => Op::Divide,
        BinaryOp::Remainder => Op::Remainder,
        BinaryOp::Power => Op::Power,
        BinaryOp::Concat => Op::Concat,
        BinaryOp::Equal => Op::Compare(Comparison::Equal),
        BinaryOp::NotEqual => Op::Compare(Comparison::NotEqual),
        BinaryOp::Less => Op::Compare(Comparison::Less),
        BinaryOp::LessOrEqual => Op::Compare(Comparison::LessOrEqual),
        BinaryOp::Greater => Op::Compare(Comparison::Greater),
        BinaryOp::GreaterOrEqual => Op::Compare(Comparison::GreaterOrEqual),
        BinaryOp::IsDistinctFrom => return build::same(left, right).and_then(build::not),
        BinaryOp::Matches => return build::regex_match(left, right, false),
        BinaryOp::MatchesIgnoringCase => return build::regex_match(left, right, true),
    };
    build::binary(op, left, right)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::ast::{Branch, SelectItem};
    use crate::syntax::{MAX_DEPTH, parse_ad_hoc};

    fn parse(text: &str) -> Expr {
        let mut diagnostics = Vec::new();
        let parsed = parse_ad_hoc(0, &format!("SELECT {text} FROM e"), &mut diagnostics).1;
        assert_eq!(diagnostics, [], "{text}");
        let Branch::Select(mut select) = parsed.unwrap().0.branches.remove(0) else { panic!("{text}") };
        let SelectItem::Expr { expr, alias: None } = select.items.remove(0) else { panic!("{text}") };
        expr
    }

    fn value(text: &str) -> String {
        constant(&parse(text)).unwrap().expr.as_literal().unwrap().to_string()
    }

    #[test]
    fn expressions_mean_what_they_do_in_postgresql() {
        let truths = [
            "1 + 2 * 3 ^ 2 = 19",
            "10 - 4 - 3 = 3 AND 7 % 4 = 3 AND -2 ^ 2 = 4",
            "-9223372036854775808 < 1_000",
            "NOT 1 = 2 AND (TRUE OR FALSE AND FALSE)",
            "1 = NULL IS UNKNOWN AND NULL IS NOT TRUE AND FALSE IS FALSE",
            "1 IS DISTINCT FROM NULL AND NULL IS NOT DISTINCT FROM NULL",
            "2 BETWEEN 1 AND 3 AND 4 NOT BETWEEN 1 AND 3 AND 3 NOT IN (1, 2)",
            "'a' || 'b' ILIKE 'A_' AND 'a%' LIKE 'a!%' ESCAPE '!' AND 'it''s' ~* '^IT.S' AND 'a' !~ 'A'",
            "CASE 2 WHEN 1 THEN 'a' WHEN 2 THEN 'b' END = 'b' AND CASE WHEN FALSE THEN 1 ELSE 2 END = 2",
            "'12'::INT = 12 AND TRY_CAST('x' AS DOUBLE PRECISION) IS NULL",
            "position('c' IN 'abc') = 3 AND substring('abcd' FROM 2 FOR 2) = 'bc' AND substring('abc' FOR 1) = 'a'",
            "trim(LEADING 'x' FROM 'xax') = 'ax' AND trim(' a ') = 'a'",
            "extract(HOUR FROM TIMESTAMP '2026-01-01 10:00:00Z' AT TIME ZONE 'Europe/Berlin') = 11",
            "DATE '2026-01-01' + INTERVAL '36' HOURS = TIMESTAMP WITH TIME ZONE '2026-01-02 12:00:00'",
        ];
        for truth in truths {
            assert_eq!(value(truth), "true", "{truth}");
        }
    }

    /// Lines of `expression => value`, where a mistake stands for the value with its message.
    fn check(cases: &str) {
        for (text, expected) in cases.lines().filter_map(|line| line.trim().split_once(" => ")) {
            let found = constant(&parse(text)).map(|typed| typed.expr.as_literal().unwrap().to_string());
            assert_eq!(found.unwrap_or_else(|mistake| mistake.message), expected, "{text}");
        }
    }

    #[test]
    fn networks_hold_hosts_and_networks() {
        check(
            "INET '10.1.2.3' <<= '10.0.0.0/8' AND '10.0.0.0/8' >> INET '10.0.0.0/9' => true
            INET '10.0.0.1/8' <<= '10.0.0.0/8' AND NOT INET '10.0.0.1/8' << '10.0.0.0/8' => true
            INET '10.0.0.0/7' <<= '10.0.0.0/8' OR INET '::1' <<= '0.0.0.0/0' OR INET '::1' << '::1' => false
            INET '10.0.0.0/7' && '11.0.0.1' AND INET '::1' <<= ANY (ARRAY['10.0.0.0/8', '::/64']) => true
            concat_ws(' ', host('10.1.2.3/8'), network('10.1.2.3/8'), masklen('::1'), family('::1')) => 10.1.2.3 10.0.0.0/8 128 6
            concat(INET '10.0.0.1', ' ', INET '10.0.0.1'::TEXT) => 10.0.0.1 10.0.0.1/32
            1 << 'a' => 'a' is not a whole number (BIGINT)",
        );
    }

    #[test]
    fn arrays_mean_what_they_do_in_postgresql() {
        check(
            "ARRAY[1, 2.5, NULL] => {1,2.5,NULL}
            ARRAY[ARRAY['1'], ARRAY[]]::ARRAY<ARRAY<INT>> = '{{1},{}}' => true
            ARRAY[1, NULL] = ARRAY[1, NULL] AND ARRAY[1] < ARRAY[1, 0] AND ARRAY[1, 9] < ARRAY[1, NULL] => true
            ARRAY[ARRAY[1, 2][2], ARRAY[1][0], ARRAY[1][2], ARRAY[1][-1], element_at([1, 2], -1)] => {2,NULL,NULL,NULL,2}
            0 || ARRAY[1] || 2.5 || ARRAY[3] || NULL || '{4}' => {0,1,2.5,3,4}
            ARRAY['a'] || 'b c' => {a,\"b c\"}
            ARRAY[1 = ANY ('{1,2}'), 3 = ANY (ARRAY[1, NULL]), 3 > ALL (ARRAY[1, 2]), NULL = ALL ([])] => {true,NULL,true,true}
            'ab' NOT LIKE ALL (ARRAY['a%', 'x%']) OR 'ab' !~ ANY (ARRAY['a', 'b']) => false
            contains(ARRAY[1, NULL], 2) OR ARRAY[1, NULL] && ARRAY[2, NULL] => false
            array_to_string(string_split('a,,b', ',') || NULL::TEXT, '-', '?') => a--b-?
            ARRAY[cardinality(string_split('', ',')), len(string_split('aé', ''))] => {1,2}
            ARRAY['1', 'x']::INT[] => cannot cast 'x' to BIGINT
            [[[[[[[[[1]]]]]]]]] => arrays may nest 8 deep",
        );
    }

    #[test]
    fn every_mistake_is_reported_once() {
        let text = "5 AND lowr('a') = 'a' AND x + (SELECT 1 FROM e) > abs(DISTINCT 1)";
        let mut context = NoRow::default();
        assert_eq!(bind(&parse(text), &mut context), None);
        let mistakes = context.mistakes;
        let query = format!("SELECT {text}");
        let blamed: Vec<_> = mistakes.iter().map(|mistake| &query[mistake.span.range()]).collect();
        assert_eq!(blamed, ["5", "lowr('a')", "x", "(SELECT 1 FROM e)", "abs(DISTINCT 1)"]);
        assert!(mistakes.iter().all(|mistake| mistake.help.is_some()));
    }

    #[test]
    fn the_deepest_expression_binds_on_a_small_stack() {
        let terms = MAX_DEPTH - 10;
        assert_eq!(value(&vec!["1"; terms].join(" + ")), terms.to_string());
    }

    #[test]
    fn what_release_0_1_0_stored_keeps_its_meaning() {
        let then =
            r"'ab' LIKE 'a\b' AND 'ab' LIKE ANY (['a\b']) AND substring('abc', '2') = 'bc' AND 'ab'::CHAR(1) = 'ab'";
        let stored = crate::syntax::parse_v1(&format!("CREATE FUNCTION f() AS {then}"), &mut Vec::new());
        let Some(crate::syntax::ast::Statement::Derived(stored)) = stored else { panic!("{stored:?}") };
        assert_eq!(constant(&stored.function.as_ref().unwrap().body).unwrap().expr, epzilla_expr::Expr::TRUE);
        assert!(constant(&parse(then)).unwrap_err().message.contains("backslash"));
        check("substring('abc', '2') => NULL\n'ab'::CHAR(1) => a");
    }
}
