//! Makes calls, over one connection for each address.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use epzilla_model::codec;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tarpc::client::{Channel, NewClient};
use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::server::InProcess;
use super::wire::{self, Call, Identity, MAX_BODY_BYTES, MAX_FRAME_BYTES};
use super::{Answer, Cause, Message, PATIENCE, Request, Service, greeting};
use crate::host::Host;
use crate::security::Grant;

/// A larger reply is decoded where no heartbeat waits for it.
const INLINE_BYTES: usize = 4 << 20;

/// Clones share the connections.
#[derive(Clone)]
pub struct Caller {
    pub(super) host: Host,
    identity: Identity,
    /// The member of this process, while it serves.
    pub(super) own: Arc<Mutex<Option<InProcess>>>,
    links: Arc<Mutex<BTreeMap<SocketAddr, Arc<OnceCell<Link>>>>>,
}

struct Link {
    client: Channel<Call, Answer<Bytes>>,
    task: AbortOnDropHandle<()>,
    calls: AtomicU64,
    /// When the first call since the last answer was made.
    silent_since: Mutex<Option<Instant>>,
}

impl Caller {
    pub fn new(host: Host, identity: Identity) -> Self {
        Self { host, identity, own: Arc::default(), links: Arc::default() }
    }

    /// A caller with connections of its own, so that large frames do not hold up its calls.
    #[must_use]
    pub fn apart(&self) -> Self {
        Self { links: Arc::default(), ..self.clone() }
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    pub async fn call<R: Request>(&self, to: SocketAddr, request: &R) -> Answer<R::Reply> {
        self.call_within(to, request, PATIENCE).await
    }

    pub async fn call_within<R: Request>(&self, to: SocketAddr, request: &R, limit: Duration) -> Answer<R::Reply> {
        self.call_by(to, self.own_at(to), request, limit).await
    }

    /// Calls the member of this process, with the rights of another caller.
    pub async fn call_own<R: Request>(&self, grant: Arc<Grant>, request: &R, limit: Duration) -> Answer<R::Reply> {
        let own = self.own()?.with_grant(grant);
        self.call_by(own.address, Some(own), request, limit).await
    }

    /// Whether the member of this process still accepts a token that it has admitted.
    pub fn check_own(&self, grant: &Grant) -> Answer<()> {
        if grant.is_member() { Ok(()) } else { self.own()?.check(grant) }
    }

    fn own(&self) -> Answer<InProcess> {
        self.own.lock().clone().ok_or_else(|| Cause::Unavailable.because("this member is starting or stopping"))
    }

    fn own_at(&self, address: SocketAddr) -> Option<InProcess> {
        self.own.lock().as_ref().filter(|own| own.address == address).cloned()
    }

    async fn call_by<R: Request>(
        &self,
        to: SocketAddr,
        own: Option<InProcess>,
        request: &R,
        limit: Duration,
    ) -> Answer<R::Reply> {
        let body = request.clone().into_call().encode();
        let bytes = self.exchange(to, own, R::Service::NAME, body, limit).await?;
        let response =
            if bytes.len() > INLINE_BYTES { self.decode_apart(bytes).await } else { Message::decode(&bytes) };
        let response = response.map_err(|error| wire::unreadable(&format!("the reply of {to}"), error))?;
        R::reply(response).unwrap_or_else(|| Err(Cause::Foreign.because(format!("{to} has answered another call"))))
    }

    fn decode_apart<M: Message>(&self, bytes: Bytes) -> BoxFuture<'_, Result<M, codec::Error>> {
        Box::pin(self.host.work(move || M::decode(&bytes)))
    }

    /// Boxed and not generic, so that it is compiled once.
    fn exchange(
        &self,
        to: SocketAddr,
        own: Option<InProcess>,
        service: &str,
        body: Vec<u8>,
        limit: Duration,
    ) -> BoxFuture<'_, Answer<Bytes>> {
        let (service, body) = (service.into(), Bytes::from(body));
        Box::pin(async move {
            if body.len() >= MAX_BODY_BYTES {
                return Err(Cause::Invalid.because(format!("the request is larger than {} MiB", MAX_FRAME_BYTES >> 20)));
            }
            let call = Call { claim: self.identity.claim(), service, body };
            let answer = match own {
                Some(own) => timeout(limit, own.call(call)).await,
                None => timeout(limit, self.send(to, call)).await,
            };
            answer
                .unwrap_or_else(|_| Err(Cause::Unreachable.because(format!("{to} did not answer within {limit:.1?}"))))
        })
    }

    async fn send(&self, to: SocketAddr, call: Call) -> Answer<Bytes> {
        let cell = self.link(to);
        let link = cell.get_or_try_init(|| self.connect(to)).await?;
        link.silent_since.lock().get_or_insert_with(Instant::now);
        let answer = link.client.call(wire::context(link.calls.fetch_add(1, Relaxed)), call).await;
        *link.silent_since.lock() = None;
        answer.map_err(|_| Cause::Unreachable.because(format!("the connection to {to} was lost")))?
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
        let admitted =
            greeted.map_err(|error| Cause::Unreachable.because(format!("cannot connect to {to}: {error}")))?;
        let connection = admitted.map_err(|refusal| Cause::Denied.because(refusal))?;
        let NewClient { client, dispatch } = tarpc::client::new(Default::default(), wire::calling(connection));
        let task = AbortOnDropHandle::new(tokio::spawn(async move { _ = dispatch.await }));
        Ok(Link { client, task, calls: AtomicU64::new(0), silent_since: Mutex::default() })
    }
}
