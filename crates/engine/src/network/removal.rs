//! Takes definitions out of the network. Each list that they stand in is swept once, however many go together.

use std::collections::{BTreeMap, BTreeSet};

use epzilla_expr::Expr;
use epzilla_model::{Digest, Name};

use super::{DefinitionId, Edge, Form, Network, Node, NodeId, Work};
use crate::schedule::Schedule;

impl Network {
    /// The definitions stop reporting. Each stays as a copy while another reads it, and unknown names are passed over.
    /// The operators that are to be `kept` only lose their inputs.
    pub fn release<'a>(
        &mut self,
        names: impl IntoIterator<Item = &'a Name>,
        kept: &BTreeSet<Digest>,
        schedule: &mut Schedule,
    ) {
        let mut unread = Vec::new();
        for name in names {
            let Some(&id) = self.by_name.get(name) else { continue };
            let output = self.output_of(name);
            self.nodes[output as usize].work = Work::Output(None);
            let installed = &mut self.definitions[id as usize];
            if std::mem::take(&mut installed.reports) && installed.readers == 0 {
                unread.push(id);
            }
        }
        let mut touched = self.uninstall(unread);
        touched.sort_unstable();
        touched.dedup();
        let mut removed = Vec::new();
        for id in touched {
            let wiring = &mut self.nodes[id as usize].wiring;
            wiring.owners.retain(|owner| self.definitions.contains(*owner as usize));
            if wiring.owners.is_empty() && wiring.form == Form::Plain && kept.contains(&wiring.identity) {
                for (port, input) in (0..).zip(std::mem::take(&mut wiring.inputs)) {
                    self.disconnect(input, &[(&Expr::TRUE, Edge { node: id, port })]);
                }
                self.orphans.push(id);
            } else if wiring.owners.is_empty() {
                self.windows -= self.nodes[id as usize].work.windows();
                removed.push((id, self.nodes.remove(id as usize)));
            }
        }
        self.unwire(&removed, schedule);
    }

    /// Those that were kept, and that no definition has taken over.
    pub fn release_orphans(&mut self, schedule: &mut Schedule) {
        let mut orphans = std::mem::take(&mut self.orphans);
        orphans.retain(|&id| {
            self.nodes
                .get(id as usize)
                .is_some_and(|node| node.wiring.inputs.is_empty() && matches!(node.work, Work::Operator(..)))
        });
        let removed: Vec<_> = orphans.into_iter().map(|id| (id, self.nodes.remove(id as usize))).collect();
        self.unwire(&removed, schedule);
    }

    /// Forgets the definitions, and the copies that only they read. Returns the nodes that all these owned.
    fn uninstall(&mut self, mut unread: Vec<DefinitionId>) -> Vec<NodeId> {
        let mut touched = Vec::new();
        while let Some(id) = unread.pop() {
            let installed = self.definitions.remove(id as usize);
            self.by_name.remove(&installed.signature.name);
            for &read in &installed.reads {
                let other = &mut self.definitions[read as usize];
                other.readers -= 1;
                if other.readers == 0 && !other.reports {
                    unread.push(read);
                }
            }
            for &node in &installed.nodes {
                self.nodes[node as usize].stateless_owners -= u32::from(!installed.keeps_state);
            }
            for reporter in &installed.reporters {
                self.nodes[reporter.node as usize].wiring.keyed_owners -= 1;
            }
            touched.extend(installed.nodes);
        }
        touched
    }

    /// Removes all that leads to nodes that have left the network, and all that they held.
    fn unwire(&mut self, removed: &[(NodeId, Node)], schedule: &mut Schedule) {
        let (mut readers, mut operators) = (BTreeMap::<NodeId, Vec<_>>::new(), Vec::new());
        for (id, node) in removed {
            for (port, &input) in (0..).zip(&node.wiring.inputs) {
                readers.entry(input).or_default().push((node.filter(), Edge { node: *id, port }));
            }
            self.by_identity.remove(&(node.wiring.identity, node.wiring.form));
            match &node.work {
                Work::Operator(stateful) => {
                    self.census.count(&stateful.staging, -1);
                    operators.push(stateful.id);
                }
                Work::Lookup(_, index, _) => self.tables.close_index(*index),
                _ => {}
            }
        }
        readers.iter().for_each(|(input, readers)| self.disconnect(*input, readers));
        schedule.remove(&operators);
    }
}
