//! Says what one event would cause, without storing it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use epzilla_catalog::{Catalog, Derived, Input, Quarantine, Table};
use epzilla_common::rpc::{Answer, Cause};
use epzilla_common::security::Grant;
use epzilla_common::{Revision, ShardId};
use epzilla_definitions::check_reads;
use epzilla_model::{Batch, Interval, Name, SchemaKind, Time, codec};
use epzilla_protocol::decide::{Decide, Decided, Matter, Supposal};
use epzilla_protocol::ingest::{Payload, Submit};
use epzilla_protocol::output::Record;
use parking_lot::Mutex;

use super::{Service, control, decode, stamping};

const MOST_BYTES: usize = 256 << 10;
/// The watermark may pass the event while its rows cross from one shard to the next. It is then tried at a later time.
const MOST_TRIES: usize = 4;

/// For each stream that has been asked about, the shard groups whose triggers read it, as of a revision.
#[derive(Default)]
pub struct ReadingGroups(Mutex<(Revision, BTreeMap<Name, BTreeSet<ShardId>>)>);

pub async fn decide(service: Arc<Service>, grant: &Grant, request: Decide) -> Answer<Decided> {
    let Decide { stream, payload, view, stored_as } = request;
    service.catch_up().await?;
    let (catalog, position, ordinal) = service
        .applied
        .with(|it| (it.catalog.clone(), it.position(), it.streams().get(&stream).map(|stream| stream.clock.events)));
    let (invalid, denied) = (|why: String| Cause::Invalid.because(why), |why: String| Cause::Denied.because(why));
    let input = control::input(&catalog, &stream).map_err(invalid)?;
    let ordinal = ordinal.ok_or_else(|| invalid(format!("`{stream}` is a table, and only an event has alerts")))?;
    control::check_writing(grant, input).map_err(denied)?;
    let mut groups = service.groups_reading(&catalog, &stream).await;
    if let Some(name) = &view {
        let row = catalog.get::<Derived>(name).ok_or_else(|| invalid(format!("there is no view `{name}`")))?;
        grant
            .check_owner(&row.owner)
            .and_then(|()| check_reads(&catalog, vec![name], grant.limits.owner.as_deref(), grant))
            .map_err(denied)?;
        if catalog.streams_beneath(row).iter().all(|read| read.name != stream) {
            return Err(invalid(format!("`{name}` does not read `{stream}`")));
        }
        groups.insert(row.shard);
    }
    let now = service.member.host().now();
    let batch = one_event(&service, input, payload, now).map_err(invalid)?;
    let (version, arriving) = (input.version, Bytes::new());
    let mut supposal =
        Supposal { stream: stream.clone(), version, batch, ordinal, view: view.clone(), lead: 0, arriving };
    let mut tries = 1..=MOST_TRIES;
    let (opinions, mut undecided) = loop {
        let (opinions, silent) = service.consult(&groups, position, &Matter::Event(supposal.clone())).await?;
        match opinions.iter().filter_map(|it| it.overtaken_by).max().filter(|_| tries.next() < Some(MOST_TRIES)) {
            Some(missed) => supposal.lead = supposal.lead.saturating_add(missed).saturating_mul(2),
            None => break (opinions, silent),
        }
    };

    let stopped = catalog.all::<Quarantine>().filter(|stop| stop.holds(&catalog));
    let is_concerned = |row: &&Derived| {
        view.as_ref() == Some(&row.name)
            || row.is_trigger && catalog.streams_beneath(row).iter().any(|read| read.name == stream)
    };
    undecided
        .extend(stopped.filter_map(|stop| catalog.get(&stop.name)).filter(is_concerned).map(|row| row.name.clone()));
    // State that has the event already would count it twice.
    if stored_as.is_some_and(|id| service.applied.with(|it| it.has_taken(id))) {
        let counting = catalog.all::<Derived>().filter(|row| row.keeps_state && !row.is_paused(now));
        undecided.extend(counting.filter(is_concerned).map(|row| row.name.clone()));
    }

    let mut all = Decided::default();
    for Decided { records, rows, undecided: more, is_late } in opinions.into_iter().map(|opinion| opinion.decided) {
        all.records.extend(records);
        all.rows.extend(rows);
        all.is_late |= is_late;
        undecided.extend(more);
    }
    let is_shown = |name: &Name| catalog.get::<Derived>(name).is_some_and(|row| grant.check_owner(&row.owner).is_ok());
    for records in [&mut all.records, &mut all.rows] {
        records.retain(|record| is_shown(&record.item.name) && !undecided.contains(&record.item.name));
        // Replicas may have been at different positions.
        records.iter_mut().for_each(|record| (record.position, record.rank.arrival) = (position, position));
        records.sort_by(Record::order);
    }
    Ok(Decided { undecided: undecided.into_iter().filter(is_shown).collect(), ..all })
}

/// As an encoded batch.
fn one_event(service: &Service, input: &Input, payload: Payload, now: Time) -> Result<Bytes, String> {
    if payload.bytes() > MOST_BYTES {
        return Err(format!("an event to decide on may have {} KiB", MOST_BYTES >> 10));
    }
    let submit = Submit::new(input.name.clone(), "", payload);
    let schema = service.schemas.of(input)?;
    let mut content = decode::content(input, &schema, &submit)?;
    content.batch = stamping::stamped(&schema, content.batch, now).map_err(|cause| cause.to_string())?;
    let event = codec::decode::<Batch>(&content.batch).map_err(|cause| cause.to_string())?;
    // An answer without the triggers that read an unreadable field would pass for a whole one.
    if let Some(malformed) = content.malformed.first().filter(|_| content.rows == 0 || !event.unreadable.is_empty()) {
        return Err(format!("the event is malformed: {}", malformed.message));
    } else if content.rows != 1 || content.malformed.len() > 1 {
        return Err(format!("a decision is about one event, and not {}", content.rows + content.malformed_count));
    }
    let SchemaKind::Stream { watermark: Some(declared), max_future, .. } = input.kind else { return Ok(content.batch) };
    let time = event.columns[declared.column].times()[0];
    if time > now.plus(max_future) {
        return Err(format!("the event's time {time} is more than {} from now", Interval::in_words(max_future)));
    }
    Ok(content.batch)
}

impl Service {
    async fn groups_reading(&self, catalog: &Catalog, stream: &Name) -> BTreeSet<ShardId> {
        let revision = catalog.changed(&[Table::Derived]);
        if let Some(groups) = Some(&*self.reading_groups.0.lock())
            .filter(|(known, _)| *known == revision)
            .and_then(|(_, all)| all.get(stream))
        {
            return groups.clone();
        }
        let (catalog, name) = (catalog.clone(), stream.clone());
        let find = move || {
            let mut groups = BTreeSet::new();
            for row in catalog.all::<Derived>().filter(|row| row.is_trigger) {
                if !groups.contains(&row.shard) && catalog.streams_beneath(row).iter().any(|read| read.name == name) {
                    groups.insert(row.shard);
                }
            }
            groups
        };
        let groups = self.member.host().work(find).await;
        let (known, all) = &mut *self.reading_groups.0.lock();
        if std::mem::replace(known, revision) != revision {
            all.clear();
        }
        all.entry(stream.clone()).or_insert(groups).clone()
    }
}
