//! The rows that an apply writes. Each is drafted once, may be amended, and is written once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use epzilla_catalog::{Catalog, Derived, Input, Key, Reading, Retired, Row, Shard, Transaction, Write};
use epzilla_common::ShardId;
use epzilla_model::{Name, Schema, Signature, Stage};
use epzilla_protocol::definitions::Effect;
use epzilla_sql::live::{Body, Canonical, CreateDerived, CreateInput, Export, Kind, Linked};
use epzilla_sql::plan::Step;
use epzilla_sql::stored::{decode_plan, encode_plan, encode_schema};
use epzilla_sql::{Definition, Stages};

use super::decisions::{Decision, Decisions};
use super::{Context, inputs};
use crate::live::{self, Live};
use crate::stored;

pub struct Rows<'a> {
    context: &'a Context<'a>,
    /// The views and triggers that are created or replaced, each after those that it reads.
    pub new: Vec<Derived>,
    pub shards: Vec<Shard>,
    inputs: BTreeMap<Name, Input>,
    /// Live views and triggers with other labels or another shard.
    amended: BTreeMap<Name, Derived>,
    /// Those that no new row of their table takes the place of.
    removed: BTreeMap<&'a Name, Live<'a>>,
    /// `(read, reader)`, of the definitions that end and of the new ones.
    old_readings: BTreeSet<(Name, Name)>,
    new_readings: BTreeSet<(Name, Name)>,
}

impl<'a> Rows<'a> {
    /// The new rows have no shard yet, and the partners of streams are still the old ones.
    pub fn draft(context: &'a Context<'a>, decisions: &Decisions<'a>, linked: &Linked) -> Self {
        let (new, shards, inputs, amended, removed, old_readings, new_readings) = Default::default();
        let mut rows = Self { context, new, shards, inputs, amended, removed, old_readings, new_readings };
        for decision in decisions.all.iter().filter(|decision| decision.effect != Effect::Unchanged) {
            rows.end(decision);
            match (decision.body(), decision.live) {
                (Some(Body::Input(syntax, schema)), _) => rows.declare(decision, syntax, schema),
                (Some(Body::Derived(syntax)), Some(Live::Derived(row))) if !decision.is_new() => {
                    rows.relabel(row, syntax)
                }
                _ => {}
            }
            if let Some(Live::Derived(row)) = decision.live.filter(|_| decision.effect == Effect::Updated) {
                rows.amend(row).paused_until = decision.paused_until;
            }
        }
        let definitions = &linked.definitions;
        let stages = Stages::new(definitions);
        for definition in definitions {
            let Some(decision) = decisions.get(&definition.signature.name).filter(|decision| decision.is_new()) else {
                continue;
            };
            let read = definition.reads.iter().map(|&read| definitions[read].signature.name.clone());
            rows.new_readings.extend(read.map(|read| (read, decision.name.clone())));
            let (export, names) = linked.interface(decision.name).expect("each definition is linked");
            rows.define(decision, definition, export, names, stages.last_of(definition));
        }
        rows
    }

    /// The catalog with only the streams and tables changed.
    pub fn with_inputs(&self) -> Catalog {
        let mut catalog = self.context.catalog.clone();
        catalog.write(&Vec::from_iter(self.inputs.values().map(|row| Write::Put(row.clone().into_record()))));
        catalog
    }

    /// Does nothing if there will be no such stream or table.
    pub fn edit_input(&mut self, name: &Name, edit: impl FnOnce(&mut Input)) {
        if let Some(row) = self.inputs.get_mut(name) {
            edit(row);
        } else if let Some(live) = self.context.catalog.get::<Input>(name).filter(|_| !self.removed.contains_key(name))
        {
            let mut row = live.clone();
            edit(&mut row);
            if row != *live {
                self.inputs.insert(name.clone(), row);
            }
        }
    }

    pub fn amend(&mut self, live: &Derived) -> &mut Derived {
        self.amended.entry(live.name.clone()).or_insert_with(|| live.clone())
    }

    pub fn is_empty(&self) -> bool {
        let has_definitions = !self.new.is_empty() || !self.inputs.is_empty() || !self.amended.is_empty();
        !has_definitions && self.removed.is_empty() && self.shards.is_empty()
    }

    pub fn write(self, transaction: &mut Transaction) {
        for (name, live) in self.removed {
            match live {
                Live::Input(_) => transaction.delete::<Input>(name),
                Live::Derived(row) => {
                    transaction.delete::<Derived>(name);
                    transaction.put(Retired { name: name.clone(), generation: row.generation });
                }
            }
        }
        for (read, reader) in self.old_readings.difference(&self.new_readings).cloned() {
            transaction.delete::<Reading>(Key::Pair(read, reader));
        }
        for (read, reader) in self.new_readings.difference(&self.old_readings).cloned() {
            transaction.put(Reading { read, reader });
        }
        for row in self.new.iter().filter(|row| self.context.catalog.get::<Retired>(&row.name).is_some()) {
            transaction.delete::<Retired>(&row.name);
        }
        self.shards.into_iter().for_each(|row| transaction.put(row));
        self.inputs.into_values().for_each(|row| transaction.put(row));
        self.amended.into_values().chain(self.new).for_each(|row| transaction.put(row));
    }

