//! The query of a correlation, over the matches of the rules that it names.
//!
//! | Correlation | Query |
//! | --- | --- |
//! | With only lower bounds | A sliding window, which fires at the event that reaches them |
//! | With an upper bound or a `not` | A row pattern that takes a whole timespan from a group's first event. A sliding window would find "fewer than 5" true at every first event |
//! | `temporal_ordered` | A row pattern with any rows between its steps |

use rsigma_parser::{ConditionExpr, CorrelationCondition, CorrelationRule, CorrelationType, WindowMode};

use crate::documents::Bounds;
use crate::form::MARK;
use crate::logic::Logic;
use crate::{Outcome, detection};

/// With more, the ways to choose some of them in order are too many for one pattern.
const MOST_RULES_TO_CHOOSE_FROM: usize = 10;

pub struct Correlation<'a> {
    pub rule: &'a CorrelationRule,
    bounds: &'a Bounds,
    /// The names or ids of the rules that it reads.
    pub references: Vec<&'a str>,
}

/// An aggregate, and the name of its column.
type Measure = (String, String);

impl<'a> Correlation<'a> {
    pub fn new(rule: &'a CorrelationRule, bounds: &'a Bounds) -> Self {
        let mut references = Vec::from_iter(rule.rules.iter().map(String::as_str));
        if let CorrelationCondition::Extended(expr) = &rule.condition {
            add_identifiers(expr, &mut references);
        }
        Self { rule, bounds, references }
    }

    /// Whether it asks which rules have matched, and not how often or with what.
    pub fn is_temporal(&self) -> bool {
        matches!(self.rule.correlation_type, CorrelationType::Temporal | CorrelationType::TemporalOrdered)
    }

    pub fn is_ordered(&self) -> bool {
        self.rule.correlation_type == CorrelationType::TemporalOrdered
    }

