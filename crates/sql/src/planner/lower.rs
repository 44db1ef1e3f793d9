//! Turns the working form into a plan: keeps only the columns that are needed, and merges filters and computed
//! columns into as few selections as keep every failure where the query puts it.

use epzilla_expr::Expr;

use foldhash::HashMap;

use super::ColumnId;
use super::columns::Columns;
use super::relation::{self, Node, reads_only};
use crate::plan::{
    Closing, FramedFunction, JoinKind, Logic, Lookup, Operator, Plan, RowsPerMatch, Step, WindowFunction,
};

/// The plan whose rows have exactly these columns.
pub fn lower(node: Node, columns: &[ColumnId]) -> Plan {
    open(node, columns.iter().copied().collect()).close(columns)
}

/// A plan, and a selection on top of it that can still grow.
struct Open {
    plan: Plan,
    width: usize,
    filter: Vec<Expr>,
    /// Over the plan's columns.
    columns: Vec<(ColumnId, Expr)>,
    places: Places,
}

/// Where each column first stands in a list.
#[derive(Default)]
struct Places(HashMap<ColumnId, usize>, usize);

impl Places {
    fn of(layout: &[ColumnId]) -> Self {
        let mut places = Self::default();
        layout.iter().for_each(|&id| places.push(id));
        places
    }

    fn push(&mut self, id: ColumnId) {
        self.0.entry(id).or_insert(self.1);
        self.1 += 1;
    }

    fn get(&self, id: ColumnId) -> usize {
        *self.0.get(&id).expect("a needed column is kept")
    }
}

impl Open {
    fn new(step: Step, inputs: Vec<Plan>, layout: impl IntoIterator<Item = ColumnId>) -> Self {
        Self::over(Plan::new(step, inputs), layout)
    }

    fn over(plan: Plan, layout: impl IntoIterator<Item = ColumnId>) -> Self {
        let layout = Vec::from_iter(layout);
        let columns = layout.iter().copied().zip((0..).map(Expr::Column)).collect();
        Self { plan, width: layout.len(), filter: Vec::new(), columns, places: Places::of(&layout) }
    }

    fn column(&self, id: ColumnId) -> &Expr {
        &self.columns[self.places.get(id)].1
    }

    fn can_fail(&self) -> bool {
        self.columns.iter().any(|(_, expr)| expr.can_fail())
    }

    /// Whether the expression can join the selection without computing anything twice.
    fn can_take(&self, expr: &Expr) -> bool {
        reads_only(expr, |id| matches!(self.column(id), Expr::Column(_) | Expr::Literal(_)))
    }

    fn rewrite(&self, expr: &Expr) -> Expr {
        expr.substitute(&|id| self.column(id).clone())
    }

    /// Ends the selection and starts a new one. A column that can fail is computed even if nothing needs it.
    fn settle(self, needed: &Columns) -> Self {
        let kept = self.columns.iter().filter(|(id, expr)| needed.contains(id) || expr.can_fail());
        let layout: Vec<_> = kept.map(|(id, _)| *id).collect();
        Self::over(self.select(&layout), layout)
    }

    fn close(self, layout: &[ColumnId]) -> Plan {
        let kept: Columns = layout.iter().copied().collect();
        if self.columns.iter().any(|(id, expr)| !kept.contains(id) && expr.can_fail()) {
            self.settle(&kept).select(layout)
        } else {
            self.select(layout)
        }
    }

    fn select(self, layout: &[ColumnId]) -> Plan {
        let columns: Box<[_]> = layout.iter().map(|&id| self.column(id).clone()).collect();
        if self.filter.is_empty() && columns.iter().cloned().eq((0..self.width).map(Expr::Column)) {
            return self.plan;
        }
        Plan::new(Step::Select { filter: Expr::and(self.filter), columns }, vec![self.plan])
    }
}

/// The plan for an input of a step, with those of the needed columns that it has.
fn input(node: Node, needed: &Columns) -> (Plan, Vec<ColumnId>) {
    let open = open(node, needed.clone());
    let layout: Vec<_> = open.columns.iter().map(|(id, _)| *id).filter(|id| needed.contains(id)).collect();
    (open.close(&layout), layout)
}

