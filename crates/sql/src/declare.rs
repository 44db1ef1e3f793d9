//! Checks `CREATE STREAM` and `CREATE TABLE`, and the lengths of time that rules state.

use std::collections::HashMap;

use epzilla_model::read::{self, FieldPath, ReadOptions, TimeFormat};
use epzilla_model::{
    ColumnDef, ColumnSource, DAY, HOUR, MessagePart, Micros, Name, Schema, SchemaKind, Type, Value, Watermark,
};

use crate::diagnostic::{Diagnostic, Span, did_you_mean};
use crate::syntax::ast::{self, BinaryOp, ExprKind, Kind};
use crate::{ConnectorOptions, Connectors, SOURCE_TYPE, computed, is_option, scalar};

/// Ten thousand years: sums of a few such lengths and a time cannot overflow.
pub const MAX_DURATION: Micros = 3_652_425 * DAY;

const DEFAULT_MAX_FUTURE: Micros = HOUR;
pub const STREAM_OPTIONS: [&str; 3] = ["idle_timeout", "max_future", "late"];

/// The schema that a statement declares, or `None` with all its mistakes reported.
pub fn schema(
    input: &ast::CreateInput,
    connectors: Option<&dyn Connectors>,
    diagnostics: &mut Vec<Diagnostic>,
) -> Option<Schema> {
    let known = diagnostics.len();
    let mut declaration = Declaration { input, columns: Vec::new(), indexes: HashMap::new(), diagnostics };
    input.columns.iter().for_each(|column| declaration.add_column(column));
    let is_typed = computed::define(input, &mut declaration.columns, declaration.diagnostics);
    let kind = if input.kind == Kind::Table { declaration.table() } else { declaration.stream(is_typed) };
    let of_source = declaration.source_options(connectors);
    let read = declaration.read_options();
    let schema = Schema { name: input.name.name.clone(), kind, columns: declaration.columns, read };
    if let Some(connectors) = connectors.filter(|_| !of_source.list.is_empty()) {
        connectors.check_source(&of_source, &schema, diagnostics);
    }
    let problems = if is_typed { read::schema_problems(&schema) } else { Vec::new() };
    diagnostics.extend(problems.into_iter().map(|(column, problem)| {
        let blamed = column.and_then(|column| input.columns.get(column)).map_or(&input.name, |column| &column.name);
        explained(blamed.span, &problem, "make the columns and the options agree")
    }));
    let is_valid = diagnostics.len() == known;
    for formula in input.columns.iter().flat_map(|column| &column.computed) {
        formula.visit(&mut |part| {
            diagnostics.extend(crate::lint::check_year(part));
            true
        });
    }
    is_valid.then_some(schema)
}

/// The length of a constant interval that is not negative and has no months.
pub fn duration(expr: &ast::Expr) -> Result<Micros, Diagnostic> {
    match scalar::constant(expr)?.expr.as_literal().unwrap_or(&Value::Null) {
        Value::Varchar(text) => duration_option(&ast::Quoted { text: text.clone(), span: expr.span }),
        value => length(value, expr.span),
    }
}

/// The same for a text such as `'30s'`.
pub fn duration_option(value: &ast::Quoted) -> Result<Micros, Diagnostic> {
    let help = "write a number and a unit, such as '30 seconds' or '5m'";
    let parsed = read::parse(&Type::Interval, &value.text);
    length(&parsed.map_err(|problem| explained(value.span, &problem, help))?, value.span)
}

fn length(value: &Value, span: Span) -> Result<Micros, Diagnostic> {
    let (message, help) = match value {
        Value::Interval(interval) => match interval.fixed() {
            Some(length @ 0..=MAX_DURATION) => return Ok(length),
            Some(..0) => ("this length of time is negative", "remove the minus sign"),
            Some(_) => ("this length of time is too great", "keep it within 10,000 years"),
            None => ("months and years have no fixed length", "count in days, such as INTERVAL '30' DAY"),
        },
        _ => ("a length of time is needed here", "write an interval, such as INTERVAL '5' MINUTE"),
    };
    Err(Diagnostic::error(span, message).help(help))
}

