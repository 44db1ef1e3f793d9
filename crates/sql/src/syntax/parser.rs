//! What every rule of the grammar shares: the current token, names, lists, the depth limit and error reports.

use epzilla_model::Name;

use super::ast::{Ident, Quoted};
use super::lexer::{Lexer, Outlines, Token, TokenKind};
use super::{MAX_DEPTH, MAX_SOURCE_BYTES};
use crate::diagnostic::{Diagnostic, Span, did_you_mean};

/// The words that are names only in quotes, after a dot or `AS`, or where a column is declared.
pub const RESERVED: &[&str] = &[
    "AND", "AS", "CASE", "DISTINCT", "ELSE", "FALSE", "FROM", "HAVING", "JOIN", "NOT", "NULL", "ON", "OR", "QUALIFY",
    "SELECT", "THEN", "TRUE", "UNION", "WHEN", "WHERE",
];

/// Words that go on with a query. They are good names, but as an alias they need `AS`.
const CLAUSES: &[&str] = &[
    "ASOF",
    "CROSS",
    "EXCEPT",
    "FETCH",
    "FOR",
    "FULL",
    "GROUP",
    "INNER",
    "INTERSECT",
    "LEFT",
    "LIMIT",
    "MATCH_RECOGNIZE",
    "NATURAL",
    "OFFSET",
    "ORDER",
    "RIGHT",
    "SUPPRESS",
    "USING",
    "WINDOW",
    "WITH",
];

/// Of the words that may not be names, in some place.
const NOT_ALWAYS_NAMES: Outlines = Outlines::NONE.with(RESERVED).with(CLAUSES).with(&["CREATE", "DROP", "INSERT"]);

/// Further keywords that are worth suggesting for a misspelt word.
const OTHER_KEYWORDS: &[&str] = &[
    "BETWEEN",
    "CREATE",
    "CURRENT",
    "EXISTS",
    "FILTER",
    "FORMAT",
    "INTERVAL",
    "LIKE",
    "OVER",
    "PARTITION",
    "PRECEDING",
    "PRIMARY",
    "RANGE",
    "ROWS",
    "STREAM",
    "TABLE",
    "TRIGGER",
    "UNBOUNDED",
    "VIEW",
    "WATERMARK",
];

/// A mistake is in the diagnostics, and the statement has been given up.
pub struct Reported;

pub type Parsed<T> = Result<T, Reported>;

pub struct Parser<'a> {
    lexer: Lexer<'a>,
    pub token: Token<'a>,
    pub previous: Token<'a>,
    pub diagnostics: &'a mut Vec<Diagnostic>,
    /// How far below the root the node being read is.
    depth: usize,
    /// How far below the root the innermost `nested` rule has reached.
    deepest: usize,
    /// How many queries hold the node being read.
    pub queries: usize,
    /// Whether the text is one that release 0.1.0 stored.
    pub is_v1: bool,
}

impl<'a> Parser<'a> {
    pub fn new(file: usize, mut text: &'a str, diagnostics: &'a mut Vec<Diagnostic>) -> Self {
        let file = file as u32;
        if text.len() > MAX_SOURCE_BYTES {
            let message = format!("a rules file may hold at most {} MiB", MAX_SOURCE_BYTES >> 20);
            diagnostics.push(Diagnostic::error(Span { file, start: 0, end: 0 }, message).help("split it into several"));
            text = "";
        }
        let previous = Lexer::new(file, "").token();
        let mut lexer = Lexer::new(file, text);
        let token = lexer.token();
        Self { lexer, token, previous, diagnostics, depth: 0, deepest: 0, queries: 0, is_v1: false }
    }

