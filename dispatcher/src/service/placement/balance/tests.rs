use epzilla_catalog::{Derived, Moved, Replicas, Shard};
use epzilla_model::{SlotRange, Stage, StageSlot};
use epzilla_protocol::definitions::{Apply, RulesFile};
use epzilla_protocol::load::{Profile, ShardLoad};

use super::*;
use crate::service::placement::site::Site;

const KEYED: &str = "PARTITION BY k";

/// One trigger for each partition, all in one shard.
fn site(nodes: &[&str], partitions: &[&str]) -> Site {
    let mut site = Site::new(0, nodes);
    site.settings.replicas = 1;
    let mut text = "CREATE STREAM e (ts TIMESTAMP, k INT, WATERMARK FOR ts AS ts);".to_owned();
    for (n, partition) in partitions.iter().enumerate() {
        text += &format!("CREATE TRIGGER t{n} AS SELECT sum(k + {n}) OVER ({partition} ORDER BY ts) AS c FROM e;");
    }
    apply(&mut site, &text);
    site
}

fn apply(site: &mut Site, text: &str) {
    let files = vec![RulesFile { name: "rules.sql".into(), text: text.into() }];
    let apply = Apply { id: site.catalog.revision().0.into(), owner: "ops".into(), files, ..Apply::default() };
    site.catalog.write(&epzilla_definitions::plan(&site.catalog, &apply, 1).unwrap().commit.writes);
    site.after(0);
}

/// What each trigger costs, and how that and the state spread over the slots.
#[derive(Clone, Copy)]
struct Work {
    each: f64,
    state_bytes: u64,
    /// Their sum is 1. It is told whether events are summed up apart.
    share_of: fn(StageSlot, bool) -> f64,
    crossing_rows: f64,
    takes_sums: bool,
}

impl Work {
    fn new(each: f64, share_of: fn(StageSlot, bool) -> f64) -> Self {
        Self { each, state_bytes: 0, share_of, crossing_rows: 1_000.0, takes_sums: false }
    }
}

fn evenly_in(stage: u8, slot: StageSlot) -> f64 {
    if slot.stage() == Stage(stage) { 1.0 / 256.0 } else { 0.0 }
}

fn balance(site: &mut Site, each: f64, state_bytes: u64) -> Vec<String> {
    balance_work(site, Work { state_bytes, ..Work::new(each, |slot, _| evenly_in(1, slot)) })
}

/// Returns what has been done in a few looks.
fn balance_work(site: &mut Site, work: Work) -> Vec<String> {
    let (mut balancer, before) = (Balancer::new(site.listening.now), site.catalog.all::<Moved>().count());
    for _ in 0..4 {
        let has_sums = site.catalog.all::<Shard>().any(|shard| shard.slots.last.stage() == Stage::SUMS);
        let mut loads = Loads::default();
        for shard in site.catalog.all::<Shard>() {
            let share = |slot| if shard.slots.contains(slot) { (work.share_of)(slot, has_sums) } else { 0.0 };
            let own = site.catalog.all::<Derived>().filter(|row| row.shard == shard.shard_group);
            let by_definition: Vec<_> = own.map(|row| (row.name.clone(), 1 << 30)).collect();
            let part: f64 = shard.slots.iter().map(share).sum();
            let (busy, state_bytes) =
                (work.each * by_definition.len() as f64 * part, (work.state_bytes as f64 * part) as u64);
            let profile = Profile {
                first_slot: 0,
                by_slot: SlotRange::ALL.iter().map(|slot| (share(slot) * 1e6) as u64).collect(),
                fed: vec![(Stage(2), work.crossing_rows)],
                by_definition,
                hot_key: work.takes_sums.then(|| ("t0".into(), String::new())),
                takes_sums: work.takes_sums && !has_sums,
            };
            let (node, state_by_stage) =
                (site.catalog.get::<Replicas>(shard.id).unwrap().nodes[0].clone(), vec![(Stage::FIRST, state_bytes)]);
            let load =
                ShardLoad { shard: shard.id, busy, state_bytes, state_by_stage, profile, ..ShardLoad::default() };
            loads.shards.insert((shard.id, node), load);
        }
        if let Some((commit, _)) = balancer.review(&site.facts(), &loads) {
            site.catalog.write(&commit.writes);
        }
        site.after(200);
        site.catch_up();
    }
    site.catalog.all::<Moved>().skip(before).map(|row| row.what.clone()).collect()
}

#[test]
fn one_keyed_trigger_spreads_over_the_nodes_and_comes_together_when_it_is_quiet() {
    let mut site = site(&["a1", "a2", "a3", "a4"], &[KEYED]);
    assert_eq!(balance(&mut site, 0.8, 0).len(), 3);
    assert!(
        site.catalog.all::<Shard>().all(|shard| shard.slots.shared_with(Stage::FIRST.slots()).unwrap().count() == 64)
    );
    assert_eq!(site.after(0), ["a1", "a2", "a3", "a4"]);
    assert_eq!(balance(&mut site, 0.8, 0), [""; 0], "it flaps");
    assert_eq!(balance(&mut site, 0.01, 0).len(), 3);
    assert_eq!(site.after(0), ["a1"]);
}

