//! The `epzilla-node` role.

#[global_allocator]
static ALLOCATOR: epzilla::Allocator = epzilla::Allocator;

fn main() -> std::process::ExitCode {
    epzilla::role::node().into()
}
