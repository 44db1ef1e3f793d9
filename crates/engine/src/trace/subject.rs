//! The trigger that is asked about, and what its plan says of its streams, its key and its reach in time.

use std::collections::{BTreeMap, BTreeSet};

use epzilla_expr::Expr;
use epzilla_model::{Micros, Name};
use epzilla_sql::plan::{Closing, JoinKind, Logic, Operator, Plan, Step};
use epzilla_sql::{Definition, Program};

/// A stream, and one of its columns.
pub type StreamColumn<'a> = (&'a Name, &'a Name);

pub struct Subject<'a> {
    pub program: &'a Program,
    pub trigger: &'a Definition,
    /// The trigger, and all that it reads directly or through others.
    definitions: BTreeMap<&'a Name, &'a Definition>,
}

impl<'a> Subject<'a> {
    pub fn new(program: &'a Program, trigger: &'a Definition) -> Self {
        let (mut definitions, mut open) = (BTreeMap::new(), vec![trigger]);
        while let Some(definition) = open.pop() {
            if definitions.insert(&definition.signature.name, definition).is_none() {
                open.extend(definition.reads.iter().map(|&read| &program.definitions[read]));
            }
        }
        Self { program, trigger, definitions }
    }

    pub(super) fn definition(&self, name: &Name) -> &'a Definition {
        self.definitions[name]
    }

    fn steps(&self) -> Vec<&'a Plan> {
        let mut steps = Vec::new();
        self.definitions.values().for_each(|definition| definition.plan.visit(&mut |plan| steps.push(plan)));
        steps
    }

    pub fn streams(&self) -> BTreeSet<&'a Name> {
        let scanned = |plan: &'a Plan| if let Step::Scan { stream, .. } = &plan.step { Some(stream) } else { None };
        self.steps().into_iter().filter_map(scanned).collect()
    }

    /// About how long before or after an alert its events can be.
    pub fn reach(&self) -> Micros {
        let reach = |plan: &Plan| match &plan.step {
            Step::Hop { size, .. } => *size,
            Step::Select { columns, .. } => columns.iter().filter_map(Expr::as_window_size).max().unwrap_or(0),
            Step::Stateful(operator) => reach_of(&operator.logic),
            _ => 0,
        };
        self.steps().into_iter().map(reach).fold(0, Micros::saturating_add)
    }

    /// The streams' columns that some operator has in its key.
    pub fn key_columns(&self) -> BTreeSet<StreamColumn<'a>> {
        let mut keys = Vec::new();
        for plan in self.steps() {
            let Step::Stateful(operator) = &plan.step else { continue };
            for (input, port) in plan.inputs.iter().zip(&operator.ports) {
                keys.extend(port.key.iter().map(|&column| (input, column)));
            }
        }
        self.origins(keys)
    }

    /// The streams' columns of which the trigger's column of this name is a copy.
    pub fn columns_behind(&self, name: &Name) -> BTreeSet<StreamColumn<'a>> {
        let column = self.trigger.signature.columns.iter().position(|column| column == name);
        self.origins(column.map(|column| (&self.trigger.plan, column)).into_iter().collect())
    }

    /// The columns that a join equates with any of these, and these themselves.
    pub fn with_equated(&self, mut columns: BTreeSet<StreamColumn<'a>>) -> BTreeSet<StreamColumn<'a>> {
        for plan in self.steps() {
            if let (Step::Stateful(operator), [left, right]) = (&plan.step, &plan.inputs[..]) {
                for (&a, &b) in operator.ports[0].key.iter().zip(&operator.ports[1].key) {
                    let equated = self.origins(vec![(left, a), (right, b)]);
                    if !equated.is_disjoint(&columns) {
                        columns.extend(equated);
                    }
                }
            }
        }
        columns
    }

    /// Follows steps' columns back for as long as they are plain copies.
    fn origins(&self, mut open: Vec<(&'a Plan, usize)>) -> BTreeSet<StreamColumn<'a>> {
        let (mut found, mut seen) = (BTreeSet::new(), BTreeSet::new());
        while let Some((plan, column)) = open.pop() {
            if !seen.insert((plan.id, column)) {
                continue;
            }
            match &plan.step {
                Step::Scan { stream, columns } => found.extend(columns.get(column).map(|name| (stream, name))),
                Step::Read(signature) => open.push((&self.definition(&signature.name).plan, column)),
                Step::Union => open.extend(plan.inputs.iter().map(|input| (input, column))),
                Step::Select { columns, .. } => {
                    if let Some(Expr::Column(column)) = columns.get(column) {
                        open.push((&plan.inputs[0], *column));
                    }
                }
                Step::Hop { .. } | Step::Unnest { .. } | Step::Lookup(_) => open.push((&plan.inputs[0], column)),
                Step::Stateful(operator) => open.extend(copied_from(plan, operator, column)),
            }
        }
        found
    }
}

/// The input and the column of it that an operator's column repeats. A column past the input's last leads nowhere.
fn copied_from<'a>(plan: &'a Plan, operator: &Operator, column: usize) -> Option<(&'a Plan, usize)> {
    let (first, key) = (&plan.inputs[0], &operator.ports[0].key);
    match (&operator.logic, plan.inputs.get(1)) {
        (Logic::Grouping(grouping), _) => Some((first, *key.iter().chain(&grouping.groups).nth(column)?)),
        (Logic::Join(join), _) if join.kind == JoinKind::Exists => Some((first, column)),
        (_, Some(second)) => Some(column.checked_sub(first.names().len()).map_or((first, column), |at| (second, at))),
        (_, None) => {
            let name = plan.names().into_iter().nth(column)?;
            Some((first, first.names().iter().position(|other| *other == name)?))
        }
    }
}

fn reach_of(logic: &Logic) -> Micros {
    match logic {
        Logic::Join(join) => {
            let ahead = join.deadlines.iter().map(|deadline| deadline.offset).min().unwrap_or(0);
            ahead.saturating_abs().max(join.earliest.saturating_abs())
        }
        Logic::Sliding(sliding) => sliding.reach().unwrap_or(0),
        Logic::Grouping(grouping) => match grouping.closing {
            Closing::Session { gap, .. } => gap,
            Closing::At { .. } => 0,
        },
        Logic::Pattern(pattern) => pattern.within.unwrap_or(0),
        Logic::Framed(framed) => framed.reach(None).into_iter().flatten().max().unwrap_or(0),
        Logic::Fill(fill) => fill.length,
        Logic::Suppress(_) | Logic::AsOf(_) => 0,
    }
}
