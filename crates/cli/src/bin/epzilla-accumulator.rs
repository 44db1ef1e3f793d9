//! The `epzilla-accumulator` role.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    epzilla::role::accumulator()
}
