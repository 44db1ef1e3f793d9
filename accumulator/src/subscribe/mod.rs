//! Answers subscribers. They hold no state here, so a slow one holds up nobody.
//!
//! An accumulator that does not serve still gives what it has, which is right. It does not say what has expired, what
//! is oldest, or that nothing is new: a peer knows better.

mod count;
mod search;

use std::collections::BTreeSet;
use std::sync::Arc;

use epzilla_alerts::{Item, Selector, Tally};
use epzilla_common::Cursor;
use epzilla_common::SystemId;
use epzilla_common::rpc::{Answer, Cause, POLL, Refusal};
use epzilla_member::Member;
use epzilla_model::{Name, Position};
use epzilla_protocol::alerts::{AlertPage, CountAlerts, Counted, Criteria, FindAlerts, FoundAlerts, ReadAlerts, Start};
use epzilla_protocol::ingest::GetPosition;
use tokio::time::{Instant, timeout_at};

use crate::alert_log::{Found, Page, Seek};
use crate::role::{Accumulator, Head};

pub async fn read_alerts(accumulator: Arc<Accumulator>, request: ReadAlerts) -> Answer<AlertPage> {
    let _client = Client::count(&accumulator.member);
    let most = accumulator.member.settings().followers;
    if request.sink.is_none() && accumulator.member.beacon().vitals.clients as usize > most {
        return Err(unavailable(&accumulator, &format!("has {most} followers, which is all that it may")));
    }
    let from = request.from;
    Poll::new(&accumulator, request)?.answer(from).await
}

pub async fn find_alerts(
    accumulator: Arc<Accumulator>,
    FindAlerts { before, filter, limit }: FindAlerts,
) -> Answer<FoundAlerts> {
    Poll::new(&accumulator, filter)?.search(before, limit.max(1)).await
}

pub async fn count_alerts(
    accumulator: Arc<Accumulator>,
    CountAlerts { filter, least_step }: CountAlerts,
) -> Answer<Counted> {
    let from = filter.from;
    Poll::new(&accumulator, filter)?.count(from, Tally::new(least_step)).await
}

struct Filter {
    rejects: bool,
    names: BTreeSet<Name>,
    owner: Option<Name>,
    sink: Option<Selector>,
    criteria: Criteria,
}

impl Filter {
    fn admits(&self, item: &Item) -> bool {
        self.sink.as_ref().map_or(item.is_reject() == self.rejects, |sink| sink.admits(item))
            && (self.names.is_empty() || self.names.contains(&item.name))
            && self.owner.as_ref().is_none_or(|owner| *owner == item.header.owner)
            && self.criteria.admit(item)
    }
}

struct Poll<'a> {
    accumulator: &'a Accumulator,
    system: SystemId,
    filter: Filter,
    enough: Option<Position>,
    skips_gaps: bool,
    deadline: Instant,
}

impl<'a> Poll<'a> {
    fn new(accumulator: &'a Accumulator, request: ReadAlerts) -> Answer<Self> {
        let ReadAlerts { rejects, names, owner, sink, criteria, enough, skips_gaps, .. } = request;
        let system =
            accumulator.member.system().ok_or_else(|| unavailable(accumulator, "has not joined a system yet"))?;
        let filter = Filter { rejects, names: names.into_iter().collect(), owner, sink, criteria };
        Ok(Self { accumulator, system, filter, enough, skips_gaps, deadline: Instant::now() + POLL })
    }

    async fn answer(&self, start: Start) -> Answer<AlertPage> {
        let mut page = self.first_page(start).await?;
        while page.items.is_empty() && !self.is_enough(page.frontier) && Instant::now() < self.deadline {
            let is_news = |head: &Head| head.count > page.next.count || self.is_enough(head.frontier());
            if self.until(is_news).await.is_err() && !self.accumulator.head().is_serving() {
                return Err(self.not_serving());
            }
            page = self.scan(Seek::Count(page.next.count), self.skips_gaps).await?;
        }
        Ok(page)
    }

    async fn first_page(&self, start: Start) -> Answer<AlertPage> {
        match start {
            Start::Oldest if !self.accumulator.head().is_serving() => Err(self.not_serving()),
            Start::Oldest => self.scan(Seek::Count(self.oldest().await?), true).await,
            Start::Position(position) => {
                self.until(|head| head.frontier() >= position).await?;
                self.scan(Seek::Position(position), self.skips_gaps).await
            }
            Start::After(cursor) => {
                self.reach(cursor).await?;
                self.scan(Seek::Count(cursor.count), self.skips_gaps).await
            }
        }
    }

