//! The definitions as a graph: each with its set and its stratum.

use std::collections::{BTreeMap, BTreeSet};

use epzilla_catalog::{Catalog, Derived, Shard, Sink};
use epzilla_model::Name;
use epzilla_sql::live::Kind;

use crate::Reshaping;
use crate::live::Live;

pub struct Outlined<'a> {
    pub name: &'a Name,
    pub kind: Kind,
    pub owner: &'a str,
    pub text: &'a str,
    /// Of a view or trigger: its row, the first name in its set, and its stratum.
    pub derived: Option<(&'a Derived, &'a Name, usize)>,
}

pub fn outline(catalog: &Catalog) -> Vec<Outlined<'_>> {
    let (shape, shard_groups) =
        (Reshaping::new(catalog), catalog.all().map(|shard: &Shard| shard.shard_group).collect::<BTreeSet<_>>());
    let mut places = BTreeMap::new();
    for set in shard_groups.into_iter().flat_map(|shard_group| shape.sets(shard_group)) {
        places.extend(set.members.iter().map(|row| (&row.name, (&set.members[0].name, 1))));
    }
    let readings = || catalog.all::<Derived>().flat_map(|row| row.reads.iter().map(move |read| (&row.name, read)));
    let readings: Vec<_> =
        readings().filter(|(reader, read)| places.contains_key(reader) && places.contains_key(read)).collect();
    let mut has_risen = true;
    while std::mem::take(&mut has_risen) {
        for (reader, read) in &readings {
            let least = places[read].1 + 1;
            places
                .entry(reader)
                .and_modify(|(_, stratum)| has_risen |= std::mem::replace(stratum, least.max(*stratum)) < least);
        }
    }
    let live = Live::all(catalog).map(|live| {
        let derived = live.derived().zip(places.get(live.name())).map(|(row, &(set, stratum))| (row, set, stratum));
        Outlined { name: live.name(), kind: live.kind(), owner: live.owner(), text: live.text(), derived }
    });
    let sinks = catalog.all().map(|Sink { name, owner, text, .. }| Outlined {
        name,
        kind: Kind::Sink,
        owner,
        text,
        derived: None,
    });
    live.chain(sinks).collect()
}
