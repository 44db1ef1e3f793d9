//! A checked set of definitions, ready to run.

use std::sync::Arc;

use epzilla_model::{Name, Schema, Signature, TableChange};

use crate::diagnostic::Diagnostic;
use crate::plan::{Plan, Step};

#[derive(Debug, Default)]
pub struct Program {
    /// Streams and tables, in the order in which they were written.
    pub schemas: Vec<Arc<Schema>>,
    /// `INSERT` and `DELETE`, in the order in which they were written. They open the log, and none of them fails.
    pub table_changes: Vec<(Name, TableChange)>,
    /// Views and triggers. Each comes after those that it reads.
    pub definitions: Vec<Definition>,
    /// Every definition is in exactly one set.
    pub sets: Vec<Set>,
    pub warnings: Vec<Diagnostic>,
}

#[derive(Debug)]
pub struct Definition {
    pub signature: Arc<Signature>,
    /// A trigger's rows are alerts; a view's are only read by others.
    pub is_trigger: bool,
    pub plan: Plan,
    /// Whether it, or anything that it reads, keeps state. If so it sees no late event.
    pub keeps_state: bool,
    /// The views and triggers that it reads, as indexes into the program's definitions.
    pub reads: Box<[usize]>,
    /// 1 if it reads only streams and tables, else one more than the highest that it reads.
    pub stratum: usize,
}

/// Definitions that must run together, because they read each other or keep the same state.
#[derive(Debug)]
pub struct Set {
    /// Indexes into the program's definitions, ascending.
    pub members: Vec<usize>,
    /// Whether no row moves from one key slot to another, so that ranges of slots can run apart.
    pub splits: bool,
}

impl Program {
    pub fn schema(&self, name: &Name) -> Option<&Arc<Schema>> {
        self.schemas.iter().find(|schema| schema.name == *name)
    }

    pub fn triggers(&self) -> impl Iterator<Item = &Arc<Signature>> {
        self.definitions.iter().filter(|definition| definition.is_trigger).map(|definition| &definition.signature)
    }

    /// The streams and tables that some definition reads, in the order in which they were written.
    pub fn schemas_read(&self) -> Vec<&Arc<Schema>> {
        let mut read = std::collections::BTreeSet::new();
        for definition in &self.definitions {
            definition.plan.visit(&mut |plan| match &plan.step {
                Step::Scan { stream, .. } => _ = read.insert(stream),
                Step::Lookup(lookup) => _ = read.insert(&lookup.index.table),
                _ => {}
            });
        }
        self.schemas.iter().filter(|schema| read.contains(&schema.name)).collect()
    }
}
