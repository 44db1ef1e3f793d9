//! From what the columns have shown to their types, the options that they need, and the time column.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use epzilla_model::Type;
use epzilla_model::read::quote;

use super::pairs::Pair;
use super::profile::{Fit, Profile, Times};
use super::readings::{Reading, Readings};
use super::{Clock, FoundBy, Guess, Outline, Place, Sketch, words};

/// Words in the name of a column that holds times.
const TIME_WORDS: [&str; 12] =
    ["ts", "t", "dt", "at", "when", "clock", "day", "epoch", "created", "updated", "modified", "expires"];
/// The starts of words in the name of a time other than the event's own.
const SIDE_WORDS: [&str; 11] =
    ["updat", "modif", "expir", "birth", "dob", "end", "due", "last", "next", "ingest", "until"];
/// Words in the name of a column that holds the zone of a time.
const ZONE_WORDS: [&str; 5] = ["tz", "zone", "timezone", "utcoffset", "zeitzone"];
/// Only `strptime` gives a clock's reading, which `AT TIME ZONE` then places in the zone.
const IN_ZONE: &str = "strptime(strftime(CAST(... AS TIMESTAMP), '%F %T.%f'), '%F %T.%f') AT TIME ZONE 'Europe/Berlin'";

type Columns = [(Place, Profile)];

pub(super) fn sketch(
    outline: Outline,
    columns: Vec<(Place, Profile)>,
    pairs: &[Pair],
    records: u64,
    readings: &Readings,
) -> Sketch {
    let Outline { options, delimiter, doubts, is_in_utc, .. } = outline;
    let mut sketch = Sketch { columns: Vec::new(), options, clock: None, records, doubts };
    let nullstr = nullstr(&columns, readings, &mut sketch);
    let mark = decimal_mark(&columns, delimiter, readings, &mut sketch);
    let (mut clocks, mut chosen, mut whole_days) = (Vec::new(), BTreeMap::new(), BTreeSet::new());
    for (field, profile) in columns {
        let is_typed = !profile.holds_objects && profile.null_words.iter().all(|word| Some(word) == nullstr.as_ref());
        let fits: Vec<_> = fits(&field, &profile, readings)
            .filter(|(reading, _)| is_typed && reading.mark.is_none_or(|own| own == mark))
            .collect();
        let ty = field.stated.as_ref().map_or(Type::Varchar, |stated| stated.ty.clone());
        let format = field.format.clone().filter(|_| ty == Type::Timestamp);
        let is_unknown = profile.values == 0 && !profile.holds_objects && field.stated.is_none();
        let mut guess = Guess { field, ty, format, is_unknown, greatest: None, joins: None, clock_digits: None };
        if let Some((reading, fit)) = choose(&fits, &guess.field, &mut sketch.doubts) {
            (guess.ty, guess.format, guess.greatest) = (reading.ty.clone(), reading.format.clone(), fit.greatest);
            if guess.ty == Type::Timestamp {
                chosen.insert(sketch.columns.len(), fit.reading);
                whole_days.extend(fit.times.is_always_midnight.then_some(sketch.columns.len()));
                if fit.calendar.is_some() {
                    sketch.doubts.push(format!(
                        "the times in {} name no year, so it is taken from when the file was last changed; \
                         the option `year` sets that of the first",
                        quote(&guess.field.path)
                    ));
                }
                clocks.push((sketch.columns.len(), fit.times, records.saturating_sub(profile.values)));
                guess.ty = if fit.times.has_time_of_day || reading.needs_name { Type::Timestamp } else { Type::Date };
            } else if guess.ty.element().is_some() && !profile.has_elements && guess.field.stated.is_none() {
                guess.ty = Type::Varchar.array();
            }
        } else if let Some(word) = profile.first_word.as_ref().filter(|_| profile.words <= profile.values / 10)
            && guess.field.stated.is_none()
        {
            let path = quote(&guess.field.path);
            sketch
                .doubts
                .push(format!("{path} is text, as it has a few values such as {word} among its numbers or times"));
        }
        sketch.columns.push(guess);
    }
    for ways in pairs.chunk_by(|one, other| (one.date, one.clock) == (other.date, other.clock)) {
        let pair = &ways[0];
        match chosen.get(&pair.date).map(|&reading| ways.iter().find_map(|way| Some((way, way.times(reading)?)))) {
            Some(Some((pair, times))) => {
                clocks.retain(|&(column, ..)| column != pair.date && column != pair.clock);
                clocks.push((sketch.columns.len(), times, records.saturating_sub(pair.values + pair.unreadable)));
                doubt_join(pair, is_in_utc, &mut sketch);
                join(pair, &mut sketch.columns);
            }
            Some(None) if pair.subject.is_some() && whole_days.contains(&pair.date) => {
                let [date, clock] = [pair.date, pair.clock].map(|column| &sketch.columns[column]);
                if clock.ty != Type::Timestamp {
                    let (date, clock) = (quote(&date.field.path), quote(&clock.field.path));
                    sketch.doubts.push(format!("{clock} is not always a time of day, so it is not joined with {date}"));
                }
            }
            _ => {}
        }
    }
    set_clock(&clocks, &mut sketch);
    sketch
}

