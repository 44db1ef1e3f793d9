use super::site::Site;

#[test]
fn every_cluster_gets_a_shard_and_spares_wait() {
    assert_eq!(Site::new(2, &["a1", "a2", "b1", "b2", "s1"]).after(0), ["a1, a2", "b1, b2"]);
}

#[test]
fn a_lost_node_is_replaced_from_its_cluster_and_then_by_a_spare() {
    let mut site = Site::new(1, &["a1", "a2", "a3", "s1"]);
    site.after(0);
    site.kill("a1");
    assert_eq!(site.after(2), ["a1, a2"]);
    assert_eq!(site.after(1), ["a3, a2"]);
    site.kill("a2");
    assert_eq!(site.after(3), ["a3, s1"]);
}

#[test]
fn a_shard_that_has_lost_all_its_nodes_goes_to_another_cluster_and_returns() {
    let mut site = Site::new(2, &["a1", "a2", "b1", "b2"]);
    site.after(0);
    site.kill("b1");
    site.kill("b2");
    assert_eq!(site.after(3), ["a1, a2", "a1, a2"]);
    site.start("c1");
    site.start("c2");
    assert_eq!(site.after(0), ["a1, a2", "c1, c2 (a1, a2)"]);
}

#[test]
fn a_draining_node_runs_on_until_the_new_owner_has_caught_up() {
    let mut site = Site::new(1, &["a1", "a2", "s1"]);
    site.after(0);
    site.drain("a1");
    assert_eq!(site.after(0), ["s1, a2 (a1)"]);
    assert_eq!(site.catch_up(), ["s1, a2"]);
}

#[test]
fn a_draining_cluster_hands_its_shards_to_another() {
    let mut site = Site::new(2, &["a1", "a2", "b1", "b2"]);
    site.after(0);
    site.drain("b1");
    site.drain("b2");
    assert_eq!(site.after(0), ["a1, a2", "a1, a2 (b1, b2)"]);
}

#[test]
fn a_new_shard_avoids_the_cluster_whose_index_stands_out() {
    let mut site = Site::new(1, &["a1", "a2", "b1", "b2"]);
    site.set_index("a", 8);
    site.set_index("b", 1);
    assert_eq!(site.after(0), ["b1, b2"]);
}

#[test]
fn a_spare_is_woken_by_a_lasting_high_index_and_given_back_after_a_lasting_low_one() {
    let mut site = Site::new(1, &["a1", "a2", "s1"]);
    let mut hold = |index, seconds| {
        site.set_index("a", index);
        site.after(0);
        site.after(seconds);
        site.catch_up();
        site.enlisted()
    };
    assert_eq!([hold(9, 9), hold(6, 60), hold(7, 9), hold(7, 1)], [0, 0, 0, 1]);
    assert_eq!([hold(3, 900), hold(1, 299), hold(4, 1), hold(1, 299), hold(2, 1)], [1, 1, 1, 1, 0]);
}

#[test]
fn a_dip_in_a_high_index_does_not_put_a_spare_off_and_a_burst_wakes_none() {
    let woken_after = |indexes: &[u8]| {
        let mut site = Site::new(1, &["a1", "a2", "s1"]);
        indexes.iter().cycle().take(60).position(|index| {
            site.set_index("a", *index);
            site.after(1);
            site.enlisted() == 1
        })
    };
    assert_eq!(woken_after(&[7, 7, 7, 7, 7, 7, 7, 5, 6]), Some(10));
    assert_eq!(woken_after(&[9, 9, 9, 3]), Some(10));
    assert_eq!([woken_after(&[7, 6, 5]), woken_after(&[9, 9, 4, 4, 4, 4, 4]), woken_after(&[9, 9, 9, 1])], [None; 3]);
}

#[test]
fn a_draining_node_runs_what_nobody_else_can() {
    let mut site = Site::new(2, &["a1", "b1"]);
    site.after(0);
    site.kill("b1");
    site.drain("a1");
    assert_eq!(site.after(3), ["a1", "b1 (a1)"]);
}

#[test]
fn a_shard_leaves_too_few_spares_once_a_cluster_has_come() {
    let mut site = Site::new(1, &["s1"]);
    assert_eq!(site.after(3), ["s1"]);
    ["a1", "a2"].iter().for_each(|node| site.start(node));
    site.after(1);
    assert_eq!(site.catch_up(), ["a1, a2"]);
}
