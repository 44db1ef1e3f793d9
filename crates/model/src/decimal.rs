//! Quick ways for the decimals that money has. Each gives exactly what `rust_decimal` gives.

use std::cmp::Ordering;

use rust_decimal::Decimal;

const POWERS: [u128; 29] = {
    let (mut powers, mut at) = ([1; 29], 1);
    while at < powers.len() {
        powers[at] = 10 * powers[at - 1];
        at += 1;
    }
    powers
};

/// The digits, if it is not negative and they are few.
#[inline(always)]
fn small(number: &Decimal) -> Option<u64> {
    let parts = number.unpack();
    (parts.hi == 0 && !parts.negative).then_some(u64::from(parts.mid) << 32 | u64::from(parts.lo))
}

#[inline(always)]
fn of(digits: u128, scale: u32) -> Decimal {
    Decimal::from_parts(digits as u32, (digits >> 32) as u32, (digits >> 64) as u32, false, scale)
}

#[inline(always)]
pub fn compare(a: &Decimal, b: &Decimal) -> Ordering {
    let scaled = |digits: u64, more: u32| u128::from(digits) * u128::from(POWERS[more as usize] as u64);
    match (small(a), small(b)) {
        (Some(x), Some(y)) if a.scale().abs_diff(b.scale()) < 20 => {
            scaled(x, b.scale().saturating_sub(a.scale())).cmp(&scaled(y, a.scale().saturating_sub(b.scale())))
        }
        _ => a.cmp(b),
    }
}

/// `None` if it is too large.
#[inline(always)]
pub fn add(a: &Decimal, b: &Decimal) -> Option<Decimal> {
    match (small(a), small(b)) {
        (Some(x), Some(y)) if a.scale() == b.scale() => Some(of(u128::from(x) + u128::from(y), a.scale())),
        _ => add_any(a, b),
    }
}

#[inline(never)]
fn add_any(a: &Decimal, b: &Decimal) -> Option<Decimal> {
    a.checked_add(*b)
}

/// Without trailing zeros. `count` is not 0.
#[inline(always)]
pub fn mean(sum: &Decimal, count: u64) -> Decimal {
    let quick = small(sum).and_then(|digits| small_mean(digits, sum.scale(), u32::try_from(count).ok()?));
    quick.unwrap_or_else(|| (sum / Decimal::from(count)).normalize())
}

/// With as many places as fit, rounded to even.
#[inline(always)]
fn small_mean(digits: u64, scale: u32, count: u32) -> Option<Decimal> {
    let (whole, count) = (digits / u64::from(count), u64::from(count));
    if whole * count == digits {
        return Some(trimmed(whole.into(), scale));
    }
    // 28 digits always fit, and 29 may.
    let more = (Decimal::MAX_SCALE - scale).min(28 - whole.checked_ilog10()?);
    let more = more - u32::from(POWERS[more as usize].checked_mul(digits.into())? >= u128::from(count) << 96);
    let scaled = u128::from(digits) * POWERS[more as usize];
    let quotient = scaled / u128::from(count);
    let twice_the_rest = 2 * (scaled as u64).wrapping_sub((quotient as u64).wrapping_mul(count));
    let rounded = quotient + u128::from(twice_the_rest + (quotient as u64 & 1) > count);
    (rounded < 1 << 96).then(|| trimmed(rounded, scale + more))
}

#[inline(always)]
fn trimmed(mut digits: u128, mut scale: u32) -> Decimal {
    // Times the inverse of 5, a multiple of 5 gives its fifth, and any other number something greater.
    const FIFTH: u128 = 0xcccc_cccc_cccc_cccc_cccc_cccc_cccc_cccd;
    const fn step(places: u32) -> (u32, u128, u128) {
        (places, FIFTH.wrapping_pow(places), u128::MAX / POWERS[places as usize])
    }
    let shorter = |digits: u128, (places, inverse, most): (u32, u128, u128)| {
        Some(digits.wrapping_mul(inverse).rotate_right(places)).filter(|shorter| *shorter <= most)
    };
    if shorter(digits, const { step(1) }).is_some() {
        for step in const { [step(16), step(8), step(4), step(2), step(1)] } {
            if let Some(shorter) = shorter(digits, step).filter(|_| step.0 <= scale) {
                (digits, scale) = (shorter, scale - step.0);
            }
        }
    }
    of(digits, scale)
}

/// A running sum of decimals that have one scale.
#[derive(Clone, Copy)]
pub struct Sum {
    digits: i64,
    scale: u32,
}

impl Sum {
    /// Each of these gives `None` where `add` must take over.
    #[inline(always)]
    pub fn of(number: &Decimal) -> Option<Self> {
        let parts = number.unpack();
        let size = i64::try_from(u64::from(parts.mid) << 32 | u64::from(parts.lo)).ok().filter(|_| parts.hi == 0)?;
        Some(Self { digits: if parts.negative { -size } else { size }, scale: parts.scale })
    }

    #[inline(always)]
    pub fn plus(self, number: &Decimal) -> Option<Self> {
        let more = Self::of(number).filter(|more| more.scale == self.scale)?;
        Some(Self { digits: self.digits.checked_add(more.digits)?, ..self })
    }

    #[inline(always)]
    pub fn total(self) -> Option<Decimal> {
        let size = self.digits.unsigned_abs();
        (size != 0).then(|| Decimal::from_parts(size as u32, (size >> 32) as u32, 0, self.digits < 0, self.scale))
    }
}

/// Appends its text.
pub fn write(number: &Decimal, out: &mut Vec<u8>) {
    let (mut buffer, scale) = (itoa::Buffer::new(), number.scale() as usize);
    let digits = buffer.format(number.mantissa().unsigned_abs()).as_bytes();
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    out.extend(number.is_sign_negative().then_some(b'-'));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + scale - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mean_agrees_with_the_library() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200_000 {
            let digits =
                [random.u64(..) >> random.u32(..64), 79_228_162 * random.u64(..9)][usize::from(random.u8(..9) == 0)];
            let count =
                [1 + (random.u64(..) >> random.u32(30..64)), 1 << random.u32(..32)][usize::from(random.u8(..9) == 0)];
            let sum = of(digits.into(), random.u32(..=[3, 28][digits as usize % 2]));
            assert_eq!(
                mean(&sum, count).serialize(),
                (sum / Decimal::from(count)).normalize().serialize(),
                "{sum} {count}"
            );
        }
    }

    #[test]
    fn each_agrees_with_the_library() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut number = || {
            let (digits, most) = (random.i128(-1 << 94..1 << 96) >> random.u32(..100), [3, 29][random.usize(..2)]);
            Decimal::from_i128_with_scale(digits, random.u32(..most))
        };
        for (a, b) in (0..100_000).map(|_| (number(), number())) {
            assert_eq!(compare(&a, &b), a.cmp(&b), "{a} {b}");
            assert_eq!(add(&a, &b).map(|sum| sum.serialize()), a.checked_add(b).map(|sum| sum.serialize()), "{a} {b}");
            if let Some(sum) = Sum::of(&a).and_then(|sum| sum.plus(&b)?.total()) {
                assert_eq!(sum.serialize(), (a + b).serialize(), "{a} {b}");
            }
            let mut text = Vec::new();
            write(&a, &mut text);
            assert_eq!(text, a.to_string().as_bytes());
        }
    }
}
