//! Queries and their clauses, and the refusal of those that make no sense on a stream without end.

use super::MAX_DEPTH;
use super::ast::{Branch, Cte, Expr, Query, Select, SelectItem};
use super::parser::{Parsed, Parser};

/// The levels of `MAX_DEPTH` that a query takes.
const QUERY_LEVELS: usize = 4;

const ONCE_PER_KEY: &str = "end the trigger with `SUPPRESS BY columns FOR INTERVAL '1' HOUR`";

impl Parser<'_> {
    /// Whether a query comes next, in any number of parentheses.
    pub fn at_query(&self) -> bool {
        self.ahead().take(MAX_DEPTH).find(|token| !token.is("(")).is_some_and(|token| token.is_any(&["SELECT", "WITH"]))
    }

    pub fn query(&mut self) -> Parsed<Query> {
        self.query_as(false, false)
    }

    fn query_as(&mut self, ignores_repeats: bool, needs_one_row: bool) -> Parsed<Query> {
        self.nested(QUERY_LEVELS, |parser| {
            let start = parser.token.span;
            let mut with = parser.after("WITH", Self::ctes)?.unwrap_or_default();
            let mut branches = parser.branches(ignores_repeats)?;
            _ = needs_one_row && parser.eat_all(&["LIMIT", "1"]);
            parser.refuse_ending()?;
            if let ([], [Branch::Nested(only)]) = (&with[..], &mut branches[..]) {
                with = std::mem::take(&mut only.with);
                branches = std::mem::take(&mut only.branches);
            }
            Ok(Query { with, branches, span: parser.since(start) })
        })
    }

    pub fn subquery(&mut self) -> Parsed<Box<Query>> {
        self.parenthesised(Self::query).map(Box::new)
    }

    /// The subquery of `EXISTS` or `IN`. `DISTINCT` changes nothing in it, and neither does `LIMIT 1` in `EXISTS`.
    pub fn question(&mut self, is_exists: bool) -> Parsed<Box<Query>> {
        self.parenthesised(|parser| parser.query_as(true, is_exists)).map(Box::new)
    }

    fn ctes(&mut self) -> Parsed<Vec<Cte>> {
        if self.at("RECURSIVE") && !self.peek().is("AS") {
            let help = "write each step as a view or a join of its own";
            return self.refuse(self.token.span, "`WITH RECURSIVE` might never end", help);
        }
        self.list(|parser| {
            let (name, columns) = (parser.name("a name for the query")?, parser.column_names()?);
            parser.expect("AS")?;
            Ok(Cte { name, columns, query: parser.parenthesised(Self::query)? })
        })
    }

    fn branches(&mut self, ignores_repeats: bool) -> Parsed<Vec<Branch>> {
        let mut branches = Vec::with_capacity(1);
        loop {
            if self.at("(") {
                let query = self.subquery()?;
                if query.with.is_empty() {
                    branches.extend(query.branches)
                } else {
                    branches.push(Branch::Nested(query))
                }
            } else {
                branches.push(Branch::Select(self.select(ignores_repeats)?));
            }
            if !self.eat("UNION") {
                return Ok(branches);
            }
            if !self.eat("ALL") {
                let help = format!("write `UNION ALL`; to drop repeats, {ONCE_PER_KEY}");
                self.report(self.previous.span, "`UNION` without `ALL` would remember every row for ever", help);
                self.eat("DISTINCT");
            }
        }
    }

    fn refuse_ending(&mut self) -> Parsed<()> {
        let (message, help) = if self.at("ORDER") {
            ("`ORDER BY` would wait for the end of the stream", "remove it: each row comes out as soon as it is final")
        } else if self.token.is_any(&["LIMIT", "OFFSET", "FETCH"]) {
            (
                "a stream's rows cannot be cut off with `LIMIT`, `OFFSET` or `FETCH`",
                "for the first rows, write `QUALIFY row_number() OVER (ORDER BY ts) <= 10`; for fewer alerts, `SUPPRESS`",
            )
        } else if self.at("MATCH_RECOGNIZE") {
            (
                "`MATCH_RECOGNIZE` must directly follow a stream, a view or a subquery",
                "filter or join in a subquery: `FROM (SELECT * FROM s WHERE ...) MATCH_RECOGNIZE (...)`",
            )
        } else if self.at("INTERSECT") {
            ("`INTERSECT` would remember every row for ever", "write `WHERE EXISTS (...)` with a time bound")
        } else if self.at("EXCEPT") {
            ("`EXCEPT` could have to take a row back", "write `WHERE NOT EXISTS (...)` with a time bound")
        } else {
            return Ok(());
        };
        self.refuse(self.token.span, message, help)
    }

    fn select(&mut self, ignores_repeats: bool) -> Parsed<Box<Select>> {
        let start = self.token.span;
        self.expect("SELECT")?;
        if self.eat("DISTINCT") && !ignores_repeats {
            let help = format!("remove `DISTINCT` and {ONCE_PER_KEY}, or group by a `TUMBLE` window");
            self.report(self.previous.span, "`SELECT DISTINCT` has no time after which it could forget a row", help);
        }
        self.eat("ALL");
        let items = self.list(Self::select_item)?;
        if !self.eat("FROM") {
            return self.expected("`,` or `FROM`");
        }
        let (from, joins) = self.tables()?;
        let filter = self.after("WHERE", Self::expr)?;
        let group_by = self.list_by("GROUP", Self::group_key)?;
        let having = self.after("HAVING", Self::boxed_expr)?;
        let mut windows = self.named_windows()?;
        let qualify = self.after("QUALIFY", Self::boxed_expr)?;
        windows.extend(self.named_windows()?);
        if self.token.is_any(&["JOIN", "WHERE", "GROUP", "HAVING", "QUALIFY"]) {
            let help = "each clause comes once, in the order FROM, JOIN, WHERE, GROUP BY, HAVING, WINDOW, QUALIFY";
            return self.refuse(self.token.span, format!("`{}` is out of place", self.token.text), help);
        }
        Ok(Box::new(Select { items, from, joins, filter, group_by, having, windows, qualify, span: self.since(start) }))
    }

    fn select_item(&mut self) -> Parsed<SelectItem> {
        let start = self.token.span;
        let qualified = self.ahead().skip(1).zip([".", "*"]).all(|(token, text)| token.is(text));
        let table = qualified.then(|| self.name("a table's name")).transpose()?;
        if self.eat("*") || (qualified && self.eat_all(&[".", "*"])) {
            return Ok(SelectItem::Wildcard { table, span: self.since(start) });
        }
        Ok(SelectItem::Expr { expr: self.expr()?, alias: self.alias()? })
    }

    fn group_key(&mut self) -> Parsed<Expr> {
        if [["GROUPING", "SETS"], ["ROLLUP", "("], ["CUBE", "("]].iter().any(|words| self.at_all(words)) {
            let help = "write a query for each grouping, with `UNION ALL` between them";
            return self.refuse(self.token.span, "a query can group its rows in only one way", help);
        }
        if self.at("ALL") {
            let help = "list the keys, such as `GROUP BY window_start, window_end, k`";
            return self.refuse(self.token.span, "`GROUP BY ALL` is not supported", help);
        }
        self.expr()
    }
}