/// A reader's message gives its advice, if it has any, after a semicolon.
fn explained(span: Span, problem: &str, otherwise: &str) -> Diagnostic {
    let (message, help) = problem.rsplit_once("; ").unwrap_or((problem, otherwise));
    Diagnostic::error(span, message).help(help)
}

struct Declaration<'a> {
    input: &'a ast::CreateInput,
    /// One for each of the statement's, whatever its mistakes.
    columns: Vec<ColumnDef>,
    indexes: HashMap<&'a Name, usize>,
    diagnostics: &'a mut Vec<Diagnostic>,
}

impl<'a> Declaration<'a> {
    fn report(&mut self, span: Span, message: impl Into<String>, help: impl Into<String>) {
        self.diagnostics.push(Diagnostic::error(span, message).help(help));
    }

    fn checked<T>(&mut self, result: Result<T, Diagnostic>) -> Option<T> {
        result.map_err(|diagnostic| self.diagnostics.push(diagnostic)).ok()
    }

    fn add_column(&mut self, column: &'a ast::ColumnDef) {
        let ast::ColumnDef { name, ty, not_null, from, format, .. } = column;
        if *self.indexes.entry(&name.name).or_insert(self.columns.len()) != self.columns.len() {
            let help = "rename one: names ignore letter case, and `FROM 'field'` says which field a column reads";
            self.report(name.span, format!("the column `{name}` is declared twice"), help);
        }
        let from = from.as_ref().and_then(|path| {
            let help = "write a path such as 'reader.zone' or 'coordinates[0]'";
            self.checked(FieldPath::parse(&path.text).map_err(|problem| explained(path.span, &problem, help)))
        });
        let format = format.as_ref().and_then(|format| {
            let help = "write a layout such as '%d/%m/%Y %H:%M', or 'epoch_s', 'epoch_ms', 'epoch_us' or 'epoch_ns'";
            self.checked(TimeFormat::parse(&format.text).map_err(|problem| explained(format.span, &problem, help)))
        });
        let (name, ty, source) = (name.name.clone(), ty.clone().unwrap_or(Type::Null), self.source(column));
        let not_null = *not_null || matches!(source, ColumnSource::ArrivalTime { .. });
        self.columns.push(ColumnDef { name, ty, not_null, from, format, source });
    }

    /// A computed column gets its own once the types of the others are known.
    fn source(&mut self, column: &ast::ColumnDef) -> ColumnSource {
        let ast::ColumnDef { name, ty, computed, metadata, from, format, .. } = column;
        let read = from.as_ref().or(format.as_ref());
        let rival = if computed.is_some() { read.or(metadata.as_ref()) } else { metadata.as_ref().and(read) };
        if let Some(rival) = rival {
            let help = "a column has `FROM` and `FORMAT`, or `METADATA`, or `AS`: declare a second one";
            self.report(rival.span, format!("`{name}` would get its value in two ways"), help);
        }
        let Some(key) = metadata else { return ColumnSource::Field };
        if key.text.eq_ignore_ascii_case("arrival_time") {
            if self.input.kind == Kind::Table {
                self.report(key.span, "only an event has an arrival time", "declare events with `CREATE STREAM`");
            } else if *ty != Some(Type::Timestamp) {
                self.report(name.span, "an arrival time is a TIMESTAMP", "declare it as TIMESTAMP");
            }
            return ColumnSource::ArrivalTime { is_stamped: false };
        } else if let Some(part) = MessagePart::parse(&key.text) {
            if self.input.connector_options().get(SOURCE_TYPE).is_none() {
                let help = "add `WITH (source = '...')`, or read a field with `FROM`";
                self.report(key.span, "only a source's messages have this metadata", help);
            }
            return ColumnSource::Message(part);
        } else if key.text.eq_ignore_ascii_case("record") {
            if *ty != Some(Type::Varchar) {
                self.report(name.span, "a record's text is a VARCHAR", "declare it as VARCHAR");
            }
            return ColumnSource::Record;
        } else if !key.text.eq_ignore_ascii_case("filename") {
            let message = format!("there is no metadata called {}", read::quote(&key.text));
            let help =
                format!("write 'record', 'filename', 'arrival_time', or with a source one of {}", MessagePart::NAMES);
            self.report(key.span, message, help);
        } else if *ty != Some(Type::Varchar) {
            let help = "declare it as VARCHAR, and compute another column from it with `AS`";
            self.report(name.span, "a file's name is a VARCHAR", help);
        }
        ColumnSource::FileName
    }

