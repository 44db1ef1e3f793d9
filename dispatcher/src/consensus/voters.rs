//! The leader keeps the membership: a founder that is no voter yet becomes a learner, and a voter once it has
//! caught up.
//!
//! No voter is ever removed here. One that returns with another folder may have forgotten a vote or an entry that
//! counted, so putting the new folder in its place is for an operator to decide. Once `Consensus::retire` has taken
//! the old one out, it joins like any other.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use epzilla_common::Role;
use epzilla_member::Fatal;
use openraft::ChangeMembers;

use super::Core;
use super::types::{Membership, Voter};

const REVIEW_GAP: Duration = Duration::from_millis(250);

type Change = ChangeMembers<Voter, ()>;

/// During a change of voters it takes a majority of the old ones and of the new ones.
pub fn is_majority(membership: &Membership, counts: impl Fn(&Voter) -> bool) -> bool {
    let halves = membership.get_joint_config();
    !halves.is_empty() && halves.iter().all(|voters| voters.iter().filter(|it| counts(it)).count() * 2 > voters.len())
}

pub async fn keep(core: Arc<Core>) -> Result<(), Fatal> {
    let (mut leadership, mut committed_before) = (core.leadership.subscribe(), None);
    while leadership.wait_for(|leadership| leadership.leads).await.is_ok() {
        let founders = live_founders(&core);
        let change = core.look(|metrics| {
            // Under load nobody is ever level with the leader, so it is enough to be where it was a moment ago.
            let goal = std::mem::replace(&mut committed_before, metrics.last_applied);
            let matched = |voter: &Voter| *metrics.replication.as_ref()?.get(voter)?;
            let has_caught_up = |voter: &Voter| goal.is_some() && matched(voter) >= goal;
            next_change(metrics.membership_config.membership(), &founders, has_caught_up)
        });
        if let Some(change) = change {
            carry_out(&core, change).await;
        }
        tokio::time::sleep(REVIEW_GAP).await;
    }
    Ok(())
}

fn live_founders(core: &Core) -> Vec<Voter> {
    let (member, live) = (&core.member, core.member.directory().live(Role::Dispatcher));
    let founders = live.iter().filter(|it| member.settings().founders.contains(&it.id.0));
    founders.filter(|it| it.system == member.system()).map(Voter::from).collect()
}

fn next_change(membership: &Membership, founders: &[Voter], has_caught_up: impl Fn(&Voter) -> bool) -> Option<Change> {
    if membership.get_joint_config().len() > 1 {
        // An earlier leader got halfway. Any change finishes that.
        return Some(Change::AddVoterIds(BTreeSet::new()));
    }
    let has_lost_folder = |learner: &Voter| founders.iter().any(|it| it.id == learner.id && it != learner);
    let lost: BTreeSet<_> = membership.non_write_voter_ids().filter(has_lost_folder).collect();
    if !lost.is_empty() {
        return Some(Change::RemoveNodes(lost));
    }
    let new = founders.iter().filter(|founder| membership.nodes().all(|(known, ())| known.id != founder.id));
    let new: BTreeMap<_, _> = new.map(|founder| (founder.clone(), ())).collect();
    if !new.is_empty() {
        return Some(Change::AddNodes(new));
    }
    let ready: BTreeSet<_> =
        membership.non_write_voter_ids().filter(|it| founders.contains(it) && has_caught_up(it)).collect();
    (!ready.is_empty()).then_some(Change::AddVoterIds(ready))
}

/// What fails is tried again at the next review, by whoever leads then.
async fn carry_out(core: &Core, change: Change) {
    let promoted = if let Change::AddVoterIds(voters) = &change { voters.clone() } else { BTreeSet::new() };
    match core.while_leading(core.raft.change_membership(change, false)).await {
        Ok(Ok(_)) => promoted.iter().for_each(|voter| tracing::info!("{voter} has caught up, and votes from now on")),
        Ok(Err(error)) => tracing::debug!(%error, "cannot change the voters now"),
        Err(_) => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn voter(id: &str, folder: u64) -> Voter {
        Voter { id: id.into(), folder }
    }

    #[test]
    fn another_folder_replaces_a_learner_but_never_a_voter() {
        let membership = Membership::new_with_defaults(vec![[voter("a", 1), voter("b", 1)].into()], [voter("c", 1)]);
        assert_eq!(next_change(&membership, &[voter("a", 1), voter("b", 2)], |_| true), None);
        let removal = Change::RemoveNodes([voter("c", 1)].into());
        assert_eq!(next_change(&membership, &[voter("c", 2)], |_| true), Some(removal));
    }

    #[test]
    fn a_learner_votes_only_once_it_has_caught_up() {
        let membership = Membership::new_with_defaults(vec![[voter("a", 1)].into()], [voter("b", 1)]);
        assert_eq!(next_change(&membership, &[voter("b", 1)], |_| false), None);
        let promotion = Change::AddVoterIds([voter("b", 1)].into());
        assert_eq!(next_change(&membership, &[voter("b", 1)], |_| true), Some(promotion));
    }

    #[test]
    fn during_a_change_both_sets_of_voters_need_a_majority() {
        let [a, b, c] = ["a", "b", "c"].map(|id| voter(id, 1));
        let joint = Membership::new_with_defaults(vec![[a.clone()].into(), [a.clone(), b, c.clone()].into()], []);
        assert!(!is_majority(&joint, |it| *it != a));
        assert!(!is_majority(&joint, |it| *it == a));
        assert!(is_majority(&joint, |it| *it != c));
    }
}
