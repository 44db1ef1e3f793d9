//! A rule's selections and the `condition` that joins them.

use rsigma_parser::{ConditionExpr, Detection, DetectionItem, Detections, FieldSpec, Quantifier, SelectorPattern};

use crate::Outcome;
use crate::item::{self, Scope};
use crate::logic::Logic;

pub fn condition(detections: &Detections, scope: &mut dyn Scope) -> Outcome<Logic> {
    let mut names = Vec::from_iter(detections.named.keys().map(String::as_str));
    names.sort_unstable();
    if detections.conditions.is_empty() {
        return Err("the condition is empty".into());
    }
    let mut named = |name: &str| match &detections.named[name] {
        Detection::AllOf(items) if items.is_empty() => Err(format!("`{name}` is empty")),
        Detection::Keywords(values) if values.is_empty() => Err(format!("`{name}` is empty")),
        detection => selection(detection, scope),
    };
    let all: Outcome<Vec<_>> = detections.conditions.iter().map(|it| expression(it, &names, &mut named)).collect();
    all.map(Logic::any)
}

/// `named` is asked only for one of `names`.
pub fn expression(
    expr: &ConditionExpr,
    names: &[&str],
    named: &mut dyn FnMut(&str) -> Outcome<Logic>,
) -> Outcome<Logic> {
    let mut each = |parts: &[ConditionExpr]| -> Outcome<Vec<_>> {
        parts.iter().map(|part| expression(part, names, named)).collect()
    };
    match expr {
        ConditionExpr::And(parts) => each(parts).map(Logic::all),
        ConditionExpr::Or(parts) => each(parts).map(Logic::any),
        ConditionExpr::Not(inner) => expression(inner, names, named).map(Logic::negated),
        ConditionExpr::Identifier(name) if names.contains(&name.as_str()) => named(name),
        ConditionExpr::Identifier(name) => Err(format!("the condition names `{name}`, which is not defined")),
        ConditionExpr::Selector { quantifier, pattern } => {
            let glob = if let SelectorPattern::Pattern(glob) = pattern { glob } else { "*" };
            let is_chosen = |name: &&&str| fits(glob, name) && (glob.starts_with('_') || !name.starts_with('_'));
            let parts = names.iter().filter(is_chosen).map(|name| named(name)).collect::<Outcome<Vec<_>>>()?;
            match quantifier {
                _ if parts.is_empty() => Err(format!("nothing that is defined fits `{expr}` in the condition")),
                Quantifier::All => Ok(Logic::all(parts)),
                Quantifier::Any | Quantifier::Count(1) => Ok(Logic::any(parts)),
                Quantifier::Count(count) => Ok(Logic::AtLeast(*count, parts)),
            }
        }
    }
}

/// Each `*` in `glob` is any text.
fn fits(glob: &str, name: &str) -> bool {
    let Some((start, rest)) = glob.split_once('*') else { return glob == name };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
    inner.and_then(|inner| middle.split('*').try_fold(inner, |left, part| Some(left.split_once(part)?.1))).is_some()
}

pub fn selection(detection: &Detection, scope: &mut dyn Scope) -> Outcome<Logic> {
    match detection {
        Detection::AllOf(items) => {
            items.iter().map(|item| item::condition(item, scope)).collect::<Outcome<Vec<_>>>().map(Logic::all)
        }
        Detection::AnyOf(choices) => {
            choices.iter().map(|choice| selection(choice, scope)).collect::<Outcome<Vec<_>>>().map(Logic::any)
        }
        Detection::Keywords(values) => {
            item::condition(&DetectionItem { field: FieldSpec::new(None, Vec::new()), values: values.clone() }, scope)
        }
        _ => Err("selectors such as `field[any]` are not part of Sigma 2; a plain field matches any element".into()),
    }
}
