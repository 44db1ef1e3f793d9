//! A mock system: members that share one state machine and one alert log, and that misbehave on request.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use epzilla_alerts::Item;
use epzilla_catalog::Input;
use epzilla_common::Cursor;
use epzilla_common::host::Host;
use epzilla_common::rpc::{Answer, Caller, Cause, Context, Identity, Router, Serve, serve};
use epzilla_common::{ProducerId, Role, SystemId};
use epzilla_model::{Digest, Position, Reason};
use epzilla_protocol::alerts::{AlertPage, CountAlerts, Counted, FindAlerts, FoundAlerts, ReadAlerts, Start};
use epzilla_protocol::beacon::{Beacon, Vitals};
use epzilla_protocol::definitions::{Applied, Apply, GetHistory, Revision};
use epzilla_protocol::ingest::{
    Describe, FinishBackfill, GetPlaces, GetPosition, Payload, Rejected, Submit, Submitted,
};
use epzilla_protocol::inquiry::{Findings, Inquire, Opened, ReadFindings};
use epzilla_protocol::lookup::{Contact, Found, Lookup};
use epzilla_protocol::runs::{AwaitDelayed, Delayed};
use epzilla_protocol::services::{AlertService, DefinitionService, IngestService, NameService, PositionService};
use epzilla_protocol::status::{GetStatus, Status};
use futures::FutureExt;
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use crate::route::Directory;
use crate::{Client, Options};

const NAME: &str = "mock";
const PAGE_ITEMS: usize = 3;

#[derive(Clone, Default)]
pub struct Mock(pub Arc<Mutex<State>>);

#[derive(Default)]
pub struct State {
    pub system: SystemId,
    members: Vec<(Beacon, AbortOnDropHandle<()>)>,
    /// Members that refuse every call.
    pub refusing: BTreeMap<&'static str, Cause>,
    /// What befalls the next calls, at whichever member.
    pub faults: VecDeque<Fault>,
    pub answers: BTreeMap<ProducerId, Vec<Submitted>>,
    /// Each event's target and its field `n`.
    pub stored: Vec<(String, u64)>,
    pub apply_ids: Vec<u128>,
    /// The position of each is its index.
    pub alerts: Vec<Item>,
    /// How many positions are acknowledged and not yet in the alert log.
    pub lag: u64,
}

#[derive(Clone, Copy)]
pub enum Fault {
    None,
    Refuse(Cause),
    LoseReply,
}

/// It serves the calls of all roles.
#[derive(Clone)]
struct Member {
    mock: Mock,
    id: &'static str,
}

impl NameService for Member {
    async fn lookup(self, _: Context, request: Lookup) -> Answer<Found> {
        self.mock.answer(self.id, |state| state.look_up(&request))
    }
}

impl IngestService for Member {
    async fn submit(self, _: Context, request: Submit) -> Answer<Submitted> {
        self.mock.answer(self.id, |state| state.submit(request))
    }

    async fn describe(self, _: Context, _: Describe) -> Answer<Input> {
        Err(Cause::Invalid.because("the mock has no catalog"))
    }

    async fn get_places(self, _: Context, _: GetPlaces) -> Answer<Vec<(Digest, Bytes)>> {
        not_mocked()
    }

    async fn finish_backfill(self, _: Context, _: FinishBackfill) -> Answer<Vec<String>> {
        not_mocked()
    }
}

impl AlertService for Member {
    async fn read_alerts(self, _: Context, request: ReadAlerts) -> Answer<AlertPage> {
        self.mock.answer(self.id, |state| state.read(&request))
    }

    async fn find_alerts(self, _: Context, _: FindAlerts) -> Answer<FoundAlerts> {
        not_mocked()
    }

    async fn count_alerts(self, _: Context, _: CountAlerts) -> Answer<Counted> {
        not_mocked()
    }
}

