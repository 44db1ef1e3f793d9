use std::sync::Arc;
use std::time::Duration;

use epzilla_catalog::{Catalog, Mark, Quarantine, Run, RunCause, Shard};
use epzilla_common::{LogIndex, RunId, ShardId};
use epzilla_model::{Position, SlotRange};
use epzilla_protocol::definitions::{Apply, RulesFile};
use epzilla_protocol::runs::{Deliver, RunLoad, RunState};
use tokio::time::{Instant, advance};

use super::review::{Review, RunFacts};
use crate::service::placement::Loads;
use crate::state_machine::tests::Rig;
use crate::state_machine::{Command, DefinitionChange, Outcome};

const RUN: RunId = RunId(7);
const STREAM: &str = "CREATE STREAM e (ts TIMESTAMP, WATERMARK FOR ts AS ts);";

/// A run of the trigger `t`, with one replica.
struct Case {
    rig: Rig,
    review: Review,
    load: RunLoad,
    cut_before: Option<LogIndex>,
    rooms: Vec<(&'static str, u64)>,
}

impl Case {
    fn new() -> Self {
        let (load, rig) = (RunLoad { run: RUN, state: RunState::Running, ..RunLoad::default() }, Rig::with([]));
        let mut case = Self { rig, review: Review::default(), load, cut_before: None, rooms: Vec::new() };
        case.apply(&format!("{STREAM} CREATE TRIGGER t AS SELECT ts FROM e;"));
        let run = Run {
            id: RUN,
            shard: ShardId(1),
            slots: SlotRange::ALL,
            is_fed: false,
            members: [("t".into(), 1)].into(),
            needs: Default::default(),
            kept: Default::default(),
            former: Default::default(),
            from: case.rig.position(),
            cause: RunCause::Time,
            origins: vec![None],
            end: None,
        };
        case.write(|transaction| transaction.put(run));
        case.rig.send("e", &[1, 2, 3]);
        case
    }

    fn write(&mut self, write: impl FnOnce(&mut epzilla_catalog::Transaction)) {
        let catalog = self.rig.catalog();
        let mut transaction = catalog.begin();
        write(&mut transaction);
        self.rig.run(Command::Apply(Arc::new(DefinitionChange { commit: transaction.finish(), ..Default::default() })));
    }

    fn apply(&mut self, text: &str) {
        let files = vec![RulesFile { name: "rules.sql".into(), text: text.into() }];
        let id = self.rig.position().0.into();
        let request = Apply { id, owner: "ops".into(), files, prune: true, ..Apply::default() };
        let writes = epzilla_definitions::plan(&self.rig.catalog(), &request, 1).unwrap().commit.writes;
        self.write(|transaction| transaction.extend(writes));
    }

    fn run(&self) -> Run {
        self.rig.catalog().get::<Run>(RUN).unwrap().clone()
    }

    fn deliver(&mut self, from: Position, to: Position) -> Outcome {
        let (from, to) = (Mark::at(from), Mark::at(to));
        self.rig.run(Command::Deliver(Arc::new(Deliver {
            arrival: None,
            run: RUN,
            members: 1,
            from,
            to,
            entry: LogIndex(0),
            records: Vec::new(),
        })))
    }

    fn catch_up(&mut self) {
        self.load.position = self.rig.position();
        self.deliver(self.run().delivered(&self.rig.catalog()).mark.position, self.load.position);
    }

    /// Logs what the review says after so many seconds, and returns the kind of that.
    async fn after(&mut self, seconds: u64) -> String {
        advance(Duration::from_secs(seconds)).await;
        let catalog: Catalog = self.rig.catalog();
        let runs = Run::live(&catalog).map(|run| ("a".into(), RunLoad { run: run.id, ..self.load.clone() })).collect();
        let facts = RunFacts {
            catalog: &catalog,
            position: self.rig.position(),
            is_barrier_pending: self.rig.applied.with(|state_machine| !state_machine.pending().is_empty()),
            loads: Loads { runs, ..Loads::default() },
            rooms: self.rooms.iter().map(|&(node, bytes)| (node.into(), bytes)).collect(),
            arrivals: self.rig.applied.arrivals(),
            cut_before: self.cut_before,
            now: Instant::now(),
        };
        let Some(command) = self.review.command(&facts) else { return String::new() };
        let kind = format!("{command:?}").chars().take_while(char::is_ascii_alphabetic).collect();
        self.rig.run(command).accepted().unwrap();
        kind
    }

