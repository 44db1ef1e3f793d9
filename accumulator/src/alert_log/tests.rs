use std::path::Path;

use epzilla_alerts::{Body, Item};
use epzilla_catalog::Barrier;
use epzilla_common::{LogIndex, ShardId};
use epzilla_model::Time;
use epzilla_store::{MemoryDisk, read_only_os_disk};
use fastrand::Rng;

use super::*;
use crate::merge::Progress;
use crate::tests::history::alert;
use crate::tests::released;

const SEGMENT_BYTES: u64 = 500;

fn open(device: &MemoryDisk) -> AlertLog {
    AlertLog::open(device.mount(), SEGMENT_BYTES).unwrap()
}

/// Pages of up to three items, one at each time from 0 on. Returns their items.
fn fill(alerts: &AlertLog, pages: i64, chance: &mut Rng) -> Vec<(Position, Item)> {
    let (mut all, mut progress) = (Vec::new(), Progress::default());
    for time in 0..pages {
        let mut items = Vec::new();
        for tie in 0..chance.u64(..4) {
            progress.place.position.0 += chance.u64(..3);
            items.push((progress.place.position, alert(progress.place.position.0, tie, 0).item));
        }
        all.extend(items.clone());
        alerts.append(Arc::new(alerts.last().followed_by(items, progress.clone(), Time(time)))).unwrap();
    }
    all
}

fn expire(alerts: &AlertLog, horizon: Time, most_bytes: u64) -> Result<()> {
    alerts.cut(alerts.due(horizon, most_bytes)?.end)
}

/// The counts after the items from there on.
fn counts(alerts: &AlertLog, from: Seek) -> Option<Vec<u64>> {
    Some(alerts.read(from).unwrap()?.iter().flat_map(|page| from.items(page)).map(|(count, _)| count).collect())
}

#[test]
fn every_count_and_position_is_found_or_has_expired() {
    for seed in 0..10 {
        let (device, chance) = (MemoryDisk::default(), &mut Rng::with_seed(seed));
        let warm = open(&device);
        let all = fill(&warm, 60, chance);
        expire(&warm, Time(chance.i64(0..40)), 1_000 + 200 * seed).unwrap();
        for alerts in [warm, open(&device)] {
            let oldest = alerts.oldest().unwrap();
            let expected = |skipped: u64| (skipped >= oldest).then(|| (skipped + 1..=all.len() as u64).collect());
            for count in 0..=all.len() as u64 {
                assert_eq!(counts(&alerts, Seek::Count(count)), expected(count), "seed {seed}");
            }
            for position in (0..=alerts.last().progress.place.position.0).map(Position) {
                let skipped = all.partition_point(|(own, _)| *own < position) as u64;
                assert_eq!(counts(&alerts, Seek::Position(position)), expected(skipped), "seed {seed}");
            }
        }
    }
}

#[test]
fn pages_expire_by_age_and_by_size() {
    let alerts = open(&MemoryDisk::default());
    fill(&alerts, 100, &mut Rng::with_seed(0));
    let oldest_time = || alerts.page(alerts.log.range().start).unwrap().unwrap().time.0;
    expire(&alerts, Time(50), u64::MAX).unwrap();
    assert!((30..50).contains(&oldest_time()));
    expire(&alerts, Time(0), 2 * SEGMENT_BYTES).unwrap();
    assert!(alerts.bytes() <= 2 * SEGMENT_BYTES && oldest_time() > 50);
}

#[test]
fn a_quiet_log_expires_wholly_and_no_crash_loses_its_progress() {
    for seed in 0..100 {
        let device = MemoryDisk::default();
        let alerts = open(&device);
        fill(&alerts, 20, &mut Rng::with_seed(seed));
        let (last, _) = (alerts.last(), alerts.sync().unwrap());
        let upkeep =
            |it: &AlertLog| it.close_segment(Time(90), Time(100)).and_then(|()| expire(it, Time(200), u64::MAX));
        device.halt_after(seed % 16);
        _ = upkeep(&alerts);
        device.crash(seed);

        let alerts = open(&device);
        upkeep(&alerts).unwrap();
        assert_eq!((alerts.oldest().unwrap(), &alerts.last().progress), (last.end(), &last.progress), "seed {seed}");
        assert_eq!(counts(&alerts, Seek::Count(last.end())), Some(Vec::new()));
    }
}

