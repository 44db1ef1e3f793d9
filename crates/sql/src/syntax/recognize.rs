//! `MATCH_RECOGNIZE`: its syntax tree, and its grammar.

use epzilla_model::Text;

use super::ast::{Expr, Ident, OrderKey, Relation, TableRef};
use super::lexer::TokenKind;
use super::parser::{Parsed, Parser, RESERVED};
use crate::diagnostic::Span;
use crate::plan::{RowsPerMatch, Skip};

#[derive(Clone, Debug)]
pub struct Recognize {
    pub source: TableRef,
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<OrderKey>,
    pub measures: Vec<(Expr, Ident)>,
    pub rows: RowsPerMatch,
    pub skip: Skip<Variable>,
    pub pattern: Pattern,
    pub within: Option<Expr>,
    pub subsets: Vec<(Variable, Vec<Variable>)>,
    pub definitions: Vec<(Variable, Expr)>,
    pub span: Span,
}

/// Unlike other names, a variable is what `CLASSIFIER()` gives: in upper case, unless it is quoted.
#[derive(Clone, Debug)]
pub struct Variable {
    pub name: Text,
    pub span: Span,
}

impl From<&Ident> for Variable {
    fn from(ident: &Ident) -> Self {
        let name = ident.name.as_str();
        Self { name: if ident.is_quoted() { name.into() } else { name.to_uppercase().into() }, span: ident.span }
    }
}

impl Ident {
    pub fn is_quoted(&self) -> bool {
        self.span.range().len() > self.name.as_str().len()
    }
}

#[derive(Clone, Debug)]
pub enum Pattern {
    Variable(Variable),
    /// `^`
    Start,
    /// `$`
    End(Span),
    /// Without parts, the empty pattern.
    Sequence(Vec<Pattern>),
    Choice(Vec<Pattern>),
    Permute(Vec<Pattern>, Span),
    /// `{- ... -}`
    Exclude(Box<Pattern>, Span),
    Repeat {
        body: Box<Pattern>,
        least: u32,
        most: Option<u32>,
        is_greedy: bool,
    },
}

