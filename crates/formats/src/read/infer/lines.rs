//! The layout of lines that name their own fields, as logfmt and syslog do, and of lines that have none.

use epzilla_model::read::SYSLOG_FIELDS;
use epzilla_model::{Name, Type};
use foldhash::HashSet;

use super::logs::is_level;
use super::{FoundBy, MAX_COLUMNS, Outline, Place, Stated};
use crate::read::{logfmt, syslog};

/// So many lines show whether a file is of a format.
const LINES_TRIED: usize = 200;

fn records(head: &str) -> impl Iterator<Item = &str> {
    head.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#'))
}

/// Whether at least so many tenths of the first lines pass the test.
fn mostly(head: &str, tenths: usize, test: impl Fn(&str) -> bool) -> bool {
    let tried = || records(head).take(LINES_TRIED);
    let passed = tried().filter(|line| test(line)).count();
    passed > 0 && 10 * passed >= tenths * tried().count()
}

/// With the keys that the head has.
pub(super) fn logfmt(head: &str) -> Option<Outline> {
    if !mostly(head, 7, |line| logfmt::keys(line).is_some()) {
        return None;
    }
    let mut seen = HashSet::default();
    let keys = records(head).filter_map(logfmt::keys).flatten().filter(|key| seen.insert(Name::new(key)));
    let places = keys.take(MAX_COLUMNS).map(|key| Place::new(key, FoundBy::AnyCase)).collect();
    Some(Outline { places, options: vec![("format", "logfmt".into())], ..Outline::default() })
}

/// With the fields that the head has.
pub(super) fn syslog(head: &str) -> Option<Outline> {
    let has_level_for_host =
        |line: &str| syslog::parse(line).is_some_and(|[_, host, ..]| host.is_some_and(|it| is_level(&it)));
    let is_telling = |line: &str| syslog::is_plainly_message(line) && !has_level_for_host(line);
    if !mostly(head, 5, is_telling) || !mostly(head, 8, |line| syslog::parse(line).is_some()) {
        return None;
    }
    let mut is_there = [false; SYSLOG_FIELDS.len()];
    for message in records(head).filter_map(syslog::parse) {
        is_there.iter_mut().zip(message).for_each(|(is_there, value)| *is_there |= value.is_some());
    }
    let fields = SYSLOG_FIELDS.iter().zip(is_there).filter(|(_, is_there)| *is_there);
    let places = fields.map(|(name, _)| Place::new(name, FoundBy::AnyCase)).collect();
    Some(Outline { places, options: vec![("format", "syslog".into())], ..Outline::default() })
}

/// From the `#types` line, which has a word for each of the `names`.
pub(super) fn state_zeek_types(head: &str, names: &[String], places: &mut [Place]) {
    let mut directives = head.lines().take_while(|line| line.starts_with('#'));
    let Some(line) = directives.find_map(|line| line.strip_prefix("#types")) else { return };
    let Some(separator) = line.chars().next() else { return };
    for (name, word) in names.iter().zip(line.split(separator).skip(1)) {
        if let Some(place) = places.iter_mut().find(|place| place.labels[0] == *name) {
            place.stated = Some(Stated { ty: zeek_type(word.trim()), may_hold_times: false });
            place.format = (word.trim() == "time").then(|| "epoch_s".into());
        }
    }
}

fn zeek_type(word: &str) -> Type {
    let scalar = |word| match word {
        "count" | "int" | "port" => Type::BigInt,
        "double" | "interval" => Type::Double,
        "bool" => Type::Boolean,
        "addr" | "subnet" => Type::Inet,
        "time" => Type::Timestamp,
        _ => Type::Varchar,
    };
    word.split_once('[').map_or(scalar(word), |(_, element)| scalar(element.trim_end_matches(']')).array())
}

pub(super) fn whole() -> Outline {
    Outline {
        places: vec![Place::new("line", FoundBy::Position)],
        options: vec![("format", "text".into())],
        doubts: vec![
            "this is neither JSON nor a table, so each line is one value; the option `pattern` splits it".into(),
        ],
        ..Outline::default()
    }
}
