//! Adds definitions to the network, touching only their own nodes.
//!
//! Steps with an equal plan and an equal **birth** are one node, which lives while a definition owns it. An operator's
//! birth is a number that the caller gives it, and tells its state from that of equal operators which have seen other
//! events. Any other step has the birth of the operators beneath it.

use epzilla_expr::Expr;
use epzilla_model::{Digest, Name, SlotRange};
use epzilla_sql::plan::{Logic, Plan, Step};
use epzilla_sql::{Definition, Heading, Program, Stages};
use smallvec::SmallVec;

use super::{
    DefinitionId, Edge, Form, Hop, Installed, Names, Network, Node, NodeId, Reporter, Stateful, Wiring, Work, panes,
};
use crate::operator::{self, Setup, Windows};
use crate::schedule::Schedule;
use crate::state_identity;

/// One definition on its way into the network.
struct Installation<'a> {
    network: &'a mut Network,
    schedule: &'a mut Schedule,
    id: DefinitionId,
    birth_of: &'a dyn Fn(Digest) -> u64,
    stages: &'a Stages,
    slots: SlotRange,
    cap: usize,
}

impl Network {
    /// Installs a definition as a copy, which reports nothing. Whatever it reads is in the network already.
    pub fn install(
        &mut self,
        program: &Program,
        definition: &Definition,
        birth_of: &dyn Fn(Digest) -> u64,
        slots: SlotRange,
        cap: usize,
        schedule: &mut Schedule,
    ) {
        let Definition { signature, keeps_state, plan, reads, .. } = definition;
        let reads: Box<[_]> =
            reads.iter().map(|&read| self.by_name[&program.definitions[read].signature.name]).collect();
        reads.iter().for_each(|&read| self.definitions[read as usize].readers += 1);
        let id = self.definitions.insert(Installed {
            signature: signature.clone(),
            keeps_state: *keeps_state,
            reports: false,
            reads,
            readers: 0,
            nodes: SmallVec::new(),
            reporters: Vec::new(),
        }) as DefinitionId;
        self.by_name.insert(signature.name.clone(), id);
        let mut installation =
            Installation { network: self, schedule, id, birth_of, stages: &program.stages, slots, cap };
        let inputs = SmallVec::from_slice(&[installation.step(plan, Form::Plain, &Heading::STATELESS)]);
        let output = installation.network.add_node(Work::Output(None), inputs, (Digest::default(), Form::Plain), None);
        installation.own(output);
    }

    /// Makes an installed definition report its failures and alerts, with the labels that it has now.
    pub fn adopt(&mut self, Definition { signature, is_trigger, .. }: &Definition) {
        let installed = &mut self.definitions[self.by_name[&signature.name] as usize];
        self.nodes[installed.output() as usize].work = Work::Output(is_trigger.then(|| signature.clone()));
        (installed.signature, installed.reports) = (signature.clone(), true);
    }

    pub(super) fn output_of(&self, name: &Name) -> NodeId {
        self.definitions[self.by_name[name] as usize].output()
    }

    pub(super) fn add_node(
        &mut self,
        work: Work,
        inputs: SmallVec<[NodeId; 2]>,
        (identity, form): (Digest, Form),
        names: Option<Box<Names>>,
    ) -> NodeId {
        let (depth, birth) = (self.depth_after(&inputs), self.birth_after(&inputs));
        self.windows += work.windows();
        let (readers, owners) = Default::default();
        let wiring =
            Box::new(Wiring { owners, keyed_owners: 0, inputs: inputs.clone(), identity, form, birth, depth, names });
        let node = Node { work, readers, stateless_owners: 0, is_indexed_exactly: false, wiring };
        let id = self.nodes.insert(node) as NodeId;
        (0..).zip(inputs).for_each(|(port, input)| self.connect(input, Edge { node: id, port }));
        id
    }

    fn birth_after(&self, inputs: &[NodeId]) -> u64 {
        let births = inputs.iter().map(|&input| self.node(input).wiring.birth);
        births.reduce(|all, birth| if all == birth { all } else { Digest([all, 0]).nth(birth).0[0] }).unwrap_or(0)
    }

