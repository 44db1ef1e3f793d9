//! Tells a subscriber that wants all alerts so far how much further it must read for those of background runs and of
//! late events.
//!
//! One that names a trigger waits for it for as long as that is being computed. Any other must not be held up by a
//! trigger that will not catch up soon, and is told which those are.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use epzilla_catalog::{Arrears, Catalog, Corrected, Derived, Run, Table};
use epzilla_common::Revision;
use epzilla_common::rpc::{Answer, POLL};
use epzilla_definitions::corrections::concerned;
use epzilla_model::{Micros, Name, Position};
use epzilla_protocol::runs::{AwaitDelayed, Delayed, RunLoad, RunState};
use tokio::time::timeout;

use crate::service::Service;
use crate::service::placement::Loads;

const SOON: Duration = Duration::from_secs(30);

pub async fn wait(service: Arc<Service>, request: AwaitDelayed) -> Answer<Delayed> {
    service.catch_up().await?;
    let is_soon = |arrears: &Arrears| arrears.arrival.plus(SOON.as_micros() as Micros) > service.member.host().now();
    let (catalog, mut streams) = service.applied.with(|it| (it.catalog.clone(), it.arrears()));
    streams.retain(|_, arrears| arrears.first < request.before);
    let is_read = |row: &&Derived| row.is_trigger && is_wanted(&row.name, &catalog, &request);
    let readers = Some(&streams).filter(|it| !it.is_empty()).into_iter().flat_map(|it| concerned(&catalog, it));
    let late = Vec::from_iter(readers.filter(is_read).map(|row| row.name.clone()));
    if !late.is_empty() && (streams.values().any(is_soon) || !request.names.is_empty()) {
        let (seen, mut corrections) = (catalog.changed(&[Table::Corrected]), service.applied.catalog());
        _ = timeout(POLL / 2, corrections.wait_for(|catalog| catalog.changed(&[Table::Corrected]) > seen)).await;
        return Ok(Delayed { end: request.before, is_final: false, ..Delayed::default() });
    }
    // Late alerts stand at their handover.
    let handovers = catalog.all::<Corrected>().filter_map(|row| row.stairs.last()).map(|(at, _)| at.plus(1));
    let before = request.corrected.unwrap_or_else(|| handovers.fold(request.before, Position::max));
    let (request, corrected) = (AwaitDelayed { before, ..request }, Some(before));
    // A shard may take a trigger out at a handover, and the catalog is sure to say so only once the alerts are past that.
    if request.reached < before || catalog.changed(&[Table::Run]) == Revision(0) {
        return Ok(Delayed { end: before, is_final: request.reached >= before, behind: late, corrected });
    }
    let homes = Vec::from_iter(awaited(&catalog, &request).filter_map(|run| run.replicas(&catalog)));
    let loads = Loads::gather(&service.member, homes.into_iter()).await;
    let is_hopeless = |load: &RunLoad| match load.state {
        RunState::Starting | RunState::Warming(_) | RunState::Running if !request.names.is_empty() => false,
        _ => load.seconds_to(request.before).is_some_and(|seconds| seconds > SOON.as_secs_f64()),
    };
    let is_given_up = |run: &Run| loads.of_run(run.id).next().is_some() && loads.of_run(run.id).all(is_hopeless);
    let mut changes = service.applied.catalog();
    let is_done = |catalog: &Catalog| awaited(catalog, &request).all(is_given_up);
    let was_done = timeout(POLL / 2, changes.wait_for(is_done)).await.is_ok();
    let (catalog, end) =
        service.applied.with(|state_machine| (state_machine.catalog.clone(), state_machine.position()));
    // A rejoin that the subscriber has not read past may yet turn into another run.
    let is_rejoining = |run: &Run| {
        run.end.is_some_and(|end| end.rejoins && end.at >= request.reached)
            && run.delivered(&catalog).mark.position < request.before
    };
    let behind = BTreeSet::from_iter(awaited(&catalog, &request).flat_map(|run| wanted(run, &catalog, &request)));
    let is_final = was_done && is_done(&catalog) && !catalog.all().any(is_rejoining);
    Ok(Delayed { end, is_final, behind: behind.into_iter().cloned().chain(late).collect(), corrected })
}

fn awaited<'a>(catalog: &'a Catalog, request: &'a AwaitDelayed) -> impl Iterator<Item = &'a Run> {
    let lacking = Run::live(catalog).filter(|run| run.delivered(catalog).mark.position < request.before);
    lacking.filter(|run| wanted(run, catalog, request).next().is_some())
}

/// The members that the subscriber reads. Of one that has been dropped, the owner is not known.
fn wanted<'a>(run: &'a Run, catalog: &'a Catalog, request: &'a AwaitDelayed) -> impl Iterator<Item = &'a Name> {
    run.members.keys().filter(|name| is_wanted(name, catalog, request))
}

fn is_wanted(name: &Name, catalog: &Catalog, request: &AwaitDelayed) -> bool {
    let is_owned = |owner: &Name| catalog.get(name).is_some_and(|row: &Derived| owner.is(&row.owner));
    (request.names.is_empty() || request.names.contains(name)) && request.owner.as_ref().is_none_or(is_owned)
}
