//! Takes a correction from its brief to its findings, wherever the log is read from.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::future::ready;
use std::sync::Arc;

use epzilla_catalog::{Barrier, Corrected, CorrectionStart, Derived, Input, LogStart, Serves};
use epzilla_common::LogIndex;
use epzilla_engine::{Output, TableRows, Watch};
use epzilla_model::{Name, Position};
use epzilla_protocol::log::{BackfillBatch, LogPage, ReadLog};
use futures::future::{BoxFuture, OptionFuture, join};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;

use super::Brief;
use super::comparison::{Comparison, Finding, has_state};
use super::focus::Focus;
use crate::compute::rehearsal::guarded;
use crate::compute::{Archive, Error, Need, Origin, Rehearsal, Script};

type Result<T> = std::result::Result<T, Error>;
pub type Pending<'a, T> = BoxFuture<'a, Result<T>>;

/// Where a correction reads and computes.
pub trait Studio {
    /// Whether the log can be read from there. If not, the next start is tried.
    fn reaches<'a>(&'a self, start: &'a LogStart) -> Pending<'a, bool>;
    fn origin<'a>(&'a self, script: &'a Script, barrier: &'a Barrier) -> Pending<'a, Origin>;
    fn page<'a>(&'a self, request: &'a ReadLog) -> Pending<'a, LogPage>;
    fn batch(&self, index: LogIndex) -> Pending<'_, BackfillBatch>;
    fn work<T: Send + 'static>(&self, work: impl FnOnce() -> Result<T> + Send + 'static) -> Pending<'_, T>;

    /// One for each rehearsal.
    fn watch(&self) -> Option<Watch> {
        None
    }

    /// All its rehearsals have come this far, with so much more effort.
    fn report(&self, _position: Position, _effort: u64) -> BoxFuture<'_, ()> {
        ready(()).boxed()
    }
}

/// It follows the log until the handover. `None` if the log no longer reaches back far enough.
pub async fn work_off(brief: &Arc<Brief>, studio: &impl Studio) -> Result<Option<Vec<Finding>>> {
    let script = brief.script.clone();
    let groups = studio.work(move || groups(script)).await?;
    let job = Job { brief, studio, reached: Mutex::default() };
    let mut findings = BTreeMap::new();
    let mut open = FuturesUnordered::from_iter(groups.into_iter().map(|names| job.compare(names)));
    job.report(None, 0).await;
    while let Some((mut names, outcome)) = open.next().await {
        match outcome {
            // The others must not suffer from it.
            Err(error) if error.panicked_at.is_some() && names.len() > 1 => {
                open.extend([names.split_off(names.len() / 2), names].map(|half| job.compare(half)));
            }
            Err(error) if error.panicked_at.is_some() => {
                let troubles = [(names[0].clone(), format!("late events are not evaluated, because {error}"))].into();
                findings.insert(
                    names.clone(),
                    Finding { names: names.into_iter().collect(), troubles, ..Finding::default() },
                );
                job.report(None, 0).await;
            }
            outcome => match outcome? {
                Some(finding) => _ = findings.insert(names, finding),
                None => return Ok(None),
            },
        }
    }
    Ok(Some(findings.into_values().collect()))
}

/// For a caller that may block.
pub fn work_off_in(brief: &Arc<Brief>, archive: &mut impl Archive) -> Result<Option<Vec<Finding>>> {
    work_off(brief, &Blocking(RefCell::new(archive))).now_or_never().expect("nothing is waited for")
}

