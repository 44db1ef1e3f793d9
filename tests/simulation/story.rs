//! The course of a run: a storm of faults, then one blow to a healthy system, then the checks.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeSet;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use epzilla_catalog::{Run, Table};
use epzilla_client::{Client, internal};
use epzilla_common::Role;
use epzilla_common::host::Clock;
use epzilla_common::rpc::{Caller, Identity};
use epzilla_model::{HOUR, Position};
use epzilla_protocol::catalog::Latest;
use epzilla_protocol::ingest::{Advance, GetPosition};
use epzilla_protocol::members::{Drain, Replace, Target};
use epzilla_protocol::status::{GetStatus, State, Status};
use epzilla_store::MemoryDisk;
use futures::future::{join_all, pending, select, try_join_all};
use tokio::time::{sleep, timeout};

use crate::checks;
use crate::clients::{self, Record};
use crate::faults::{self, Fault};
use crate::machine::Machine;
use crate::site::{CLIENTS, JUDGE, Site, Verdict, address};
use crate::trace;
use crate::witness::Witness;

/// Far above what any recovery takes.
const PROGRESS_WITHIN: Duration = Duration::from_secs(40);
const MOVE_WITHIN: Duration = Duration::from_secs(4);
/// A trigger that has often been taken out must be calm for long.
const REJOIN_WITHIN: Duration = Duration::from_secs(400);
/// These tell of the faults that are over, and of the rules.
const EXPECTED_PROBLEMS: [&str; 6] =
    ["quarantined", "keeps restarting", "rejected", "in the background", "lack of memory", "has missed all events"];
const STORM_MS: u64 = 5_000;

struct Story {
    site: Rc<Site>,
    record: Rc<Record>,
    witness: Witness,
    caller: Caller,
    operator: Client,
    /// All accumulators had come this far when the system was last healthy.
    healthy_at: Cell<Position>,
}

pub async fn play(site: Rc<Site>) -> Verdict {
    let (record, theirs) = (Rc::<Record>::default(), Rc::downgrade(&site));
    let told = record.clone();
    site.order(move |sim| sim.host(CLIENTS, move || clients::run(theirs.upgrade().unwrap(), told.clone())));
    let caller = Caller::new(site.host(Arc::default()), Identity::new(&site.settings.name));
    let (operator, (witness, healthy_at)) = (clients::connect(&site, JUDGE).await, Default::default());
    let story = Story { operator, site, record, witness, caller, healthy_at };
    let witnesses = story.site.of(Role::Dispatcher).map(|member| story.witness.follow(&story.caller, &member.id));
    tokio::select! {
        biased;
        Err(contradiction) = try_join_all(witnesses) => Err(contradiction),
        verdict = story.tell() => verdict,
    }
}

impl Story {
    async fn tell(&self) -> Verdict {
        // Sometimes the storm meets the founding.
        sleep(Duration::from_millis(self.site.pick(&[0, 700, 700, 700]))).await;
        if self.site.has_stages && self.site.below(3) > 0 {
            self.site.set_cost(1_500);
            _ = timeout(3 * MOVE_WITHIN, until(trace::has_cut)).await;
            if self.site.below(2) == 0 {
                self.storm().await
            } else {
                self.ambush_moves().await
            }
            self.site.set_cost(0);
        } else if self.site.is_elastic || self.site.is_burdened && self.site.below(2) == 0 {
            self.ambush_moves().await
        } else {
            self.storm().await
        }
        self.until_healthy().await?;
        match self.site.below(6) {
            0 => self.lose_one_of_each().await?,
            1 => self.lose_a_folder().await?,
            2 => self.flip_a_bit(),
            _ => {}
        }
        self.until_progress().await?;
        self.record.must_stop.set(true);
        if let Err(late) = within("the clients end", until(|| self.record.have_stopped.get())).await {
            let status = internal::ask(&self.operator, &GetStatus::default()).await;
            return Err(format!("{late}: {:?}", status.map(|status| status.problems)));
        }
        self.end_background_runs().await?;
        self.until_healthy().await?;
        self.check().await
    }

