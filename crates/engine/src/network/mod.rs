//! The network: the plans of all of a shard's definitions, merged into one graph through which rows flow.
//!
//! Thousands of triggers repeat each other's work. So the network has one node for each distinct step, as a Rete
//! network has: two steps are one node if their plans have the same identity and they have seen the same events.
//! Say two triggers filter `payments`, count by card over an hour, and then differ in their threshold:
//!
//! ```text
//! payments ── select ── sliding count ──┬── n > 5  ── alerts of `suspicious`
//!                                       └── n > 20 ── alerts of `blocked`
//! ```
//!
//! The count is kept once. Each node knows the definitions that own it, so a failure is reported for each of them, and
//! the node goes when its last owner does. A trigger that is added later gets a count of its own. One that takes the
//! place of `blocked` with another threshold goes on with the shared one.
//!
//! [`flow`] moves events through the graph. A node with many readers finds the few that matter through the
//! [predicate index](crate::index). Before that, the [`prefilter`] drops events that no reader can want.
//!
//! Installing and removing only note what has changed. Indexes are brought up to date by `settle`, which
//! must run before the next row flows.

mod agenda;
mod build;
mod census;
mod filters;
mod flow;
mod inputs;
mod panes;
mod prefilter;
mod readers;
mod removal;
mod source;

use std::ops::Range;
use std::sync::Arc;

pub use agenda::{Arrival, Maker};
pub use build::identity;
pub use census::Census;
use epzilla_expr::Expr;
use epzilla_model::{Digest, Micros, Name, Signature, Stage};
use epzilla_sql::Staging;
use epzilla_sql::plan::{HopLayout, Lookup, WindowFunction};
use filters::Filters;
pub use filters::FiltersId;
pub use flow::{Events, Flow, Scratch};
pub use prefilter::Prefilter;
use readers::Readers;
use slab::Slab;
use smallvec::SmallVec;
pub use source::Source;

use crate::operator::Windows;
use crate::schedule::OperatorId;
use crate::table::{IndexId, Tables};
use crate::{HashMap, HashSet};

pub type NodeId = u32;
type DefinitionId = u32;

#[derive(Default)]
pub struct Network {
    nodes: Slab<Node>,
    by_identity: HashMap<(Digest, Form), NodeId>,
    definitions: Slab<Installed>,
    by_name: HashMap<Name, DefinitionId>,
    pub sources: HashMap<Name, Source>,
    pub tables: Tables,
    /// Nodes whose readers have changed since the last `settle`.
    unsettled: Vec<NodeId>,
    pub census: Census,
    /// Operators that have lost their last owner, and wait for a definition that takes them over.
    orphans: Vec<NodeId>,
    /// In how many windows all its hops together put one row each.
    pub windows: u64,
}

/// Tells apart the nodes that one plan can have.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Form {
    Plain,
    /// See `Work::Frames`.
    Frames,
    /// Between a hop and the grouping that reads it in [`panes`].
    FirstWindow,
}

pub struct Node {
    work: Work,
    readers: Readers,
    /// How many of its owners keep no state. If none, a late event has no business here.
    stateless_owners: u32,
    /// Whether its filter holds for every row for which an index names it.
    is_indexed_exactly: bool,
    wiring: Box<Wiring>,
}

/// What no passing row reads. It is kept apart so that the nodes of many triggers fit the processor's cache.
struct Wiring {
    /// The definitions whose plans hold this step. Each of them reports its failures.
    owners: SmallVec<[DefinitionId; 2]>,
    /// How many of them have a `Reporter` for it.
    keyed_owners: u32,
    inputs: SmallVec<[NodeId; 2]>,
    /// Of the plan's identity and the birth, which together decide what is shared.
    identity: Digest,
    form: Form,
    birth: u64,
    depth: u32,
    /// Only where a row can be rejected.
    names: Option<Box<Names>>,
}

#[repr(u8)]
enum Work {
    Source(Box<Prefilter>),
    Select {
        filter: Box<Expr>,
        columns: Projection,
    },
    /// A selection with a costly expression. It is in no index, so the work that it counts is the same at each replica.
    Costly {
        filter: Box<Expr>,
        columns: Box<[Expr]>,
        fixed_cost: u64,
    },
    Union,
    Hop(Box<Hop>),
    Unnest {
        column: usize,
        keeps_empty: bool,
    },
    /// With the fixed cost of its condition.
    Lookup(Box<Lookup>, IndexId, u64),
    Operator(Box<Stateful>),
    /// Gives the rows of a sliding window with these frames. Its operator may serve several, and passes on none itself.
    Frames(Box<[WindowFunction]>),
    /// A definition's rows, with the trigger if they are alerts that this shard reports.
    Output(Option<Arc<Signature>>),
}