fn need(needed: &mut Columns, expr: &Expr) {
    expr.visit_columns(&mut |id| needed.insert(id));
}

fn open(node: Node, mut needed: Columns) -> Open {
    match node {
        Node::Scan { stream, mut columns } => {
            columns.retain(|(id, _)| needed.contains(id));
            let names = columns.iter().map(|(_, name)| name.clone()).collect();
            Open::new(Step::Scan { stream, columns: names }, Vec::new(), columns.iter().map(|(id, _)| *id))
        }
        Node::Read { definition, columns, .. } => Open::new(Step::Read(definition), Vec::new(), columns),
        Node::Filter(node, condition) => {
            need(&mut needed, &condition);
            let mut open = open(*node, needed.clone());
            if open.can_fail() || !open.can_take(&condition) {
                open = open.settle(&needed);
            }
            open.filter.push(open.rewrite(&condition));
            open
        }
        Node::Extend(node, mut columns) => {
            columns.retain(|(id, expr)| needed.contains(id) || expr.can_fail());
            columns.iter().for_each(|(_, expr)| need(&mut needed, expr));
            let mut open = open(*node, needed.clone());
            if !columns.iter().all(|(_, expr)| open.can_take(expr)) {
                open = open.settle(&needed);
            }
            let columns: Vec<_> = columns.iter().map(|(id, expr)| (*id, open.rewrite(expr))).collect();
            columns.iter().for_each(|(id, _)| open.places.push(*id));
            open.columns.extend(columns);
            open
        }
        Node::Union { branches, columns } => {
            let kept = |own: &[ColumnId]| -> Vec<_> {
                own.iter().zip(&columns).filter(|(_, id)| needed.contains(id)).map(|(own, _)| *own).collect()
            };
            Open::new(
                Step::Union,
                branches.into_iter().map(|(node, own)| lower(node, &kept(&own))).collect(),
                kept(&columns),
            )
        }
        Node::Hop { input: node, column, slide, size, layout: shape, edges } => {
            needed.insert(column);
            let (plan, layout) = input(*node, &needed);
            Open::new(
                Step::Hop { column: Places::of(&layout).get(column), slide, size, layout: shape },
                vec![plan],
                layout.into_iter().chain(edges),
            )
        }
        Node::Unnest { input: node, column, keeps_empty, results } => {
            // Each of its rows carries the array along, which costs no copy.
            needed.insert(column);
            let (plan, layout) = input(*node, &needed);
            let step = Step::Unnest { column: Places::of(&layout).get(column), keeps_empty };
            Open::new(step, vec![plan], layout.into_iter().chain(results))
        }
        Node::Lookup(lookup) => open_lookup(*lookup, needed),
        Node::Stateful { inputs, operator, results } => open_operator(inputs, operator, results, needed),
    }
}

fn open_lookup(lookup: relation::Lookup, mut needed: Columns) -> Open {
    let relation::Lookup { input: node, facts, kind, keys, index, condition, probe, answer } = lookup;
    let relation::Answer { columns: results, mut summary } = answer;
    let appended = facts.columns.iter().filter(|(id, _)| kind != JoinKind::Exists && needed.contains(id));
    let (ids, columns): (Vec<_>, Vec<_>) = appended.cloned().unzip();
    let inputs = summary.iter().flat_map(|summary| &summary.inputs);
    keys.iter().chain([&condition]).chain(inputs).for_each(|expr| need(&mut needed, expr));
    let (plan, layout) = input(node, &needed);
    let places = Places::of(&layout);
    let placed = |id| match facts.column(id) {
        Some(expr) => expr.substitute(&|column| Expr::Column(layout.len() + column)),
        None => Expr::Column(places.get(id)),
    };
    let (keys, condition) = (keys.iter().map(|key| key.substitute(&placed)).collect(), condition.substitute(&placed));
    summary.iter_mut().flat_map(|summary| &mut summary.inputs).for_each(|input| *input = input.substitute(&placed));
    let probe = probe.map(|probe| probe.substitute(&placed));
    let table_names = facts.table.columns.iter().map(|column| column.name.clone()).collect();
    let step = Step::Lookup(Box::new(Lookup { kind, keys, index, condition, columns, table_names, summary, probe }));
    Open::new(step, vec![plan], layout.into_iter().chain(ids).chain(results))
}