    /// Moves on, and returns the token that was current.
    pub fn advance(&mut self) -> Token<'a> {
        self.previous = self.token;
        self.token = self.lexer.token();
        self.previous
    }

    /// The current token and all after it, without end.
    pub fn ahead(&self) -> impl Iterator<Item = Token<'a>> + use<'a> {
        let mut lexer = self.lexer;
        std::iter::once(self.token).chain(std::iter::repeat_with(move || lexer.token()))
    }

    /// The token after the current one.
    pub fn peek(&self) -> Token<'a> {
        let mut lexer = self.lexer;
        lexer.token()
    }

    #[inline(always)]
    pub fn at(&self, text: &str) -> bool {
        self.token.is(text)
    }

    #[inline]
    pub fn at_all(&self, texts: &[&str]) -> bool {
        texts.first().is_none_or(|first| self.at(first)) && self.all_follow(texts)
    }

    fn all_follow(&self, texts: &[&str]) -> bool {
        texts.iter().zip(self.ahead()).all(|(text, token)| token.is(text))
    }

    #[inline(always)]
    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.at(text);
        if found {
            self.advance();
        }
        found
    }

    /// Takes all of `texts`, or nothing.
    pub fn eat_all(&mut self, texts: &[&str]) -> bool {
        self.at_all(texts) && texts.iter().all(|text| self.eat(text))
    }

    /// Takes one of the keywords, and returns what stands beside it.
    pub fn eat_one_of<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        choices.iter().find(|(text, _)| self.eat(text)).map(|&(_, choice)| choice)
    }

    pub fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { self.expected(&format!("`{text}`")) }
    }

    /// What `rule` reads after `keyword`, if that comes next.
    pub fn after<T>(&mut self, keyword: &str, rule: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<Option<T>> {
        if self.eat(keyword) { rule(self).map(Some) } else { Ok(None) }
    }

    /// The list after `keyword BY`, or an empty one.
    pub fn list_by<T>(&mut self, keyword: &str, rule: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        if !self.eat(keyword) {
            return Ok(Vec::new());
        }
        self.expect("BY")?;
        self.list(rule)
    }

    /// One or more, with commas between.
    pub fn list<T>(&mut self, mut rule: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while items.is_empty() || self.eat(",") {
            items.push(rule(self)?);
        }
        items.shrink_to_fit();
        Ok(items)
    }

    pub fn parenthesised<T>(&mut self, rule: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.expect("(")?;
        let inner = rule(self)?;
        self.expect(")")?;
        Ok(inner)
    }

    /// From `start` to the last token taken.
    pub fn since(&self, start: Span) -> Span {
        start.to(self.previous.span)
    }

    pub fn text_of(&self, span: Span) -> &'a str {
        self.lexer.text_of(span)
    }

    pub fn at_name(&self) -> bool {
        match self.token.kind {
            TokenKind::Word if !self.token.may_be_in(&NOT_ALWAYS_NAMES) => true,
            TokenKind::Word => {
                let opens_clause = self.token.is_any(&["GROUP", "ORDER"]) && self.peek().is("BY");
                !(self.token.is_any(RESERVED) || opens_clause || self.at_statement())
            }
            kind => kind == TokenKind::QuotedName,
        }
    }

    pub fn name(&mut self, what: &str) -> Parsed<Ident> {
        if self.at_name() { self.any_name(what) } else { self.expected_name(what) }
    }

    /// A name in a place where no keyword could stand, so that reserved words will do.
    pub fn any_name(&mut self, what: &str) -> Parsed<Ident> {
        if !matches!(self.token.kind, TokenKind::Word | TokenKind::QuotedName) || self.at_statement() {
            return self.expected(what);
        }
        let token = self.advance();
        let name = if token.kind == TokenKind::Word { Name::new(token.text) } else { Name::new(&token.content()) };
        Ok(Ident { name, span: token.span })
    }

    pub fn column_name(&mut self) -> Parsed<Ident> {
        self.any_name("a column's name")
    }

    /// `(a, b)`, or nothing.
    pub fn column_names(&mut self) -> Parsed<Vec<Ident>> {
        if self.at("(") { self.parenthesised(|parser| parser.list(Self::column_name)) } else { Ok(Vec::new()) }
    }

    pub fn alias(&mut self) -> Parsed<Option<Ident>> {
        let present = self.eat("AS") || (self.at_name() && !self.token.is_any(CLAUSES));
        present.then(|| self.any_name("a name")).transpose()
    }

    pub fn string(&mut self, what: &str) -> Parsed<Quoted> {
        if self.token.kind != TokenKind::String {
            return self.expected(&format!("{what} in single quotes"));
        }
        Ok(self.quoted())
    }

    /// Takes the content of the current token, whatever its kind.
    pub fn quoted(&mut self) -> Quoted {
        let token = self.advance();
        Quoted { text: token.content(), span: token.span }
    }

    /// Runs a rule whose nodes lie `levels` further down the tree.
    pub fn nested<T>(&mut self, levels: usize, rule: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        let (depth, deepest) = (self.depth, self.deepest);
        (self.depth, self.deepest) = (depth + levels, depth);
        let parsed = if self.sink(levels).is_ok() { rule(self) } else { Err(Reported) };
        (self.depth, self.deepest) = (depth, self.deepest.max(deepest));
        parsed
    }

    /// Notes that all that the innermost `nested` rule has read moves down the tree, as `a + b` does in `a + b + c`.
    pub fn sink(&mut self, levels: usize) -> Parsed<()> {
        self.deepest += levels;
        if self.deepest <= MAX_DEPTH {
            return Ok(());
        }
        let message = format!("this is nested too deeply: the limit is {MAX_DEPTH} levels");
        self.refuse(self.token.span, message, "move a part into a view; each operator in a chain counts as a level")
    }

    /// Reports a mistake after which the statement can still be read.
    pub fn report(&mut self, span: Span, message: impl Into<String>, help: impl Into<String>) {
        self.diagnostics.push(Diagnostic::error(span, message).help(help));
    }

    pub fn refuse<T>(&mut self, span: Span, message: impl Into<String>, help: impl Into<String>) -> Parsed<T> {
        self.report(span, message, help);
        Err(Reported)
    }

    pub fn expected<T>(&mut self, what: &str) -> Parsed<T> {
        let help = self.likely_slip().unwrap_or_else(|| format!("write {what} here"));
        self.expected_with(what, &help)
    }

    /// For a place where a name would do, so that a reserved word may have been meant as one.
    pub fn expected_name<T>(&mut self, what: &str) -> Parsed<T> {
        if !self.token.is_any(RESERVED) || self.previous.is(",") {
            return self.expected(what);
        }
        let help = format!("write {what} here; if `{0}` is a name, quote it: \"{0}\"", self.token.text);
        self.expected_with(what, &help)
    }

    pub fn expected_with<T>(&mut self, what: &str, help: &str) -> Parsed<T> {
        let diagnostic = self.token.flaw().unwrap_or_else(|| {
            let (span, found) = match self.token.kind {
                TokenKind::End => (self.previous.span, "the end of the text".into()),
                _ => (self.token.span, format!("`{:.40}`", self.token.text)),
            };
            Diagnostic::error(span, format!("expected {what}, found {found}")).help(help)
        });
        self.diagnostics.push(diagnostic);
        Err(Reported)
    }

    /// A misspelt keyword may have passed as an alias, so the previous token is a suspect too.
    fn likely_slip(&self) -> Option<String> {
        if self.previous.is(",") && (self.token.is_any(RESERVED) || self.token.is_any(&[")", ";"])) {
            return Some("remove the comma before it".into());
        }
        if self.previous.kind == TokenKind::String && self.previous.text.contains('\n') {
            return Some("the text before it runs over several lines: is a closing quote missing further up?".into());
        }
        let mut words = [self.previous, self.token].into_iter().filter(|token| token.kind == TokenKind::Word);
        words.find_map(|word| {
            let keywords = RESERVED.iter().chain(CLAUSES).chain(OTHER_KEYWORDS);
            let keyword =
                did_you_mean(word.text, keywords).filter(|keyword| word.text.len() > 3 && !word.is(keyword))?;
            Some(format!("did you mean `{keyword}` for `{}`?", word.text))
        })
    }
}
