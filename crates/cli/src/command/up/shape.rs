//! Which members a system has: from the flags, and from what it had last time.
//!
//! A count that no flag names stays as it was, and a node keeps its id and its cluster when others come or go.

use clap::builder::{RangedU64ValueParser, TypedValueParser};
use epzilla_common::Role;
use epzilla_model::codec::Envelope;
use serde::{Deserialize, Serialize};

use crate::console::counted;
use crate::error::{Error, Result};

pub const SHAPE: Envelope = Envelope { what: "the shape of a system", magic: *b"EPZW", version: 1 };

#[derive(clap::Args, Default)]
pub struct Wishes {
    /// Survive the loss of any process: 2 name servers, 3 dispatchers, 2 clusters of 2 nodes, 2 accumulators
    #[arg(long)]
    ha: bool,
    /// How many name servers
    #[arg(long, value_name = "N", value_parser = count(1, 16))]
    nameservers: Option<usize>,
    /// How many dispatchers: 1, 3 or 5
    #[arg(long, value_name = "N", value_parser = count(1, 5).try_map(odd))]
    dispatchers: Option<usize>,
    /// How many clusters of nodes
    #[arg(long, value_name = "N", value_parser = count(1, 26))]
    clusters: Option<usize>,
    /// How many nodes in each cluster
    #[arg(long, value_name = "N", value_parser = count(1, 64))]
    nodes: Option<usize>,
    /// How many further nodes, which wait to take a lost one's place
    #[arg(long, value_name = "N", value_parser = count(0, 64))]
    spares: Option<usize>,
    /// How many accumulators
    #[arg(long, value_name = "N", value_parser = count(1, 16))]
    accumulators: Option<usize>,
    /// How many nodes compute each shard
    #[arg(long, value_name = "N", value_parser = count(1, 16))]
    replicas: Option<usize>,
}

impl Wishes {
    pub fn ha() -> Self {
        Self { ha: true, ..Self::default() }
    }
}

fn count(least: u64, most: u64) -> RangedU64ValueParser<usize> {
    (least..=most).into()
}

fn odd(count: usize) -> std::result::Result<usize, &'static str> {
    if count % 2 == 1 { Ok(count) } else { Err("a majority of them decides, so take 1, 3 or 5") }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    /// In the order of their start.
    pub members: Vec<Planned>,
    pub replicas: usize,
    /// Whether `--ha` has ever been given.
    is_ha: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Planned {
    pub id: String,
    pub role: Role,
    pub cluster: Option<String>,
    /// Of a member that is listed in `peers`.
    pub port: Option<u16>,
    /// Of a dispatcher.
    pub http: Option<u16>,
}

/// What the settings file says, where it says anything.
#[derive(Default)]
pub struct Written {
    pub replicas: Option<usize>,
    pub founders: usize,
}

impl Shape {
    /// `self` is the last shape, or the default for a first start.
    pub fn reshaped(&self, wishes: &Wishes, written: &Written) -> Result<Self> {
        let count =
            |flag: Option<usize>, had: usize, ha: usize| flag.unwrap_or(had.max(if wishes.ha { ha } else { 1 }));
        let had = self.of(Role::Dispatcher).count();
        let dispatchers = count(wishes.dispatchers, had.max(written.founders), 3);
        if dispatchers < had {
            let message = format!("this system has {had} dispatchers, and cannot go down to {dispatchers}");
            return Err(Error::with_help(message, "`epzilla replay --restore` founds a smaller one from its data"));
        }
        let spares = wishes.spares.unwrap_or(self.nodes_in(None).count());
        let replicas = self.replicas_for(wishes, written);
        let nodes = count(wishes.nodes, self.nodes_in(Some("a")).count().max(replicas.saturating_sub(spares)), 2);
        if nodes + spares < replicas {
            let message =
                format!("{replicas} replicas need {replicas} nodes in each cluster, and it would have {nodes}");
            return Err(Error::with_help(message, "raise --nodes, or lower --replicas"));
        }

        let mut next = Self { members: Vec::new(), replicas, is_ha: self.is_ha || wishes.ha };
        next.enlist(self, Role::NameServer, None, count(wishes.nameservers, self.of(Role::NameServer).count(), 2));
        next.enlist(self, Role::Dispatcher, None, dispatchers);
        for cluster in ('a'..='z').take(count(wishes.clusters, self.clusters(), 2)) {
            next.enlist(self, Role::Node, Some(&cluster.to_string()), nodes);
        }
        next.enlist(self, Role::Node, None, spares);
        next.enlist(self, Role::Accumulator, None, count(wishes.accumulators, self.of(Role::Accumulator).count(), 2));
        Ok(next)
    }

