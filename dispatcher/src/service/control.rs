//! The small calls: describing an input, advancing watermarks, and the catalog's watch and transactions.

use std::sync::Arc;

use bytes::Bytes;
use epzilla_catalog::{Act, Catalog, Input, Table, Transaction};
use epzilla_common::Revision;
use epzilla_common::rpc::{Answer, Cause, POLL};
use epzilla_common::security::Grant;
use epzilla_model::words::clip;
use epzilla_model::{Digest, Name, SchemaKind, Time};
use epzilla_protocol::catalog::{Latest, Transact, Watch};
use epzilla_protocol::ingest::{Advance, Advanced, Describe, GetPlaces};
use epzilla_sql::did_you_mean;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::Service;
use super::relay::{ForLeader, unexpected};
use crate::state_machine::{Command, Outcome};

const MAX_SHOWN_NAME_BYTES: usize = 128;

/// A command that backpressure does not hold.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Propose {
    pub command: Command,
    pub act: Option<Act>,
}

impl ForLeader for Propose {
    async fn serve(self, service: Arc<Service>) -> Answer<Outcome> {
        service.append_on_record(self.command, self.act).await
    }
}

impl Service {
    pub async fn commit(self: &Arc<Self>, transaction: Transaction<'_>, act: Option<Act>) -> Answer<()> {
        self.ask_leader(Propose { command: Command::Transact(Arc::new(transaction.finish())), act }).await.map(drop)
    }
}

pub async fn places(service: Arc<Service>, grant: &Grant, request: GetPlaces) -> Answer<Vec<(Digest, Bytes)>> {
    let input = describe(service.clone(), grant, Describe { name: request.target }).await?;
    Ok(service.applied.with(|state_machine| state_machine.places(&input.name)))
}

/// The end of a message about an unknown name: the known one that is like it, or nothing.
pub fn suggestion<'a>(name: &Name, known: impl Iterator<Item = &'a str>) -> String {
    did_you_mean(name.as_str(), known).map(|near| format!("; did you mean `{near}`?")).unwrap_or_default()
}

pub async fn describe(service: Arc<Service>, grant: &Grant, Describe { name }: Describe) -> Answer<Input> {
    service.catch_up().await?;
    let input = input(&service.catalog(), &name).cloned().map_err(|message| Cause::Invalid.because(message))?;
    check_writing(grant, &input).map_err(|why| Cause::Denied.because(why))?;
    Ok(input)
}

pub fn check_writing(grant: &Grant, input: &Input) -> Result<(), String> {
    grant.check_writing(&input.name, matches!(input.kind, SchemaKind::Table { .. }))
}

pub async fn advance(service: Arc<Service>, grant: &Grant, request: Advance) -> Answer<Vec<Advanced>> {
    service.catch_up().await?;
    let checked = check_advance(&service.catalog(), &request, service.member.host().now());
    checked.map_err(|message| Cause::Invalid.because(message))?;
    let Advance { stream, watermark, .. } = request;
    let streams = stream.as_ref().map_or("all streams", Name::as_str);
    let act = Some(service.act(grant, "advance", format!("{streams} to {watermark}")));
    match service.ask_leader(Propose { command: Command::Advance { stream, watermark }, act }).await? {
        Outcome::Advanced(advanced) => Ok(advanced),
        other => Err(unexpected(&other)),
    }
}

pub async fn watch(service: Arc<Service>, Watch { tables, after }: Watch) -> Answer<Option<Catalog>> {
    let mut catalog = service.applied.catalog();
    let changed = catalog.wait_for(|catalog| after.is_none_or(|after| catalog.changed(&tables) > after));
    Ok(timeout(POLL, changed).await.ok().and_then(Result::ok).map(|catalog| catalog.only(&tables)))
}

pub async fn latest(service: Arc<Service>, Latest { tables }: Latest) -> Answer<Catalog> {
    service.catch_up().await?;
    Ok(service.catalog().only(&tables))
}

pub async fn transact(service: Arc<Service>, Transact { commit }: Transact) -> Answer<Revision> {
    if commit.writes.iter().any(|write| write.table() == Table::Checkpoint) {
        return Err(Cause::Invalid.because("only the dispatchers' leader completes a checkpoint"));
    }
    match service.ask_leader(Propose { command: Command::Transact(Arc::new(commit)), act: None }).await? {
        Outcome::Committed(revision) => Ok(revision),
        other => Err(unexpected(&other)),
    }
}

/// The error suggests what may have been meant.
pub fn input<'a>(catalog: &'a Catalog, name: &Name) -> Result<&'a Input, String> {
    catalog.get(name).ok_or_else(|| {
        let near = did_you_mean(name.as_str(), catalog.all::<Input>().map(|input| input.name.as_str()));
        let help = near.map_or("apply its definition first".into(), |near| format!("did you mean `{near}`?"));
        format!("there is no stream or table `{}`; {help}", clip(name.as_str(), MAX_SHOWN_NAME_BYTES))
    })
}

fn check_advance(catalog: &Catalog, Advance { stream, watermark, force }: &Advance, now: Time) -> Result<(), String> {
    if let Some(name) = stream {
        match input(catalog, name)?.kind {
            SchemaKind::Table { .. } => return Err(format!("`{name}` is a table, and only streams have watermarks")),
            SchemaKind::Stream { watermark: None, .. } => return Err(format!("`{name}` declares no WATERMARK")),
            SchemaKind::Stream { .. } => {}
        }
    }
    if !(Time::EARLIEST..=Time::LATEST).contains(watermark) {
        Err("a watermark must lie in the years 1 to 9999".into())
    } else if *watermark > now && !force {
        Err(format!("{watermark} is after now, so every event until then would be late; use --force if that is meant"))
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state_machine::tests::{Rig, stream, table};

    #[test]
    fn an_advance_needs_a_stream_with_a_watermark_and_force_for_the_future() {
        let kind = SchemaKind::stream(None, 0);
        let rig = Rig::with([stream("scans"), table("zones"), Input { kind, ..stream("plain") }]);
        let check = |stream: &str, watermark, force| {
            check_advance(&rig.catalog(), &Advance { stream: Some(stream.into()), watermark, force }, Time(100))
        };
        assert_eq!(check("SCANS", Time(100), false), Ok(()));
        assert_eq!(check("scans", Time(101), true), Ok(()));
        assert!(check("scans", Time(101), false).unwrap_err().contains("--force"));
        assert!(check("scans", Time::END, true).unwrap_err().contains("years"));
        assert!(check("scnas", Time(1), false).unwrap_err().ends_with("did you mean `scans`?"));
        assert!(check("zones", Time(1), false).unwrap_err().contains("is a table"));
        assert!(check("plain", Time(1), false).unwrap_err().contains("no WATERMARK"));
    }
}
