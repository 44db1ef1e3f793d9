//! Answers calls.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use epzilla_model::codec;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use tarpc::server::{BaseChannel, Channel};
use tokio::task::JoinSet;

use super::wire::{self, Claim, Identity, MAX_FRAME_BYTES, Wire};
use super::{Answer, Cause, Request, greeting};
use crate::host::{Connection, Listener};
use crate::security::{Access, Grant, Keys};

const MAX_CONNECTIONS: usize = 16_384;
const MAX_CALLS_A_CONNECTION: usize = 1_024;

type Handler = Box<dyn Fn(Bytes) -> BoxFuture<'static, Answer<Bytes>> + Send + Sync>;

#[derive(Default)]
pub struct Router {
    handlers: BTreeMap<&'static str, (Access, Handler)>,
}

impl Router {
    /// Answers each `R` with `handler`, which gets a clone of `state`.
    pub fn on<R: Request, S: Clone + Send + Sync + 'static, F: Future<Output = Answer<R::Reply>> + Send + 'static>(
        &mut self,
        state: &S,
        handler: impl Fn(S, R) -> F + Send + Sync + 'static,
    ) -> &mut Self {
        let state = state.clone();
        let handler: Handler = Box::new(move |body| {
            let answer = codec::decode(&body).map(|request| handler(state.clone(), request));
            async move {
                let answer = answer.map_err(|error| Cause::Invalid.because(format!("`{}`: {error}", R::NAME)))?;
                let reply = codec::encode(&answer.await?);
                if reply.len() >= MAX_FRAME_BYTES - 1_024 {
                    return Err(Cause::Invalid.because(format!("the reply to `{}` is too large to send", R::NAME)));
                }
                Ok(reply.into())
            }
            .boxed()
        });
        assert!(self.handlers.insert(R::NAME, (R::ACCESS, handler)).is_none(), "`{}` has two handlers", R::NAME);
        self
    }
}

#[derive(Clone)]
struct Service(Arc<(Identity, Router)>, Arc<Grant>);

impl Wire for Service {
    async fn call(self, _: tarpc::context::Context, claim: Claim, name: String, body: Bytes) -> Answer<Bytes> {
        let (identity, router) = &*self.0;
        identity.check(claim)?;
        let unknown = || Cause::Foreign.because(format!("it does not serve `{name}`"));
        let (needed, handler) = router.handlers.get(name.as_str()).ok_or_else(unknown)?;
        self.1.check(*needed).map_err(|lack| Cause::Denied.because(lack))?;
        handler(body).await
    }
}

/// Serves until it is dropped, which closes every connection.
pub async fn serve(listener: Box<dyn Listener>, keys: Option<Arc<Keys>>, identity: Identity, router: Router) {
    let (shared, mut connections) = (Arc::new((identity, router)), JoinSet::new());
    loop {
        let accepted = listener.accept().await;
        while connections.try_join_next().is_some() {}
        match accepted {
            Ok((connection, from)) if connections.len() < MAX_CONNECTIONS => {
                let (shared, keys) = (shared.clone(), keys.clone());
                connections.spawn(async move {
                    match greeting::accept(connection, keys.as_deref()).await {
                        Ok((connection, grant)) => converse(connection, Service(shared, Arc::new(grant))).await,
                        Err(error) => tracing::debug!(%from, %error, "turned a connection away"),
                    }
                });
            }
            Ok((_, from)) => tracing::warn!(%from, "refused a connection: {MAX_CONNECTIONS} are open"),
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn converse(connection: Box<dyn Connection>, service: Service) {
    let channel = BaseChannel::with_defaults(wire::serving(connection));
    let mut requests = std::pin::pin!(channel.max_concurrent_requests(MAX_CALLS_A_CONNECTION).requests());
    let mut calls = JoinSet::new();
    while let Some(Ok(request)) = requests.next().await {
        while calls.try_join_next().is_some() {}
        calls.spawn(request.execute(service.clone().serve()));
    }
}
