//! Whether a token may make a planned change. One that is limited to an owner must not reach other owners' data by way
//! of its own rules.

use std::collections::{BTreeMap, BTreeSet};

use epzilla_catalog::{Catalog, Derived, Input, Row, Sink, Write};
use epzilla_common::security::Grant;
use epzilla_model::{Name, SchemaKind};

use super::Plan;

/// The options with which a connector would act as its host: with a private key there, or on a public port.
const OF_THE_HOST: [&str; 2] = ["key_file", "bind"];

/// `catalog` is what the plan was made from, for the request of `owner`. The error says what is not allowed.
pub fn check_permission(catalog: &Catalog, plan: &Plan, owner: &str, grant: &Grant) -> Result<(), String> {
    for statement in &plan.table_changes {
        if catalog.get::<Input>(&statement.table).is_some_and(|table| table.owner != owner) {
            grant.check_writing(&statement.table, true)?;
        }
    }
    if grant.limits.owner.is_none() {
        return Ok(());
    }
    let (mut after, mut read) = (catalog.clone(), Vec::new());
    after.write(&plan.commit.writes);
    for write in &plan.commit.writes {
        let Write::Put(record) = write else { continue };
        // Rows are also written when they only move, or when what they read has changed.
        if let Some(row) = Derived::of(record).filter(|row| row.owner == owner) {
            let is_new = catalog.get(&row.name).is_none_or(|old: &Derived| old.text != row.text);
            read.extend(row.reads.iter().filter(|_| is_new));
            for sink in row.sinks.iter().filter(|_| is_new).filter_map(|sink| after.get::<Sink>(sink)) {
                grant
                    .check_owner(&sink.owner)
                    .map_err(|why| format!("{why}, whose sink `{}` it would feed", sink.name))?;
            }
        } else if let Some(row) = Input::of(record).filter(|row| row.owner == owner) {
            let is_new = catalog.get(&row.name).is_none_or(|old: &Input| old.source != row.source);
            check_options(row.source.as_ref().filter(|_| is_new), owner, grant)?;
        } else if let Some(row) = Sink::of(record).filter(|row| row.owner == owner) {
            check_options(row.options.as_ref(), owner, grant)?;
        }
    }
    check_reads(&after, read, Some(owner), grant)
}

/// Of these names, and of all beneath them. The streams and tables of `owner` may always be read.
pub fn check_reads<'a>(
    catalog: &'a Catalog,
    mut open: Vec<&'a Name>,
    owner: Option<&str>,
    grant: &Grant,
) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    while let Some(name) = open.pop() {
        if !seen.insert(name) {
            continue;
        }
        if let Some(input) = catalog.get::<Input>(name).filter(|input| Some(&*input.owner) != owner) {
            grant.check_input(name, matches!(input.kind, SchemaKind::Table { .. }))?;
        } else if let Some(row) = catalog.get::<Derived>(name) {
            if row.is_trigger {
                grant.check_owner(&row.owner).map_err(|why| format!("{why}, whose trigger `{name}` it would read"))?;
            }
            open.extend(&row.reads);
        }
    }
    Ok(())
}

/// A connector sends its secrets and its alerts to whichever address its options name.
fn check_options(options: Option<&BTreeMap<String, String>>, owner: &str, grant: &Grant) -> Result<(), String> {
    let get = |name: &str| options.and_then(|options| options.get(name));
    if let Some(name) = OF_THE_HOST.into_iter().find(|name| get(name).is_some()) {
        return Err(format!("the token of `{}` has an owner, and so may not use the option `{name}`", grant.holder));
    } else if get("labels").is_some() && get("owner").is_none_or(|chosen| chosen != owner) {
        let holder = &grant.holder;
        return Err(format!(
            "the token of `{holder}` may choose only its own alerts by label; add `owner = '{owner}'`"
        ));
    }
    // A token's owner has no capitals, no `_` and no two `-` in a row, so no owner's prefix starts with another's.
    let prefix = format!("EPZILLA_SECRET_{}__", owner.to_ascii_uppercase().replace('-', "_"));
    let mut variables = options.into_iter().flatten().filter(|(name, _)| name.ends_with("_env"));
    match variables.find(|(_, variable)| !variable.starts_with(&prefix)) {
        Some((_, variable)) => Err(format!(
            "the token of `{}` may use only secrets whose names start with {prefix}, and not {variable}",
            grant.holder
        )),
        None => Ok(()),
    }
}
