//! The options of a stream or table that say how its input is read.

use encoding_rs::Encoding;
use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use super::{FieldPath, Step, quote, zone};
use crate::{ColumnDef, Name, Schema, Type};

/// Whatever is `None` is detected from the content, or does not apply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReadOptions {
    pub format: Option<Format>,
    pub delimiter: Option<u8>,
    pub header: Option<bool>,
    encoding: Option<String>,
    pub nullstr: Option<String>,
    pub timezone: Option<String>,
    pub records: Option<FieldPath>,
    pattern: Option<String>,
    pub decimal_separator: Option<char>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quoting: Option<Quoting>,
    /// Of the first time that names none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub year: Option<i32>,
    /// Empty for `true`, and otherwise the pattern of a record's first line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    multiline: Option<String>,
    /// Its events are of many kinds, so it is no sign of a mistake if a field is missing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_sparse: bool,
    /// No option: the nullable columns that a running system's stream or table has gained, which older CSV lacks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gained: Vec<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    /// JSON Lines, an array or a document; the content tells which.
    Json,
    Csv,
    Text,
    Logfmt,
    Syslog,
}

/// How a CSV cell holds a quote.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Quoting {
    /// `"say ""hi"""`
    Doubled,
    /// `"say \"hi\""`
    Backslash,
    /// A quote is a character like any other.
    Off,
}

/// Which lines start a record of several.
pub enum Multiline {
    /// Those that match the `pattern`, or without one those that are not indented.
    Implied,
    Starting(Regex),
}

/// Those of a syslog message. `data` holds its structured data as JSON.
pub const SYSLOG_FIELDS: [&str; 10] =
    ["timestamp", "hostname", "appname", "procid", "msgid", "facility", "severity", "message", "data", "peer"];

impl ReadOptions {
    pub const NAMES: &[&str] = &[
        "format",
        "delimiter",
        "header",
        "encoding",
        "nullstr",
        "timezone",
        "records",
        "pattern",
        "decimal_separator",
        "quoting",
        "year",
        "multiline",
        "sparse",
    ];
    /// The most memory that a compiled `pattern` may take.
    pub const MAX_PATTERN_BYTES: usize = 10 << 20;

