//! `--key` and `--at`: what became of each of the key's events near the time.

use epzilla_model::words::counted;
use epzilla_model::{Explanation, Interval, Micros, SECOND, Time};

use super::search::{Content, Found, Records};
use super::{Inquiry, Keys, Log, Watch};

/// The least that is searched on each side of the time, unless the user says otherwise.
const SHORTEST_SPAN: Micros = 60 * SECOND;

pub fn explain<L: Log>(
    inquiry: &Inquiry<L>,
    keys: &Keys,
    at: Option<Time>,
    span: Option<Micros>,
) -> Result<Explanation, L::Error> {
    let span = span.unwrap_or_else(|| inquiry.subject.reach().max(SHORTEST_SPAN));
    let records = Records::search(inquiry, keys, at.map(|at| (at, span.unsigned_abs())))?;
    let near = at.map(|at| format!(" within {} of {at}", Interval::in_words(span))).unwrap_or_default();
    let (trigger, shown) = (&inquiry.subject.trigger.signature.name, records.shown());
    let lineage = |found: &&Found| if let Content::Event { lineage } = found.content { Some(lineage) } else { None };
    let has_events = shown.iter().any(|found| lineage(found).is_some());
    let hint = records.outside.iter().filter(|_| !has_events).filter_map(|(_, Found { origin, time, .. })| {
        Some(format!(
            "the nearest event is {} at {}; move --at, or widen --within",
            inquiry.log.place(*origin),
            (*time)?
        ))
    });
    if shown.is_empty() {
        let verdict = format!("{trigger} did not fire: there is no event{keys}{near}");
        return Ok(Explanation { lines: [verdict].into_iter().chain(hint).collect(), ..Explanation::default() });
    }

    let trace = inquiry.replay(Watch::Onward(shown.iter().filter_map(lineage).collect()), |_| {})?;
    let mut which = counted(records.count, "event");
    if records.count > shown.len() as u64 {
        which = format!("{} {} of {which}", if at.is_some() { "nearest" } else { "last" }, shown.len());
    }
    let verdict = if trace.has_fired() { "fired among" } else { "did not fire for" };
    let lines = [format!("{trigger} {verdict} the {which}{keys}{near}")].into_iter().chain(hint).collect();
    let mut explanation = Explanation { lines, ..Explanation::default() };
    let places = |origin| inquiry.log.place(origin);
    for found in shown {
        let (record, outcomes) = match &found.content {
            Content::Event { lineage } => {
                (trace.event(*lineage, &places).unwrap_or_default(), trace.outcomes(*lineage, &places))
            }
            Content::Malformed { text, message } => {
                (format!("{}  {text}", places(found.origin)), vec![format!("malformed: {message}")])
            }
        };
        explanation.add(String::new(), None);
        explanation.add(record, lineage(&found).and_then(|lineage| trace.moment(lineage, "event")));
        explanation.lines.extend(outcomes.iter().map(|outcome| format!("  {outcome}")));
    }
    Ok(explanation)
}
