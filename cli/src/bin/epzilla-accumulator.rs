//! The `epzilla-accumulator` role.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    epzilla::role::main(epzilla_common::Role::Accumulator, async |launch, _| {
        epzilla_accumulator::run_with(launch, epzilla_connectors::feed_sinks).await
    })
}
