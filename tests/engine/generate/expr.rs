//! Draws scalar expressions over the tables `t0` up to `t{tables - 1}`.

use std::ops::Range;

use epzilla_model::Value;

use super::Generator;
use crate::model::Column::{self, D, K, N, S, V};
use crate::model::Comparison::{self, AtLeast, AtMost, Equal, Greater, Less, Unequal};
use crate::model::{Expr, Op, TextTest};

static TEXT_TESTS: [TextTest; 18] = [
    TextTest("{} LIKE 'ab'", |text| text == "ab"),
    TextTest("{} LIKE 'ab%'", |text| text.starts_with("ab")),
    TextTest("{} LIKE '%ab'", |text| text.ends_with("ab")),
    TextTest("{} LIKE '%ba%'", |text| text.contains("ba")),
    TextTest("{} LIKE '%'", |_| true),
    TextTest("{} LIKE 'a_b'", |text| matches!(text.chars().collect::<Vec<_>>()[..], ['a', _, 'b'])),
    TextTest("{} LIKE 'a%b'", |text| text.starts_with('a') && text.ends_with('b')),
    TextTest("{} LIKE '%\\%%'", |text| text.contains('%')),
    TextTest("{} NOT LIKE '%b%'", |text| !text.contains('b')),
    TextTest("{} ILIKE 'aB%'", |text| text.to_lowercase().starts_with("ab")),
    TextTest("{} ILIKE '%é%'", |text| text.to_lowercase().contains('é')),
    TextTest("contains({}, 'ab')", |text| text.contains("ab")),
    TextTest("contains({}, 'b')", |text| text.contains('b')),
    TextTest("contains({}, '')", |_| true),
    TextTest("starts_with({}, 'a')", |text| text.starts_with('a')),
    TextTest("ends_with({}, 'bab')", |text| text.ends_with("bab")),
    TextTest("{} ~ '^[0-9]+$'", |text| text.parse::<u32>().is_ok()),
    TextTest("{} ~ 'ca|B$'", |text| text.contains("ca") || text.ends_with('B')),
];

pub(super) fn integer(value: i64) -> Expr {
    Expr::Literal(Value::BigInt(value))
}

impl Generator {
    /// A condition that cannot fail.
    pub(super) fn condition(&mut self, tables: Range<usize>, depth: usize) -> Expr {
        if depth == 0 {
            return self.test(tables);
        }
        match self.rng.u8(..8) {
            0..3 => Op::And.of([(); 2].map(|()| self.condition(tables.clone(), depth - 1))),
            3..5 => Op::Or.of([(); 2].map(|()| self.condition(tables.clone(), depth - 1))),
            5 => Op::Not.of([self.condition(tables, depth - 1)]),
            _ => self.test(tables),
        }
    }

    /// Mostly a test of one column against constants.
    fn test(&mut self, tables: Range<usize>) -> Expr {
        let table = self.rng.usize(tables.clone());
        let column = self.pick(&[K, K, N, V, V, D, S]);
        // Numbers are also compared with constants of another numeric type.
        let like = if matches!(column, V | D) && self.one_in(4) { self.pick(&[V, D]) } else { column };
        let operand = column.of(table);
        match self.rng.u8(..14) {
            0..2 => Op::Compare(Equal).of([operand, self.constant(like)]),
            2..5 => Op::Compare(self.comparison()).of([operand, self.constant(like)]),
            5 => Op::Compare(self.comparison()).of([self.constant(like), operand]),
            6 => Op::Between.of([operand, self.constant(like), self.constant(like)]),
            7 => Op::In.of([operand, self.constant(like), self.constant(like), self.constant(like)]),
            8 => Op::Not.of([Op::In.of([operand, self.constant(like), self.constant(like)])]),
            9 => Op::IsNull.of([operand]),
            10 => Op::IsDistinct.of([operand, self.constant(like)]),
            11 => Op::Compare(self.comparison()).of([operand, column.of(self.rng.usize(tables))]),
            _ => Op::Text(&TEXT_TESTS[self.rng.usize(..TEXT_TESTS.len())]).of([S.of(table)]),
        }
    }

    pub(super) fn comparison(&mut self) -> Comparison {
        self.pick(&[Equal, Unequal, Less, AtMost, Greater, Greater, AtLeast])
    }

    pub(super) fn constant(&mut self, like: Column) -> Expr {
        Expr::Literal(if self.one_in(30) { Value::Null } else { self.value(like) })
    }

    /// A value of the column's type: mostly that column of one of the tables.
    pub(super) fn scalar(&mut self, column: Column, tables: Range<usize>) -> Expr {
        let [first, second] = [(); 2].map(|()| column.of(self.rng.usize(tables.clone())));
        match (self.rng.u8(..16), column) {
            (0, _) => Op::Coalesce.of([first, self.constant(column)]),
            (1, _) => Op::Case.of([self.test(tables), first, self.constant(column)]),
            (2, _) => Op::Greatest.of([first, second]),
            (3, V) => Op::Add.of([first, N.of(tables.start)]),
            (4, V) => Op::Subtract.of([first, second]),
            _ => first,
        }
    }

    /// A number over `t0` that fails for some rows: by a division by zero, an overflow or a bad cast.
    pub(super) fn fallible_number(&mut self) -> Expr {
        let quotient = Op::Divide.of([V.of(0), N.of(0)]);
        match self.rng.u8(..6) {
            0 => Op::Multiply.of([Op::Multiply.of([V.of(0), integer(i64::MAX / 4)]), integer(0)]),
            1 => Op::CastToBigInt.of([S.of(0)]),
            2 => Op::Case.of([self.test(0..1), quotient, integer(1)]),
            3 => Op::Coalesce.of([V.of(0), Op::CastToBigInt.of([S.of(0)])]),
            _ => quotient,
        }
    }

    /// A fallible test, before or behind one that may guard it.
    pub(super) fn fallible_condition(&mut self) -> Expr {
        let fallible = Op::Compare(self.comparison()).of([self.fallible_number(), self.constant(N)]);
        // SQL leaves open whether a NULL guards, so this is never NULL.
        let guard = match self.rng.u8(..3) {
            0 => Op::IsDistinct.of([N.of(0), integer(0)]),
            1 => Op::Coalesce.of([self.test(0..1), Expr::Literal(Value::Boolean(false))]),
            _ => Op::And.of([Op::Not.of([Op::IsNull.of([K.of(0)])]), Op::Compare(Equal).of([K.of(0), self.key()])]),
        };
        match self.rng.u8(..5) {
            0 => Op::And.of([fallible, self.test(0..1)]),
            1 => Op::Or.of([fallible, self.test(0..1)]),
            2 => Op::Or.of([self.test(0..1), fallible]),
            _ => Op::And.of([guard, fallible]),
        }
    }

    pub(super) fn key(&mut self) -> Expr {
        Expr::Literal(self.value(K))
    }
}
