//! Delivers a sink's alerts, and writes its progress into the catalog afterwards.
//!
//! So nothing is skipped, and what a failover repeats has the same id. One task does three things side by side: it reads
//! pages of alerts into the `schedule`, has the deliveries under way that this allows, and saves the `progress`. An alert
//! is *settled* once it has been delivered, silenced, or refused and set aside.

mod announcements;
mod history;
mod incidents;
pub mod offer;
mod outgoing;
mod progress;
mod reader;
mod schedule;

use std::convert::Infallible;
use std::time::Duration;

use epzilla_alerts::{Selector, page};
use epzilla_catalog::{self as catalog, Catalog, Delivery, Exceptions, Refused, Silence, Table, Withheld};
use epzilla_model::{Digest, Time, words};
use epzilla_protocol::alerts::Start;
use epzilla_protocol::catalog::Latest;
use epzilla_protocol::sinks::SetAside;
use futures::future::Fuse;
use futures::stream::{self, FuturesUnordered};
use futures::{FutureExt, StreamExt};
pub use outgoing::{Outgoing, Status, one_line, text_of};
use progress::Progress;
use reader::{Page, Reader};
use schedule::{Ending, Flight, Limits, Schedule};
use tokio::time::{Instant, sleep_until};

use crate::connector::{Receiver, Sink, SinkKind};
use crate::failure::{Failure, Result};
use crate::options::Options;
use crate::options::rule::{self, ON_GAP, Rule};
use crate::registry;
use crate::supervisor::Job;

/// For every sink.
pub const RULES: &[Rule] = &[
    Rule::optional("labels", |text| Selector::parse_labels(text).map(drop)),
    Rule::optional("owner", rule::word).needs("labels"),
    Rule::optional("rate", |text| rule::number(text, 0.1..=1e6)),
    Rule::optional("withdrawals", |text| rule::one_of(text, &["send", "skip"])),
    ON_GAP,
];
/// For those that can have several deliveries under way.
pub const CONCURRENT: &[Rule] =
    &[Rule::optional("order_by", rule::text), Rule::optional("concurrency", |text| rule::number(text, 1.0..=1_024.0))];
pub const CONCURRENCY: usize = 256;

/// A failover repeats about this much at most.
const SAVE_EVERY: Duration = Duration::from_millis(250);
/// While alerts only wait, a save brings news of silences.
const SAVE_WAITING_EVERY: Duration = Duration::from_secs(1);
/// Without alerts the progress is saved too, so that it does not expire.
const SAVE_IDLE_EVERY: Duration = Duration::from_secs(60);
/// No delivery starts while a save takes longer, since another may lead by now.
const SAVE_WITHIN: Duration = Duration::from_secs(1);
/// No more is read while so much waits.
const MOST_WAITING_BYTES: usize = 16 << 20;

struct Feeder<'a> {
    job: &'a Job,
    options: &'a Options,
    kind: &'static SinkKind,
    selector_digest: Digest,
    schedule: Schedule<Outgoing>,
    progress: Progress,
    bytes: usize,
    silences: Catalog,
    /// Whether any alert has been settled since the last save began.
    is_dirty: bool,
}

enum Outcome {
    Delivered(usize),
    SetAside,
    Failed(Failure),
}

pub async fn feed(job: Job, row: catalog::Sink) -> Result<Infallible> {
    let options = Options(epzilla_definitions::sink_options(&row));
    let kind = registry::sink(&options)?;
    let sink = (kind.open)(&options).await?;
    let catalog = job.dispatchers.call(&Latest { tables: vec![Table::Delivery] }).await?;
    let saved = catalog.get(&row.name).filter(|it: &&Delivery| it.created == row.created);
    let mut saved = saved.ok_or("its place is not known yet")?.clone();
    let mut loaded = saved.clone();
    if loaded.cursor.take_if(|cursor| Some(cursor.system) != job.member.system()).is_some() {
        (loaded.settled, loaded.exceptions) = (Vec::new(), None);
    }
    let selector = epzilla_definitions::selector(&row);
    let selector_digest = Digest::of(&selector);
    loaded.exceptions.take_if(|exceptions| exceptions.selector != selector_digest);
    let reader = Reader {
        job: job.clone(),
        selector,
        from: loaded.cursor.map_or(Start::Position(loaded.position), Start::After),
        skips_gaps: options.says("on_gap", "skip"),
        takes_withdrawals: takes_withdrawals(kind, &options),
        is_for_pager: kind.receiver == Receiver::Pager,
        incidents: None,
    };
    let mut pages = Box::pin(stream::unfold(reader, next_page));
    let (schedule, progress) = (Schedule::new(limits(kind, &options), Instant::now()), Progress::new(loaded));
    let mut feeder = Feeder {
        job: &job,
        options: &options,
        kind,
        selector_digest,
        schedule,
        progress,
        bytes: 0,
        silences: catalog,
        is_dirty: false,
    };
    let (mut flights, mut saving) = (FuturesUnordered::new(), Box::pin(Fuse::terminated()));
    let (mut save_begun, mut is_saving) = (Instant::now(), false);
    loop {
        let now = Instant::now();
        let may_start = !is_saving || now < save_begun + SAVE_WITHIN;
        while may_start && let Some(flight) = feeder.schedule.start(now) {
            flights.push(fly(&job, &row, &*sink, flight));
        }
        let (due, save_due) = (feeder.schedule.due().filter(|_| may_start), save_begun + feeder.save_gap());
        tokio::select! {
            biased;
            outcome = &mut saving => {
                let (row, catalog) = outcome?;
                (saved, is_saving) = (row, false);
                feeder.follow(catalog);
                feeder.drop_silenced();
            }
            () = sleep_until(save_due), if !is_saving => {
                saving.set(progress::save(&job, saved.clone(), feeder.progress.to_save()).fuse());
                (save_begun, is_saving, feeder.is_dirty) = (Instant::now(), true, false);
            }
            Some((flight, outcome)) = flights.next() => feeder.land(flight, outcome),
            Some(page) = pages.next(), if feeder.bytes < MOST_WAITING_BYTES => feeder.take(page),
            () = sleep_until(due.unwrap_or(now)), if due.is_some() => {}
        }
        feeder.drop_unannounced();
        job.holds(feeder.progress.waiting());
    }
}