fn doubt_join(pair: &Pair, is_in_utc: bool, sketch: &mut Sketch) {
    let [date, clock] = [pair.date, pair.clock].map(|column| quote(&sketch.columns[column].field.path));
    if let Some(digits) = pair.digits {
        let layout = &"HHMMSS"[..digits];
        sketch.doubts.push(format!("that {clock} is a time of day, {layout} without leading zeros, is a guess"));
    }
    if let Some(first) = &pair.first_unreadable {
        sketch.doubts.push(format!(
            "{clock} is no time of day in {} of the records, such as {first}, and those will be rejected",
            pair.unreadable
        ));
    }
    if !is_in_utc && !pair.knows_zone {
        let is_zone = |guess: &&Guess| name_words(&guess.field).iter().any(|word| ZONE_WORDS.contains(&&**word));
        let ignored = match sketch.columns.iter().find(is_zone) {
            Some(zone) => format!("{} and the option `timezone` say", quote(&zone.field.path)),
            None => "the option `timezone` says".into(),
        };
        sketch.doubts.push(format!(
            "{date} and {clock} are joined as a time in UTC, whatever {ignored}; for local times, \
             change `AS ...` to `AS {IN_ZONE}`"
        ));
    }
}

/// Adds the column that is computed from a date and a time of day.
fn join(pair: &Pair, columns: &mut Vec<Guess>) {
    columns[pair.date].ty = Type::Date;
    let clock = &mut columns[pair.clock];
    if clock.ty != Type::Interval {
        (clock.ty, clock.format, clock.greatest) = (Type::Varchar, None, None);
    }
    let subject = pair.subject.as_deref().filter(|subject| !subject.is_empty());
    let field = Place::new(&subject.map_or("event_time".into(), |subject| format!("{subject}_at")), FoundBy::Position);
    columns.push(Guess {
        field,
        ty: Type::Timestamp,
        format: None,
        is_unknown: false,
        greatest: None,
        joins: Some((pair.date, pair.clock)),
        clock_digits: pair.digits,
    });
}

/// The readings that suit a column's values and its name.
fn fits<'a>(
    place: &Place,
    profile: &'a Profile,
    readings: &'a Readings,
) -> impl Iterator<Item = (&'a Reading, &'a Fit)> + use<'a> {
    let (format, stated) = (place.format.clone(), place.stated.clone());
    let is_named = is_named_as_time(place) || stated.as_ref().is_some_and(|stated| stated.ty == Type::Timestamp);
    profile
        .fits
        .iter()
        .map(|fit| (&readings.0[fit.reading], fit))
        .filter(move |(reading, _)| is_named || !reading.needs_name)
        .filter(move |(reading, _)| format.is_none() || reading.format == format)
        .filter(move |(reading, _)| {
            stated.as_ref().is_none_or(|it| reading.ty == it.ty || it.may_hold_times && reading.ty == Type::Timestamp)
        })
}

fn name_words(place: &Place) -> Vec<String> {
    place.labels.last().map(|label| words(label)).unwrap_or_default()
}

fn is_named_as_time(place: &Place) -> bool {
    let is_telling = |word: &String| {
        TIME_WORDS.contains(&&**word) || ["time", "date", "stamp"].iter().any(|part| word.contains(part))
    };
    name_words(place).iter().any(is_telling)
}

