//! `CREATE FUNCTION`, as PostgreSQL spells it or as DuckDB spells a macro.

use super::ast::Function;
use super::lexer::TokenKind;
use super::parser::{Parsed, Parser};

impl Parser<'_> {
    /// What follows its name.
    pub fn function(&mut self) -> Parsed<Box<Function>> {
        let help = "a function is one SQL expression: `CREATE FUNCTION double_of(x BIGINT) AS x * 2`";
        if !self.eat("(") {
            return self.expected_with("`(`", help);
        }
        let parameter = |parser: &mut Self| {
            let name = parser.name("a parameter's name")?;
            Ok((name, (!parser.token.is_any(&[",", ")"])).then(|| parser.data_type()).transpose()?))
        };
        let parameters = if self.at(")") { Vec::new() } else { self.list(parameter)? };
        self.expect(")")?;
        let returns = self.after("RETURNS", Self::data_type)?;
        self.remarks();
        if !self.eat("RETURN") && !self.eat("AS") {
            return self.expected_with("`AS` or `RETURN`", help);
        }
        let is_quoted = self.eat_all(&["$", "$"]);
        self.eat("SELECT");
        let start = self.token.span;
        if self.token.kind == TokenKind::String && self.peek().is("LANGUAGE") {
            return self.refuse(start, "the body of a function has no quotes around it", help);
        }
        let body = self.expr()?;
        let text = self.text_of(self.since(start)).into();
        if is_quoted {
            self.eat(";");
            self.expect("$")?;
            self.expect("$")?;
        }
        self.remarks();
        Ok(Box::new(Function { parameters, returns, body, text }))
    }

    /// What holds for every function here.
    fn remarks(&mut self) {
        while self.eat_all(&["LANGUAGE", "SQL"]) || self.eat("IMMUTABLE") || self.eat("DETERMINISTIC") {}
    }
}