/// The columns that `order_by` names.
pub fn ordering_columns(options: &Options) -> impl Iterator<Item = &str> {
    let list = options.get("order_by").filter(|_| !options.says("order_by", "none"));
    words::list(list.unwrap_or_default()).filter(|name| !name.eq_ignore_ascii_case("trigger"))
}

fn takes_withdrawals(kind: &SinkKind, options: &Options) -> bool {
    options.says("withdrawals", "send") || kind.receiver != Receiver::Program && !options.says("withdrawals", "skip")
}

fn limits(kind: &SinkKind, options: &Options) -> Limits {
    let number = |name| options.get(name).and_then(|text| text.parse::<f64>().ok());
    Limits {
        concurrency: number("concurrency").map_or(kind.concurrency, |count| count as usize),
        batch: kind.batch,
        gap: number("rate").or(kind.rate).map(|rate| Duration::from_secs_f64(rate.recip())),
    }
}

/// What has been read goes on being delivered while the reading fails.
async fn next_page(mut reader: Reader) -> Option<(Page, Reader)> {
    loop {
        match reader.next().await {
            Ok(page) => return Some((page, reader)),
            Err(failure) => reader.job.back_off(failure).await,
        }
    }
}

async fn fly(job: &Job, row: &catalog::Sink, sink: &dyn Sink, flight: Flight<Outgoing>) -> (Flight<Outgoing>, Outcome) {
    let outcome = match (sink.deliver(&flight.alerts).await, &flight.alerts[..]) {
        (Ok(count), _) => Outcome::Delivered(count),
        (Err(Failure { is_refusal: true, message, .. }), [refused]) => {
            let alert = Refused {
                sink: row.name.clone(),
                id: refused.delivery_id(),
                count: flight.counts[0],
                time: job.member.host().now(),
                explanation: message,
                page: page::encode(&[((), refused.item.clone())]).into(),
            };
            match job.dispatchers.call(&SetAside { created: row.created, alert }).await {
                Ok(()) => Outcome::SetAside,
                Err(refusal) => Outcome::Failed(refusal.into()),
            }
        }
        (Err(failure), _) => Outcome::Failed(failure),
    };
    (flight, outcome)
}

