//! What the retained log holds, and so where a reading of it must begin and what that still lacks.

use std::collections::{BTreeMap, BTreeSet};

use epzilla_catalog::{Backfilled, Barrier, Catalog, Gap, Input, Key, LogStart};
use epzilla_model::{Clock, Micros, Name, Position, Time};
use epzilla_sql::plan::Reach;

/// The default is a system that has had no event.
#[derive(Clone, Debug, Default)]
pub struct Past {
    /// The first place from which the log can be read, and the later ones in order.
    pub oldest: Anchor,
    pub later: Vec<Anchor>,
    /// At the end of the log.
    pub clocks: Clocks,
    pub position: Position,
    /// The tables that are known to have no rows but those of their declaration.
    pub pristine: BTreeSet<Name>,
    /// For each stream that has accepted late events, the position after the last.
    pub late: BTreeMap<Name, Position>,
}

#[derive(Clone, Debug, Default)]
pub struct Anchor {
    /// `None` is the log's beginning.
    pub checkpoint: Option<Barrier>,
    pub clocks: Clocks,
    /// The definitions whose state it lacks, because they were in the background.
    pub lacking: BTreeSet<Name>,
    /// For each stream whose late events were not all worked off there, where the first of those stands.
    pub arrears: BTreeMap<Name, Position>,
}

/// By stream, each with the edition that created that.
pub type Clocks = BTreeMap<Name, (u64, Clock)>;

/// `None` if the catalog's stream of that name was not there yet.
fn clock(clocks: &Clocks, catalog: &Catalog, stream: &Name) -> Option<Clock> {
    let (created, clock) = clocks.get(stream)?;
    catalog.get::<Input>(stream).filter(|input| input.created == *created).map(|_| *clock)
}

fn latest_event(clocks: &Clocks, catalog: &Catalog, streams: &BTreeSet<Name>) -> Option<Time> {
    let clocks = streams.iter().filter_map(|stream| clock(clocks, catalog, stream));
    clocks.filter(|clock| clock.events > 0).map(|clock| clock.latest_event).max()
}

/// The earliest event time that matters to rows from `from` on.
fn horizon(from: Time, length: Option<Micros>) -> Time {
    length.map_or(Time::START, |length| from.plus(-length))
}

impl Anchor {
    pub fn position(&self) -> Position {
        self.checkpoint.as_ref().map_or(Position(0), |barrier| barrier.position)
    }

    pub fn is_whole(&self) -> bool {
        self.lacking.is_empty()
    }

    pub fn watermark(&self, catalog: &Catalog, stream: &Name) -> Time {
        clock(&self.clocks, catalog, stream).unwrap_or_default().watermark
    }

    /// The greatest time of these streams' events before it. `None` if there are none.
    fn latest_event(&self, catalog: &Catalog, streams: &BTreeSet<Name>) -> Option<Time> {
        latest_event(&self.clocks, catalog, streams)
    }
}

impl Past {
    /// The least of these streams' watermarks.
    pub fn watermark(&self, catalog: &Catalog, streams: &BTreeSet<Name>) -> Time {
        let watermark = |stream| clock(&self.clocks, catalog, stream).unwrap_or_default().watermark;
        streams.iter().map(watermark).min().unwrap_or(Time::START)
    }

    /// The greatest time of their events so far. `None` if there are none.
    pub fn latest_event(&self, catalog: &Catalog, streams: &BTreeSet<Name>) -> Option<Time> {
        latest_event(&self.clocks, catalog, streams)
    }

    /// The latest place from which each reach gets all that is retained for its rows from that time on.
    pub fn start(&self, catalog: &Catalog, needs: &[(&Reach, Time)]) -> LogStart {
        let backfill = BTreeMap::from_iter(
            needs.iter().flat_map(|(reach, from)| self.backfill(catalog, reach, *from)).map(|row| (row.first, row)),
        );
        let suffices = |anchor: &&Anchor| {
            let has_all = |(reach, from): &(&Reach, Time)| {
                let horizon = horizon(*from, reach.certain);
                let mut with_late = reach.streams.iter().filter(|it| self.late.get(it) > Some(&anchor.position()));
                // A late event from before the anchor's watermark is told as if it were at it, so that must not matter.
                anchor.latest_event(catalog, &reach.streams) < Some(horizon)
                    && with_late.all(|stream| anchor.watermark(catalog, stream) < horizon)
            };
            backfill.is_empty() && needs.iter().all(has_all)
        };
        let anchor = self.later.iter().rfind(suffices).unwrap_or(&self.oldest);
        let streams = BTreeSet::from_iter(needs.iter().flat_map(|(reach, _)| &reach.streams));
        LogStart { backfill: backfill.into_values().cloned().collect(), ..self.start_at(catalog, anchor, &streams) }
    }

    /// Without backfill.
    pub fn start_at(&self, catalog: &Catalog, anchor: &Anchor, streams: &BTreeSet<&Name>) -> LogStart {
        let late = self.late.iter().filter(|(stream, end)| streams.contains(stream) && **end > anchor.position());
        let watermark = |stream: &Name| Some((stream.clone(), clock(&anchor.clocks, catalog, stream)?.watermark));
        LogStart {
            checkpoint: anchor.checkpoint.clone(),
            watermarks: streams.iter().copied().filter_map(watermark).collect(),
            backfill: Vec::new(),
            late: late.map(|(stream, end)| (stream.clone(), *end)).collect(),
        }
    }

    /// The retained batches of history that can matter to its rows from that time on.
    pub fn backfill<'a>(
        &self,
        catalog: &'a Catalog,
        reach: &Reach,
        from: Time,
    ) -> impl Iterator<Item = &'a Backfilled> {
        catalog.starting_at::<Backfilled>(Key::Number(self.oldest.position().0)).filter(move |row| {
            reach.streams.contains(&row.stream)
                && catalog.get::<Input>(&row.stream).is_some_and(|input| input.created == row.created)
                && row.latest >= horizon(from, reach.certain)
        })
    }

    /// What has been cut off the log, whatever was backfilled.
    pub fn cut(&self, catalog: &Catalog, reach: &Reach) -> Option<Gap> {
        self.oldest.latest_event(catalog, &reach.streams).map(|since| gap_since(since, reach.nominal))
    }

    /// What all of the retained log lacks of it. History that was backfilled is taken to lead up to the log.
    pub fn gap(&self, catalog: &Catalog, reach: &Reach) -> Option<Gap> {
        let lacking = |stream: &Name| {
            let one = Reach { streams: [stream.clone()].into(), ..reach.clone() };
            let cut = self.oldest.latest_event(catalog, &one.streams)?;
            self.backfill(catalog, &one, Time::START).map(|row| row.earliest.plus(-1)).chain([cut]).min()
        };
        reach.streams.iter().filter_map(lacking).max().map(|since| gap_since(since, reach.nominal))
    }
}

pub fn gap_since(since: Time, reach: Option<Micros>) -> Gap {
    Gap { since, until: reach.map(|length| since.plus(length)) }
}
