//! Remembers what the keys of a block's records mean.

use fearless_simd::prelude::*;
use fearless_simd::u8x16;
use foldhash::HashMap;

use super::paths::{Meaning, Paths};
use super::plain::end_of_plain_text;
use super::scan::past;

const MOST_KEYS: usize = 1_024;
const PLACE_BITS: u32 = 8;

pub(super) struct Keys<'a> {
    paths: &'a Paths,
    all: HashMap<Box<str>, Meaning>,
    /// Short ones as they are written, up to their colon, each in the one place that its hash gives.
    recent: Box<[(u128, Meaning); 1 << PLACE_BITS]>,
}

impl<'a> Keys<'a> {
    pub fn new(paths: &'a Paths) -> Self {
        Self { paths, all: HashMap::default(), recent: Box::new([(0, Meaning::More); 1 << PLACE_BITS]) }
    }

    /// Reads a key without escapes. Gives the position after its colon too.
    #[inline(always)]
    pub fn read<S: Simd>(&mut self, simd: S, text: &str, at: usize) -> Option<(Meaning, usize)> {
        let near = text.as_bytes().get(at..).and_then(<[u8]>::first_chunk).unwrap_or(&[0; 16]);
        let len = u8x16::load_array_ref(simd, near).simd_eq(b':').to_bitmask().trailing_zeros() as usize + 1;
        let Some(mask) = MASKS.get(len) else { return self.read_anew(text, at) };
        let written = u128::from_le_bytes(*near) & mask;
        let hash = (written as u64 ^ (written >> 64) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let place = (hash >> (64 - PLACE_BITS)) as usize;
        if self.recent[place].0 == written {
            return Some((self.recent[place].1, at + len));
        }
        let (meaning, after) = self.read_anew(text, at)?;
        if after == at + len {
            self.recent[place] = (written, meaning);
        }
        Some((meaning, after))
    }

    #[inline(never)]
    fn read_anew(&mut self, text: &str, at: usize) -> Option<(Meaning, usize)> {
        let bytes = text.as_bytes();
        let start = past(bytes, at, b'"')?;
        let end = end_of_plain_text(bytes, start);
        if bytes.get(end) != Some(&b'"') {
            return None;
        }
        let (after, key) = (past(bytes, end + 1, b':')?, &text[start..end]);
        let meaning = self.all.get(key).copied().unwrap_or_else(|| {
            let meaning = self.paths.meaning(key);
            if self.all.len() < MOST_KEYS {
                self.all.insert(key.into(), meaning);
            }
            meaning
        });
        Some((meaning, after))
    }
}

/// By the number of bytes that it keeps.
static MASKS: [u128; 17] = {
    let (mut masks, mut len) = ([u128::MAX; 17], 0);
    while len < 16 {
        masks[len] = (1 << (8 * len)) - 1;
        len += 1;
    }
    masks
};