    pub fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        let wrong = |what: &str, fix: &str| Err(format!("{} is not {what}; use {fix}", quote(value)));
        match (name.to_ascii_lowercase().as_str(), value.to_ascii_lowercase().as_str()) {
            ("format", "json" | "jsonl" | "ndjson") => self.format = Some(Format::Json),
            ("format", "csv") => self.format = Some(Format::Csv),
            ("format", "tsv") => (self.format, self.delimiter) = (Some(Format::Csv), self.delimiter.or(Some(b'\t'))),
            ("format", "text" | "lines") => self.format = Some(Format::Text),
            ("format", "logfmt") => self.format = Some(Format::Logfmt),
            ("format", "syslog") => self.format = Some(Format::Syslog),
            // Its first bytes always tell.
            ("format", "parquet") => self.format = None,
            ("format", _) => {
                return wrong("a format", "'json', 'jsonl', 'csv', 'tsv', 'text', 'logfmt', 'syslog' or 'parquet'");
            }
            ("quoting", "doubled") => self.quoting = Some(Quoting::Doubled),
            ("quoting", "backslash") => self.quoting = Some(Quoting::Backslash),
            ("quoting", "none") => self.quoting = Some(Quoting::Off),
            ("quoting", _) => return wrong("a way of quoting", "'doubled', 'backslash' or 'none'"),
            ("year", _) => match value.parse() {
                Ok(year @ 1000..=9999) => self.year = Some(year),
                _ => return wrong("a year", "four digits, such as '2026'"),
            },
            ("multiline", "true") => self.multiline = Some(String::new()),
            ("multiline", "false") => self.multiline = None,
            ("multiline", _) => self.multiline = Some(compile(value, false).map(|_| value.into())?),
            ("delimiter", "\\t" | "tab") => self.delimiter = Some(b'\t'),
            ("delimiter", _) => match *value.as_bytes() {
                [byte] if !b"\"\r\n".contains(&byte) => self.delimiter = Some(byte),
                _ => return wrong("a delimiter", "one ASCII character, such as ';' or '\\t'"),
            },
            ("sparse", _) => self.is_sparse = super::boolean(value)?,
            ("header", _) => self.header = Some(super::boolean(value)?),
            ("encoding", label) => match encoding(label) {
                Some(encoding) => self.encoding = Some(encoding.name().into()),
                None => return wrong("an encoding", "a name such as 'utf-8', 'utf-16', 'latin1' or 'shift_jis'"),
            },
            ("nullstr", _) => self.nullstr = Some(value.into()),
            ("timezone", _) => self.timezone = Some(zone(value).map(|_| value.into())?),
            ("records", _) => self.records = Some(FieldPath::parse(value)?),
            ("pattern", _) => self.pattern = Some(compile(value, false).map(|_| value.into())?),
            ("decimal_separator", "." | ",") => self.decimal_separator = value.chars().next(),
            ("decimal_separator", _) => return wrong("a decimal separator", "'.' or ','"),
            _ => return Err(format!("{} is not an option; there are {}", quote(name), Self::NAMES.join(", "))),
        }
        Ok(())
    }

    pub fn encoding(&self) -> Option<&'static Encoding> {
        self.encoding.as_deref().and_then(encoding)
    }

    /// Compiles the pattern. If another tells where records start, its `.` also matches a line end.
    pub fn pattern(&self) -> Option<Regex> {
        let spans_lines = self.multiline.as_ref().is_some_and(|start| !start.is_empty());
        self.pattern.as_deref().and_then(|pattern| compile(pattern, spans_lines).ok())
    }

    pub fn multiline(&self) -> Option<Multiline> {
        match self.multiline.as_deref()? {
            "" => Some(Multiline::Implied),
            start => compile(start, false).ok().map(Multiline::Starting),
        }
    }

    /// The format that is declared, or that another option implies.
    pub fn implied_format(&self) -> Option<Format> {
        self.format.or_else(|| self.bound_to_format().next().map(|(_, format)| format))
    }

    /// Whether a file need not have the column at all.
    pub fn lets_input_lack(&self, column: &ColumnDef) -> bool {
        self.is_sparse && !column.not_null
    }

    /// The options that are set and make sense for one format alone.
    fn bound_to_format(&self) -> impl Iterator<Item = (&'static str, Format)> {
        let options = [
            self.pattern.is_some().then_some(("pattern", Format::Text)),
            self.records.is_some().then_some(("records", Format::Json)),
            self.delimiter.is_some().then_some(("delimiter", Format::Csv)),
            self.quoting.is_some().then_some(("quoting", Format::Csv)),
            self.multiline.is_some().then_some(("multiline", Format::Text)),
        ];
        options.into_iter().flatten()
    }
}

impl Schema {
    /// Whether it has a use for records that have none of its fields, as a search for keywords has.
    pub fn needs_only_records(&self) -> bool {
        let mut read = self.columns.iter().filter(|column| column.is_read());
        self.keeps_records() && read.all(|column| self.read.lets_input_lack(column))
    }
}

impl ColumnDef {
    /// The key, header or pattern group that holds the column's value.
    pub fn field(&self) -> &str {
        self.from.as_ref().map_or(self.name.as_str(), FieldPath::as_str)
    }

    /// The key of the record itself under which the column's value lies.
    pub fn outermost_key(&self) -> &str {
        match self.from.as_ref().map(|path| &path.steps()[0]) {
            Some(Step::Key(key)) => key,
            _ => self.field(),
        }
    }