fn open_operator(inputs: Vec<Node>, mut operator: Box<Operator>, results: Vec<ColumnId>, mut needed: Columns) -> Open {
    let grouped = match &operator.logic {
        Logic::Grouping(grouping) => Some([&operator.ports[0].key[..], &grouping.groups].concat()),
        Logic::Pattern(pattern) if pattern.rows == RowsPerMatch::One => Some(operator.ports[0].key.clone()),
        _ => None,
    };
    if grouped.is_some() {
        needed = Columns::default();
    }
    operator.ports.iter().for_each(|port| needed.extend(port.key.iter().copied().chain(port.order)));
    let mut read = Vec::new();
    each_column(&mut operator.logic, &mut |id| read.push(*id));
    needed.extend(read);

    let (plans, mut layouts): (Vec<_>, Vec<_>) = inputs.into_iter().map(|node| input(node, &needed)).unzip();
    for (port, layout) in operator.ports.iter_mut().zip(&layouts) {
        let places = Places::of(layout);
        port.key.iter_mut().chain(&mut port.order).for_each(|id| *id = places.get(*id));
    }
    let all = Places::of(&layouts.concat());
    each_column(&mut operator.logic, &mut |id| *id = all.get(*id));
    if let Logic::AsOf(join) = &mut operator.logic {
        join.right_width = layouts[1].len();
    } else if let Logic::Join(join) = &mut operator.logic {
        join.right_width = layouts[1].len();
        if join.kind == JoinKind::Exists {
            layouts.pop();
        }
    }
    Open::new(Step::Stateful(operator), plans, grouped.unwrap_or_else(|| layouts.concat()).into_iter().chain(results))
}

/// Every place where the logic names a column of its inputs.
fn each_column(logic: &mut Logic, visit: &mut impl FnMut(&mut usize)) {
    fn in_expr(expr: &mut Expr, visit: &mut impl FnMut(&mut usize)) {
        if let Expr::Column(column) = expr {
            visit(column);
        }
        expr.children_mut().iter_mut().for_each(|child| in_expr(child, visit));
    }
    match logic {
        Logic::Join(join) => {
            join.deadlines.iter_mut().for_each(|deadline| visit(&mut deadline.column));
            in_expr(&mut join.condition, visit);
            join.summary.iter_mut().flat_map(|summary| &mut summary.inputs).for_each(|input| in_expr(input, visit));
        }
        Logic::Framed(framed) => {
            framed.order.iter_mut().for_each(|key| visit(&mut key.column));
            for function in &mut framed.functions {
                match function {
                    FramedFunction::Aggregate(aggregate, _) => aggregate.columns_mut().for_each(&mut *visit),
                    FramedFunction::Neighbour { column, default, .. } => {
                        [column].into_iter().chain(default).for_each(&mut *visit)
                    }
                    FramedFunction::DenseRank => {}
                }
            }
        }
        Logic::Fill(fill) => {
            visit(&mut fill.end);
            for (column, value) in &mut fill.changes {
                visit(column);
                in_expr(value, visit);
            }
        }
        Logic::Sliding(sliding) => {
            sliding.ties.iter_mut().for_each(|key| visit(&mut key.column));
            for function in &mut sliding.functions {
                match function {
                    WindowFunction::Aggregate(aggregate, _) => aggregate.columns_mut().for_each(&mut *visit),
                    WindowFunction::Lag { column, default, .. } => {
                        [column].into_iter().chain(default).for_each(&mut *visit)
                    }
                }
            }
        }
        Logic::Grouping(grouping) => {
            grouping.groups.iter_mut().for_each(&mut *visit);
            grouping.aggregates.iter_mut().flat_map(|aggregate| aggregate.columns_mut()).for_each(&mut *visit);
            if let Closing::Session { filter: Some(column), .. } = &mut grouping.closing {
                visit(column);
            }
        }
        Logic::Pattern(pattern) => pattern.columns_mut().for_each(visit),
        Logic::AsOf(join) => in_expr(&mut join.condition, visit),
        Logic::Suppress(_) => {}
    }
}
