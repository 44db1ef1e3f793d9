//! The `epzilla` command.

#[global_allocator]
static ALLOCATOR: epzilla::Allocator = epzilla::Allocator;

fn main() -> std::process::ExitCode {
    epzilla::main().into()
}
