//! Warns that a stream's or table's senders must follow when it gains a column.

use epzilla_protocol::definitions::Effect;
use epzilla_sql::Diagnostic;
use epzilla_sql::live::Body;

use super::decisions::{Decision, Decisions};
use crate::live::Live;

pub fn warnings(decisions: &Decisions) -> impl Iterator<Item = Diagnostic> {
    decisions.all.iter().filter(|decision| decision.effect == Effect::Updated).filter_map(warning)
}

fn warning(decision: &Decision) -> Option<Diagnostic> {
    let (Body::Input(_, schema), Live::Input(live)) = (decision.body()?, decision.live?) else { return None };
    let mut read = schema.columns.iter().filter(|column| column.is_read());
    let new = read.find(|column| live.columns.iter().all(|(name, _)| *name != column.name))?;
    let message =
        format!("`{}` gains the column `{}`, which a running `epzilla send` leaves NULL", decision.name, new.name);
    let help = match new.not_null {
        true => "restart those senders; CSV files need the column from now on",
        false => "restart those senders; CSV may do without the column only if its header names no undeclared one",
    };
    Some(Diagnostic::warning(decision.span(), message).help(help))
}
