//! Draws a clause and a log. Conditions hold about half the time, so that matches overlap and compete.

use epzilla_model::{SECOND, Time, Value};
use fastrand::Rng;

use super::case::Case;
use super::model::{Cell, Clause, End, Pattern, Quantifier, Rows, Skip, Span, Term, UNION, Variable};
use crate::model::Column::{K, N, S, Ts, V};
use crate::model::Comparison::{AtLeast, AtMost, Equal, Greater, Less, Unequal};
use crate::model::{Fold, Op, Step};

#[derive(Clone, Copy, PartialEq)]
pub enum Clauses {
    Any,
    /// Without `NEXT` and anchors, so that a match is settled by the rows that the search tried.
    Prompt,
    /// With `WITHIN`, and nothing that needs a row or a match before the one at hand.
    TimeBounded,
}

impl Clauses {
    pub fn case(self, seed: u64) -> Case {
        let mut generator = Generator { rng: Rng::with_seed(seed), clauses: self, names: Vec::new() };
        let clause = generator.clause();
        Case::new(clause, generator.rng.i64(0..=2) * SECOND, generator.steps())
    }
}

struct Generator {
    rng: Rng,
    clauses: Clauses,
    /// The pattern's variables, and the subset if there is one.
    names: Vec<Variable>,
}

impl Generator {
    fn clause(&mut self) -> Clause {
        use Rows::{OmitEmpty, One, ShowEmpty, WithUnmatched};
        let rows = self.pick(&[One, One, One, ShowEmpty, OmitEmpty, WithUnmatched]);
        let (pattern, mut variables) = loop {
            let depth = self.rng.usize(1..=3);
            let pattern = self.pattern(depth, rows != WithUnmatched);
            let variables = pattern.variables();
            if !variables.is_empty() {
                break (pattern, variables);
            }
        };
        variables.sort_unstable();
        variables.dedup();
        let subset = if self.one_in(3) { self.rng.choose_multiple(variables.clone(), 2) } else { Vec::new() };
        self.names = variables.iter().copied().chain(subset.first().map(|_| UNION)).collect();
        if variables.len() > 1 && self.one_in(3) {
            variables.remove(self.rng.usize(..variables.len()));
        }
        let skip = match self.rng.u8(..5) {
            0..2 => Skip::PastLastRow,
            2 => Skip::ToNextRow,
            _ => Skip::To(self.pick(&[End::First, End::Last, End::Last]), self.name()),
        };
        let reach = self.rng.i64(1..=6) * SECOND;
        let within = (self.clauses == Clauses::TimeBounded || self.one_in(2)).then_some(reach);
        Clause {
            partition: self.pick(&[&[K][..], &[K], &[K, N], &[]]).to_vec(),
            breaks_ties: self.one_in(10),
            measures: (0..self.rng.usize(1..=4)).map(|_| self.measure()).collect(),
            state_ttl: (within.is_none() && self.clauses == Clauses::Any && self.one_in(4)).then_some(reach),
            within,
            conditions: variables.into_iter().map(|variable| (variable, self.condition(variable))).collect(),
            rows,
            skip,
            pattern,
            subset,
        }
    }

    fn pattern(&mut self, depth: usize, may_exclude: bool) -> Pattern {
        let parts = |this: &mut Self, most, depth| -> Vec<_> {
            (0..this.rng.usize(2..=most)).map(|_| this.pattern(depth, may_exclude)).collect()
        };
        let inner = depth.saturating_sub(self.rng.usize(1..=2));
        let body = match self.rng.u8(..12) {
            _ if depth == 0 => self.primary(),
            0..6 => Pattern::Sequence(parts(self, 4, inner)),
            6..9 => Pattern::Either(parts(self, 3, inner)),
            9 => Pattern::Permute(parts(self, 3, inner.min(1))),
            10 if may_exclude => {
                Pattern::Sequence(vec![self.primary(), Pattern::Exclude(self.pattern(inner, true).into())])
            }
            _ => self.pattern(inner, may_exclude),
        };
        if self.rng.u8(..5) < 2 { Pattern::Repeat(body.into(), self.quantifier()) } else { body }
    }

    fn primary(&mut self) -> Pattern {
        match (self.rng.u8(..30), self.clauses) {
            (0, Clauses::Any) => Pattern::PartitionStart,
            (1, Clauses::Any) => Pattern::PartitionEnd,
            (2, _) => Pattern::Sequence(Vec::new()),
            _ => Pattern::Row(self.rng.char('A'..='D')),
        }
    }

    fn quantifier(&mut self) -> Quantifier {
        let (min, max) = if self.one_in(3) {
            let min = self.rng.usize(0..=3);
            (min, (!self.one_in(4)).then(|| min.max(1) + self.rng.usize(0..=2)))
        } else {
            self.pick(&[(0, None), (1, None), (1, None), (0, Some(1))])
        };
        Quantifier { min, max, greedy: !self.one_in(3) }
    }

