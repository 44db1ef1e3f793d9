//! How far back in event time a definition's state comes from, and so how much of a log it takes to rebuild that.

use std::collections::BTreeSet;

use epzilla_expr::Expr;
use epzilla_model::{DAY, Micros, Name, Value};
use foldhash::HashMap;

use super::{Closing, Frame, Logic, Operator, Plan, Skip, Sliding, Step, WindowFunction};
use crate::Definition;

/// `None` stands for all history.
#[derive(Clone, Debug, PartialEq)]
pub struct Reach {
    /// The lengths of its windows and bounds, one on top of the other.
    pub nominal: Option<Micros>,
    /// No event from further before the watermark can change a row that is not final yet. This can be much more. Say
    /// `SUPPRESS` lasts an hour: whether a row passes depends on which passed in the hour before, and so on for ever.
    pub certain: Option<Micros>,
    /// Those beneath it.
    pub streams: BTreeSet<Name>,
}

/// For each of the definitions, which come after those that they read. An operator that `is_known` needs no history.
pub fn reaches(definitions: &[Definition], is_known: impl Fn(&Definition, &Plan) -> bool) -> Vec<Reach> {
    let (mut all, mut places) = (Vec::<Reach>::with_capacity(definitions.len()), HashMap::<&Name, usize>::default());
    for definition in definitions {
        let of_read = |name: &Name| all[places[name]].clone();
        let reach = reach(&definition.plan, &of_read, &|plan| is_known(definition, plan));
        places.insert(&definition.signature.name, all.len());
        all.push(reach);
    }
    all
}

fn reach(plan: &Plan, of_read: &impl Fn(&Name) -> Reach, is_known: &impl Fn(&Plan) -> bool) -> Reach {
    let mut below = Reach { nominal: Some(0), certain: Some(0), streams: BTreeSet::new() };
    for mut input in plan.inputs.iter().map(|input| reach(input, of_read, is_known)) {
        below.nominal = below.nominal.zip(input.nominal).map(|(a, b)| a.max(b));
        below.certain = below.certain.zip(input.certain).map(|(a, b)| a.max(b));
        below.streams.append(&mut input.streams);
    }
    let (nominal, certain) = match &plan.step {
        Step::Read(read) => return of_read(&read.name),
        Step::Scan { stream, .. } => return Reach { streams: [stream.clone()].into(), ..below },
        Step::Stateful(_) if is_known(plan) => return Reach { nominal: Some(0), certain: Some(0), ..below },
        Step::Stateful(operator) => {
            let lag = Some(operator.frontier.lag.saturating_abs()).filter(|_| !operator.frontier.is_unbounded());
            let kept = match &operator.logic {
                Logic::Sliding(sliding) => sliding_span(&sliding.kept(), operator.ttl),
                _ => span(operator),
            };
            (span(operator), add(kept, lag).filter(|_| !is_chained(operator)))
        }
        Step::Select { columns, .. } => {
            let most = |length: fn(&Expr) -> Option<Micros>| columns.iter().map(|it| longest(it, length)).max();
            let (window, shift) = (most(Expr::as_window_size).unwrap_or(0), most(shift).unwrap_or(0));
            // In a time zone, a window can be longer than its size.
            (Some(window), add(Some(window.saturating_add(window.min(DAY))), Some(shift)))
        }
        Step::Hop { size, .. } => (Some(*size), Some(*size)),
        Step::Union | Step::Lookup(_) | Step::Unnest { .. } => (Some(0), Some(0)),
    };
    Reach { nominal: add(below.nominal, nominal), certain: add(below.certain, certain), ..below }
}

impl Plan {
    /// As in `Reach`, given that of each definition which it reads.
    pub fn nominal_reach(&self, of_read: &impl Fn(&Name) -> Reach) -> Option<Micros> {
        reach(self, of_read, &|_| false).nominal
    }

    /// Of the nearest fixed window that it or a step beneath it assigns.
    pub fn window_size(&self) -> Option<Micros> {
        let own = match &self.step {
            Step::Hop { size, .. } => Some(*size),
            Step::Select { columns, .. } => columns.iter().map(|it| longest(it, Expr::as_window_size)).max(),
            _ => None,
        };
        own.filter(|size| *size > 0).or_else(|| self.inputs.iter().find_map(Self::window_size))
    }
}

fn add(a: Option<Micros>, b: Option<Micros>) -> Option<Micros> {
    a?.checked_add(b?)
}

fn longest(expr: &Expr, length: fn(&Expr) -> Option<Micros>) -> Micros {
    expr.children().iter().map(|child| longest(child, length)).chain(length(expr)).max().unwrap_or(0)
}

