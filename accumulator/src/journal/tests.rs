use std::path::Path;

use epzilla_catalog::Barrier;
use epzilla_common::{LogIndex, ShardId};
use epzilla_model::Time;
use epzilla_protocol::output::Item;
use epzilla_store::{MemoryDisk, os_disk, read_only_os_disk};
use fastrand::Rng;

use super::*;
use crate::Seed;
use crate::merge::Stand;
use crate::tests::history::alert;

const SEGMENT_BYTES: u64 = 500;

fn open(device: &MemoryDisk) -> Journal {
    Journal::open(device.mount(), SEGMENT_BYTES).unwrap()
}

/// Pages of up to three items, one at each time from 0 on. Returns their items.
fn fill(journal: &Journal, pages: i64, chance: &mut Rng) -> Vec<(Position, Item)> {
    let (mut all, mut stand) = (Vec::new(), Stand::default());
    for time in 0..pages {
        let mut items = Vec::new();
        for tie in 0..chance.u64(..4) {
            stand.place.position.0 += chance.u64(..3);
            items.push((stand.place.position, alert(stand.place.position.0, tie, 0).item));
        }
        all.extend(items.clone());
        journal.append(Arc::new(journal.last().followed_by(items, stand.clone(), Time(time)))).unwrap();
    }
    all
}

/// The counts after the items from there on.
fn counts(journal: &Journal, from: Seek) -> Option<Vec<u64>> {
    Some(journal.read(from).unwrap()?.iter().flat_map(|page| from.items(page)).map(|(count, _)| count).collect())
}

#[test]
fn every_count_and_position_is_found_or_has_expired() {
    for seed in 0..10 {
        let (device, chance) = (MemoryDisk::default(), &mut Rng::with_seed(seed));
        let warm = open(&device);
        let all = fill(&warm, 60, chance);
        warm.expire(Time(chance.i64(0..40)), 1_000 + 200 * seed).unwrap();
        for journal in [warm, open(&device)] {
            let oldest = journal.oldest().unwrap();
            let expected = |skipped: u64| (skipped >= oldest).then(|| (skipped + 1..=all.len() as u64).collect());
            for count in 0..=all.len() as u64 {
                assert_eq!(counts(&journal, Seek::Count(count)), expected(count), "seed {seed}");
            }
            for position in (0..=journal.last().stand.place.position.0).map(Position) {
                let skipped = all.partition_point(|(own, _)| *own < position) as u64;
                assert_eq!(counts(&journal, Seek::Position(position)), expected(skipped), "seed {seed}");
            }
        }
    }
}

#[test]
fn pages_expire_by_age_and_by_size() {
    let journal = open(&MemoryDisk::default());
    fill(&journal, 100, &mut Rng::with_seed(0));
    let oldest_time = || journal.page(journal.log.range().start).unwrap().unwrap().time.0;
    journal.expire(Time(50), u64::MAX).unwrap();
    assert!((30..50).contains(&oldest_time()));
    journal.expire(Time(0), 2 * SEGMENT_BYTES).unwrap();
    assert!(journal.bytes() <= 2 * SEGMENT_BYTES && oldest_time() > 50);
}

#[test]
fn a_quiet_log_expires_wholly_and_no_crash_loses_its_stand() {
    for seed in 0..100 {
        let device = MemoryDisk::default();
        let journal = open(&device);
        fill(&journal, 20, &mut Rng::with_seed(seed));
        let (last, _) = (journal.last(), journal.sync().unwrap());
        let upkeep = |it: &Journal| it.close_segment(Time(90), Time(100)).and_then(|()| it.expire(Time(200), u64::MAX));
        device.halt_after(seed % 16);
        _ = upkeep(&journal);
        device.crash(seed);

        let journal = open(&device);
        upkeep(&journal).unwrap();
        assert_eq!((journal.oldest().unwrap(), &journal.last().stand), (last.end(), &last.stand), "seed {seed}");
        assert_eq!(counts(&journal, Seek::Count(last.end())), Some(Vec::new()));
    }
}

#[test]
fn a_page_after_a_gap_replaces_the_others() {
    let device = MemoryDisk::default();
    let journal = open(&device);
    fill(&journal, 20, &mut Rng::with_seed(0));
    let items = vec![(Position(900), alert(900, 0, 0).item)];
    journal.append(Arc::new(Page { first: 500, since: Position(800), items, ..Page::default() })).unwrap();
    for journal in [journal, open(&device)] {
        assert_eq!([3, 499, 500].map(|count| counts(&journal, Seek::Count(count))), [None, None, Some(vec![501])]);
    }
}

/// If this fails, the format has changed. Where that is meant, raise its version and run with `EPZILLA_WRITE_FIXTURES=1`.
#[test]
fn a_stored_alert_log_opens() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures");
    let records = vec![alert(3, 0, 0), alert(3, 1, 0), alert(7, 2, 0)];
    let barrier =
        Barrier { index: LogIndex(4), position: Position(9), time: Time(1), shards: vec![ShardId(2)], moves: vec![] };
    if std::env::var_os("EPZILLA_WRITE_FIXTURES").is_some() {
        os_disk(&fixtures).remove(FOLDER).unwrap();
        let mut seed = Seed::new(os_disk(&fixtures), Time(5)).unwrap();
        seed.append(records.clone()).and_then(|()| seed.finish(&barrier)).unwrap();
    }
    let items = records.into_iter().map(|record| (record.position, record.item)).collect();
    let journal = Journal::open(read_only_os_disk(&fixtures), SEGMENT_BYTES).unwrap();
    assert_eq!(*journal.last(), Page::default().followed_by(items, Stand::after(&barrier), Time(5)));
}