    /// Finds a time column or a key's column, and makes it `NOT NULL`.
    fn require(&mut self, name: &ast::Ident) -> Option<usize> {
        if let Some(&index) = self.indexes.get(&name.name) {
            self.columns[index].not_null = true;
            return Some(index);
        }
        let near = did_you_mean(name.name.as_str(), self.columns.iter().map(|column| column.name.as_str()));
        let help = near.map_or("declare it in this list".into(), |near| format!("did you mean `{near}`?"));
        self.report(name.span, format!("`{}` has no column `{name}`", self.input.name), help);
        None
    }

    fn table(&mut self) -> SchemaKind {
        let input = self.input;
        for watermark in &input.watermarks {
            self.report(watermark.span, "a table has no `WATERMARK`", "declare events with `CREATE STREAM`");
        }
        for extra in input.keys.iter().skip(1) {
            self.report(
                extra.span,
                "a table has only one primary key",
                "for several columns, write `PRIMARY KEY (a, b)`",
            );
        }
        let mut key = Vec::new();
        for name in input.keys.iter().take(1).flat_map(|key| &key.columns) {
            match self.require(name) {
                Some(index) if key.contains(&index) => {
                    self.report(name.span, format!("`{name}` is in the key twice"), "remove one");
                }
                index => key.extend(index),
            }
        }
        SchemaKind::Table { key }
    }

    /// Unless all columns have their types, nothing can be said of the time column.
    fn stream(&mut self, is_typed: bool) -> SchemaKind {
        let input = self.input;
        for key in &input.keys {
            let help = "remove it, or declare reference facts with `CREATE TABLE`";
            self.report(key.span, "a stream has no `PRIMARY KEY`: every event counts", help);
        }
        for extra in input.watermarks.iter().skip(1) {
            self.report(extra.span, "a stream has only one `WATERMARK`", "keep the one for the time of the event");
        }
        let watermark = input.watermarks.first().filter(|_| is_typed).and_then(|watermark| self.watermark(watermark));
        let [idle_timeout, max_future, late] =
            STREAM_OPTIONS.map(|name| Some(&input.options.iter().find(|option| option.name.name.is(name))?.value));
        let says = |value: &ast::Quoted, word: &str| value.text.eq_ignore_ascii_case(word);
        let idle_timeout = idle_timeout.and_then(|value| match says(value, "never") {
            true => Some(SchemaKind::NEVER),
            false => self.checked(duration_option(value)),
        });
        let max_future =
            max_future.and_then(|value| self.checked(duration_option(value))).unwrap_or(DEFAULT_MAX_FUTURE);
        if let Some(value) = late.filter(|value| !says(value, "evaluate") && !says(value, "reject")) {
            self.report(value.span, "`late` is 'evaluate' or 'reject'", "leave it out to have late events evaluated");
        }
        let rejects_late = late.is_some_and(|value| says(value, "reject"));
        SchemaKind::Stream { watermark, idle_timeout, max_future, rejects_late }
    }

    fn watermark(&mut self, watermark: &ast::Watermark) -> Option<Watermark> {
        let ast::Watermark { column: time, expr, .. } = watermark;
        let column = self.require(time)?;
        let ty = &self.columns[column].ty;
        if *ty != Type::Timestamp {
            let message = format!("the time column `{time}` is {ty}, not TIMESTAMP");
            self.report(time.span, message, "declare it as TIMESTAMP, which also reads dates and epoch numbers");
        }
        let is_time = |expr: &ast::Expr| matches!(&expr.kind, ExprKind::Column { name, .. } if name.name == time.name);
        let delay = match &expr.kind {
            _ if is_time(expr) => Ok(0),
            ExprKind::Binary { op: BinaryOp::Subtract, left, right } if is_time(left) => duration(right),
            _ => Err(Diagnostic::error(expr.span, "a watermark is its time column, less a constant delay")
                .help(format!("write `AS {time} - INTERVAL '5' SECOND`, or `AS {time}` if events come in order"))),
        };
        Some(Watermark { column, delay: self.checked(delay)? })
    }

