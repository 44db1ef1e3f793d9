//! One step of a plan in words.

use std::collections::BTreeSet;

use epzilla_expr::Expr;
use epzilla_model::{Interval, Name};
use epzilla_sql::plan::{
    Closing, Frame, Frontier, Grouping, HopLayout, Join, JoinKind, Logic, Lookup, Loose, Operator, Partitions, Plan,
    Sliding, Step, WindowFunction,
};

use super::StepView;
use crate::index::paths::{self, Test};

pub fn list(names: &[Name]) -> String {
    names.iter().map(Name::as_str).collect::<Vec<_>>().join(", ")
}

fn show(expr: &Expr, names: &[Name]) -> String {
    expr.show(&|column| names[column].to_string())
}

/// ` {word} {condition}`, unless it always holds.
fn clause(word: &str, condition: &Expr, names: &[Name]) -> String {
    if condition.conjuncts().is_empty() { String::new() } else { format!(" {word} {}", show(condition, names)) }
}

fn view(step: &'static str, detail: String) -> StepView {
    StepView { step, detail: detail.trim_start().into(), ..StepView::default() }
}

pub fn describe(plan: &Plan) -> StepView {
    let names = plan.input_names();
    match &plan.step {
        Step::Scan { stream, columns } => view("scan", format!("{stream} ({})", list(columns))),
        Step::Read(definition) => view("read", definition.name.to_string()),
        Step::Select { filter, columns } => {
            let columns: Vec<_> = columns.iter().map(|column| show(column, &names)).collect();
            StepView {
                indexed: indexed(filter, &names),
                ..view("select", columns.join(", ") + &clause("where", filter, &names))
            }
        }
        Step::Union => view("union", String::new()),
        &Step::Hop { column, slide, size, layout } => {
            let (HopLayout { offset, is_cumulative }, [slide, size]) =
                (layout.unwrap_or_default(), [slide, size].map(Interval::in_words));
            let offset = if offset == 0 { String::new() } else { format!(", moved by {}", Interval::in_words(offset)) };
            view(
                if is_cumulative { "cumulate" } else { "hop" },
                format!("{} in windows of {size}, every {slide}{offset}", names[column]),
            )
        }
        &Step::Unnest { column, keeps_empty } => {
            view(if keeps_empty { "left unnest" } else { "unnest" }, names[column].to_string())
        }
        Step::Lookup(lookup) => describe_lookup(lookup, names),
        Step::Stateful(operator) => describe_operator(operator, &names),
    }
}

fn indexed(filter: &Expr, names: &[Name]) -> Vec<String> {
    let tests = paths::access(filter).paths.into_iter().flatten().map(|atom| {
        let method = match atom.test {
            Test::Equal(_) => "hash",
            Test::Between(..) => "range",
            Test::Holds(..) => "substring",
            Test::Regex(_) => "regex set",
        };
        format!("{} by {method}", show(atom.subject, names))
    });
    tests.collect::<BTreeSet<_>>().into_iter().collect()
}

fn describe_lookup(lookup: &Lookup, names: Vec<Name>) -> StepView {
    let index = &lookup.index;
    let columns: Vec<_> = lookup.table_names.iter().map(|name| Name::new(&format!("{}.{name}", index.table))).collect();
    let ranged = index.span.iter().zip(&lookup.probe).map(|([low, high], probe)| {
        format!("{} from {} to {}", show(probe, &names), show(low, &columns), show(high, &columns))
    });
    let indexed = index
        .keys
        .iter()
        .zip(&lookup.keys)
        .map(|(own, key)| format!("{} = {}", show(own, &columns), show(key, &names)))
        .chain(ranged)
        .collect();
    let step = match lookup.kind {
        JoinKind::Inner => "lookup",
        JoinKind::Left => "left lookup",
        JoinKind::Exists if lookup.summary.is_some() => "value from table",
        JoinKind::Exists => "exists in table",
    };
    let scans = if index.keys.is_empty() && index.span.is_none() { ", row by row" } else { "" };
    let (filter, condition) =
        (clause("where", &index.filter, &columns), clause("on", &lookup.condition, &[names, columns].concat()));
    StepView { indexed, ..view(step, format!("{}{filter}{condition}{scans}", index.table)) }
}

