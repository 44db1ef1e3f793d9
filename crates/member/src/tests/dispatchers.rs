//! Calls, transactions and leaders, against dispatchers that only share a catalog.

use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};

use super::*;
use crate::{Dispatchers, lead};
use epzilla_catalog::{Catalog, Group};
use epzilla_common::rpc::{Answer, Cause, Context, PATIENCE, Serve};
use epzilla_common::{Epoch, Revision, SystemId, service};
use epzilla_protocol::catalog::{Latest, Transact, Watch};
use epzilla_protocol::services::CatalogService;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Ask {}

/// Stands for any service of a dispatcher.
#[tarpc::service]
trait Questions {
    async fn ask(request: Ask) -> Answer<u8>;
}

service!("questions" needs Member: QuestionsRequest => QuestionsResponse { Ask => u8 });

#[derive(Clone)]
struct Answering(Answer<u8>);

impl Questions for Answering {
    async fn ask(self, _: Context, _: Ask) -> Answer<u8> {
        self.0
    }
}

/// Tells when it is asked.
#[derive(Clone)]
struct Hanging(Arc<Notify>);

impl Questions for Hanging {
    async fn ask(self, _: Context, _: Ask) -> Answer<u8> {
        self.0.notify_one();
        // Answers before the caller would give up by itself, so only abandoning gets the other answer.
        tokio::time::sleep(PATIENCE * 9 / 10).await;
        Ok(1)
    }
}

#[derive(Clone, Default)]
struct SharedCatalog(watch::Sender<Catalog>);

impl CatalogService for SharedCatalog {
    async fn watch(self, _: Context, Watch { tables, after }: Watch) -> Answer<Option<Catalog>> {
        let mut catalog = self.0.subscribe();
        Ok(Some(catalog.wait_for(|it| Some(it.changed(&tables)) > after).await.unwrap().clone()))
    }

    async fn latest(self, _: Context, Latest { tables }: Latest) -> Answer<Catalog> {
        Ok(self.0.borrow().only(&tables))
    }

    async fn transact(self, _: Context, Transact { commit }: Transact) -> Answer<Revision> {
        let is_admitted = self.0.send_if_modified(|it| it.admits(&commit).then(|| it.write(&commit.writes)).is_some());
        if is_admitted { Ok(self.0.borrow().revision()) } else { Err(Cause::Conflict.because("changed")) }
    }
}

async fn dispatcher(settings: &Settings, id: &str, router: Router) -> Running {
    let member = open(settings, id, Role::Dispatcher).await;
    member.found(SystemId(1)).await.unwrap();
    member.set_vitals(|vitals| vitals.is_serving = true);
    Running::new(member, router)
}

fn answering(answer: Answer<u8>) -> Router {
    let mut router = Router::default();
    router.add(Answering(answer).serve(), Serve::serve);
    router
}

fn keeping_a_catalog() -> Router {
    let mut router = Router::default();
    router.add(SharedCatalog::default().serve(), Serve::serve);
    router
}

#[tokio::test]
async fn gone_counts_only_when_all_that_serve_say_it() {
    let settings = settings(&["d1", "d2", "d3"]);
    let leader = dispatcher(&settings, "d1", answering(Err(Cause::Gone.because("cut")))).await;
    leader.member.set_vitals(|vitals| vitals.leads = true);
    let follower = dispatcher(&settings, "d2", answering(Ok(2))).await;
    let node = start(&settings, "n", Role::Node).await;
    node.sees(|directory| directory.live(Role::Dispatcher).len() == 2).await;
    let dispatchers = Dispatchers::start(&node.member);
    assert_eq!(soon(dispatchers.call(&Ask {})).await, Ok(2));
    follower.stop().await;
    assert_eq!(soon(dispatchers.call(&Ask {})).await.unwrap_err().cause, Cause::Gone);
}

#[tokio::test]
async fn a_call_that_hangs_is_abandoned_for_a_new_leader() {
    let settings = settings(&["d1", "d2", "d3"]);
    let (mut hanging, asked) = (Router::default(), Arc::new(Notify::new()));
    hanging.add(Hanging(asked.clone()).serve(), Serve::serve);
    let old = dispatcher(&settings, "d1", hanging).await;
    old.member.set_vitals(|vitals| vitals.leads = true);
    let node = start(&settings, "n", Role::Node).await;
    let dispatchers = Dispatchers::start(&node.member);
    let call = tokio::spawn(async move { dispatchers.call(&Ask {}).await });
    soon(asked.notified()).await;
    let new = dispatcher(&settings, "d2", answering(Ok(2))).await;
    new.member.set_vitals(|vitals| vitals.leads = true);
    assert_eq!(soon(call).await.unwrap(), Ok(2));
}

async fn contender(settings: &Settings, id: &str) -> (Running, watch::Receiver<Option<Epoch>>) {
    let (member, mut router) = (open(settings, id, Role::Accumulator).await, Router::default());
    let epoch = lead(&member, &mut router, &Dispatchers::start(&member), |_, _| Some(Group::Accumulators));
    (Running::new(member, router), epoch)
}

async fn leads_in(epoch: &mut watch::Receiver<Option<Epoch>>) -> u64 {
    soon(epoch.wait_for(Option::is_some)).await.unwrap().unwrap().0
}

#[tokio::test]
async fn a_leader_stays_until_it_stops_and_each_new_one_has_a_new_epoch() {
    let settings = settings(&["d"]);
    let _dispatcher = dispatcher(&settings, "d", keeping_a_catalog()).await;
    let (first, mut epoch) = contender(&settings, "a1").await;
    assert_eq!(leads_in(&mut epoch).await, 1);
    first.stop().await;

    let (restarted, mut epoch) = contender(&settings, "a1").await;
    assert_eq!(leads_in(&mut epoch).await, 2);

    let (greater, mut later_epoch) = contender(&settings, "a2").await;
    soon(greater.member.joined()).await;
    greater.sees(|directory| directory.get(&"a1".into()).is_some_and(|it| it.beacon.vitals.leads)).await;
    assert_eq!((*epoch.borrow(), *later_epoch.borrow()), (Some(Epoch(2)), None));
    restarted.stop().await;
    assert_eq!(leads_in(&mut later_epoch).await, 3);
}
