//! The `epzilla-nameserver` role.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    epzilla::role::main(epzilla_common::Role::NameServer, async |launch, _| epzilla_nameserver::run(launch).await)
}
