//! A dispatcher and nodes that serve a `History`.

use std::collections::BTreeMap;
use std::sync::Arc;

use epzilla_catalog::Catalog;
use epzilla_common::rpc::{Cause, POLL, Router};
use epzilla_common::{LogIndex, MemberId};
use epzilla_model::Position;
use epzilla_protocol::catalog::{Transact, Watch};
use epzilla_protocol::ingest::GetPosition;
use epzilla_protocol::log::ReadLog;
use epzilla_protocol::output::ReadOutput;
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
    router.on(world, |world, GetPosition| async move { Ok(world.borrow().history.end) });
    router.on(world, |world, Watch { after, .. }| async move {
        hold(&world, |world| Some(world.catalog.revision()) > after).await;
        Ok(Some(world.borrow().catalog.clone()))
    });
    router.on(world, |world, Transact(commit)| async move {
        let mut answer = Err(Cause::Conflict.because("it has changed"));
        world.send_modify(|World { catalog, .. }| {
            if catalog.admits(&commit) {
                catalog.write(&commit.writes);
                answer = Ok(catalog.revision());
            }
        });
        answer
    });
    router.on(world, |world, ReadLog { from, .. }| async move {
        hold(&world, |world| world.history.next > from).await;
        let world = world.borrow();
        if from < world.oldest_entry { Err(Cause::Gone.because("cut")) } else { Ok(world.history.read_log(from, PAGE)) }
    });
    router
}

pub fn node(world: &Shared, id: MemberId) -> Router {
    let mut router = Router::default();
    router.on(&(world.clone(), id), |(world, id), ReadOutput { shard, from, durable, .. }| async move {
        world.send_modify(|world| _ = world.durable.insert(id.clone(), durable));
        hold(&world, |world| world.history.end > from.position).await;
        _ = world.subscribe().wait_for(|world| !world.frozen.contains(&id)).await;
        let world = world.borrow();
        if from.position < world.oldest_output {
            return Err(Cause::Gone.because("dropped"));
        }
        Ok(world.history.read_output(shard, from, PAGE))
    });
    router
}
