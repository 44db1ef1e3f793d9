//! Numbers as files hold them: the plain ones quickly, and those with decimal commas or grouped digits with care.

use epzilla_model::read::{self, quote};
use epzilla_model::{Type, Value};

pub(super) const POWERS: [f64; 16] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
const SCALES: [u64; 8] = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000];

/// What the mark means in `1.234` and in `1,234`. Every other placing of marks has only one reading.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Separators {
    point: Meaning,
    comma: Meaning,
}

#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Decimal,
    Grouping,
    Unclear,
}

impl Separators {
    /// Those of JSON's own numbers.
    pub const PLAIN: Self = Self { point: Meaning::Decimal, comma: Meaning::Grouping };

    pub fn initial(declared: Option<char>, delimiter: Option<u8>) -> Self {
        match (declared, delimiter) {
            (Some(','), _) => Self { point: Meaning::Grouping, comma: Meaning::Decimal },
            (Some(_), _) => Self::PLAIN,
            (None, Some(b';')) => Self { point: Meaning::Decimal, comma: Meaning::Decimal },
            (None, _) => Self { point: Meaning::Decimal, comma: Meaning::Unclear },
        }
    }

    /// The separators of a file in which a number has shown that this is the decimal mark.
    pub fn after_seeing(self, mark: char) -> Self {
        match (mark, self.comma) {
            (',', _) => Self { point: Meaning::Unclear, comma: Meaning::Decimal },
            (_, Meaning::Decimal) => Self { point: Meaning::Decimal, comma: Meaning::Unclear },
            _ => Self::PLAIN,
        }
    }

    #[inline]
    pub fn has_decimal_point(self) -> bool {
        self.point == Meaning::Decimal
    }

    pub fn is_decimal(self, mark: char) -> bool {
        self.meaning(mark) == Meaning::Decimal
    }

    fn meaning(self, mark: char) -> Meaning {
        if mark == '.' { self.point } else { self.comma }
    }
}

/// What the spelling of a number tells of its decimal mark.
pub(super) enum Mark {
    Absent,
    Is(char),
    /// This mark stands once, before three digits, where it could also group them.
    Doubtful(char),
}

impl Mark {
    pub fn of(number: &str) -> Self {
        let number = number.trim_start_matches(['+', '-', '\u{2212}']);
        let Some(at) = number.rfind(['.', ',']) else { return Self::Absent };
        let (whole, mark, fraction) = (&number[..at], char::from(number.as_bytes()[at]), &number[at + 1..]);
        if whole.contains(mark) {
            Self::Is(other(mark))
        } else if is_first_group(whole) && fraction.len() == 3 && is_digits(fraction) {
            Self::Doubtful(mark)
        } else {
            Self::Is(mark)
        }
    }
}

pub(super) fn parse(ty: &Type, text: &str, separators: Separators) -> Result<Value, String> {
    let whole = *ty == Type::BigInt;
    let decimal_mark = match Mark::of(text) {
        Mark::Absent => '.',
        Mark::Is(mark) => mark,
        Mark::Doubtful(mark) => match separators.meaning(mark) {
            Meaning::Grouping => other(mark),
            Meaning::Unclear if whole => other(mark),
            // Where either mark may be decimal, `1.000` in a column of whole numbers is hardly a 1.
            Meaning::Decimal if !(whole && separators.is_decimal(other(mark))) => mark,
            _ => {
                return Err(format!(
                    "in {} the '{mark}' may mark decimals or thousands; set the option decimal_separator to '.' or ','",
                    quote(text)
                ));
            }
        },
    };
    let is_plain =
        decimal_mark == '.' && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".+-".contains(&byte));
    let respelled = if is_plain { None } else { respell(text, decimal_mark) };
    let plain = respelled.as_deref().unwrap_or(text);
    read::parse(ty, plain).or_else(|error| {
        // `12.0` and `1e3` are whole numbers too. The error of last resort quotes the text as it was.
        let exact = if whole { read::parse(&Type::Decimal(None), plain).ok() } else { None };
        match exact {
            Some(Value::Decimal(exact)) if exact.is_integer() => read::parse(ty, &exact.normalize().to_string()),
            _ => Err(error.replacen(&quote(plain), &quote(text), 1)),
        }
    })
}

