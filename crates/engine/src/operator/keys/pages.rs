//! Numbered items in pages of a fixed size, so that growing never copies or doubles them all.

use super::KeyId;

const PAGE: usize = 1_024;

pub struct Pages<T> {
    pages: Vec<Vec<Option<T>>>,
    vacant: Vec<KeyId>,
    /// Each has a lower number.
    limit: usize,
}

impl<T> Default for Pages<T> {
    fn default() -> Self {
        Self { pages: Vec::new(), vacant: Vec::new(), limit: 0 }
    }
}

impl<T> Pages<T> {
    pub fn len(&self) -> usize {
        self.limit - self.vacant.len()
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    /// Without reading the item.
    #[inline(always)]
    pub fn place(&self, id: KeyId) -> &Option<T> {
        &self.pages[id as usize / PAGE][id as usize % PAGE]
    }

    #[inline(always)]
    pub fn place_mut(&mut self, id: KeyId) -> &mut Option<T> {
        &mut self.pages[id as usize / PAGE][id as usize % PAGE]
    }

    #[inline(always)]
    pub fn insert(&mut self, item: T) -> KeyId {
        let id = self.vacant.pop().unwrap_or_else(|| self.add_place());
        *self.place_mut(id) = Some(item);
        id
    }

    /// The first page grows by steps, since most operators have few keys.
    fn add_place(&mut self) -> KeyId {
        if self.limit.is_multiple_of(PAGE) {
            self.pages.push(Vec::with_capacity(PAGE.min(self.limit)));
        }
        self.pages[self.limit / PAGE].push(None);
        self.limit += 1;
        (self.limit - 1) as KeyId
    }

    #[inline(always)]
    pub fn remove(&mut self, id: KeyId) -> T {
        self.vacant.push(id);
        self.place_mut(id).take().expect("only a key that is there is removed")
    }

    pub fn iter(&self) -> impl Iterator<Item = (KeyId, &T)> {
        (0..).zip(self.pages.iter().flatten()).filter_map(|(id, item)| Some((id, item.as_ref()?)))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.pages.iter_mut().flatten().flatten()
    }

    pub fn into_items(self) -> impl Iterator<Item = T> {
        self.pages.into_iter().flatten().flatten()
    }
}
