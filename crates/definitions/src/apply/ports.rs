//! Refuses two sources on one port, of which either might get the other's messages.

use std::collections::BTreeMap;

use epzilla_catalog::Input;
use epzilla_sql::Diagnostic;
use epzilla_sql::live::Body;

use super::Context;
use super::decisions::Decisions;

pub fn mistakes(context: &Context, decisions: &Decisions) -> Vec<Diagnostic> {
    let port = |options: &BTreeMap<String, String>| options.get("port")?.parse::<u16>().ok();
    let wished = Vec::from_iter(decisions.all.iter().filter_map(|decision| match decision.body()? {
        Body::Input(syntax, _) => Some((port(&syntax.connector_options().plain())?, decision)),
        _ => None,
    }));
    if wished.is_empty() {
        return Vec::new();
    }
    let stays = |input: &&Input| {
        let is_redeclared = |body: &Body| matches!(body, Body::Input(..));
        !decisions.ends(&input.name) && !decisions.get(&input.name).and_then(|it| it.body()).is_some_and(is_redeclared)
    };
    let live = context.catalog.all::<Input>().filter(stays);
    let mut taken = BTreeMap::from_iter(live.filter_map(|input| Some((port(input.source.as_ref()?)?, &input.name))));
    let clashes = wished.into_iter().filter_map(|(port, decision)| {
        let message = format!("`{}` listens on port {port} already", taken.insert(port, decision.name)?);
        Some(Diagnostic::error(decision.span(), message).help("choose another port, or read that stream"))
    });
    clashes.collect()
}
