//! Short plain numbers, read in bulk: first each one's digits are set aside, and then all are added up together.

use fearless_simd::prelude::*;
use fearless_simd::{i16x16, u8x16, u8x32, u16x16, u64x4};
use rust_decimal::Decimal;

use super::cells::MOST_LINES as MOST;

const POWERS: [f64; 16] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
const WIDTH: usize = 16;

/// By the lengths of the whole part and of all: where each digit comes from if they stand to the right, without the
/// point.
static ALIGNMENTS: [[[u8; WIDTH]; WIDTH]; WIDTH] = {
    let (mut all, mut entry) = ([[[u8::MAX; WIDTH]; WIDTH]; WIDTH], 0);
    while entry < WIDTH * WIDTH {
        let (point, len) = (entry / WIDTH, entry % WIDTH);
        let (mut from, mut to) = (len, WIDTH);
        while from > 0 {
            from -= 1;
            if from != point {
                to -= 1;
                all[point][len][to] = from as u8;
            }
        }
        entry += 1;
    }
    all
};

/// One number for each line of a group.
pub(super) struct Numbers {
    digits: [[u8; WIDTH]; MOST],
    scales: [Scale; MOST],
    values: [i64; MOST],
}

#[derive(Clone, Copy, Default)]
struct Scale {
    /// How many of the digits follow the point.
    places: u8,
    is_negative: bool,
}

impl Default for Numbers {
    fn default() -> Self {
        Self { digits: [[0; WIDTH]; MOST], scales: [Scale::default(); MOST], values: [0; MOST] }
    }
}

impl Numbers {
    /// Takes the first `len` bytes of the window, if they are a number of at most 15 characters after its sign. It may have
    /// a point if `FRACTIONS` are wanted.
    #[inline(always)]
    pub fn read<S: Simd, const FRACTIONS: bool>(
        &mut self,
        simd: S,
        line: usize,
        window: &[u8; 32],
        len: usize,
    ) -> Option<()> {
        let sign = usize::from(window[0] == b'-');
        let (text, len) = (u8x16::load_array_ref(simd, window[sign..].first_chunk()?), len.wrapping_sub(sign));
        let ones = text ^ b'0';
        let others = !ones.simd_le(9).to_bitmask();
        let points = if FRACTIONS { text.simd_eq(b'.').to_bitmask() & others & others.wrapping_neg() } else { 0 };
        let lacks_a_digit = others & (1 | (points << 1));
        if lacks_a_digit != 0 || (others ^ points).trailing_zeros() as usize != len || len >= WIDTH {
            return None;
        }
        let point = others.trailing_zeros() as usize;
        let alignment = u8x16::load_array_ref(simd, &ALIGNMENTS[point % WIDTH][len]);
        ones.swizzle_dyn_precise(alignment).store_array(&mut self.digits[line % MOST]);
        self.scales[line % MOST] = Scale { places: (len - point).saturating_sub(1) as u8, is_negative: sign == 1 };
        Some(())
    }

    #[inline(always)]
    pub fn set_zero(&mut self, line: usize) {
        (self.digits[line], self.scales[line]) = Default::default();
    }

    /// The first `count`, which have no fraction.
    #[inline(always)]
    pub fn integers<S: Simd>(&mut self, simd: S, count: usize) -> &[i64] {
        self.add_up(simd, count);
        for (value, scale) in self.values[..count].iter_mut().zip(&self.scales) {
            *value = if scale.is_negative { -*value } else { *value };
        }
        &self.values[..count]
    }

    /// Digits and divisor are both exact as doubles, so the division rounds once.
    #[inline(always)]
    pub fn doubles<S: Simd>(&mut self, simd: S, count: usize) -> impl Iterator<Item = f64> {
        self.add_up(simd, count);
        self.values[..count].iter().zip(&self.scales).map(|(&digits, scale)| {
            let magnitude = digits as f64 / POWERS[usize::from(scale.places) % WIDTH];
            if scale.is_negative { -magnitude } else { magnitude }
        })
    }

