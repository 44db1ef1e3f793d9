//! Answers calls.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use serde::{Deserialize, Serialize};
use tarpc::ServerError;
use tarpc::server::{BaseChannel, Channel};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::wire::{self, Call, Identity, MAX_BODY_BYTES};
use super::{Answer, Caller, Cause, Context, Message, Serve, Service, greeting};
use crate::host::{Connection, Host, Listener};
use crate::security::{Access, Grant};
use crate::{Activity, Connections};

const MAX_CONNECTIONS: usize = 16_384;
const MAX_CALLS_A_CONNECTION: usize = 1_024;

type Handler = Box<dyn Fn(Context, Bytes) -> BoxFuture<'static, Answer<Bytes>> + Send + Sync>;

type Guard = Box<dyn Fn(&Grant) -> Answer<()> + Send + Sync>;

tokio::task_local! {
    static GRANT: Arc<Grant>;
}

/// What the caller may do. It is for a handler, in its own task.
pub fn grant() -> Arc<Grant> {
    GRANT.get()
}

/// The services of one member.
#[derive(Default)]
pub struct Router {
    services: BTreeMap<&'static str, (Access, Handler)>,
    guard: Option<Guard>,
}

impl Router {
    /// Adds a service, as in `router.add(Ingest::serve(server), Serve::serve)`.
    ///
    /// The second argument is always that. tarpc does not promise that a handler's future is `Send`, so it has to be
    /// named where the compiler knows the server's type.
    pub fn add<S, F>(&mut self, server: S, serve: fn(S, Context, S::Req) -> F) -> &mut Self
    where
        S: Serve<Req: Service<Response = S::Resp>, Resp: Message> + Clone + Send + Sync + 'static,
        F: Future<Output = Result<S::Resp, ServerError>> + Send + 'static,
    {
        self.add_bulky(None, server, serve)
    }

    /// For a service whose replies grow with the catalog. With a host, they are encoded where no heartbeat waits for it.
    pub fn add_bulky<S, F>(&mut self, host: Option<Host>, server: S, serve: fn(S, Context, S::Req) -> F) -> &mut Self
    where
        S: Serve<Req: Service<Response = S::Resp>, Resp: Message> + Clone + Send + Sync + 'static,
        F: Future<Output = Result<S::Resp, ServerError>> + Send + 'static,
    {
        let name = S::Req::NAME;
        let handler: Handler = Box::new(move |context, body| {
            let response = S::Req::decode(&body).map(|request| serve(server.clone(), context, request));
            let host = host.clone();
            async move {
                let response = response.map_err(|error| wire::unreadable(&format!("this call to `{name}`"), error))?;
                let response = response.await.map_err(|error| Cause::Unavailable.because(error))?;
                let encode = move || response.encode().into();
                Ok(if let Some(host) = host { host.work(encode).await } else { encode() })
            }
            .boxed()
        });
        assert!(self.services.insert(name, (S::Req::ACCESS, handler)).is_none(), "`{name}` has two servers");
        self
    }

    /// It is asked before each call of a client, since a token may be revoked while its connection is open.
    pub fn guard(&mut self, guard: impl Fn(&Grant) -> Answer<()> + Send + Sync + 'static) {
        self.guard = Some(Box::new(guard));
    }
}

/// Asks for a sign of life. Every member answers it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ping {}

#[tarpc::service]
pub trait Liveness {
    async fn ping(request: Ping) -> Answer<()>;
}

crate::service!("liveness" needs Any: LivenessRequest => LivenessResponse { Ping => () });

#[derive(Clone)]
struct Alive;

impl Liveness for Alive {
    async fn ping(self, _: Context, _: Ping) -> Answer<()> {
        Ok(())
    }
}

struct Server {
    identity: Identity,
    host: Host,
    router: Router,
}

impl Server {
    fn check(&self, grant: &Grant) -> Answer<()> {
        if grant.is_member() {
            return Ok(());
        }
        grant.check_time(self.host.now()).map_err(|why| Cause::Denied.because(why))?;
        self.router.guard.as_ref().map_or(Ok(()), |guard| guard(grant))
    }
}

/// A member's services, as one caller may use them.
#[derive(Clone)]
struct Session {
    server: Arc<Server>,
    grant: Arc<Grant>,
}