struct Stateful {
    id: OperatorId,
    /// The columns of each port's key.
    keys: SmallVec<[Vec<usize>; 2]>,
    staging: Staging,
    /// Its readers that are `Work::Frames`.
    frames: Vec<NodeId>,
    filters: Filters,
}

struct Hop {
    column: usize,
    slide: Micros,
    size: Micros,
    layout: HopLayout,
    /// Whether it gives only a row's first window, for [`panes`].
    is_first_only: bool,
}

enum Projection {
    Plain(SmallVec<[u16; 8]>),
    Computed(Box<[Expr]>),
}

impl Work {
    fn select(filter: Expr, columns: impl Iterator<Item = Expr> + Clone) -> Self {
        match Projection::new(columns.clone()) {
            Projection::Computed(columns) if columns.iter().any(Expr::is_costly) => Self::costly(filter, columns),
            _ if filter.is_costly() => Self::costly(filter, columns.collect()),
            columns => Self::Select { filter: Box::new(filter), columns },
        }
    }

    /// Whether its rows wait on the agenda.
    #[inline(always)]
    fn takes_rows_in_bulk(&self) -> bool {
        match self {
            Self::Operator(_) | Self::Lookup(..) | Self::Union => true,
            Self::Hop(hop) => hop.is_first_only,
            _ => false,
        }
    }

    fn windows(&self) -> u64 {
        if let Self::Hop(hop) = self { (hop.size as u64).div_ceil(hop.slide as u64) } else { 0 }
    }

    fn costly(filter: Expr, columns: Box<[Expr]>) -> Self {
        let fixed_cost = columns.iter().chain([&filter]).map(Expr::fixed_cost).sum();
        Self::Costly { filter: Box::new(filter), columns, fixed_cost }
    }
}

impl Projection {
    fn new(columns: impl Iterator<Item = Expr> + Clone) -> Self {
        let plain = |column| if let Expr::Column(column) = column { u16::try_from(column).ok() } else { None };
        columns.clone().map(plain).collect::<Option<_>>().map_or_else(|| Self::Computed(columns.collect()), Self::Plain)
    }

    fn len(&self) -> usize {
        match self {
            Self::Plain(columns) => columns.len(),
            Self::Computed(columns) => columns.len(),
        }
    }

    /// The input's column of which this one is a copy.
    #[inline(always)]
    fn copied(&self, column: usize) -> Option<usize> {
        match self {
            Self::Plain(columns) => Some(columns[column].into()),
            Self::Computed(columns) => copied(columns, column),
        }
    }
}

/// As `Projection::copied`.
#[inline(always)]
fn copied(columns: &[Expr], column: usize) -> Option<usize> {
    if let Expr::Column(from) = columns[column] { Some(from) } else { None }
}

/// How a reject shows a row: the columns of each shape, with their places in the row.
#[derive(Default)]
struct Names {
    inputs: Vec<(usize, Name)>,
    second_input: Vec<(usize, Name)>,
    output: Vec<(usize, Name)>,
    /// If a row stands for all its windows: those, and the columns of the first one's edges.
    windows: Option<(Windows, [usize; 2])>,
}

/// The way into a node, through one of its inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Edge {
    node: NodeId,
    port: u32,
}

struct Installed {
    signature: Arc<Signature>,
    keeps_state: bool,
    /// False for a copy, which is here only for its readers and goes with the last of them.
    reports: bool,
    reads: Box<[DefinitionId]>,
    readers: u32,
    /// Those that it owns, inputs first. The last is its output.
    nodes: SmallVec<[NodeId; 2]>,
    reporters: Vec<Reporter>,
}

/// The slot that reports a step's failure on an event, if that is not the event's own.
struct Reporter {
    node: NodeId,
    stage: Stage,
    /// Among the columns of the step's input.
    key: Box<[usize]>,
}

