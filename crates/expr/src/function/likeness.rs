//! How alike two texts are, and how random one looks.

use epzilla_model::Text;

use crate::Fault;
use crate::fault::Try;

/// The distance takes as many steps as the product of the lengths.
const MOST_STEPS: usize = 100_000_000;

table! {
    "levenshtein"(a: &str, b: &str) -> Try<i64> = distance(a, b, strsim::levenshtein);
    "damerau_levenshtein"(a: &str, b: &str) -> Try<i64> = distance(a, b, strsim::osa_distance);
    "entropy"(text: &str) -> f64 = entropy(text);
    "similar_to_escape"(pattern: &str, escape: &str) -> Try<Text> = similar_to_regex(pattern, escape);
}

fn distance(a: &str, b: &str, measure: fn(&str, &str) -> usize) -> Try<i64> {
    let steps = a.len().saturating_mul(b.len());
    if steps > MOST_STEPS {
        return Err(Fault::new("these texts are too long to compare: cut them with `left(s, 10000)`"));
    }
    crate::cost::spend(2 * steps);
    Ok(measure(a, b) as i64)
}

/// Shannon's, in bits a character.
fn entropy(text: &str) -> f64 {
    crate::cost::spend(10 * text.len());
    let mut chars = Vec::from_iter(text.chars());
    chars.sort_unstable();
    let shares = chars.chunk_by(char::eq).map(|equal| equal.len() as f64 / chars.len() as f64);
    shares.fold(0.0, |bits, share| bits - share * libm::log2(share))
}

/// The regular expression that means the same as a pattern of `SIMILAR TO`.
fn similar_to_regex(pattern: &str, escape: &str) -> Try<Text> {
    crate::pattern::check_size(pattern)?;
    if escape.chars().nth(1).is_some() {
        return Err(Fault::new("ESCAPE takes one character, or none"));
    }
    let (mut regex, mut chars, mut brackets) = (String::from("^(?s:"), pattern.chars(), 0_usize);
    while let Some(next) = chars.next() {
        match next {
            _ if escape.starts_with(next) => match chars.next() {
                // As in PostgreSQL, these stay classes of characters.
                Some(class @ ('d' | 'D' | 's' | 'S' | 'w' | 'W')) => regex.extend(['\\', class]),
                Some(plain) => regex.push_str(&regex::escape(plain.encode_utf8(&mut [0; 4]))),
                None => return Err(Fault::new("a pattern cannot end with its escape character: write it twice")),
            },
            '[' | ']' => {
                brackets = if next == '[' { brackets + 1 } else { brackets.saturating_sub(1) };
                regex.push(next);
            }
            '%' if brackets == 0 => regex.push_str(".*"),
            '_' if brackets == 0 => regex.push('.'),
            '.' | '^' | '$' if brackets == 0 => regex.extend(['\\', next]),
            '\\' => regex.push_str(r"\\"),
            _ => regex.push(next),
        }
    }
    Ok((regex + ")$").into())
}
