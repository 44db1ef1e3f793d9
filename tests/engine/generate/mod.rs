//! Draws a case from a seed. Values, keys and times come from small ranges, so that ties and edges are common.

mod events;
mod expr;
mod query;
mod window;

use std::rc::Rc;

use epzilla_model::{Micros, SECOND};
use fastrand::Rng;

use crate::model::{Case, Column, Definition, Query, Source, Suppress};

#[derive(Clone, Copy, PartialEq)]
pub enum Queries {
    Any,
    /// Only those that forget a key once time has passed it.
    TimeBounded,
}

pub fn case(seed: u64, queries: Queries) -> Case {
    let mut rng = Rng::with_seed(seed);
    let (streams, table_changes) = (rng.usize(2..=3), rng.bool());
    let mut generator = Generator { rng, queries, streams, table_changes, definitions: Vec::new(), drawn: Vec::new() };
    for _ in 0..generator.rng.usize(2..=5) {
        generator.definition();
    }
    if generator.one_in(3) {
        generator.family();
    }
    let delays = [(); 3].map(|()| generator.seconds(0, 3));
    let steps = generator.steps();
    Case { delays, definitions: generator.definitions, steps }
}

struct Generator {
    rng: Rng,
    queries: Queries,
    /// How many of the streams are in use.
    streams: usize,
    /// Whether there are upserts between the events, as well as before them.
    table_changes: bool,
    definitions: Vec<Rc<Definition>>,
    /// The subqueries so far. Using one again makes the engine share its operators.
    drawn: Vec<Source>,
}

impl Generator {
    fn definition(&mut self) {
        let query = if self.one_in(8) {
            Query(vec![self.fallible_select()])
        } else {
            let depth = self.rng.usize(0..=2);
            self.query(depth, true)
        };
        let is_trigger = self.definitions.is_empty() || !self.one_in(4);
        let suppress = self.one_in(7).then(|| Suppress { by: self.keys(), quiet: self.seconds(1, 6) });
        self.define(is_trigger, query, suppress);
    }

    /// Many triggers on one source that differ only in their conditions: what the predicate index is for.
    fn family(&mut self) {
        let source = if self.one_in(2) { self.stream() } else { Source::Subquery(Rc::new(self.query(0, false))) };
        for _ in 0..self.rng.usize(5..25) {
            let query = Query(vec![self.threshold_select(source.clone())]);
            self.define(true, query, None);
        }
    }

    fn define(&mut self, is_trigger: bool, query: Query, suppress: Option<Suppress>) {
        // The order of the names differs from that of the definitions, because alerts are ordered by name.
        let name = format!("{}_{}", self.rng.char('a'..='z'), self.definitions.len());
        let state_ttl = self.one_in(4).then(|| self.seconds(1, 8));
        self.definitions.push(Rc::new(Definition { name, is_trigger, state_ttl, query, suppress }));
    }

    fn keys(&mut self) -> Vec<Column> {
        use Column::{K, N};
        self.pick(&[&[K][..], &[K], &[K], &[N], &[K, N], &[]]).to_vec()
    }

    fn one_in(&mut self, times: u32) -> bool {
        self.rng.u32(..times) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn seconds(&mut self, least: i64, most: i64) -> Micros {
        self.rng.i64(least..=most) * SECOND
    }
}
