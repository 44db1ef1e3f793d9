//! Computes the last stretch of a background run for the shard that it rejoins.

use epzilla_model::Position;
use epzilla_protocol::log::{LogPage, ReadLog, Wanted};

use crate::compute::{self, CatchUp, CaughtUp, Compute, Environment, Next, Scope};
use crate::fetch::{Lack, Patience};
use crate::node::Node;

impl From<compute::Error> for Lack {
    fn from(error: compute::Error) -> Self {
        Self::Unfit(error.to_string())
    }
}

/// `None` if the definitions cannot rejoin. Every replica finds the same.
pub async fn catch_up(node: &Node, wanted: CatchUp, end: Position) -> Result<Option<CaughtUp>, Lack> {
    let (CatchUp { run, quarantines }, host) = (wanted, node.member.host());
    let [Some(barrier)] = &run.origins.clone()[..] else { return Ok(None) };
    let scope = Scope::CatchUp(run);
    let origin = node.fetch_origin(&scope, barrier.clone(), Patience::UntilAfter(end)).await?;
    let environment = Environment { quarantines, watch: None, tables: node.tables.clone() };
    let mut compute = host.work(move || Compute::start_in(environment, scope, Some(origin))).await?;
    let (mut from, mut records) = (barrier.next(), Vec::new());
    while compute.position() < end {
        let request = ReadLog { from, wanted: Wanted::Streams(compute.streams()), selection: None, reaches_back: true };
        let LogPage { mut steps, next, frontier, .. } = node.read_retained(&request, Patience::UntilAfter(end)).await?;
        steps.retain(|step| step.first < end);
        compute.feed(steps, frontier.min(end));
        let before = compute.effort();
        let outcome;
        (compute, records, outcome) = host
            .work(move || {
                let outcome = drain(&mut compute, &mut records);
                (compute, records, outcome)
            })
            .await;
        match outcome {
            Err(error) if error.panicked_at.is_some() => return Ok(None),
            Ok(()) if !compute.absent().is_empty() => return Ok(None),
            outcome => outcome?,
        }
        host.pay_for(compute.effort() - before).await;
        from = next;
    }
    Ok(Some(CaughtUp { records, part: host.work(move || compute.save()).await }))
}

/// It ends early once a definition is overdrawn.
fn drain(compute: &mut Compute, records: &mut Vec<epzilla_protocol::output::Record>) -> Result<(), compute::Error> {
    loop {
        let portion = compute.advance()?;
        records.extend(portion.records);
        match portion.next {
            Next::Quarantine(rows) if !rows.is_empty() => return Err(compute::Error::unrestorable(&rows[0])),
            Next::Steps => return Ok(()),
            _ if !compute.absent().is_empty() => return Ok(()),
            Next::Warm => compute.warm(None)?,
            Next::Correct => compute.correct(None)?,
            _ => {}
        }
    }
}
