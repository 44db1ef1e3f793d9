//! Numbers as files hold them: the plain ones quickly, and those with decimal commas or grouped digits with care.

use epzilla_model::read::{self, quote};
use epzilla_model::{Type, Value};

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
