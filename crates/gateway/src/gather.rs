//! Stores small requests together, as one entry of the log.
//!
//! An entry costs a round of messages and syncs, however few events it has. So the requests that one caller sends to one
//! target share a **lane**, which has one batch under way and takes all that have come meanwhile as its next. Those
//! who have just been answered mostly send again at once, so it waits a moment for as many. A lone caller never waits.
//!
//! Each is read on its own and gets the counts and rejects that it would get alone. Whatever is unusual, such as a
//! malformed record or a target that has changed, is handed back, and then does go alone.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use epzilla_catalog::Input;
use epzilla_common::security::Grant;
use epzilla_model::Schema;
use epzilla_protocol::ingest::{MOST_PARTS, Part, Submit, Submitted, is_sample};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::Shared;
use crate::parcel::{Receipt, submit_in_turn};
use crate::problem::Problem;
use crate::records::{self, Contents, Records, SOURCE};

/// A larger body is worth an entry of its own.
const MOST_BYTES: usize = 8 << 10;
/// A small body can have many columns that it leaves out.
const MOST_CELLS: usize = 16 << 10;
const MOST_WAITING: usize = 4 * MOST_PARTS;
const MOMENT: Duration = Duration::from_millis(2);

/// Those that have a task.
#[derive(Default)]
pub struct Lanes(Mutex<HashMap<Lane, Queue>>);

#[derive(Default)]
struct Queue {
    waiting: Vec<Ticket>,
    /// Told when so many wait.
    watcher: Option<(usize, oneshot::Sender<()>)>,
}

/// The caller and the target.
type Lane = (Arc<Grant>, String);
type Answer = Option<Result<Receipt, Problem>>;
type Reply = oneshot::Sender<Answer>;
type Ticket = (Records, Reply);

/// `None` if nothing has been stored, and the request must go alone.
pub async fn store(gateway: &Shared, grant: &Arc<Grant>, target: &str, records: &Records) -> Answer {
    // What is not text may be compressed, and so not small at all.
    if records.key.is_some() || records.bytes.len() > MOST_BYTES || str::from_utf8(&records.bytes).is_err() {
        return None;
    }
    let (reply, answer) = oneshot::channel();
    let open = |lane: &Lane| {
        let (shared, lane) = (gateway.clone(), lane.clone());
        gateway.member.spawn(async move {
            serve(&shared, &lane).await;
            Ok(())
        });
        Queue::default()
    };
    match gateway.lanes.0.lock().entry((grant.clone(), target.into())).or_insert_with_key(open) {
        Queue { waiting, watcher } if waiting.len() < MOST_WAITING => {
            waiting.push((records.clone(), reply));
            watcher.take_if(|(count, _)| waiting.len() >= *count).map(|(_, told)| told.send(()));
        }
        _ => return None,
    }
    let lost = || Problem::new(StatusCode::SERVICE_UNAVAILABLE, "this dispatcher has stopped working on the request");
    answer.await.unwrap_or_else(|_| Some(Err(lost())))
}

/// Runs until no request waits.
async fn serve(gateway: &Shared, lane @ (grant, target): &Lane) {
    let mut known = None;
    while gateway.lanes.goes_on(lane) {
        let input = match known.take() {
            Some(input) => Ok(input),
            None => gateway.input(grant, target).await.map(Arc::new),
        };
        let tickets = gateway.lanes.take(lane);
        let (count, answers) = match input {
            Ok(input) => {
                let (count, answers) = (tickets.len(), store_all(gateway, grant, input.clone(), tickets).await);
                let stored = answers.iter().filter(|(_, answer)| matches!(answer, Some(Ok(_)))).count();
                known = (stored == count).then_some(input);
                (stored, answers)
            }
            // A target that was missing may have been created before the last of them came.
            Err(problem) => {
                let answer = || problem.status.is_server_error().then(|| Err(problem.clone()));
                (0, tickets.into_iter().map(|(_, reply)| (reply, answer())).collect())
            }
        };
        let have_come = gateway.lanes.watch(lane, count);
        answers.into_iter().for_each(|(reply, answer)| _ = reply.send(answer));
        _ = timeout(MOMENT, have_come).await;
    }
}

/// Gives the answers of those that it has not handed back at once.
async fn store_all(
    gateway: &Shared,
    grant: &Arc<Grant>,
    input: Arc<Input>,
    tickets: Vec<Ticket>,
) -> Vec<(Reply, Answer)> {
    let schema = gateway.schema(&input).ok();
    // Here a panic would stop the dispatcher, where in a request of its own it stops only that.
    let work = move || catch_unwind(AssertUnwindSafe(|| pack(&input, schema, tickets)));
    let Ok(Some((submit, replies))) = gateway.member.host().work(work).await else { return Vec::new() };
    let rows = submit.parts.clone();
    let mut submitted = submit_in_turn(gateway, grant, submit).await;
    let answer = |(nth, rows): (usize, usize)| match &mut submitted {
        Ok(Submitted::Taken { warnings, parts, .. }) => {
            let part = parts.get_mut(nth).map_or(Part { accepted: rows as u64, ..Part::default() }, std::mem::take);
            Some(Ok(Receipt::new(rows as u64, part, warnings.clone())))
        }
        Ok(Submitted::Refused(_)) => None,
        Err(refusal) => Some(Err(refusal.clone().into())),
    };
    replies.into_iter().zip(rows.into_iter().enumerate().map(answer)).collect()
}

/// Makes one batch of the usual requests, and hands the others back.
fn pack(input: &Input, schema: Option<Arc<Schema>>, tickets: Vec<Ticket>) -> Option<(Submit, Vec<Reply>)> {
    let (mut all, mut parts, mut replies) = (None::<Contents>, Vec::new(), Vec::new());
    let is_usual = |it: &Contents| it.malformed.is_empty() && it.batch.len() * it.batch.columns.len() <= MOST_CELLS;
    for (records, reply) in tickets.into_iter().filter(|(_, reply)| !reply.is_closed()) {
        let Some(contents) = schema.clone().and_then(|schema| records::decode(schema, records).ok()).filter(is_usual)
        else {
            _ = reply.send(None);
            continue;
        };
        parts.push(contents.batch.len());
        replies.push(reply);
        if let Some(all) = &mut all {
            all.batch.append(&contents.batch);
            let [first, last] = contents.samples;
            if is_sample(&last) {
                let known = Some(std::mem::take(&mut all.samples[0])).filter(|known| is_sample(known));
                all.samples = [known.unwrap_or(first), last];
            }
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
        !lanes[lane].waiting.is_empty() || lanes.remove(lane).is_none()
    }

    fn take(&self, lane: &Lane) -> Vec<Ticket> {
        self.with(lane, |Queue { waiting, .. }| waiting.drain(..waiting.len().min(MOST_PARTS)).collect())
    }

    /// Ends when so many more have come, or a batch is full.
    fn watch(&self, lane: &Lane, more: usize) -> oneshot::Receiver<()> {
        let (tell, told) = oneshot::channel();
        self.with(lane, |Queue { waiting, watcher }| {
            let count = MOST_PARTS.min(waiting.len() + more);
            *watcher = (waiting.len() < count).then_some((count, tell));
        });
        told
    }

    fn with<T>(&self, lane: &Lane, work: impl FnOnce(&mut Queue) -> T) -> T {
        work(self.0.lock().get_mut(lane).expect("only its own task closes a lane"))
    }
}
