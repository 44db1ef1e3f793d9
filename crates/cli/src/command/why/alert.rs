//! `--id`: finds the alert, and follows its lineage back, one operator in each pass.

use std::collections::BTreeSet;

use epzilla_engine::trace::Watch;
use epzilla_model::Digest;

use super::passes::Passes;
use crate::console::counted;
use crate::error::{Error, Result};

const ID_DIGITS: usize = 32;
const IDS_LISTED: usize = 3;

pub fn id_prefix(text: &str) -> std::result::Result<String, String> {
    let is_valid = (1..=ID_DIGITS).contains(&text.len()) && text.bytes().all(|digit| digit.is_ascii_hexdigit());
    is_valid.then(|| text.to_ascii_lowercase()).ok_or(format!("an id has up to {ID_DIGITS} hexadecimal digits"))
}

pub fn explain(passes: &Passes, prefix: &str) -> Result<Vec<String>> {
    let lineage = find(passes, prefix)?;
    let mut watched = BTreeSet::from([lineage]);
    loop {
        let trace = passes.replay(Watch::Only(watched.clone()), |_| {})?;
        let provenance = trace.provenance(lineage, &|origin| passes.place(origin));
        if provenance.rows.is_subset(&watched) {
            return Ok(provenance.lines);
        }
        watched.extend(provenance.rows);
    }
}

/// The lineage of the one alert whose id starts so.
fn find(passes: &Passes, prefix: &str) -> Result<Digest> {
    let (mut alerts, mut matches, mut first) = (0, 0, Vec::new());
    passes.replay(Watch::Only(BTreeSet::new()), |alert| {
        alerts += 1;
        if alert.id().hex().starts_with(prefix.as_bytes()) {
            matches += 1;
            first.extend((first.len() < IDS_LISTED).then(|| (alert.id(), alert.rank.lineage)));
        }
    })?;
    let trigger = &passes.subject.trigger.signature.name;
    match first[..] {
        [(_, lineage)] => Ok(lineage),
        [] => Err(Error::with_help(
            format!("no alert of {trigger} has an id that starts with {prefix}; it gives {}", counted(alerts, "alert")),
            "an id depends on the trigger's query and on the events: pass the same rules, inputs and options as to run",
        )),
        _ => {
            let ids: Vec<_> = first.iter().map(|(id, _)| id.to_string()).collect();
            Err(Error::with_help(
                format!("{} of {trigger} have an id that starts with {prefix}", counted(matches, "alert")),
                format!("give more digits; among them are {}", ids.join(", ")),
            ))
        }
    }
}
