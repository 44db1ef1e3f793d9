//! The state machine is driven by entries alone.

mod barriers;
mod clocks;
mod producers;

use std::sync::Arc;

use epzilla_catalog::{Barrier, Catalog, Input};
use epzilla_common::{LogIndex, ProducerId};
use epzilla_model::{
    Batch, ColumnDef, Digest, Name, Origin, Position, Schema, SchemaKind, Time, Type, Value, Watermark, codec,
};

use super::{Applied, Command, Content, DefinitionChange, Entry, Outcome, StateMachine, Stream, Submission};
use crate::checkpoint::completion;

pub const PRODUCER: ProducerId = ProducerId(7);

/// With one column, a delay of 5, and room for events up to 100 ahead.
pub fn stream(name: &str) -> Input {
    let watermark = Some(Watermark { column: 0, delay: 5 });
    Input {
        name: name.into(),
        owner: "ann".into(),
        texts: Vec::new(),
        created: 1,
        kind: SchemaKind::stream(watermark, 100),
        columns: vec![("ts".into(), Type::Timestamp)],
        version: Digest::of(&name),
        partners: Vec::new(),
        filled_by: None,
        schema: None,
        source: None,
    }
}

pub fn table(name: &str) -> Input {
    Input { kind: SchemaKind::Table { key: vec![0] }, ..stream(name) }
}

pub struct Rig {
    pub applied: Applied,
    /// The arrival time of the next entries.
    pub now: Time,
}

impl Rig {
    pub fn with(inputs: impl IntoIterator<Item = Input>) -> Self {
        let mut rig = Self { applied: Applied::default(), now: Time(1_000) };
        inputs.into_iter().for_each(|input| rig.define(input));
        rig
    }

    pub fn run(&mut self, command: Command) -> Outcome {
        let index: LogIndex = *self.applied.next().borrow();
        self.applied.apply(index, Some(&Entry::new(self.now, command))).0
    }

    pub fn define(&mut self, input: Input) {
        let catalog = self.catalog();
        let mut transaction = catalog.begin();
        transaction.put(input);
        self.run(Command::Apply(Arc::new(DefinitionChange {
            commit: transaction.finish(),
            ..DefinitionChange::default()
        })));
    }

    /// A batch of `PRODUCER`, decoded against the present catalog.
    pub fn batch(&self, name: &str, sequence: u64, times: &[i64]) -> Command {
        let Input { name, kind, created, version, .. } = self.catalog().get::<Input>(&Name::new(name)).unwrap().clone();
        let columns = vec![ColumnDef::new("ts", Type::Timestamp)];
        let mut batch = Batch::new(&Schema { name: name.clone(), kind, columns, read: Default::default() }, 0);
        for (line, &time) in (1..).zip(times) {
            batch.push(Origin { line, ..Origin::default() }, [Value::Timestamp(Time(time))]);
        }
        let content = Content {
            bookmark: None,
            removed: None,
            places: Vec::new(),
            survey: None,
            backfill: false,
            takes_untimely: true,
            target: name,
            created,
            version,
            source: "sent".into(),
            replace: false,
            batch: codec::encode(&batch).into(),
            rows: times.len() as u64,
            malformed: Vec::new(),
            malformed_count: 0,
        };
        Command::Submit(Arc::new(Submission { producer: PRODUCER, sequence, content: Ok(content) }))
    }

    pub fn send(&mut self, name: &str, times: &[i64]) -> Outcome {
        self.run(self.batch(name, self.applied.with(|state_machine| state_machine.next_sequence(PRODUCER)), times))
    }

    pub fn barrier(&mut self) -> Barrier {
        assert_eq!(self.run(Command::Barrier), Outcome::Done);
        self.applied.with(|state_machine| state_machine.pending().last().unwrap().clone())
    }

    pub fn complete(&mut self, barrier: &Barrier) -> Outcome {
        let catalog = self.catalog();
        let mut transaction = catalog.begin();
        completion::complete(barrier, &catalog, &mut transaction);
        self.run(Command::Transact(Arc::new(transaction.finish())))
    }

    pub fn catalog(&self) -> Catalog {
        self.applied.catalog().borrow().clone()
    }

    pub fn position(&self) -> Position {
        self.applied.with(StateMachine::position)
    }

    pub fn stream(&self, name: &str) -> Stream {
        self.applied.with(|state_machine| state_machine.streams()[&Name::new(name)].clone())
    }
}
