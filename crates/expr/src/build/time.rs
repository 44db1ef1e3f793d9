//! The functions of time whose unit, zone or format is prepared once.

use epzilla_model::{DAY, Date, Interval, Micros, Type, Value};
use rust_decimal::Decimal;

use super::coerce::{cast, expect};
use super::operator::{BinaryOp, binary};
use super::overload::resolve;
use super::{Built, TypeError, Typed};
use crate::Expr;
use crate::function::Kind;
use crate::function::calendar::Unit;
use crate::function::grid::Grid;
use crate::function::layout::Layout;
use crate::function::zone::Zone;

const LONGEST_WINDOW: Micros = 3_660_000 * DAY;

/// The start or the end of the window `[start, end)` that holds a time. Windows are aligned to the epoch, or to the
/// wall clock of a zone, and start `offset` after that.
pub fn window_edge(time: Typed, size: Interval, offset: Micros, zone: Option<&str>, end: bool) -> Built {
    let (size, grid) = match size {
        Interval { months: 0, micros: size @ 1..=LONGEST_WINDOW } => {
            (size, Grid { months: 0, offset: offset.rem_euclid(size) })
        }
        Interval { months: months @ 1..=120_000, micros: 0 } if offset.unsigned_abs() < 28 * DAY as u64 => {
            let grid = Grid { months, offset };
            (grid.longest(), grid)
        }
        Interval { months: 1..=120_000, micros: 0 } => {
            return Err(TypeError::new("months can be moved by less than 28 days").help("write a smaller offset"));
        }
        _ => {
            let help = "write one such as INTERVAL '5' MINUTE or INTERVAL '1' MONTH";
            return Err(TypeError::new(
                "a window's size is more than zero and at most 10,000 years, in months or in less",
            )
            .help(help));
        }
    };
    let grid = Some(grid).filter(|grid| *grid != Grid::default());
    let kind = Kind::WindowEdge { size, zone: zone.map(zone_named).transpose()?, end, grid };
    Ok(Typed::applied(kind, [timestamp(time, "a window's time")?], Type::Timestamp))
}

/// Without an `origin`, as DuckDB's `time_bucket`, whose weeks start on Monday.
pub(super) fn date_bin(size: Typed, time: Typed, origin: Option<Typed>) -> Built {
    let size = expect(size, Type::Interval, "the size of a bin")?;
    let origin = origin.map(|origin| timestamp(origin, "the origin of the bins")).transpose()?;
    let monday = Date::from_civil(2000, 1, 3).start();
    match (size.expr.as_literal(), origin.as_ref().map(|origin| origin.expr.as_literal())) {
        (Some(&Value::Interval(size)), None) => {
            window_edge(time, size, if size.months == 0 { monday.0 } else { 0 }, None, false)
        }
        (Some(&Value::Interval(size @ Interval { months: 0, .. })), Some(Some(Value::Timestamp(origin)))) => {
            window_edge(time, size, origin.0, None, false)
        }
        _ => Err(TypeError::new("the size and the origin of bins must be constants, and an origin takes no months")
            .help("write `date_bin('15 minutes', ts, '2000-01-01')`, or `date_trunc('month', ts)`")),
    }
}

pub(super) fn timestamp_diff(unit: &Typed, from: Typed, to: Typed) -> Built {
    let times = [timestamp(from, "the start of `timestampdiff`")?, timestamp(to, "the end of `timestampdiff`")?];
    Ok(Typed::applied(Kind::Elapsed(self::unit(unit)?), times, Type::BigInt))
}

pub(super) fn timestamp_add(unit: &Typed, count: Typed, time: Typed) -> Built {
    let length = resolve("*", vec![Typed::literal(Value::Interval(self::unit(unit)?.length())), count])?;
    binary(BinaryOp::Add, timestamp(time, "the time of `timestampadd`")?, length)
}

/// The first start of a unit that is not before the time.
pub(super) fn date_ceil(unit: &Typed, time: Typed) -> Built {
    let before = Typed { expr: timestamp(time, "the time of `ceil`")?.expr.shifted(-1), ty: Type::Timestamp };
    timestamp_add(unit, Typed::literal(Value::BigInt(1)), date_trunc(unit, before, None)?)
}

/// What the wall clock reads at an instant; or, applied to such a reading in the same zone, the instant again.
pub fn at_time_zone(time: Typed, zone: Typed) -> Built {
    let time = timestamp(time, "the left side of AT TIME ZONE")?;
    let back = wall_clock_zone(&time.expr) == Some(&zone.expr) || is_read_without_zone(&time.expr);
    convert(time, zone, back)
}

/// The instant at which the zone's wall clock has this reading.
pub fn from_time_zone(reading: Typed, zone: Typed) -> Built {
    convert(timestamp(reading, "the left side of AT TIME ZONE")?, zone, true)
}

fn convert(time: Typed, zone: Typed, back: bool) -> Built {
    let name = expect(zone, Type::Varchar, "a time zone")?;
    let zone = name.as_text().map(zone_named).transpose()?;
    Ok(Typed::applied(Kind::Convert { zone, back }, [time, name], Type::Timestamp))
}

fn zone_named(name: &str) -> Result<Zone, TypeError> {
    Zone::named(name).map_err(|fault| TypeError::from(fault).help("write a name such as 'Europe/Berlin' or 'UTC'"))
}

