//! What an apply does to state, and its refusal if that would lose any which nobody has asked to lose.

use std::collections::BTreeSet;

use epzilla_catalog::{Derived, Quarantine, WarmUp};
use epzilla_model::{Name, SchemaKind};
use epzilla_protocol::definitions::{Effect, Outcome, StateFrom};
use epzilla_sql::live::Body;
use epzilla_sql::{Definition, Diagnostic};
use foldhash::HashMap;

use super::Context;
use super::decisions::{Decision, Decisions};
use super::rows::Rows;
use crate::births::{Newborn, Nursery};
use crate::live::{self, Live};

pub struct StateChanges {
    pub warm_up: Option<WarmUp>,
    /// One error for each definition that would lose state unasked.
    pub losses: Vec<Diagnostic>,
}

/// Gives the new rows their births, and completes the outcomes.
pub fn decide<'a>(
    context: &Context<'a>,
    decisions: &Decisions<'a>,
    definitions: &[Definition],
    rows: &mut Rows,
    outcomes: &mut [Outcome],
) -> StateChanges {
    let (catalog, past) = (rows.with_inputs(), &context.facts.past);
    let new = rows.new.iter().filter_map(|row| decisions.get(&row.name).map(|it| (it.name, newborn(context, it, row))));
    let unsettled = decisions.all.iter().filter(|it| matches!(it.live, Some(Live::Input(_))) && it.unsettles());
    let nursery = Nursery {
        catalog: &catalog,
        past,
        edition: context.edition,
        new: new.collect(),
        unsettled: unsettled.map(|it| it.name).collect(),
    };
    let mut births = nursery.births(definitions);
    rows.new.iter_mut().for_each(|row| row.birth = births.by_name.remove(&row.name).map(Box::new));
    let new: HashMap<_, _> = rows.new.iter().map(|row| (&row.name, row)).collect();

    let had_events = |name: &Name| past.latest_event(context.catalog, &BTreeSet::from([name.clone()])).is_some();
    let mut losses = Vec::new();
    for outcome in outcomes {
        let (Some(decision), row) = (decisions.get(&outcome.name), new.get(&outcome.name).copied()) else { continue };
        if let Some((row, birth)) = row.and_then(|row| Some((row, row.birth.as_deref()?))) {
            outcome.gap = birth.gap;
            outcome.state = match (row.operators.len() > birth.kept.len(), birth.is_cold) {
                (false, _) => nursery.new[&row.name].predecessor.map(|_| StateFrom::Kept),
                (true, true) => Some(StateFrom::Nothing),
                (true, false) => Some(StateFrom::Log),
            };
        }
        // A rollback's `DROP` is not the user's own word.
        let is_asked_to_drop = decision.is_named_in_drop() && context.request.rollback.is_none();
        let loss = match decision.ended() {
            Some(Live::Input(table)) if table.is_table() => {
                outcome.loses_state = true;
                let is_lost = !is_asked_to_drop && !past.pristine.contains(&table.name);
                is_lost.then(|| "the rows that have been sent to it".to_owned())
            }
            Some(Live::Input(stream)) => {
                outcome.loses_state = !matches!(stream.kind, SchemaKind::Stream { watermark: None, .. });
                let is_unasked = outcome.effect == Effect::Replaced || decision.is_named_in_drop();
                (is_unasked && !is_asked_to_drop && had_events(&stream.name)).then(|| "its events".to_owned())
            }
            Some(Live::Derived(old)) if !old.operators.is_empty() => {
                let streams = context.catalog.streams_beneath(old).into_iter().filter(|it| had_events(&it.name));
                let restarted = streams
                    .filter_map(|stream| decisions.get(&stream.name))
                    .find(|stream| stream.ended().is_some() || stream.renames_a_column_of(context.catalog, old));
                let is_asked = row
                    .is_none_or(|row| row.operators.is_empty() || nursery.new[&row.name].predecessor.is_none())
                    || outcome.state == Some(StateFrom::Nothing);
                let gap = births.losers.get(&outcome.name);
                outcome.loses_state =
                    gap.is_some() || restarted.is_some() || outcome.state == Some(StateFrom::Nothing) || row.is_none();
                match (restarted.filter(|stream| !is_asked && !stream.is_named_in_drop()), gap) {
                    (Some(stream), _) => {
                        Some(format!("all its state, because the events so far do not fit the new `{}`", stream.name))
                    }
                    (None, Some(gap)) => {
                        Some(format!("its state from the events up to {}, which the log no longer has", gap.since))
                    }
                    (None, None) => None,
                }
            }
            _ => None,
        };
        losses.extend(loss.map(|what| {
            let help =
                "if that may go, apply with --allow-state-loss; over HTTP and in the SDK it is `allow_state_loss`";
            Diagnostic::error(decision.span(), format!("`{}` would lose {what}", outcome.name)).help(help)
        }));
    }
    StateChanges { warm_up: births.warm_up, losses }
}

/// One that is stopped has no state to hand on.
fn newborn<'a>(context: &Context<'a>, decision: &Decision<'a>, row: &Derived) -> Newborn<'a> {
    let is_running = |old: &&Derived| old.plan.is_some() && Quarantine::about(context.catalog, old).next().is_none();
    let is_cold = match decision.body() {
        Some(Body::Derived(syntax)) => syntax.starts_cold(),
        _ => row.keeps_state && live::syntax(0, &row.text, &mut Vec::new()).is_some_and(|syntax| syntax.starts_cold()),
    };
    let predecessor = decision.live.and_then(Live::derived).filter(|_| !decision.is_named_in_drop()).filter(is_running);
    Newborn { predecessor, is_cold }
}
