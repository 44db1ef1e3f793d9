//! The `epzilla-dispatcher` role.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    epzilla::role::dispatcher()
}