/// The zone whose wall clock an expression reads, if it does. PostgreSQL knows such a reading by its type; with one
/// type of timestamp, only its origin tells.
pub(super) fn wall_clock_zone(time: &Expr) -> Option<&Expr> {
    let keeps_origin = match time {
        Expr::Call(function, arguments) => match &*function.0 {
            Kind::Convert { back, .. } => return arguments.get(1).filter(|_| !back),
            Kind::Truncate(_) | Kind::Cast { to: Type::Timestamp | Type::Date, .. } => true,
            Kind::Builtin(builtin) => builtin.is_operator() && matches!(builtin.result, Type::Timestamp | Type::Date),
            _ => false,
        },
        other => matches!(other, Expr::Shift(..)),
    };
    if keeps_origin { time.children().iter().find_map(wall_clock_zone) } else { None }
}

/// Whether it is a `strptime` whose formats have no zone, and so gives the reading of some wall clock.
pub(super) fn is_read_without_zone(time: &Expr) -> bool {
    let Expr::Call(function, _) = time else { return false };
    matches!(&*function.0, Kind::ReadTime { layouts, .. } if !layouts.iter().any(|layout| layout.has_zone))
}

/// As in DuckDB, the format may come first.
pub(super) fn strftime(first: Typed, second: Typed) -> Built {
    let is_swapped = first.ty == Type::Varchar && second.ty != Type::Varchar;
    let (time, format) = if is_swapped { (second, first) } else { (first, second) };
    let layout = layout(format.as_text())?;
    if layout.has_zone && wall_clock_zone(&time.expr).is_some() {
        return Err(TypeError::new("AT TIME ZONE gives a wall clock's reading, which has no offset for `%z` or `%Z`")
            .help("write the zone's name as plain text in the format, or remove AT TIME ZONE to print UTC"));
    }
    let kind = Kind::WriteTime(layout);
    Ok(Typed::applied(kind, [timestamp(time, "the time of `strftime`")?, format], Type::Varchar))
}

/// `formats` is one, or an array of them.
pub(super) fn strptime(text: Typed, formats: Typed, or_null: bool) -> Built {
    let layouts = match formats.expr.as_literal().and_then(Value::as_array) {
        Some(formats @ [_, ..]) => formats.iter().map(|format| layout(format.as_str())).collect::<Result<_, _>>()?,
        _ => vec![layout(formats.as_text())?],
    };
    let text =
        expect(text, Type::Varchar, "the text of `strptime`").map_err(|error| error.help("write `x::VARCHAR`"))?;
    Ok(Typed::applied(Kind::ReadTime { layouts, or_null }, [text, formats], Type::Timestamp))
}

fn layout(format: Option<&str>) -> Result<Layout, TypeError> {
    let built = format.ok_or_else(|| TypeError::new("the format must be a text constant"));
    built
        .and_then(|format| Ok(Layout::new(format)?))
        .map_err(|error| error.help("write one such as '%Y-%m-%d %H:%M:%S'"))
}

/// Gives a `DECIMAL`, as in PostgreSQL, so that seconds keep their fraction and dividing a field does not truncate.
pub(super) fn extract(field: &Typed, source: Typed) -> Built {
    let word = word(field)?;
    let (function, scale) = match Unit::named(&word).map_or(&*word, |unit| unit.name) {
        "epoch" => return resolve("epoch", vec![source]),
        "second" => ("microsecond", 6),
        "millisecond" => ("microsecond", 3),
        "dow" | "dayofweek" | "day_of_week" => ("dayofweek", 0),
        "doy" | "dayofyear" | "day_of_year" => ("dayofyear", 0),
        name if name == "isodow" || name == "isoyear" || Unit::named(name).is_some() => (name, 0),
        _ => return Err(unknown_unit(&word, &["epoch", "dow", "isodow", "doy", "isoyear"])),
    };
    let count = cast(resolve(function, vec![source])?, Type::Decimal(None), false)?;
    if scale == 0 {
        return Ok(count);
    }
    resolve("/", vec![count, Typed::literal(Value::Decimal(Decimal::from(10_i64.pow(scale))))])
}

pub(super) fn date_trunc(unit: &Typed, time: Typed, zone: Option<Typed>) -> Built {
    let (unit, time) = (self::unit(unit)?, timestamp(time, "the time of `date_trunc`")?);
    let truncate = |time| Typed::applied(Kind::Truncate(unit), [time], Type::Timestamp);
    let Some(zone) = zone else { return Ok(truncate(time)) };
    match (unit.within_day(), zone.as_text()) {
        (Some(size), Some(zone)) => window_edge(time, Interval::of(size), 0, Some(zone), false),
        _ => {
            zone.check_repeats(2)?;
            convert(truncate(convert(time, zone.clone(), false)?), zone, true)
        }
    }
}

pub(super) fn date_diff(unit: &Typed, from: Typed, to: Typed) -> Built {
    let times = [timestamp(from, "the start of `date_diff`")?, timestamp(to, "the end of `date_diff`")?];
    Ok(Typed::applied(Kind::Boundaries(self::unit(unit)?), times, Type::BigInt))
}

pub(super) fn timestamp(time: Typed, role: &str) -> Built {
    expect(time, Type::Timestamp, role)
}

fn word(unit: &Typed) -> Result<String, TypeError> {
    let word = unit.as_text().map(|word| word.trim().to_ascii_lowercase());
    word.ok_or_else(|| TypeError::new("the unit must be a text constant").help("write it first, in quotes: 'hour'"))
}

fn unit(unit: &Typed) -> Result<Unit, TypeError> {
    let word = word(unit)?;
    Unit::named(&word).ok_or_else(|| unknown_unit(&word, &[]))
}

fn unknown_unit(word: &str, others: &[&'static str]) -> TypeError {
    let known: Vec<&str> = Unit::names().chain(others.iter().copied()).collect();
    TypeError::new(format!("`{word}` is not a unit of time")).help(format!("use one of {}", known.join(", ")))
}
