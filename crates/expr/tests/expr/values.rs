//! What each operator and function gives, and how mistakes are reported.

use epzilla_expr::MAX_PATTERN_BYTES;

use crate::notation::{check, run, typed};

#[test]
fn arithmetic() {
    let cases = "
        (/ -7 2) => -3
        (% -7 2) => -1
        (/ 7 2.0) => 3.5
        (+ 0.1 0.2) => 0.3
        (+ 1e-1 0.2) => 0.30000000000000004
        (* 1.50 2) => 3.00
        (- 0.0) => 0.0
        (+ 1 '2') => 3
        (+ 1 null) => NULL
        (^ 2 10) => 1024
        (% -9223372036854775808 -1) => 0
        (/ -9223372036854775808 -1) => fails: BIGINT out of range
        (+ 9223372036854775807 1) => fails: BIGINT out of range
        (+ 9223372036854775808 1) => 9223372036854775809
        (/ 1e0 0) => fails: division by zero
        (mod 1.5 0) => fails: division by zero
        (* 1e308 10) => fails: DOUBLE out of range
        (* (DOUBLE 'Infinity') 10) => Infinity
        (round 2.5) => 3
        (round 25e-1) => 2
        (round -0.4) => 0
        (round 1.005 2) => 1.01
        (round 5 2) => 5.00
        (round 1250 -2) => 1300
        (round 1250 -400) => 0
        (round 314159e-5 2) => 3.14
        (round 1e300 400) => 1e300
        (trunc -1.99 1) => -1.9
        (floor -1.5) => -2
        (ceiling -0.5) => 0
        (/ (floor 5) 2) => 2.5
        (div 7.5 2) => 3
        (sign -2.5) => -1
        (log 1000) => 3
        (log 5 125) => 3
        (sqrt 16) => 4
        (sqrt -1) => fails: cannot take the square root of a negative number
        (ln 0) => fails: cannot take the logarithm of zero or a negative number
        (pow -8 0.5) => fails: a negative number has no fractional power
        (exp 1000) => fails: DOUBLE out of range";
    check(cases, run);
}

#[test]
fn casts() {
    let cases = r#"
        (BIGINT 2.5) => 3
        (BIGINT -2.5) => -3
        (BIGINT 25e-1) => 2
        (BIGINT " 42 ") => 42
        (BIGINT 1e19) => fails: cannot cast 1e19 to BIGINT: it is out of range
        (try_BIGINT "x") => NULL
        (BIGINT true) => 1
        (DECIMAL (+ 1e-1 0.2)) => 0.3
        (DECIMAL 1e-20) => 0.00000000000000000001
        (DECIMAL 1e20) => 100000000000000000000
        (try_DECIMAL (DOUBLE 'NaN')) => NULL
        (DECIMAL_4,2 1.005) => 1.01
        (DECIMAL_4,2 100) => fails: cannot cast 100 to DECIMAL(4,2): it is out of range
        (DOUBLE 0.1234567890123456789) => 0.12345678901234568
        (DATE (TIMESTAMP "1969-12-31 23:00:00")) => 1969-12-31"#;
    check(cases, run);
}

#[test]
fn logic_and_nulls() {
    let cases = r#"
        (and null false) => false
        (and null true) => NULL
        (or null true) => true
        (not null) => NULL
        (is_false null) => false
        (and false (= (/ 1 0) 1)) => false
        (and (= (/ 1 0) 1) false) => fails: division by zero
        (or true (= (/ 1 0) 1)) => true
        (if (= 0 0) 1 (/ 1 0)) => 1
        (coalesce null 2 (/ 1 0)) => 2
        (= null null) => NULL
        (same null null) => true
        (same 1 1.0) => true
        (in 1 2 null) => NULL
        (in 1 3 null 1) => true
        (in 1 1.5 2) => false
        (in null 1 2) => NULL
        (between 2 1.5 2) => true
        (case 2 1 "one" 2 "two") => two
        (case null null "null" "other") => other
        (case 3 1 "one") => NULL
        (nullif 0.0 0) => NULL
        (nullif 1 null) => 1
        (greatest 1 null 2.5) => 2.5
        (least "b" null "a") => a"#;
    check(cases, run);
}