    fn condition(&mut self, variable: Variable) -> Term {
        let rows = Span { variable: self.rng.bool().then_some(variable), is_final: false };
        let own = Term::Read { rows, pick: None, step: 0, cell: Cell::Column(V) };
        let constant = Term::Literal(Value::BigInt(self.rng.i64(1..4)));
        let compare = Op::Compare(self.pick(&[Equal, Unequal, Less, AtMost, AtMost, Greater, AtLeast, AtLeast]));
        match self.rng.u8(..12) {
            0..4 => Term::Call(compare, vec![own, constant]),
            4..7 => Term::Call(compare, vec![own, self.number(false)]),
            7 => Term::Call(compare, vec![self.number(false), constant]),
            8 => Term::Call(Op::IsDistinct, vec![self.number(false), self.number(false)]),
            9 => {
                let label = Term::Literal(Value::text(&self.name().to_string()));
                Term::Call(Op::IsDistinct, vec![self.read(Cell::Classifier, false), label])
            }
            _ => Term::Call(self.pick(&[Op::And, Op::Or]), vec![self.condition(variable), self.condition(variable)]),
        }
    }

    fn measure(&mut self) -> Term {
        let cell = self.pick(&[Cell::Column(S), Cell::Column(S), Cell::Column(Ts), Cell::Classifier]);
        match self.rng.u8(..8) {
            0..4 => self.read(cell, true),
            4 => Term::Aggregate { rows: self.span(true), fold: self.pick(&[Fold::Min, Fold::Max]), cell: Some(cell) },
            _ => self.number(true),
        }
    }

    fn number(&mut self, in_measure: bool) -> Term {
        let cell = if self.one_in(6) { Cell::Sum } else { Cell::Column(V) };
        match self.rng.u8(..12) {
            0 if self.clauses != Clauses::TimeBounded => Term::MatchNumber,
            1 => Term::Call(Op::Subtract, vec![self.read(cell, in_measure), self.number(in_measure)]),
            2..4 => Term::Aggregate { rows: self.span(in_measure), fold: Fold::Count, cell: None },
            4..6 => {
                let fold = self.pick(&[Fold::Count, Fold::Sum, Fold::Sum, Fold::Min, Fold::Max]);
                Term::Aggregate { rows: self.span(in_measure), fold, cell: Some(cell) }
            }
            _ => self.read(cell, in_measure),
        }
    }

    fn read(&mut self, cell: Cell, in_measure: bool) -> Term {
        let pick = self.rng.bool().then(|| (self.pick(&[End::First, End::Last]), self.pick(&[0, 0, 0, 1, 2])));
        let step = match self.clauses {
            Clauses::TimeBounded => 0,
            // A condition cannot know the label of a row to come.
            Clauses::Any if in_measure || cell != Cell::Classifier => self.pick(&[0, 0, 0, 0, -1, -1, -2, 1, 2]),
            Clauses::Any | Clauses::Prompt => self.pick(&[0, 0, 0, -1, -1, -2]),
        };
        Term::Read { rows: self.span(in_measure && pick.is_some()), pick, step, cell }
    }

    fn span(&mut self, may_be_final: bool) -> Span {
        Span { variable: (!self.one_in(3)).then(|| self.name()), is_final: may_be_final && self.one_in(3) }
    }

    /// Events with ties, disorder and NULLs, each with its own `s`, and a few ticks.
    fn steps(&mut self) -> Vec<Step> {
        let (mut now, disorder) = (Time(1_772_352_000 * SECOND), self.pick(&[0, 0, 2]));
        let step = |position| {
            now = now.plus(if self.one_in(20) { self.rng.i64(3..10) } else { self.rng.i64(0..=1) } * SECOND);
            if self.one_in(25) {
                now = now.plus(SECOND);
                return Step::Tick { stream: 0, watermark: now };
            }
            let jitter = if self.one_in(10) { self.pick(&[-1, 1]) } else { 0 };
            let time = Value::Timestamp(now.plus(jitter - self.rng.i64(0..=disorder) * SECOND));
            let key = Value::text(self.pick(&["a", "a", "b"]));
            let (n, v) = (Value::BigInt(self.pick(&[0, 0, 0, 1])), Value::BigInt(self.rng.i64(0..5)));
            let [key, n, v] = [key, n, v].map(|value| if self.one_in(12) { Value::Null } else { value });
            Step::Event {
                stream: 0,
                cells: [time, key, n, v, Value::Null, Value::text(&format!("e{position}"))].into(),
            }
        };
        (0..30).map(step).collect()
    }

    fn name(&mut self) -> Variable {
        self.names[self.rng.usize(..self.names.len())]
    }

    fn one_in(&mut self, times: u32) -> bool {
        self.rng.u32(..times) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }
}