fn describe_operator(operator: &Operator, names: &[Name]) -> StepView {
    let (step, detail, state) = match &operator.logic {
        Logic::Join(join) => describe_join(join, names),
        Logic::AsOf(join) => {
            let step = if join.keeps_unmatched { "asof left join" } else { "asof join" };
            (step, clause("on", &join.condition, names), "each key's latest right row".into())
        }
        Logic::Pattern(pattern) => {
            let within =
                pattern.within.map(|within| format!(" within {}", Interval::in_words(within))).unwrap_or_default();
            let remembered = if pattern.depends_on_the_past() { ", and each key's place in its rows" } else { "" };
            ("pattern", format!("{}{within}", pattern.text), format!("the rows of open matches{within}{remembered}"))
        }
        Logic::Sliding(sliding) => describe_sliding(sliding, names),
        Logic::Grouping(grouping) => describe_grouping(grouping, names),
        Logic::Framed(framed) => {
            let functions = list(&Vec::from_iter(framed.functions.iter().map(|function| function.name(names))));
            let time = operator.ports[0].order.map_or("", |column| names[column].as_str());
            match framed.partitions {
                Partitions::Endless => {
                    ("window", functions, "each key's frames, and the rows that wait for later ones".into())
                }
                Partitions::Closed => ("window", functions, format!("a partition's rows until {time}")),
                Partitions::Sorted => ("sort", format!("by {time}"), format!("each row until {time}")),
            }
        }
        Logic::Fill(fill) => {
            let length = Interval::in_words(fill.length);
            ("fill", format!("for {length}"), format!("a key for {length} after its last window with rows"))
        }
        &Logic::Suppress(length) => {
            let length = Interval::in_words(length);
            ("suppress", format!("for {length}"), format!("a key for {length} after its alert"))
        }
    };
    let forgetting = match operator.ttl {
        Some(ttl) => format!(", until it has been quiet for {}", Interval::in_words(ttl)),
        None if operator.remembers_keys() => ", for ever (state_ttl would bound that)".into(),
        None => String::new(),
    };
    StepView {
        key: operator.ports[0].key.iter().map(|&column| names[column].clone()).collect(),
        state: Some(state + &forgetting),
        waits_for: Some(describe_frontier(&operator.frontier)),
        ..view(step, detail)
    }
}

fn describe_frontier(Frontier { streams, lag }: &Frontier) -> String {
    let least = if streams.len() > 1 { "least " } else { "" };
    // Strict bounds and window ends shift a watermark by microseconds, which would only puzzle a reader.
    let lag = if *lag > 1000 { format!(", minus {}", Interval::in_words(rounded(*lag))) } else { String::new() };
    format!("the {least}watermark of {}{lag}", list(streams))
}

fn rounded(length: i64) -> i64 {
    (length + 500).div_euclid(1000) * 1000
}

fn describe_join(join: &Join, names: &[Name]) -> (&'static str, String, String) {
    let step = match join.kind {
        JoinKind::Inner => "join",
        JoinKind::Left => "left join",
        JoinKind::Exists if join.summary.is_some() => "subquery",
        JoinKind::Exists => "exists",
    };
    let until = join.deadlines.iter().filter(|deadline| deadline.last_chance >= 0);
    let until: Vec<_> = until
        .map(|deadline| {
            format!("{} after {}", Interval::in_words(rounded(deadline.last_chance)), names[deadline.column])
        })
        .collect();
    let left = if let Some(ttl) = join.loose.and_then(|loose| loose.ttl).filter(|_| join.deadlines.is_empty()) {
        format!("left rows for {}", Interval::in_words(ttl))
    } else if let (Some(Loose { has_own_deadline: true, .. }), [own]) = (join.loose, &join.deadlines[..]) {
        format!("left rows until {}", names[own.column])
    } else if until.len() < join.deadlines.len() {
        "no left rows".into()
    } else {
        format!("left rows until {}", until.join(" or "))
    };
    let right = if join.earliest >= 0 {
        "no right rows".into()
    } else {
        format!("right rows for {}", Interval::in_words(rounded(-join.earliest)))
    };
    (step, clause("on", &join.condition, names), format!("{left}; {right}"))
}

fn describe_sliding(sliding: &Sliding, names: &[Name]) -> (&'static str, String, String) {
    let functions = sliding.functions.iter().map(|function| match function {
        WindowFunction::Aggregate(aggregate, frame) => {
            format!("{} over {}", aggregate.name(names), describe_frame(*frame))
        }
        WindowFunction::Lag { column, offset, .. } => format!("lag({}, {offset})", names[*column]),
    });
    let state = sliding
        .reach()
        .map_or("each key's frames".into(), |reach| format!("a key's rows of the last {}", Interval::in_words(reach)));
    ("window", functions.collect::<Vec<_>>().join("; "), state)
}

fn describe_frame(frame: Frame) -> String {
    let rows = |count: u64| format!("{count} row{}", if count == 1 { "" } else { "s" });
    let (start, end, without) = match frame {
        Frame::Rows { start, end } => (start.map(rows), (end > 0).then(|| rows(end)), false),
        Frame::Range { start, end, without_current } => {
            (start.map(Interval::in_words), (end > 0).then(|| Interval::in_words(end)), without_current)
        }
    };
    let start = start.map_or("the first row".into(), |start| format!("{start} back"));
    let end =
        end.map_or(if without { "now, without the current row" } else { "now" }.into(), |end| format!("{end} back"));
    format!("{start} to {end}")
}

fn describe_grouping(grouping: &Grouping, names: &[Name]) -> (&'static str, String, String) {
    let aggregates = list(&grouping.aggregates.iter().map(|aggregate| aggregate.name(names)).collect::<Vec<_>>());
    match grouping.closing {
        Closing::At { .. } => ("group", aggregates, format!("a group until {}", names[grouping.groups[0]])),
        Closing::Session { gap, .. } => {
            ("session", aggregates, format!("a session until {} after its last row", Interval::in_words(gap)))
        }
    }
}