impl Feeder<'_> {
    fn take(&mut self, Page { alerts, next, frontier, silences }: Page) {
        silences.into_iter().for_each(|catalog| self.follow(catalog));
        let (now, time) = (Instant::now(), self.job.member.host().now());
        if self.progress.read.exceptions.is_none() {
            // What was settled under another selector was not judged under this one.
            let unread = alerts.first().map_or(next.count, |(first, _)| first - 1);
            let known_after = self.progress.read.settled.last().map_or(unread, |(_, last)| unread.max(*last));
            self.progress.read.exceptions =
                Some(Exceptions { selector: self.selector_digest, known_after, stretches: Vec::new() });
            self.is_dirty = true;
        }
        for (count, mut told) in alerts {
            if !self.progress.open(count, now) {
                continue;
            }
            let cause = if told.is_empty() { Withheld::Needless } else { Withheld::Silenced };
            let is_silenced = |alert: &mut Outgoing| is_silenced(&self.silences, self.kind, alert, time);
            for alert in Vec::from_iter(told.extract_if(.., is_silenced)) {
                self.note_silenced(&alert);
            }
            if told.is_empty() {
                self.progress.withhold(count, cause);
                self.settle(count);
            }
            for alert in told {
                self.bytes += alert.bytes();
                self.schedule.push(self.lane(&alert), count, alert);
            }
        }
        self.progress.pass(next, frontier);
        if !self.schedule.is_failing() {
            self.job.is_well();
        }
    }

    fn lane(&self, alert: &Outgoing) -> Digest {
        let all = Digest([0; 2]);
        match (alert.incident, self.options.get("order_by")) {
            _ if self.kind.concurrency == 1 => all,
            (Some(incident), _) => incident,
            (None, Some(_)) if self.options.says("order_by", "none") => alert.id,
            (None, Some(columns)) => {
                let value = |name: &str| match alert.values_of([name].into_iter()).pop().flatten() {
                    None if name.eq_ignore_ascii_case("trigger") => Some(alert.trigger().to_lowercase()),
                    value => value,
                };
                Digest::of(&Vec::from_iter(words::list(columns).map(value)))
            }
            (None, None) if self.kind.receiver == Receiver::Pager => alert.id,
            (None, None) => all,
        }
    }

    fn land(&mut self, flight: Flight<Outgoing>, outcome: Outcome) {
        let job = self.job;
        let ending = match &outcome {
            Outcome::Delivered(count) => {
                self.progress.read.delivered += *count as u64;
                if self.kind.receiver == Receiver::Chat {
                    for alert in &flight.alerts[..*count] {
                        announcements::note_delivered(&mut self.progress.read, alert);
                    }
                }
                Ending::Settled(*count)
            }
            Outcome::SetAside => {
                self.progress.withhold(flight.counts[0], Withheld::Refused);
                Ending::Settled(1)
            }
            Outcome::Failed(failure) => {
                job.report(&failure.message);
                Ending::Failed(|failures| job.pause(failures, failure))
            }
        };
        let settled = self.schedule.finish(flight, ending, Instant::now());
        self.forget(settled);
    }

    fn follow(&mut self, catalog: Catalog) {
        if catalog.revision() >= self.silences.revision() {
            self.silences = catalog;
        }
    }

    /// A silence also takes the alerts that were waiting when it began.
    fn drop_silenced(&mut self) {
        let (now, silences, kind) = (self.job.member.host().now(), &self.silences, self.kind);
        if silences.all::<Silence>().any(|silence| (silence.from..silence.until).contains(&now)) {
            let silenced = self.schedule.remove(|alert| is_silenced(silences, kind, alert, now));
            self.forget_silenced(silenced);
        }
    }

    /// Only an alert whose turn has come is judged, since those before it may yet be delivered or silenced.
    fn drop_unannounced(&mut self) {
        if self.kind.receiver == Receiver::Chat {
            let ends = self.schedule.remove_first(|alert| announcements::ends_unannounced(&self.progress.read, alert));
            self.forget_silenced(ends);
        }
    }

    fn note_silenced(&mut self, alert: &Outgoing) {
        self.progress.read.silenced += 1;
        if self.kind.receiver == Receiver::Chat {
            announcements::note_silenced(&mut self.progress.read, alert);
        }
    }

    fn forget_silenced(&mut self, silenced: Vec<(u64, Outgoing, bool)>) {
        for (count, alert, _) in &silenced {
            self.progress.withhold(*count, Withheld::Silenced);
            self.note_silenced(alert);
        }
        self.forget(silenced);
    }

    fn forget(&mut self, settled: Vec<(u64, Outgoing, bool)>) {
        if !settled.is_empty() && !self.schedule.is_failing() {
            self.job.is_well();
        }
        for (count, alert, is_last) in settled {
            self.bytes -= alert.bytes();
            if is_last {
                self.settle(count);
            }
        }
    }

    fn settle(&mut self, count: u64) {
        self.progress.settle(count);
        self.is_dirty = true;
    }

    fn save_gap(&self) -> Duration {
        match self.bytes {
            _ if self.is_dirty => SAVE_EVERY,
            0 => SAVE_IDLE_EVERY,
            _ => SAVE_WAITING_EVERY,
        }
    }
}

/// What closes an incident always reaches a pager, or one that was opened before the silence would stay open.
fn is_silenced(silences: &Catalog, kind: &SinkKind, alert: &Outgoing, now: Time) -> bool {
    let covers = |Silence { triggers, labels, columns, owner, from, until, .. }: &Silence| {
        (*from..*until).contains(&now)
            && (triggers.is_empty() || triggers.contains(&alert.item.name))
            && owner.as_ref().is_none_or(|owner| alert.item.header.owner.is(owner))
            && labels.iter().all(|label| alert.item.header.labels.contains(label))
            && columns.iter().all(|(column, text)| alert.has_value(column.as_str(), text))
    };
    (alert.status == Status::Firing || kind.receiver != Receiver::Pager) && silences.all().any(covers)
}