/// The plain spelling, if the digits are grouped in threes, or in the Indian way, or not at all.
fn respell(text: &str, decimal_mark: char) -> Option<String> {
    let (sign, text) = match text.strip_prefix(['-', '\u{2212}']) {
        Some(rest) => ("-", rest),
        None => ("", text.strip_prefix('+').unwrap_or(text)),
    };
    let (whole, fraction) =
        text.split_once(decimal_mark).map_or((text, None), |(whole, fraction)| (whole, Some(fraction)));
    let groups: Vec<&str> =
        whole.split([other(decimal_mark), ' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’']).collect();
    if let [first, middle @ .., last] = &groups[..] {
        let all_have = |len| middle.iter().all(|group| group.len() == len);
        let indian = all_have(2) && first.len() <= 2 && decimal_mark == '.';
        (is_first_group(first) && last.len() == 3 && (all_have(3) || indian)).then_some(())?;
    }
    Some([sign, &groups.concat(), fraction.map_or("", |_| "."), fraction.unwrap_or("")].concat())
}

fn other(mark: char) -> char {
    if mark == '.' { ',' } else { '.' }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_first_group(text: &str) -> bool {
    (1..=3).contains(&text.len()) && is_digits(text) && !text.starts_with('0')
}

/// As `leading_integer`, for one without a sign and of at most 15 digits.
#[inline(always)]
pub(super) fn short_integer(window: &[u8; 32]) -> Option<(i64, usize)> {
    let (high, len) = eight_digits(window, 0);
    if len == 0 || len > 1 && window[0] == b'0' {
        return None;
    } else if len < 8 {
        return Some((high as i64, len));
    }
    let (low, more) = eight_digits(window, 8);
    Some(((high * SCALES.get(more)? + low) as i64, 8 + more))
}

/// As `leading_double`, for one without a sign and of at most seven digits on each side of the point.
#[inline(always)]
pub(super) fn short_double(window: &[u8; 32]) -> Option<(f64, usize)> {
    let (whole, point) = eight_digits(window, 0);
    if point == 0 || point >= 8 || point > 1 && window[0] == b'0' {
        return None;
    } else if window[point] != b'.' {
        return Some((whole as i64 as f64, point));
    }
    let (fraction, places) = eight_digits(window, point + 1);
    let scale = *SCALES.get(places).filter(|_| places > 0)? as i64;
    Some(((whole as i64 * scale + fraction as i64) as f64 / scale as f64, point + 1 + places))
}

/// The value and the number of the digits from `at` on, up to eight.
#[inline(always)]
fn eight_digits(window: &[u8; 32], at: usize) -> (u64, usize) {
    leading_digits(window[at..].first_chunk().copied().unwrap_or_default())
}

#[inline(always)]
fn leading_digits(bytes: [u8; 8]) -> (u64, usize) {
    let ones = u64::from_le_bytes(bytes) ^ 0x3030_3030_3030_3030;
    let others = (ones | ones.wrapping_add(0x7676_7676_7676_7676)) & 0x8080_8080_8080_8080;
    let len = others.trailing_zeros() as usize / 8;
    (join(ones.unbounded_shl(64 - 8 * len as u32)), len)
}

/// The integer at the start of `bytes` and its length, unless it has a leading zero or is very long.
#[inline(always)]
pub(super) fn leading_integer(bytes: &[u8]) -> Option<(i64, usize)> {
    let (negative, magnitude, end) = whole_part(bytes)?;
    let magnitude = i64::try_from(magnitude).ok()?;
    Some((if negative { -magnitude } else { magnitude }, end))
}

/// The number without an exponent at the start of `bytes`, correctly rounded, and its length.
#[inline(always)]
pub(super) fn leading_double(bytes: &[u8]) -> Option<(f64, usize)> {
    let (negative, mut mantissa, point) = whole_part(bytes)?;
    let (mut end, mut places) = (point, 0);
    if bytes.get(point) == Some(&b'.') {
        (mantissa, places) = Some(digits(&bytes[point + 1..], mantissa)).filter(|&(_, places)| places > 0)?;
        end += 1 + places;
    }
    if end >= POWERS.len() {
        return Some((long_double(&bytes[..end])?, end));
    }
    // Both numbers are exact in a double, so the division rounds once.
    let magnitude = mantissa as i64 as f64 / POWERS[places];
    Some((if negative { -magnitude } else { magnitude }, end))
}

#[inline(never)]
fn long_double(digits: &[u8]) -> Option<f64> {
    str::from_utf8(digits).ok()?.parse().ok().filter(|value: &f64| value.is_finite())
}

#[inline(always)]
fn whole_part(bytes: &[u8]) -> Option<(bool, u64, usize)> {
    // With a branch for each sign, the processor need not wait for the first byte to know where the digits start.
    let (negative, (magnitude, len)) = match bytes {
        [b'1'..=b'9', ..] => (false, digits(bytes, 0)),
        [b'0'] | [b'0', ..b'0' | b':'.., ..] => (false, (0, 1)),
        [b'-', b'0'] | [b'-', b'0', ..b'0' | b':'.., ..] => (true, (0, 1)),
        [b'-', b'1'..=b'9', ..] => (true, digits(&bytes[1..], 0)),
        _ => return None,
    };
    (len <= 19).then_some((negative, magnitude, usize::from(negative) + len))
}

/// Appends the digits at the start of `bytes` to `value`, which wraps if there are too many, and counts them.
///
/// Takes up to eight at once, because a branch for each digit is mispredicted wherever numbers differ in length.
#[inline(always)]
fn digits(bytes: &[u8], mut value: u64) -> (u64, usize) {
    let mut rest = bytes;
    while let Some((chunk, after)) = rest.split_first_chunk() {
        let (more, len) = leading_digits(*chunk);
        if let Some(scale) = SCALES.get(len) {
            return (value.wrapping_mul(*scale).wrapping_add(more), bytes.len() - rest.len() + len);
        }
        (value, rest) = (value.wrapping_mul(100_000_000).wrapping_add(more), after);
    }
    while let [digit @ b'0'..=b'9', after @ ..] = rest {
        (value, rest) = (value.wrapping_mul(10).wrapping_add((digit - b'0').into()), after);
    }
    (value, bytes.len() - rest.len())
}

/// Joins a word of digits, the first in its lowest byte, into numbers of two, four and then eight digits.
#[inline(always)]
fn join(ones: u64) -> u64 {
    let twos = (ones.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (twos.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    fours.wrapping_mul(10_000 << 32 | 1) >> 32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leading_numbers_agree_with_the_standard_library() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let whole = random.i64(-i64::MAX..) >> random.u32(..64);
            let fraction: String = (0..random.usize(1..20)).map(|_| random.digit(10)).collect();
            let after = ["", "}", ":/", "é and much more"][random.usize(..4)];
            let (integer, double) = (whole.to_string(), format!("{whole}.{fraction}"));
            assert_eq!(leading_integer(format!("{integer}{after}").as_bytes()), Some((whole, integer.len())));
            assert_eq!(
                leading_double(format!("{double}{after}").as_bytes()),
                Some((double.parse().unwrap(), double.len()))
            );
        }
        for _ in 0..50_000 {
            let window = std::array::from_fn(|_| *random.choice(b"0001234567890123456789.,-e").unwrap());
            assert!(short_integer(&window).is_none_or(|short| Some(short) == leading_integer(&window)), "{window:?}");
            assert!(short_double(&window).is_none_or(|short| Some(short) == leading_double(&window)), "{window:?}");
        }
        for doubtful in ["", "-", "01", "-01", "+1", "9223372036854775808", "18446744073709551617"] {
            assert_eq!(leading_integer(doubtful.as_bytes()), None, "{doubtful}");
        }
    }
}