#[test]
fn sets_without_a_key_are_parted_and_one_alone_stays_whole() {
    assert_eq!(balance(&mut site(&["a1", "a2"], &["", ""]), 0.4, 0), ["split `t1` of s1 off as s2, on a2"]);
    assert_eq!(balance_work(&mut site(&["a1", "a2"], &[""]), Work::new(0.9, in_one_slot)), [""; 0]);
}

#[test]
fn the_own_cluster_is_asked_first() {
    let done = balance(&mut site(&["a1", "a2", "b1"], &[KEYED]), 0.6, 0);
    assert!(done[0].ends_with("on a2") && done[1].ends_with("on b1"), "{done:?}");
}

#[test]
fn nothing_moves_that_costs_more_than_it_gains_or_while_nobody_is_busy() {
    assert_eq!(balance(&mut site(&["a1", "a2"], &[KEYED]), 0.8, 10_000_000_000), [""; 0]);
    assert_eq!(balance(&mut site(&["a1", "a2"], &[KEYED]), 0.4, 0), [""; 0]);
}

#[test]
fn one_busy_node_among_very_many_gives_to_a_few() {
    let names: Vec<_> = (0..50).map(|n| format!("a{n}")).collect();
    let mut site = site(&names.iter().map(String::as_str).collect::<Vec<_>>(), &[KEYED]);
    assert_eq!(balance(&mut site, 1.0, 0).len(), 5);
}

fn two_keys(nodes: &[&str]) -> Site {
    let mut site = site(nodes, &[]);
    let keyed = "CREATE VIEW v AS SELECT ts, sum(k) OVER (PARTITION BY k ORDER BY ts) AS c FROM e;";
    apply(&mut site, &format!("{keyed} CREATE TRIGGER t AS SELECT count(*) OVER (PARTITION BY c ORDER BY ts) FROM v"));
    site
}

fn in_two_stages(slot: StageSlot, _: bool) -> f64 {
    0.7 * evenly_in(1, slot) + 0.3 * evenly_in(2, slot)
}

/// Unless it is summed up apart.
fn in_one_slot(slot: StageSlot, has_sums: bool) -> f64 {
    if has_sums { evenly_in(0, slot) } else { f64::from(slot == StageSlot(300)) }
}

/// How many slots of that stage each node has.
fn slots_by_node(site: &Site, stage: Stage) -> Vec<usize> {
    let mut all = std::collections::BTreeMap::<_, usize>::new();
    for shard in site.catalog.all::<Shard>() {
        let node = &site.catalog.get::<Replicas>(shard.id).unwrap().nodes[0];
        *all.entry(node).or_default() += shard.slots.shared_with(stage.slots()).map_or(0, SlotRange::count);
    }
    all.into_values().collect()
}

#[test]
fn each_node_gets_its_share_of_each_stage_and_they_come_together_when_it_is_quiet() {
    let (mut site, work) = (two_keys(&["a1", "a2", "a3", "a4"]), Work::new(0.4, in_two_stages));
    assert_eq!(balance_work(&mut site, work)[0], "cut stage 2 of s1 off as s2");
    for slots in [1, 2].map(|stage| slots_by_node(&site, Stage(stage))) {
        assert!(slots.len() == 4 && slots.iter().all(|count| (60..=68).contains(count)), "{slots:?}");
    }
    assert_eq!(balance_work(&mut site, work), [""; 0], "it flaps");
    (0..2).for_each(|_| _ = balance_work(&mut site, Work { each: 0.001, ..work }));
    assert_eq!(site.after(0), ["a1"]);
}

#[test]
fn a_set_is_not_cut_if_its_rows_would_cost_more_than_that_gains() {
    let work = Work { crossing_rows: 2e6, ..Work::new(0.4, in_two_stages) };
    assert_eq!(balance_work(&mut two_keys(&["a1", "a2"]), work), [""; 0]);
}

#[test]
fn a_hot_key_that_can_take_sums_spreads_over_the_nodes() {
    let mut site = site(&["a1", "a2", "a3", "a4"], &[""]);
    let work = Work { takes_sums: true, ..Work::new(0.8, in_one_slot) };
    assert_eq!(balance_work(&mut site, work)[0], "cut the keys of s1 off as s2");
    assert_eq!(slots_by_node(&site, Stage::SUMS), [64; 4]);
}

#[test]
fn a_node_that_fills_with_state_gives_some_away_and_no_work_goes_to_a_full_one() {
    let with_budgets = |budgets: [u64; 2]| {
        let mut site = site(&["a1", "a2"], &[KEYED]);
        site.nodes.iter_mut().zip(budgets).for_each(|(node, bytes)| node.beacon.vitals.load.budget = Some(bytes));
        site.settings.balance.merge_after = Duration::MAX;
        site
    };
    assert_eq!(balance(&mut with_budgets([1_000, 1_000]), 0.0, 500), [""; 0]);
    assert_eq!(balance(&mut with_budgets([1_000, 1_000]), 0.0, 800), ["split slots 128-255 of s1 off as s2, on a2"]);
    assert_eq!(balance(&mut with_budgets([1_000, 100]), 0.8, 500), [""; 0]);
}
