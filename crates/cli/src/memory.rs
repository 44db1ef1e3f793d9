//! Ends a process with a clear error when its memory runs out.
//!
//! That happens in two ways. Under a resource limit an allocation is refused. On a full machine or in a full cgroup the
//! kernel kills the process without a word, so that must be seen coming.

use std::alloc::{GlobalAlloc, Layout};
use std::io::Write;
use std::time::Duration;

use epzilla_common::Memory;
use mimalloc::MiMalloc;

use crate::COULD_NOT_RUN;
use crate::error::Error;

const MOST_SHARE: f64 = 0.9;
/// More than a process fills. It looks again before so fast a growth could reach the limit.
const BYTES_A_SECOND: f64 = 4e9;
const LEAST_PAUSE: Duration = Duration::from_millis(5);
const MOST_PAUSE: Duration = Duration::from_millis(100);
const HELP: &str = "`epzilla explain` shows what bounds each trigger's state; shorten windows and time bounds, set \
                    state_ttl, or give it more memory";

/// Compiling rules and moving rows make many small allocations, often freed by another thread. That suits mimalloc.
pub struct Allocator;

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code, reason = "neither library has a safe way to set an option")]
mod options {
    use libmimalloc_sys::{mi_option_set, mi_option_t, mi_process_init};

    /// The bindings do not name these two. The first is in KiB.
    const ARENA_RESERVE: mi_option_t = 23;
    const ALLOW_THP: mi_option_t = 43;

    /// Huge pages also fill the room that a growing table has only reserved. That is a tenth more, and too much beyond this.
    pub const MOST_IN_HUGE_PAGES: u64 = 96 << 20;

    /// Rust allocates before `main`, so the loader calls this.
    #[unsafe(link_section = ".init_array")]
    #[used]
    static AT_START: extern "C" fn() = be_sparing;

    /// By default mimalloc reserves a gibibyte at a time. That counts against a resource limit, although it is never used.
    /// And huge pages would double what a small process takes.
    extern "C" fn be_sparing() {
        // SAFETY: no other thread runs yet.
        unsafe {
            mi_option_set(ARENA_RESERVE, 32 << 10);
            // Had they been forbidden by then, that would be for good.
            mi_process_init();
            mi_option_set(ALLOW_THP, 0);
        }
    }

    /// glibc would reserve 64 MiB for each thread.
    pub fn share_one_arena() {
        // SAFETY: no other thread runs yet.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
    }

    /// For the memory beyond the first reserve. State then takes far fewer page faults.
    pub fn use_huge_pages() {
        // SAFETY: no other thread runs yet.
        unsafe { mi_option_set(ALLOW_THP, 1) }
    }

    pub fn take_no_more_huge_pages() {
        // SAFETY: it takes no pointer, and changes nothing that a program can see.
        unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, 1_usize, 0_usize, 0_usize, 0_usize) };
    }
}

// SAFETY: each call is passed on unchanged.
#[allow(unsafe_code, reason = "stable Rust has no other way to learn that an allocation has failed")]
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        granted(unsafe { MiMalloc.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        granted(unsafe { MiMalloc.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        granted(unsafe { MiMalloc.realloc(block, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { MiMalloc.dealloc(block, layout) }
    }
}

#[inline(always)]
fn granted(block: *mut u8) -> *mut u8 {
    if block.is_null() { refused() } else { block }
}

/// It must not allocate.
#[cold]
fn refused() -> ! {
    let mut stderr = std::io::stderr().lock();
    _ = writeln!(stderr, "error: out of memory, since the operating system gives no more\n  help: {HELP}");
    std::process::exit(COULD_NOT_RUN.into())
}

/// For each program's start, before any other thread's.
pub fn prepare() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    options::share_one_arena();
}

/// For a command whose memory grows with its triggers' state. It must come before any other thread starts.
pub fn watch() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    options::use_huge_pages();
    let look = || {
        std::thread::sleep(LEAST_PAUSE);
        let mut system = sysinfo::System::new().ok()?;
        loop {
            let memory = Memory::read(&mut system)?;
            let room = MOST_SHARE * memory.limit as f64 - memory.used as f64;
            if room < 0.0 {
                Error::with_help(format!("out of memory: it has taken {memory}"), HELP).report();
                std::process::exit(COULD_NOT_RUN.into());
            }
            #[cfg(all(target_os = "linux", target_env = "gnu"))]
            if memory.used > options::MOST_IN_HUGE_PAGES {
                options::take_no_more_huge_pages();
            }
            std::thread::sleep(Duration::from_secs_f64(room / BYTES_A_SECOND).clamp(LEAST_PAUSE, MOST_PAUSE));
        }
    };
    _ = std::thread::Builder::new().name("memory".into()).spawn::<_, Option<()>>(look);
}
