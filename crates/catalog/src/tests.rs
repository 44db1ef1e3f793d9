use super::*;
use epzilla_common::Epoch;

fn claim(catalog: &Catalog, group: Group, member: &str) -> Commit {
    let mut transaction = catalog.begin();
    let epoch = Epoch(transaction.get::<Leader>(&group).map_or(1, |leader| leader.epoch.0 + 1));
    transaction.put(Leader { group, member: member.into(), epoch });
    transaction.finish()
}

#[test]
fn of_two_transactions_that_read_one_row_only_the_first_commits() {
    let mut catalog = Catalog::default();
    let [first, second] = ["x", "y"].map(|member| claim(&catalog, Group::Accumulators, member));
    let unrelated = claim(&catalog, Group::Cluster("a".into()), "z");
    assert!(catalog.admits(&first));
    catalog.write(&first.writes);
    assert!(!catalog.admits(&second));
    assert!(catalog.admits(&unrelated));
    assert!(catalog.admits(&claim(&catalog, Group::Accumulators, "y")));
}

#[test]
fn a_new_row_fails_a_transaction_that_read_its_table() {
    let mut catalog = Catalog::default();
    let mut counting = catalog.begin();
    assert_eq!(counting.all::<Leader>().count(), 0);
    let (counted, before) = (counting.finish(), catalog.clone());
    catalog.write(&claim(&catalog, Group::Accumulators, "x").writes);
    assert!(!catalog.admits(&counted));
    assert_eq!((before.all::<Leader>().count(), catalog.all::<Leader>().count()), (0, 1));
}
