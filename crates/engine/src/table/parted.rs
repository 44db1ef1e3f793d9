//! A hash table whose clones share all that neither has changed since.

use std::sync::Arc;

use hashbrown::HashTable;

const PARTS: usize = 256;

pub trait Hashed: Clone {
    fn hash(&self) -> u32;
}

#[derive(Clone)]
pub struct Parted<T>(Box<[Arc<HashTable<T>>; PARTS]>);

impl<T> Default for Parted<T> {
    fn default() -> Self {
        let empty = Arc::new(HashTable::new());
        Self(Box::new(std::array::from_fn(|_| empty.clone())))
    }
}

/// The part, and the hash within it.
#[inline(always)]
fn place(hash: u32) -> (usize, u64) {
    let mixed = u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed >> 48) as usize % PARTS, mixed ^ mixed >> 32)
}

impl<T: Hashed> Parted<T> {
    #[inline(always)]
    pub fn find(&self, hash: u32, is_it: impl Fn(&T) -> bool) -> Option<&T> {
        let (part, within) = place(hash);
        self.0[part].find(within, |item| item.hash() == hash && is_it(item))
    }

    #[inline(always)]
    pub fn with_hash(&self, hash: u32) -> impl Iterator<Item = &T> {
        let (part, within) = place(hash);
        self.0[part].iter_hash(within).filter(move |item| item.hash() == hash)
    }

    /// Nearly always the item with this hash. It does not read the item.
    #[inline(always)]
    pub fn guess(&self, hash: u32) -> Option<&T> {
        let (part, within) = place(hash);
        self.0[part].find(within, |_| true)
    }

    pub fn find_mut(&mut self, hash: u32, is_it: impl Fn(&T) -> bool) -> Option<&mut T> {
        self.find(hash, &is_it)?;
        let (part, within) = place(hash);
        Arc::make_mut(&mut self.0[part]).find_mut(within, |item| item.hash() == hash && is_it(item))
    }

    pub fn insert(&mut self, item: T) -> &mut T {
        let (part, within) = place(item.hash());
        Arc::make_mut(&mut self.0[part]).insert_unique(within, item, |item| place(item.hash()).1).into_mut()
    }

    pub fn remove(&mut self, hash: u32, is_it: impl Fn(&T) -> bool) -> Option<T> {
        self.find(hash, &is_it)?;
        let (part, within) = place(hash);
        let found = Arc::make_mut(&mut self.0[part]).find_entry(within, |item| item.hash() == hash && is_it(item));
        found.ok().map(|entry| entry.remove().0)
    }

    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().flat_map(|part| part.iter())
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(|part| part.allocation_size()).sum()
    }
}
