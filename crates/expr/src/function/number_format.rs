//! `to_char` of a number, with PostgreSQL's templates of `9`, `0`, `,` and `.`.

use epzilla_model::{Text, read};
use rust_decimal::{Decimal, RoundingStrategy};

use super::arithmetic::decimal;
use super::cast::to_decimal;
use crate::Fault;
use crate::fault::Try;

const MAX_TEMPLATE_BYTES: usize = 100;

table! {
    "to_char"(number: Decimal, template: &str) -> Try<Text> = write(number, template);
    "to_char"(number: f64, template: &str) -> Try<Text> = write(decimal(to_decimal(&Value::Double(number)))?, template);
}

fn write(number: Decimal, template: &str) -> Try<Text> {
    if template.len() > MAX_TEMPLATE_BYTES {
        return Err(Fault::new(format!("a template for a number may have {MAX_TEMPLATE_BYTES} characters")));
    }
    let upper = template.to_ascii_uppercase().replace('G', ",").replace('D', ".");
    let (places, is_padded) = upper.strip_prefix("FM").map_or((&*upper, true), |rest| (rest, false));
    let (whole_places, fraction_places) = places.split_once('.').unwrap_or((places, ""));
    if whole_places.contains(|c| !"90,".contains(c)) || fraction_places.contains(|c| !"90".contains(c)) {
        let message = "is not a template for a number: write `9`, `0`, `,` and `.`, perhaps after `FM`";
        return Err(Fault::new(format!("{} {message}", read::quote(template))));
    }
    let rounded = number.round_dp_with_strategy(fraction_places.len() as u32, RoundingStrategy::MidpointAwayFromZero);
    let digits = rounded.abs().to_string();
    let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
    let whole = if whole == "0" && !fraction_places.is_empty() { "" } else { whole };
    let sign = if rounded < Decimal::ZERO { "-" } else { "" };

    let Some(mut text) = fill(whole_places, whole) else {
        let sign = if is_padded { format!("{sign:1}") } else { sign.into() };
        return Ok((sign + &places.replace(['9', '0'], "#")).into());
    };
    text.insert_str(0, sign);
    if is_padded {
        text = format!("{text:>width$}", width = whole_places.len() + 1);
    }
    if places.contains('.') {
        let width = if is_padded { fraction_places.len() } else { fraction_places.trim_end_matches('9').len() };
        text = format!("{text}.{:0<width$}", fraction.trim_end_matches('0'));
    }
    Ok(text.into())
}

/// The digits in their places, from the right. `None` if they do not fit.
fn fill(places: &str, digits: &str) -> Option<String> {
    let (mut digits, mut text) = (digits.chars().rev().peekable(), Vec::new());
    let first_zero = places.find('0').unwrap_or(places.len());
    for (at, place) in places.char_indices().rev() {
        if digits.peek().is_none() && at < first_zero {
            break;
        }
        text.push(if place == ',' { ',' } else { digits.next().unwrap_or('0') });
    }
    digits.next().is_none().then(|| text.into_iter().rev().collect())
}
