//! Tells the format from the first lines: the first that starts JSON, is a fitting CSV header, or is logfmt or syslog
//! with the declared fields decides.

use std::io;

use epzilla_model::read::Format;
use epzilla_model::{Name, Schema};
use foldhash::HashSet;

use super::csv::HeaderSearch;
use super::encoding::as_text;
use super::field::Field;
use super::window::{Line, Window};
use super::{Cutter, MAX_TITLE_LINES, ReadError, Syntax, fields_line, json, logfmt, multiline, syslog, text};

/// A longer line is not split to see whether it is a header.
const MAX_HEADER_BYTES: usize = 1 << 20;
const NO_FIELDS: &str = "it has none of the declared fields, so each line is a record in which they are NULL";

/// With `needs_only_records`, an input that has none of the fields is read as lines.
pub(super) fn detect(
    window: &mut Window,
    schema: &Schema,
    fields: &[Field],
    needs_only_records: bool,
) -> Result<(Cutter, Syntax), ReadError> {
    let format = schema.read.implied_format();
    let as_json = |cutter: Option<json::Cutter>| {
        (cutter.map_or(Cutter::Lines, Cutter::Json), Syntax::Json(json::Paths::new(schema)))
    };
    let as_lines = || {
        (
            multiline::Cutter::of(schema).map_or(Cutter::Lines, Cutter::Multiline),
            Syntax::Text(text::Pattern::new(schema)),
        )
    };
    let without_fields = || {
        (
            multiline::Cutter::of(schema).map_or(Cutter::Lines, Cutter::Multiline),
            Syntax::Text(text::Pattern::without_groups(schema)),
        )
    };
    match format {
        _ if window.source().is_parquet => return Ok(as_json(None)),
        Some(Format::Text) if needs_only_records && fields.len() > 1 && schema.read.pattern().is_none() => {
            return Ok(without_fields());
        }
        Some(Format::Text) => return Ok(as_lines()),
        Some(Format::Logfmt) => return Ok((Cutter::Lines, Syntax::Logfmt(logfmt::Keys::new(fields)))),
        Some(Format::Syslog) => {
            let unfit = || ReadError::Unusable("a column names no field of a syslog message".into());
            return Ok((Cutter::Lines, Syntax::Syslog(syslog::Parts::new(fields, &schema.read).ok_or_else(unfit)?)));
        }
        None | Some(Format::Csv) if let Some(cutter) = fields_line::Cutter::open(window, fields, &schema.read)? => {
            return Ok((Cutter::FieldsLine(cutter), Syntax::FieldsLine));
        }
        _ => {}
    }
    if let Some(path) = &schema.read.records {
        return Ok(as_json(Some(json::Cutter::for_document(window, path)?)));
    }
    let mut search = HeaderSearch::new(schema, fields);
    let (mut at, mut too_wide) = (0, None);
    for number in 1..=MAX_TITLE_LINES {
        if format != Some(Format::Csv)
            && let Some(start) = json_start(window, at)?
        {
            return Ok(as_json(json::Cutter::for_values(window, start)?));
        }
        let Line::Until(end) = window.line(at)? else { break };
        // It may be the header, and then the rows after it must not be taken for a file that has none.
        if end - at > MAX_HEADER_BYTES && schema.read.header != Some(false) {
            too_wide.get_or_insert(number);
        }
        // Where only the record's text is read, no name can show a header.
        if format.is_none() && fields.is_empty() && !window.bytes()[at..end].trim_ascii().is_empty() {
            return Ok(as_lines());
        }
        if format != Some(Format::Json)
            && too_wide.is_none()
            && let Some((cutter, table)) = search.try_line(window, at..end)?
        {
            return Ok((Cutter::Csv(cutter), Syntax::Csv(table)));
        }
        if format.is_none() {
            let line = as_text(&window.bytes()[at..end]);
            if let Some(syntax) = of_log(&line, schema, fields) {
                return Ok((Cutter::Lines, syntax));
            } else if needs_only_records && syslog::is_plainly_message(line.trim_end()) {
                window.note(NO_FIELDS.into());
                return Ok(without_fields());
            }
        }
        at = end;
    }
    if format == Some(Format::Json) {
        Ok(as_json(None))
    } else if window.bytes().trim_ascii().is_empty() && !window.fill()? {
        Ok(as_lines())
    } else if needs_only_records && !window.bytes()[..at].contains(&0) {
        window.note(NO_FIELDS.into());
        Ok(without_fields())
    } else if let Some(line) = too_wide
        && !window.bytes()[..at].contains(&0)
    {
        let (limit, fix) = (MAX_HEADER_BYTES >> 20, "check the line ends, or export fewer columns");
        Err(ReadError::Unusable(format!("line {line} is longer than the limit of {limit} MiB for a header; {fix}")))
    } else {
        Err(search.failure())
    }
}

/// If the line is syslog or logfmt, and has what the columns need.
fn of_log(line: &str, schema: &Schema, fields: &[Field]) -> Option<Syntax> {
    let parts = syslog::Parts::new(fields, &schema.read).filter(syslog::Parts::has_any);
    if let Some(parts) = parts.filter(|_| syslog::is_plainly_message(line.trim_end())) {
        return Some(Syntax::Syslog(parts));
    }
    let keys: HashSet<_> = logfmt::keys(line)?.into_iter().map(Name::new).collect();
    let is_there = |field: &Field| keys.contains(&Name::new(field.def.field()));
    let fits = fields.iter().any(is_there) && fields.iter().filter(|field| field.def.not_null).all(is_there);
    fits.then(|| Syntax::Logfmt(logfmt::Keys::new(fields)))
}

/// Where JSON starts, if it does so no later than on this line, counted from 0.
pub(super) fn first_json(window: &mut Window, last_line: usize) -> io::Result<Option<usize>> {
    let mut at = 0;
    for _ in 0..=last_line.min(MAX_TITLE_LINES - 1) {
        if let Some(start) = json_start(window, at)? {
            return Ok(Some(start));
        }
        let Line::Until(end) = window.line(at)? else { break };
        at = end;
    }
    Ok(None)
}

/// Where an object or an array of records opens, if the line at `at` starts with one.
fn json_start(window: &mut Window, at: usize) -> io::Result<Option<usize>> {
    let Some((start, opener @ (b'{' | b'['))) = window.find(at, |byte| !b" \t\x1e".contains(&byte))? else {
        return Ok(None);
    };
    let next = window.find(start + 1, |byte| !b" \t".contains(&byte))?.map_or(b'\n', |(_, byte)| byte);
    let plausible: &[u8] = if opener == b'{' { b"\"'}\r\n" } else { b"{[]\r\n" };
    Ok(plausible.contains(&next).then_some(start))
}
