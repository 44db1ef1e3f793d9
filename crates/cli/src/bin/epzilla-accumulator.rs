//! The `epzilla-accumulator` role.

#[global_allocator]
static ALLOCATOR: epzilla::Allocator = epzilla::Allocator;

fn main() -> std::process::ExitCode {
    epzilla::role::accumulator().into()
}
