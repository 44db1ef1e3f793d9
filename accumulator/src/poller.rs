//! Keeps a long poll open to a dispatcher and to every replica of every shard, and hands the answers to the merge.
//!
//! Whichever replica answers first is taken, so the death of one costs no time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use epzilla_catalog::{Catalog, Checkpoint, Key, Replicas, Shard};
use epzilla_common::rpc::{Answer, Cause};
use epzilla_common::{Backoff, MemberId, ShardId};
use epzilla_protocol::log::{LogPage, ReadLog, Wanted};
use epzilla_protocol::output::{OutputPage, Place, ReadOutput};
use tokio::sync::watch;
use tokio::task::{JoinError, JoinSet};
use tokio::time::sleep;

use crate::merge::Merge;
use crate::role::Accumulator;

/// After a refusal. It doubles with each in a row: a new shard is ready in moments, and a dead node stays dead.
const FIRST_PAUSE: Duration = Duration::from_millis(4);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// No input has what the merge needs next. The text says which.
pub struct Gone(pub String);

pub struct Poller {
    accumulator: Arc<Accumulator>,
    topology: watch::Receiver<Option<Catalog>>,
    polls: JoinSet<Reply>,
    log: Polling,
    replicas: BTreeMap<(ShardId, MemberId), Polling>,
}

enum Reply {
    Log(Answer<LogPage>),
    Output { shard: ShardId, node: MemberId, from: Place, answer: Answer<OutputPage> },
}

/// The polls to one input, of which one at most is under way.
struct Polling {
    is_busy: bool,
    /// Before the next poll.
    pause: Duration,
    backoff: Backoff,
    /// Of the last poll.
    refusal: Option<Cause>,
}

impl Default for Polling {
    fn default() -> Self {
        Self { is_busy: false, pause: Duration::ZERO, backoff: Backoff::new(FIRST_PAUSE, LONGEST_PAUSE), refusal: None }
    }
}

impl Polling {
    /// How long the next poll is to wait, unless one is under way.
    fn occupy(&mut self) -> Option<Duration> {
        (!std::mem::replace(&mut self.is_busy, true)).then_some(self.pause)
    }

    fn release<T>(&mut self, answer: &Answer<T>) {
        (self.is_busy, self.refusal) = (false, answer.as_ref().err().map(|refusal| refusal.cause));
        if answer.is_ok() {
            self.backoff.reset();
            self.pause = Duration::ZERO;
        } else {
            self.pause = self.backoff.next_pause();
        }
    }
}

impl Poller {
    pub fn new(accumulator: Arc<Accumulator>) -> Self {
        let topology = accumulator.dispatchers.topology();
        Self { accumulator, topology, polls: JoinSet::new(), log: Polling::default(), replicas: BTreeMap::new() }
    }

    /// Takes the answers that have come, and asks for more.
    pub fn turn(&mut self, merge: &mut Merge) -> Result<(), Gone> {
        while let Some(reply) = self.polls.try_join_next() {
            self.take(merge, reply)?;
        }
        self.ask(merge);
        Ok(())
    }

    /// Asks for more, and waits until it has taken an answer or the replicas may have changed. Cancel-safe.
    pub async fn wait(&mut self, merge: &mut Merge) -> Result<(), Gone> {
        self.ask(merge);
        self.check_shards(merge)?;
        tokio::select! {
            biased;
            Some(reply) = self.polls.join_next() => self.take(merge, reply),
            Ok(()) = self.topology.changed() => Ok(()),
            else => std::future::pending().await,
        }
    }

    /// Starts every poll that the merge has room for.
    fn ask(&mut self, merge: &Merge) {
        self.ask_dispatchers(merge);
        let Some(topology) = self.topology.borrow_and_update().clone() else { return };
        let nodes = |shard| topology.get::<Replicas>(shard).into_iter().flat_map(Replicas::running);
        self.replicas.retain(|(shard, node), polling| polling.is_busy || nodes(*shard).any(|other| other == node));
        for (shard, from) in merge.wanted_output() {
            nodes(shard).for_each(|node| self.ask_node(shard, node.clone(), from));
        }
    }

    /// A shard that has been merged away runs only until those in sync are past its end, and then nobody can be asked.
    fn check_shards(&self, merge: &Merge) -> Result<(), Gone> {
        let topology = self.topology.borrow().clone().unwrap_or_default();
        let Some(Checkpoint(barrier)) = topology.get(Key::Only) else { return Ok(()) };
        let is_gone = |&(shard, from): &(ShardId, Place)| {
            from.position < barrier.position
                && topology.get::<Shard>(shard).is_none()
                && topology.get::<Replicas>(shard).is_none()
        };
        merge
            .wanted_output()
            .find(is_gone)
            .map_or(Ok(()), |(shard, _)| Err(Gone(format!("the replicas of shard {shard}"))))
    }

    fn ask_dispatchers(&mut self, merge: &Merge) {
        let Some(from) = merge.wanted_entry() else { return };
        let Some(pause) = self.log.occupy() else { return };
        let dispatchers = self.accumulator.dispatchers.clone();
        self.poll(pause, async move {
            let request = ReadLog { from, wanted: Wanted::Rejects, selection: None, reaches_back: false };
            Reply::Log(dispatchers.call(&request).await)
        });
    }

    fn ask_node(&mut self, shard: ShardId, node: MemberId, from: Place) {
        let Some(pause) = self.replicas.entry((shard, node.clone())).or_default().occupy() else { return };
        let accumulator = self.accumulator.clone();
        self.poll(pause, async move {
            let (member, durable) = (&accumulator.member, *accumulator.durable.borrow());
            let answer = member.call(&node, &ReadOutput { shard, from, reader: member.id().clone(), durable }).await;
            Reply::Output { shard, node, from, answer }
        });
    }

    fn poll(&mut self, pause: Duration, call: impl Future<Output = Reply> + Send + 'static) {
        self.polls.spawn(async move {
            if !pause.is_zero() {
                sleep(pause).await;
            }
            call.await
        });
    }

    fn take(&mut self, merge: &mut Merge, reply: Result<Reply, JoinError>) -> Result<(), Gone> {
        match reply.map_err(JoinError::try_into_panic) {
            Ok(Reply::Log(answer)) => {
                self.log.release(&answer);
                match answer {
                    Ok(page) => merge.take_log(page),
                    Err(refusal) if refusal.cause == Cause::Gone => return Err(Gone("the dispatchers".into())),
                    Err(refusal) => tracing::debug!("cannot read the log: {refusal}"),
                }
            }
            Ok(Reply::Output { shard, node, from, answer }) => {
                self.replicas.entry((shard, node)).or_default().release(&answer);
                match answer {
                    Ok(page) => merge.take_output(shard, from, page),
                    // A refusal says nothing once another replica has answered for that place.
                    Err(_) if merge.wanted_output().any(|wanted| wanted == (shard, from)) && self.is_gone(shard) => {
                        return Err(Gone(format!("the replicas of shard {shard}")));
                    }
                    Err(_) => {}
                }
            }
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down.
            Err(Err(_)) => {}
        }
        Ok(())
    }

    /// A dead replica is not waited for: it comes back from a checkpoint, with no more than the others have.
    fn is_gone(&self, shard: ShardId) -> bool {
        let refusals =
            || self.replicas.iter().filter(|((own, _), _)| *own == shard).map(|(_, polling)| polling.refusal);
        refusals().any(|refusal| refusal == Some(Cause::Gone))
            && refusals().all(|refusal| matches!(refusal, Some(Cause::Gone | Cause::Unreachable)))
    }
}