    /// `None` for one that the declared precision and scale do not allow, or would round.
    #[inline(always)]
    pub fn decimals<S: Simd>(
        &mut self,
        simd: S,
        count: usize,
        declared: Option<(u8, u8)>,
    ) -> impl Iterator<Item = Option<Decimal>> {
        self.add_up(simd, count);
        let limit = 10_u64.pow(declared.map_or(u8::MAX, |(precision, _)| precision).min(19).into());
        self.values[..count].iter().zip(&self.scales).map(move |(&digits, &Scale { places, is_negative })| {
            let scale = declared.map_or(places, |(_, scale)| scale);
            let digits = (digits as u64).checked_mul(10_u64.checked_pow(scale.checked_sub(places)?.into())?)?;
            (digits < limit && u32::from(scale) <= Decimal::MAX_SCALE && !(is_negative && digits == 0))
                .then(|| Decimal::from_parts(digits as u32, (digits >> 32) as u32, 0, is_negative, scale.into()))
        })
    }

    /// Gives at least the first `count` the value of their digits.
    #[inline(always)]
    fn add_up<S: Simd>(&mut self, simd: S, count: usize) {
        let fours = self.digits.as_flattened().as_chunks::<32>().0.as_chunks().0;
        for (values, [first, second]) in
            self.values.as_chunks_mut::<4>().0.iter_mut().zip(fours).take(count.div_ceil(4))
        {
            let [first, second] = [join_fours(simd, first), join_fours(simd, second)];
            let eights = first.saturating_narrow(second).pairwise_dot_product(weights(simd, 10_000));
            let halves: u64x4<S> = eights.bitcast();
            let magnitudes = (halves & 0xffff_ffff) * 100_000_000 + (halves >> 32);
            *values = std::array::from_fn(|nth| magnitudes[nth] as i64);
        }
    }
}

#[inline(always)]
fn join_fours<S: Simd>(simd: S, digits: &[u8; 32]) -> fearless_simd::i32x8<S> {
    let pairs: u16x16<S> = u8x32::load_array_ref(simd, digits).bitcast();
    let twos: i16x16<S> = ((pairs * (10 << 8 | 1)) >> 8).bitcast();
    twos.pairwise_dot_product(weights(simd, 100))
}

#[inline(always)]
fn weights<S: Simd>(simd: S, first: i16) -> i16x16<S> {
    i16x16::load_array(simd, std::array::from_fn(|lane| if lane % 2 == 0 { first } else { 1 }))
}

#[cfg(test)]
mod tests {
    use epzilla_model::{Type, Value};
    use fearless_simd::{Level, dispatch};

    use super::*;
    use crate::read::number::{Separators, parse};

    #[test]
    fn a_number_is_what_its_text_parses_to() {
        let (mut random, mut numbers, mut read) = (fastrand::Rng::with_seed(1), Numbers::default(), 0);
        for _ in 0..20_000 {
            let window: [u8; 32] =
                std::array::from_fn(|_| *random.choice(b"000001234567890123456789..,,-e/:").unwrap());
            let text = str::from_utf8(&window).unwrap().split(',').next().unwrap();
            let text = &text[..text.len().saturating_sub(usize::from(random.u8(..8) == 0))];
            let (line, declared) = (random.usize(..8), random.bool().then(|| (random.u8(4..=28), random.u8(..=4))));
            for level in [Level::new(), Level::baseline()] {
                let values = dispatch!(level, simd => {
                    let whole = numbers.read::<_, false>(simd, line, &window, text.len());
                    let whole = whole.map(|()| Value::BigInt(numbers.integers(simd, line + 1)[line]));
                    let any = numbers.read::<_, true>(simd, line, &window, text.len());
                    let double = any.and_then(|()| numbers.doubles(simd, line + 1).last().map(Value::Double));
                    [whole, double, any.and_then(|()| numbers.decimals(simd, line + 1, declared).last()?.map(Value::Decimal))]
                });
                for (ty, value) in [Type::BigInt, Type::Double, Type::Decimal(declared)].into_iter().zip(values) {
                    let parsed = parse(&ty, text, Separators::PLAIN);
                    assert!(value.as_ref().is_none_or(|value| value.is_identical(&parsed.unwrap())), "{text} as {ty}");
                    read += usize::from(value.is_some());
                }
            }
        }
        assert!(read > 20_000, "{read}");
    }
}
