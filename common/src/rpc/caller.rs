//! Makes calls, over one connection for each address.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use epzilla_model::codec;
use parking_lot::Mutex;
use tarpc::client::{NewClient, RpcError};
use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::wire::{self, Identity, MAX_FRAME_BYTES, WireClient};
use super::{Answer, Cause, PATIENCE, Request, greeting};
use crate::host::Host;

/// Clones share the connections.
#[derive(Clone)]
pub struct Caller {
    host: Host,
    identity: Identity,
    links: Arc<Mutex<BTreeMap<SocketAddr, Arc<OnceCell<Link>>>>>,
}

struct Link {
    client: WireClient,
    task: AbortOnDropHandle<()>,
    calls: AtomicU64,
    /// When the first call since the last answer was made.
    silent_since: Mutex<Option<Instant>>,
}

impl Caller {
    pub fn new(host: Host, identity: Identity) -> Self {
        Self { host, identity, links: Arc::default() }
    }

    /// A caller with connections of its own, so that large frames do not hold up its calls.
    #[must_use]
    pub fn apart(&self) -> Self {
        Self::new(self.host.clone(), self.identity.clone())
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    pub async fn call<R: Request>(&self, to: SocketAddr, request: &R) -> Answer<R::Reply> {
        self.call_within(to, request, PATIENCE).await
    }

    pub async fn call_within<R: Request>(&self, to: SocketAddr, request: &R, limit: Duration) -> Answer<R::Reply> {
        let body = codec::encode(request);
        if body.len() >= MAX_FRAME_BYTES - 1_024 {
            return Err(Cause::Invalid.because(format!("the request is larger than {} MiB", MAX_FRAME_BYTES >> 20)));
        }
        let cell = self.link(to);
        let attempt = async {
            let link = cell.get_or_try_init(|| self.connect(to)).await?;
            link.silent_since.lock().get_or_insert_with(Instant::now);
            let context = wire::context(link.calls.fetch_add(1, Relaxed));
            let answer = link.client.call(context, self.identity.claim(), R::NAME.into(), body.into()).await;
            *link.silent_since.lock() = None;
            answer.map_err(|error| match error {
                RpcError::Server(_) => Cause::Busy.because(format!("{to} has too many calls under way")),
                _ => Cause::Unreachable.because(format!("the connection to {to} was lost")),
            })?
        };
        let Ok(answer) = timeout(limit, attempt).await else {
            return Err(Cause::Unreachable.because(format!("{to} did not answer within {limit:.1?}")));
        };
        codec::decode(&answer?).map_err(|error| Cause::Foreign.because(format!("the reply of {to}: {error}")))
    }

    fn link(&self, to: SocketAddr) -> Arc<OnceCell<Link>> {
        let mut links = self.links.lock();
        let is_open = |cell: &Arc<OnceCell<Link>>| match cell.get() {
            // One that a partition has cut can stay silent long after the network is whole again.
            Some(link) => !link.task.is_finished() && link.silent_since.lock().is_none_or(|it| it.elapsed() < PATIENCE),
            None => Arc::strong_count(cell) > 1,
        };
        if !links.get(&to).is_some_and(is_open) {
            links.retain(|_, cell| is_open(cell));
        }
        links.entry(to).or_default().clone()
    }

    async fn connect(&self, to: SocketAddr) -> Answer<Link> {
        let greet = async { greeting::offer(self.host.network.connect(to).await?, self.host.keys.as_deref()).await };
        // The call may have far longer, and others wait for this connection too.
        let greeted = timeout(PATIENCE, greet).await.unwrap_or_else(|late| Err(late.into()));
        let verdict =
            greeted.map_err(|error| Cause::Unreachable.because(format!("cannot connect to {to}: {error}")))?;
        let connection = verdict.map_err(|refusal| Cause::Denied.because(refusal))?;
        let NewClient { client, dispatch } = WireClient::new(Default::default(), wire::calling(connection));
        let task = AbortOnDropHandle::new(tokio::spawn(async move { _ = dispatch.await }));
        Ok(Link { client, task, calls: AtomicU64::new(0), silent_since: Mutex::default() })
    }
}
