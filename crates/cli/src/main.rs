//! The `epzilla` command.

/// Compiling rules and moving rows make many small allocations, often freed by another thread.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    epzilla::main()
}
