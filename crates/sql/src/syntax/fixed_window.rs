//! `TUMBLE`, `HOP`, `CUMULATE` and `SESSION` in `FROM`.

use super::ast::{Expr, Ident, Relation, WindowShape, Windowed};
use super::lexer::TokenKind;
use super::parser::{Parsed, Parser};

const USAGES: [(&str, &str); 4] = [
    ("TUMBLE", "write `TUMBLE(stream, ts, size)`, with an offset or a zone such as 'Europe/Berlin' after it if needed"),
    ("HOP", "write `HOP(stream, ts, slide, size)`"),
    ("CUMULATE", "write `CUMULATE(stream, ts, step, size)`"),
    ("SESSION", "write `SESSION(stream PARTITION BY key, ts, gap)`"),
];

impl Parser<'_> {
    pub fn windowed(&mut self) -> Parsed<Relation> {
        let function = self.token;
        let Some(usage) = self.eat_one_of(&USAGES) else {
            return self.expected("`TUMBLE`, `HOP`, `CUMULATE`, `SESSION` or `UNNEST`");
        };
        self.expect("(")?;
        self.eat_all(&["DATA", "=>"]);
        if !self.peek().is(",") {
            self.eat("TABLE");
        }
        let source = self.source()?;
        let partitioned = function.is("SESSION") && self.eat_all(&["PARTITION", "BY"]);
        if !partitioned {
            self.comma(usage)?;
        }
        let partition_by = if partitioned { self.session_keys()? } else { Vec::new() };
        self.eat_all(&["TIMECOL", "=>"]);
        let time = self.time_column()?;
        let first = self.length(usage, &["SIZE", "SLIDE", "STEP", "GAP"])?;
        let second = function.is_any(&["HOP", "CUMULATE"]).then(|| self.length(usage, &["SIZE"])).transpose()?;
        let has_offset = self.at(",") && self.peek().kind != TokenKind::String && !function.is("SESSION");
        let offset = has_offset.then(|| self.length(usage, &["OFFSET"])).transpose()?;
        let mut zone = || self.after(",", |parser| parser.string("a time zone"));
        let shape = match second {
            None if function.is("TUMBLE") => WindowShape::Tumble { size: first, zone: zone()? },
            None => WindowShape::Session { partition_by, gap: first },
            Some(size) if function.is("HOP") => WindowShape::Hop { slide: first, size, zone: zone()? },
            Some(size) => WindowShape::Cumulate { step: first, size },
        };
        if !self.eat(")") {
            return self.expected_with("`)`", usage);
        }
        Ok(Relation::Windowed(Box::new(Windowed { source, time, shape, offset, span: self.since(function.span) })))
    }

    fn comma(&mut self, usage: &str) -> Parsed<()> {
        if self.eat(",") { Ok(()) } else { self.expected_with("`,`", usage) }
    }

    /// As in Flink it may have one of `names`, as long as it stands in its place.
    fn length(&mut self, usage: &str, names: &[&str]) -> Parsed<Expr> {
        self.comma(usage)?;
        if self.peek().is("=>") {
            if !names.iter().any(|name| self.token.content().eq_ignore_ascii_case(name)) {
                return self.refuse(self.token.span, "this argument is out of its place", usage);
            }
            _ = (self.advance(), self.advance());
        }
        self.expr()
    }

    /// The keys and the comma after them. Commas also part the arguments: the last but one is the time column.
    fn session_keys(&mut self) -> Parsed<Vec<Expr>> {
        let mut keys = Vec::new();
        loop {
            if self.at_key_list() {
                keys.extend(self.parenthesised(|parser| parser.list(Self::expr))?);
            } else {
                keys.push(self.expr()?);
            }
            self.expect(",")?;
            if self.commas_ahead().nth(1).is_none() {
                return Ok(keys);
            }
        }
    }

    fn at_key_list(&self) -> bool {
        self.at("(") && self.ahead().nth(2).is_some_and(|token| token.is(","))
    }

    /// The commas that are left inside the current parentheses, and outside any further ones.
    fn commas_ahead(&self) -> impl Iterator<Item = ()> {
        let tokens = self.ahead().take_while(|token| !token.text.is_empty() && !token.is(";"));
        let levels = tokens.scan(0_usize, |open, token| {
            *open = (*open + usize::from(token.is("("))).checked_sub(usize::from(token.is(")")))?;
            Some((*open == 0 && token.is(",")).then_some(()))
        });
        levels.flatten()
    }

    fn time_column(&mut self) -> Parsed<Ident> {
        let described = self.eat_all(&["DESCRIPTOR", "("]);
        let mut column = self.name("the time column")?;
        if self.eat(".") {
            column = self.column_name()?;
        }
        if described {
            self.expect(")")?;
        }
        Ok(column)
    }
}