    /// With memory and without events, late events are worked off and every trigger rejoins its shard.
    async fn end_background_runs(&self) -> Verdict {
        let site = self.site.clone();
        site.has_memory.set(true);
        if site.settings.limits.node_memory > 0 {
            self.site.order(move |sim| site.of(Role::Node).for_each(|node| faults::restart(sim, node, None)));
        }
        // Idle ticks would else bring more work at any time.
        let advance = Advance { stream: None, watermark: Machine::default().now().plus(72 * HOUR), force: true };
        within("time has passed", internal::ask(&self.operator, &advance)).await?.map_err(|error| error.to_string())?;
        let dispatcher = address(&self.site.of(Role::Dispatcher).next().unwrap().id);
        let have_ended = async {
            let has_arrears = |status: Status| status.streams.iter().any(|stream| stream.arrears > 0);
            while internal::ask(&self.operator, &GetStatus::default()).await.ok().is_none_or(has_arrears) {
                sleep(Duration::from_millis(200)).await;
            }
            loop {
                self.until_healthy().await?;
                let runs = self.caller.call(dispatcher, &Latest { tables: vec![Table::Run] }).await;
                let is_over = |run: &Run| run.end.is_some_and(|end| end.at < self.healthy_at.get());
                if runs.is_ok_and(|runs| runs.all().all(is_over)) {
                    return Ok(());
                }
            }
        };
        timeout(REJOIN_WITHIN, have_ended).await.map_err(|_| "some correction or background run does not end")?
    }

    /// Faults overlap, except on one member.
    async fn storm(&self) {
        let (site, afflicted) = (&self.site, RefCell::new(BTreeSet::new()));
        let episode = async |_| {
            sleep(Duration::from_millis(site.below(STORM_MS))).await;
            let mut faults = Fault::some(site);
            faults.retain(|fault| fault.victim().is_none_or(|victim| afflicted.borrow_mut().insert(victim)));
            faults.iter().for_each(|fault| fault.begin(site));
            sleep(Fault::length(site)).await;
            for fault in faults {
                fault.heal(site);
                sleep(Duration::from_millis(20)).await;
                fault.victim().inspect(|victim| _ = afflicted.borrow_mut().remove(victim));
            }
        };
        join_all((0..2 + site.below(9)).map(episode)).await;
    }

    /// Load comes and goes, nodes are drained, and faults strike while work is on its way to another node, into the
    /// background or back.
    async fn ambush_moves(&self) {
        let site = &self.site;
        for is_loaded in [true, true, site.below(2) == 0, false] {
            site.set_cost(if is_loaded && site.is_elastic { site.pick(&[600, 1_500]) } else { 0 });
            let (before, node) = (trace::changes(), &site.members[faults::any(site, Role::Node)].id);
            let drain = Drain { target: Target::Member(node.as_str().into()), undo: false };
            let is_draining = site.below(5) == 0;
            let draining = async {
                if is_draining {
                    _ = internal::ask(&self.operator, &drain).await;
                }
                pending::<()>().await;
            };
            _ = timeout(MOVE_WITHIN, select(pin!(draining), pin!(until(|| trace::changes() > before)))).await;
            sleep(Duration::from_millis(site.below(site.pick(&[30, 400])))).await;
            let victim = faults::any(site, site.pick(&[Role::Node, Role::Node, Role::Dispatcher, Role::Accumulator]));
            let fault = site.pick(&[Fault::loss_of, |_: &Site, it| Fault::Kill(it)])(site, victim);
            fault.begin(site);
            sleep(Fault::length(site)).await;
            fault.heal(site);
            if is_draining {
                _ = internal::ask(&self.operator, &Drain { undo: true, ..drain }).await;
            }
        }
    }

    /// The system must go on while they are away.
    async fn lose_one_of_each(&self) -> Verdict {
        let roles = [Role::NameServer, Role::Dispatcher, Role::Node, Role::Accumulator];
        let spared = roles.into_iter().filter(|role| self.site.of(*role).count() > 1);
        let faults: Vec<_> = spared.map(|role| Fault::loss_of(&self.site, faults::any(&self.site, role))).collect();
        faults.iter().for_each(|fault| fault.begin(&self.site));
        self.until_progress().await?;
        faults.iter().for_each(|fault| fault.heal(&self.site));
        Ok(())
    }

    async fn lose_a_folder(&self) -> Verdict {
        let (site, victim) = (self.site.clone(), self.keeper_of_a_log());
        let id = site.members[victim].id.as_str().into();
        tracing::info!("{id} loses its folder");
        self.site.order(move |sim| {
            site.members[victim].disk.replace(MemoryDisk::default());
            faults::restart(sim, &site.members[victim], None);
        });
        // Until its beacon has been heard, the old process is taken for it.
        sleep(self.site.settings.timing.down_after).await;
        within("it is replaced", internal::ask(&self.operator, &Replace { member: id }))
            .await?
            .map_err(|error| error.to_string())
    }

