//! Words for the audit trail, the call that lists it, and the call that revokes a token.

use std::sync::Arc;

use epzilla_catalog::{Act, Audited, Key, Revoked};
use epzilla_common::rpc::{Answer, Cause};
use epzilla_common::security::Grant;
use epzilla_model::words::clip;
use epzilla_protocol::access::{ListActs, Revoke};
use epzilla_protocol::definitions::{Applied, Effect};
use epzilla_protocol::log::TableStatement;

use super::Service;

const PAGE_ACTS: usize = 1_000;
const MOST_NAMED: usize = 50;
const MAX_NAME_BYTES: usize = 128;

impl Service {
    pub fn act(&self, grant: &Grant, action: &str, detail: String) -> Act {
        let token = if self.member.host().keys.is_some() { grant.holder.clone() } else { String::new() };
        Act { token, action: action.into(), detail }
    }
}

/// What an apply does, with the losses first.
pub fn of_apply(owner: &str, report: &Applied, statements: &[TableStatement]) -> String {
    let mut parts = Vec::new();
    let mut list = |verb: &str, names: Vec<&str>| {
        let named: Vec<_> = names.iter().take(MOST_NAMED).map(|name| clip(name, MAX_NAME_BYTES)).collect();
        let more = if names.len() > MOST_NAMED { format!(" and {} more", names.len() - MOST_NAMED) } else { "".into() };
        if !names.is_empty() {
            parts.push(format!("{verb} {}{more}", named.join(", ")));
        }
    };
    let verbs = [
        (Effect::Dropped, "dropped"),
        (Effect::Replaced, "replaced"),
        (Effect::Updated, "updated"),
        (Effect::Created, "created"),
    ];
    for (effect, verb) in verbs {
        list(verb, report.outcomes.iter().filter(|it| it.effect == effect).map(|it| it.name.as_str()).collect());
    }
    let mut tables: Vec<_> = statements.iter().map(|statement| statement.table.as_str()).collect();
    tables.sort_unstable();
    tables.dedup();
    list("changed rows of", tables);
    format!("as {}: {}", clip(owner, MAX_NAME_BYTES), parts.join("; "))
}

pub async fn list(service: Arc<Service>, ListActs { after, newest_first, token }: ListActs) -> Answer<Vec<Audited>> {
    service.catch_up().await?;
    let catalog = service.catalog();
    let page = move || {
        let follows = |row: &Audited| after.is_none_or(|it| if newest_first { row.index < it } else { row.index > it });
        let is_wanted = |row: &&Audited| follows(row) && token.as_ref().is_none_or(|it| *it == row.act.token);
        let mut rows: Vec<_> = catalog.all().filter(is_wanted).collect();
        rows.sort_unstable_by_key(|row| row.index);
        if newest_first {
            rows.reverse();
        }
        rows.into_iter().take(PAGE_ACTS).cloned().collect()
    };
    Ok(service.member.host().work(page).await)
}

pub async fn revoke(service: Arc<Service>, grant: &Grant, Revoke { holder, undo }: Revoke) -> Answer<()> {
    epzilla_config::check_name(&holder).map_err(|why| Cause::Invalid.because(why))?;
    if service.member.host().keys.is_none() {
        return Err(Cause::Invalid.because("this system has no credentials, so it asks nobody for a token"));
    } else if holder == Grant::unlimited().holder {
        return Err(Cause::Invalid.because("the members' own token cannot be revoked; make new keys instead"));
    }
    service.catch_up().await?;
    let (catalog, key) = (service.catalog(), Key::Token(holder.clone(), 0));
    if catalog.get::<Revoked>(key.clone()).is_some() != undo {
        return Ok(());
    }
    let mut transaction = catalog.begin();
    if undo {
        transaction.delete::<Revoked>(key);
    } else {
        transaction.put(Revoked { holder: holder.clone() });
    }
    let act = Some(service.act(grant, if undo { "revoke --undo" } else { "revoke" }, holder));
    service.commit(transaction, act).await
}
