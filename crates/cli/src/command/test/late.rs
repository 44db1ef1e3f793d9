//! Plays a scenario on the code that nodes run, which evaluates late events.

use epzilla_alerts::{Body, Cell};
use epzilla_model::{Alert, Batch, Name, Reason, SchemaKind, Value};
use epzilla_node::compute::{Compute, Scope};
use epzilla_node::sketch::{Log, Whole};
use epzilla_protocol::definitions::RulesFile;
use epzilla_protocol::output::Record;
use epzilla_sql::{Program, Source};

use super::compare::{Came, Reject, lateness};
use super::timeline::Input;

/// What each input gives.
pub fn play(program: &Program, rules: &[Source], inputs: &[Input]) -> Result<Vec<Came>, String> {
    let (mut log, mut all) = (Log::new(1), Vec::new());
    log.define(
        rules.iter().map(|source| RulesFile { name: source.name.clone(), text: source.text.clone() }).collect(),
    )?;
    let mut whole = Whole::new(Compute::start(Scope::All, None).map_err(|error| error.to_string())?);
    let mut done = 0;
    for input in inputs {
        let came = all.push_mut(Came::default());
        match input {
            Input::Row(name, batch) => came.rejects.extend(send(&mut log, program, name, batch, false)),
            Input::LateRow(name, batch) => came.rejects.extend(send(&mut log, program, name, batch, true)),
            Input::WorkOff => _ = log.correct(),
            Input::Change(table, change) => log.change_table(table, change),
            Input::Advance(stream, watermark) => _ = log.tick_to(stream.as_str(), *watermark),
            Input::Malformed(_) => {}
        }
        for step in &log.steps[std::mem::replace(&mut done, log.steps.len())..] {
            let records = whole.take(step.clone()).map_err(|error| error.to_string())?;
            records.into_iter().for_each(|record| take(program, record, came));
        }
    }
    Ok(all)
}

/// Gives the reject of a late event that is not to be evaluated.
fn send(log: &mut Log, program: &Program, name: &Name, batch: &Batch, is_late: bool) -> Option<Reject> {
    let schema = program.schema(name)?;
    let SchemaKind::Stream { rejects_late, .. } = schema.kind else {
        log.fill_batch(name.as_str(), false, batch);
        return None;
    };
    log.takes_late = is_late && !rejects_late;
    let watermark = log.send_batch(name.as_str(), batch).watermark(name);
    let (time, line) = (batch.columns[schema.watermark()?.column].times()[0], batch.origins[0].line);
    let reject = || Reject { reason: Reason::Late, subject: name.clone(), message: lateness(time, watermark), line };
    (time < watermark && !log.takes_late).then(reject)
}

fn take(program: &Program, Record { position, rank, item }: Record, came: &mut Came) {
    match item.body {
        Body::Alert(alert) => {
            let value = |cell| if let Cell::Value(value) = cell { value } else { Value::Null };
            let row = alert.row.cells().into_iter().flatten().map(value).collect();
            let trigger = program.triggers().find(|trigger| trigger.name == item.name).cloned();
            came.alerts.extend(trigger.map(|trigger| Alert { position, time: alert.time, trigger, rank, row }));
        }
        Body::Reject(reject) => {
            let reason =
                if *reject.reason == Reason::Withdrawn.to_string() { Reason::Withdrawn } else { Reason::Error };
            let line = reject.place.as_ref().map_or(0, |place| place.line);
            came.rejects.push(Reject { reason, subject: item.name, message: reject.message.clone(), line });
        }
        Body::Verbatim { .. } => {}
    }
}
