//! All that a member or client takes from its machine besides files: sockets, credentials, the time of day, chance and
//! threads.
//!
//! A simulation replaces them. Durations come from `tokio::time`, which it controls too.

mod background;
mod os;

use std::io;
use std::net::{IpAddr, SocketAddr, SocketAddrV4};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
pub use background::BackgroundThread;
use epzilla_model::Time;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::security::Keys;

#[async_trait]
pub trait Network: Send + Sync + 'static {
    async fn listen(&self, address: SocketAddr) -> io::Result<Box<dyn Listener>>;
    async fn connect(&self, address: SocketAddr) -> io::Result<Box<dyn Connection>>;
    /// A datagram socket of this process alone. What it sends to a group leaves by its own address, for `ttl` hops.
    async fn bind(&self, address: SocketAddr, ttl: u32) -> io::Result<Arc<dyn Datagrams>>;
    /// A socket that hears a multicast group on one interface, as other processes of this host may.
    async fn join(&self, group: SocketAddrV4, interface: IpAddr) -> io::Result<Arc<dyn Datagrams>>;
    /// `name` is `host:port`.
    async fn resolve(&self, name: &str) -> io::Result<Vec<SocketAddr>>;
}

pub trait Connection: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Connection for T {}

#[async_trait]
pub trait Listener: Send + Sync {
    fn address(&self) -> io::Result<SocketAddr>;
    async fn accept(&self) -> io::Result<(Box<dyn Connection>, SocketAddr)>;
}

#[async_trait]
pub trait Datagrams: Send + Sync {
    async fn send(&self, bytes: &[u8], to: SocketAddr) -> io::Result<()>;
    async fn receive(&self, bytes: &mut [u8]) -> io::Result<(usize, SocketAddr)>;
}

/// The time of day, which may jump.
pub trait Clock: Send + Sync + 'static {
    fn now(&self) -> Time;

    /// How long so much of the engine's effort is to take, where computing takes no time by itself.
    fn cost(&self, _effort: u64) -> Duration {
        Duration::ZERO
    }
}

#[derive(Clone)]
pub struct Host {
    pub network: Arc<dyn Network>,
    /// Without them, traffic is neither encrypted nor authenticated.
    pub keys: Option<Arc<Keys>>,
    clock: Arc<dyn Clock>,
    /// Without one, chance comes from the operating system and work goes to other threads.
    seeded: Option<Arc<Mutex<fastrand::Rng>>>,
}

impl Host {
    pub fn os() -> Self {
        Self { network: Arc::new(os::Sockets), keys: None, clock: Arc::new(os::WallClock), seeded: None }
    }

    /// A host that starts no thread, and whose chance follows from `seed`.
    pub fn simulated(network: Arc<dyn Network>, clock: Arc<dyn Clock>, seed: u64) -> Self {
        Self { network, keys: None, clock, seeded: Some(Arc::new(Mutex::new(fastrand::Rng::with_seed(seed)))) }
    }

    #[must_use]
    pub fn with_keys(self, keys: Option<Arc<Keys>>) -> Self {
        Self { keys, ..self }
    }

    pub fn now(&self) -> Time {
        self.clock.now()
    }

    pub fn is_real(&self) -> bool {
        self.seeded.is_none()
    }

    pub async fn pay_for(&self, effort: u64) {
        let cost = self.clock.cost(effort);
        if !cost.is_zero() {
            tokio::time::sleep(cost).await;
        }
    }

    pub fn random(&self) -> u64 {
        self.seeded.as_ref().map_or_else(os::random, |chance| chance.lock().u64(..))
    }

    /// One that nobody else will draw.
    pub fn random_id(&self) -> u128 {
        u128::from(self.random()) << 64 | u128::from(self.random())
    }

    /// Runs what blocks or computes for long. It runs to its end even if the caller stops waiting.
    pub async fn work<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let task = match &self.seeded {
            Some(chance) => tokio::spawn(after_a_while(chance.lock().u64(..), work)),
            None => tokio::task::spawn_blocking(work),
        };
        match task.await.map_err(|error| error.try_into_panic()) {
            Ok(outcome) => outcome,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and will drop this task.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}

/// Simulates a thread, which now and then is slow.
async fn after_a_while<T>(chance: u64, work: impl FnOnce() -> T) -> T {
    const SLOW_ONE_IN: u64 = 8;
    const SLOWEST_MS: u64 = 40;
    if chance.is_multiple_of(SLOW_ONE_IN) {
        tokio::time::sleep(Duration::from_millis(chance / SLOW_ONE_IN % SLOWEST_MS)).await;
    }
    work()
}
