//! The calls that add, end and list silences. The sinks read them from the catalog.

use std::sync::Arc;

use epzilla_catalog::{Catalog, Derived, Key, Silence};
use epzilla_common::rpc::{Answer, Cause};
use epzilla_common::security::Grant;
use epzilla_model::codec::tagged;
use epzilla_model::{Name, Time};
use epzilla_protocol::sinks::{AddSilence, EndSilence};

use super::Service;
use super::control::suggestion;

/// For each owner.
const MOST_SILENCES: usize = 1_000;
const MOST_BYTES: usize = 4 << 10;

pub async fn add(service: Arc<Service>, grant: &Grant, AddSilence(mut silence): AddSilence) -> Answer<Silence> {
    silence.owner.iter().try_for_each(|owner| grant.check_owner(owner)).map_err(|why| Cause::Denied.because(why))?;
    silence.owner = grant.limits.owner.clone().or(silence.owner);
    service.catch_up().await?;
    let (catalog, now) = (service.catalog(), service.member.host().now());
    match catalog.get::<Silence>(key(silence.id)) {
        Some(known) if *known == silence => return Ok(silence),
        Some(_) => return Err(Cause::Invalid.because("another silence has that id; try again")),
        None => check(&silence, now).map_err(|why| Cause::Invalid.because(why))?,
    }
    let is_concerned = |row: &&Derived| row.is_trigger && silence.owner.as_ref().is_none_or(|it| *it == row.owner);
    if let Some(name) = silence.triggers.iter().find(|name| catalog.get(*name).filter(is_concerned).is_none()) {
        let help = suggestion(name, catalog.all().filter(is_concerned).map(|row| row.name.as_str()));
        return Err(Cause::Invalid.because(format!("there is no trigger `{name}`{help}")));
    }
    check_columns(&catalog, &silence).map_err(|why| Cause::Invalid.because(why))?;
    let (ended, lasting): (Vec<_>, Vec<_>) = catalog.all::<Silence>().partition(|row| row.until <= now);
    if lasting.iter().filter(|row| row.owner == silence.owner).count() >= MOST_SILENCES {
        return Err(Cause::Invalid.because(format!("there are {MOST_SILENCES} silences already; end some")));
    }
    let mut transaction = catalog.begin();
    ended.iter().for_each(|row| transaction.delete::<Silence>(key(row.id)));
    transaction.put(silence.clone());
    let act = service.act(grant, "silence add", format!("{:08x}: {} until {}", silence.id, silence, silence.until));
    service.commit(transaction, Some(act)).await.map(|()| silence)
}

/// An ended one stays until the next is added, so that a retry finds it.
pub async fn end(service: Arc<Service>, grant: &Grant, EndSilence { id }: EndSilence) -> Answer<()> {
    service.catch_up().await?;
    let catalog = service.catalog();
    let silence = catalog.get(key(id)).filter(|row| is_own(grant, row));
    let silence = silence.ok_or_else(|| Cause::Invalid.because(format!("there is no silence {id:08x}")))?;
    let mut transaction = catalog.begin();
    transaction.put(Silence { until: Time::START, ..silence.clone() });
    service.commit(transaction, Some(service.act(grant, "silence end", format!("{id:08x}: {silence}")))).await
}

pub async fn list(service: Arc<Service>, grant: &Grant) -> Answer<Vec<Silence>> {
    service.catch_up().await?;
    let (catalog, now) = (service.catalog(), service.member.host().now());
    let mut all = Vec::from_iter(catalog.all::<Silence>().filter(|row| row.until > now && is_own(grant, row)).cloned());
    all.sort_by_key(|row| row.until);
    Ok(all)
}

fn check(silence: &Silence, now: Time) -> Result<(), &'static str> {
    if silence.triggers.is_empty() && silence.labels.is_empty() && silence.columns.is_empty() {
        Err("a silence needs a trigger, a label or a column's value")
    } else if silence.until <= now.max(silence.from) {
        Err("a silence must end after it begins, and in the future")
    } else if silence.until > Time::LATEST {
        Err("a silence must end before the year 10000")
    } else if tagged::encode(silence).len() > MOST_BYTES {
        Err("a silence's conditions and reason may have 4 KiB")
    } else {
        Ok(())
    }
}

/// Without triggers, any might get such a column.
fn check_columns(catalog: &Catalog, silence: &Silence) -> Result<(), String> {
    let definitions = epzilla_definitions::load(catalog, &silence.triggers).program.definitions;
    let named = definitions.iter().filter(|it| silence.triggers.contains(&it.signature.name));
    let known = Vec::from_iter(named.flat_map(|it| it.signature.columns.iter().cloned()));
    let unknown = silence.columns.iter().find(|(name, _)| !known.is_empty() && !known.contains(name));
    unknown.map_or(Ok(()), |(name, _)| {
        let help = suggestion(name, known.iter().map(Name::as_str));
        Err(format!("those alerts have no column `{name}`{help}"))
    })
}

fn is_own(grant: &Grant, silence: &Silence) -> bool {
    grant.limits.owner.is_none() || grant.limits.owner == silence.owner
}

fn key(id: u32) -> Key {
    Key::Number(id.into())
}
