//! Finds which of many needles a text holds.
//!
//! Each needle is filed under one **gram**: four of its bytes in a row, or two if it is shorter. A small table tells for
//! each place in the text whether some needle may have its gram there, and only those needles are compared. No place waits
//! for the one before, as it does in an automaton, so this is several times faster, and it takes no time to build.
//!
//! It needs needles that differ. If too many share all their grams, or are very long, they go to Aho-Corasick.

use std::ops::Range;

use aho_corasick::AhoCorasick;
use epzilla_expr::Needle;
use fearless_simd::{Level, dispatch};

use super::LevelId;
use super::tiers::Search;
use crate::HashMap;

/// Under one gram. It bounds the work for a place in the text.
const MOST_COMPARED_BYTES: usize = 512;

pub struct Needles {
    long: Grams<4>,
    short: Grams<2>,
    /// The needles of one byte, each with its item.
    bytes: Vec<(u8, usize)>,
    /// If the automaton cannot be built, all its needles count as found. That is slow, and still right.
    others: (Option<AhoCorasick>, Vec<usize>),
}

#[derive(Default)]
struct Grams<const N: usize> {
    /// One bit for each `place`: whether a gram has it.
    used: Vec<u64>,
    /// For each word of those: where its needles start in `filed`.
    starts: Vec<u32>,
    filed: Vec<Filed>,
    /// The needles, end to end.
    bytes: Vec<u8>,
}

struct Filed {
    gram: u32,
    item: u32,
    /// Where the needle is in `bytes`, and the gram in the needle.
    start: u32,
    len: u16,
    offset: u16,
}

#[inline(always)]
fn gram<const N: usize>(part: &[u8; N]) -> u32 {
    let mut bytes = [0; 4];
    bytes[..N].copy_from_slice(part);
    u32::from_le_bytes(bytes)
}

/// The word and the bit. The number of words is a power of two.
#[inline(always)]
fn place(gram: u32, words: usize) -> (usize, u32) {
    let hash = u64::from(gram).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((hash >> 32) as usize & (words - 1), (hash >> 58) as u32)
}

impl<const N: usize> Grams<N> {
    /// Takes those of the items that it can.
    fn new(needles: &[&[u8]], items: &mut Vec<usize>, lengths: Range<usize>) -> Self {
        if !items.iter().any(|&item| lengths.contains(&needles[item].len())) {
            return Self::default();
        }
        // What many needles hold, many texts will hold too.
        let (mut counts, mut loads) = (HashMap::<u32, usize>::default(), HashMap::<u32, usize>::default());
        needles.iter().flat_map(|it| it.array_windows::<N>()).for_each(|it| *counts.entry(gram(it)).or_default() += 1);
        let (mut filed, mut bytes) = (Vec::new(), Vec::new());
        items.retain(|&item| {
            let (needle, load) = (needles[item], |gram: &u32| loads.get(gram).copied().unwrap_or(0));
            let grams = (0..u16::MAX).zip(needle.array_windows::<N>().map(gram));
            let roomy = grams
                .take_while(|_| lengths.contains(&needle.len()))
                .filter(|(_, gram)| load(gram) + needle.len() <= MOST_COMPARED_BYTES);
            let Some((offset, gram)) = roomy.min_by_key(|(_, gram)| counts[gram]) else { return true };
            *loads.entry(gram).or_default() += needle.len();
            filed.push(Filed { gram, item: item as u32, start: bytes.len() as u32, len: needle.len() as u16, offset });
            bytes.extend_from_slice(needle);
            false
        });
        let words = (loads.len() / 2).max((4 * loads.len()).min(8_192)).next_power_of_two();
        filed.sort_unstable_by_key(|it| place(it.gram, words));
        let mut used = vec![0; words];
        filed.iter().map(|it| place(it.gram, words)).for_each(|(word, bit)| used[word] |= 1 << bit);
        let start = |word| filed.partition_point(|it| place(it.gram, words).0 < word) as u32;
        Self { used, starts: (0..=words).map(start).collect(), filed, bytes }
    }

