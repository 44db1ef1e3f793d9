//! Builds the state of new definitions from the retained log, when their run has come to the apply that brought them.

use epzilla_catalog::{Derived, Quarantine, StopReason};
use epzilla_engine::Output;
use epzilla_model::Position;
use epzilla_protocol::log::ReadBackfill;
use epzilla_protocol::runs::RunState;
use futures::future::{OptionFuture, join};

use super::task::{Attempt, Interruption, Outcome};
use crate::compute::{Need, Rehearsal, Script};
use crate::fetch::{Lack, Patience};

impl Attempt {
    pub(super) async fn warm_up(&mut self) -> Outcome<()> {
        let script = self.with(|compute| compute.script()).await;
        let end = script.end;
        let rehearsal = match self.rehearse(script.clone()).await {
            Err(Interruption::Panic(_, cause)) => return Err(self.blame(script, cause).await?),
            outcome => outcome?,
        };
        self.work(move |compute| compute.warm(Some(rehearsal))).await?;
        self.replica.begin_at(end);
        Ok(())
    }

    /// It reads each page while it computes the one before.
    async fn rehearse(&self, script: Script) -> Outcome<Rehearsal> {
        let (node, end) = (&self.node, script.end);
        self.replica.load.lock().state = RunState::Warming(0.0);
        let origin = script.start.checkpoint.clone().map(|barrier| node.fetch_origin(&script, barrier, Patience::None));
        let origin = OptionFuture::from(origin).await.transpose()?;
        let watch = self.watch(self.with(|compute| compute.state_bytes()).await);
        let mut rehearsal = self.on_thread(move || Rehearsal::start(script, origin, Some(watch))).await?;
        let start = rehearsal.retelling.position();
        self.replica.begin_at(start);
        loop {
            self.report(start, rehearsal.retelling.position(), end);
            let request = rehearsal.retelling.request();
            let reading =
                OptionFuture::from(request.as_ref().map(|request| node.read_retained(request, Patience::None)));
            let (page, computed) = join(reading, self.use_up(rehearsal)).await;
            let is_done;
            (rehearsal, is_done) = computed?;
            match page.filter(|_| !is_done) {
                Some(page) => rehearsal.retelling.feed(page?),
                None => return Ok(rehearsal),
            }
        }
    }

    fn report(&self, start: Position, position: Position, end: Position) {
        self.replica.reach(position);
        self.replica.load.lock().state =
            RunState::Warming((position.0 - start.0) as f64 / (end.0 - start.0).max(1) as f64);
    }

    /// Computes all that it has been fed. Also returns whether it has come to its end.
    async fn use_up(&self, mut rehearsal: Rehearsal) -> Outcome<(Rehearsal, bool)> {
        loop {
            let before = rehearsal.engine.effort();
            let until_a_need = move || loop {
                if let Some(need) = rehearsal.advance(&mut Output::default())? {
                    return Ok((rehearsal, need));
                }
            };
            let need;
            (rehearsal, need) = self.on_thread(until_a_need).await?;
            self.pay_for(rehearsal.engine.effort() - before).await;
            let Need::Backfill(index) = need else { return Ok((rehearsal, matches!(need, Need::Nothing))) };
            let batch = self.node.dispatchers.call(&ReadBackfill { index }).await.map_err(|_| Lack::Gone)?;
            rehearsal = self.on_thread(move || rehearsal.retelling.feed_backfill(batch).map(|()| rehearsal)).await?;
        }
    }

    /// Rehearses halves of the definitions until it has found each that panics, and has those quarantined.
    async fn blame(&self, script: Script, cause: String) -> Outcome<Interruption> {
        let (mut groups, mut culprits) = (vec![&script.names[..]], Vec::new());
        while let Some(group) = groups.pop() {
            match (self.rehearse(Script { names: group.into(), ..script.clone() }).await, group) {
                (Err(Interruption::Panic(_, cause)), [name]) => {
                    culprits.extend(script.catalog.get(name).map(|row: &Derived| Quarantine {
                        name: row.name.clone(),
                        created: row.created,
                        shard: self.replica.run.shard,
                        at: script.end,
                        reason: StopReason::Panic,
                        cause,
                    }))
                }
                (Err(Interruption::Panic(..)), _) => groups.extend(<[_; 2]>::from(group.split_at(group.len() / 2))),
                (outcome, _) => _ = outcome?,
            }
        }
        self.node.quarantine(&culprits).await.map_err(Interruption::Lost)?;
        Ok(if culprits.is_empty() { Interruption::Lost(cause) } else { Interruption::Quarantined })
    }
}
