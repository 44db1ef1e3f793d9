//! What the operating system says of this process and its host.

use std::time::{Duration, Instant};

use epzilla_common::Memory;
use epzilla_config::Settings;
use sysinfo::{Networks, Pid, ProcessRefreshKind, ProcessesToUpdate, System};

/// Each reading takes a few files under `/proc`.
const READ_EVERY: Duration = Duration::from_secs(2);

pub struct Machine {
    system: System,
    networks: Option<Networks>,
    threads: f64,
    bytes_a_second: f64,
    /// When it was last read, and the process's CPU time then.
    last: (Instant, Duration),
    shares: [f64; 3],
}

impl Machine {
    /// Nothing, where the system does not say.
    pub fn new(settings: &Settings) -> Option<Self> {
        // Traffic on loopback uses no link.
        let networks =
            (!settings.network.address.is_loopback()).then(Networks::new_with_refreshed_list).and_then(Result::ok);
        let (threads, bytes_a_second) = (settings.threads as f64, settings.network.bytes_a_second as f64);
        let last = (Instant::now(), Duration::ZERO);
        Some(Self { system: System::new().ok()?, networks, threads, bytes_a_second, last, shares: [0.0; 3] })
    }

    /// The CPU time of its threads, its memory over what it could have, and the traffic of the busiest link.
    pub fn shares(&mut self) -> [f64; 3] {
        let elapsed = self.last.0.elapsed();
        if elapsed < READ_EVERY {
            return self.shares;
        }
        let (pid, wanted) = (Pid::from_u32(std::process::id()), ProcessRefreshKind::nothing().with_cpu());
        _ = self.system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted.without_tasks());
        let Some(process) = self.system.process(pid) else { return self.shares };
        let cpu = Duration::from_millis(process.accumulated_cpu_time());
        let traffic = self.networks.as_mut().and_then(|networks| {
            networks.refresh(true);
            networks.values().map(|link| link.received().max(link.transmitted())).max()
        });
        self.shares = [
            cpu.saturating_sub(self.last.1).div_duration_f64(elapsed) / self.threads,
            Memory::read(&mut self.system).map_or(0.0, Memory::share),
            traffic.unwrap_or(0) as f64 / elapsed.as_secs_f64() / self.bytes_a_second,
        ];
        self.last = (Instant::now(), cpu);
        self.shares
    }
}
