//! Asks the processor to fetch memory that will soon be used. It changes nothing, and where it cannot, it does nothing.

use epzilla_model::Value;

const LINE_BYTES: usize = 64;

/// The address need not be valid.
#[inline(always)]
pub fn prefetch<T>(item: *const T) {
    let start = item.cast::<i8>();
    (0..size_of::<T>().div_ceil(LINE_BYTES)).for_each(|nth| line(start.wrapping_add(nth * LINE_BYTES)));
    if size_of::<T>() > align_of::<T>() {
        line(start.wrapping_add(size_of::<T>() - 1));
    }
}

/// Of many items, only the first few lines.
#[inline(always)]
pub fn prefetch_all<T>(items: &[T]) {
    const MOST_BYTES: usize = 5 * LINE_BYTES;
    let (start, bytes) = (items.as_ptr().cast::<i8>(), size_of_val(items).min(MOST_BYTES));
    (0..bytes.div_ceil(LINE_BYTES)).for_each(|nth| line(start.wrapping_add(nth * LINE_BYTES)));
    line(start.wrapping_add(bytes.saturating_sub(1)));
}

/// As `prefetch_all`, and also where the list will grow.
#[inline(always)]
pub fn prefetch_list<T>(items: &[T]) {
    prefetch_all(items);
    let end = items.as_ptr_range().end.cast::<i8>();
    [end.wrapping_sub(1), end.wrapping_add(LINE_BYTES / 2)].into_iter().for_each(line);
}

/// The count of a long text's owners, which stands before it and changes when the value is dropped.
#[inline(always)]
pub fn prefetch_text(value: &Value) {
    if let Value::Varchar(text) = value
        && text.is_heap_allocated()
    {
        line(text.as_ptr().cast::<i8>().wrapping_sub(2 * size_of::<usize>()));
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn line(address: *const i8) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};

    fearless_simd::kernel!(
        #[inline(always)]
        fn fetch(_sse2: Sse2, address: *const i8) {
            _mm_prefetch::<_MM_HINT_T0>(address);
        }
    );
    if let Some(sse2) = fearless_simd::Level::baseline().as_sse2() {
        fetch(sse2, address);
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn line(_address: *const i8) {}