/// Keeps apart the definitions for which some keys are enough, and those that have a start of their own.
fn groups(script: Script) -> Result<Vec<Vec<Name>>> {
    let (program, own) = (script.program()?, BTreeSet::from_iter(&script.names));
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    let older = script.correction.iter().flat_map(|it| &it.starts).find(|it| it.serves == Serves::Older);
    // Whether it has state from that start's checkpoint for sure, and whether it may have.
    let age = |row: &Derived| {
        let first = older?.start.checkpoint.as_ref().filter(|_| !row.operators.is_empty())?.position;
        let is_older = row.birth.as_ref().is_none_or(|birth| birth.made < first);
        Some((is_older, is_older || row.kept_states().next().is_some()))
    };
    let all_have_keys = Focus::new(&script, &program).is_some();
    for set in &program.sets {
        let names = set.members.iter().map(|member| &program.definitions[*member].signature.name);
        let names = Vec::from_iter(names.filter(|name| own.contains(name)).cloned());
        let alone = || epzilla_definitions::load(&script.catalog, &names).program;
        let has_keys = all_have_keys || Focus::new(&script, &alone()).is_some();
        let offers = script.correction.iter().flat_map(|it| it.starts.iter().map(|start| it.offers(start, &names)));
        let age = names.iter().filter_map(|name| script.catalog.get(name)).filter_map(age).max();
        groups.entry((has_keys, Vec::from_iter(offers), age)).or_default().extend(names);
    }
    Ok(groups.into_values().filter(|names| !names.is_empty()).collect())
}

struct Job<'a, S> {
    brief: &'a Arc<Brief>,
    studio: &'a S,
    /// By each group's first name.
    reached: Mutex<BTreeMap<Name, Position>>,
}

