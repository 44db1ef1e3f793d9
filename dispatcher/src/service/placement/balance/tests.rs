use epzilla_catalog::{Derived, Moved, Replicas, Shard};
use epzilla_model::Slot;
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

/// Every trigger costs `each`, evenly over the slots. Returns what has been done in a few looks.
fn balance(site: &mut Site, each: f64, state_bytes: u64) -> Vec<String> {
    let (mut balancer, before) = (Balancer::new(site.listening.now), site.catalog.all::<Moved>().count());
    for _ in 0..4 {
        let mut loads = Loads::default();
        for shard in site.catalog.all::<Shard>() {
            let own = site.catalog.all::<Derived>().filter(|row| row.shard == shard.shard_group);
            let by_definition: Vec<_> = own.map(|row| (row.name.clone(), 1_000)).collect();
            let busy = each * by_definition.len() as f64 * shard.slots.count() as f64 / 256.0;
            let by_slot = (0..=255).map(|slot| shard.slots.contains(Slot(slot)).into()).collect();
            let profile = Profile { by_slot, by_definition, hot_key: None };
            let state_bytes = state_bytes * shard.slots.count() as u64 / 256;
            let node = site.catalog.get::<Replicas>(shard.id).unwrap().nodes[0].clone();
            loads.shards.insert(
                (shard.id, node),
                ShardLoad { shard: shard.id, busy, state_bytes, profile, ..ShardLoad::default() },
            );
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
    assert!(site.catalog.all::<Shard>().all(|shard| shard.slots.count() == 64));
    assert_eq!(site.after(0), ["a1", "a2", "a3", "a4"]);
    assert_eq!(balance(&mut site, 0.8, 0), [""; 0], "it flaps");
    assert_eq!(balance(&mut site, 0.01, 0).len(), 3);
    assert_eq!(site.after(0), ["a1"]);
}

#[test]
fn sets_without_a_key_are_parted_and_one_alone_stays_whole() {
    assert_eq!(balance(&mut site(&["a1", "a2"], &["", ""]), 0.4, 0), ["split `t1` of s1 off as s2, on a2"]);
    assert_eq!(balance(&mut site(&["a1", "a2"], &[""]), 0.9, 0), [""; 0]);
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

#[test]
fn a_set_splits_again_once_its_reader_without_a_key_is_gone() {
    let mut site = site(&["a1", "a2"], &[]);
    let keyed = "CREATE TRIGGER t AS SELECT ts, sum(k) OVER (PARTITION BY k ORDER BY ts) AS c FROM e;";
    apply(&mut site, &format!("{keyed} CREATE TRIGGER whole AS SELECT max(c) OVER (ORDER BY ts) AS m FROM t"));
    assert_eq!(balance(&mut site, 0.4, 0), [""; 0]);
    apply(&mut site, "DROP TRIGGER whole");
    assert_eq!(balance(&mut site, 0.8, 0).len(), 1);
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