    fn end(&mut self, decision: &Decision<'a>) {
        let Some(live) = decision.ended() else { return };
        let stays_derived = matches!(decision.kind(), Some(Kind::View | Kind::Trigger | Kind::Function));
        if decision.effect == Effect::Dropped || stays_derived != live.derived().is_some() {
            self.removed.insert(live.name(), live);
        }
        let reads = live.derived().into_iter().flat_map(|row| &row.reads);
        let derived = reads.filter(|read| self.context.catalog.get::<Derived>(*read).is_some());
        self.old_readings.extend(derived.map(|read| (read.clone(), live.name().clone())));
    }

    fn declare(&mut self, decision: &Decision, syntax: &CreateInput, schema: &Schema) {
        let edition = self.context.edition;
        let mut row = Input {
            name: decision.name.clone(),
            owner: self.context.request.owner.clone(),
            texts: vec![(edition, self.context.text(syntax.span).into())],
            created: edition,
            kind: schema.kind.clone(),
            columns: schema.columns.iter().map(|column| (column.name.clone(), column.ty.clone())).collect(),
            version: syntax.digest(),
            schema: Some(encode_schema(schema).into()),
            source: Some(syntax.connector_options().plain()),
            partners: Vec::new(),
            filled_by: None,
        };
        if let (Effect::Updated, Some(Live::Input(live))) = (decision.effect, decision.live) {
            row.texts.splice(..0, live.texts.iter().cloned());
            (row.created, row.partners, row.filled_by) = (live.created, live.partners.clone(), live.filled_by);
            row.schema = Some(encode_schema(&inputs::with_gains(schema, live)).into());
        }
        self.inputs.insert(row.name.clone(), row);
    }

    /// Takes only the options from the files: the spelling of the columns, which they may change too, is in the
    /// version.
    fn relabel(&mut self, live: &Derived, syntax: &CreateDerived) {
        let Some(earlier) = live::syntax(0, &live.text, &mut Vec::new()) else { return };
        let options = self.context.text(syntax.options_span);
        let blank = if options.starts_with(char::is_whitespace) { "" } else { " " };
        let row = self.amend(live);
        row.text.replace_range(earlier.options_span.range(), &format!("{blank}{options}"));
        row.sinks = sinks_of(syntax);
        if let Some(Ok(mut planned)) = row.plan.as_deref().map(decode_plan) {
            let Signature { name, version, columns, .. } = &*planned.export.signature;
            let (name, version, columns) = (name.clone(), *version, columns.clone());
            planned.export.signature = Arc::new(Signature { name, version, columns, labels: syntax.labels() });
            row.plan = Some(encode_plan(&planned.export, &planned.plan).into());
        }
    }

    fn define(
        &mut self,
        decision: &Decision,
        definition: &Definition,
        export: &Export,
        reads: &[Name],
        last_stage: Stage,
    ) {
        let (text, sinks) = match decision.body() {
            Some(Body::Derived(syntax)) => (self.context.text(syntax.span), sinks_of(syntax)),
            _ => {
                let live = decision.live.and_then(Live::derived);
                (decision.live.map_or("", Live::text), live.map(|row| row.sinks.clone()).unwrap_or_default())
            }
        };
        self.new.push(Derived {
            name: definition.signature.name.clone(),
            owner: decision.live.map_or(&*self.context.request.owner, Live::owner).into(),
            text: text.into(),
            is_trigger: definition.is_trigger,
            is_function: definition.is_function(),
            plan: Some(encode_plan(export, &definition.plan).into()),
            version: definition.signature.version,
            generation: self.context.next_generation(decision.name),
            created: self.context.edition,
            reads: reads.to_vec(),
            keeps_state: definition.keeps_state,
            operators: stored::operators(definition),
            splits: last_stage == Stage::FIRST && has_keys(definition),
            last_stage: Some(last_stage).filter(|stage| *stage > Stage::FIRST),
            sinks,
            shard: ShardId::default(),
            birth: None,
            paused_until: decision.paused_until,
        });
    }
}

fn sinks_of(syntax: &CreateDerived) -> Vec<Name> {
    syntax.sinks().into_iter().map(|sink| sink.name).collect()
}

/// All operators without a key are in one and the same slot, so a split would tie them together for no gain.
fn has_keys(definition: &Definition) -> bool {
    let mut has_keys = true;
    definition
        .plan
        .visit(&mut |plan| has_keys &= !matches!(&plan.step, Step::Stateful(it) if it.ports[0].key.is_empty()));
    has_keys
}