    /// `--ha` raises the replicas once, and only if the user has not chosen their number in the file.
    fn replicas_for(&self, wishes: &Wishes, written: &Written) -> usize {
        let is_chosen = written.replicas.is_some_and(|replicas| replicas != self.replicas);
        let least = if wishes.ha && !self.is_ha && !is_chosen { wishes.nodes.unwrap_or(2).min(2) } else { 1 };
        wishes.replicas.unwrap_or(written.replicas.unwrap_or(self.replicas).max(least))
    }

    /// Adds `count` members: those that `last` had in that place, and then new ones with the first free ids.
    fn enlist(&mut self, last: &Self, role: Role, cluster: Option<&str>, count: usize) {
        let is_free = |id: &String| self.members.iter().chain(&last.members).all(|member| member.id != *id);
        let ids = (1..).map(|number| format!("{role}-{number}")).filter(is_free);
        let new = ids.map(|id| Planned { id, role, cluster: cluster.map(Into::into), port: None, http: None });
        let kept = last.of(role).filter(|member| member.cluster.as_deref() == cluster).cloned();
        let enlisted: Vec<_> = kept.chain(new).take(count).collect();
        self.members.extend(enlisted);
    }

    pub fn of(&self, role: Role) -> impl Iterator<Item = &Planned> {
        self.members.iter().filter(move |member| member.role == role)
    }

    fn nodes_in(&self, cluster: Option<&str>) -> impl Iterator<Item = &Planned> {
        self.of(Role::Node).filter(move |node| node.cluster.as_deref() == cluster)
    }

    fn clusters(&self) -> usize {
        self.members.iter().filter_map(|it| it.cluster.as_ref()).collect::<std::collections::BTreeSet<_>>().len()
    }

    pub fn summary(&self) -> String {
        let roles = [Role::NameServer, Role::Dispatcher, Role::Node, Role::Accumulator];
        roles.map(|role| counted(self.of(role).count() as u64, role.name())).join(", ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first(wishes: &Wishes) -> Shape {
        Shape::default().reshaped(wishes, &Written::default()).unwrap()
    }

    /// With the file as the last start left it.
    fn again(last: &Shape, wishes: &Wishes) -> Result<Shape> {
        last.reshaped(wishes, &Written { replicas: Some(last.replicas), founders: last.of(Role::Dispatcher).count() })
    }

    fn nodes(shape: &Shape) -> String {
        let shown = |node: &Planned| node.id.replace("node-", node.cluster.as_deref().unwrap_or("spare"));
        shape.of(Role::Node).map(shown).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_system_resumes_without_its_flags() {
        let shape = first(&Wishes { spares: Some(1), ..Wishes::ha() });
        assert_eq!(shape.summary(), "2 nameservers, 3 dispatchers, 5 nodes, 2 accumulators");
        assert_eq!((nodes(&shape).as_str(), shape.replicas), ("a1 a2 b3 b4 spare5", 2));
        assert_eq!(again(&shape, &Wishes::default()).unwrap(), shape);
    }

    #[test]
    fn it_grows_without_moving_a_node_and_keeps_its_dispatchers() {
        let grown = again(&first(&Wishes::default()), &Wishes::ha()).unwrap();
        assert_eq!(grown, first(&Wishes::ha()));
        let wider = again(&grown, &Wishes { nodes: Some(3), ..Wishes::default() }).unwrap();
        assert_eq!(nodes(&wider), "a1 a2 a5 b3 b4 b6");
        let refusal = again(&grown, &Wishes { dispatchers: Some(1), ..Wishes::default() }).unwrap_err();
        assert!(refusal.to_string().contains("cannot go down to 1"), "{refusal}");
    }

    #[test]
    fn replicas_follow_the_flag_then_the_file_and_must_fit() {
        let one = Written { replicas: Some(1), founders: 0 };
        assert_eq!(Shape::default().reshaped(&Wishes::ha(), &one).unwrap().replicas, 1);
        assert_eq!(first(&Wishes::ha()).reshaped(&Wishes::ha(), &one).unwrap().replicas, 1);
        assert_eq!(first(&Wishes { nodes: Some(1), ..Wishes::ha() }).replicas, 1);
        assert_eq!(nodes(&first(&Wishes { replicas: Some(3), ..Wishes::default() })), "a1 a2 a3");
        assert!(again(&first(&Wishes::ha()), &Wishes { nodes: Some(1), ..Wishes::default() }).is_err());
    }

    #[test]
    fn a_stored_shape_still_opens() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/src/command/up/fixtures/shape");
        let mut shape = first(&Wishes::ha());
        shape.members[0].port = Some(20_000);
        if std::env::var_os("EPZILLA_WRITE_FIXTURES").is_some() {
            std::fs::write(path, SHAPE.seal(&shape)).unwrap();
        }
        assert_eq!(SHAPE.open(&std::fs::read(path).unwrap()), Ok(shape));
    }
}
