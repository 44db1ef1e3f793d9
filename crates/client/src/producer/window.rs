//! One sequence of batches on its way to the dispatchers. Each takes effect once and in order, whatever fails.
//!
//! A batch keeps its producer id, number and bytes in every attempt, so a dispatcher recognises it. After a refusal
//! only the oldest is sent, and the others follow once that is answered.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use epzilla_common::rpc::{Answer, Cause, Refusal};
use epzilla_common::{ProducerId, Role};
use epzilla_protocol::ingest::{Submit, Submitted, WINDOW};
use futures::future::BoxFuture;
use futures::stream::FuturesOrdered;
use futures::{FutureExt, StreamExt};
use tokio::time::Instant;

use crate::Client;
use crate::error::{ErrorKind, Result};
use crate::route::{Limits, Route, Stay};

/// The system remembers a producer for at least this long after it has taken a batch.
const SURELY_REMEMBERED: Duration = Duration::from_secs(60);

/// Each batch has a tag, which comes back with its answer. Nothing moves unless `next` is being polled.
pub struct Window<T> {
    route: Route,
    producer: ProducerId,
    next_sequence: u64,
    flights: VecDeque<Flight<T>>,
    trip: Option<Trip>,
    is_backfill: bool,
}

struct Flight<T> {
    tag: T,
    submit: Arc<Submit>,
    first_sent: Option<Instant>,
}

/// The calls to one dispatcher since the last refusal: one for each of the first flights.
struct Trip {
    member: SocketAddr,
    calls: FuturesOrdered<BoxFuture<'static, Answer<Submitted>>>,
    /// For the oldest call.
    overdue: Option<BoxFuture<'static, Refusal>>,
    was_answered: bool,
}

impl<T> Window<T> {
    /// With a producer id of its own. `is_backfill` is for all its batches.
    pub fn new(client: &Client, is_backfill: bool) -> Self {
        let route = Route::new(client, Role::Dispatcher, Stay::ForLong);
        let producer = ProducerId(route.directory().new_id());
        Self { route, producer, next_sequence: 0, flights: VecDeque::new(), trip: None, is_backfill }
    }

    /// Whether every batch is settled.
    pub fn is_empty(&self) -> bool {
        self.flights.is_empty()
    }

    /// There is none until the present dispatcher has answered, so that batches grow while it cannot take them.
    pub fn has_room(&self) -> bool {
        self.flights.len() < if self.trip.as_ref().is_some_and(|trip| trip.was_answered) { WINDOW } else { 1 }
    }

    /// The tags of the batches that may or may not have been stored, oldest first.
    pub fn in_doubt(&self) -> impl Iterator<Item = &T> {
        self.flights.iter().filter(|flight| flight.first_sent.is_some()).map(|flight| &flight.tag)
    }

    /// Gives the batch its number. Only if it `has_room`.
    pub fn push(&mut self, submit: Submit, tag: T) {
        debug_assert!(self.flights.len() < WINDOW);
        let submit =
            Submit { producer: self.producer, sequence: self.next_sequence, backfill: self.is_backfill, ..submit };
        self.next_sequence += 1;
        self.flights.push_back(Flight { tag, submit: Arc::new(submit), first_sent: None });
    }

    /// Settles the oldest batch, or waits for ever if there is none. Cancel-safe.
    ///
    /// The inner error, of the kind `Expired`, says that nobody can tell any more whether that batch was stored. After
    /// the outer error all batches are still there, and the next call goes on with them.
    pub async fn next(&mut self) -> Result<(T, Result<Submitted>)> {
        loop {
            let outcome = match self.oldest_answer().await? {
                Ok(submitted) => Some(Ok(submitted)),
                Err(refusal) => self.recover(refusal)?,
            };
            if let Some(outcome) = outcome
                && let Some(flight) = self.flights.pop_front()
            {
                self.route.answered();
                return Ok((flight.tag, outcome));
            }
        }
    }

    async fn oldest_answer(&mut self) -> Result<Answer<Submitted>> {
        let Some(oldest) = self.flights.front() else { return std::future::pending().await };
        let limits = Limits::for_batch(oldest.submit.bytes());
        let trip = match &mut self.trip {
            Some(trip) => trip,
            none => {
                let member = self.route.member().await?;
                none.insert(Trip { member, calls: FuturesOrdered::new(), overdue: None, was_answered: false })
            }
        };
        let allowed = if trip.was_answered { WINDOW } else { 1 };
        for flight in self.flights.iter_mut().take(allowed).skip(trip.calls.len()) {
            flight.first_sent.get_or_insert_with(Instant::now);
            trip.calls.push_back(self.route.attempt::<Submit, _>(trip.member, flight.submit.clone()).boxed());
        }
        let answer = tokio::select! {
            biased;
            Some(answer) = trip.calls.next() => answer,
            refusal = trip.overdue.get_or_insert_with(|| self.route.watch(trip.member, limits).boxed()) => Err(refusal),
        };
        trip.overdue = None;
        trip.was_answered |= answer.is_ok();
        Ok(answer)
    }

    /// Gives the oldest batch's outcome, if the refusal settles it.
    fn recover(&mut self, refusal: Refusal) -> Result<Option<Result<Submitted>>> {
        let was_answered = self.trip.take().is_some_and(|trip| trip.was_answered);
        let first_sent = self.flights.front().and_then(|flight| flight.first_sent);
        match refusal.cause {
            // It may have overtaken the batch before it. Sent alone, it can only meet a system that has forgotten us.
            Cause::Conflict if was_answered => Ok(None),
            Cause::Invalid => {
                self.renumber_from(1);
                Ok(Some(Ok(Submitted::Refused(refusal.message))))
            }
            Cause::Gone | Cause::Conflict if first_sent.is_some_and(|sent| sent.elapsed() >= SURELY_REMEMBERED) => {
                Ok(Some(Err(ErrorKind::Expired.because(refusal))))
            }
            // Had any of these batches been taken, the producer would not have been forgotten so soon.
            Cause::Gone | Cause::Conflict => {
                self.renumber_from(0);
                self.route.refused(Cause::Unavailable.because(refusal)).map(|()| None)
            }
            _ => self.route.refused(refusal).map(|()| None),
        }
    }

    /// Goes on as a new producer. The old one is left with a gap, so no stray copy of a later batch is ever taken.
    fn renumber_from(&mut self, first: usize) {
        (self.producer, self.next_sequence) = (ProducerId(self.route.directory().new_id()), 0);
        for flight in self.flights.iter_mut().skip(first) {
            let submit = Arc::make_mut(&mut flight.submit);
            (submit.producer, submit.sequence, flight.first_sent) = (self.producer, self.next_sequence, None);
            self.next_sequence += 1;
        }
    }
}
