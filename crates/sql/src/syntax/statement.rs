//! Statements, and recovery from a mistake at the start of the next one.

use std::rc::Rc;

use super::ast::{
    Alter, ColumnDef, CreateDerived, CreateInput, CreateSink, Existing, Ident, Kind, PrimaryKey, Query, Quoted,
    Setting, Statement, Suppress, Watermark,
};
use super::lexer::TokenKind;
use super::parser::{Parsed, Parser};
use crate::diagnostic::Span;

/// A query outside any definition, with its `SUPPRESS` if it has one.
pub type LoneQuery = (Query, Option<Box<Suppress>>);

const KINDS: &[(&str, Kind)] = &[
    ("STREAM", Kind::Stream),
    ("TABLE", Kind::Table),
    ("VIEW", Kind::View),
    ("TRIGGER", Kind::Trigger),
    ("SINK", Kind::Sink),
    ("FUNCTION", Kind::Function),
    ("MACRO", Kind::Function),
];

impl CreateDerived {
    /// Without any further clause.
    pub(crate) fn new(kind: Kind, name: Ident, query: Query) -> Self {
        Self {
            kind,
            existing: Existing::Unmentioned,
            name,
            columns: Vec::new(),
            options: Vec::new(),
            span: query.span,
            query,
            function: None,
            suppress: None,
            options_span: Span::default(),
        }
    }
}