impl PositionService for Member {
    async fn get_position(self, _: Context, _: GetPosition) -> Answer<Position> {
        self.mock.answer(self.id, |state| Ok(state.end()))
    }

    async fn await_delayed(self, _: Context, request: AwaitDelayed) -> Answer<Delayed> {
        Ok(Delayed { end: request.before, is_final: true, ..Delayed::default() })
    }
}

impl DefinitionService for Member {
    async fn apply(self, _: Context, request: Apply) -> Answer<Applied> {
        self.mock.answer(self.id, |state| state.apply(&request))
    }

    async fn get_status(self, _: Context, _: GetStatus) -> Answer<Status> {
        Err(Cause::Invalid.because("the SDK does not ask for it"))
    }

    async fn get_history(self, _: Context, _: GetHistory) -> Answer<Vec<Revision>> {
        not_mocked()
    }

    async fn inquire(self, _: Context, _: Inquire) -> Answer<Opened> {
        not_mocked()
    }

    async fn read_findings(self, _: Context, _: ReadFindings) -> Answer<Findings> {
        not_mocked()
    }
}

fn not_mocked<T>() -> Answer<T> {
    Err(Cause::Invalid.because("only the tests of whole systems ask for it"))
}

impl Mock {
    pub async fn with(members: &[&'static str]) -> Self {
        let mock = Self::default();
        for id in members {
            mock.start(id).await;
        }
        mock
    }

    /// The first letter gives the role.
    pub async fn start(&self, id: &'static str) {
        let listener = Host::os().network.listen(([127, 0, 0, 1], 0).into()).await.unwrap();
        let (address, caller) = (listener.address().unwrap(), Caller::new(Host::os(), Identity::new(NAME)));
        caller.identity().adopt(self.0.lock().system);
        let (mut router, member) = (Router::default(), || Member { mock: self.clone(), id });
        router.add(NameService::serve(member()), Serve::serve);
        router.add(IngestService::serve(member()), Serve::serve);
        router.add(AlertService::serve(member()), Serve::serve);
        router.add(PositionService::serve(member()), Serve::serve);
        router.add(DefinitionService::serve(member()), Serve::serve);
        self.enrol(id, address, async move { serve(listener, address, &caller, router).await });
    }

    /// A member whose port is open, and that never answers.
    pub async fn start_frozen(&self, id: &'static str) {
        let listener = Host::os().network.listen(([127, 0, 0, 1], 0).into()).await.unwrap();
        self.enrol(id, listener.address().unwrap(), std::future::pending().map(move |()| drop(listener)));
    }

    pub fn kill(&self, id: &str) {
        self.0.lock().members.retain(|(beacon, _)| beacon.id.0 != id);
    }

    pub async fn client(&self) -> Client {
        self.client_with(Duration::from_secs(30)).await.unwrap()
    }

    pub async fn client_with(&self, patience: Duration) -> Result<Client, crate::Error> {
        let mock = self.clone();
        let probe = move |_| {
            let beacons: Vec<_> = mock.0.lock().members.iter().map(|(beacon, _)| beacon.clone()).collect();
            let silence = Cause::Unreachable.because("nobody answered the mock probe");
            std::future::ready(if beacons.is_empty() { Err(silence) } else { Ok(beacons) }).boxed()
        };
        Client::meet(Directory::new(Host::os(), NAME, Box::new(probe)), Options::default().patience(patience)).await
    }

    pub fn stored(&self) -> Vec<u64> {
        self.0.lock().stored.iter().map(|(_, n)| *n).collect()
    }

    pub async fn until(&self, condition: impl Fn(&State) -> bool) {
        while !condition(&self.0.lock()) {
            tokio::task::yield_now().await;
        }
    }

    fn enrol(&self, id: &str, address: std::net::SocketAddr, life: impl Future<Output = ()> + Send + 'static) {
        let role = match &id[..1] {
            "n" => Role::NameServer,
            "d" => Role::Dispatcher,
            _ => Role::Accumulator,
        };
        let mut state = self.0.lock();
        let (system, id, data, vitals) = (Some(state.system), id.into(), String::new(), Vitals::default());
        let beacon = Beacon {
            system,
            id,
            role,
            cluster: None,
            address,
            folder: 0,
            pid: 0,
            data,
            release: String::new(),
            vitals,
        };
        state.members.push((beacon, AbortOnDropHandle::new(tokio::spawn(life))));
    }

    fn answer<T>(&self, id: &str, act: impl FnOnce(&mut State) -> Answer<T>) -> Answer<T> {
        let mut state = self.0.lock();
        let standing = state.refusing.get(id).map(|&cause| Fault::Refuse(cause));
        match standing.or_else(|| state.faults.pop_front_if(|_| !id.starts_with('n'))).unwrap_or(Fault::None) {
            Fault::None => act(&mut state),
            Fault::Refuse(cause) => Err(cause.because(format!("{id} says {cause:?}"))),
            Fault::LoseReply => act(&mut state).and(Err(Cause::Unreachable.because("the reply was lost"))),
        }
    }
}

impl State {
    fn look_up(&self, lookup: &Lookup) -> Answer<Found> {
        let members = self.members.iter().filter(|(beacon, _)| beacon.role == lookup.role);
        let members = members.map(|(beacon, _)| Contact { id: beacon.id.clone(), address: beacon.address });
        Ok(Found { system: Some(self.system), members: members.collect() })
    }

