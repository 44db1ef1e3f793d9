//! Puts a question to the live state, wherever that is: in shards, or in background runs that keep up.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use epzilla_catalog::{Catalog, Replicas, Run, Shard, Table};
use epzilla_common::ShardId;
use epzilla_common::rpc::{Answer, Cause};
use epzilla_member::Sighting;
use epzilla_model::{Name, Position};
use epzilla_protocol::decide::{Consult, Matter, Opinion, Replicated, Supposal};
use futures::future::{join_all, select_ok, try_join_all};
use futures::{FutureExt, TryFutureExt};
use tokio::time::{Instant, sleep, timeout};

use super::Service;

/// Each further replica is asked this much later, unless one has answered.
const SECOND_OPINION_AFTER: Duration = Duration::from_millis(4);
const ANSWER_WAIT: Duration = Duration::from_secs(1);
/// A run that is further behind is not asked.
const KEEPS_UP: Duration = Duration::from_secs(1);
/// For a definition that is on its way between its shard and a run.
const HANDOVER_WAIT: Duration = Duration::from_millis(500);

impl Service {
    /// The opinions of these shard groups, and the definitions of which there is none.
    pub async fn consult(
        &self,
        groups: &BTreeSet<ShardId>,
        position: Position,
        matter: &Matter,
    ) -> Answer<(Vec<Opinion>, BTreeSet<Name>)> {
        let deadline = Instant::now() + HANDOVER_WAIT;
        loop {
            let (catalog, ask) = (self.catalog(), |replica, row| {
                self.ask_any(row, Consult { replica, position, matter: matter.clone() })
            });
            let shards = Vec::from_iter(catalog.all::<Shard>().filter(|shard| groups.contains(&shard.shard_group)));
            let mut opinions = self.ask_shards(&catalog, &shards, position, matter).await?;
            let absent = || {
                shards
                    .iter()
                    .zip(&opinions)
                    .flat_map(|(shard, opinion)| opinion.absent.iter().map(|name| (shard.slots, name)))
            };
            if absent().next().is_none() {
                return Ok((opinions, BTreeSet::new()));
            }
            let (mut runs, mut silent) = (Vec::<&Run>::new(), BTreeSet::new());
            for (slots, name) in absent() {
                let has_it =
                    |run: &&Run| run.slots.overlaps(slots) && run.present(&catalog).any(|row| row.name == *name);
                let own =
                    Vec::from_iter(Run::live(&catalog).filter(|run| run.members.contains_key(name)).filter(has_it));
                silent.extend(own.is_empty().then(|| name.clone()));
                runs.extend(own);
            }
            if !silent.is_empty() && Instant::now() < deadline {
                let (seen, mut changes) = (catalog.changed(&[Table::Run]), self.applied.catalog());
                _ = timeout(HANDOVER_WAIT / 10, changes.wait_for(|it: &Catalog| it.changed(&[Table::Run]) > seen))
                    .await;
                continue;
            }
            runs.sort_by_key(|run| run.id);
            runs.dedup_by_key(|run| run.id);
            let answers = runs.iter().map(async |run| {
                let keeps_up = self.applied.wait_for_reader(run.delivered(&catalog).mark.position) < KEEPS_UP;
                if keeps_up { ask(Replicated::Run(run.id), run.replicas(&catalog)).await.ok() } else { None }
            });
            let (answers, absent) =
                (join_all(answers).await, BTreeSet::from_iter(absent().map(|(_, name)| name.clone())));
            for (run, answer) in runs.into_iter().zip(answers) {
                match answer {
                    Some(opinion) => opinions.push(opinion),
                    None => silent.extend(run.members.keys().filter(|name| absent.contains(*name)).cloned()),
                }
            }
            // A run that has rejoined meanwhile does not answer, and its shard then does.
            if silent.is_empty()
                || self.catalog().changed(&[Table::Run]) == catalog.changed(&[Table::Run])
                || Instant::now() >= deadline + ANSWER_WAIT
            {
                return Ok((opinions, silent));
            }
        }
    }

    /// All are asked at once. Those to which rows would cross are then asked again with those rows, until no more come.
    async fn ask_shards(
        &self,
        catalog: &Catalog,
        shards: &[&Shard],
        position: Position,
        matter: &Matter,
    ) -> Answer<Vec<Opinion>> {
        let ask = |shard: &Shard, position, matter| {
            self.ask_any(catalog.get(shard.id), Consult { replica: Replicated::Shard(shard.id), position, matter })
        };
        let mut opinions = try_join_all(shards.iter().map(|shard| ask(shard, position, matter.clone()))).await?;
        let Matter::Event(supposal) = matter else { return Ok(opinions) };
        let mut given = vec![Bytes::new(); shards.len()];
        loop {
            let mut again = Vec::new();
            for (nth, shard) in shards.iter().enumerate() {
                let feeders = || shards.iter().zip(&opinions).filter(|(it, _)| it.can_feed(shard)).map(|(_, it)| it);
                let arriving = Bytes::from(Vec::from_iter(feeders().map(|it| &it.leaving[..])).concat());
                if std::mem::replace(&mut given[nth], arriving.clone()) != arriving {
                    let position = feeders().map(|it| it.position).fold(position, Position::max);
                    let asking = ask(shard, position, Matter::Event(Supposal { arriving, ..supposal.clone() }));
                    again.push(asking.map_ok(move |opinion| (nth, opinion)));
                }
            }
            if again.is_empty() {
                return Ok(opinions);
            }
            try_join_all(again).await?.into_iter().for_each(|(nth, opinion)| opinions[nth] = opinion);
        }
    }

    async fn ask_any(&self, row: Option<&Replicas>, request: Consult) -> Answer<Opinion> {
        let live = row
            .into_iter()
            .flat_map(Replicas::running)
            .filter_map(|node| self.member.directory().get(node))
            .filter(|it| it.is_live);
        let ask = |(nth, seen): (u32, Sighting)| {
            let request = &request;
            async move {
                if nth > 0 {
                    sleep(SECOND_OPINION_AFTER * nth).await;
                }
                self.member.caller().call_within(seen.beacon.address, request, ANSWER_WAIT).await
            }
            .boxed()
        };
        let asking = Vec::from_iter((0..).zip(live).map(ask));
        if asking.is_empty() {
            return Err(Cause::Unavailable.because("no node that has the state is up"));
        }
        select_ok(asking).await.map(|(opinion, _)| opinion).map_err(|refusal| Cause::Unavailable.because(refusal))
    }
}
