//! A priority queue for things that mostly come in order, as rows and timers do.

/// Gives a type the order of a comparison, and the equality that goes with it.
macro_rules! ordered_by {
    ([$($generics:tt)*] $type:ty, |$a:ident, $b:ident| $order:expr) => {
        impl<$($generics)*> Ord for $type {
            #[inline]
            fn cmp(&self, other: &Self) -> std::cmp::Ordering {
                let ($a, $b) = (self, other);
                $order
            }
        }

        impl<$($generics)*> PartialOrd for $type {
            #[inline]
            fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
                Some(self.cmp(other))
            }
        }

        impl<$($generics)*> PartialEq for $type {
            fn eq(&self, other: &Self) -> bool {
                self.cmp(other).is_eq()
            }
        }

        impl<$($generics)*> Eq for $type {}
    };
}
pub(super) use ordered_by;

mod heap;

use std::collections::VecDeque;
use std::mem::ManuallyDrop;

use epzilla_model::Put;
use heap::Heap;

/// How far from the end of the list an item may still be put in its place.
const NEAR: usize = 32;
/// The most that `first_few` gives.
pub const FEW: usize = 64;

/// What comes nearly in order only passes through a list. The heap is for the rest.
pub struct Queue<T> {
    /// Its first is the least of all.
    in_order: VecDeque<T>,
    stragglers: Heap<T>,
}

impl<T: Ord> Default for Queue<T> {
    fn default() -> Self {
        Self { in_order: VecDeque::new(), stragglers: Heap::default() }
    }
}

impl<T: Ord> Queue<T> {
    #[inline(always)]
    pub fn push(&mut self, item: T) {
        self.in_order.put(item);
        if let Some(before) = self.in_order.len().checked_sub(2)
            && self.in_order[before + 1] < self.in_order[before]
        {
            self.place_last();
        }
    }

    #[inline(never)]
    fn place_last(&mut self) {
        let mut at = self.in_order.len() - 1;
        if at <= NEAR || self.in_order[at - NEAR] <= self.in_order[at] {
            while at > 0 && self.in_order[at] < self.in_order[at - 1] {
                self.in_order.swap(at, at - 1);
                at -= 1;
            }
        } else if let Some(item) = self.in_order.pop_back() {
            if self.is_least(&item) { self.in_order.push_front(item) } else { self.stragglers.push(item) }
        }
    }

    /// Prepares for `first_few` with the same condition.
    #[inline(always)]
    pub fn order_first(&mut self, holds: impl Fn(&T) -> bool) {
        if self.stragglers.least().is_some_and(&holds) {
            let mut few = Vec::with_capacity(FEW);
            while few.len() < FEW && self.first().is_some_and(&holds) {
                few.extend(self.pop());
            }
            few.into_iter().rev().for_each(|item| self.in_order.push_front(item));
        }
    }

    /// The least, in order, as far as they meet a condition which holds for the least items only.
    #[inline(always)]
    pub fn first_few(&self, holds: impl Fn(&T) -> bool) -> impl Iterator<Item = &T> {
        self.in_order.iter().take(FEW).take_while(move |item| holds(item))
    }

    fn is_least(&self, item: &T) -> bool {
        self.first().is_none_or(|first| item < first)
    }

    /// The least.
    #[inline(always)]
    pub fn first(&self) -> Option<&T> {
        self.in_order.front()
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<T> {
        let least = ManuallyDrop::new(self.in_order.pop_front());
        self.bring_forward();
        ManuallyDrop::into_inner(least)
    }

    #[inline(always)]
    fn bring_forward(&mut self) {
        if self.stragglers.least().is_some_and(|next| self.is_least(next))
            && let Some(next) = self.stragglers.pop()
        {
            self.in_order.push_front(next);
        }
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) {
        self.in_order.retain(&mut keep);
        self.stragglers.retain(keep);
        self.bring_forward();
    }

    pub fn len(&self) -> usize {
        self.in_order.len() + self.stragglers.len()
    }

    /// Those that meet a condition which holds for the least items only. In no particular order.
    pub fn those_while(&self, holds: impl Fn(&T) -> bool + Copy) -> impl Iterator<Item = &T> {
        let stragglers = self.stragglers.iter().filter(move |item| holds(item));
        self.in_order.iter().take_while(move |item| holds(item)).chain(stragglers)
    }

    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.in_order.iter().chain(self.stragglers.iter())
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;
    use std::collections::BinaryHeap;

    use super::*;

    #[test]
    fn it_gives_what_a_heap_gives() {
        let (mut queue, mut heap) = (Queue::default(), BinaryHeap::new());
        for n in 0..2000_u64 {
            let item = n + n * n % 13 * (n % 4) * (n / 100 % 20);
            queue.push(item);
            heap.push(Reverse(item));
            let least = heap.clone().into_sorted_vec().into_iter().rev().map(|item| item.0).take_while(|it| *it < n);
            if n % 7 == 0 {
                queue.order_first(|item| *item < n);
                assert!(queue.first_few(|item| *item < n).copied().eq(least.take(FEW)));
            }
            for _ in 0..n % 3 * u64::from(n % 500 > 100) {
                assert_eq!(queue.first(), heap.peek().map(|least| &least.0));
                assert_eq!(queue.pop(), heap.pop().map(|least| least.0));
            }
            assert_eq!(queue.len(), heap.len());
        }
    }
}
