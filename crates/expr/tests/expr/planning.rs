//! The shapes and promises that the planner relies on.

use epzilla_expr::{Expr, Fault, Row};
use epzilla_model::{Value, codec};

use crate::notation::{check, expr, show};

#[test]
fn conditions_take_the_form_that_an_index_can_use() {
    let cases = r"
        (> x 105.5) => x > 105.5
        (> i 1.5) => i > 1
        (<= -1.5 i) => -1 <= i
        (= i 1.5) => CAST(i AS DECIMAL) = 1.5
        (< i 1e3) => i < 1000
        (< i 1e17) => CAST(i AS DOUBLE) < 1e17
        (= n '1.005') => n = 1.005
        (>= d (TIMESTAMP '2026-01-01')) => d >= DATE '2026-01-01'
        (> t '2026-01-01') => t > TIMESTAMP '2026-01-01T00:00:00Z'
        (in i 3 1.0 3 null) => i IN (1, 3) OR NULL
        (and true (between i 1 (+ 1 1)) (or false (is_null s) (not (= s 'a')))) => i >= 1 AND i <= 2 AND (s IS NULL OR NOT s = 'a')
        (like s 'a\_b') => s = 'a_b'
        (ilike s '%%Ab%') => lower(s) LIKE '%ab%'
        (starts_with s '5%') => s LIKE '5\%%'
        (~* s 'a+') => s ~ '(?i)a+'
        (- (+ (INTERVAL '1 hour') t) '90 minutes') => t - INTERVAL '30 minutes'
        (- (+ t '1 hour') '60 minutes') => t
        (* (+ i 1) (- i)) => (i + 1) * (-i)
        (case i 1 'a' null 'b') => CASE WHEN i = 1 THEN 'a' WHEN i = NULL THEN 'b' ELSE NULL END";
    check(cases, |source| show(&expr(source)));
}

#[test]
fn only_what_can_fail_says_so() {
    let cases = "
        (> (length (lower (concat s i))) x) => false
        (coalesce (try_BIGINT s) (/ i 2) (% i -1)) => false
        (extract 'second' (date_trunc 'day' (at t 'Europe/Berlin'))) => false
        (epoch (- t (+ t '1 day'))) => false
        (round (+ (* x 0.5) 10) 2) => false
        (split_part (substring s 1 3) '.' 1) => false
        (/ i -1) => true
        (/ x 0.5) => true
        (+ i 1) => true
        (BIGINT s) => true
        (~ s s) => true
        (at t s) => true";
    check(cases, |source| expr(source).can_fail().to_string());
    let guarded = expr("(= (/ 1 i) 1)");
    assert!(guarded.can_fail() && !guarded.fails_itself());
    let possible = Expr::Possible(Box::new(guarded));
    assert!(!possible.can_fail());
    assert_eq!([0, 1, 2].map(|i| possible.test(Row::one(&[Value::BigInt(i)])).unwrap()), [true, true, false]);
}

#[test]
fn null_guards_in_a_filter_but_not_in_a_value() {
    let condition = expr("(and (> x 0) (= (/ 1 i) 1))");
    let row = Row::pair(&[Value::BigInt(0)], &[Value::Null]);
    assert_eq!(condition.test(row), Ok(false));
    assert_eq!(condition.eval(row).unwrap_err().to_string(), "division by zero");
}

#[test]
fn substitution_keeps_the_canonical_form() {
    let outer = expr("(> (+ t '1 hour') (- t '1 minute'))");
    assert_eq!(show(&outer.substitute(&|_| expr("(+ t '1 minute')"))), "t + INTERVAL '61 minutes' > t");
    let both = Expr::and(vec![Expr::Column(0), Expr::Column(1)]).substitute(&|_| expr("(between i 1 2)"));
    assert_eq!(both.conjuncts().len(), 4);
}

#[test]
fn time_differences_are_recognised() {
    let seconds = expr("(extract 'epoch' (- t (+ t '1 hour')))");
    let (later, earlier) = seconds.as_epoch_of().unwrap().as_time_difference().unwrap();
    assert_eq!([show(later), show(earlier)], ["t", "t + INTERVAL '1 hour'"]);
    assert_eq!(expr("(- d d)").as_time_difference(), None);
}

#[test]
fn a_function_is_encoded_by_its_signature() {
    assert_eq!(codec::encode(&expr("(lower s)")), b"\x0d\x00\x05lower\x01\x05\x01\x00\x03");
}

#[test]
fn a_result_is_no_larger_than_a_value() {
    assert_eq!(size_of::<Result<Value, Fault>>(), size_of::<Value>());
}
