//! The `epzilla-node` role.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    epzilla::role::main(epzilla_common::Role::Node, async |launch, _| epzilla_node::run(launch).await)
}
