//! The leader's duty to have late events worked off, in *corrections*.
//!
//! Streams that definitions read together form a *circle*, and each circle has one correction at a time. So a stream with
//! many late events slows no other circle's.
//!
//! | When | It logs |
//! | --- | --- |
//! | A circle has late events, and has rested | that those so far are collected, and then the correction's row |
//! | The replicas have prepared it | its *handover*, the one position at which it takes effect everywhere |
//! | A definition, shard or run that it concerns has changed | that the row goes, so that it is planned again |
//!
//! Preparing only saves time. Whoever comes to a handover unprepared computes the same there.

pub mod horizon;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use epzilla_catalog::{
    Arrears, Catalog, Checkpoint, Corrected, Correction, Derived, Input, Key, Quarantine, Replicas, Run, Shard, Table,
};
use epzilla_common::Revision;
use epzilla_common::rpc::Answer;
use epzilla_definitions::backfill::unbuilt;
use epzilla_definitions::corrections::{self, PREMISES};
use epzilla_definitions::{Anchor, Past};
use epzilla_model::{MINUTE, Micros, Name};
use horizon::index_of;
use tokio::time::{Instant, sleep};

use super::placement::Loads;
use super::{Service, past};
use crate::state_machine::{Command, StateMachine};

const BUSY_LOOK_EVERY: Duration = Duration::from_millis(50);
const IDLE_LOOK_EVERY: Duration = Duration::from_millis(250);
/// After a correction, its circle rests for a quarter as long as that has taken, and at least this. If most of its
/// events are late while others wait, it rests four times as long.
const LEAST_REST: Duration = Duration::from_millis(500);
/// A background run cannot rejoin across a handover, so it gets this long before each correction.
const WAIT_FOR_RUNS: Duration = Duration::from_secs(10);
/// For the other replicas, once each shard has one that is prepared. It waits twice as long as that has taken besides.
const WAIT_FOR_REPLICAS: Duration = Duration::from_secs(3);
/// After one that has taken this long, a checkpoint spares a replica that restarts from computing it again.
const WORTH_A_CHECKPOINT: Duration = Duration::from_secs(10);
/// Late events that have waited this long no longer keep the log from being cut.
const LONGEST_HOLD: Micros = 15 * MINUTE;
const ANCHORS_EVERY: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Duty {
    circles: (Revision, Vec<BTreeSet<Name>>),
    /// By stream.
    rests_until: BTreeMap<Name, Instant>,
    waits_since: BTreeMap<Name, Instant>,
    /// All events and the untimely ones, at the last handover.
    counts: BTreeMap<Name, (u64, u64)>,
    open: BTreeMap<u64, Progress>,
}

struct Progress {
    begun: Instant,
    /// Its premises held at this revision, and its starts at that time.
    checked: (Revision, Instant),
    /// Until each shard had a replica that was prepared.
    took: Option<Duration>,
}

pub async fn keep(service: &Service) {
    let mut duty = Duty::default();
    loop {
        let (catalog, arrears) = service.applied.with(|it| (it.catalog.clone(), it.arrears()));
        let open = Vec::from_iter(catalog.all::<Correction>().filter(|row| row.handover.is_none()));
        duty.open.retain(|number, _| open.iter().any(|row| row.number == *number));
        duty.rests_until.retain(|_, until| *until > Instant::now());
        duty.counts.retain(|stream, _| catalog.get::<Input>(stream).is_some());
        duty.waits_since.retain(|stream, _| arrears.contains_key(stream));
        let loads = Loads::gather(&service.member, open.iter().flat_map(|row| replicas(&catalog, row))).await;
        // After a refusal, the next look starts from what the log has then.
        for row in &open {
            _ = duty.follow(service, &catalog, row, &loads).await;
        }
        for streams in duty.due(&catalog, &arrears, &open) {
            _ = begin(service, streams).await;
        }
        sleep(if arrears.is_empty() { IDLE_LOOK_EVERY } else { BUSY_LOOK_EVERY }).await;
    }
}

fn replicas<'a>(catalog: &'a Catalog, row: &'a Correction) -> impl Iterator<Item = &'a Replicas> {
    let shards = catalog.all::<Shard>().filter(|shard| row.groups.contains(&shard.shard_group));
    shards.filter_map(|shard| catalog.get(shard.id))
}

impl Duty {
    /// For each circle that is to get a correction, its streams with late events.
    fn due(&mut self, catalog: &Catalog, arrears: &BTreeMap<Name, Arrears>, open: &[&Correction]) -> Vec<Vec<Name>> {
        let revision = catalog.changed(&[Table::Derived]);
        if !arrears.is_empty() && self.circles.0 != revision {
            self.circles = (revision, corrections::circles(catalog));
        }
        let of =
            |name: &Name| self.circles.1.iter().find(|it| it.contains(name)).cloned().unwrap_or([name.clone()].into());
        let mut due = Vec::new();
        for circle in BTreeSet::from_iter(arrears.keys().map(of)) {
            let mut busy =
                open.iter().flat_map(|row| row.arrears.keys()).chain(unbuilt(catalog).map(|row| &row.stream));
            if busy.any(|stream| circle.contains(stream)) || circle.iter().any(|it| self.rests_until.contains_key(it)) {
                continue;
            }
            let reads_it = |row: &Derived| {
                row.keeps_state && catalog.streams_beneath(row).iter().any(|it| circle.contains(&it.name))
            };
            let streams = Vec::from_iter(circle.iter().filter(|it| arrears.contains_key(it)).cloned());
            let waited = self.waits_since.entry(streams[0].clone()).or_insert_with(Instant::now).elapsed();
            if waited >= WAIT_FOR_RUNS || !Run::live(catalog).flat_map(|run| run.present(catalog)).any(reads_it) {
                due.push(streams);
            }
        }
        due
    }