    #[inline(always)]
    fn find(&self, text: &[u8], found: &mut impl FnMut(usize)) {
        const STRETCH: usize = 64;
        let used @ [_, ..] = &self.used[..] else { return };
        for start in (0..text.len()).step_by(STRETCH) {
            let (stretch, mut hits) = (&text[start..text.len().min(start + STRETCH + N - 1)], 0_u64);
            let mut take = |part: &[u8]| {
                for (word, bit) in part.array_windows::<N>().rev().map(|part| place(gram(part), used.len())) {
                    hits = hits << 1 | used[word] >> bit & 1;
                }
            };
            // Eight places at a time, so that the loop is unrolled.
            let eights = stretch.len().saturating_sub(N - 1) / 8;
            take(&stretch[8 * eights..]);
            for nth in (0..eights).rev() {
                take(&stretch[8 * nth..][..7 + N]);
            }
            while hits != 0 {
                let at = start + hits.trailing_zeros() as usize;
                hits &= hits - 1;
                let Some(gram) = text[at..].first_chunk::<N>().map(gram) else { break };
                let (word, _) = place(gram, used.len());
                for filed in &self.filed[self.starts[word] as usize..self.starts[word + 1] as usize] {
                    let needle = &self.bytes[filed.start as usize..][..filed.len.into()];
                    if filed.gram == gram
                        && let Some(there) = text.get(at.wrapping_sub(filed.offset.into())..)
                        && needle.last() == there.get(needle.len() - 1)
                        && there.starts_with(needle)
                    {
                        found(filed.item as usize);
                    }
                }
            }
        }
    }
}

impl Search for Needles {
    type Key = Needle;
    type Probe = [u8];

    fn build(items: &mut [(Needle, Option<LevelId>)]) -> Self {
        let needles = Vec::from_iter(items.iter().map(|(needle, _)| &**needle));
        let mut left = Vec::from_iter(0..needles.len());
        let bytes =
            left.extract_if(.., |item| needles[*item].len() == 1).map(|item| (needles[item][0], item)).collect();
        let (long, short) = (Grams::new(&needles, &mut left, 4..usize::MAX), Grams::new(&needles, &mut left, 2..4));
        let automaton = (!left.is_empty()).then(|| AhoCorasick::new(left.iter().map(|&item| needles[item])).ok());
        Self { long, short, bytes, others: (automaton.flatten(), left) }
    }

    fn find(&self, text: &[u8], found: &mut impl FnMut(usize)) {
        // For the quicker shifts that come with the vector instructions.
        dispatch!(Level::new(), _ => {
            self.long.find(text, found);
            self.short.find(text, found);
        });
        if !self.bytes.is_empty() {
            let mut is_there = [false; 256];
            text.iter().for_each(|&byte| is_there[usize::from(byte)] = true);
            self.bytes.iter().filter(|(byte, _)| is_there[usize::from(*byte)]).for_each(|(_, item)| found(*item));
        }
        match &self.others {
            (Some(automaton), items) => {
                automaton.find_overlapping_iter(text).for_each(|hit| found(items[hit.pattern()]))
            }
            (None, items) => items.iter().copied().for_each(found),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_what_a_search_for_each_finds() {
        let mut random = fastrand::Rng::with_seed(1);
        for (letters, count) in [(2, 600), (3, 40), (8, 300), (4, 1)] {
            let mut text = |most| Vec::from_iter((0..random.usize(1..most)).map(|_| random.u8(..letters)));
            let mut items = Vec::from_iter((0..count).map(|_| (Needle::from(text(20)), None)));
            let search = Needles::build(&mut items);
            assert_eq!(letters == 2, search.others.0.is_some());
            for text in (0..200).map(|_| text(300)) {
                let mut found = std::collections::BTreeSet::new();
                search.find(&text, &mut |item| _ = found.insert(item));
                let held = (0..count).filter(|&item| text.windows(items[item].0.len()).any(|it| *it == *items[item].0));
                assert!(found.into_iter().eq(held));
            }
        }
    }
}