    /// Gives an operator that was kept without an owner its inputs again.
    fn attach(&mut self, id: NodeId, inputs: SmallVec<[NodeId; 2]>) {
        (0..).zip(&inputs).for_each(|(port, &input)| self.connect(input, Edge { node: id, port }));
        self.nodes[id as usize].wiring.inputs = inputs;
    }

    fn depth_after(&self, inputs: &[NodeId]) -> u32 {
        inputs.iter().map(|&input| self.node(input).wiring.depth + 1).max().unwrap_or(0)
    }
}

impl Installation<'_> {
    fn own(&mut self, id: NodeId) {
        let (node, installed) = (&mut self.network.nodes[id as usize], &mut self.network.definitions[self.id as usize]);
        if node.wiring.owners.last() != Some(&self.id) {
            node.wiring.owners.push(self.id);
            node.stateless_owners += u32::from(!installed.keeps_state);
            installed.nodes.push(id);
        }
    }

    /// Of a node that the definition has twice, the first counts.
    fn note_reporter(&mut self, node: NodeId, input: &Heading) {
        let reporters = &mut self.network.definitions[self.id as usize].reporters;
        if let Some((stage, key)) = input.reporter().filter(|_| reporters.iter().all(|known| known.node != node)) {
            reporters.push(Reporter { node, stage, key: key.into() });
            self.network.nodes[node as usize].wiring.keyed_owners += 1;
        }
    }

    /// Gives the node from which its rows come.
    fn step(&mut self, plan: &Plan, form: Form, heading: &Heading) -> NodeId {
        if let Step::Read(definition) = &plan.step {
            return self.network.output_of(&definition.name);
        }
        // A selection takes its scan's place, so that the stream's one index sees every trigger's condition.
        let scan = match (&plan.step, plan.inputs.first().map(|input| &input.step)) {
            (Step::Scan { stream, columns }, _) | (Step::Select { .. }, Some(Step::Scan { stream, columns })) => {
                Some((stream, columns))
            }
            _ => None,
        };
        let windows = panes::of(plan);
        let below = match plan.step {
            Step::Select { .. } => form,
            _ => windows.map_or(Form::Plain, |_| Form::FirstWindow),
        };
        let stages = self.stages;
        let heading_of = |port| heading.of_input(plan, port, stages);
        let inputs = match scan {
            Some((stream, _)) => SmallVec::from_slice(&[self.network.sources[stream].node]),
            None => (0..).zip(&plan.inputs).map(|(port, input)| self.step(input, below, &heading_of(port))).collect(),
        };
        let birth = match plan.step {
            Step::Stateful(_) => (self.birth_of)(plan.id),
            _ => self.network.birth_after(&inputs),
        };
        let id = self.node((state_identity(plan.id, birth), form), birth, inputs, |this, inputs| {
            let mut names = names(plan);
            if let Some(names) = names.as_mut().filter(|_| form == Form::FirstWindow) {
                names.windows = panes::edges(&plan.inputs[0]);
            }
            let work = match scan {
                Some((stream, columns)) => this.scan(&plan.step, stream, columns, names.as_deref_mut()),
                None => this.work(plan, inputs, form, windows),
            };
            (work, names)
        });
        if *heading != Heading::STATELESS && plan.step.can_fail() {
            self.note_reporter(id, &heading_of(0));
        }
        match &plan.step {
            Step::Stateful(operator)
                if let Logic::Sliding(sliding) = &operator.logic
                    && sliding.can_share() =>
            {
                let frames = |_: &mut Self, _: &[_]| (Work::Frames(sliding.functions.clone().into()), names(plan));
                self.node((identity(plan, birth), Form::Frames), birth, SmallVec::from_slice(&[id]), frames)
            }
            _ => id,
        }
    }

    /// Owns the node with this key, which is made if there is none.
    fn node(
        &mut self,
        key: (Digest, Form),
        birth: u64,
        inputs: SmallVec<[NodeId; 2]>,
        make: impl FnOnce(&mut Self, &[NodeId]) -> (Work, Option<Box<Names>>),
    ) -> NodeId {
        let id = match self.network.by_identity.get(&key).copied() {
            Some(known) => {
                if self.network.node(known).wiring.inputs.is_empty() {
                    self.network.attach(known, inputs);
                }
                known
            }
            None => {
                let (work, names) = make(self, &inputs);
                let id = self.network.add_node(work, inputs, key, names);
                self.network.nodes[id as usize].wiring.birth = birth;
                self.network.by_identity.insert(key, id);
                id
            }
        };
        self.own(id);
        id
    }

    /// A selection, rewritten to read the stream's own columns.
    fn scan(&mut self, step: &Step, stream: &Name, scanned: &[Name], names: Option<&mut Names>) -> Work {
        let source = self.network.sources.get_mut(stream).expect("a plan reads declared streams");
        let place = |name| *source.places.get(name).expect("a plan reads declared columns");
        let places: SmallVec<[usize; 8]> = scanned.iter().map(place).collect();
        source.scanned.extend(&places);
        let moved = |column: usize| Expr::Column(places[column]);
        let work = match step {
            Step::Select { filter, columns } => {
                let filter = filter.substitute(&moved);
                filter.visit_columns(&mut |column| source.test(column));
                Work::select(filter, columns.iter().map(|column| column.substitute(&moved)))
            }
            _ => Work::select(Expr::TRUE, (0..places.len()).map(moved)),
        };
        names.into_iter().flat_map(|names| &mut names.inputs).for_each(|(place, _)| *place = places[*place]);
        work
    }

    fn work(
        &mut self,
        whole @ Plan { step, inputs: sources, .. }: &Plan,
        inputs: &[NodeId],
        form: Form,
        windows: Option<Windows>,
    ) -> Work {
        match step {
            Step::Select { filter, columns } => Work::select(filter.clone(), columns.iter().cloned()),
            Step::Union => Work::Union,
            &Step::Hop { column, slide, size, layout } => Work::Hop(Box::new(Hop {
                column,
                slide,
                size,
                layout: layout.unwrap_or_default(),
                is_first_only: form == Form::FirstWindow,
            })),
            &Step::Unnest { column, keeps_empty } => Work::Unnest { column, keeps_empty },
            Step::Lookup(lookup) => {
                let index = self.network.tables.open_index(&lookup.index);
                Work::Lookup(lookup.clone(), index, lookup.condition.fixed_cost())
            }
            Step::Stateful(plan) => {
                let width = sources.iter().map(|source| source.names().len()).max().unwrap_or(0);
                let streams = plan.frontier.streams.iter().map(|stream| self.network.sources[stream].clock).collect();
                let (node, depth) = (self.network.nodes.vacant_key() as NodeId, self.network.depth_after(inputs));
                let lag = if plan.frontier.is_unbounded() { 0 } else { plan.frontier.lag };
                let staging = self.stages.of(whole).expect("each operator has a stage").clone();
                let setup = Setup { plan, width, stage: staging.stage, slots: self.slots, cap: self.cap };
                let id = self.schedule.add(operator::new(setup, windows), node, depth, streams, lag);
                let keys = plan.ports.iter().map(|port| port.key.clone()).collect();
                self.network.census.count(&staging, 1);
                Work::Operator(Box::new(Stateful {
                    id,
                    keys,
                    staging,
                    frames: Vec::new(),
                    filters: Default::default(),
                }))
            }
            Step::Scan { .. } | Step::Read(_) => unreachable!("`step` handles the steps without inputs"),
        }
    }
}

/// That of the node which gives the plan's rows.
pub fn identity(plan: &Plan, birth: u64) -> Digest {
    state_identity(plan.rows_id(), birth)
}

fn names(plan: &Plan) -> Option<Box<Names>> {
    let placed = |names: Vec<Name>| names.into_iter().enumerate().collect();
    if let Step::Stateful(_) = plan.step {
        let second_input = plan.inputs.get(1).map(Plan::names).map(placed).unwrap_or_default();
        let (inputs, output) = (placed(plan.input_names()), placed(plan.names()));
        return Some(Box::new(Names { inputs, second_input, output, windows: None }));
    }
    plan.step.can_fail().then(|| Box::new(Names { inputs: placed(plan.input_names()), ..Names::default() }))
}