    fn flip_a_bit(&self) {
        let (site, victim) = (self.site.clone(), self.keeper_of_a_log());
        self.site.order(move |sim| {
            let (member, disk) = (&site.members[victim], site.members[victim].disk.borrow().clone());
            let files: Vec<_> = disk.files().into_iter().filter(|(_, size)| *size > 0).collect();
            let (path, size) = &files[site.below(files.len() as u64) as usize];
            tracing::info!("a bit flips in {path} of {}", member.id);
            disk.flip_bit(path, site.below(*size), site.below(8) as u8);
            faults::restart(sim, member, None);
        });
    }

    /// One that has a peer.
    fn keeper_of_a_log(&self) -> usize {
        let role = self.site.pick(&[Role::Dispatcher, Role::Dispatcher, Role::Accumulator]);
        faults::any(&self.site, if self.site.of(role).count() > 1 { role } else { Role::Accumulator })
    }

    /// An event that is sent from now on is acknowledged, and after that more alerts arrive.
    async fn until_progress(&self) -> Verdict {
        let acknowledged = || self.record.acknowledged[0].get();
        for _ in 0..2 {
            let before = acknowledged();
            within("events are acknowledged", until(|| acknowledged() > before)).await?;
        }
        let seen = self.record.alerts.borrow().len();
        within("alerts arrive", until(|| self.record.alerts.borrow().len() > seen)).await
    }

    async fn until_healthy(&self) -> Verdict {
        let problems = RefCell::new(Vec::<String>::new());
        let goal = OnceCell::new();
        let is_healthy = async || {
            let Ok(status) = internal::ask(&self.operator, &GetStatus::default()).await else { return false };
            let up = status.members.iter().filter(|member| member.state != State::Down).count();
            // One that is in sync but still stuck from the last fault may be evicted at any moment.
            let goal = *goal.get_or_init(|| status.position);
            self.healthy_at.set(goal);
            let mut accumulators = status.members.iter().filter(|it| it.role == Role::Accumulator);
            let have_caught_up = accumulators.all(|it| it.beacon.as_ref().is_some_and(|it| it.vitals.position >= goal));
            let is_expected = |it: &str| EXPECTED_PROBLEMS.iter().any(|words| it.contains(words));
            problems.replace(status.problems.into_iter().filter(|problem| !is_expected(problem)).collect());
            problems.borrow().is_empty() && have_caught_up && up == self.site.members.len() && !status.shards.is_empty()
        };
        let healthy = async {
            // A member that has just been restarted is still known by its last beacon.
            sleep(self.site.settings.timing.beacon_every).await;
            while !is_healthy().await {
                sleep(Duration::from_millis(200)).await;
            }
        };
        within("all is healthy", healthy).await.map_err(|late| format!("{late}: {:?}", problems.borrow()))
    }

    /// Idle ticks go on, so the log is checked as far as it stands now.
    async fn check(&self) -> Verdict {
        let now = within("the position", internal::ask(&self.operator, &GetPosition {}))
            .await?
            .map_err(|error| error.to_string())?;
        within("the witness has the log", until(|| self.witness.end.borrow().1 >= now)).await?;
        let (log, end) = (Vec::from_iter(self.witness.steps.borrow().values().cloned()), self.witness.end.borrow().1);
        let quarantines =
            within("the accumulators have the log", checks::quarantines(&self.site, &self.caller, end)).await??;
        let expected = checks::expected_alerts(log, quarantines, &self.record, self.site.keeps_its_log())?;
        let found = within("the accumulators answer", checks::agreed_alerts(&self.site, &self.caller, end)).await??;
        checks::no_id_comes_twice(&found)?;
        checks::none_is_lost_or_repeated(&found, &expected, !self.site.may_split())?;
        within("the subscriber has all", until(|| self.record.alerts.borrow().len() >= found.len())).await?;
        checks::same("the subscriber's alerts", &self.record.alerts.borrow()[..found.len()], &found)
    }
}

async fn until(condition: impl Fn() -> bool) {
    while !condition() {
        sleep(Duration::from_millis(20)).await;
    }
}

async fn within<T>(what: &str, work: impl Future<Output = T>) -> Verdict<T> {
    timeout(PROGRESS_WITHIN, work)
        .await
        .map_err(|_| format!("no progress: it has waited {PROGRESS_WITHIN:?} until {what}"))
}
