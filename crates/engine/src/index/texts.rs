//! The needles of all of an index's conditions. Each text is folded and searched once for a row, when it is first needed.

use std::ops::Range;

use epzilla_expr::{Expr, Needle, Row, fold};
use slab::Slab;

use super::needles::Needles;
use super::tiers::Tiers;
use crate::{HashMap, HashSet};

pub type TextId = u32;
pub type NeedleId = u32;

#[derive(Default)]
pub struct Texts {
    texts: Slab<Searched>,
    by_subject: HashMap<Expr, TextId>,
    /// By needle, how often it is used.
    uses: Slab<u32>,
}

struct Searched {
    subject: Expr,
    ids: HashMap<Needle, NeedleId>,
    search: Tiers<Needles>,
}

/// What has been found in one row. Any number of indexes can use one in turn.
#[derive(Default)]
pub struct Hits {
    /// Counts the rows, so that nothing needs clearing.
    row: u64,
    /// By needle: the last row that had it.
    seen: Vec<u64>,
    /// By text: the last row in which it was searched, and its part of `needles`.
    searched: Vec<(u64, Range<usize>)>,
    needles: Vec<NeedleId>,
    folded: Vec<u8>,
}

impl Hits {
    /// The needle's text must have been searched.
    #[inline(always)]
    pub fn has(&self, needle: NeedleId) -> bool {
        self.seen[needle as usize] == self.row
    }

    /// Those in a text that has been searched.
    #[inline(always)]
    pub fn of(&self, text: TextId) -> &[NeedleId] {
        &self.needles[self.searched[text as usize].1.clone()]
    }
}

impl Texts {
    pub fn is_empty(&self) -> bool {
        self.texts.is_empty()
    }

    /// Adds one use of the needle.
    pub fn acquire(&mut self, subject: &Expr, needle: &Needle) -> (TextId, NeedleId) {
        let text = self.by_subject.get(subject).copied().unwrap_or_else(|| {
            let (ids, search) = Default::default();
            let text = self.texts.insert(Searched { subject: subject.clone(), ids, search }) as TextId;
            *self.by_subject.entry(subject.clone()).or_insert(text)
        });
        let Searched { ids, search, .. } = &mut self.texts[text as usize];
        let id = *ids.entry(needle.clone()).or_insert_with(|| {
            let id = self.uses.insert(0) as NeedleId;
            search.insert(needle.clone(), id);
            id
        });
        self.uses[id as usize] += 1;
        (text, id)
    }

    pub fn id(&self, subject: &Expr, needle: &Needle) -> Option<(TextId, NeedleId)> {
        let text = *self.by_subject.get(subject)?;
        Some((text, *self.texts[text as usize].ids.get(needle)?))
    }

    /// Takes one use from each.
    pub fn release(&mut self, needles: &[(TextId, NeedleId)]) {
        let mut unused = HashMap::<TextId, HashSet<NeedleId>>::default();
        for &(text, id) in needles {
            self.uses[id as usize] -= 1;
            if self.uses[id as usize] == 0 {
                self.uses.remove(id as usize);
                unused.entry(text).or_default().insert(id);
            }
        }
        for (text, unused) in unused {
            let Searched { ids, search, .. } = &mut self.texts[text as usize];
            ids.retain(|_, id| !unused.contains(id));
            if ids.is_empty() {
                self.by_subject.remove(&self.texts.remove(text as usize).subject);
            } else {
                search.remove(&unused);
            }
        }
    }

    pub fn settle(&mut self) {
        self.texts.iter_mut().for_each(|(_, text)| text.search.settle());
    }

    /// Forgets the last row.
    pub fn begin(&self, hits: &mut Hits) {
        hits.row += 1;
        hits.needles.clear();
        hits.seen.resize(hits.seen.len().max(self.uses.capacity()), 0);
        hits.searched.resize(hits.searched.len().max(self.texts.capacity()), (0, 0..0));
    }

    /// Does nothing if it has been searched.
    #[inline(always)]
    pub fn search(&self, text: TextId, row: Row, hits: &mut Hits) {
        if hits.searched[text as usize].0 != hits.row {
            self.search_now(text, row, hits);
        }
    }

    fn search_now(&self, text: TextId, row: Row, hits: &mut Hits) {
        let (Searched { subject, search, .. }, start) = (&self.texts[text as usize], hits.needles.len());
        if let Ok(value) = subject.eval_ref(row)
            && let Some(value) = value.as_str()
        {
            fold(value, &mut hits.folded);
            search.find(&hits.folded, &mut |id| {
                if std::mem::replace(&mut hits.seen[id as usize], hits.row) != hits.row {
                    hits.needles.push(id);
                }
            });
        }
        hits.searched[text as usize] = (hits.row, start..hits.needles.len());
    }
}
