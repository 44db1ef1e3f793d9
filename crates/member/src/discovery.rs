//! Announces the member and hears the others, by multicast or through peers.
//!
//! A process that is heard for the first time is answered at once. With peers, announcements pass on the addresses of
//! other members, so everyone who reaches one seed soon reaches all.

use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use epzilla_model::{Digest, Time};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout_at};

use super::system::ForeignFounders;
use super::table::News;
use super::{Fatal, Member};
use epzilla_common::Backoff;
use epzilla_common::host::Host;
use epzilla_protocol::beacon::Beacon;
use epzilla_protocol::beacon::datagram::{Announcement, MAX_ADDRESSES, Message, Port, Received, Run};
use epzilla_protocol::beacon::{first_contacts, v1};

/// The gap between beacons starts here and doubles, since peers that start together miss each other's first.
const FIRST_GAP: Duration = Duration::from_millis(20);
/// Every so many beacons, one passes on addresses and also goes to the members that are down.
const THOROUGH_EVERY: u64 = 8;
const RESOLVE_EVERY: Duration = Duration::from_secs(5);
const WARN_EVERY: Duration = Duration::from_secs(30);
/// Two processes whose ages differ by less have started together.
const SAME_AGE: Duration = Duration::from_millis(100);

pub struct Discovery {
    port: Port,
    run: Run,
    born: Instant,
    sequence: AtomicU64,
    is_announcing: AtomicBool,
    hurry: Notify,
    /// The multicast group, or the peers of the settings.
    seeds: Mutex<Vec<SocketAddr>>,
}

impl Discovery {
    pub fn new(host: &Host, port: Port) -> Self {
        Self {
            port,
            run: Run { started: host.now(), nonce: host.random() },
            born: Instant::now(),
            sequence: AtomicU64::new(0),
            is_announcing: AtomicBool::new(false),
            hurry: Notify::new(),
            seeds: Mutex::default(),
        }
    }

    /// Sends the next beacon now.
    pub fn hurry(&self) {
        self.hurry.notify_one();
    }

    async fn probe(&self, targets: &[SocketAddr]) {
        self.port.send(&Message::Probe { nonce: self.run.nonce }, targets).await;
    }

    /// Ages decide, because two hosts' clocks may be far apart.
    fn is_younger_than(&self, other: &Announcement) -> bool {
        let age = self.born.elapsed();
        if age.abs_diff(other.age) < SAME_AGE { self.run > other.run } else { age < other.age }
    }
}

pub fn start(member: &Member, group: Option<Port>) {
    member.spawn(listen(member.clone(), group));
    member.spawn(follow_seeds(member.clone()));
    member.spawn(beat(member.clone()));
}

pub fn begin_announcing(member: &Member) {
    member.0.discovery.is_announcing.store(true, SeqCst);
    member.0.discovery.hurry();
}

pub async fn say_goodbye(member: &Member) {
    let targets = audience(member);
    announce(member, &targets, |it| it.is_goodbye = true).await;
}

fn has_peers(member: &Member) -> bool {
    !member.settings().network.peers.is_empty()
}

/// Resolves the peers again and again, since a name may get its address late, or another one.
async fn follow_seeds(member: Member) -> Result<(), Fatal> {
    let (discovery, own) = (&member.0.discovery, member.beacon().address);
    loop {
        let mut seeds = first_contacts(member.host(), member.settings()).await;
        seeds.retain(|&seed| seed != own);
        if !seeds.is_empty() && *discovery.seeds.lock() != seeds {
            discovery.probe(&seeds).await;
            discovery.port.probe_for_version_1(&seeds).await;
            *discovery.seeds.lock() = seeds;
            discovery.hurry();
        }
        sleep(RESOLVE_EVERY).await;
    }
}

async fn beat(member: Member) -> Result<(), Fatal> {
    let (discovery, every) = (&member.0.discovery, member.settings().timing.beacon_every);
    let mut gaps = Backoff::new(FIRST_GAP, every);
    for count in 0_u64.. {
        let gap = gaps.next_pause();
        let wait = if gap < every { gap } else { until_beat(member.host().now(), member.beacon().address.ip(), every) };
        let due = Instant::now() + wait;
        while timeout_at(due, discovery.hurry.notified()).await.is_ok() && Instant::now() < due {
            announce(&member, &audience(&member), |_| {}).await;
        }
        if has_peers(&member) && (gap < every || count % THOROUGH_EVERY == 0) {
            seek(&member).await;
        } else {
            announce(&member, &audience(&member), |_| {}).await;
        }
        member.directory().sweep();
    }
    Ok(())
}

/// The members of one host beat together, so that each wakes once for them all. Hosts differ, so that bursts stay
/// small.
fn until_beat(now: Time, host: IpAddr, every: Duration) -> Duration {
    let (period, phase) = (every.as_micros().max(1) as i128, i128::from(Digest::of(&host).0[0]));
    let wait = Duration::from_micros((phase - i128::from(now.0)).rem_euclid(period) as u64);
    // A timer that rang a little early must not cause a second beacon.
    if wait < every / 16 { wait + every } else { wait }
}

/// Those who get every beacon.
fn audience(member: &Member) -> Vec<SocketAddr> {
    let mut targets = member.0.discovery.seeds.lock().clone();
    if has_peers(member) {
        targets.extend(member.directory().addresses(true));
        targets.sort_unstable();
        targets.dedup();
    }
    targets
}

