//! A catalog that takes applies, and slow, plain checks of all that must hold of it.

use std::collections::{BTreeMap, BTreeSet};

use epzilla_catalog::{Catalog, Derived, Input, Reading, Shard, Table};
use epzilla_common::ShardId;
use epzilla_definitions::{Facts, Past, Plan, load, plan_with};
use epzilla_model::{Digest, Name};
use epzilla_protocol::definitions::{Apply, Effect, Outcome, RulesFile};
use epzilla_sql::Program;
use epzilla_sql::plan::Step;

pub const STREAMS: &str = "
CREATE STREAM a (ts TIMESTAMP, k VARCHAR, n BIGINT, WATERMARK FOR ts AS ts);
CREATE STREAM b (ts TIMESTAMP, k VARCHAR, m BIGINT, WATERMARK FOR ts AS ts);
";

pub fn compile(catalog: &Catalog, names: &[Name]) -> Result<Program, String> {
    load(catalog, names).whole()
}

/// A query with an operator that no other `minutes` shares.
pub fn counting(source: &str, minutes: usize) -> String {
    format!(
        "SELECT ts, k, count(*) OVER (PARTITION BY k ORDER BY ts RANGE INTERVAL '{minutes}' MINUTE PRECEDING) AS n
         FROM {source}"
    )
}

pub fn absence(left: &str, right: &str) -> String {
    format!(
        "SELECT x.ts, x.k FROM {left} x WHERE NOT EXISTS
         (SELECT 1 FROM {right} y WHERE y.k = x.k AND y.ts BETWEEN x.ts AND x.ts + INTERVAL '1' MINUTE)"
    )
}

#[derive(Default)]
pub struct System {
    pub catalog: Catalog,
    pub shards: usize,
    pub past: Past,
    requests: u128,
    /// The plan that each definition had when it was created, by version.
    plans: BTreeMap<Digest, (u64, Digest)>,
}

impl System {
    pub fn with(rules: &str) -> Self {
        Self::sharded(1, rules)
    }

    /// It has `STREAMS` too.
    pub fn sharded(shards: usize, rules: &str) -> Self {
        let mut system = Self { shards, ..Self::default() };
        system.apply(&format!("{STREAMS}{rules}"));
        system
    }

    pub fn request(&mut self, rules: &str) -> Apply {
        self.requests += 1;
        let files = vec![RulesFile { name: "rules.sql".into(), text: rules.into() }];
        Apply { id: self.requests, owner: "ann".into(), files, ..Apply::default() }
    }

    pub fn send(&mut self, request: &Apply) -> Result<Plan, String> {
        let facts = Facts { shards: self.shards, past: self.past.clone(), ..Facts::default() };
        let (before, plan) = (self.catalog.clone(), plan_with(&self.catalog, request, &facts)?);
        assert!(self.catalog.admits(&plan.commit));
        assert!(plan.commit.writes.iter().all(|write| Table::DEFINITIONS.contains(&write.table())));
        self.catalog.write(&plan.commit.writes);
        assert_eq!(self.catalog.admits(&plan.commit), plan.commit.writes.is_empty());
        self.check_plans_and_partners();
        self.check_readings();
        self.check_placement(&before, &plan);
        Ok(plan)
    }

    pub fn attempt(&mut self, rules: &str, adjust: impl FnOnce(&mut Apply)) -> Result<Plan, String> {
        let mut request = self.request(rules);
        adjust(&mut request);
        self.send(&request)
    }

    #[track_caller]
    pub fn apply(&mut self, rules: &str) -> Plan {
        self.attempt(rules, |_| {}).unwrap_or_else(|mistakes| panic!("{mistakes}"))
    }

    #[track_caller]
    pub fn refuse(&mut self, rules: &str) -> String {
        self.attempt(rules, |_| {}).err().expect("the apply is refused")
    }

