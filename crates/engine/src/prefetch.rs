//! Asks the processor to fetch memory that will soon be used. It changes nothing, and where it cannot, it does nothing.

const LINE_BYTES: usize = 64;

/// The address need not be valid.
#[inline(always)]
pub fn prefetch<T>(item: *const T) {
    (0..size_of::<T>()).step_by(LINE_BYTES).for_each(|offset| line(item.cast::<i8>().wrapping_add(offset)));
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