    fn complete(&mut self) {
        let barrier = self.rig.applied.with(|state_machine| state_machine.pending()[0].clone());
        self.rig.complete(&barrier);
    }

    fn stop(&self) -> Option<(Position, String)> {
        self.rig.catalog().all::<Quarantine>().next().map(|row| (row.at, row.cause.clone()))
    }
}

#[tokio::test(start_paused = true)]
async fn of_two_replicas_that_deliver_the_same_stretch_the_first_counts() {
    let (mut case, from) = (Case::new(), Position(1));
    assert_eq!(case.deliver(from, Position(3)), Outcome::Delivered(Some(Mark::at(Position(3)))));
    assert_eq!(case.deliver(from, Position(4)), Outcome::Delivered(Some(Mark::at(Position(3)))));
}

#[tokio::test(start_paused = true)]
async fn a_run_rejoins_once_it_has_caught_up_is_calm_and_is_in_a_complete_checkpoint() {
    let mut case = Case::new();
    assert_eq!(case.after(5).await, "");
    case.rig.send("e", &[4]);
    case.load.last_overdraft = Some(Position(case.rig.position().0 - 1));
    case.catch_up();
    assert_eq!(case.after(1).await, "");
    assert_eq!(case.after(2).await, "SaveRuns");
    case.catch_up();
    assert_eq!(case.after(2).await, "");
    case.complete();
    assert!(matches!(case.run().origins[..], [Some(_)]));
    assert_eq!(case.after(0).await, "Rejoin");
    assert!(case.run().end.unwrap().rejoins);

    let barrier = case.rig.barrier();
    case.rig.complete(&barrier);
    assert!(case.rig.catalog().get::<Run>(RUN).is_none() && case.stop().is_none());
}

#[tokio::test(start_paused = true)]
async fn runs_that_cannot_rejoin_save_their_state_together() {
    let mut case = Case::new();
    assert_eq!(case.after(0).await, "");
    let younger = Run { id: RunId(8), ..case.run() };
    case.write(|transaction| transaction.put(younger));
    assert_eq!((case.after(60).await, case.after(60).await), ("".into(), "".into()));
    case.rig.send("e", &[4]);
    case.load.last_overdraft = Some(Position(case.rig.position().0 - 1));
    case.catch_up();
    assert_eq!(case.after(0).await, "SaveRuns");
    assert_eq!(case.rig.applied.with(|it| it.pending()[0].runs.clone()), [RUN, RunId(8)]);
}

#[tokio::test(start_paused = true)]
async fn a_dropped_member_may_finish_if_that_is_soon_and_is_else_stopped_where_it_stands() {
    for (speed, finishes) in [(10.0, true), (0.1, false)] {
        let mut case = Case::new();
        case.load.speed = Some(speed);
        case.apply(STREAM);
        assert_eq!(case.after(0).await, "");
        assert_eq!(case.after(3).await.is_empty(), finishes);
        if finishes {
            case.catch_up();
            case.after(0).await;
        }
        assert!(!case.run().end.unwrap().rejoins);
        assert_eq!(case.stop().map(|(at, _)| at), (!finishes).then_some(case.run().from));
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_is_stopped_when_its_events_are_cut_or_it_has_been_lost_for_a_while() {
    let mut case = Case::new();
    case.cut_before = Some(LogIndex(2));
    case.after(0).await;
    assert!(case.stop().unwrap().1.contains("retain_size"));

    let mut case = Case::new();
    case.load.state = RunState::Lost("no way".into());
    assert_eq!((case.after(0).await, case.after(9).await), ("".into(), "".into()));
    case.after(1).await;
    assert!(case.stop().unwrap().1.starts_with("no way"));
}

#[tokio::test(start_paused = true)]
async fn a_run_that_lacks_memory_goes_to_nodes_that_have_it() {
    let mut case = Case::new();
    case.write(|transaction| {
        transaction.put(Shard { id: ShardId(2), shard_group: ShardId(2), slots: SlotRange::ALL, weight: 0 });
        let (cluster, nodes) = ("b".into(), vec!["b".into()]);
        transaction.put(epzilla_catalog::Replicas { shard: ShardId(2), cluster, nodes, leaving: Vec::new() });
    });
    (case.load.state, case.rooms) = (RunState::NeedsMemory { held: 80, wanted: 100 }, vec![("b", 90)]);
    assert_eq!(case.after(1).await, "");
    case.rooms = vec![("b", 200)];
    case.after(1).await;
    assert_eq!(case.run().shard, ShardId(2));
}
