//! A dispatcher and nodes that serve a `History`.

use std::collections::BTreeMap;
use std::sync::Arc;

use epzilla_catalog::Catalog;
use epzilla_common::rpc::{Answer, Cause, Context, POLL, Router, Serve};
use epzilla_common::{LogIndex, MemberId, Revision};
use epzilla_model::Position;
use epzilla_protocol::catalog::{Latest, Transact, Watch};
use epzilla_protocol::ingest::GetPosition;
use epzilla_protocol::log::{LogPage, ReadLog};
use epzilla_protocol::output::{OutputPage, ReadOutput};
use epzilla_protocol::runs::{AwaitDelayed, Delayed};
use epzilla_protocol::services::{CatalogService, LogService, OutputService, PositionService};
use tokio::sync::watch;
use tokio::time::timeout;

use super::history::History;

const PAGE: usize = 50;

#[derive(Default)]
pub struct World {
    pub history: History,
    pub catalog: Catalog,
    pub oldest_entry: LogIndex,
    pub oldest_output: Position,
    /// The nodes that take calls and never answer.
    pub frozen: Vec<MemberId>,
    /// What each node was last told, by any reader.
    pub durable: BTreeMap<MemberId, Position>,
}

pub type Shared = Arc<watch::Sender<World>>;

async fn hold(world: &Shared, until: impl FnMut(&World) -> bool) {
    _ = timeout(POLL / 4, world.subscribe().wait_for(until)).await;
}

pub fn dispatcher(world: &Shared) -> Router {
    let mut router = Router::default();
    router.add(PositionService::serve(Dispatcher(world.clone())), Serve::serve);
    router.add(CatalogService::serve(Dispatcher(world.clone())), Serve::serve);
    router.add(LogService::serve(Dispatcher(world.clone())), Serve::serve);
    router
}

pub fn node(world: &Shared, id: MemberId) -> Router {
    let mut router = Router::default();
    router.add(Node { world: world.clone(), id }.serve(), Serve::serve);
    router
}

#[derive(Clone)]
struct Dispatcher(Shared);

impl PositionService for Dispatcher {
    async fn get_position(self, _: Context, _: GetPosition) -> Answer<Position> {
        Ok(self.0.borrow().history.end)
    }

    async fn await_delayed(self, _: Context, AwaitDelayed { reached, .. }: AwaitDelayed) -> Answer<Delayed> {
        Ok(Delayed { end: reached, is_final: true, ..Delayed::default() })
    }
}

impl CatalogService for Dispatcher {
    async fn watch(self, _: Context, Watch { after, .. }: Watch) -> Answer<Option<Catalog>> {
        hold(&self.0, |world| Some(world.catalog.revision()) > after).await;
        Ok(Some(self.0.borrow().catalog.clone()))
    }

    async fn latest(self, _: Context, Latest { tables }: Latest) -> Answer<Catalog> {
        Ok(self.0.borrow().catalog.only(&tables))
    }

    async fn transact(self, _: Context, Transact { commit }: Transact) -> Answer<Revision> {
        let mut answer = Err(Cause::Conflict.because("it has changed"));
        self.0.send_modify(|World { catalog, .. }| {
            if catalog.admits(&commit) {
                catalog.write(&commit.writes);
                answer = Ok(catalog.revision());
            }
        });
        answer
    }
}

impl LogService for Dispatcher {
    async fn read_log(self, _: Context, ReadLog { from, .. }: ReadLog) -> Answer<LogPage> {
        hold(&self.0, |world| world.history.next > from).await;
        let world = self.0.borrow();
        if from < world.oldest_entry { Err(Cause::Gone.because("cut")) } else { Ok(world.history.read_log(from, PAGE)) }
    }
}

#[derive(Clone)]
struct Node {
    world: Shared,
    id: MemberId,
}

impl OutputService for Node {
    async fn read_output(self, _: Context, ReadOutput { shard, from, durable, .. }: ReadOutput) -> Answer<OutputPage> {
        let Self { world, id } = self;
        world.send_modify(|world| _ = world.durable.insert(id.clone(), durable));
        hold(&world, |world| world.history.end > from.position).await;
        _ = world.subscribe().wait_for(|world| !world.frozen.contains(&id)).await;
        let world = world.borrow();
        if from.position < world.oldest_output {
            return Err(Cause::Gone.because("dropped"));
        }
        Ok(world.history.read_output(shard, from, PAGE))
    }
}
