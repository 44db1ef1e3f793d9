//! What an apply did, for people.
//!
//! The text cuts long lists short. A dry run is there to be checked, so it names every drop and every loss of state.

use epzilla_client::{Applied, DefinitionKind, Effect, Outcome, StateSource};
use epzilla_gateway::view::time;
use indicatif::HumanCount;

use crate::console::counted;

const LISTED: usize = 20;
const EFFECTS: [Effect; 5] = [Effect::Unchanged, Effect::Created, Effect::Updated, Effect::Replaced, Effect::Dropped];

pub fn text(applied: &Applied, dry_run: bool) -> String {
    let (mut lines, mut counts) = (Vec::new(), Vec::new());
    for effect in EFFECTS {
        let outcomes: Vec<_> = applied.outcomes().iter().filter(|outcome| outcome.effect() == effect).collect();
        lines.extend(list(effect, &outcomes, dry_run));
        if !outcomes.is_empty() {
            counts.push(format!("{} {effect}", HumanCount(outcomes.len() as u64)));
        }
    }
    if let changes @ 1.. = applied.table_changes() {
        counts.push(counted(changes as u64, "table change"));
    }
    if let rows @ 1.. = applied.retracted_rows() {
        counts.push(format!("{} removed", counted(rows as u64, "table row")));
    }
    let mut total = if counts.is_empty() { "no definitions".into() } else { counts.join(", ") };
    if let losses @ 1.. = applied.outcomes().iter().filter(|outcome| outcome.loses_state()).count() {
        total += &format!("; state is lost in {}", counted(losses as u64, "definition"));
    }
    lines.push(if dry_run { format!("dry run, nothing has changed: {total}") } else { total });
    lines.join("\n")
}

fn list(effect: Effect, outcomes: &[&Outcome], dry_run: bool) -> Vec<String> {
    let is_grave = |outcome: &&Outcome| outcome.loses_state() || effect == Effect::Dropped;
    let (mut ordered, plain): (Vec<&Outcome>, Vec<_>) = outcomes.iter().copied().partition(is_grave);
    let shown = if dry_run { ordered.len().max(LISTED) } else { LISTED };
    ordered.extend(plain);
    let mut lines: Vec<_> = ordered.iter().take(shown).map(|outcome| line(outcome)).collect();
    if let more @ 1.. = ordered.len().saturating_sub(shown) {
        lines.push(format!("{effect:9}  and {} more; --json lists them all", HumanCount(more as u64)));
    }
    lines
}

fn line(outcome: &Outcome) -> String {
    let mut line = format!("{:9}  {:7}  {}", outcome.effect(), outcome.kind(), outcome.name());
    if let Some(cause) = outcome.because_of() {
        line += &format!(", because {cause} changes");
    }
    if outcome.loses_state() {
        line += match outcome.kind() {
            DefinitionKind::Stream => " (its state is lost: the watermark and the retained events)",
            DefinitionKind::Table => " (its state is lost: all rows)",
            DefinitionKind::Sink => " (its state is lost: the alerts that it has not delivered)",
            _ => " (its state is lost)",
        };
    }
    let remarks = remarks(outcome);
    if remarks.is_empty() { line } else { format!("{line} ({})", remarks.join("; ")) }
}

fn remarks(outcome: &Outcome) -> Vec<String> {
    let state = outcome.state_source().map(|source| match source {
        StateSource::Kept => "keeps its state",
        StateSource::Log => "warms up from the log",
        _ => "starts cold",
    });
    let gap = outcome.lacks_history().then(|| match outcome.complete_at() {
        Some(at) => format!("complete after {}", time(at)),
        None => "lacks the older events".into(),
    });
    let pause = outcome
        .is_paused()
        .then(|| outcome.resumes_at().map_or("paused".into(), |at| format!("paused until {}", time(at))));
    let deadlines = outcome.discarded_deadlines().map(|count| format!("discards {}", counted(count, "open deadline")));
    let events = outcome
        .discarded_events()
        .filter(|count| *count > 0)
        .map(|count| format!("{} not yet final", counted(count, "event")));
    [state.map(Into::into), gap, pause, deadlines, events].into_iter().flatten().collect()
}
