//! Short plain numbers, read in bulk: first each one's digits are set aside, and then all are added up together.

use fearless_simd::prelude::*;
use fearless_simd::{i16x16, u8x16, u8x32, u16x16, u64x4};

use super::lines::MOST;
use super::number::POWERS;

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
    /// What the digits are to be divided by, with the number's sign.
    divisors: [f64; MOST],
}

impl Numbers {
    pub const EMPTY: Self = Self { digits: [[0; WIDTH]; MOST], divisors: [1.0; MOST] };

    /// Takes the number at the start of `window` and gives its length. It ends at a point unless `FRACTIONS` are
    /// wanted.
    ///
    /// `None` if it has a leading zero, or more than 15 characters after its sign.
    #[inline(always)]
    pub fn read<S: Simd, const FRACTIONS: bool>(&mut self, simd: S, line: usize, window: &[u8; 32]) -> Option<usize> {
        let sign = usize::from(window[0] == b'-');
        let text = u8x16::load_array_ref(simd, window[sign..].first_chunk()?);
        let ones = text ^ b'0';
        let others = !ones.simd_le(9).to_bitmask();
        let points = if FRACTIONS { text.simd_eq(b'.').to_bitmask() & others & others.wrapping_neg() } else { 0 };
        let (point, len) = (others.trailing_zeros() as usize, (others ^ points).trailing_zeros() as usize);
        let lacks_a_digit = others & (1 | (points << 1));
        let has_leading_zero = ones.simd_eq(0).to_bitmask() & (!others >> 1) & 1;
        if lacks_a_digit | has_leading_zero != 0 || len >= WIDTH {
            return None;
        }
        let alignment = u8x16::load_array_ref(simd, &ALIGNMENTS[point % WIDTH][len]);
        ones.swizzle_dyn_precise(alignment).store_array(&mut self.digits[line]);
        let power = if FRACTIONS { POWERS[(len - point).saturating_sub(1) % WIDTH] } else { 1.0 };
        self.divisors[line] = f64::from_bits(power.to_bits() | (sign as u64) << 63);
        Some(sign + len)
    }

    #[inline(always)]
    pub fn integers<S: Simd>(&self, simd: S, count: usize) -> [i64; MOST] {
        self.convert(
            simd,
            count,
            |magnitude, divisor| if divisor.is_sign_negative() { -(magnitude as i64) } else { magnitude as i64 },
        )
    }

    /// Digits and divisor are both exact as doubles, so the division rounds once.
    #[inline(always)]
    pub fn doubles<S: Simd>(&self, simd: S, count: usize) -> [f64; MOST] {
        // From here on a double's last bit counts ones. Unlike a cast, that way has vector instructions.
        const ONES: f64 = (1_u64 << 52) as f64;
        self.convert(simd, count, |magnitude, divisor| (f64::from_bits(ONES.to_bits() | magnitude) - ONES) / divisor)
    }

    /// At least the first `count`.
    #[inline(always)]
    fn convert<S: Simd, T: Copy + Default>(&self, simd: S, count: usize, value: impl Fn(u64, f64) -> T) -> [T; MOST] {
        let mut values = [T::default(); MOST];
        let fours =
            self.digits.as_flattened().as_chunks::<32>().0.as_chunks().0.iter().zip(self.divisors.as_chunks::<4>().0);
        for (values, ([first, second], divisors)) in
            values.as_chunks_mut::<4>().0.iter_mut().zip(fours).take(count.div_ceil(4))
        {
            let [first, second] = [join_fours(simd, first), join_fours(simd, second)];
            let eights = first.saturating_narrow(second).pairwise_dot_product(weights(simd, 10_000));
            let halves: u64x4<S> = eights.bitcast();
            let magnitudes = (halves & 0xffff_ffff) * 100_000_000 + (halves >> 32);
            for nth in 0..4 {
                values[nth] = value(magnitudes[nth], divisors[nth]);
            }
        }
        values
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
    use fearless_simd::{Level, dispatch};

    use super::*;

    #[test]
    fn it_reads_what_the_standard_library_reads() {
        let (mut random, plain) = (fastrand::Rng::with_seed(1), regex::Regex::new(r"^-?([0-9]*)(\.[0-9]*)?").unwrap());
        for _ in 0..20_000 {
            let window: [u8; 32] = std::array::from_fn(|_| *random.choice(b"0001234567890123456789..,-e/:").unwrap());
            let parts = plain.captures(str::from_utf8(&window).unwrap()).unwrap();
            let (text, whole) = (&parts[0], &parts[1]);
            let is_short = text.trim_start_matches('-').len() < WIDTH;
            let is_plain = !whole.is_empty() && (whole == "0" || !whole.starts_with('0')) && !text.ends_with('.');
            let expected = (is_short && is_plain).then(|| (text.parse::<f64>().unwrap().to_bits(), text.len()));
            let whole_text = &text[..parts.get(1).unwrap().end()];
            let is_whole_plain = (1..WIDTH).contains(&whole.len()) && (whole == "0" || !whole.starts_with('0'));
            let expected_whole = is_whole_plain.then(|| (whole_text.parse::<i64>().unwrap(), whole_text.len()));
            for level in [Level::new(), Level::baseline()] {
                let (mut numbers, line) = (Numbers::EMPTY, random.usize(..8));
                dispatch!(level, simd => {
                    let len = numbers.read::<_, true>(simd, line, &window);
                    assert_eq!(len.map(|len| (numbers.doubles(simd, line + 1)[line].to_bits(), len)), expected, "{text}");
                    let len = numbers.read::<_, false>(simd, line, &window);
                    assert_eq!(len.map(|len| (numbers.integers(simd, line + 1)[line], len)), expected_whole, "{text}");
                });
            }
        }
    }
}
