//! Numbered items in pages of a fixed size, so that growing never copies or doubles them all.

use super::KeyId;

const PAGE: usize = 1_024;

/// An item, or the number of the next vacant place.
pub type Place<T> = Result<T, Option<KeyId>>;

pub struct Pages<T> {
    pages: Vec<Vec<Place<T>>>,
    first_vacant: Option<KeyId>,
    len: usize,
    /// Each has a lower number.
    limit: usize,
}

impl<T> Default for Pages<T> {
    fn default() -> Self {
        Self { pages: Vec::new(), first_vacant: None, len: 0, limit: 0 }
    }
}

impl<T> Pages<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    /// Without reading the item.
    #[inline(always)]
    pub fn place(&self, id: KeyId) -> &Place<T> {
        &self.pages[id as usize / PAGE][id as usize % PAGE]
    }

    #[inline(always)]
    pub fn get(&self, id: KeyId) -> Option<&T> {
        self.place(id).as_ref().ok()
    }

    #[inline(always)]
    pub fn get_mut(&mut self, id: KeyId) -> Option<&mut T> {
        self.place_mut(id).as_mut().ok()
    }

    #[inline(always)]
    fn place_mut(&mut self, id: KeyId) -> &mut Place<T> {
        &mut self.pages[id as usize / PAGE][id as usize % PAGE]
    }

    #[inline(always)]
    pub fn insert(&mut self, item: T) -> KeyId {
        let id = self.first_vacant.unwrap_or_else(|| self.add_place());
        (self.first_vacant, self.len) = (self.place(id).as_ref().err().copied().flatten(), self.len + 1);
        *self.place_mut(id) = Ok(item);
        id
    }

    /// The first page grows by steps, since most operators have few keys.
    fn add_place(&mut self) -> KeyId {
        if self.limit.is_multiple_of(PAGE) {
            self.pages.push(Vec::with_capacity(PAGE.min(self.limit)));
        }
        self.pages[self.limit / PAGE].push(Err(None));
        self.limit += 1;
        (self.limit - 1) as KeyId
    }

    #[inline(always)]
    pub fn remove(&mut self, id: KeyId) -> T {
        let next = self.first_vacant.replace(id);
        self.len -= 1;
        std::mem::replace(self.place_mut(id), Err(next)).expect("only a key that is there is removed")
    }

    pub fn iter(&self) -> impl Iterator<Item = (KeyId, &T)> {
        (0..).zip(self.pages.iter().flatten()).filter_map(|(id, item)| Some((id, item.as_ref().ok()?)))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.pages.iter_mut().flatten().flatten()
    }

    pub fn into_items(self) -> impl Iterator<Item = T> {
        self.pages.into_iter().flatten().flatten()
    }
}