impl Parser<'_> {
    /// With `until_query`, it stops at a query that stands alone.
    pub fn next_statement(&mut self, until_query: bool) -> Option<Statement> {
        while self.token.kind != TokenKind::End && !(until_query && self.token.is_any(&["SELECT", "WITH", "("])) {
            if self.eat(";") {
                continue;
            }
            let (known, mut name) = (self.diagnostics.len(), None);
            if let Ok(statement) = self.statement(&mut name)
                && self.diagnostics.len() == known
            {
                if self.at_statement() {
                    self.report(self.previous.span, "a semicolon is missing", "end this statement with `;`");
                }
                return Some(statement);
            }
            while !self.at_statement_end() {
                self.advance();
            }
            if let Some(name) = name {
                return Some(Statement::Broken { name });
            }
        }
        None
    }

    pub fn lone_query(&mut self) -> Parsed<LoneQuery> {
        let parsed = (self.query()?, self.suppress()?);
        while self.eat(";") {}
        if self.token.kind == TokenKind::End { Ok(parsed) } else { self.expected("the end of the query") }
    }

    /// `CREATE`, `ALTER`, `DROP` and `INSERT` are good names unless the next word makes a statement of them. `DELETE FROM` may
    /// be the end of a select list, so it starts a statement only after a semicolon.
    pub fn at_statement(&self) -> bool {
        self.token.is_any(&["CREATE", "DROP"]) && {
            let next = self.peek();
            KINDS.iter().any(|(word, _)| next.is(word)) || self.at_all(&["CREATE", "OR", "REPLACE"])
        } || self.at_all(&["INSERT", "INTO"])
            || self.at_all(&["ALTER", "TRIGGER"])
    }

    fn at_statement_end(&self) -> bool {
        self.at(";") || self.token.kind == TokenKind::End || self.at_statement()
    }

    /// Leaves the name of a definition in `defined` as soon as it is known.
    fn statement(&mut self, defined: &mut Option<Ident>) -> Parsed<Statement> {
        let statement = if self.eat("CREATE") {
            self.create(defined)?
        } else if self.eat("DROP") {
            let kind = self.kind()?;
            Statement::Drop { kind, if_exists: self.eat_all(&["IF", "EXISTS"]), name: self.name("a name")? }
        } else if self.eat("ALTER") {
            Statement::Alter(self.alter()?)
        } else if self.eat("INSERT") {
            Statement::Change(self.insert()?)
        } else if self.eat("DELETE") {
            Statement::Change(self.delete()?)
        } else if self.at("UPDATE") {
            let help = "write `INSERT`: a row replaces the one with its key";
            return self.refuse(self.token.span, "there is no `UPDATE`", help);
        } else if self.at_query() {
            let help = "give it a name: write `CREATE TRIGGER name AS` before it";
            return self.refuse(self.token.span, "a query cannot stand alone among the rules", help);
        } else {
            return self.expected("`CREATE`, `ALTER`, `DROP`, `INSERT` or `DELETE`");
        };
        if self.at_statement_end() { Ok(statement) } else { self.expected("`;` or a further clause") }
    }

    fn alter(&mut self) -> Parsed<Alter> {
        let help = "to change a definition, apply its `CREATE` statement as it should be";
        if !self.eat("TRIGGER") {
            return self.expected_with("`TRIGGER`", help);
        }
        let name = self.name("a trigger's name")?;
        match self.eat_one_of(&[("PAUSE", true), ("RESUME", false)]) {
            Some(true) => Ok(Alter { name, pauses: true, length: self.after("FOR", Self::expr)? }),
            Some(false) => Ok(Alter { name, pauses: false, length: None }),
            None => self.expected_with("`PAUSE` or `RESUME`", help),
        }
    }

    fn kind(&mut self) -> Parsed<Kind> {
        self.eat_one_of(KINDS)
            .map_or_else(|| self.expected("`STREAM`, `TABLE`, `VIEW`, `TRIGGER`, `SINK` or `FUNCTION`"), Ok)
    }

    fn create(&mut self, defined: &mut Option<Ident>) -> Parsed<Statement> {
        let first = self.previous.span;
        let mut existing = if self.eat_all(&["OR", "REPLACE"]) { Existing::Replace } else { Existing::Unmentioned };
        let kind = self.kind()?;
        let start = self.token.span;
        if self.eat_all(&["IF", "NOT", "EXISTS"]) {
            if existing == Existing::Replace {
                self.report(self.since(start), "`IF NOT EXISTS` contradicts `OR REPLACE`", "keep one of the two");
            }
            existing = Existing::Keep;
        }
        let name = defined.insert(self.name("a name")?).clone();
        if matches!(kind, Kind::Stream | Kind::Table) {
            return Ok(Statement::Input(Box::new(self.input(first, kind, existing, name)?)));
        } else if kind == Kind::Sink {
            return Ok(Statement::Sink(CreateSink {
                existing,
                name,
                options: self.options()?,
                span: self.since(first),
            }));
        }
        let mut derived = CreateDerived::new(kind, name, Query::default());
        if kind == Kind::Function {
            derived.options_span = Span { start: self.previous.span.end, ..self.previous.span };
            derived.function = Some(self.function()?);
        } else {
            derived.columns = self.column_names()?;
            let head = self.previous.span;
            derived.options = self.options()?;
            derived.options_span = Span { start: head.end, end: self.token.span.start, ..head };
            self.expect("AS")?;
            (derived.query, derived.suppress) = (self.query()?, self.suppress()?);
        }
        (derived.existing, derived.span) = (existing, self.since(first));
        Ok(Statement::Derived(Rc::new(derived)))
    }

    fn input(&mut self, first: Span, kind: Kind, existing: Existing, name: Ident) -> Parsed<CreateInput> {
        if self.at("AS") {
            let message = format!("a {kind} is declared by its columns, not by a query");
            return self.refuse(self.token.span, message, format!("write `CREATE VIEW {name} AS ...`"));
        }
        let (columns, watermarks, keys, options) = Default::default();
        let mut input = CreateInput { kind, existing, name, columns, watermarks, keys, options, span: first };
        self.expect("(")?;
        loop {
            self.element(&mut input)?;
            if !self.eat(",") || self.at(")") {
                break;
            }
        }
        if !self.eat(")") {
            return self.expected("`,` or `)`");
        }
        input.options = self.options()?;
        input.span = self.since(first);
        Ok(input)
    }

    fn element(&mut self, input: &mut CreateInput) -> Parsed<()> {
        let start = self.token.span;
        if self.eat_all(&["WATERMARK", "FOR"]) {
            let column = self.column_name()?;
            self.expect("AS")?;
            input.watermarks.push(Watermark { column, expr: self.expr()?, span: self.since(start) });
        } else if self.eat_all(&["PRIMARY", "KEY"]) {
            let columns = self.parenthesised(|parser| parser.list(Self::column_name))?;
            input.keys.push(PrimaryKey { columns, span: self.since(start) });
            self.eat_all(&["NOT", "ENFORCED"]);
        } else {
            let column = self.column(&mut input.keys)?;
            input.columns.push(column);
        }
        Ok(())
    }

    fn column(&mut self, keys: &mut Vec<PrimaryKey>) -> Parsed<ColumnDef> {
        let name = self.column_name()?;
        let ty = if self.at("AS") { None } else { Some(self.data_type()?) };
        let (not_null, computed, metadata, from, format) = Default::default();
        let mut column = ColumnDef { name, ty, not_null, computed, metadata, from, format };
        loop {
            let start = self.token.span;
            if self.eat_all(&["NOT", "NULL"]) {
                column.not_null = true;
            } else if self.eat_all(&["PRIMARY", "KEY"]) {
                keys.push(PrimaryKey { columns: vec![column.name.clone()], span: self.since(start) });
                self.eat_all(&["NOT", "ENFORCED"]);
            } else if column.computed.is_none() && (self.eat("AS") || self.eat_all(&["GENERATED", "ALWAYS", "AS"])) {
                column.computed = Some(self.expr()?);
                _ = self.eat("STORED") || self.eat("VIRTUAL");
            } else if column.metadata.is_none() && self.eat("METADATA") {
                let key = self.after("FROM", |parser| parser.string("`filename`"))?;
                column.metadata =
                    key.or(Some(Quoted { text: column.name.name.as_str().into(), span: column.name.span }));
                self.eat("VIRTUAL");
            } else if column.from.is_none() && self.eat("FROM") {
                column.from = Some(self.string("a field's path")?);
            } else if column.format.is_none() && self.eat("FORMAT") {
                column.format = Some(self.string("a time format")?);
            } else if !self.eat("NULL") {
                return Ok(column);
            }
        }
    }

    fn options(&mut self) -> Parsed<Vec<Setting>> {
        let mut options =
            self.after("WITH", |parser| parser.parenthesised(|parser| parser.list(Self::setting)))?.unwrap_or_default();
        options.sort_by(|a, b| a.name.name.cmp(&b.name.name));
        for (first, second) in options.iter().zip(options.iter().skip(1)) {
            if first.name.name == second.name.name {
                self.report(second.name.span, format!("the option `{}` is set twice", second.name), "remove one");
            }
        }
        Ok(options)
    }

    fn setting(&mut self) -> Parsed<Setting> {
        let name = if self.token.kind == TokenKind::String {
            let name = self.quoted();
            Ident { name: name.text.as_str().into(), span: name.span }
        } else {
            self.any_name("an option's name")?
        };
        self.expect("=")?;
        if self.at("INTERVAL") {
            return self.expected_with("a text", "an option takes a length of time as a text, such as '30 seconds'");
        }
        let value = match self.token.kind {
            TokenKind::Number | TokenKind::Word | TokenKind::QuotedName => self.quoted(),
            _ => self.string("a value")?,
        };
        Ok(Setting { name, value })
    }

    fn suppress(&mut self) -> Parsed<Option<Box<Suppress>>> {
        let start = self.token.span;
        self.after("SUPPRESS", |parser| {
            let by = match parser.eat("BY") {
                true if parser.at("(") => parser.column_names()?,
                true => parser.list(Self::column_name)?,
                false => Vec::new(),
            };
            if !parser.eat("FOR") {
                let help = "write `SUPPRESS BY a, b FOR INTERVAL '1' HOUR`, with the bare names of output columns";
                return parser.expected_with("`FOR`", help);
            }
            Ok(Box::new(Suppress { by, duration: parser.expr()?, span: parser.since(start) }))
        })
    }
}