/// A beacon that mends what lost datagrams or a partition have left: it reaches those that are down, too.
async fn seek(member: &Member) {
    let (live, mut targets) = (member.directory().addresses(true), audience(member));
    let silent_seeds: Vec<_> = targets.iter().copied().filter(|target| !live.contains(target)).collect();
    member.0.discovery.probe(&silent_seeds).await;
    targets.extend(member.directory().addresses(false));
    announce(member, &targets, |it| it.addresses = passed_on(member)).await;
}

/// The live members' addresses, from one that is chosen by chance, since not all may fit into a datagram.
fn passed_on(member: &Member) -> Vec<SocketAddr> {
    let mut addresses = if has_peers(member) { member.directory().addresses(true) } else { Vec::new() };
    if addresses.len() > 1 {
        let first = member.host().random() as usize % addresses.len();
        addresses.rotate_left(first);
        addresses.truncate(MAX_ADDRESSES);
    }
    addresses
}

async fn announce(member: &Member, targets: &[SocketAddr], complete: impl FnOnce(&mut Announcement)) {
    let discovery = &member.0.discovery;
    // Numbered before the stop is looked at, so that none outranks the goodbye.
    let sequence = discovery.sequence.fetch_add(1, SeqCst);
    let mut announcement = Announcement {
        beacon: member.beacon(),
        run: discovery.run,
        sequence,
        age: discovery.born.elapsed(),
        is_goodbye: false,
        echo: None,
        addresses: Vec::new(),
    };
    complete(&mut announcement);
    if discovery.is_announcing.load(SeqCst) && announcement.is_goodbye == member.stop_token().is_cancelled() {
        discovery.port.send(&Message::Announcement(announcement.into()), targets).await;
    }
}

async fn listen(member: Member, group: Option<Port>) -> Result<(), Fatal> {
    let (mut foreign, mut warned) = (ForeignFounders::new(), None);
    loop {
        let from_group = async { Some(group.as_ref()?.receive().await) };
        let (received, from) = tokio::select! {
            biased;
            received = member.0.discovery.port.receive() => received,
            Some(received) = from_group => received,
        };
        let message = match received {
            Received::Message(message) => message,
            Received::Version1(kind) => {
                meet_version_1(&member, kind, from, &mut warned).await;
                continue;
            }
        };
        match message {
            Message::Probe { nonce } => answer(&member, from, Some(nonce)).await,
            Message::Announcement(it) if it.beacon.id == *member.id() => meet_namesake(&member, &it).await?,
            Message::Announcement(it) if foreign.check(&member, &it.beacon)? => {}
            Message::Announcement(it) => meet(&member, &it).await,
        }
    }
}

/// Tells both sides that they cannot work together. `warned` is when this side was last told.
async fn meet_version_1(member: &Member, kind: v1::Kind, from: SocketAddr, warned: &mut Option<Instant>) {
    if kind == v1::Kind::Probe {
        member.0.discovery.port.answer_version_1(member.beacon().address, from).await;
    }
    if warned.is_none_or(|last| last.elapsed() >= WARN_EVERY) {
        tracing::warn!("the member or client at {}", v1::explain(from));
        *warned = Some(Instant::now());
    }
}

async fn answer(member: &Member, to: SocketAddr, echo: Option<u64>) {
    announce(member, &[to], |it| (it.echo, it.addresses) = (echo, passed_on(member))).await;
}

async fn meet(member: &Member, announcement: &Announcement) {
    if member.directory().hear(announcement) == News::Arrived {
        answer(member, announcement.beacon.address, None).await;
    }
    if has_peers(member) && !announcement.addresses.is_empty() {
        let (live, own) = (member.directory().addresses(true), member.beacon().address);
        let passed_on = announcement.addresses.iter().copied().take(MAX_ADDRESSES);
        let unknown: Vec<_> = passed_on.filter(|address| *address != own && !live.contains(address)).collect();
        member.0.discovery.probe(&unknown).await;
    }
}

/// Of two live processes with one id, the younger stops.
async fn meet_namesake(member: &Member, other: &Announcement) -> Result<(), Fatal> {
    let discovery = &member.0.discovery;
    if other.run == discovery.run || other.is_goodbye {
        return Ok(());
    }
    let Beacon { role, id, address, pid, data, .. } = &other.beacon;
    if other.echo != Some(discovery.run.nonce) {
        // It may be a late datagram of this member's last run.
        discovery.probe(&[*address]).await;
    } else if discovery.is_younger_than(other) {
        return Err(Fatal(format!(
            "the id `{id}` is in use by a running {role} at {address} (pid {pid}, data folder {data}); \
             stop that one, or give this one another id"
        )));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_of_one_host_beat_together_whenever_they_started() {
        let (every, host) = (Duration::from_millis(250), IpAddr::from([10, 0, 0, 1]));
        let beat = |now: i64, host| {
            let wait = until_beat(Time(now), host, every);
            assert!(every / 16 <= wait && wait < every + every / 16, "{wait:?}");
            (now + wait.as_micros() as i64).rem_euclid(250_000)
        };
        assert!((-300_000..300_000).step_by(997).all(|now| beat(now, host) == beat(0, host)));
        assert_ne!(beat(0, host), beat(0, IpAddr::from([10, 0, 0, 2])));
    }
}
