//! The faults, each with what heals it.

use std::rc::Rc;
use std::time::Duration;

use epzilla_common::Role;
use epzilla_model::{HOUR, MINUTE, SECOND};
use turmoil::Sim;

use crate::site::{CLIENTS, Member, Site};

#[derive(Clone, Debug)]
pub enum Fault {
    /// The process dies, and what it has written stays.
    Kill(usize),
    /// Unsynced writes are kept, torn or lost, and its connections fall silent.
    PowerLoss(usize),
    /// The disk stops after so many steps, in the middle of whatever it does, and then the power goes.
    Brownout(usize, u64),
    FailingSyncs(usize),
    FullDisk(usize),
    /// All that the first hosts send to the second is lost, and if it says so, the other way too.
    Partition(Vec<String>, Vec<String>, bool),
    /// A member's traffic arrives late, as if it had been frozen.
    Delay(usize),
    ClockJump(usize, i64),
}

impl Fault {
    /// Several at once are an outage of a whole role, or of everything.
    pub fn some(site: &Site) -> Vec<Self> {
        let role = site.pick(&[Role::Dispatcher, Role::Dispatcher, Role::Node, Role::Accumulator]);
        let victim = if site.below(10) == 0 { site.below(site.members.len() as u64) as usize } else { any(site, role) };
        let all_that = |is_hit: &dyn Fn(&Member) -> bool| {
            site.members.iter().enumerate().filter(|(_, it)| is_hit(it)).map(|(at, _)| Self::PowerLoss(at)).collect()
        };
        let (one, others) = sides(site, |id| id == site.members[victim].id);
        vec![match site.below(16) {
            0 => return all_that(&|member| member.role == role),
            1 => return all_that(&|_| true),
            2 => Self::Kill(victim),
            3 | 4 => Self::PowerLoss(victim),
            5 | 6 => Self::Brownout(victim, site.below(12)),
            7 => Self::FailingSyncs(victim),
            8 => Self::FullDisk(victim),
            9 => Self::Partition(one, others, true),
            10 => Self::Partition(one, others, false),
            11 => Self::Partition(others, one, false),
            12 | 13 => {
                let (some, rest) = sides(site, |_| site.below(2) == 0);
                Self::Partition(some, rest, site.below(2) == 0)
            }
            14 => Self::Delay(victim),
            _ => Self::ClockJump(victim, site.pick(&[-48 * HOUR, -MINUTE, -SECOND, SECOND, MINUTE, 48 * HOUR])),
        }]
    }

    /// One that takes this member out, and only this one.
    pub fn loss_of(site: &Site, member: usize) -> Self {
        let (one, others) = sides(site, |id| id == site.members[member].id);
        match site.below(4) {
            0 => Self::PowerLoss(member),
            1 => Self::Delay(member),
            _ => Self::Partition(one, others, true),
        }
    }

    pub fn begin(&self, site: &Rc<Site>) {
        tracing::info!("begins: {}", self.describe(site));
        self.order(site, Self::strike);
    }

    pub fn heal(&self, site: &Rc<Site>) {
        tracing::info!("heals: {}", self.describe(site));
        self.order(site, Self::undo);
    }

    fn order(&self, site: &Rc<Site>, act: fn(&Self, &Site, &mut Sim)) {
        let (fault, weak) = (self.clone(), Rc::downgrade(site));
        site.order(move |sim| act(&fault, &weak.upgrade().unwrap(), sim));
    }

    fn describe(&self, site: &Site) -> String {
        format!("{self:?} {}", self.victim().map_or("", |victim| &site.members[victim].id))
    }

    pub fn victim(&self) -> Option<usize> {
        match *self {
            Self::Kill(it) | Self::PowerLoss(it) | Self::FailingSyncs(it) | Self::FullDisk(it) | Self::Delay(it) => {
                Some(it)
            }
            Self::Brownout(it, _) | Self::ClockJump(it, _) => Some(it),
            Self::Partition(..) => None,
        }
    }

    fn strike(&self, site: &Site, sim: &mut Sim) {
        let member = &site.members[self.victim().unwrap_or_default()];
        let disk = member.disk.borrow();
        match self {
            Self::Kill(_) => {
                stop(sim, member, None);
                member.stays_dead.set(true);
                sim.bounce(&*member.id);
            }
            Self::PowerLoss(_) => stop(sim, member, Some(site.below(u64::MAX))),
            Self::Brownout(_, steps) => disk.halt_after(*steps),
            Self::FailingSyncs(_) => disk.fail_syncs(true),
            Self::FullDisk(_) => disk.set_capacity(Some(disk.used_bytes() + site.below(500))),
            Self::Partition(from, to, is_mutual) => {
                links(from, to, *is_mutual, |from, to| sim.partition_oneway(from, to))
            }
            Self::Delay(_) => others(site, member).for_each(|other| sim.hold(&*member.id, other)),
            Self::ClockJump(_, skew) => member.machine.set_skew(*skew),
        }
        member.may_stop.update(|may| may || matches!(self, Self::Brownout(..) | Self::FailingSyncs(_)));
    }

    fn undo(&self, site: &Site, sim: &mut Sim) {
        let member = &site.members[self.victim().unwrap_or_default()];
        member.disk.borrow().fail_syncs(false);
        match self {
            Self::Kill(_) | Self::PowerLoss(_) | Self::FailingSyncs(_) => restart(sim, member, None),
            Self::Brownout(..) => restart(sim, member, Some(site.below(u64::MAX))),
            Self::FullDisk(_) => member.disk.borrow().set_capacity(None),
            Self::Partition(from, to, is_mutual) => links(from, to, *is_mutual, |from, to| sim.repair_oneway(from, to)),
            Self::Delay(_) => others(site, member).for_each(|other| sim.release(&*member.id, other)),
            Self::ClockJump(..) => member.machine.set_skew(0),
        }
    }

    pub fn length(site: &Site) -> Duration {
        Duration::from_millis(site.below(site.pick(&[200, 1_000, 4_000])) + 20)
    }
}

pub fn any(site: &Site, role: Role) -> usize {
    let first = site.members.iter().position(|member| member.role == role).unwrap();
    first + site.below(site.of(role).count() as u64) as usize
}

/// With a seed, the power goes too.
fn stop(sim: &mut Sim, member: &Member, power_loss: Option<u64>) {
    member.machine.lines.lock().unwrap().orphans.get_or_insert_default();
    sim.crash(&*member.id);
    power_loss.map_or_else(|| member.disk.borrow().unmount(), |seed| member.disk.borrow().crash(seed));
}

pub fn restart(sim: &mut Sim, member: &Member, power_loss: Option<u64>) {
    stop(sim, member, power_loss);
    member.may_stop.set(false);
    member.stays_dead.set(false);
    sim.bounce(&*member.id);
}

fn hosts(site: &Site) -> impl Iterator<Item = &str> {
    site.members.iter().map(|member| &*member.id).chain([CLIENTS])
}

fn others<'a>(site: &'a Site, member: &Member) -> impl Iterator<Item = &'a str> {
    hosts(site).filter(|id| *id != member.id)
}

fn sides(site: &Site, is_first: impl Fn(&str) -> bool) -> (Vec<String>, Vec<String>) {
    hosts(site).map(String::from).partition(|id| is_first(id))
}

fn links(from: &[String], to: &[String], is_mutual: bool, change: impl Fn(&str, &str)) {
    for (from, to) in from.iter().flat_map(|from| to.iter().map(move |to| (from, to))) {
        change(from, to);
        if is_mutual {
            change(to, from);
        }
    }
}
