//! The `epzilla-dispatcher` role.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    epzilla::role::main(epzilla_common::Role::Dispatcher, async |launch, http| {
        let running = epzilla_dispatcher::run_with(launch, |member, router| {
            epzilla_connectors::read_sources(member, router);
            http.into_iter().for_each(|listener| epzilla_gateway::start(member, listener));
        });
        running.await
    })
}
