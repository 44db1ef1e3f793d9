//! The HTTP API, the metrics and the console, which every dispatcher serves.
//!
//! Internal to epzilla: this crate has no stable API. The routes and their JSON are public.

mod alerts;
mod audit;
mod body;
mod console;
mod decide;
mod definitions;
mod elastic;
mod events;
mod gather;
mod guard;
mod infer;
mod inquiry;
mod metrics;
mod otlp;
mod parcel;
mod problem;
mod query;
mod rates;
mod records;
mod routes;
mod server;
mod sinks;
mod status;
pub mod view;

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use epzilla_client::{Client, Options, internal};
use epzilla_common::rpc::{self, Answer, Cause, Request};
use epzilla_common::security::Grant;
use epzilla_common::{Connections, Role};
use epzilla_definitions::{Connectors, Schemas};
use epzilla_member::{Fatal, Member};
use problem::Problem;
use tokio::sync::{OnceCell, Semaphore};
use tokio::time::{Instant, sleep};

/// Long enough for an election.
const PATIENCE: Duration = Duration::from_secs(4);
const RETRY_AFTER: Duration = Duration::from_millis(50);
/// Of the largest size, which bounds their memory.
const BODIES_AT_ONCE: usize = 16;
/// The connections that are kept besides those of followers.
const OTHER_CONNECTIONS: usize = 4_096;

struct Gateway {
    member: Member,
    /// For subscriptions, which the accumulators serve.
    client: OnceCell<Client>,
    /// One permit for each byte of the bodies that are being worked on.
    room: Semaphore,
    producers: parcel::Producers,
    lanes: gather::Lanes,
    decisions: decide::Decisions,
    followers: alerts::Followers,
    schemas: Schemas,
    connectors: &'static dyn Connectors,
    samples: rates::Samples,
    withdrawals: alerts::one::Withdrawals,
    /// The names, besides addresses and `localhost`, under which it answers without credentials.
    hosts: Vec<String>,
}

type Shared = Arc<Gateway>;

pub fn start(member: &Member, listener: TcpListener, connectors: &'static dyn Connectors) {
    let (client, producers, hosts) = (OnceCell::new(), Default::default(), member.settings().security.hosts.clone());
    let wanted = member.settings().followers;
    let connections = Connections::new(wanted + OTHER_CONNECTIONS);
    let followers = wanted.min(connections.most() - OTHER_CONNECTIONS.min(connections.most() / 4));
    if followers < wanted {
        tracing::info!("the limit on open files allows only {followers} followers over HTTP");
    }
    let gateway = Arc::new(Gateway {
        member: member.clone(),
        client,
        room: Semaphore::new(BODIES_AT_ONCE * body::MOST_BYTES),
        producers,
        lanes: Default::default(),
        decisions: Default::default(),
        followers: alerts::Followers::new(followers),
        schemas: Schemas::default(),
        connectors,
        samples: Default::default(),
        withdrawals: Default::default(),
        hosts,
    });
    let address = listener.local_addr().ok().map(|address| match address.ip().is_unspecified() {
        true => (member.beacon().address.ip(), address.port()).into(),
        false => address,
    });
    member.set_vitals(|vitals| vitals.http = address.map(|address| (address, member.host().keys.is_some())));
    member.spawn(rates::keep(gateway.clone()));
    member.spawn(async move {
        let keys = gateway.member.host().keys.clone();
        let served = server::serve(listener, connections, keys, routes::all(gateway)).await;
        served.map_err(|cause| Fatal(format!("cannot serve HTTP: {cause}")))
    });
}

impl Gateway {
    async fn client(&self) -> Result<&Client, Problem> {
        let (host, settings) = (self.member.host().clone(), (**self.member.settings()).clone());
        Ok(self
            .client
            .get_or_try_init(|| internal::connect(host, settings, Options::default().patience(PATIENCE)))
            .await?)
    }

    /// Asks its own dispatcher, in process and with the rights of the HTTP caller. Unlike a client, it does not wait
    /// while the dispatcher pushes back.
    async fn ask<R: Request>(&self, grant: &Arc<Grant>, request: &R) -> Answer<R::Reply> {
        self.ask_within(grant, request, rpc::PATIENCE).await
    }

    /// For what a route gives only in part to its caller.
    async fn ask_as_member<R: Request>(&self, request: &R) -> Answer<R::Reply> {
        self.ask(&Arc::new(Grant::unlimited()), request).await
    }

    /// With a member's rights, so the request must be confined to the caller's already. The first that can answer does.
    async fn ask_accumulators<R: Request>(&self, request: &R) -> Answer<R::Reply> {
        let mut answer = Err(Cause::Unavailable.because("no accumulator is up and in sync"));
        for beacon in self.member.directory().live(Role::Accumulator).iter().filter(|it| it.vitals.is_serving) {
            answer = self.member.caller().call(beacon.address, request).await;
            if !answer.as_ref().is_err_and(|refusal| matches!(refusal.cause, Cause::Unavailable | Cause::Unreachable)) {
                break;
            }
        }
        answer
    }

    /// As `ask_within`, but it waits while the dispatcher pushes back.
    async fn ask_in_turn<R: Request>(&self, grant: &Arc<Grant>, request: &R, limit: Duration) -> Answer<R::Reply> {
        loop {
            match self.ask_within(grant, request, limit).await {
                Err(refusal) if refusal.cause == Cause::Busy => sleep(RETRY_AFTER).await,
                answer => return answer,
            }
        }
    }

    /// `limit` is for each attempt.
    async fn ask_within<R: Request>(&self, grant: &Arc<Grant>, request: &R, limit: Duration) -> Answer<R::Reply> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            match self.member.caller().call_own(grant.clone(), request, limit).await {
                Err(refusal)
                    if matches!(refusal.cause, Cause::Unavailable | Cause::Unreachable)
                        && Instant::now() < deadline => {}
                answer => return answer,
            }
            sleep(RETRY_AFTER).await;
        }
    }
}
