//! The `epzilla-dispatcher` role.

#[global_allocator]
static ALLOCATOR: epzilla::Allocator = epzilla::Allocator;

fn main() -> std::process::ExitCode {
    epzilla::role::dispatcher().into()
}
