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
    last: Option<(Instant, Duration)>,
    reading: Reading,
}

#[derive(Clone, Copy, Default)]
pub struct Reading {
    /// Of the time of its threads, and of the busiest link's capacity.
    pub cpu: f64,
    pub network: f64,
    pub memory_used: u64,
    pub memory_limit: Option<u64>,
}

impl Machine {
    /// Nothing, where the system does not say.
    pub fn new(settings: &Settings) -> Option<Self> {
        // Traffic on loopback uses no link.
        let networks =
            (!settings.network.address.is_loopback()).then(Networks::new_with_refreshed_list).and_then(Result::ok);
        let (threads, bytes_a_second) = (settings.threads as f64, settings.network.bytes_a_second as f64);
        Some(Self {
            system: System::new().ok()?,
            networks,
            threads,
            bytes_a_second,
            last: None,
            reading: Reading::default(),
        })
    }

    /// `sharers` gives the number of processes that grow into the machine's free memory.
    pub fn read(&mut self, sharers: impl FnOnce() -> u64) -> Reading {
        if self.last.is_none_or(|(at, _)| at.elapsed() >= READ_EVERY) {
            self.refresh(sharers());
        }
        let memory_limit = [self.reading.memory_limit, Memory::resource_limit()].into_iter().flatten().min();
        Reading { memory_limit, ..self.reading }
    }

    fn refresh(&mut self, sharers: u64) {
        let (pid, wanted) = (Pid::from_u32(std::process::id()), ProcessRefreshKind::nothing().with_cpu());
        _ = self.system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted.without_tasks());
        let Some(process) = self.system.process(pid) else { return };
        let cpu = Duration::from_millis(process.accumulated_cpu_time());
        let traffic = self.networks.as_mut().and_then(|networks| {
            networks.refresh(true);
            networks.values().map(|link| link.received().max(link.transmitted())).max()
        });
        let (elapsed, cpu_before) = self.last.map_or((Duration::MAX, cpu), |(at, before)| (at.elapsed(), before));
        let memory = Memory::shared(&mut self.system, sharers);
        self.reading = Reading {
            cpu: cpu.saturating_sub(cpu_before).div_duration_f64(elapsed) / self.threads,
            network: traffic.unwrap_or(0) as f64 / elapsed.as_secs_f64() / self.bytes_a_second,
            memory_used: memory.map_or(0, |memory| memory.used),
            memory_limit: memory.map(|memory| memory.limit),
        };
        self.last = Some((Instant::now(), cpu));
    }
}