/// A constant that may move a time column.
fn shift(expr: &Expr) -> Option<Micros> {
    if let Value::Interval(interval) = expr.as_literal()? { interval.fixed().map(Micros::saturating_abs) } else { None }
}

fn span(operator: &Operator) -> Option<Micros> {
    match &operator.logic {
        Logic::Sliding(sliding) => sliding_span(sliding, operator.ttl),
        Logic::Framed(framed) => {
            let [behind, ahead] = framed.reach(operator.ttl);
            add(behind, ahead)
        }
        _ if operator.remembers_keys() => None,
        Logic::Fill(fill) => Some(fill.length),
        Logic::Join(join) => {
            let loose = join.loose.unwrap_or_default();
            let ahead = join.deadlines.iter().map(|it| it.offset.max(it.last_chance).max(0)).max();
            let ahead = ahead.or(loose.ttl).filter(|_| !loose.has_own_deadline);
            add(ahead, Some(join.earliest.min(0).saturating_abs()))
        }
        Logic::Grouping(grouping) => match grouping.closing {
            Closing::At { wait } => Some(wait.max(0)),
            Closing::Session { gap, .. } => Some(gap),
        },
        Logic::Suppress(length) => Some(*length),
        Logic::Pattern(pattern) => pattern.within,
        Logic::AsOf(_) => None,
    }
}

/// With a `ttl`, no two rows of a key that are both remembered are further apart than that.
fn sliding_span(sliding: &Sliding, ttl: Option<Micros>) -> Option<Micros> {
    let rows = |count: u64| ttl?.checked_mul(count.try_into().ok()?);
    sliding.functions.iter().try_fold(0, |longest: Micros, function| {
        let own = match *function {
            WindowFunction::Aggregate(_, Frame::Range { start, .. }) => start,
            WindowFunction::Aggregate(_, Frame::Rows { start, .. }) => rows(start?),
            WindowFunction::Lag { offset, ignore_nulls, .. } => rows(offset).filter(|_| !ignore_nulls),
        };
        Some(longest.max(own?))
    })
}

/// Whether what it makes of a row depends on what it has made of earlier ones.
fn is_chained(operator: &Operator) -> bool {
    match &operator.logic {
        Logic::Suppress(_) => true,
        Logic::Grouping(grouping) => matches!(grouping.closing, Closing::Session { .. }),
        Logic::Pattern(pattern) => pattern.skip != Skip::ToNextRow,
        Logic::Join(_) | Logic::Sliding(_) | Logic::AsOf(_) | Logic::Framed(_) | Logic::Fill(_) => false,
    }
}

#[cfg(test)]
mod tests {
    use epzilla_model::HOUR;

    use super::*;
    use crate::{Source, compile};

    fn hours(definition: &str) -> (Option<i64>, bool) {
        let text = format!(
            "CREATE STREAM e (ts TIMESTAMP, k INT, WATERMARK FOR ts AS ts);
             CREATE VIEW v AS SELECT ts, k, count(*) OVER (PARTITION BY k ORDER BY ts RANGE INTERVAL '3' HOUR PRECEDING) n FROM e;
             CREATE TRIGGER t {definition}"
        );
        let program = compile(&[Source { name: "rules".into(), text }]).unwrap();
        let Reach { nominal, certain, .. } = reaches(&program.definitions, |_, _| false).pop().unwrap();
        assert!(certain.is_none() || certain >= nominal);
        (nominal.map(|length| length / HOUR), certain.is_some())
    }

    #[test]
    fn windows_add_up_and_a_chain_has_no_certain_end() {
        assert_eq!(hours("AS SELECT k FROM e"), (Some(0), true));
        assert_eq!(hours("AS SELECT k FROM v WHERE n > 1"), (Some(3), true));
        assert_eq!(hours("AS SELECT k FROM v SUPPRESS FOR INTERVAL '1' HOUR"), (Some(4), false));
        assert_eq!(
            hours("AS SELECT count(*) FROM TUMBLE(v, ts, INTERVAL '2' HOUR) GROUP BY window_end"),
            (Some(5), true)
        );
        let absence = "AS SELECT k FROM e a WHERE NOT EXISTS (SELECT 1 FROM e b
                       WHERE b.k = a.k AND b.ts BETWEEN a.ts - INTERVAL '1' HOUR AND a.ts + INTERVAL '5' HOUR)";
        assert_eq!(hours(absence), (Some(6), true));
        let previous = "AS SELECT lag(ts, 2) OVER (PARTITION BY k ORDER BY ts) FROM e";
        assert_eq!(hours(previous), (None, false));
        assert_eq!(hours(&format!("WITH (state_ttl = '7 hours') {previous}")), (Some(14), true));
    }
}
