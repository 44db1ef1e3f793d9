//! The alerts that have left the log before their sink has delivered them.
//!
//! The log is cut by size, whoever has filled it. So what a sink still needs is first copied here, where each sink's
//! alerts lie in files of their own. When this is full too, the sink that holds the most gives way.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use epzilla_alerts::{Item, Selector};
use epzilla_model::codec::Envelope;
use epzilla_model::{Name, Position, Time};
use epzilla_store::{Disk, Result, read_sealed, write_file};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{PAGE_BYTES, Page, Seek};

const FOLDER: &str = "undelivered";
const INDEX: &str = "index";
static INDEX_FORMAT: Envelope = Envelope { what: "an index of undelivered alerts", magic: *b"EPZX", version: 1 };
static RUN_FORMAT: Envelope = Envelope { what: "undelivered alerts", magic: *b"EPZY", version: 1 };
const RUN_BYTES: usize = 4 * PAGE_BYTES;

/// Which alerts are each sink's, and where it goes on.
pub type Places = BTreeMap<Name, (Selector, Seek)>;

pub struct Undelivered {
    disk: Arc<dyn Disk>,
    /// As on the disk. Only one task changes it.
    index: Mutex<Arc<Index>>,
}

/// A place between two items of the log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mark {
    /// The items before it.
    pub count: u64,
    /// The last of those is just before this.
    pub since: Position,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Index {
    /// The items between these have been looked through. Some before them were cut unseen.
    from: Mark,
    until: Mark,
    sinks: BTreeMap<Name, Held>,
    next_file: u64,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Held {
    /// After the last of its alerts that has been given up.
    lost: Mark,
    files: VecDeque<File>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct File {
    number: u64,
    /// The index's, when it was written.
    from: Mark,
    end: Mark,
    /// Of its latest alert's page.
    time: Time,
    bytes: u64,
}

/// Some of one sink's alerts, each with the mark after it.
#[derive(Default, Serialize, Deserialize)]
struct Run(#[serde(with = "epzilla_alerts::page")] Vec<(Mark, Item)>);

#[derive(Debug, PartialEq)]
pub enum Found {
    /// At least one.
    Alerts(Vec<(Mark, Item)>),
    /// The sink has nothing before this count.
    NothingBefore(u64),
    /// It may have had some before this count, which cannot be given.
    LostBefore(u64),
}

impl Mark {
    fn before(page: &Page) -> Self {
        Self { count: page.first, since: page.since }
    }

    /// Whether a reader wants nothing before it.
    fn is_behind(self, reader: Seek) -> bool {
        match reader {
            Seek::Count(count) => self.count <= count,
            Seek::Position(position) => self.since <= position,
        }
    }
}

impl Undelivered {
    /// With a damaged index it starts empty, and so says of all earlier alerts that they have expired.
    pub fn open(disk: Arc<dyn Disk>) -> Result<Self> {
        let index = match read_sealed(&*disk, &path(INDEX), &INDEX_FORMAT) {
            Err(error) if error.is_damage() => {
                tracing::error!("{error}; sinks must get those alerts from another accumulator");
                None
            }
            read => read?,
        };
        Ok(Self { disk, index: Mutex::new(Arc::new(index.unwrap_or_default())) })
    }

    /// Does not block.
    pub fn is_empty(&self) -> bool {
        self.index().sinks.is_empty()
    }

    /// For a reader whose start is no longer in the log.
    pub fn read(&self, sink: &Name, reader: Seek) -> Found {
        let index = self.index();
        let held = index.sinks.get(sink);
        let file = held.and_then(|held| held.files.iter().find(|file| !file.end.is_behind(reader)));
        let start = file.map_or(index.from, |file| file.from).max(held.map(|held| held.lost).unwrap_or_default());
        if !start.is_behind(reader) {
            return Found::LostBefore(start.count);
        }
        let Some(file) = file else { return Found::NothingBefore(index.until.count) };
        let run = read_sealed(&*self.disk, &path(file.number), &RUN_FORMAT);
        let Ok(Some(Run(mut alerts))) = run.inspect_err(|error| tracing::error!("{error}")) else {
            return Found::LostBefore(file.end.count);
        };
        alerts.retain(|(mark, _)| !mark.is_behind(reader));
        Found::Alerts(alerts)
    }

    /// Takes what sinks need of consecutive pages. Then it forgets what has been delivered, and gives up what is from
    /// before `horizon` or beyond `most_bytes`. All of that is durable on return.
    pub fn update(
        &self,
        pages: impl Iterator<Item = Result<Page>>,
        places: &Places,
        horizon: Time,
        most_bytes: u64,
    ) -> Result<()> {
        let mut index = Index::clone(&self.index());
        let outcome = self.take(&mut index, pages, places).and_then(|()| {
            index.forget(places);
            index.give_up(horizon, most_bytes);
            if index != *self.index() {
                write_file(&*self.disk, &path(INDEX), &INDEX_FORMAT.seal(&index))?;
                *self.index.lock() = Arc::new(index);
            }
            Ok(())
        });
        self.remove_unused_files();
        outcome
    }

    fn take(&self, index: &mut Index, pages: impl Iterator<Item = Result<Page>>, places: &Places) -> Result<()> {
        let mut open = BTreeMap::<Name, (Run, usize, Time)>::new();
        let by_label = Vec::from_iter(places.values().map(|(selector, _)| selector).filter(|it| !it.labels.is_empty()));
        for page in pages {
            let page = page?;
            if page.first > index.until.count {
                for (sink, (run, _, time)) in std::mem::take(&mut open) {
                    self.store(index, &sink, &run, time)?;
                }
                (index.from, index.until) = (Mark::before(&page), Mark::before(&page));
            }
            for (count, (position, item)) in (page.first + 1..).zip(page.items) {
                let mark = Mark { count, since: position.plus(1) };
                let is_new = count > index.until.count;
                index.until = index.until.max(mark);
                // Those that choose by label are few, and the others are found by name.
                let named = item.header.sinks.iter().filter_map(|sink| Some(&places.get(sink)?.0));
                let selectors = named.filter(|it| it.labels.is_empty()).chain(by_label.iter().copied());
                for Selector { sink, .. } in selectors.filter(|it| is_new && it.admits(&item)) {
                    if !needs(places, sink, mark) {
                        continue;
                    }
                    let (run, weight, time) =
                        open.entry(sink.clone()).or_insert_with(|| (Run::default(), 0, page.time));
                    (*weight, *time) = (*weight + item.weight(), page.time);
                    run.0.push((mark, item.clone()));
                    if *weight >= RUN_BYTES {
                        self.store(index, sink, &std::mem::take(run), *time)?;
                        *weight = 0;
                    }
                }
            }
        }
        open.iter().try_for_each(|(sink, (run, _, time))| self.store(index, sink, run, *time))
    }

    fn store(&self, index: &mut Index, sink: &Name, run: &Run, time: Time) -> Result<()> {
        let Some(&(end, _)) = run.0.last() else { return Ok(()) };
        let (number, bytes) = (index.next_file, RUN_FORMAT.seal(run));
        write_file(&*self.disk, &path(number), &bytes)?;
        index.next_file += 1;
        let file = File { number, from: index.from, end, time, bytes: bytes.len() as u64 };
        index.sinks.entry(sink.clone()).or_default().files.push_back(file);
        Ok(())
    }

    /// What it fails to remove now, it removes next time.
    fn remove_unused_files(&self) {
        let index = self.index();
        let used: BTreeSet<_> = index.sinks.values().flat_map(|held| &held.files).map(|file| file.number).collect();
        for name in self.disk.list(FOLDER).unwrap_or_default() {
            if name != INDEX && !name.parse().is_ok_and(|number| used.contains(&number)) {
                _ = self.disk.remove(&path(name));
            }
        }
    }

    fn index(&self) -> Arc<Index> {
        self.index.lock().clone()
    }
}

impl Index {
    fn forget(&mut self, places: &Places) {
        self.sinks.retain(|sink, held| {
            held.files.retain(|file| needs(places, sink, file.end));
            !held.files.is_empty() || needs(places, sink, held.lost)
        });
    }

    fn give_up(&mut self, horizon: Time, most_bytes: u64) {
        let mut sizes = Vec::new();
        for held in self.sinks.values_mut() {
            while held.files.front().is_some_and(|file| file.time < horizon) {
                held.lose_oldest();
            }
            sizes.push((held.files.iter().map(|file| file.bytes).sum::<u64>(), held));
        }
        while sizes.iter().map(|(bytes, _)| bytes).sum::<u64>() > most_bytes
            && let Some((bytes, held)) = sizes.iter_mut().max_by_key(|(bytes, _)| *bytes)
        {
            *bytes -= held.lose_oldest();
        }
    }
}

impl Held {
    /// Returns the bytes that it frees.
    fn lose_oldest(&mut self) -> u64 {
        let Some(file) = self.files.pop_front() else { return 0 };
        self.lost = file.end;
        file.bytes
    }
}

/// Whether the sink exists, and has yet to deliver the item before `mark`.
fn needs(places: &Places, sink: &Name, mark: Mark) -> bool {
    places.get(sink).is_some_and(|(_, place)| !mark.is_behind(*place))
}

fn path(name: impl std::fmt::Display) -> String {
    format!("{FOLDER}/{name}")
}

#[cfg(test)]
mod tests {
    use epzilla_alerts::Header;
    use epzilla_store::MemoryDisk;

    use super::*;
    use crate::tests::history::alert;

    /// Ten to a page and two to a position. Every 25th is for `pager`, none is for `idle`, and the rest are for `noisy`.
    fn pages(numbers: std::ops::Range<u64>) -> impl Iterator<Item = Result<Page>> {
        let item = |count: u64| {
            let (mut item, sink) =
                (alert(count, 0, 100).item, if count.is_multiple_of(25) { "pager" } else { "noisy" });
            let labels = vec![("to".into(), sink.into())];
            item.header = Header { sinks: vec![sink.into()], labels, ..Header::clone(&item.header) }.share();
            (Position(count.div_ceil(2)), item)
        };
        numbers.map(move |number| {
            let (first, time) = (10 * number, Time(number as i64));
            let items = (first + 1..=first + 10).map(item).collect();
            Ok(Page { first, since: Position(first / 2 + u64::from(first > 0)), time, items, ..Page::default() })
        })
    }

    fn places(pager: u64) -> Places {
        [place("pager", pager), place("noisy", 0), place("idle", 0)].into()
    }

    fn place(sink: &str, count: u64) -> (Name, (Selector, Seek)) {
        (sink.into(), (Selector { sink: sink.into(), ..Selector::default() }, Seek::Count(count)))
    }

    /// The counts of its alerts up to the end or to a gap, and what it then finds.
    fn all(kept: &Undelivered, sink: &str, mut from: Seek) -> (Vec<u64>, Found) {
        let mut counts = Vec::new();
        loop {
            match kept.read(&sink.into(), from) {
                Found::Alerts(alerts) => counts.extend(alerts.iter().map(|(mark, _)| mark.count)),
                end => return (counts, end),
            }
            from = Seek::Count(counts[counts.len() - 1]);
        }
    }

    #[test]
    fn only_the_sink_that_holds_most_gives_way_and_no_crash_loses_anything() {
        for seed in 0..60 {
            let device = MemoryDisk::default();
            let update = |kept: &Undelivered, numbers| kept.update(pages(numbers), &places(25), Time(0), 6_000);
            let kept = Undelivered::open(device.mount()).unwrap();
            update(&kept, 0..4).unwrap();
            device.halt_after(seed);
            _ = update(&kept, 4..8);
            device.crash(seed);
            let kept = Undelivered::open(device.mount()).unwrap();
            [4..8, 8..11].into_iter().for_each(|numbers| update(&kept, numbers).unwrap());

            assert_eq!(
                all(&kept, "pager", Seek::Count(25)),
                (vec![50, 75, 100], Found::NothingBefore(110)),
                "seed {seed}"
            );
            assert_eq!(all(&kept, "pager", Seek::Position(Position(38))), (vec![75, 100], Found::NothingBefore(110)));
            assert_eq!(all(&kept, "idle", Seek::Count(0)), (vec![], Found::NothingBefore(110)));
            assert_eq!(all(&kept, "noisy", Seek::Count(0)), (vec![], Found::LostBefore(80)));
            assert_eq!(all(&kept, "noisy", Seek::Count(80)).0.len(), 29);
        }
    }

    #[test]
    fn an_alert_is_kept_for_each_sink_that_names_or_chooses_it() {
        let kept = Undelivered::open(MemoryDisk::default().mount()).unwrap();
        let mut places = Places::from([place("pager", 0), place("chat", 25)]);
        places.values_mut().for_each(|(selector, _)| selector.labels = Selector::parse_labels("to=pager").unwrap());
        kept.update(pages(0..8), &places, Time(0), u64::MAX).unwrap();
        assert_eq!(all(&kept, "pager", Seek::Count(0)).0, [25, 50, 75]);
        assert_eq!(all(&kept, "chat", Seek::Count(25)).0, [50, 75]);
    }

    #[test]
    fn a_gap_or_a_damaged_file_costs_only_its_own_alerts() {
        let disk = MemoryDisk::default().mount();
        let kept = Undelivered::open(disk.clone()).unwrap();
        let only_pager = [place("pager", 0)].into();
        for numbers in [0..3, 6..8, 8..11] {
            kept.update(pages(numbers), &only_pager, Time(0), u64::MAX).unwrap();
        }
        assert_eq!(all(&kept, "pager", Seek::Count(0)), (vec![25], Found::LostBefore(60)));
        assert_eq!(all(&kept, "pager", Seek::Count(60)), (vec![75, 100], Found::NothingBefore(110)));
        write_file(&*disk, &path(1), b"damaged").unwrap();
        assert_eq!(all(&kept, "pager", Seek::Count(60)), (vec![], Found::LostBefore(75)));
    }

    #[test]
    fn what_is_delivered_goes_and_what_is_old_or_was_never_seen_has_expired() {
        let disk = MemoryDisk::default().mount();
        let kept = Undelivered::open(disk.clone()).unwrap();
        kept.update(pages(2..5), &places(0), Time(0), u64::MAX).unwrap();
        assert_eq!(all(&kept, "idle", Seek::Count(19)), (vec![], Found::LostBefore(20)));
        assert_eq!(all(&kept, "pager", Seek::Count(20)), (vec![25, 50], Found::NothingBefore(50)));

        kept.update(pages(5..8), &places(0), Time(5), u64::MAX).unwrap();
        assert_eq!(all(&kept, "pager", Seek::Count(49)), (vec![], Found::LostBefore(50)));
        assert_eq!(all(&kept, "pager", Seek::Count(50)), (vec![75], Found::NothingBefore(80)));

        kept.update(pages(8..8), &[place("pager", 75)].into(), Time(5), u64::MAX).unwrap();
        assert!(kept.is_empty());
        assert_eq!(disk.list(FOLDER).unwrap(), [INDEX]);
    }
}
