//! Stops the definitions that cannot be restored, so that the rest of the shard goes on.
//!
//! A release may be unable to read a stored plan or an operator's state. Such a definition must not start empty, since
//! it would give wrong alerts. It stops here at once, with all that reads it, and a quarantine row goes into the log.
//! Every other replica stops it where that row stands, and there the shard gives a reject that says so.
//!
//! Until then a replica that could restore it still gives its alerts, and this one does not. So for that stretch this
//! one's output is partial, and is not compared. Its parts of checkpoints name what is missing from them.

use std::collections::{BTreeMap, BTreeSet};

use epzilla_catalog::{Catalog, Derived, Quarantine, Reading, StopReason};
use epzilla_engine::Unfit;
use epzilla_model::Name;

use super::Compute;

pub const LEFT_OUT: &str = "`replay --without` has named it";

#[derive(Default)]
pub struct Stopped {
    /// Those of which the log has no row yet.
    rows: BTreeMap<Name, Quarantine>,
    /// Those that have not been given in `Next::Quarantine` yet.
    pub unreported: Vec<Quarantine>,
    /// How many operators had state that belongs to no definition.
    strays: usize,
}

impl Stopped {
    pub fn has(&self, name: &Name) -> bool {
        self.rows.contains_key(name)
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Forgets those that the log has now stopped, dropped or replaced.
    pub fn follow(&mut self, catalog: &Catalog) {
        self.rows.retain(|name, row| Derived::present(catalog, name, row.created).is_some());
    }
}

pub fn reads_stopped(name: &Name) -> String {
    format!("it reads `{name}`, which is stopped")
}

impl Compute {
    /// Those that it has stopped, and of which the log has no row.
    pub fn stopped(&self) -> Vec<Quarantine> {
        self.stopped.rows.values().cloned().collect()
    }

    /// What an operator should know, though the shard goes on.
    pub fn warning(&self) -> Option<String> {
        let strays = Some(self.stopped.strays).filter(|count| *count > 0)?;
        Some(format!(
            "its checkpoint had state that belongs to no definition, which was left out (operators: {strays})"
        ))
    }

    /// Stops some of its own definitions, each for a cause, and those that read them.
    pub(super) fn stop(&mut self, mut causes: Vec<(Name, String)>) {
        let mut names = Vec::new();
        while let Some((name, cause)) = causes.pop() {
            let row = self.catalog.get::<Derived>(&name);
            let Some(row) = row.filter(|_| self.own.runs(&name)) else { continue };
            let stop = Quarantine {
                name: row.name.clone(),
                created: row.created,
                shard: self.scope.shard().unwrap_or(row.shard),
                at: self.position(),
                reason: StopReason::Unrestorable,
                cause,
            };
            let readers = Reading::readers(&self.catalog, &name).cloned();
            causes.splice(..0, readers.map(|reader| (reader, reads_stopped(&name))));
            self.own.bar(std::slice::from_ref(&name));
            self.stopped.unreported.push(stop.clone());
            self.stopped.rows.insert(name.clone(), stop);
            names.push(name);
        }
        self.engine.remove(&names);
    }

    /// Accounts for all state that the engine has not taken. Most is that of other shards' definitions.
    pub(super) fn account_for(&mut self, Unfit { unclaimed, unreadable }: Unfit) {
        if unclaimed.is_empty() && unreadable.is_empty() {
            return;
        }
        let unclaimed: BTreeSet<_> = unclaimed.into_iter().map(|(identity, _)| identity).collect();
        let (mut strays, mut causes) = (unclaimed.clone(), Vec::new());
        for row in self.catalog.all::<Derived>() {
            for identity in row.states() {
                strays.remove(&identity);
                if let Some(cause) = unreadable.get(&identity) {
                    causes.push((row.name.clone(), format!("its state cannot be read: {cause}")));
                } else if unclaimed.contains(&identity) && self.own.runs(&row.name) && self.scope.wants(row, identity) {
                    causes.push((row.name.clone(), "its state fits none of its operators".into()));
                }
            }
        }
        self.stopped.strays += strays.len();
        self.stop(causes);
    }
}
