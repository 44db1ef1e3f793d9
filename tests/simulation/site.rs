//! The hosts of one run, and the loop that steps them and carries out the story's orders.

use std::cell::{Cell, RefCell};
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use epzilla_common::Role;
use epzilla_common::host::Host;
use epzilla_config::Settings;
use epzilla_member::Launch;
use epzilla_model::Pace;
use epzilla_store::MemoryDisk;
use fastrand::Rng;
use turmoil::Sim;

use crate::checks;
use crate::machine::Machine;
use crate::trace::{self, Trace};

/// It runs the story and the witness, and no fault touches it.
pub const JUDGE: &str = "judge";
pub const CLIENTS: &str = "clients";
const PORT: u16 = 7400;

pub type Verdict<T = ()> = Result<T, String>;
type Order = Box<dyn FnOnce(&mut Sim)>;

pub struct Site {
    pub members: Vec<Member>,
    pub chance: RefCell<Rng>,
    pub settings: Settings,
    /// Whether computing takes time there, and so work moves.
    pub is_elastic: bool,
    /// Whether, besides, the rows of some triggers change their key, so that shards feed each other.
    pub has_stages: bool,
    /// Whether a total over all keys has most of their rows.
    pub has_hot_key: bool,
    /// Whether some triggers are too slow or too large for their shards.
    pub is_burdened: bool,
    /// Whether nodes that start from now on have all the memory that they want.
    pub has_memory: Cell<bool>,
    /// What the dispatchers have instead of `settings.retain`, so that their log is cut while all alerts stay.
    retain_of_log: Duration,
    orders: RefCell<Vec<Order>>,
}

pub struct Member {
    pub id: String,
    pub role: Role,
    pub cluster: Option<String>,
    pub disk: RefCell<MemoryDisk>,
    pub machine: Arc<Machine>,
    /// Whether its disk has been made to fail since it was started. If not, it has no reason to stop.
    pub may_stop: Cell<bool>,
    /// Its host is up, and only closes the connections that the process has left.
    pub stays_dead: Cell<bool>,
}

pub fn run(
    seed: u64,
    furnish: fn(&mut Site),
    story: impl AsyncFnOnce(Rc<Site>) -> Verdict + 'static,
) -> Verdict<Trace> {
    trace::take();
    let (members, settings, is_elastic, has_stages, has_hot_key, is_burdened, has_memory, retain_of_log, orders) =
        Default::default();
    let chance = Rng::with_seed(seed).into();
    let mut site = Site {
        members,
        chance,
        settings,
        is_elastic,
        has_stages,
        has_hot_key,
        is_burdened,
        has_memory,
        retain_of_log,
        orders,
    };
    furnish(&mut site);
    site.settings.founders = site.of(Role::Dispatcher).map(|member| member.id.clone()).collect();
    let site = Rc::new(site);
    let mut sim = turmoil::Builder::new()
        .rng_seed(seed)
        .enable_random_order()
        .simulation_duration(Duration::from_secs(3_600))
        .tick_duration(Duration::from_millis(if site.below(20) == 0 { 2 } else { site.pick(&[7, 10, 15, 15]) }))
        .max_message_latency(Duration::from_millis(site.pick(&[1, 10, 30])))
        .tcp_capacity(4_096)
        .udp_capacity(1_024)
        .build();
    for (number, member) in site.members.iter().enumerate() {
        let site = site.clone();
        sim.host(&*member.id, move || serve(site.clone(), number));
    }
    let teller = site.clone();
    sim.client(JUDGE, async move { Ok(story(teller).await?) });
    while !sim.step().map_err(|cause| format!("at {:.2?}: {cause}", sim.elapsed()))? {
        site.orders.take().into_iter().for_each(|order| order(&mut sim));
    }
    let trace = trace::take();
    checks::one_leader_an_epoch(&trace).map(|()| trace)
}

async fn serve(site: Rc<Site>, number: usize) -> turmoil::Result {
    let Member { id, role, cluster, disk, machine, may_stop, stays_dead } = &site.members[number];
    machine.lines.lock().unwrap().orphans = None;
    if stays_dead.get() {
        return Ok(());
    }
    let mut settings = site.settings_at(turmoil::lookup(&**id));
    if *role == Role::Dispatcher {
        settings.retain = Some(site.retain_of_log);
    }
    if site.has_memory.get() {
        settings.limits.node_memory = 1 << 30;
    }
    let launch = Launch {
        host: site.host(machine.clone()),
        disk: disk.borrow().mount(),
        settings: Arc::new(settings),
        id: id.as_str().into(),
        cluster: cluster.clone(),
        listen: address(id),
        pid: 1,
        stop: Default::default(),
    };
    let outcome = match role {
        Role::NameServer => epzilla_nameserver::run(launch).await,
        Role::Dispatcher => epzilla_dispatcher::run(launch).await,
        Role::Node => epzilla_node::run(launch).await,
        Role::Accumulator => epzilla_accumulator::run(launch).await,
    };
    tracing::info!("{id} has ended: {outcome:?}");
    if may_stop.get() { Ok(()) } else { Err(format!("{id} has ended for no reason: {outcome:?}").into()) }
}