impl Network {
    #[inline(always)]
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize]
    }

    /// Of an operator's node.
    pub fn staging(&self, id: NodeId) -> &Staging {
        let Work::Operator(stateful) = &self.node(id).work else { unreachable!("only operators have a stage") };
        &stateful.staging
    }

    /// Those that read an operator's history, each with its frames.
    #[inline(always)]
    pub fn frames_of<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = (&'a Node, &'a [WindowFunction])> {
        let readers = if let Work::Operator(stateful) = &node.work { &stateful.frames[..] } else { &[] };
        readers
            .iter()
            .map(|&id| self.node(id))
            .filter_map(|node| if let Work::Frames(all) = &node.work { Some((node, &all[..])) } else { None })
    }

    /// Names the filters of an operator's readers, unless one of them may read any of these columns. Rows that differ only in
    /// those are wanted alike for as long as the name stays.
    #[inline(always)]
    pub fn filters_blind_to(&self, node: &Node, columns: Range<usize>) -> Option<FiltersId> {
        if let Work::Operator(stateful) = &node.work { stateful.filters.blind_to(columns) } else { None }
    }

    pub fn has(&self, id: NodeId) -> bool {
        self.nodes.contains(id as usize)
    }

    /// Greater than that of each of its inputs.
    pub fn depth(&self, id: NodeId) -> u32 {
        self.node(id).wiring.depth
    }

    /// The shard's own definitions whose rows depend on the node, by name.
    pub fn dependants(&self, id: NodeId) -> Vec<Name> {
        let mut readers = HashMap::<DefinitionId, Vec<DefinitionId>>::default();
        for (reader, installed) in &self.definitions {
            installed.reads.iter().for_each(|read| readers.entry(*read).or_default().push(reader as DefinitionId));
        }
        let (mut open, mut found) = (self.node(id).wiring.owners.to_vec(), HashSet::default());
        while let Some(next) = open.pop() {
            found.insert(next);
            open.extend(readers.remove(&next).unwrap_or_default());
        }
        let own = found.into_iter().map(|id| &self.definitions[id as usize]).filter(|installed| installed.reports);
        let mut names: Vec<_> = own.map(|installed| installed.signature.name.clone()).collect();
        names.sort_unstable();
        names
    }

    pub fn prefilter(&self, source: &Source) -> &Prefilter {
        let Work::Source(prefilter) = &self.node(source.node).work else {
            unreachable!("a source has a node of its own")
        };
        prefilter
    }

    /// What names an operator's stored state.
    pub fn identity(&self, id: NodeId) -> Digest {
        self.node(id).wiring.identity
    }

    pub fn operator(&self, identity: Digest) -> Option<OperatorId> {
        self.node(self.find(identity)?).operator()
    }

    pub fn find(&self, identity: Digest) -> Option<NodeId> {
        self.by_identity.get(&(identity, Form::Plain)).copied()
    }

    pub fn has_definition(&self, name: &Name) -> bool {
        self.by_name.contains_key(name)
    }

    /// The operators whose rows reach the node through no other operator.
    pub fn operators_before(&self, id: NodeId) -> Vec<OperatorId> {
        let (mut open, mut seen, mut found) = (self.node(id).wiring.inputs.to_vec(), HashSet::default(), Vec::new());
        while let Some(next) = open.pop() {
            match self.node(next).operator() {
                _ if !seen.insert(next) => {}
                Some(operator) => found.push(operator),
                None => open.extend(&self.node(next).wiring.inputs),
            }
        }
        found
    }

    /// Makes a view's rows come out as alerts, or no longer. Returns whether it has changed anything.
    pub fn show_rows(&mut self, view: &Name, is_shown: bool) -> bool {
        let Some(installed) = self.by_name.get(view).map(|&id| &self.definitions[id as usize]) else { return false };
        let Work::Output(shown) = &mut self.nodes[installed.output() as usize].work else { return false };
        let was_shown =
            std::mem::replace(shown, Some(installed.signature.clone()).filter(|_| is_shown && installed.reports));
        was_shown.is_some() != shown.is_some()
    }

    /// The definitions whose plans hold the node.
    pub fn owners(&self, id: NodeId) -> impl Iterator<Item = &Name> {
        self.node(id).wiring.owners.iter().map(|&owner| &self.definitions[owner as usize].signature.name)
    }

    /// The definitions that read each stream themselves, by its node.
    pub fn readers_of_sources(&self) -> HashMap<NodeId, Vec<&Name>> {
        let mut readers = HashMap::<_, Vec<_>>::default();
        for (id, node) in &self.nodes {
            for &input in node.wiring.inputs.iter().filter(|&&input| matches!(self.node(input).work, Work::Source(_))) {
                readers.entry(input).or_default().extend(self.owners(id as NodeId));
            }
        }
        readers
    }

    /// Those of a definition and of all that it reads, each once.
    pub fn operators_of(&self, name: &Name) -> Vec<OperatorId> {
        let (mut operators, mut seen) = (Vec::new(), HashSet::default());
        let mut open: SmallVec<[DefinitionId; 4]> = self.by_name.get(name).copied().into_iter().collect();
        while let Some(id) = open.pop() {
            let installed = &self.definitions[id as usize];
            open.extend(installed.reads.iter().copied().filter(|read| seen.insert(*read)));
            operators.extend(installed.nodes.iter().filter_map(|&node| self.node(node).operator()));
        }
        operators.sort_unstable();
        operators.dedup();
        operators
    }
}

impl Installed {
    fn output(&self) -> NodeId {
        self.nodes[self.nodes.len() - 1]
    }
}

impl Node {
    fn operator(&self) -> Option<OperatorId> {
        if let Work::Operator(stateful) = &self.work { Some(stateful.id) } else { None }
    }

    fn filter(&self) -> &Expr {
        static ALWAYS: Expr = Expr::TRUE;
        if let Work::Select { filter, .. } = &self.work { filter } else { &ALWAYS }
    }
}