#[test]
fn text() {
    let cases = r#"
        (|| "n" 1) => n1
        (|| "n" null) => NULL
        (concat "a" null 1.50 true) => a1.50true
        (concat_ws "-" "a" null "" "b") => a--b
        (concat_ws null "a") => NULL
        (length "größe") => 5
        (upper "größe") => GRÖßE
        (lower "ΟΔΟΣ") => οδοσ
        (substring "größe" 3 2) => öß
        (substring "abc" -1 3) => a
        (substr "abc" 2) => bc
        (substring "abc" 1 -1) => fails: the length of a substring cannot be negative
        (left "abcd" -1) => abc
        (right "abcd" -1) => bcd
        (right "abcd" 9) => abcd
        (position "ß" "größe") => 4
        (strpos "abc" "x") => 0
        (btrim "xyaxy" "yx") => a
        (length (ltrim " a ")) => 2
        (split_part "a.b.c" "." -1) => c
        (split_part "a.b.c" "." 4) =>
        (replace "banana" "an" "") => ba
        (lpad "7" 4 "ab") => aba7
        (rpad "abc" 2) => ab
        (reverse "añb") => bña
        (repeat "ab" 9999999999) => fails: this text would be longer than the limit of 64 MiB
        (contains "abc" "") => true
        (ends_with "abc" "bc") => true
        (like "10%" "1_\%") => true
        (like "a_c" "a!_c" "!") => true
        (like "a\b" "a\b" "") => true
        (ilike "ÄPFEL" "äp%") => true
        (ilike "x%" "xX%" "X") => true
        (~ "failed login" "^fail(ed)? ") => true
        (~* "ROOT" "ro+t") => true
        (~ null "a") => NULL"#;
    check(cases, run);
}

#[test]
fn time() {
    let cases = r#"
        (+ (TIMESTAMP "2024-01-31 10:00") '1 month') => 2024-02-29T10:00:00Z
        (- (TIMESTAMP "2026-01-01") '90 seconds') => 2025-12-31T23:58:30Z
        (- (TIMESTAMP "2026-01-02 01:00") '2026-01-01') => 1 day 01:00:00
        (+ (TIMESTAMP "9999-12-01") '1 month') => fails: TIMESTAMP out of range
        (+ (DATE "2026-02-28") 1) => 2026-03-01
        (- (DATE "2026-03-01") '2026-02-01') => 28
        (+ (DATE "2026-02-28") '1 hour') => 2026-02-28T01:00:00Z
        (* 1.5 (INTERVAL "1 month")) => 1 mon 15 days
        (/ (INTERVAL "1 hour") 8) => 00:07:30
        (abs (- (INTERVAL "5 minutes"))) => 00:05:00
        (extract 'epoch' (INTERVAL "1 day 00:00:00.5")) => 86400.5
        (extract 'SECOND' (TIMESTAMP "2026-01-01 00:01:02.25")) => 2.25
        (/ (extract 'hour' (TIMESTAMP "1969-01-01 07:00")) 2) => 3.5
        (extract 'minutes' (INTERVAL "90 minutes")) => 30
        (extract 'dow' (DATE "2026-03-29")) => 0
        (extract 'doy' (DATE "2024-12-31")) => 366
        (extract 'week' (DATE "2027-01-03")) => 53
        (extract 'isoyear' (DATE "2027-01-03")) => 2026
        (extract 'century' (DATE "2000-12-31")) => 20
        (date_trunc 'week' (TIMESTAMP "2026-03-29 12:00")) => 2026-03-23T00:00:00Z
        (date_trunc 'quarter' (TIMESTAMP "2026-06-30 12:00")) => 2026-04-01T00:00:00Z
        (date_trunc 'century' (TIMESTAMP "2000-06-30")) => 1901-01-01T00:00:00Z
        (date_trunc 'day' (TIMESTAMP "2026-03-29 12:00") "Europe/Berlin") => 2026-03-28T23:00:00Z
        (date_trunc 'month' (TIMESTAMP "2026-03-31 12:00") "Europe/Berlin") => 2026-02-28T23:00:00Z
        (date_diff 'day' (TIMESTAMP "2026-01-01 23:59") '2026-01-02') => 1
        (hour (at (TIMESTAMP "2026-07-01 22:30") "Europe/Berlin")) => 0
        (at (date_trunc 'day' (at (TIMESTAMP "2026-07-01 12:00") 'Asia/Kolkata')) 'Asia/Kolkata') => 2026-06-30T18:30:00Z
        (hour (at (at (TIMESTAMP "2026-07-01 12:00") "UTC") "Europe/Berlin")) => 14
        (to_timestamp 1.5) => 1970-01-01T00:00:01.500Z
        (epoch_ms (epoch_ms 1700000000123)) => 1700000000123
        (make_date 2026 2 29) => fails: 2026-02-29 is not a date"#;
    check(cases, run);
}

