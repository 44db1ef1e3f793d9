//! Stores small requests together, as one entry of the log.
//!
//! An entry costs a round of messages and syncs, however few events it has. So the requests that one caller sends to one
//! target share a **lane**, which has one batch under way and takes all that have come meanwhile as its next. A request
//! never waits for others to come.
//!
//! Each is read on its own and gets the answer that it would get alone. Whatever is unusual, such as a malformed record or
//! a target that has changed, is handed back, and then does go alone.

use std::collections::HashMap;
use std::sync::Arc;

use epzilla_catalog::Input;
use epzilla_common::security::Grant;
use epzilla_model::Schema;
use epzilla_protocol::ingest::{MOST_PARTS, Part, Submit, Submitted};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::Shared;
use crate::parcel::{Receipt, submit_in_turn};
use crate::problem::Problem;
use crate::records::{self, Contents, Records, SOURCE};

/// A larger body is worth an entry of its own.
const MOST_BYTES: usize = 8 << 10;
/// A small body can be compressed, or have many columns that it leaves out.
const MOST_VALUES: usize = 16 << 10;

/// Those that have a task, with the requests that it has not taken yet.
#[derive(Default)]
pub struct Lanes(Mutex<HashMap<Lane, Vec<Ticket>>>);

/// The caller and the target.
type Lane = (Arc<Grant>, String);
type Answer = Option<Result<Receipt, Problem>>;
type Reply = oneshot::Sender<Answer>;
type Ticket = (Records, Reply);

/// `None` if nothing has been stored, and the request must go alone.
pub async fn store(gateway: &Shared, grant: &Arc<Grant>, target: &str, records: &Records) -> Answer {
    if records.key.is_some() || records.bytes.len() > MOST_BYTES {
        return None;
    }
    let (reply, answer) = oneshot::channel();
    let open = |lane: &Lane| {
        let (shared, lane) = (gateway.clone(), lane.clone());
        gateway.member.spawn(async move {
            serve(&shared, &lane).await;
            Ok(())
        });
        Vec::new()
    };
    gateway
        .lanes
        .0
        .lock()
        .entry((grant.clone(), target.into()))
        .or_insert_with_key(open)
        .push((records.clone(), reply));
    let stopped = || Problem::new(axum::http::StatusCode::SERVICE_UNAVAILABLE, "this dispatcher is stopping");
    answer.await.unwrap_or_else(|_| Some(Err(stopped())))
}

/// Runs until no request waits.
async fn serve(gateway: &Shared, lane @ (grant, target): &Lane) {
    let mut known = None;
    while gateway.lanes.goes_on(lane) {
        if known.is_none() {
            known = gateway.input(grant, target).await.ok().map(Arc::new);
        }
        let tickets = gateway.lanes.take(lane);
        match known.take() {
            Some(input) => known = store_all(gateway, grant, input.clone(), tickets).await.then_some(input),
            None => tickets.into_iter().for_each(|(_, reply)| _ = reply.send(None)),
        }
    }
}

/// Returns whether nothing speaks against using `input` again.
async fn store_all(gateway: &Shared, grant: &Arc<Grant>, input: Arc<Input>, tickets: Vec<Ticket>) -> bool {
    let (schema, count) = (gateway.schema(&input).ok(), tickets.len());
    let Some((submit, replies)) = gateway.member.host().work(move || pack(&input, schema, tickets)).await else {
        return false;
    };
    let (rows, is_whole) = (submit.parts.clone(), replies.len() == count);
    match submit_in_turn(gateway, grant, submit).await {
        Ok(Submitted::Taken { warnings, parts, .. }) => {
            let mut parts = parts.into_iter();
            for (reply, rows) in replies.into_iter().zip(rows) {
                let part = parts.next().unwrap_or(Part { accepted: rows as u64, ..Part::default() });
                _ = reply.send(Some(Ok(Receipt::new(rows as u64, part, warnings.clone()))));
            }
            return is_whole;
        }
        Ok(Submitted::Refused(_)) => replies.into_iter().for_each(|reply| _ = reply.send(None)),
        Err(refusal) => replies.into_iter().for_each(|reply| _ = reply.send(Some(Err(refusal.clone().into())))),
    }
    false
}

/// Makes one batch of the usual requests, and hands the others back.
fn pack(input: &Input, schema: Option<Arc<Schema>>, tickets: Vec<Ticket>) -> Option<(Submit, Vec<Reply>)> {
    let (mut all, mut parts, mut replies) = (None::<Contents>, Vec::new(), Vec::new());
    let is_usual = |it: &Contents| it.malformed.is_empty() && it.batch.len() * it.batch.columns.len() <= MOST_VALUES;
    for (records, reply) in tickets {
        let Some(contents) = schema.clone().and_then(|schema| records::decode(schema, records).ok()).filter(is_usual)
        else {
            _ = reply.send(None);
            continue;
        };
        parts.push(contents.batch.len());
        replies.push(reply);
        if let Some(all) = &mut all {
            all.batch.append(&contents.batch);
            [_, all.samples[1]] = contents.samples;
        } else {
            all = Some(contents);
        }
    }
    let (payload, _) = all?.into_payload(input, &*schema?);
    Some((Submit { parts, ..Submit::new(input.name.clone(), SOURCE, payload) }, replies))
}

impl Lanes {
    /// Closes the lane if no request waits.
    fn goes_on(&self, lane: &Lane) -> bool {
        let mut lanes = self.0.lock();
        !lanes[lane].is_empty() || lanes.remove(lane).is_none()
    }

    fn take(&self, lane: &Lane) -> Vec<Ticket> {
        let mut lanes = self.0.lock();
        lanes.get_mut(lane).map_or_else(Vec::new, |waiting| waiting.drain(..waiting.len().min(MOST_PARTS)).collect())
    }
}
