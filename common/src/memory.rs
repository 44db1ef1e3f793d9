//! How much memory this process has, and how much it can get.

use std::fmt;

use sysinfo::{MemoryRefreshKind, Pid, ProcessRefreshKind, ProcessesToUpdate, System};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Memory {
    /// Resident bytes.
    pub used: u64,
    /// What it uses, and what it could take besides.
    pub limit: u64,
    bound: &'static str,
}

impl Memory {
    /// The limit is the least of the machine's, that of the process's own cgroup, and its resource limits. `None` where
    /// the operating system does not say.
    pub fn read(system: &mut System) -> Option<Self> {
        Self::shared(system, 1)
    }

    /// As `read`, where so many processes grow into the memory that is free.
    pub fn shared(system: &mut System, sharers: u64) -> Option<Self> {
        let (pid, wanted) = (Pid::from_u32(std::process::id()), ProcessRefreshKind::nothing().with_memory());
        _ = system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted.without_tasks());
        system.refresh_memory_specifics(MemoryRefreshKind::everything());
        let process = system.process(pid)?;
        let used = process.memory();
        let machine = (used + (system.available_memory() + system.free_swap()) / sharers, "the machine");
        // A cgroup's own figure for what is free counts the cache of files as taken.
        let group = process.cgroup_limits().filter(|group| group.total_memory < system.total_memory());
        let group = group.map(|group| (used + group.total_memory.saturating_sub(group.rss) / sharers, "its cgroup"));
        let (limit, bound) = [Some(machine), group, resource_limit()].into_iter().flatten().min()?;
        Some(Self { used, limit: limit.max(1), bound })
    }

    /// It may be lowered at any time, and costs nothing to ask for.
    pub fn resource_limit() -> Option<u64> {
        resource_limit().map(|(bytes, _)| bytes)
    }

    pub fn share(self) -> f64 {
        self.used as f64 / self.limit as f64
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of the {} MiB that {} allows", self.used >> 20, self.limit >> 20, self.bound)
    }
}

fn resource_limit() -> Option<(u64, &'static str)> {
    #[cfg(target_os = "linux")]
    {
        use rustix::process::{Resource, getrlimit};
        let limits = [(Resource::As, "`ulimit -v`"), (Resource::Data, "`ulimit -d`")];
        limits.into_iter().filter_map(|(resource, name)| Some((getrlimit(resource).current?, name))).min()
    }
    #[cfg(not(target_os = "linux"))]
    None
}