    /// A cursor that is ahead may come from a peer, or from before a crash. Only the dispatchers can tell that it is
    /// wrong.
    async fn reach(&self, cursor: Cursor) -> Answer<()> {
        if cursor.system != self.system {
            return Err(
                Cause::Invalid.because(format!("cursor {cursor} is not of this system, which is {}", self.system))
            );
        }
        let all_there_is = async {
            let position = self.accumulator.dispatchers.call(&GetPosition {}).await.ok()?;
            Some(self.accumulator.head_when(|head| head.frontier() >= position).await.count)
        };
        tokio::select! {
            biased;
            reached = self.until(|head| head.count >= cursor.count) => reached,
            Some(count) = all_there_is => {
                let message = format!("cursor {cursor} is past the last alert, which has {}", self.cursor(count));
                if count >= cursor.count { Ok(()) } else { Err(Cause::Invalid.because(message)) }
            }
        }
    }

    /// Waits until the deadline, and not at all while the accumulator does not serve.
    async fn until(&self, condition: impl Fn(&Head) -> bool + Sync) -> Answer<()> {
        let head = self.accumulator.head_when(|head| condition(head) || !head.is_serving());
        match timeout_at(self.deadline, head).await {
            Ok(head) if condition(&head) => Ok(()),
            Ok(_) => Err(self.not_serving()),
            Err(_) => Err(unavailable(self.accumulator, "has not come that far yet")),
        }
    }

    async fn scan(&self, mut from: Seek, skips_gaps: bool) -> Answer<AlertPage> {
        loop {
            if let Some(page) = self.scan_log(from).await? {
                return Ok(page);
            }
            match self.set_aside(from).await {
                Some(Found::Alerts(alerts)) => {
                    let (end, _) = alerts[alerts.len() - 1];
                    let items = alerts.into_iter().filter(|(_, item)| self.filter.admits(item));
                    let items = items.map(|(mark, item)| (mark.count, item)).collect();
                    return Ok(AlertPage { items, next: self.cursor(end.count), frontier: Position(end.since.0 - 1) });
                }
                Some(Found::NothingBefore(count)) if from != Seek::Count(count) => from = Seek::Count(count),
                _ if !skips_gaps || !self.accumulator.head().is_serving() => return Err(self.expired().await),
                Some(Found::LostBefore(count)) => from = Seek::Count(count),
                _ => from = Seek::Count(self.oldest().await?),
            }
        }
    }

    async fn set_aside(&self, from: Seek) -> Option<Found> {
        let sink = self.filter.sink.as_ref()?.sink.clone();
        Some(self.accumulator.with_log(move |alerts| alerts.undelivered.read(&sink, from)).await)
    }

    /// `None` if the start has expired.
    async fn scan_log(&self, from: Seek) -> Answer<Option<AlertPage>> {
        let head = self.accumulator.head();
        let pages = self.pages(from).await?;
        let Some(last) = pages.last() else { return Ok(None) };
        let items = pages.iter().flat_map(|page| from.items(page)).filter(|(_, item)| self.filter.admits(item));
        let written = last.progress.place.position;
        Ok(Some(AlertPage {
            items: items.map(|(count, item)| (count, item.clone())).collect(),
            next: self.cursor(last.end()),
            frontier: if last.end() >= head.count { written.max(head.frontier()) } else { written },
        }))
    }

    /// None if the start has expired.
    async fn pages(&self, from: Seek) -> Answer<Vec<Arc<Page>>> {
        if let Some(pages) = self.accumulator.alerts.read_recent(from) {
            return Ok(pages);
        }
        let pages = self.accumulator.with_log(move |alerts| alerts.read(from)).await;
        Ok(pages.map_err(|error| self.accumulator.unreadable(&error))?.unwrap_or_default())
    }

    async fn oldest(&self) -> Answer<u64> {
        let oldest = self.accumulator.with_log(|alerts| alerts.oldest()).await;
        oldest.map_err(|error| self.accumulator.unreadable(&error))
    }

    async fn expired(&self) -> Refusal {
        match self.oldest().await.map(|count| self.cursor(count)) {
            Ok(_) if !self.accumulator.head().is_serving() => self.not_serving(),
            Ok(oldest) => Cause::Gone.because(format!("those alerts have expired; the oldest cursor is {oldest}")),
            Err(refusal) => refusal,
        }
    }

    fn is_enough(&self, frontier: Position) -> bool {
        self.enough.is_some_and(|enough| frontier >= enough)
    }

    fn cursor(&self, count: u64) -> Cursor {
        Cursor { system: self.system, count }
    }

    fn not_serving(&self) -> Refusal {
        unavailable(self.accumulator, "is not in sync")
    }
}

fn unavailable(accumulator: &Accumulator, why: &str) -> Refusal {
    Cause::Unavailable.because(format!("{} {why}", accumulator.member.id()))
}

/// A subscriber that keeps up nearly always has a poll open, so the open polls stand for the clients.
struct Client<'a>(&'a Member);

impl<'a> Client<'a> {
    fn count(member: &'a Member) -> Self {
        member.set_vitals(|vitals| vitals.clients += 1);
        Self(member)
    }
}

impl Drop for Client<'_> {
    fn drop(&mut self) {
        self.0.set_vitals(|vitals| vitals.clients -= 1);
    }
}
