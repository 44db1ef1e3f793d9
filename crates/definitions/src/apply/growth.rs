//! Warns that a stream's senders must follow when it gains a column.

use epzilla_protocol::definitions::Effect;
use epzilla_sql::Diagnostic;

use super::fates::{Fate, Fates};
use super::files::Body;
use crate::live::Live;

pub fn warnings(fates: &Fates) -> impl Iterator<Item = Diagnostic> {
    fates.all.iter().filter(|fate| fate.effect == Effect::Updated).filter_map(warning)
}

fn warning(fate: &Fate) -> Option<Diagnostic> {
    let (Body::Input(_, schema), Live::Input(live)) = (fate.body()?, fate.live?) else { return None };
    let mut read = schema.columns.iter().filter(|column| column.is_read());
    let new = read.find(|column| live.columns.iter().all(|(name, _)| *name != column.name))?;
    let message =
        format!("`{}` gains the column `{}`, which a running `epzilla send` leaves NULL", fate.name, new.name);
    Some(Diagnostic::warning(fate.span(), message).help("restart those senders; CSV files need the column from now on"))
}