#[test]
fn a_page_after_a_gap_replaces_the_others() {
    let device = MemoryDisk::default();
    let alerts = open(&device);
    fill(&alerts, 20, &mut Rng::with_seed(0));
    let items = vec![(Position(900), alert(900, 0, 0).item)];
    alerts.append(Arc::new(Page { first: 500, since: Position(800), items, ..Page::default() })).unwrap();
    for alerts in [alerts, open(&device)] {
        assert_eq!([3, 499, 500].map(|count| counts(&alerts, Seek::Count(count))), [None, None, Some(vec![501])]);
    }
}

#[test]
fn a_stored_alert_log_of_version_1_opens() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures");
    let barrier = Barrier::plain(LogIndex(4), Position(9), Time(1), vec![ShardId(2)]);
    let last = AlertLog::open(read_only_os_disk(&fixtures), SEGMENT_BYTES).unwrap().last();
    let show = |(position, item): &(Position, Item)| {
        format!("{} {} {} {}", position.0, item.name, item.header.owner, item.json().unwrap())
    };
    assert_eq!(Vec::from_iter(last.items.iter().map(show)), ["3 t0 o0 [3,0]", "3 t1 o1 [3,1]", "7 t2 o0 [7,2]"]);
    assert_eq!(*last, Page::default().followed_by(last.items.clone(), Progress::after(&barrier), Time(5)));
}

/// The fixture is never written again. A change that breaks this needs a new version and a migration.
#[test]
fn a_stored_alert_log_of_version_2_opens() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/version-2");
    let barrier = Barrier::plain(LogIndex(4), Position(9), Time(1), vec![ShardId(2)]);
    let items = [alert(3, 0, 0), alert(3, 1, 2), alert(7, 2, 0)].map(|record| (record.position, record.item));
    let last = AlertLog::open(read_only_os_disk(&fixture), SEGMENT_BYTES).unwrap().last();
    let show = |(position, item): &(Position, Item)| (*position, item.header.owner.clone(), item.json().unwrap());
    assert_eq!(Vec::from_iter(last.items.iter().map(show)), items.each_ref().map(show));
    assert_eq!(*last, Page::default().followed_by(last.items.clone(), Progress::after(&barrier), Time(5)));
}

#[test]
fn a_released_log_keeps_its_bytes_and_cursors_and_new_pages_follow_it() {
    for accumulator in ["accumulator-1", "accumulator-2"] {
        let device = released::disk(accumulator);
        let upgraded = open(&device);
        let last = upgraded.last();
        let new = (last.progress.place.position, alert(last.progress.place.position.0, 0, 0).item);
        upgraded.append(Arc::new(last.followed_by(vec![new.clone()], last.progress.clone(), last.time))).unwrap();
        upgraded.sync().unwrap();
        device.crash(0);

        let (alerts, mut items) = (open(&device), Vec::new());
        while items.len() as u64 <= last.end() {
            let from = Seek::Count(items.len() as u64);
            let pages = alerts.read(from).unwrap().unwrap();
            items.extend(pages.iter().flat_map(|page| from.items(page)).map(|(count, item)| (count, item.clone())));
        }
        assert_eq!(items.pop(), Some((last.end() + 1, new.1)));
        assert!(!items.iter().any(|(_, item)| matches!(item.body, Body::Verbatim { .. })));
        let (rejects, alerts): (Vec<_>, Vec<_>) = items.into_iter().partition(|(_, item)| item.is_reject());
        assert_eq!(released::rendered(&alerts), released::alerts());
        assert_eq!(released::rendered(&rejects), released::rejects());
    }
}