    fn read_options(&mut self) -> ReadOptions {
        let mut options = ReadOptions::default();
        let has_source = self.input.connector_options().get(SOURCE_TYPE).is_some();
        let of_files = self.input.options.iter().filter(|option| !(has_source && option.is_format_of_messages()));
        for ast::Setting { name, value } in of_files {
            if let Some(known) = ReadOptions::NAMES.iter().find(|known| name.name.is(known)) {
                let set = options.set(known, &value.text);
                self.checked(
                    set.map_err(|problem| explained(value.span, &problem, "correct the value, or remove the option")),
                );
            }
        }
        options
    }

    /// The options that are some source's. It reports those that nobody knows.
    fn source_options(&mut self, connectors: Option<&dyn Connectors>) -> ConnectorOptions {
        let (input, mut of_source) = (self.input, self.input.connector_options());
        if connectors.is_none() && of_source.get(SOURCE_TYPE).is_some() {
            return of_source;
        }
        let mut names = ReadOptions::NAMES.to_vec();
        if input.kind == Kind::Stream {
            names.extend(STREAM_OPTIONS);
        }
        names.push(SOURCE_TYPE);
        let own = names.join(", ");
        names.extend(connectors.into_iter().flat_map(Connectors::source_option_names));
        let is_known = |name: &Name| names.iter().any(|known| is_option(name, known));
        for ast::Setting { name, .. } in input.options.iter().filter(|option| !is_known(&option.name.name)) {
            let help = match did_you_mean(name.name.as_str(), &names) {
                Some(near) => format!("did you mean `{near}`?"),
                None if of_source.get(SOURCE_TYPE).is_some() => format!("the options are {}", names.join(", ")),
                None => format!("the options are {own}"),
            };
            self.report(name.span, format!("a {} has no option `{name}`", input.kind), help);
        }
        of_source.list.retain(|option| is_known(&option.name));
        of_source
    }
}

#[cfg(test)]
mod tests {
    use epzilla_model::SECOND;

    use super::*;
    use crate::syntax::{self, ast::Statement};

    fn declare(text: &str) -> (Option<Schema>, Vec<Diagnostic>) {
        let mut diagnostics = Vec::new();
        let [Statement::Input(input)] = &syntax::parse_all(text, &mut diagnostics)[..] else {
            panic!("{diagnostics:?}")
        };
        (schema(input, None, &mut diagnostics), diagnostics)
    }

    #[test]
    fn a_stream_has_its_watermark_and_options() {
        let text = "CREATE STREAM s (k TEXT, ts DATETIME, WATERMARK FOR TS AS ts - INTERVAL '5' SECOND)
                    WITH (idle_timeout = '30s', 'nullstr' = 'NA', header = false)";
        let schema = declare(text).0.unwrap();
        let watermark = Some(Watermark { column: 1, delay: 5 * SECOND });
        let idle_timeout = Some(30 * SECOND);
        assert_eq!(schema.kind, SchemaKind::Stream { watermark, idle_timeout, max_future: HOUR, rejects_late: false });
        assert_eq!(schema.columns.iter().map(|column| column.not_null).collect::<Vec<_>>(), [false, true]);
        assert_eq!((schema.read.nullstr.as_deref(), schema.read.header), (Some("NA"), Some(false)));
    }

    #[test]
    fn a_key_keeps_its_order() {
        let schema = declare("CREATE TABLE t (a INT, b INT, PRIMARY KEY (b, a))").0.unwrap();
        assert_eq!(schema.kind, SchemaKind::Table { key: vec![1, 0] });
    }

    #[test]
    fn all_mistakes_come_in_one_pass() {
        let text = "CREATE STREAM s (a INT PRIMARY KEY, A INT, ts DATE, WATERMARK FOR ts AS ts - INTERVAL '1' MONTH)
                    WITH (delimter = ';', format = 'xml', max_future = '-1h')";
        let (schema, mistakes) = declare(text);
        let blamed: Vec<_> = mistakes.iter().map(|mistake| &text[mistake.span.range()]).collect();
        assert_eq!(blamed, ["A", "PRIMARY KEY", "ts", "INTERVAL '1' MONTH", "'-1h'", "delimter", "'xml'"]);
        assert_eq!(mistakes[5].help.as_deref(), Some("did you mean `delimiter`?"));
        assert_eq!(schema, None);
    }
}
