//! `--id`: finds the alert, and follows its lineage back, one operator in each pass.

use std::collections::BTreeSet;

use epzilla_model::words::counted;
use epzilla_model::{Alert, Digest, Explanation};

use super::{Inquiry, Log, Mistake, Watch};

const IDS_LISTED: usize = 3;

pub fn explain<L: Log>(inquiry: &Inquiry<L>, prefix: &str) -> Result<Result<Explanation, u64>, L::Error> {
    match find(inquiry, prefix)? {
        Ok(lineage) => follow(inquiry, lineage).map(Ok),
        Err(alerts) => Ok(Err(alerts)),
    }
}

pub fn explain_first<L: Log>(
    inquiry: &Inquiry<L>,
    is_it: &dyn Fn(&Alert) -> bool,
) -> Result<Option<Explanation>, L::Error> {
    let mut first = None;
    inquiry.replay(Watch::Only(BTreeSet::new()), |alert| {
        if first.is_none() && is_it(alert) {
            first = Some(alert.rank.lineage);
        }
    })?;
    first.map(|lineage| follow(inquiry, lineage)).transpose()
}

fn follow<L: Log>(inquiry: &Inquiry<L>, lineage: Digest) -> Result<Explanation, L::Error> {
    let mut watched = BTreeSet::from([lineage]);
    loop {
        let trace = inquiry.replay(Watch::Only(watched.clone()), |_| {})?;
        let provenance = trace.provenance(lineage, &|origin| inquiry.log.place(origin));
        if provenance.rows.is_subset(&watched) {
            return Ok(provenance.explanation);
        }
        watched.extend(provenance.rows);
    }
}

/// The lineage of the one alert whose id starts so, or else how many alerts there are.
fn find<L: Log>(inquiry: &Inquiry<L>, prefix: &str) -> Result<Result<Digest, u64>, L::Error> {
    let (mut alerts, mut matches, mut first) = (0, 0, Vec::new());
    inquiry.replay(Watch::Only(BTreeSet::new()), |alert| {
        alerts += 1;
        if alert.id().hex().starts_with(prefix.as_bytes()) {
            matches += 1;
            first.extend((first.len() < IDS_LISTED).then(|| (alert.id(), alert.rank.lineage)));
        }
    })?;
    match first[..] {
        [(_, lineage)] => Ok(Ok(lineage)),
        [] => Ok(Err(alerts)),
        _ => {
            let (trigger, ids) =
                (&inquiry.subject.trigger.signature.name, Vec::from_iter(first.iter().map(|(id, _)| id.to_string())));
            let message = format!("{} of {trigger} have an id that starts with {prefix}", counted(matches, "alert"));
            Err(Mistake::with_help(message, format!("give more digits; among them are {}", ids.join(", "))).into())
        }
    }
}