impl Session {
    async fn answer(self, context: Context, Call { claim, service, body }: Call) -> Answer<Bytes> {
        let Server { identity, router, .. } = &*self.server;
        identity.check(claim)?;
        self.server.check(&self.grant)?;
        let unknown = || Cause::Foreign.because(format!("it does not serve `{service}`"));
        let (needed, handler) = router.services.get(service.as_str()).ok_or_else(unknown)?;
        self.grant.check(*needed).map_err(|lack| Cause::Denied.because(lack))?;
        let response = GRANT.scope(self.grant.clone(), handler(context, body)).await?;
        if response.len() >= MAX_BODY_BYTES {
            return Err(Cause::Invalid.because(format!("the reply of `{service}` is too large to send")));
        }
        Ok(response)
    }
}

impl Serve for Session {
    type Req = Call;
    type Resp = Answer<Bytes>;

    async fn serve(self, context: Context, call: Call) -> Result<Answer<Bytes>, ServerError> {
        Ok(self.answer(context, call).await)
    }
}

/// The way by which a member calls itself, without a socket.
#[derive(Clone)]
pub(super) struct InProcess {
    pub address: SocketAddr,
    session: Session,
    stopped: CancellationToken,
}

impl InProcess {
    pub fn check(&self, grant: &Grant) -> Answer<()> {
        self.session.server.check(grant)
    }

    #[must_use]
    pub fn with_grant(mut self, grant: Arc<Grant>) -> Self {
        self.session.grant = grant;
        self
    }

    /// As over a connection, the handler has a task of its own, which ends with the call or with the server.
    pub async fn call(self, call: Call) -> Answer<Bytes> {
        let Self { address, session, stopped } = self;
        let answer = stopped.run_until_cancelled_owned(session.answer(wire::context(0), call));
        let answer = AbortOnDropHandle::new(tokio::spawn(answer)).await.ok().flatten();
        answer.unwrap_or_else(|| Err(Cause::Unreachable.because(format!("{address} has stopped serving the call"))))
    }
}

/// While it lives, a caller reaches its own member in process. The handlers hold that caller, so this must end.
struct Attached<'a>(&'a Caller);

impl Drop for Attached<'_> {
    fn drop(&mut self) {
        let own = self.0.own.lock().take();
        if let Some(own) = own {
            own.stopped.cancel();
        }
    }
}

/// Serves until it is dropped, which closes every connection. It has the identity and the keys of `caller`, whose own
/// calls to `address` stay in the process meanwhile, with the rights of its token.
pub async fn serve(listener: Box<dyn Listener>, address: SocketAddr, caller: &Caller, mut router: Router) {
    router.add(Alive.serve(), Serve::serve);
    let server = Arc::new(Server { identity: caller.identity().clone(), host: caller.host.clone(), router });
    let keys = caller.host.keys.clone();
    let own_grant = keys.as_ref().map_or_else(|| Ok(Grant::unlimited()), |keys| keys.admit(&keys.token));
    *caller.own.lock() = own_grant.ok().map(|grant| InProcess {
        address,
        session: Session { server: server.clone(), grant: Arc::new(grant) },
        stopped: CancellationToken::new(),
    });
    let (_attached, mut connections) = (Attached(caller), Connections::new(MAX_CONNECTIONS));
    loop {
        match listener.accept().await {
            Ok((connection, from)) => {
                let (server, keys) = (server.clone(), keys.clone());
                connections.spawn(|activity| async move {
                    match greeting::accept(connection, keys.as_deref()).await {
                        Ok((connection, grant)) => {
                            converse(connection, activity, Session { server, grant: Arc::new(grant) }).await
                        }
                        Err(error) => tracing::debug!(%from, %error, "turned a connection away"),
                    }
                });
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn converse(connection: Box<dyn Connection>, activity: Activity, session: Session) {
    let channel = BaseChannel::with_defaults(wire::serving(connection));
    let mut requests = std::pin::pin!(channel.max_concurrent_requests(MAX_CALLS_A_CONNECTION).requests());
    let mut calls = JoinSet::new();
    while let Some(Ok(request)) = requests.next().await {
        activity.touch();
        while calls.try_join_next().is_some() {}
        calls.spawn(request.execute(session.clone()));
    }
}