    /// The fields whose values it counts or adds up.
    pub fn measured(&self) -> &'a [String] {
        match &self.rule.condition {
            CorrelationCondition::Threshold { field: Some(fields), .. } if !self.is_temporal() => fields,
            _ => &[],
        }
    }

    pub fn timespan(&self) -> String {
        format!("INTERVAL '{}' SECOND", self.rule.timespan.seconds)
    }

    /// `matches` is a query with the columns `ts` and `record`, then `fields`, and for a temporal correlation `rule`,
    /// which counts the references from 1. The fields start with those of `group-by` and those that are measured. The
    /// result has `ts`, `record` and `fields` of the latest event, and `value` if the second result is true.
    pub fn query(&self, matches: &str, fields: &[String]) -> Outcome<(String, bool)> {
        if self.rule.window != WindowMode::Sliding {
            return Err(format!("`window: {}` is not part of Sigma", self.rule.window.as_str()));
        } else if self.rule.timespan.seconds == 0 {
            return Err("the timespan is empty".into());
        }
        let (keys, others) = fields.split_at(self.rule.group_by.len());
        let carried = Vec::from_iter(["ts", "record"].into_iter().chain(others.iter().map(String::as_str)));
        let partition = if keys.is_empty() { String::new() } else { format!("PARTITION BY {} ", keys.join(", ")) };
        let (order, span) = (format!("{partition}ORDER BY ts"), self.timespan());
        let recognize = |measures: &[Measure], pattern: &str, definitions: &str| {
            let last = carried.iter().map(|column| format!("LAST({column}) AS {column}"));
            let measures = Vec::from_iter(last.chain(measures.iter().map(|(sql, name)| format!("{sql} AS {name}"))));
            format!(
                "SELECT * FROM (\n{matches}\n) MATCH_RECOGNIZE (\n  {order}\n  MEASURES {}\n  \
                 PATTERN ({pattern}) WITHIN {span}\n  DEFINE {definitions})",
                measures.join(", ")
            )
        };
        if self.is_ordered() {
            let steps = Vec::from_iter((1..=self.references.len()).map(|nth| format!("rule{nth} AS rule = {nth}")));
            return Ok((recognize(&[], &self.sequences()?, &steps.join(", ")), false));
        }
        let (measures, condition) = self.measures(&others[..self.measured().len()])?;
        let has_value = measures.iter().any(|(_, name)| name == "value");
        let query = if self.has_only_lower_bounds() && !condition.has_negation() {
            let windowed = measures.iter().map(|(sql, name)| format!(", {sql} OVER recent AS {name}"));
            format!(
                "SELECT *{} FROM (\n{matches}\n)\nWINDOW recent AS ({order} RANGE {span} PRECEDING)\nQUALIFY {}",
                String::from_iter(windowed),
                condition.sql(1)
            )
        } else {
            format!("{}\nWHERE {}", recognize(&measures, "one+", "one AS TRUE"), condition.sql(1))
        };
        Ok((query, has_value))
    }

    fn has_only_lower_bounds(&self) -> bool {
        self.bounds.iter().all(|&(operator, number)| match operator {
            // No more rules can match than there are.
            "=" => self.is_temporal() && number == self.references.len() as f64,
            _ => operator.starts_with('>'),
        })
    }

    fn is_within_bounds(&self, count: usize) -> bool {
        let reaches =
            |&(operator, number): &(&str, f64)| count as f64 > number || count as f64 == number && operator != ">";
        self.bounds.iter().all(reaches) && (!self.bounds.is_empty() || count == self.references.len())
    }

    /// The pattern for the least number of rules that will do, in the order of the list.
    fn sequences(&self) -> Outcome<String> {
        if !self.has_only_lower_bounds() || matches!(self.rule.condition, CorrelationCondition::Extended(_)) {
            return Err("the condition of `temporal_ordered` can only be `gt` or `gte`".into());
        }
        let rules = self.references.len();
        let least = (1..=rules).find(|&count| self.is_within_bounds(count));
        let least = least.ok_or("the condition asks for more rules than there are")?;
        let sequence =
            |steps: Vec<usize>| Vec::from_iter(steps.iter().map(|nth| format!("rule{}", nth + 1))).join(" other*? ");
        if least == rules {
            return Ok(sequence((0..rules).collect()));
        } else if rules > MOST_RULES_TO_CHOOSE_FROM {
            return Err(format!("a condition can choose among at most {MOST_RULES_TO_CHOOSE_FROM} ordered rules"));
        }
        let choices = (0..1_usize << rules).filter(|chosen| chosen.count_ones() as usize == least);
        let steps = choices.map(|chosen| (0..rules).filter(|nth| chosen >> nth & 1 == 1).collect());
        Ok(Vec::from_iter(steps.map(sequence)).join(" | "))
    }

    /// The aggregates, and the condition on them.
    fn measures(&self, measured: &[String]) -> Outcome<(Vec<Measure>, Logic)> {
        let kind = self.rule.correlation_type;
        let percentile = match &self.rule.condition {
            CorrelationCondition::Threshold { percentile, .. } => *percentile,
            CorrelationCondition::Extended(expr) if self.is_temporal() => {
                let seen = |nth: usize| (format!("bool_or(rule = {nth})"), format!("seen{nth}"));
                let position = |name: &str| self.references.iter().take_while(|it| **it != name).count() + 1;
                let mut named = |name: &str| Ok(Logic::Test(seen(position(name)).1));
                let condition = detection::expression(expr, &self.references, &mut named)?;
                return Ok(((1..=self.references.len()).map(seen).collect(), condition));
            }
            CorrelationCondition::Extended(_) => return Err("the condition needs a bound, such as `gte: 10`".into()),
        };
        let number = || match measured {
            [field] => Ok(format!("CAST(TRY_CAST({field} AS DECIMAL) AS DOUBLE)")),
            _ => Err(format!("the condition of `{}` needs one `field`", kind.as_str())),
        };
        let aggregate = match kind {
            CorrelationType::EventCount => "count(*)".into(),
            CorrelationType::Temporal | CorrelationType::TemporalOrdered => "count(DISTINCT rule)".into(),
            CorrelationType::ValueCount if measured.len() > 1 => {
                format!("count(DISTINCT {})", measured.join(&format!(" || '{MARK}' || ")))
            }
            CorrelationType::ValueCount => number().map(|_| format!("count(DISTINCT {})", measured[0]))?,
            CorrelationType::ValueSum => format!("sum({})", number()?),
            CorrelationType::ValueAvg => format!("avg({})", number()?),
            CorrelationType::ValueMedian => format!("median({})", number()?),
            CorrelationType::ValuePercentile => {
                let percentile = percentile.filter(|it| *it <= 100);
                let percentile = percentile.ok_or("the condition needs a whole `percentile` from 0 to 100")?;
                format!("quantile_cont({}, {})", number()?, percentile as f64 / 100.0)
            }
        };
        let every_rule = vec![(">=", self.references.len() as f64)];
        let bounds = if self.bounds.is_empty() { &every_rule } else { self.bounds };
        let tests = bounds.iter().map(|(operator, number)| Logic::Test(format!("value {operator} {number}")));
        Ok((vec![(aggregate, "value".into())], Logic::all(tests)))
    }
}

fn add_identifiers<'a>(expr: &'a ConditionExpr, names: &mut Vec<&'a str>) {
    match expr {
        ConditionExpr::And(parts) | ConditionExpr::Or(parts) => parts.iter().for_each(|it| add_identifiers(it, names)),
        ConditionExpr::Not(inner) => add_identifiers(inner, names),
        ConditionExpr::Identifier(name) if !names.contains(&name.as_str()) => names.push(name),
        _ => {}
    }
}