pub fn address(id: &str) -> SocketAddr {
    (turmoil::lookup(id), PORT).into()
}

impl Site {
    pub fn furnish_at_random(site: &mut Self) {
        (site.is_elastic, site.is_burdened) = (site.below(5) < 2, site.below(3) == 0);
        site.has_stages = site.is_elastic && site.below(4) > 0;
        site.has_hot_key = site.has_stages && !site.is_burdened && site.below(2) == 0;
        let (dispatchers, clusters) = (site.pick(&[3, 3, 3, 3, 3, 3, 5, 1]), site.pick(&[&["a"][..], &["a", "b"]]));
        (0..2).for_each(|_| site.add(Role::NameServer, None));
        (0..dispatchers).for_each(|_| site.add(Role::Dispatcher, None));
        clusters.iter().flat_map(|cluster| [cluster; 2]).for_each(|cluster| site.add(Role::Node, Some(cluster)));
        (0..site.pick(&[0, 1]) + u8::from(site.is_elastic)).for_each(|_| site.add(Role::Node, None));
        (0..2).for_each(|_| site.add(Role::Accumulator, None));

        let millis = |choices: &[u64]| Duration::from_millis(site.pick(choices));
        let mut settings = Settings { replicas: 2, threads: 1, ..Settings::default() };
        if site.is_elastic {
            let (balance, soon) = (&mut settings.balance, millis(&[0, 300]));
            (balance.above, balance.wake_at, balance.release_at) = (4, 2, 0);
            (balance.merge_after, balance.wake_after, balance.release_after) = (soon, soon, soon);
        }
        if site.has_stages {
            settings.balance.merge_after = millis(&[300, 3_000, 600_000]);
            settings.limits.crossing_buffer = site.pick(&[1_000, 5_000, 1 << 20]);
        }
        if site.is_burdened {
            settings.limits.pace =
                Pace { burst: site.pick(&[20_000, 60_000]), a_second: 10_000 * site.below(2), a_position: 100 };
            settings.limits.node_memory = site.pick(&[0, 250_000, 600_000]);
        }
        settings.log.checkpoint_every = millis(&[500, 1_500, 30_000]);
        settings.log.segment_bytes = site.pick(&[1 << 10, 16 << 10]);
        settings.timing.down_after = millis(&[1_000, 2_000]);
        settings.timing.replace_after = millis(&[0, 1_000, 3_000]);
        // An ordinary jump of a clock must not expire the alerts that the checks compare.
        let year = Duration::from_hours(24 * 365);
        settings.retain = Some(year);
        (site.retain_of_log, site.settings) = (site.pick(&[Duration::ZERO, year]), settings);
    }

    pub fn keeps_its_log(&self) -> bool {
        !self.retain_of_log.is_zero()
    }

    pub fn may_split(&self) -> bool {
        self.is_elastic || self.settings.limits.node_memory > 0
    }

    pub fn add(&mut self, role: Role, cluster: Option<&str>) {
        let id = format!("{role}-{}", self.of(role).count() + 1);
        let (disk, machine, may_stop, stays_dead) = Default::default();
        self.members.push(Member { id, role, cluster: cluster.map(Into::into), disk, machine, may_stop, stays_dead });
    }

    pub fn of(&self, role: Role) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(move |member| member.role == role)
    }

    /// A hot key brings many more rows, so each then costs less.
    pub fn set_cost(&self, micros_a_unit: u64) {
        let micros_a_unit = if self.has_hot_key { micros_a_unit / 8 } else { micros_a_unit };
        self.of(Role::Node).for_each(|node| node.machine.micros_a_unit.store(micros_a_unit, Relaxed));
    }

    pub fn pick<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }

    pub fn below(&self, end: u64) -> u64 {
        self.chance.borrow_mut().u64(..end)
    }

    pub fn host(&self, machine: Arc<Machine>) -> Host {
        Host::simulated(machine.clone(), machine, self.below(u64::MAX))
    }

    pub fn settings_at(&self, address: IpAddr) -> Settings {
        let mut settings = self.settings.clone();
        settings.network.address = address;
        settings
    }

    /// It is carried out after the present step.
    pub fn order(&self, order: impl FnOnce(&mut Sim) + 'static) {
        self.orders.borrow_mut().push(Box::new(order));
    }
}