impl Parser<'_> {
    /// What follows the word `MATCH_RECOGNIZE`.
    pub fn recognize(&mut self, source: TableRef) -> Parsed<Relation> {
        let span = self.previous.span;
        self.expect("(")?;
        let (partition_by, order_by) = (self.list_by("PARTITION", Self::expr)?, self.order_by()?);
        let measures = self.after("MEASURES", |parser| parser.list(Self::measure))?.unwrap_or_default();
        let (rows, skip) = (self.rows_per_match()?, self.skip()?);
        if !self.eat("PATTERN") {
            let help = "the clauses are PARTITION BY, ORDER BY, MEASURES, ONE ROW or ALL ROWS PER MATCH, AFTER MATCH SKIP, \
                        PATTERN, WITHIN, SUBSET and DEFINE, in that order";
            return self.expected_with("`PATTERN`", help);
        }
        let pattern = self.group_of_patterns()?;
        let within = self.after("WITHIN", Self::within)?;
        let subsets = self.after("SUBSET", |parser| parser.list(Self::subset))?.unwrap_or_default();
        let definitions = self.after("DEFINE", |parser| parser.list(Self::variable_definition))?.unwrap_or_default();
        if !self.eat(")") {
            return self.expected_with(
                "`)`",
                "after PATTERN come WITHIN, SUBSET and DEFINE, with commas between the definitions",
            );
        }
        let recognize = Recognize {
            source,
            partition_by,
            order_by,
            measures,
            rows,
            skip,
            pattern,
            within,
            subsets,
            definitions,
            span,
        };
        Ok(Relation::Recognize(Box::new(recognize)))
    }

    fn within(&mut self) -> Parsed<Expr> {
        let (amount, unit) = (self.token, self.peek());
        let is_bare = matches!(amount.kind, TokenKind::Number | TokenKind::String);
        if is_bare && unit.kind == TokenKind::Word && !unit.is_any(&["SUBSET", "DEFINE"]) {
            let help = format!("write `WITHIN INTERVAL '{}' {}`", amount.text.trim_matches('\''), unit.text);
            return self.refuse(amount.span.to(unit.span), "WITHIN takes an interval", help);
        }
        self.expr()
    }

    fn measure(&mut self) -> Parsed<(Expr, Ident)> {
        let next_clauses = [["ONE", "ROW"], ["ALL", "ROWS"], ["AFTER", "MATCH"], ["PATTERN", "("]];
        if self.previous.is(",") && next_clauses.iter().any(|clause| self.at_all(clause)) {
            return self.expected_with("a measure", "remove the comma before it");
        }
        let expr = self.expr()?;
        if self.previous.is_any(&["RUNNING", "FINAL"]) && self.at_name() {
            let word = self.previous;
            let help = format!("name the row: `{} LAST(B.price)`", word.text);
            return self.refuse(word.span, format!("`{}` goes with FIRST, LAST and aggregates", word.text), help);
        }
        if !self.eat("AS") {
            return self.expected_with("`AS`", "every measure needs a name: `LAST(B.price) AS bottom`");
        }
        Ok((expr, self.column_name()?))
    }

    fn words(&mut self, words: &[&str]) -> Parsed<()> {
        words.iter().try_for_each(|word| self.expect(word))
    }

    fn rows_per_match(&mut self) -> Parsed<RowsPerMatch> {
        if self.eat("ONE") {
            self.words(&["ROW", "PER", "MATCH"])?;
        } else if self.eat("ALL") {
            self.words(&["ROWS", "PER", "MATCH"])?;
            let options = [
                ("SHOW", RowsPerMatch::All),
                ("OMIT", RowsPerMatch::AllOmitEmpty),
                ("WITH", RowsPerMatch::AllWithUnmatched),
            ];
            let Some(rows) = self.eat_one_of(&options) else { return Ok(RowsPerMatch::All) };
            self.words(if rows == RowsPerMatch::AllWithUnmatched {
                &["UNMATCHED", "ROWS"]
            } else {
                &["EMPTY", "MATCHES"]
            })?;
            return Ok(rows);
        }
        Ok(RowsPerMatch::One)
    }

    fn skip(&mut self) -> Parsed<Skip<Variable>> {
        if !self.eat("AFTER") {
            return Ok(Skip::PastLastRow);
        }
        self.words(&["MATCH", "SKIP"])?;
        if self.eat("PAST") {
            return self.words(&["LAST", "ROW"]).map(|()| Skip::PastLastRow);
        }
        self.expect("TO")?;
        if self.eat_all(&["NEXT", "ROW"]) {
            return Ok(Skip::ToNextRow);
        }
        // A variable may itself be called FIRST or LAST.
        let is_bare = self.peek().is("PATTERN");
        if !is_bare && self.eat("FIRST") {
            return self.variable().map(Skip::ToFirst);
        }
        _ = !is_bare && self.eat("LAST");
        self.variable().map(Skip::ToLast)
    }

    fn variable(&mut self) -> Parsed<Variable> {
        if self.token.is_any(RESERVED) {
            let word = self.token.text;
            let way = match word.to_uppercase().as_str() {
                "NOT" => {
                    "for a row that is no B, define a variable by the opposite condition; for no B at all, use NOT EXISTS"
                }
                "OR" => "write `A | B` for either",
                "AND" => "write `A B` for one after the other, or `PERMUTE(A, B)` for both in any order",
                "THEN" => "write `A B` for one after the other",
                _ => "conditions go in DEFINE, after the pattern's `)`",
            };
            let help = format!("{way}; if it is a name, quote it: \"{word}\"");
            return self.refuse(
                self.token.span,
                format!("`{word}` is a reserved word, and not a pattern variable"),
                help,
            );
        }
        Ok(Variable::from(&self.any_name("a pattern variable")?))
    }

    fn subset(&mut self) -> Parsed<(Variable, Vec<Variable>)> {
        let name = self.variable()?;
        self.expect("=")?;
        Ok((name, self.parenthesised(|parser| parser.list(Self::variable))?))
    }

    fn variable_definition(&mut self) -> Parsed<(Variable, Expr)> {
        let name = self.variable()?;
        self.expect("AS")?;
        Ok((name, self.expr()?))
    }

    fn group_of_patterns(&mut self) -> Parsed<Pattern> {
        self.parenthesised(|parser| {
            let pattern = if parser.at(")") { Pattern::Sequence(Vec::new()) } else { parser.choice()? };
            if parser.token.is_any(&[",", "-", "->"]) {
                return parser
                    .expected_with("a pattern variable or `)`", "only a space stands between the steps: `(A B)`");
            }
            Ok(pattern)
        })
    }

    fn choice(&mut self) -> Parsed<Pattern> {
        let only_or = |mut parts: Vec<Pattern>, several: fn(Vec<Pattern>) -> Pattern| {
            if parts.len() == 1 { parts.remove(0) } else { several(parts) }
        };
        self.nested(2, |parser| {
            let mut choices = Vec::new();
            while choices.is_empty() || parser.eat("|") {
                let mut parts = vec![parser.quantified()?];
                while !parser.token.is_any(&[")", "|", ",", "-", "->"]) {
                    parts.push(parser.quantified()?);
                }
                choices.push(only_or(parts, Pattern::Sequence));
            }
            Ok(only_or(choices, Pattern::Choice))
        })
    }

    fn quantified(&mut self) -> Parsed<Pattern> {
        let body = self.primary()?;
        let counts = self.eat_one_of(&[("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))]);
        let (least, most) = match counts {
            Some(counts) => counts,
            None if self.at("{") && !self.peek().is("-") => self.counts()?,
            None => return Ok(body),
        };
        Ok(Pattern::Repeat { body: Box::new(body), least, most, is_greedy: !self.eat("?") })
    }

    fn counts(&mut self) -> Parsed<(u32, Option<u32>)> {
        let start = self.advance().span;
        let least = self.count()?;
        let most = match (self.eat(","), least) {
            (true, _) => self.count()?,
            (false, None) => return self.expected("a count"),
            (false, exact) => exact,
        };
        self.expect("}")?;
        let least = least.unwrap_or(0);
        if most.is_some_and(|most| most < least) {
            return self.refuse(self.since(start), "the least count is more than the greatest", "write `{least,most}`");
        }
        Ok((least, most))
    }

    fn count(&mut self) -> Parsed<Option<u32>> {
        if self.token.kind != TokenKind::Number {
            return Ok(None);
        }
        let token = self.advance();
        let Ok(count @ 0..) = token.text.replace('_', "").parse::<i32>() else {
            return self.refuse(
                token.span,
                format!("a count must be a whole number up to {}", i32::MAX),
                "leave it out for no limit: `{2,}`",
            );
        };
        Ok(Some(count as u32))
    }

    fn primary(&mut self) -> Parsed<Pattern> {
        let start = self.token.span;
        if self.at("(") {
            self.group_of_patterns()
        } else if self.eat("^") {
            Ok(Pattern::Start)
        } else if self.eat("$") {
            Ok(Pattern::End(start))
        } else if self.eat_all(&["{", "-"]) {
            let inner = self.choice()?;
            self.words(&["-", "}"])?;
            Ok(Pattern::Exclude(Box::new(inner), self.since(start)))
        } else if self.at_all(&["PERMUTE", "("]) {
            self.advance();
            let parts = self.parenthesised(|parser| parser.list(Self::choice))?;
            Ok(Pattern::Permute(parts, self.since(start)))
        } else if matches!(self.token.kind, TokenKind::Word | TokenKind::QuotedName) {
            self.variable().map(Pattern::Variable)
        } else {
            self.expected_with(
                "a pattern variable or `(`",
                "a pattern looks like `A (B | C)+ D{2,5}`; to repeat a repeat, put it in parentheses",
            )
        }
    }

    /// Whether the name just read is `RUNNING` or `FINAL` in front of a call.
    pub fn follows_semantics(&self) -> bool {
        self.previous.is_any(&["RUNNING", "FINAL"])
            && self.at_name()
            && !self.token.is_any(&["IN", "LIKE", "ILIKE", "BETWEEN"])
            && self.peek().is("(")
    }

    /// After `name.`: a column, or the `*` of `count(A.*)`.
    pub fn column_or_star(&mut self) -> Parsed<Ident> {
        if self.eat("*") { Ok(Ident { name: "*".into(), span: self.previous.span }) } else { self.column_name() }
    }
}
