//! The alerts that receivers have refused: setting them aside, listing them, and sending one, or a test alert, again.

use std::sync::Arc;
use std::time::Duration;

use epzilla_catalog::{Catalog, Refused, Resent, Sink};
use epzilla_common::Role;
use epzilla_common::rpc::{Answer, Cause};
use epzilla_common::security::{Access, Grant};
use epzilla_model::{Name, words};
use epzilla_protocol::sinks::{DiscardRefused, ListRefused, Offer, Offered, Prompt, SetAside};

use super::Service;
use super::control::suggestion;

/// For each sink. They are kept in the catalog, which is written whole into every checkpoint.
const MOST_ALERTS: usize = 10_000;
const MOST_BYTES: usize = 32 << 20;
const PAGE_ALERTS: usize = 1_000;
const PAGE_BYTES: usize = 4 << 20;
const OFFER_WITHIN: Duration = Duration::from_secs(25);

pub async fn set_aside(service: Arc<Service>, SetAside { created, alert }: SetAside) -> Answer<()> {
    service.catch_up().await?;
    let catalog = service.catalog();
    let mut transaction = catalog.begin();
    if transaction.get(&alert.sink).is_none_or(|sink: &Sink| sink.created != created) {
        return Err(Cause::Invalid.because("the sink has been dropped"));
    }
    let others = Refused::of_sink(&catalog, &alert.sink).filter(|row| row.id != alert.id);
    let (count, bytes) = others.fold((0, 0), |(count, bytes), row| (count + 1, bytes + row.page.len()));
    if count >= MOST_ALERTS || bytes >= MOST_BYTES {
        let (held, why) = (words::counted(count as u64, "refused alert"), &alert.explanation);
        return Err(Cause::Invalid.because(format!("there is no room beside {held}; resend or discard them: {why}")));
    }
    transaction.put(alert);
    service.commit(transaction, None).await
}

pub async fn list(
    service: Arc<Service>,
    grant: &Grant,
    ListRefused { sink, after }: ListRefused,
) -> Answer<Vec<Refused>> {
    grant.check(Access::Subscribe).map_err(|why| Cause::Denied.because(why))?;
    service.catch_up().await?;
    let catalog = service.catalog();
    own_sink(&catalog, grant, &sink)?;
    let is_next = |row: &&Refused| after.as_ref().is_none_or(|(count, id)| (row.count, &row.id) > (*count, id));
    let (mut rows, mut bytes) = (Vec::from_iter(Refused::of_sink(&catalog, &sink).filter(is_next)), 0);
    rows.sort_by_key(|row| row.count);
    let fits = |row: &&Refused| {
        bytes += row.page.len();
        bytes - row.page.len() < PAGE_BYTES
    };
    Ok(rows.into_iter().take(PAGE_ALERTS).take_while(fits).cloned().collect())
}

pub async fn discard(service: Arc<Service>, grant: &Grant, DiscardRefused { sink, ids }: DiscardRefused) -> Answer<()> {
    service.catch_up().await?;
    let catalog = service.catalog();
    own_sink(&catalog, grant, &sink)?;
    let keys = ids.iter().map(|id| Refused::key(&sink, id));
    let keys = Vec::from_iter(keys.filter(|key| catalog.get::<Refused>(key.clone()).is_some()));
    let act = service.act(grant, "sink discard", format!("{sink}: {}", words::counted(keys.len() as u64, "alert")));
    let mut transaction = catalog.begin();
    keys.into_iter().for_each(|key| transaction.delete::<Refused>(key));
    service.commit(transaction, Some(act)).await
}

pub async fn prompt(service: Arc<Service>, grant: &Grant, Prompt { sink, refused }: Prompt) -> Answer<Offered> {
    service.catch_up().await?;
    let catalog = service.catalog();
    let sink = own_sink(&catalog, grant, &sink)?.clone();
    let find = |id: String| {
        let missing = || Cause::Invalid.because(format!("the sink `{}` has no refused alert {id}", sink.name));
        catalog.get::<Refused>(Refused::key(&sink.name, &id)).ok_or_else(missing)
    };
    let row = refused.map(find).transpose()?;
    let leader = service.member.directory().live(Role::Accumulator).into_iter().find(|beacon| beacon.vitals.leads);
    let leader = leader.ok_or_else(|| Cause::Unavailable.because("the accumulators have no leader"))?;
    let offer = Offer { sink, page: row.map(|row| row.page.clone()) };
    // It may have been sent, so the caller is not to try again by itself.
    let offered = service.member.caller().call_within(leader.address, &offer, OFFER_WITHIN).await;
    let offered = offered.unwrap_or_else(|refusal| Offered::Failed(refusal.message));
    match (row, &offered) {
        (Some(row), Offered::Delivered) => note_resent(&service, row).await?,
        (Some(row), Offered::Refused(explanation)) => {
            let (mut transaction, time) = (catalog.begin(), service.member.host().now());
            transaction.put(Refused { explanation: explanation.clone(), time, ..row.clone() });
            service.commit(transaction, None).await?;
        }
        _ => {}
    }
    Ok(offered)
}

/// Several may be sent at once, and none must stay in the list for that.
async fn note_resent(service: &Arc<Service>, alert: &Refused) -> Answer<()> {
    loop {
        service.catch_up().await?;
        let (catalog, key) = (service.catalog(), Refused::key(&alert.sink, &alert.id));
        let mut transaction = catalog.begin();
        if transaction.get::<Refused>(key.clone()).is_none() {
            return Ok(());
        }
        let earlier = transaction.get(&alert.sink);
        transaction.put(Resent::after(earlier, alert));
        transaction.delete::<Refused>(key);
        match service.commit(transaction, None).await {
            Err(refusal) if refusal.cause == Cause::Conflict => {}
            answer => return answer,
        }
    }
}

fn own_sink<'a>(catalog: &'a Catalog, grant: &Grant, name: &Name) -> Answer<&'a Sink> {
    let is_own = |sink: &&Sink| grant.check_owner(&sink.owner).is_ok();
    catalog.get(name).filter(is_own).ok_or_else(|| {
        let help = suggestion(name, catalog.all().filter(is_own).map(|sink| sink.name.as_str()));
        Cause::Invalid.because(format!("there is no sink `{name}`{help}"))
    })
}
