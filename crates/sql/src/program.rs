//! A checked set of definitions, ready to run.

use std::collections::BTreeSet;
use std::sync::Arc;

use epzilla_model::{Digest, Name, Schema, Signature, Stage, TableChange, Type};

use crate::Stages;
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
    pub stages: Stages,
    pub warnings: Vec<Diagnostic>,
}

#[derive(Debug)]
pub struct Definition {
    pub signature: Arc<Signature>,
    /// Of the signature's columns.
    pub types: Arc<[Type]>,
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
    /// It is the first if no row changes its key.
    pub last_stage: Stage,
}

impl Definition {
    /// A function is a definition without rows or columns. Its callers have its expression in their own plans.
    pub fn is_function(&self) -> bool {
        self.signature.columns.is_empty()
    }
}

impl Program {
    pub fn schema(&self, name: &Name) -> Option<&Arc<Schema>> {
        self.schemas.iter().find(|schema| schema.name == *name)
    }

    /// Leaves of some definitions only the operators that are `wanted`, unless another still reads their rows.
    pub fn cut_down(&mut self, is_to_cut: impl Fn(&Name) -> bool, wanted: impl Fn(&Name, Digest) -> bool) {
        let mut read = BTreeSet::new();
        for place in (0..self.definitions.len()).rev() {
            let (earlier, [definition, ..]) = self.definitions.split_at_mut(place) else { break };
            let name = &definition.signature.name;
            if is_to_cut(name) && !read.contains(&place) {
                let (plan, mut names) = (definition.plan.cut_down_to(&|operator| wanted(name, operator)), Vec::new());
                plan.visit(&mut |plan| {
                    names.extend(if let Step::Read(it) = &plan.step { Some(&it.name) } else { None })
                });
                definition.reads = definition
                    .reads
                    .iter()
                    .copied()
                    .filter(|it| names.contains(&&earlier[*it].signature.name))
                    .collect();
                (definition.plan, definition.is_trigger) = (plan, false);
            }
            read.extend(definition.reads.iter().copied());
        }
    }

    pub fn triggers(&self) -> impl Iterator<Item = &Arc<Signature>> {
        self.definitions.iter().filter(|definition| definition.is_trigger).map(|definition| &definition.signature)
    }

    /// The streams and tables that some definition reads, in the order in which they were written.
    pub fn schemas_read(&self) -> Vec<&Arc<Schema>> {
        let mut read = BTreeSet::new();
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
