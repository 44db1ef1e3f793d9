//! Answers questions from the live state, and changes nothing in it.

use std::collections::BTreeSet;

use epzilla_catalog::{Derived, Input};
use epzilla_engine::{Supposed, Supposition};
use epzilla_model::{Batch, Column, Name, Position, SchemaKind, SlotRange, Time, Value, codec};
use epzilla_protocol::decide::{Decided, Matter, Opinion, Supposal};
use epzilla_protocol::definitions::Pending;

use super::{Compute, Phase};

impl Compute {
    /// `None` until it has come to that position, and in the middle of a change.
    pub fn consult(&mut self, position: Position, matter: &Matter, now: Time) -> Option<Result<Opinion, String>> {
        let is_settled = match &self.phase {
            Phase::Between => true,
            Phase::Applying(step) => !step.is_change(),
            _ => false,
        };
        (is_settled && self.position() >= position).then(|| match matter {
            Matter::Pending(names) => Ok(self.pending(names)),
            Matter::Event(supposal @ Supposal { stream, version, batch, .. }) => {
                let input = self.catalog.get::<Input>(stream).filter(|input| input.version == *version).cloned();
                let input = input.ok_or_else(|| format!("`{stream}` has changed meanwhile"))?;
                let event = codec::decode(batch).map_err(|cause| cause.to_string())?;
                self.suppose(&input, event, supposal, now)
            }
        })
    }

    fn pending(&self, names: &[Name]) -> Opinion {
        let own = names.iter().filter(|name| self.own.runs(name) && self.scope.reports(name));
        let pending = |name: &Name| {
            let epzilla_engine::Pending { deadlines, waiting_rows } = self.engine.pending(name);
            (name.clone(), Pending { deadlines, waiting_rows })
        };
        let absent = names.iter().filter(|name| self.is_absent(name)).cloned().collect();
        Opinion { pending: own.map(pending).collect(), absent, ..Opinion::default() }
    }

    fn suppose(
        &mut self,
        input: &Input,
        mut event: Batch,
        Supposal { ordinal, view, lead, arriving, .. }: &Supposal,
        now: Time,
    ) -> Result<Opinion, String> {
        let (stream, catalog, view) = (&input.name, &self.catalog, view.as_ref());
        let mut is_late = false;
        if let (SchemaKind::Stream { watermark: Some(declared), .. }, Some(watermark)) =
            (&input.kind, self.engine.watermark(stream).map(|it| it.plus(*lead)))
            && event.columns[declared.column].times()[0] < watermark
        {
            let mut column = Column::new(&input.columns[declared.column].1, 1);
            column.push(Value::Timestamp(watermark));
            (event.columns[declared.column], is_late) = (column, true);
        }
        let supposed = self.engine.suppose(&Supposition { stream, event: &event, ordinal: *ordinal, view, arriving });
        let Supposed { mut output, mut undecided, leaving: parcel, overtaken_by } =
            supposed.ok_or("the engine has panicked on this event")?;
        let mut leaving = Vec::new();
        parcel.copy_to(SlotRange::ALL, Position(0), &mut leaving);
        let matters = |name: &Name| {
            let row = catalog.get::<Derived>(name).filter(|_| self.scope.reports(name));
            row.is_some_and(|row| row.is_trigger && !row.is_paused(now) || Some(name) == view)
        };
        output.alerts.retain(|alert| matters(&alert.trigger.name));
        output.failures.retain(|failure| self.scope.reports(&failure.definition.name));
        undecided.retain(matters);
        let reads_it = |row: &&Derived| catalog.streams_beneath(row).iter().any(|it| it.name == *stream);
        let absent =
            self.absent.keys().filter(|name| matters(name)).filter_map(|name| catalog.get(name)).filter(reads_it);
        let absent = BTreeSet::from_iter(absent.map(|row| row.name.clone()));

        let mut records = self.own.describe(output, catalog);
        let rows = records.iter().filter(|it| Some(&it.item.name) == view && !it.item.is_reject()).cloned().collect();
        let alerts = |row: &Derived| row.is_trigger && !row.is_paused(now);
        records.retain(|it| it.item.is_reject() || catalog.get(&it.item.name).is_some_and(alerts));
        Ok(Opinion {
            decided: Decided { records, rows, undecided, is_late },
            absent: absent.into_iter().collect(),
            position: self.position(),
            leaving: leaving.into(),
            overtaken_by,
            ..Opinion::default()
        })
    }
}
