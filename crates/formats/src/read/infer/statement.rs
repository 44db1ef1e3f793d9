//! A sketch as SQL. Text from the file stands only in string literals, and in comments of one line.

use epzilla_model::words::counted;
use epzilla_model::{DAY, HOUR, Interval, MINUTE, Micros, SECOND, Type};

use super::{Clock, Guess, Sketch, names};
use crate::write::printable;

/// `kind` is `STREAM` or `TABLE`. `names` has one for each column, as SQL spells it.
pub fn declaration(kind: &str, name: &str, sketch: &Sketch, names: &[String]) -> String {
    let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0);
    let mut elements: Vec<_> = names
        .iter()
        .zip(&sketch.columns)
        .map(|(name, guess)| format!("{name:width$} {}", definition(name, guess, sketch, names)))
        .collect();
    elements.extend(sketch.clock.as_ref().map(|clock| watermark(&names[clock.column], clock.disorder)));
    let options: Vec<_> = sketch.options.iter().map(|(name, value)| format!("{name} = {}", literal(value))).collect();
    let options = if options.is_empty() { String::new() } else { format!(" WITH ({})", options.join(", ")) };
    format!("CREATE {kind} {name} (\n  {}\n){options};\n", elements.join(",\n  "))
}

pub fn write(sketch: &Sketch, stream: &str, file: &str) -> String {
    let names = names::columns(&sketch.columns);
    let mut text = comment(&format!("Inferred from {}.", counted(sketch.records, "record")));
    text.extend(sketch.doubts.iter().map(|doubt| comment(&format!("Check: {doubt}."))));
    text += &(declaration("STREAM", stream, sketch, &names) + "\n");
    text.extend(advice(sketch.clock.as_ref()).iter().map(|line| comment(line)));
    text.extend(finer_clock(sketch, &names).as_deref().map(comment));
    text += &comment(&format!("Save this as {stream}.sql, and try:"));
    let (input, query) = (shell_word(&format!("{stream}={file}")), shell_word(&query(sketch, stream, &names)));
    text + &comment(&format!("  epzilla run {stream}.sql -i {input} -e {query}"))
}

/// What follows a column's name.
fn definition(name: &str, guess: &Guess, sketch: &Sketch, names: &[String]) -> String {
    if let Some((date, clock)) = guess.joins {
        return match (&names[date], &names[clock], &sketch.columns[clock].ty) {
            (date, clock, Type::Interval) => format!("TIMESTAMP AS {date} + {clock}"),
            (date, clock, _) if let Some(digits) = guess.clock_digits => {
                format!("TIMESTAMP AS CAST({date} AS VARCHAR) || ' ' || lpad({clock}, {digits}, '0')")
            }
            (date, clock, _) => format!("TIMESTAMP AS CAST({date} AS VARCHAR) || ' ' || {clock}"),
        };
    }
    let from = (!guess.field.answers_to(name)).then(|| format!(" FROM {}", literal(&guess.field.path)));
    let format = guess.format.as_deref().map(|format| format!(" FORMAT {}", literal(format)));
    format!("{}{}{}", guess.ty, from.unwrap_or_default(), format.unwrap_or_default())
}

pub fn watermark(time: &str, disorder: Micros) -> String {
    match disorder {
        0 => format!("WATERMARK FOR {time} AS {time}"),
        _ => format!("WATERMARK FOR {time} AS {time} - INTERVAL '{}'", rounded_up(disorder)),
    }
}

fn rounded_up(length: Micros) -> String {
    let unit = [DAY, HOUR, MINUTE].into_iter().find(|unit| length > 2 * unit).unwrap_or(SECOND);
    Interval::in_words((length + unit - 1) / unit * unit)
}

fn advice(clock: Option<&Clock>) -> Vec<String> {
    match clock {
        None => vec![
            "There is no WATERMARK, as no column gives every record a time. Filters work without one; windows, joins"
                .into(),
            "and patterns need it. For a number of seconds, declare TIMESTAMP FORMAT 'epoch_s'.".into(),
        ],
        Some(&Clock { disorder, span, .. }) if disorder > DAY || (disorder > MINUTE && disorder > span / 2) => vec![
            format!(
                "The file is not in the order of time: a record can be {} behind an earlier one, and",
                rounded_up(disorder)
            ),
            "windows wait that long. To keep less in memory, remove the INTERVAL and run with --sort.".into(),
        ],
        Some(_) => Vec::new(),
    }
}

/// For a file whose names do not tell whether a column is the time of day or a duration.
fn finer_clock(sketch: &Sketch, names: &[String]) -> Option<String> {
    let day = &names[sketch.clock.as_ref().filter(|clock| !clock.has_time_of_day)?.column];
    let time = &names[sketch.columns.iter().position(|guess| guess.ty == Type::Interval)?];
    Some(format!(
        "If {time} is the time of day, add the column `event_time AS {day} + {time}` and give it the WATERMARK."
    ))
}

/// The first column of numbers that measure something, with a threshold that at least one record reaches.
pub fn measure<'a>(sketch: &Sketch, names: &'a [String]) -> Option<(&'a str, f64)> {
    const LABELS: [&str; 7] = ["id", "year", "month", "day", "hour", "minute", "code"];
    let is_measure = |name: &str| name.rsplit('_').next().is_none_or(|last| !LABELS.contains(&last));
    let mut measures = names.iter().zip(&sketch.columns).filter(|(name, _)| is_measure(name));
    let (name, greatest) =
        measures.find_map(|(name, guess)| Some((name, guess.greatest.filter(|number| number.abs() < 1e15)?)))?;
    Some((name, if greatest.abs() < 10.0 { greatest } else { greatest.floor() }))
}

/// One that gives at least one alert: the highest values of a measure, if there is one.
fn query(sketch: &Sketch, stream: &str, names: &[String]) -> String {
    let filter = measure(sketch, names).map(|(name, threshold)| format!(" WHERE {name} >= {threshold}"));
    format!("SELECT * FROM {stream}{}", filter.unwrap_or_default())
}

fn comment(text: &str) -> String {
    format!("-- {}\n", printable(text))
}

pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn shell_word(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "=_-./".contains(c));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
