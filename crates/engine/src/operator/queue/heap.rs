//! A priority queue that stays in the processor's cache, however much it holds.
//!
//! Taking the least from a large binary heap waits for memory at each of its levels. Here a heap that has grown is sorted
//! and put aside as a **run**, which is then read from one end. A second heap tells which run is next.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::mem;

const RUN: usize = if cfg!(test) { 16 } else { 4_096 };

pub struct Heap<T> {
    recent: BinaryHeap<Reverse<T>>,
    runs: BinaryHeap<Run<T>>,
    len: usize,
}

/// As in `recent`, the least is the greatest.
struct Run<T> {
    least: Reverse<T>,
    /// The next is last.
    rest: Vec<Reverse<T>>,
}

ordered_by!([T: Ord] Run<T>, |a, b| a.least.cmp(&b.least));

impl<T: Ord> Default for Heap<T> {
    fn default() -> Self {
        Self { recent: BinaryHeap::new(), runs: BinaryHeap::new(), len: 0 }
    }
}

impl<T: Ord> Heap<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn push(&mut self, item: T) {
        if self.recent.len() == RUN {
            let mut rest = mem::replace(&mut self.recent, BinaryHeap::with_capacity(RUN)).into_vec();
            rest.sort_unstable();
            self.runs.extend(rest.pop().map(|least| Run { least, rest }));
        }
        self.recent.push(Reverse(item));
        self.len += 1;
    }

    #[inline(always)]
    pub fn least(&self) -> Option<&T> {
        if self.len == 0 {
            return None;
        }
        self.recent.peek().max(self.runs.peek().map(|run| &run.least)).map(|least| &least.0)
    }

    pub fn pop(&mut self) -> Option<T> {
        self.len = self.len.checked_sub(1)?;
        let Some(mut run) = self.runs.peek_mut().filter(|run| Some(&run.least) >= self.recent.peek()) else {
            return self.recent.pop().map(|least| least.0);
        };
        if run.rest.len() < run.rest.capacity() / 2 {
            run.rest.shrink_to_fit();
        }
        Some(match run.rest.pop() {
            Some(next) => mem::replace(&mut run.least, next).0,
            None => PeekMut::pop(run).least.0,
        })
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) {
        let Self { recent, runs, .. } = mem::take(self);
        let all = runs.into_iter().flat_map(|run| run.rest.into_iter().chain([run.least])).chain(recent);
        all.filter(|item| keep(&item.0)).for_each(|item| self.push(item.0));
    }

    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.runs.iter().flat_map(|run| run.rest.iter().chain([&run.least])).chain(&self.recent).map(|item| &item.0)
    }
}
