//! Founds a system, once all founders have met and none of them has one.
//!
//! The least of them writes down its intent, takes the system id, and starts the log, in that order. After a crash the
//! intent tells it from a dispatcher with an empty log that has merely taken the id of an existing system.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use epzilla_common::{Role, SystemId};
use epzilla_member::{Fatal, Member};
use epzilla_model::codec::Envelope;
use epzilla_store::{Disk, read_sealed, write_file};
use serde::{Deserialize, Serialize};

use super::Core;
use super::leadership::stopped;
use super::types::Voter;

const INTENT: Envelope = Envelope { what: "the founding of a system", magic: *b"EPZI", version: 1 };
const INTENT_FILE: &str = "founding";
const SAY_AFTER: Duration = Duration::from_secs(3);

#[derive(Serialize, Deserialize)]
pub struct Intent {
    pub system: SystemId,
    pub voters: BTreeSet<Voter>,
}

pub fn read_intent(disk: &dyn Disk) -> Result<Option<Intent>, Fatal> {
    Ok(read_sealed(disk, INTENT_FILE, &INTENT)?)
}

pub fn check_is_founder(member: &Member) -> Result<(), Fatal> {
    let (id, founders) = (member.id(), &member.settings().founders);
    if founders.contains(&id.0) {
        return Ok(());
    }
    Err(Fatal(format!(
        "the dispatcher `{id}` is not among the `founders` ({}). Start it under one of those ids, or add it to the \
         settings of every dispatcher",
        founders.join(", ")
    )))
}

/// Ends when this dispatcher has nothing left to do for the founding.
pub async fn found(core: Arc<Core>) -> Result<(), Fatal> {
    let member = &core.member;
    if core.raft.is_initialized().await.map_err(stopped)? {
        return Ok(());
    }
    tokio::select! {
        biased;
        _ = member.joined() => {}
        voters = meet(member) => mint(member, voters).await?,
    }
    let disk = member.disk().clone();
    let intent = member.host().work(move || read_intent(&*disk)).await?;
    if let Some(Intent { system, voters }) = intent.filter(|intent| member.system() == Some(intent.system)) {
        core.raft.initialize(voters).await.map_err(stopped)?;
        tracing::info!("founded system {system}");
    }
    Ok(())
}

/// Returns the founders when it is for this one to found the system, which may be never.
async fn meet(member: &Member) -> BTreeSet<Voter> {
    let founders = &member.settings().founders;
    let is_least = founders.iter().min() == Some(&member.id().0);
    let (mut changes, mut has_said) = (member.directory().changes(), false);
    loop {
        let mut met = member.directory().live(Role::Dispatcher);
        met.retain(|beacon| founders.contains(&beacon.id.0));
        let absent = founders.iter().filter(|id| met.iter().all(|beacon| beacon.id.0 != **id));
        let absent: Vec<&str> = absent.map(String::as_str).collect();
        if is_least && absent.is_empty() && met.iter().all(|beacon| beacon.system.is_none()) {
            return met.iter().map(Voter::from).collect();
        }
        tokio::select! {
            biased;
            Ok(()) = changes.changed() => {}
            () = tokio::time::sleep(SAY_AFTER) => if !has_said && !absent.is_empty() {
                tracing::info!("waiting for {} to found the system", absent.join(", "));
                has_said = true;
            }
        }
    }
}

async fn mint(member: &Member, voters: BTreeSet<Voter>) -> Result<(), Fatal> {
    let (system, disk) = (SystemId(member.host().random()), member.disk().clone());
    member.host().work(move || write_file(&*disk, INTENT_FILE, &INTENT.seal(&Intent { system, voters }))).await?;
    match member.found(system).await {
        // It has heard of another system in the meantime.
        Err(_) if member.system().is_some_and(|joined| joined != system) => Ok(()),
        outcome => outcome,
    }
}
