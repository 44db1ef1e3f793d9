//! The way to some member of a role: it stays with one that answers, and goes round the others when that fails.
//!
//! It gives up after the client's patience without an answer. Pushback counts as an answer. After an error it may be
//! used again, with fresh patience.

mod directory;
mod trouble;
mod watch;

use std::net::SocketAddr;
use std::time::Duration;

pub use directory::Directory;
use directory::Miss;
use epzilla_common::rpc::{Answer, Cause, Refusal, Request};
use epzilla_common::{Backoff, Role};
use epzilla_protocol::lookup::{Contact, Lookup};
use tokio::time::{Instant, sleep_until};
use trouble::{Trouble, as_final};
pub use watch::Limits;

use crate::Client;
use crate::error::Result;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(160);
/// Calls are ended by `Route::watch` and not by the caller's own limit.
const NO_LIMIT: Duration = Duration::from_secs(24 * 60 * 60);

/// Whether the client counts toward its member's load.
#[derive(PartialEq)]
pub enum Stay {
    Briefly,
    ForLong,
}

pub struct Route {
    client: Client,
    lookup: Lookup,
    member: Option<Contact>,
    /// Those that have failed in this round.
    tried: Vec<SocketAddr>,
    trouble: Option<Trouble>,
    /// When the present wait for an answer or a member began.
    asked: Instant,
    backoff: Backoff,
    resume_at: Option<Instant>,
    is_pushed_back: bool,
}

impl Route {
    pub fn new(client: &Client, role: Role, stay: Stay) -> Self {
        Self {
            client: client.clone(),
            lookup: Lookup { role, settles: stay == Stay::ForLong },
            member: None,
            tried: Vec::new(),
            trouble: None,
            asked: Instant::now(),
            backoff: Backoff::new(FIRST_PAUSE, LONGEST_PAUSE),
            resume_at: None,
            is_pushed_back: false,
        }
    }

    pub fn directory(&self) -> &Directory {
        &self.client.directory
    }

    /// Repeats `request` until it is answered. `judge` may give a refusal another cause.
    pub async fn call<R: Request>(
        &mut self,
        request: &R,
        limits: Limits,
        judge: impl Fn(Refusal) -> Refusal,
    ) -> Result<R::Reply> {
        loop {
            let member = self.member().await?;
            let overdue = self.watch(member, limits);
            let answer = tokio::select! {
                biased;
                answer = self.directory().caller.call_within(member, request, NO_LIMIT) => answer,
                refusal = overdue => Err(refusal),
            };
            match answer {
                Ok(reply) => {
                    self.answered();
                    return Ok(reply);
                }
                Err(refusal) => self.refused(judge(refusal))?,
            }
        }
    }

    /// Whom to ask next. Cancel-safe.
    pub async fn member(&mut self) -> Result<SocketAddr> {
        loop {
            if let Some(resume_at) = self.resume_at {
                sleep_until(resume_at).await;
                self.resume_at = None;
            }
            if let Some(member) = &self.member {
                return Ok(member.address);
            }
            self.asked = Instant::now();
            match self.directory().pick(&self.lookup, &self.tried).await {
                Ok(member) => self.member = Some(member),
                Err(miss) => self.end_round(miss)?,
            }
        }
    }

    /// One attempt, which borrows nothing. It must be raced against `watch`.
    pub fn attempt<R: Request, Q: AsRef<R> + Send>(
        &self,
        member: SocketAddr,
        request: Q,
    ) -> impl Future<Output = Answer<R::Reply>> + Send + use<R, Q> {
        let caller = self.directory().caller.clone();
        async move { caller.call_within(member, request.as_ref(), NO_LIMIT).await }
    }

    /// Begins a wait for an answer, and gives what ends when that is overdue.
    pub fn watch(&mut self, member: SocketAddr, limits: Limits) -> impl Future<Output = Refusal> + Send + use<> {
        self.asked = Instant::now();
        watch::until_overdue(self.directory().pinger.clone(), member, limits)
    }

    pub fn answered(&mut self) {
        self.forget_trouble();
        self.set_pushback(None);
        self.backoff.reset();
    }

    /// Prepares the next attempt, unless there is to be none.
    pub fn refused(&mut self, refusal: Refusal) -> Result<()> {
        if refusal.cause == Cause::Busy {
            self.forget_trouble();
            self.set_pushback(Some(refusal.message));
            self.back_off();
            return Ok(());
        }
        self.set_pushback(None);
        // Dispatchers share one log, whereas each accumulator keeps its own range of the alerts.
        let holds_for_all = self.lookup.role == Role::Dispatcher || refusal.cause == Cause::Denied;
        if let Some(error) = as_final(&refusal).filter(|_| holds_for_all) {
            // A producer asks again by itself, and must not spin.
            self.back_off();
            return Err(error);
        }
        if let Some(Contact { id, address }) = self.member.take() {
            tracing::debug!(member = %id, %refusal, "trying another member");
            self.tried.push(address);
            self.trouble().add_refusal(id, refusal);
        }
        self.persist()
    }

    fn end_round(&mut self, miss: Miss) -> Result<()> {
        let final_error = match &miss {
            Miss::AllTried(members) => self.trouble().final_error(members),
            Miss::Denied(refusal) => as_final(refusal),
            _ => None,
        };
        if let Some(error) = final_error {
            // A producer asks again by itself, and must not spin.
            self.back_off();
            self.forget_trouble();
            return Err(error);
        }
        self.tried.clear();
        self.trouble().add_miss(miss);
        self.back_off();
        self.persist()
    }

    /// The wait that has just failed. It counts only in part, so that one slow failure leaves time for another try.
    fn last_wait(&self) -> Duration {
        self.asked.elapsed().min(self.client.patience / 2)
    }

    fn trouble(&mut self) -> &mut Trouble {
        let since = Instant::now() - self.last_wait();
        self.trouble.get_or_insert_with(|| Trouble::new(since))
    }

    /// Gives up now if that is nearer to the end of the patience than after another such wait.
    fn persist(&mut self) -> Result<()> {
        let limit = self.client.patience - self.last_wait() / 2;
        let spent = self.trouble.take_if(|trouble| trouble.duration() >= limit);
        spent.map_or(Ok(()), |trouble| Err(trouble.into_error(self.directory(), self.lookup.role)))
    }

    fn forget_trouble(&mut self) {
        self.trouble = None;
        self.tried.clear();
    }

    fn back_off(&mut self) {
        self.resume_at = Some(Instant::now() + self.backoff.next_pause());
    }

    fn set_pushback(&mut self, why: Option<String>) {
        if std::mem::replace(&mut self.is_pushed_back, why.is_some()) || why.is_some() {
            self.directory().set_pushback(why);
        }
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        self.set_pushback(None);
    }
}
