//! Appends to a list without a detour through the stack.
//!
//! `push` must be able to drop its item if growing fails, so the item is first built in memory and then copied. A processor
//! stalls when it reads at once what has just been written in pieces. On the paths that every row takes, that is a fifth
//! of the time.

use std::collections::VecDeque;
use std::mem::ManuallyDrop;

pub trait Put<T> {
    fn put(&mut self, item: T);
}

impl<T> Put<T> for Vec<T> {
    #[inline(always)]
    #[allow(unsafe_code, reason = "no safe way writes to room that is known to be there")]
    fn put(&mut self, item: T) {
        let (item, len) = (ManuallyDrop::new(item), self.len());
        self.reserve(1);
        // SAFETY: there is room for one more, and it is written before it counts.
        unsafe {
            self.as_mut_ptr().add(len).write(ManuallyDrop::into_inner(item));
            self.set_len(len + 1);
        }
    }
}

impl<T> Put<T> for VecDeque<T> {
    #[inline(always)]
    fn put(&mut self, item: T) {
        let item = ManuallyDrop::new(item);
        // A loop, so that the compiler knows that there is room afterwards.
        while self.len() == self.capacity() {
            self.reserve(1);
        }
        self.push_back(ManuallyDrop::into_inner(item));
    }
}
