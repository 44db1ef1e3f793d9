//! All five programs in one, which is told apart by the name that it is started under.
//!
//! Cargo builds only a package's own binaries for its tests. With this one the tests never run a stale program, and a
//! change costs one link instead of five.

use std::env;
use std::path::PathBuf;
use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: epzilla::Allocator = epzilla::Allocator;

pub fn main() -> ExitCode {
    let program = PathBuf::from(env::args_os().next().unwrap_or_default());
    match program.file_stem().and_then(|name| name.to_str()) {
        Some("epzilla-nameserver") => epzilla::role::nameserver(),
        Some("epzilla-dispatcher") => epzilla::role::dispatcher(),
        Some("epzilla-node") => epzilla::role::node(),
        Some("epzilla-accumulator") => epzilla::role::accumulator(),
        _ => epzilla::main(),
    }
}