    async fn follow(&mut self, service: &Service, catalog: &Catalog, row: &Correction, loads: &Loads) -> Answer<()> {
        let now = Instant::now();
        let progress =
            self.open.entry(row.number).or_insert(Progress { begun: now, checked: (Revision(0), now), took: None });
        let is_live = |node| service.member.directory().get(node).is_some_and(|seen| seen.is_live);
        let has_it = |shard, node| loads.of(shard, node).is_some_and(|load| load.prepared.contains(&row.number));
        if replicas(catalog, row).all(|it| it.running().any(|node| has_it(it.shard, node))) {
            progress.took.get_or_insert(now - progress.begun);
        }
        let have_all =
            replicas(catalog, row).all(|it| it.running().all(|node| has_it(it.shard, node) || !is_live(node)));
        let took = progress.took.filter(|took| have_all || now >= progress.begun + 3 * *took + WAIT_FOR_REPLICAS);

        let collected = |it: &StateMachine, name: &Name| it.streams().get(name)?.lateness.collected;
        let mut holds =
            service.applied.with(|it| row.arrears.iter().all(|(name, own)| collected(it, name) == Some(*own)));
        if holds && progress.checked.0 != catalog.changed(PREMISES) {
            let (known, arrears) = (catalog.clone(), row.arrears.clone());
            holds = service.member.host().work(move || corrections::premises(&known, &arrears)).await == row.premises;
        }
        if holds && (took.is_some() || now >= progress.checked.1 + ANCHORS_EVERY) {
            let Past { oldest, later, .. } = past::past(service).await?;
            holds = row.checkpoints().all(|index| later.iter().chain([&oldest]).any(|it| index_of(it) == index));
            let start = service.consensus.checkpoints().due_start(&service.consensus);
            let is_stuck = took.is_none() && (now - progress.begun).as_micros() > LONGEST_HOLD as u128;
            holds &= !is_stuck || row.checkpoints().all(|index| index >= start);
            progress.checked.1 = now;
        }
        let mut guard = catalog.begin();
        if !holds {
            // An apply that is being planned may count on a checkpoint that is kept only for this row.
            let Ok(_turn) = service.applies.turn.try_lock() else { return Ok(()) };
            guard.delete::<Correction>(Key::Number(row.number));
            return service.append(Command::Transact(Arc::new(guard.finish()))).await.map(drop);
        }
        progress.checked.0 = catalog.changed(PREMISES);
        let Some(took) = took else { return Ok(()) };
        _ = (guard.all::<Input>(), guard.all::<Derived>(), guard.all::<Shard>());
        _ = (guard.all::<Run>(), guard.all::<Quarantine>(), guard.all::<Corrected>());
        service.append(Command::Correct { guard: Arc::new(guard.finish()), number: row.number }).await?;
        tracing::info!(streams = ?row.arrears.keys(), ?took, "late events are worked off");
        let others_wait = service.applied.with(|it| it.arrears().keys().any(|name| !row.arrears.contains_key(name)));
        for stream in row.arrears.keys() {
            let counts = service.applied.with(|it| it.streams().get(stream).map(|it| (it.clock.events, it.untimely)));
            let (events, untimely) = counts.unwrap_or_default();
            let before = self.counts.insert(stream.clone(), (events, untimely)).unwrap_or_default();
            let is_mostly_late = 2 * untimely.saturating_sub(before.1) > events.saturating_sub(before.0);
            let rest = if is_mostly_late && others_wait { 4 * took } else { took / 4 };
            self.rests_until.insert(stream.clone(), Instant::now() + LEAST_REST.max(rest));
            self.waits_since.remove(stream);
        }
        if took >= WORTH_A_CHECKPOINT && service.applied.with(|it| it.pending().is_empty()) {
            service.append(Command::Barrier).await?;
        }
        Ok(())
    }
}

async fn begin(service: &Service, streams: Vec<Name>) -> Answer<()> {
    service.append(Command::Collect(streams.clone())).await?;
    let collected = |it: &StateMachine, name: Name| Some((name.clone(), it.streams().get(&name)?.lateness.collected?));
    let (catalog, arrears): (_, BTreeMap<_, _>) = service
        .applied
        .with(|it| (it.catalog.clone(), streams.into_iter().filter_map(|name| collected(it, name)).collect()));
    let (mut past, start) = (past::past(service).await?, service.consensus.checkpoints().due_start(&service.consensus));
    let is_cut_by_size = service.consensus.checkpoints().held(start).is_some_and(|it| !it.is_whole());
    // One correction after another must not hold on to the oldest checkpoint for ever.
    let will_do = |anchor: &Anchor| {
        let is_served = |(name, it): (&Name, &Arrears)| {
            anchor.watermark(&catalog, name) <= it.earliest
                || it.arrival.plus(LONGEST_HOLD) < service.member.host().now()
        };
        index_of(anchor) <= start && (anchor.is_whole() || is_cut_by_size) && arrears.iter().all(is_served)
    };
    if let Some(oldest) = past.later.iter().rposition(will_do).and_then(|last| past.later.drain(..=last).next_back()) {
        past.oldest = oldest;
    }
    let plan = move || {
        let mut transaction = catalog.begin();
        // A later checkpoint may let one go that it starts from.
        _ = transaction.get::<Checkpoint>(Key::Only);
        transaction.put(corrections::plan(&catalog, &past, arrears));
        transaction.finish()
    };
    let commit = service.member.host().work(plan).await;
    service.append(Command::Transact(Arc::new(commit))).await.map(drop)
}