    #[track_caller]
    pub fn derived(&self, name: &str) -> Derived {
        self.catalog.get::<Derived>(&Name::new(name)).expect("it is live").clone()
    }

    #[track_caller]
    pub fn input(&self, name: &str) -> Input {
        self.catalog.get::<Input>(&Name::new(name)).expect("it is live").clone()
    }

    fn check_plans_and_partners(&mut self) {
        let mut partners = BTreeSet::new();
        for row in self.catalog.all::<Derived>() {
            let program = compile(&self.catalog, std::slice::from_ref(&row.name)).unwrap();
            let definition = program.definitions.last().unwrap();
            assert_eq!((definition.signature.version, definition.keeps_state), (row.version, row.keeps_state));
            let planned = (row.created, definition.plan.id);
            assert_eq!(*self.plans.entry(row.version).or_insert(planned), planned, "{}", row.name);
            definition.plan.visit(&mut |plan| {
                let Step::Stateful(operator) = &plan.step else { return };
                for stream in &operator.frontier.streams {
                    let others = operator.frontier.streams.iter().filter(|other| *other != stream);
                    partners.extend(others.map(|other| (stream.clone(), other.clone())));
                }
            });
        }
        let inputs = self.catalog.all::<Input>();
        let listed = inputs.flat_map(|row| row.partners.iter().map(|other| (row.name.clone(), other.clone())));
        assert_eq!(listed.collect::<Vec<_>>(), Vec::from_iter(partners));
    }

    fn check_readings(&self) {
        let reads = self.catalog.all::<Derived>().flat_map(|row| row.reads.iter().map(|read| (read, &row.name)));
        let expected: BTreeSet<_> = reads.filter(|(read, _)| self.catalog.get::<Input>(*read).is_none()).collect();
        assert_eq!(
            self.catalog.all::<Reading>().map(|row| (&row.read, &row.reader)).collect::<BTreeSet<_>>(),
            expected
        );
    }

    fn check_placement(&self, before: &Catalog, plan: &Plan) {
        let binds = |row: &Derived| row.keeps_state || row.is_trigger;
        let (mut moves, mut weights) = (BTreeSet::new(), BTreeMap::<ShardId, u64>::new());
        for row in self.catalog.all::<Derived>() {
            for other in self.catalog.all::<Derived>() {
                let shares =
                    other.created == row.created && other.operators.iter().any(|id| row.operators.contains(id));
                let is_tied = shares || (binds(other) && row.reads.contains(&other.name));
                assert!(!is_tied || other.shard == row.shard, "{} is apart from {}", row.name, other.name);
            }
            let earlier = before.get::<Derived>(&row.name).filter(|earlier| earlier.created == row.created);
            moves.extend(earlier.map(|earlier| (earlier.shard, row.shard)).filter(|(from, to)| from != to));
            *weights.entry(row.shard).or_default() += u64::from(binds(row)) + 10 * row.operators.len() as u64;
        }
        assert_eq!(plan.moves, Vec::from_iter(moves));
        for shard in self.catalog.all::<Shard>() {
            assert_eq!(shard.weight, weights.remove(&shard.id).unwrap_or(0));
        }
        assert!(weights.is_empty(), "there are no such shards: {weights:?}");
    }
}

/// All but the unchanged, such as `Replaced t<v!` for a `t` that loses its state because of `v`.
pub fn effects(plan: &Plan) -> String {
    let shown = |outcome: &Outcome| {
        let cause = outcome.because_of.as_ref().map(|cause| format!("<{cause}")).unwrap_or_default();
        format!("{:?} {}{cause}{}", outcome.effect, outcome.name, if outcome.loses_state { "!" } else { "" })
    };
    let changed = plan.report.outcomes.iter().filter(|outcome| outcome.effect != Effect::Unchanged);
    changed.map(shown).collect::<Vec<_>>().join(", ")
}

#[track_caller]
pub fn assert_says(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in:\n{text}");
    }
}