    fn apply(&mut self, apply: &Apply) -> Answer<Applied> {
        self.apply_ids.push(apply.id);
        Ok(Applied { warnings: vec![apply.owner.clone()], ..Applied::default() })
    }

    fn submit(&mut self, Submit { producer, sequence, target, payload, .. }: Submit) -> Answer<Submitted> {
        let answers = self.answers.entry(producer).or_default();
        if let Some(answer) = answers.get(sequence as usize) {
            return Ok(answer.clone());
        } else if sequence as usize > answers.len() {
            return Err(Cause::Conflict.because("an earlier batch is missing"));
        } else if target.is("invalid") {
            return Err(Cause::Invalid.because("this cannot be a batch"));
        } else if target.is("missing") {
            answers.push(Submitted::Refused("there is no such stream".into()));
            return Ok(answers[sequence as usize].clone());
        }
        let Payload::JsonLines { text, first_line } = payload else { panic!("a producer sends JSON") };
        let (mut accepted, mut rejects) = (0, Vec::new());
        for (record, line) in str::from_utf8(&text).unwrap().lines().zip(first_line..) {
            if let Some(n) = serde_json::from_str::<Value>(record).unwrap()["n"].as_u64() {
                self.stored.push((target.to_string(), n));
                accepted += 1;
            } else {
                rejects.push(Rejected {
                    line,
                    reason: Reason::Malformed,
                    message: "no n".into(),
                    record: record.into(),
                });
            }
        }
        answers.push(Submitted::Taken {
            accepted,
            late: 0,
            rejects,
            is_narrow: false,
            warnings: Vec::new(),
            parts: Vec::new(),
        });
        Ok(answers[sequence as usize].clone())
    }

    fn end(&self) -> Position {
        Position(self.alerts.len() as u64 + self.lag)
    }

    fn read(&self, read: &ReadAlerts) -> Answer<AlertPage> {
        let first = match read.from {
            Start::Oldest => 0,
            Start::Position(Position(count)) | Start::After(Cursor { count, .. }) => {
                self.alerts.len().min(count as usize)
            }
        };
        let items = (1..).zip(&self.alerts).skip(first).take(PAGE_ITEMS);
        let items: Vec<_> = items.map(|(count, item)| (count, item.clone())).collect();
        let count = (first + items.len()) as u64;
        Ok(AlertPage { items, next: Cursor { system: self.system, count }, frontier: Position(count) })
    }
}