impl<S: Studio> Job<'_, S> {
    fn compare(&self, names: Vec<Name>) -> impl Future<Output = (Vec<Name>, Result<Option<Finding>>)> {
        self.reached.lock().insert(names[0].clone(), Position(0));
        async move {
            let outcome = self.follow(&names).await;
            self.reached.lock().remove(&names[0]);
            (names, outcome)
        }
    }

    async fn report(&self, reached: Option<(&Name, Position)>, effort: u64) {
        let least = {
            let mut all = self.reached.lock();
            all.extend(reached.map(|(name, position)| (name.clone(), position)));
            all.values().min().copied()
        };
        self.studio.report(least.unwrap_or(Position(u64::MAX)), effort).await;
    }

    /// It reads each page while it computes the one before.
    async fn follow(&self, names: &[Name]) -> Result<Option<Finding>> {
        let Some(mut comparison) = self.begin(names).await? else { return Ok(None) };
        loop {
            let request = comparison.retelling.request();
            let reading = OptionFuture::from(request.as_ref().map(|request| self.studio.page(request)));
            let (page, computed) = join(reading, self.use_up(&names[0], comparison)).await;
            comparison = computed?;
            match page {
                Some(page) => comparison.retelling.feed(page?),
                None => return self.studio.work(move || Ok(Some(comparison.finish()))).await,
            }
        }
    }

    async fn use_up(&self, first: &Name, mut comparison: Box<Comparison>) -> Result<Box<Comparison>> {
        let mut batch = None;
        loop {
            let before = comparison.effort();
            let need;
            let advance = move || {
                batch.map_or(Ok(()), |batch| comparison.retelling.feed_backfill(batch))?;
                guarded(|| comparison.advance()).map(|need| (comparison, need))
            };
            (comparison, need) = self.studio.work(advance).await?;
            self.report(Some((first, comparison.retelling.position())), comparison.effort() - before).await;
            let Need::Backfill(index) = need else { return Ok(comparison) };
            batch = Some(self.studio.batch(index).await?);
        }
    }

    /// From the first start that serves.
    async fn begin(&self, names: &[Name]) -> Result<Option<Box<Comparison>>> {
        let Brief { correction, script, .. } = &**self.brief;
        let mut late = Corrected::so_far(&script.catalog);
        late.extend(correction.arrears.iter().map(|(stream, arrears)| (stream.clone(), arrears.end)));
        for offered in correction.starts.iter().filter(|start| correction.offers(start, names)) {
            let CorrectionStart { start, serves, has_arrears, .. } = offered.clone();
            if !self.studio.reaches(&start).await? {
                continue;
            }
            let mut script =
                Script { names: names.into(), start: LogStart { late: late.clone(), ..start }, ..script.clone() };
            script.stand_ins = self.stand_ins(&script).await?;
            if let Some(oldest) = correction.oldest().filter(|_| has_arrears)
                && self.studio.reaches(oldest).await?
            {
                let bare = Script::new(script.catalog.clone(), Vec::new(), oldest.clone(), script.end);
                script.lead_in = self.origin(&bare).await?.map(|origin| (origin.barrier, origin.catalog));
            }
            let (origin, brief, watch) = (self.origin(&script).await?, self.brief.clone(), self.studio.watch());
            let start = move || {
                let (log, told) =
                    (origin.as_ref().map(|it| it.catalog.clone()).unwrap_or_default(), script.open(origin.as_ref())?);
                let parts = script.open_parts(origin)?;
                let is_seeded = has_state(&script, &log, parts.as_ref());
                let will_do = match serves {
                    Serves::All => true,
                    Serves::Known | Serves::Doubted => is_seeded,
                    Serves::Older => is_seeded || parts.is_some(),
                };
                // Without the late events that were waiting there, it knows less than the definitions do.
                let is_seeded = is_seeded && (!has_arrears || script.lead_in.is_some());
                will_do
                    .then(|| Comparison::new(brief, script, told, (parts, is_seeded), watch).map(Box::new))
                    .transpose()
            };
            if let Some(comparison) = self.studio.work(start).await? {
                return Ok(Some(comparison));
            }
        }
        Ok(None)
    }

    async fn origin(&self, script: &Script) -> Result<Option<Origin>> {
        let barrier = script.start.checkpoint.as_ref();
        OptionFuture::from(barrier.map(|barrier| self.studio.origin(script, barrier))).await.transpose()
    }

    /// For the tables that are younger than a stream: their rows when the correction was planned.
    async fn stand_ins(&self, script: &Script) -> Result<BTreeMap<Name, TableRows>> {
        let (tables, streams): (Vec<_>, Vec<_>) = script.inputs().into_iter().partition(Input::is_table);
        let known = script.start.checkpoint.iter().flat_map(|barrier| &barrier.tables).map(|it| &it.version);
        let is_young = |table: &Input| {
            streams.iter().any(|stream| stream.created < table.created)
                && !known.clone().any(|it| it.name == table.name && it.created == table.created)
        };
        let tables = Vec::from_iter(tables.into_iter().filter(is_young).map(|table| table.name));
        if tables.is_empty() {
            return Ok(BTreeMap::new());
        }
        let (start, end) = (script.start.clone(), self.brief.correction.planned_at);
        let script = Script { tables: tables.clone(), ..Script::new(script.catalog.clone(), Vec::new(), start, end) };
        let (origin, watch) = (self.origin(&script).await?, self.studio.watch());
        let mut rehearsal = self.studio.work(move || Rehearsal::start(script, origin, watch).map(Box::new)).await?;
        while let Some(request) = rehearsal.retelling.request() {
            rehearsal.retelling.feed(self.studio.page(&request).await?);
            let use_up = move || {
                while rehearsal.advance(&mut Output::default())?.is_none() {}
                Ok(rehearsal)
            };
            rehearsal = self.studio.work(use_up).await?;
        }
        Ok(tables.into_iter().filter_map(|name| Some((name.clone(), rehearsal.table(&name)?))).collect())
    }
}

struct Blocking<'a, A>(RefCell<&'a mut A>);

impl<A: Archive> Studio for Blocking<'_, A> {
    fn reaches<'a>(&'a self, start: &'a LogStart) -> Pending<'a, bool> {
        ready(self.0.borrow_mut().turn_to(start)).boxed()
    }

    fn origin<'a>(&'a self, script: &'a Script, barrier: &'a Barrier) -> Pending<'a, Origin> {
        ready(self.0.borrow_mut().origin(script, barrier)).boxed()
    }

    fn page<'a>(&'a self, request: &'a ReadLog) -> Pending<'a, LogPage> {
        ready(self.0.borrow_mut().page(request)).boxed()
    }

    fn batch(&self, index: LogIndex) -> Pending<'_, BackfillBatch> {
        ready(self.0.borrow_mut().backfill(index)).boxed()
    }

    fn work<T: Send + 'static>(&self, work: impl FnOnce() -> Result<T> + Send + 'static) -> Pending<'_, T> {
        ready(work()).boxed()
    }
}
