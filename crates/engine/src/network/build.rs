//! Adds definitions to the network, touching only their own nodes.
//!
//! Steps with an equal plan and an equal creation number are one node, which lives while a definition owns it.

use epzilla_expr::Expr;
use epzilla_model::{Digest, Name, SlotRange};
use epzilla_sql::plan::{Plan, Step};
use epzilla_sql::{Definition, Program};
use smallvec::SmallVec;

use super::{DefinitionId, Edge, Installed, Names, Network, Node, NodeId, Projection, Wiring, Work};
use crate::operator;
use crate::schedule::Schedule;

/// One definition on its way into the network.
struct Installation<'a> {
    network: &'a mut Network,
    schedule: &'a mut Schedule,
    id: DefinitionId,
    created: u64,
    slots: SlotRange,
    cap: usize,
}

impl Network {
    /// Installs a definition as a copy, which reports nothing. Whatever it reads is in the network already.
    pub fn install(
        &mut self,
        program: &Program,
        definition: &Definition,
        created: u64,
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
            created,
            reads,
            readers: 0,
            nodes: SmallVec::new(),
        }) as DefinitionId;
        self.by_name.insert(signature.name.clone(), id);
        let mut installation = Installation { network: self, schedule, id, created, slots, cap };
        let inputs = SmallVec::from_slice(&[installation.step(plan)]);
        let output = installation.network.add_node(Work::Output(None), inputs, Digest::default(), None);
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
        identity: Digest,
        names: Option<Box<Names>>,
    ) -> NodeId {
        let depth = self.depth_after(&inputs);
        let (readers, owners) = Default::default();
        let wiring = Box::new(Wiring { owners, inputs: inputs.clone(), identity, depth, names });
        let node = Node { work, readers, stateless_owners: 0, is_indexed_exactly: false, feeds_batched: false, wiring };
        let id = self.nodes.insert(node) as NodeId;
        (0..).zip(inputs).for_each(|(port, input)| self.connect(input, Edge { node: id, port }));
        id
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

    fn step(&mut self, plan: &Plan) -> NodeId {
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
        let inputs = match scan {
            Some((stream, _)) => SmallVec::from_slice(&[self.network.sources[stream].node]),
            None => plan.inputs.iter().map(|input| self.step(input)).collect(),
        };
        let identity = identity(plan, self.created);
        let id = self.network.by_identity.get(&identity).copied().unwrap_or_else(|| {
            let mut names = names(plan);
            let work = match scan {
                Some((stream, columns)) => self.scan(&plan.step, stream, columns, names.as_deref_mut()),
                None => self.work(&plan.step, &inputs),
            };
            let id = self.network.add_node(work, inputs, identity, names);
            self.network.by_identity.insert(identity, id);
            id
        });
        self.own(id);
        id
    }

    /// A selection, rewritten to read the stream's own columns.
    fn scan(&mut self, step: &Step, stream: &Name, scanned: &[Name], names: Option<&mut Names>) -> Work {
        let source = self.network.sources.get_mut(stream).expect("a plan reads declared streams");
        let place =
            |name| source.columns.iter().position(|column| column == name).expect("a plan reads declared columns");
        let places: SmallVec<[usize; 8]> = scanned.iter().map(place).collect();
        let moved = |column: usize| Expr::Column(places[column]);
        let (filter, columns) = match step {
            Step::Select { filter, columns } => {
                (filter.substitute(&moved), Projection::new(columns.iter().map(|column| column.substitute(&moved))))
            }
            _ => (Expr::TRUE, Projection::new((0..places.len()).map(moved))),
        };
        filter.visit_columns(&mut |column| source.test(column));
        places.iter().for_each(|&column| source.carry(column));
        names.into_iter().flat_map(|names| &mut names.inputs).for_each(|(place, _)| *place = places[*place]);
        Work::Select { filter: Box::new(filter), columns }
    }

    fn work(&mut self, step: &Step, inputs: &[NodeId]) -> Work {
        match step {
            Step::Select { filter, columns } => {
                Work::Select { filter: Box::new(filter.clone()), columns: Projection::new(columns.iter().cloned()) }
            }
            Step::Union => Work::Union,
            &Step::Hop { column, slide, size } => Work::Hop { column, slide, size },
            Step::Lookup(lookup) => Work::Lookup(lookup.clone(), self.network.tables.open_index(&lookup.index)),
            Step::Stateful(plan) => {
                let streams = plan.frontier.streams.iter().map(|stream| self.network.sources[stream].clock).collect();
                let (node, depth) = (self.network.nodes.vacant_key() as NodeId, self.network.depth_after(inputs));
                Work::Operator(
                    self.schedule.add(
                        operator::new(plan, self.slots, self.cap),
                        node,
                        depth,
                        streams,
                        if plan.frontier.is_unbounded() { 0 } else { plan.frontier.lag },
                    ),
                    Box::default(),
                )
            }
            Step::Scan { .. } | Step::Read(_) => unreachable!("`step` handles the steps without inputs"),
        }
    }
}

/// Equal identities are one node.
pub fn identity(plan: &Plan, created: u64) -> Digest {
    crate::state_identity(plan.id, created)
}

fn names(plan: &Plan) -> Option<Box<Names>> {
    let placed = |names: Vec<Name>| names.into_iter().enumerate().collect();
    let can_fail = match &plan.step {
        Step::Select { filter, columns } => filter.can_fail() || columns.iter().any(Expr::can_fail),
        Step::Lookup(lookup) => lookup.condition.can_fail() || lookup.columns.iter().any(Expr::can_fail),
        Step::Stateful(_) => {
            let second_input = plan.inputs.get(1).map(Plan::names).map(placed).unwrap_or_default();
            return Some(Box::new(Names {
                inputs: placed(plan.input_names()),
                second_input,
                output: placed(plan.names()),
            }));
        }
        _ => false,
    };
    can_fail.then(|| Box::new(Names { inputs: placed(plan.input_names()), ..Names::default() }))
}
