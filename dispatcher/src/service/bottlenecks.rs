//! What keeps a busy shard from being spread further, in sentences.

use epzilla_catalog::Shard;
use epzilla_model::words::clip;
use epzilla_protocol::load::ShardLoad;

use super::status::StatusFacts;

const MOST_KEY_BYTES: usize = 120;

pub fn all(facts: &StatusFacts, above: u8) -> Vec<String> {
    let busy =
        facts.catalog.all::<Shard>().filter(|_| facts.owner.is_none()).filter_map(|shard| facts.load_of(shard.id));
    busy.filter(|load| 100.0 * load.busy >= above.into()).filter_map(cause).collect()
}

fn cause(ShardLoad { shard, busy, profile, .. }: &ShardLoad) -> Option<String> {
    let (name, key) = profile.hot_key.as_ref().filter(|_| !profile.takes_sums)?;
    let cause = match key.is_empty() {
        true => format!("`{name}` has a step with no key, which cannot be split"),
        false => {
            format!("the key {} has most rows of `{name}`, and a key runs on one thread", clip(key, MOST_KEY_BYTES))
        }
    };
    Some(format!("shard {shard} is {:.0}% busy: {cause}", 100.0 * busy))
}