#[test]
fn mistakes_name_their_cause_and_a_fix() {
    let cases = "
        (lenght s) => there is no function `lenght`; did you mean `length`?
        (now) => there is no `now`: the same events must always give the same alerts; use the event's own time column
        (lower i) => `lower` does not take (BIGINT); it is called as lower(VARCHAR)
        (nullif i) => `nullif` does not take 1 argument; it is called as nullif(value, other)
        (+ s s) => `+` does not work on VARCHAR and VARCHAR; join texts with `||`
        (+ t 5) => `+` does not work on TIMESTAMP and BIGINT; move a time by a length, as in `ts + INTERVAL '5' MINUTE`
        (not i) => a condition must be BOOLEAN, and this is BIGINT; compare it with something, or test it with IS NOT NULL
        (BIGINT t) => cannot cast TIMESTAMP to BIGINT; `epoch(x)` gives its seconds
        (coalesce i true) => BIGINT and BOOLEAN have no common type; convert one of them with CAST
        (~ s 'a[') => invalid regular expression: unclosed character class; check its brackets and counts, and escape each sign that stands for itself
        (~ s '(a{1000}){1000}') => this regular expression compiles to more than 10 MiB: use smaller repeat counts; check its brackets and counts, and escape each sign that stands for itself
        (like s 'a\\') => a LIKE pattern cannot end with its escape character: write it twice
        (date_trunc s t) => the unit must be a text constant; write it first, in quotes: 'hour'";
    check(cases, |source| {
        let error = typed(source).unwrap_err();
        [error.message].into_iter().chain(error.help).collect::<Vec<_>>().join("; ")
    });
    for (source, cited) in [("(> t 'soon')", "'soon'"), ("(at t 'Mars/Base')", "'Mars/Base'"), ("(= i 'x')", "'x'")] {
        assert!(typed(source).unwrap_err().message.contains(cited));
    }
}

#[test]
fn sizes_are_limited() {
    let like = |bytes| typed(&format!("(like s '{}')", "_".repeat(bytes)));
    assert!(like(MAX_PATTERN_BYTES).is_ok());
    assert!(like(MAX_PATTERN_BYTES + 1).unwrap_err().message.starts_with("a pattern may have 16384 bytes"));
    for (open, close) in [("(between ", " false true)"), ("(case ", " true false false true)")] {
        let nested = format!("{}(= i 1){}", open.repeat(40), close.repeat(40));
        assert_eq!(typed(&nested).unwrap_err().message, "this expression grows to more than 100000 parts");
    }
}

#[test]
fn angles_and_places() {
    let cases = "
        (degrees (atan2 1 1)) => 45
        (sin (radians 90)) => 1
        (cot 0) => Infinity
        (acos 1.5) => fails: `acos` needs a number from -1 to 1, not 1.5
        (round (great_circle_distance 36.12 -86.67 33.94 -118.40) 6) => 2886.448973
        (great_circle_distance 10 20 10 20) => 0
        (great_circle_distance 91 0 0 0) => fails: a latitude must be from -90 to 90, not 91";
    check(cases, run);
}

#[test]
fn regular_expressions_extract_and_replace() {
    let cases = r#"
        (regexp_like "aBc" "b" 'i') => true
        (regexp_like "aBc" "b" 'ic') => false
        (regexp_extract "id=42;" "=(\d+)") => =42
        (regexp_extract "ID=42;" "id=(\d+)" 1 'i') => 42
        (length (regexp_extract "abc" "(a)(x)?" 2)) => 0
        (regexp_extract null "a") => NULL
        (regexp_replace "abcabc" "(b)" "[\1\&\\$1]") => a[bb\$1]cabc
        (regexp_replace "aBcb" "b" "\é" 'gi') => a\éc\é"#;
    check(cases, run);
}

#[test]
fn times_are_written_and_read_as_in_duckdb() {
    let cases = r#"
        (strftime (TIMESTAMP "2026-03-01 04:05:06.0789") '%f|%g|%-d|%c|%z|%j|%I%p|%a %B|%%f') => 078900|078|1|2026-03-01 04:05:06|+00|060|04AM|Sun March|%f
        (strftime '%G-%V' (DATE "2027-01-01")) => 2026-53
        (strptime "10/Oct/2025:13:55:36 -0700" '%d/%b/%Y:%H:%M:%S %z') => 2025-10-10T20:55:36Z
        (strptime "2026-01-01 10:00:01.5+02" '%Y-%m-%d %H:%M:%S.%f%z') => 2026-01-01T08:00:01.500Z
        (strptime "2026-01-01 10:00+05:30" '%Y-%m-%d %H:%M%z') => 2026-01-01T04:30:00Z
        (strptime "Mar  5 10:00:01" '%b %d %X') => 1900-03-05T10:00:01Z
        (strptime "01/02/2020" (array '%Y' '%d/%m/%Y')) => 2020-02-01T00:00:00Z
        (at (strptime "2026-07-01 12" '%Y-%m-%d %H') 'Europe/Berlin') => 2026-07-01T10:00:00Z
        (try_strptime "2026-02-30" '%Y-%m-%d') => NULL"#;
    check(cases, run);
}