    /// The number of the column's group in a pattern. An exact spelling wins over another letter case.
    pub fn group_in(&self, pattern: &Regex) -> Option<usize> {
        let field = crate::Name::new(self.field());
        let exact = pattern.capture_names().position(|group| group == Some(field.as_str()));
        exact.or_else(|| pattern.capture_names().position(|group| group.is_some_and(|group| field.is(group))))
    }
}

fn encoding(label: &str) -> Option<&'static Encoding> {
    let known = |label: &str| Encoding::for_label_no_replacement(label.as_bytes());
    known(label).or_else(|| known(&label.replace('-', ""))).or_else(|| known(&label.replace("utf16", "utf-16")))
}

fn compile(pattern: &str, spans_lines: bool) -> Result<Regex, String> {
    RegexBuilder::new(pattern)
        .dot_matches_new_line(spans_lines)
        .size_limit(ReadOptions::MAX_PATTERN_BYTES)
        .build()
        .map_err(|error| {
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!("the pattern is not a regular expression that can be used: {cause}")
        })
}

/// What is wrong with how a schema is to be read, each with the column that it concerns.
pub fn schema_problems(schema: &Schema) -> Vec<(Option<usize>, String)> {
    let options = &schema.read;
    let format = options.implied_format();
    let mut problems = Vec::new();
    for (option, _) in options.bound_to_format().filter(|&(_, needed)| Some(needed) != format) {
        problems
            .push((None, format!("`{option}` belongs to another format than the other options; remove one of them")));
    }
    let pattern = options.pattern();
    let read = || schema.columns.iter().enumerate().filter(|(_, column)| column.is_read());
    if read().count() == 0 && !schema.keeps_records() {
        problems.push((None, "no column is read from the input; declare one with a name and a type alone".into()));
    }
    if format == Some(Format::Text) && pattern.is_none() && read().count() > 1 && !schema.needs_only_records() {
        problems.push((None, "text lines need a `pattern` with a named group for each column".into()));
    }
    for (index, column) in read() {
        if column.format.is_some() && !matches!(column.ty, Type::Timestamp | Type::Date) {
            let problem = format!("FORMAT is for TIMESTAMP and DATE columns, and `{}` is {}", column.name, column.ty);
            problems.push((Some(index), problem));
        }
        if format == Some(Format::Syslog)
            && !options.lets_input_lack(column)
            && !SYSLOG_FIELDS.iter().any(|it| column.outermost_key().eq_ignore_ascii_case(it))
        {
            let (field, fields) = (column.field(), SYSLOG_FIELDS.join(", "));
            problems
                .push((Some(index), format!("a syslog message has no field `{field}`; add FROM with one of {fields}")));
        }
        if pattern.as_ref().is_some_and(|pattern| column.group_in(pattern).is_none()) {
            let problem = format!("the pattern has no group for `{}`; add (?<{}>...)", column.name, column.field());
            problems.push((Some(index), problem));
        }
    }
    problems
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::SchemaKind;

    #[test]
    fn a_pattern_must_have_every_column_and_no_rival_format() {
        let mut read = ReadOptions::default();
        read.set("PATTERN", r"(?<User>\w+)").unwrap();
        read.set("delimiter", ";").unwrap();
        let columns = vec![ColumnDef::new("user", Type::Varchar), ColumnDef::new("host", Type::Varchar)];
        let schema = Schema { name: "t".into(), kind: SchemaKind::Table { key: vec![] }, columns, read };
        let problems = schema_problems(&schema);
        assert_eq!(problems.iter().map(|(column, _)| *column).collect::<Vec<_>>(), [None, Some(1)]);
        assert!(problems[1].1.contains("(?<host>...)"));
    }

    #[test]
    fn bad_values_are_refused() {
        let bad = [("format", "xml"), ("delimiter", ";;"), ("encoding", "x"), ("timezone", "Mars"), ("pattern", "(")];
        for (name, value) in bad {
            assert!(ReadOptions::default().set(name, value).is_err(), "{name}");
        }
    }
}