/// The first reading. Where layouts give different times, the one that puts them in the best order.
fn choose<'a>(
    fits: &[(&'a Reading, &'a Fit)],
    place: &Place,
    doubts: &mut Vec<String>,
) -> Option<(&'a Reading, &'a Fit)> {
    let first = *fits.first()?;
    if first.0.format.is_none() || first.0.needs_name {
        return Some(first);
    }
    let layouts = || fits.iter().filter_map(|&(reading, fit)| Some((reading.format.as_deref()?, reading, fit)));
    let (format, reading, fit) =
        layouts().min_by_key(|(_, _, fit)| (fit.times.disorder, fit.times.is_finer_than_months, fit.times.span()))?;
    let date = |layout: &str| layout.split([' ', ',', 'T']).next().map(str::to_owned);
    if let Some((rival, ..)) = layouts().find(|(other, ..)| date(other) != date(format)) {
        doubts.push(format!(
            "the dates in {} do not show which number is the day: FORMAT '{format}' is a guess, and '{rival}' fits as well",
            quote(&place.path)
        ));
    }
    Some((reading, fit))
}

/// The one word that makes the most columns more than text.
fn nullstr(columns: &Columns, readings: &Readings, sketch: &mut Sketch) -> Option<String> {
    let is_typed = |(place, profile): &&(Place, Profile)| fits(place, profile, readings).next().is_some();
    let mut votes = BTreeMap::<&String, usize>::new();
    for (_, profile) in columns.iter().filter(is_typed).filter(|(_, profile)| profile.null_words.len() == 1) {
        profile.null_words.iter().for_each(|word| *votes.entry(word).or_default() += 1);
    }
    let word = votes.into_iter().max_by_key(|&(_, votes)| votes).map(|(word, _)| word);
    for column @ (place, profile) in columns {
        let path = quote(&place.path);
        if let Some(other) = profile.null_words.iter().find(|&other| Some(other) != word && is_typed(&column)) {
            sketch.doubts.push(format!("{path} is text only because of '{other}', and there can be only one nullstr"));
        } else if let Some(word) =
            word.filter(|&word| profile.null_words.contains(word) && !is_typed(&column) && profile.values > 0)
        {
            sketch.doubts.push(format!("'{word}' is read as NULL in the text column {path} too"));
        }
    }
    sketch.options.extend(word.map(|word| ("nullstr", word.clone())));
    word.cloned()
}

/// Declares the mark if some number has two readings, unless that is `1.234` in a file that knows no decimal comma.
fn decimal_mark(columns: &Columns, delimiter: Option<u8>, readings: &Readings, sketch: &mut Sketch) -> char {
    let is_numeric = |(place, profile): &&(Place, Profile)| {
        fits(place, profile, readings).next().is_some_and(|(reading, _)| reading.mark.is_some())
    };
    let numeric = || columns.iter().filter(is_numeric).map(|(_, profile)| profile);
    let shown: BTreeSet<char> = numeric().flat_map(|profile| profile.decimal_marks.iter().copied()).collect();
    let doubtful: BTreeSet<char> = numeric().flat_map(|profile| profile.doubtful_marks.iter().copied()).collect();
    let has_semicolons = delimiter == Some(b';');
    let mark = match (shown.contains(&'.'), shown.contains(&',')) {
        (false, true) => ',',
        (false, false) if has_semicolons && doubtful.contains(&',') => ',',
        _ => '.',
    };
    if let Some(unclear) = doubtful.first().filter(|&&first| first == ',' || shown.contains(&',') || has_semicolons) {
        sketch.options.push(("decimal_separator", mark.into()));
        if shown.len() != 1 {
            sketch.doubts.push(format!(
                "the numbers do not show whether 1{unclear}234 has a fraction: decimal_separator = '{mark}' is a guess"
            ));
        }
    }
    mark
}

/// Each of `clocks` is a column of times, and how many records have none in it.
fn set_clock(clocks: &[(usize, Times, u64)], sketch: &mut Sketch) {
    let merit = |&&(column, times, gaps): &&(usize, Times, u64)| {
        let place = &sketch.columns[column].field;
        let is_aside = name_words(place).iter().any(|word| SIDE_WORDS.iter().any(|side| word.starts_with(side)));
        let is_orderly = times.disorder <= times.span() / 10;
        (
            gaps == 0,
            times.span() > 0,
            !is_aside,
            is_orderly,
            times.has_time_of_day,
            is_named_as_time(place),
            Reverse(column),
        )
    };
    match clocks.iter().max_by_key(merit) {
        Some(&(column, times, 0)) => {
            sketch.columns[column].ty = Type::Timestamp;
            sketch.clock = Some(Clock {
                column,
                disorder: times.disorder,
                span: times.span(),
                has_time_of_day: times.has_time_of_day,
            });
        }
        Some(&(column, _, gaps)) => sketch.doubts.push(format!(
            "{} has no time in {gaps} of the records, which a WATERMARK for it would reject",
            quote(&sketch.columns[column].field.path)
        )),
        None => {}
    }
}
