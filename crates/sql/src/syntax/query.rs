//! Queries and their clauses, and the refusal of those that make no sense on a stream without end.

use super::ast::{Branch, Cte, Expr, Query, Select, SelectItem};
use super::parser::{Parsed, Parser};
use super::{MAX_DEPTH, MAX_QUERY_DEPTH};

/// For whatever asks for the best rows of all time.
pub const TOP_N: &str = "for the top 3 of each window, read `FROM TUMBLE(stream, ts, INTERVAL '1' HOUR)` and end with \
    `QUALIFY row_number() OVER (PARTITION BY window_end ORDER BY x DESC) <= 3`";

/// What a query is asked for.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Rows,
    /// After `IN`, where `DISTINCT` changes nothing.
    Items,
    /// After `EXISTS`, where `LIMIT 1` changes nothing either.
    Presence,
    Value,
}

impl Query {
    /// Whether it is only its branches, so that parentheses around it change nothing.
    fn is_bare(&self) -> bool {
        self.with.is_empty() && self.distinct_branches == 0 && self.order_by.is_empty()
    }
}

impl Parser<'_> {
    /// Whether a query comes next, in any number of parentheses.
    pub fn at_query(&self) -> bool {
        self.ahead().take(MAX_DEPTH).find(|token| !token.is("(")).is_some_and(|token| token.is_any(&["SELECT", "WITH"]))
    }

    pub fn query(&mut self) -> Parsed<Query> {
        self.query_as(Use::Rows)
    }

    fn query_as(&mut self, used: Use) -> Parsed<Query> {
        if self.queries >= MAX_QUERY_DEPTH {
            let message = format!("queries may nest at most {MAX_QUERY_DEPTH} deep");
            return self.refuse(self.token.span, message, "move the inner ones into a view");
        }
        self.queries += 1;
        let query = self.clauses(used);
        self.queries -= 1;
        query
    }

    fn clauses(&mut self, used: Use) -> Parsed<Query> {
        let start = self.token.span;
        let mut query = Query { with: self.after("WITH", Self::ctes)?.unwrap_or_default(), ..Query::default() };
        self.branches(&mut query, matches!(used, Use::Items | Use::Presence))?;
        if let (true, [Branch::Nested(only)]) = (query.is_bare() && !self.at("ORDER"), &mut query.branches[..]) {
            query = std::mem::take(only);
        } else {
            query.order_by = self.order_by()?;
        }
        if matches!(used, Use::Presence | Use::Value) {
            let fetches = |parser: &mut Self| parser.eat_all(&["FETCH", "FIRST", "1", "ROW", "ONLY"]);
            query.takes_first = (self.eat_all(&["LIMIT", "1"]) || fetches(self)) && used == Use::Value;
        }
        self.refuse_ending()?;
        Ok(Query { span: self.since(start), ..query })
    }

    pub fn subquery(&mut self) -> Parsed<Box<Query>> {
        self.subquery_as(Use::Rows)
    }

    pub fn subquery_as(&mut self, used: Use) -> Parsed<Box<Query>> {
        self.parenthesised(|parser| parser.query_as(used)).map(Box::new)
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

    fn branches(&mut self, query: &mut Query, ignores_repeats: bool) -> Parsed<()> {
        let mut is_distinct = false;
        loop {
            if self.at("(") {
                let inner = self.subquery()?;
                if inner.is_bare() {
                    query.branches.extend(inner.branches)
                } else {
                    query.branches.push(Branch::Nested(inner))
                }
            } else {
                query.branches.push(Branch::Select(self.select(ignores_repeats)?));
            }
            if is_distinct && !ignores_repeats {
                query.distinct_branches = query.branches.len();
            }
            if !self.eat("UNION") {
                query.branches.shrink_to_fit();
                return Ok(());
            }
            is_distinct = self.eat("DISTINCT") || !self.eat("ALL");
        }
    }

    fn refuse_ending(&mut self) -> Parsed<()> {
        let cut;
        let (message, help) = if self.token.is_any(&["LIMIT", "OFFSET", "FETCH"]) {
            cut = format!("{TOP_N}; for the first 10 rows ever, with `QUALIFY row_number() OVER (ORDER BY ts) <= 10`");
            ("a stream has no end, so its rows cannot be cut off with `LIMIT`, `OFFSET` or `FETCH`", cut.as_str())
        } else if self.at("MATCH_RECOGNIZE") {
            (
                "`MATCH_RECOGNIZE` must directly follow a stream, a view or a subquery",
                "filter or join in a subquery: `FROM (SELECT * FROM s WHERE ...) MATCH_RECOGNIZE (...)`",
            )
        } else if self.at("INTERSECT") {
            (
                "there is no `INTERSECT`",
                "write `SELECT DISTINCT ... WHERE EXISTS (...)`, with a time bound or equal periods",
            )
        } else if self.at("EXCEPT") {
            (
                "there is no `EXCEPT`",
                "write `SELECT DISTINCT ... WHERE NOT EXISTS (...)`, with a time bound or equal periods",
            )
        } else {
            return Ok(());
        };
        self.refuse(self.token.span, message, help)
    }

    fn select(&mut self, ignores_repeats: bool) -> Parsed<Box<Select>> {
        let start = self.token.span;
        self.expect("SELECT")?;
        let is_on = self.eat_all(&["DISTINCT", "ON"]);
        let on = is_on.then(|| self.parenthesised(|parser| parser.list(Self::expr))).transpose()?;
        let distinct = !is_on && self.eat("DISTINCT") && !ignores_repeats;
        self.eat("ALL");
        let items = self.list(Self::select_item)?;
        if !self.eat("FROM") {
            return self.expected("`,` or `FROM`");
        }
        let (from, joins) = self.tables()?;
        let filter = self.after("WHERE", Self::expr)?;
        let groups_by_all = self.eat_all(&["GROUP", "BY", "ALL"]);
        let group_by = if groups_by_all { Vec::new() } else { self.list_by("GROUP", Self::group_key)? };
        let is_filled = (groups_by_all || !group_by.is_empty()) && self.eat("FILL");
        if is_filled && !self.eat("FOR") {
            return self
                .expected_with("`FOR`", "say how long a quiet key gets empty windows: `FILL FOR INTERVAL '1' DAY`");
        }
        let fill = is_filled.then(|| self.boxed_expr()).transpose()?;
        let having = self.after("HAVING", Self::boxed_expr)?;
        let mut windows = self.named_windows()?;
        let qualify = match on {
            Some(keys) => Some(self.first_of_each(keys, &items)?),
            None => self.after("QUALIFY", Self::boxed_expr)?,
        };
        windows.extend(self.named_windows()?);
        if self.token.is_any(&["JOIN", "WHERE", "GROUP", "HAVING", "QUALIFY"]) {
            let help = "each clause comes once, in the order FROM, JOIN, WHERE, GROUP BY, HAVING, WINDOW, QUALIFY";
            return self.refuse(self.token.span, format!("`{}` is out of place", self.token.text), help);
        }
        let span = self.since(start);
        Ok(Box::new(Select {
            distinct,
            items,
            from,
            joins,
            filter,
            group_by,
            groups_by_all,
            fill,
            having,
            windows,
            qualify,
            span,
        }))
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
        self.expr()
    }
}
