//! All five programs in one, which is told apart by the name that it is started under.
//!
//! Cargo builds only a package's own binaries for its tests. With this one the tests never run a stale program, and a
//! change costs one link instead of five.

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: epzilla::Allocator = epzilla::Allocator;

pub fn main() -> ExitCode {
    epzilla::main_by_name().into()
}
