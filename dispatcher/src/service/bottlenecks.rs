//! What keeps a busy shard from being spread further, in sentences.

use epzilla_catalog::{Catalog, Derived, Shard};
use epzilla_definitions::Reshaping;
use epzilla_model::Name;
use epzilla_model::words::clip;
use epzilla_protocol::load::ShardLoad;

use super::status::StatusFacts;

const MOST_KEY_BYTES: usize = 120;

pub fn all(facts: &StatusFacts, above: u8) -> Vec<String> {
    let busy =
        facts.catalog.all::<Shard>().filter(|_| facts.owner.is_none()).filter_map(|shard| facts.load_of(shard.id));
    busy.filter(|load| 100.0 * load.busy >= above.into()).filter_map(|load| cause(facts, load)).collect()
}

fn cause(facts: &StatusFacts, ShardLoad { shard, busy, profile, .. }: &ShardLoad) -> Option<String> {
    let (heaviest, units) = profile.by_definition.first()?;
    let dominates = 2 * units >= profile.by_definition.iter().map(|(_, units)| units).sum();
    let cause = match &profile.hot_key {
        Some((name, key)) if key.is_empty() => format!("`{name}` has no key, so its set cannot be split"),
        _ if dominates && is_in_a_whole_set(&facts.catalog, heaviest)? => {
            format!("the set of `{heaviest}` has no common key, so it cannot be split")
        }
        Some((name, key)) => {
            format!("the key {} has most rows of `{name}`, and a key runs on one thread", clip(key, MOST_KEY_BYTES))
        }
        None => return None,
    };
    Some(format!("shard {shard} is {:.0}% busy: {cause}", 100.0 * busy))
}

fn is_in_a_whole_set(catalog: &Catalog, name: &Name) -> Option<bool> {
    let sets = Reshaping::new(catalog).sets(catalog.get::<Derived>(name)?.shard);
    sets.iter().find(|set| set.members.iter().any(|row| row.name == *name)).map(|set| !set.splits())
}
