//! Finds the alerts that were given before a backfill rewrote their past.
//!
//! Say a pattern has matched and alerted. A backfill then puts an event into the match that breaks it, which withdraws
//! nothing. Later still, a late event mends the match. Both rehearsals of the correction have the backfill, so to them the
//! match is new, and it would alert again under its old id. So for each backfill that came after live events, a further
//! engine sees the log without it and those after it, for as long as the triggers' state was that old.

use std::collections::BTreeSet;

use epzilla_catalog::{Backfilled, Derived};
use epzilla_engine::{Output, Shard};
use epzilla_model::{Chunk, Digest, Entry, Name, Origin, Position};

use crate::compute::{Error, Retelling, Script};

/// The last so many backfills are looked behind.
const MOST_ERAS: usize = 4;

#[derive(Default)]
pub struct Eras {
    /// Each with the position of the first backfilled event that it does not see.
    engines: Vec<(Position, Shard)>,
    /// From here on, every definition's state has all the backfills.
    end: Position,
    pub given: BTreeSet<Digest>,
}

impl Eras {
    pub fn new(script: &Script, engine: impl Fn() -> Result<Shard, Error>) -> Result<Self, Error> {
        let births = script.names.iter().filter_map(|name| script.catalog.get::<Derived>(name)?.birth.as_ref());
        let births = Vec::from_iter(births.map(|birth| birth.made));
        let mut batches = Vec::from_iter(script.start.backfill.iter().filter(|row| row.clock.events > 0));
        batches.sort_by_key(|row| row.first);
        // While a stream's time stands still, no row of it becomes final between two batches.
        batches.dedup_by(|later, first| later.stream == first.stream && later.clock.watermark == first.clock.watermark);
        let last = &batches[batches.len().saturating_sub(MOST_ERAS)..];
        let engines = last.iter().map(|row| Ok((row.first, engine()?))).collect::<Result<_, Error>>()?;
        let is_rebuilt = last.iter().all(|row| births.iter().all(|made| *made > row.first));
        let end = births.into_iter().max().filter(|_| is_rebuilt).unwrap_or(Position(u64::MAX));
        Ok(Self { engines, end, given: BTreeSet::new() })
    }

    pub fn engines(&mut self) -> impl Iterator<Item = &mut Shard> {
        self.engines.iter_mut().map(|(_, engine)| engine)
    }

    pub fn show(&mut self, chunk: &Chunk, retelling: &Retelling, script: &Script) -> Result<(), Error> {
        if retelling.position() > self.end {
            self.engines.clear();
        }
        let is_backfill = matches!(chunk.entries.first(),
            Some(Entry::Events { batch, rows, .. }) if batch.origins[rows.start].input == Origin::BACKFILL);
        let mut earlier = Position(0);
        for (unseen, engine) in &mut self.engines {
            let era = std::mem::replace(&mut earlier, unseen.plus(1))..=*unseen;
            if is_backfill && chunk.first >= *unseen {
                continue;
            }
            retelling.prepare(engine, chunk);
            while engine.position() < chunk.end() {
                let mut output = Output::default();
                if let Some((excess, _)) = script.stride(engine, chunk, &mut output)? {
                    engine.remove(&excess);
                }
                output.alerts.extend(engine.take_unreported().alerts);
                let given = output.alerts.iter().filter(|alert| {
                    retelling.has_given(&alert.trigger) && era.contains(&retelling.born(&alert.trigger.name))
                });
                self.given.extend(given.map(|alert| alert.id()));
            }
        }
        Ok(())
    }
}

/// A definition that this one reads, and whose state lacks a backfill that its own has. No engine can then tell what it has given.
pub fn uneven_past(script: &Script, name: &Name) -> Option<Name> {
    let made = script.catalog.get::<Derived>(name)?.birth.as_ref()?.made;
    let batches =
        Vec::from_iter(script.start.backfill.iter().filter(|batch| batch.clock.events > 0 && batch.first < made));
    let lacks = |row: &Derived, batch: &Backfilled| {
        let is_in_reach = |reach| batch.latest.plus(reach) >= batch.clock.watermark;
        !row.operators.is_empty()
            && row.birth.as_ref().is_some_and(|it| it.made < batch.first && it.reach.is_none_or(is_in_reach))
            && script.catalog.streams_beneath(row).iter().any(|stream| stream.name == batch.stream)
    };
    let beneath = (!batches.is_empty()).then(|| script.catalog.excerpt([name]))?;
    beneath.all().find(|row: &&Derived| batches.iter().any(|batch| lacks(row, batch))).map(|row| row.name.clone())
}
