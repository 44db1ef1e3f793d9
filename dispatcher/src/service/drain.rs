//! Takes the work off members, or refuses to. The caller asks again for as long as it is told `Busy`.

use std::sync::Arc;

use epzilla_catalog::{Catalog, Draining, Replicas};
use epzilla_common::rpc::{Answer, Cause};
use epzilla_common::security::Grant;
use epzilla_common::{MemberId, Role};
use epzilla_member::Sighting;
use epzilla_protocol::beacon::Beacon;
use epzilla_protocol::members::{Drain, Target};
use serde::{Deserialize, Serialize};

use super::placement::NodePool;
use super::relay::ForLeader;
use super::{Service, problems};
use crate::state_machine::Command;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunDrain {
    pub drain: Drain,
    pub grant: Arc<Grant>,
}

impl ForLeader for RunDrain {
    async fn serve(self, service: Arc<Service>) -> Answer<()> {
        let Drain { target, undo } = self.drain;
        let (catalog, sightings) = (service.catalog(), service.member.directory().all());
        let members = find(&target, &catalog, &sightings).map_err(|message| Cause::Invalid.because(message))?;
        let mut transaction = catalog.begin();
        // Of two drains at once, one must see the other.
        _ = transaction.all::<Draining>();
        for member in &members {
            let row = Draining { member: member.id.clone(), run: Some(member.vitals.run) };
            if undo {
                transaction.delete::<Draining>(&member.id);
            } else if catalog.get(&member.id) != Some(&row) {
                transaction.put(row);
            }
        }
        let (commit, is_serving) = (transaction.finish(), |other: &Beacon| other.vitals.is_serving);
        if !commit.writes.is_empty() {
            let obstacle = obstacle(&service, &members, &catalog, &sightings, is_serving).filter(|_| !undo);
            obstacle.map_or(Ok(()), |why| Err(Cause::Invalid.because(format!("cannot drain {target}: {why}"))))?;
            let act = service.act(&self.grant, if undo { "drain --undo" } else { "drain" }, target.to_string());
            service
                .append_on_record(Command::Transact(Arc::new(commit)), Some(act))
                .await
                .map_err(|refusal| Cause::Busy.because(refusal))?;
        }
        let work = members.iter().filter(|_| !undo).find_map(|member| work_left(member, &catalog));
        let Some(work) = work else { return Ok(()) };
        // While the lead passes on, the others run but do not serve. That is no reason to give up.
        let can_serve = |other: &Beacon| is_serving(other) || other.role == Role::Dispatcher;
        Err(match obstacle(&service, &members, &catalog, &sightings, can_serve) {
            Some(why) => {
                Cause::Invalid.because(format!("the drain of {target} is stuck: {why}; or end it with --undo"))
            }
            None => Cause::Busy.because(work),
        })
    }
}

fn find<'a>(target: &Target, catalog: &Catalog, sightings: &'a [Sighting]) -> Result<Vec<&'a Beacon>, String> {
    let pool = NodePool::new(catalog, sightings);
    let is_meant = |id: &MemberId| match target {
        Target::Member(member) => member == id,
        Target::Cluster(cluster) => pool.cluster_of(id) == Some(cluster),
    };
    let live = sightings.iter().filter(|seen| seen.is_live).map(|seen| &seen.beacon);
    let found: Vec<_> = live.filter(|beacon| is_meant(&beacon.id)).collect();
    if found.is_empty() {
        Err(format!("{target} is not running; `epzilla status` lists the members"))
    } else {
        Ok(found)
    }
}

/// Why the system cannot do without these, which have one role.
fn obstacle(
    service: &Service,
    members: &[&Beacon],
    catalog: &Catalog,
    sightings: &[Sighting],
    serves: impl Fn(&Beacon) -> bool,
) -> Option<String> {
    let stays = |it: &&Beacon| {
        members.iter().all(|member| member.id != it.id)
            && !catalog.get(&it.id).is_some_and(|row: &Draining| row.concerns(it.vitals.run))
    };
    let live = sightings.iter().filter(|seen| seen.is_live && seen.beacon.role == members[0].role);
    let serving: Vec<_> = live.map(|seen| &seen.beacon).filter(stays).filter(|it| serves(it)).collect();
    match members[0].role {
        Role::NameServer => None,
        Role::Accumulator => serving.is_empty().then(|| "no other accumulator is in sync".into()),
        Role::Dispatcher => {
            let remain = service.consensus.is_majority(|voter| serving.iter().any(|it| it.id == voter.id));
            (!remain).then(|| "the other dispatchers that run would be no majority".into())
        }
        Role::Node => shortage(members, catalog, NodePool::new(catalog, sightings), service.member.settings().replicas),
    }
}

fn shortage(nodes: &[&Beacon], catalog: &Catalog, pool: NodePool, replicas: usize) -> Option<String> {
    let goes = |id: &MemberId| nodes.iter().any(|node| node.id == *id);
    let Replicas { shard, cluster, .. } = catalog.all().find(|row: &&Replicas| row.running().any(goes))?;
    let left = pool.live(Some(cluster)).filter(|id| !goes(id)).count();
    let has_other_home =
        left == 0 && pool.clusters().iter().any(|it| it != cluster && pool.live(Some(it)).count() >= replicas);
    (left + pool.live(None).count() < replicas && !has_other_home).then(|| {
        format!(
            "shard {shard} needs {replicas} replicas, and cluster `{cluster}` would be left with {left}, with too few \
             spares; start a node in that cluster or a spare, as with `epzilla join`"
        )
    })
}

fn work_left(member: &Beacon, catalog: &Catalog) -> Option<String> {
    let shards: Vec<_> = catalog.all::<Replicas>().filter(|row| row.running().any(|node| *node == member.id)).collect();
    match shards.first() {
        Some(row) => {
            let (id, count, owners) = (&member.id, shards.len(), problems::list(&row.nodes));
            Some(format!("{id} still runs {count} of the shards; {} is catching up on {owners}", row.shard))
        }
        None => (member.role == Role::Dispatcher && member.vitals.leads).then(|| format!("{} still leads", member.id)),
    }
}
