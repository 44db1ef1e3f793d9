//! Finds a key's number by its hash. Unlike a library's table it can tell where a hash leads before anything is read, so
//! that the memory of many keys is fetched at once. It also grows without looking at the keys.

use super::KeyId;
use crate::prefetch::prefetch;

/// The bits of a key's hash that are kept.
pub type Tag = u32;

const VACANT: u64 = u64::MAX;
/// A smaller one is at most a quarter full. The first place that is tried is then nearly always right.
const SPARSE_PLACES: usize = 1 << 15;

/// Open addressing with linear probing, at most three quarters full.
pub struct Directory {
    /// A tag above a number. Their count is a power of two.
    places: Vec<u64>,
    len: usize,
}

impl Default for Directory {
    fn default() -> Self {
        Self { places: vec![VACANT; 4], len: 0 }
    }
}

impl Directory {
    pub const BYTES_FOR_A_KEY: usize = 2 * size_of::<u64>();

    #[inline(always)]
    fn home(&self, tag: Tag) -> usize {
        (u64::from(tag).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - self.places.len().trailing_zeros())) as usize
    }

    #[inline(always)]
    fn next(&self, place: usize) -> usize {
        (place + 1) & (self.places.len() - 1)
    }

    #[inline(always)]
    pub fn prefetch(&self, tag: Tag) {
        prefetch(self.places.as_ptr().wrapping_add(self.home(tag)).cast::<u8>());
    }

    /// Nearly always one at most.
    #[inline(always)]
    pub fn with_tag(&self, tag: Tag) -> impl Iterator<Item = KeyId> {
        let mut place = self.home(tag);
        std::iter::from_fn(move || {
            loop {
                let held = Some(self.places[place]).filter(|held| *held != VACANT)?;
                place = self.next(place);
                if (held >> 32) as Tag == tag {
                    return Some(held as KeyId);
                }
            }
        })
    }

    #[inline]
    pub fn insert(&mut self, tag: Tag, id: KeyId) {
        self.len += 1;
        if self.len > self.places.len() / 4 * if self.places.len() < SPARSE_PLACES { 1 } else { 3 } {
            self.grow();
        }
        self.put(u64::from(tag) << 32 | u64::from(id));
    }

    #[inline(always)]
    fn put(&mut self, held: u64) {
        let mut place = self.home((held >> 32) as Tag);
        while self.places[place] != VACANT {
            place = self.next(place);
        }
        self.places[place] = held;
    }

    #[cold]
    fn grow(&mut self) {
        let larger = vec![VACANT; 2 * self.places.len()];
        std::mem::replace(&mut self.places, larger)
            .into_iter()
            .filter(|held| *held != VACANT)
            .for_each(|held| self.put(held));
    }

    /// It must be there. Those after it move up, unless that would put them before their homes.
    #[inline]
    pub fn remove(&mut self, tag: Tag, id: KeyId) {
        let (mut gap, mask) = (self.home(tag), self.places.len() - 1);
        while self.places[gap] as KeyId != id {
            gap = self.next(gap);
        }
        let mut place = self.next(gap);
        while self.places[place] != VACANT {
            let home = self.home((self.places[place] >> 32) as Tag);
            if place.wrapping_sub(home) & mask >= place.wrapping_sub(gap) & mask {
                (self.places[gap], gap) = (self.places[place], place);
            }
            place = self.next(place);
        }
        (self.places[gap], self.len) = (VACANT, self.len - 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_what_a_list_finds() {
        let (mut random, mut directory, mut list) = (fastrand::Rng::with_seed(1), Directory::default(), Vec::new());
        for id in 0..5_000 {
            let tag = random.u32(..300);
            if random.usize(..400) < list.len() {
                let (tag, id) = list.swap_remove(random.usize(..list.len()));
                directory.remove(tag, id);
            } else {
                list.push((tag, id));
                directory.insert(tag, id);
            }
            let listed = list.iter().filter(|(other, _)| *other == tag).map(|(_, id)| *id);
            assert_eq!(directory.with_tag(tag).collect::<std::collections::BTreeSet<_>>(), listed.collect());
        }
    }
}
