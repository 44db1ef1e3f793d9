//! A `pattern` for a server's log.
//!
//! Nearly every log line is a few words, a time, some *details* such as a level and a thread, and a message. So the
//! pattern is put together: the time that the most lines have in one place, and then the details that the most have
//! after it. The details are optional in the result, so a line without them still has its time and its message.

use std::cmp::Reverse;

use epzilla_model::read::zone_abbreviations;
use regex::Regex;

use super::{FoundBy, Outline, Place};

/// How many lines are looked at, and among how many the first record must be.
const LINES_TRIED: usize = 400;
const FIRST_LINES: usize = 10;
const MOST_WORDS_BEFORE_TIME: usize = 5;

/// A regular expression, and the `FORMAT` of its time if that needs one.
type Layout = (&'static str, Option<&'static str>);

/// Lines that are not made in that way, the more telling first.
const WHOLE_LINES: [Layout; 5] = [
    // The access logs of Apache and nginx
    (
        r#"^(?<client>\S+) \S+ (?<user>\S+) \[(?<ts>[^\]]+)\] "(?<request>(?:[^"\\]|\\.)*)" (?<status>\d+) (?<bytes>\S+) "(?<referer>(?:[^"\\]|\\.)*)" "(?<agent>(?:[^"\\]|\\.)*)""#,
        None,
    ),
    (
        r#"^(?<client>\S+) \S+ (?<user>\S+) \[(?<ts>[^\]]+)\] "(?<request>(?:[^"\\]|\\.)*)" (?<status>\d+) (?<bytes>\S+)"#,
        None,
    ),
    // glog and klog
    (
        r"^(?<level>[IWEF])(?<ts>\d{4} [\d:.]+) +(?<thread>\d+) (?<source>\S+)\] ?(?<message>.*)",
        Some("%m%d %H:%M:%S%.f"),
    ),
    (r"^(?<level>[IWEF])(?<ts>\d{8} [\d:.]+) +(?<thread>\d+) (?<source>\S+)\] ?(?<message>.*)", None),
    // Spark, whose dates alone would not show which number is the year
    (r"^(?<ts>\d\d/\d\d/\d\d [\d:]{8}) (?<level>[A-Z]+) (?<logger>\S+): ?(?<message>.*)", Some("%y/%m/%d %H:%M:%S")),
];

const TIMES: [Layout; 10] = [
    (r"\d{4}[-/.]\d\d[-/.]\d\d[T ]+\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?", None),
    (
        r"(?:[A-Z][a-z]{2} )?[A-Z][a-z]{2} +\d\d?,?(?: \d{4})? \d\d?:\d\d:\d\d(?:[.,]\d+)?(?: [AP]M| (?:19|20)\d\d)?",
        None,
    ),
    (r"\d\d?[-/ ][A-Z][a-z]{2}[-/ ]\d{4}[ :]\d\d:\d\d:\d\d(?:[.,]\d+)?", None),
    (r"\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2},? \d\d?:\d\d:\d\d(?:\.\d+)?(?: [AP]M)?", None),
    (r"\d{6} \d{6}", Some("%y%m%d %H%M%S")),
    (r"\d{6} +\d\d?:\d\d:\d\d", Some("%y%m%d %H:%M:%S")),
    (r"\d{8}-\d\d?:\d\d?:\d\d?", Some("%Y%m%d-%H:%M:%S")),
    (r"\d\d-\d\d \d\d:\d\d:\d\d(?:\.\d+)?", Some("%m-%d %H:%M:%S%.f")),
    (r"\d\d\.\d\d \d\d:\d\d:\d\d", Some("%m.%d %H:%M:%S")),
    (r"1\d{9}(?:\.\d+|\d{3})?", None),
];
const OFFSET: &str = r"(?:Z| ?[+-]\d\d(?::?\d\d)?)?";
const ABBREVIATION: &str = " [A-Z]{3,4}";
const AFTER_TIME: &str = r"(?:\]?[,:]?\s+|[\]:|])";

/// The more telling ones come first.
const DETAILS: [&str; 14] = [
    // PostgreSQL
    r"\[(?<pid>\d+)\] (?:(?<session>\S*@\S*) )?(?<level>[A-Z]+): +",
    // MySQL
    r"(?<thread>\d+) \[(?<level>\w+)\] (?:\[(?<code>MY-\d+)\] \[(?<component>\w+)\] )?",
    // The error logs of nginx and Apache
    r"\[(?<level>\w+)\] (?<pid>\d+)#(?<thread>\d+): ",
    r"\[(?<module>\w*):(?<level>\w+)\] \[pid (?<pid>\d+)[^\]]*\] (?:\[client (?<client>[^\]]+)\] )?",
    // ZooKeeper
    r"(?:\[myid:\d*\] )?- (?<level>\w+) +\[(?<thread>.*?)\] - ",
    // Android
    r"(?<pid>\d+) +(?<thread>\d+) (?<level>[A-Z]) (?<logger>.*?) *: ",
    // HDFS and OpenStack
    r"(?<pid>\d+) (?<level>\w+) (?<logger>[\w.$]+):? ",
    // Spring
    r"(?<level>\w+) (?<pid>\d+) --- (?:\[[^\]]*\] )?\[ *(?<thread>[^\]]*)\] (?<logger>\S+) +: ",
    // log4j, Logback and Python
    r"(?<level>\w+) +\[(?<thread>[^\]]*)\] (?<logger>\w+\.[\w.$]+)(?::| -)? ",
    r"\[(?<thread>[^\]]*)\] (?<level>\w+) +(?:(?<logger>\S+) +- )?",
    r"- (?<logger>\S+) - (?<level>\w+) - ",
    r"(?<level>\w+) +(?<logger>\w+\.[\w.$]+): ",
    // Windows servicing
    r"(?<level>\w+) {2,}(?<component>[A-Z]{3,}) {2,}",
    r"(?:[-|] +)?\[?(?<level>[A-Za-z]+) *\]?(?::\s*| +[-|] +|\s+)",
];

const LEVELS: &str = "trace debug info information notice note system log warn warning error err severe fatal \
    critical crit alert emerg panic verbose fine finer finest config success detail hint statement context query \
    trc dbg inf wrn ftl v d i w e f";

pub(super) struct Log {
    /// Of the first record, counted from 0.
    pub line: usize,
    /// The first record's.
    pub time: String,
    pattern: Regex,
    format: Option<&'static str>,
    has_further_lines: bool,
}

pub(super) fn is_level(word: &str) -> bool {
    let word = word.trim_end_matches(|c: char| c == ':' || c.is_ascii_digit());
    LEVELS.split(' ').any(|level| level.eq_ignore_ascii_case(word))
}

pub(super) fn find(head: &str) -> Option<Log> {
    // An indented line is no record, and a stack trace may have hundreds.
    let is_candidate = |line: &&str| line.starts_with(|c: char| !c.is_whitespace());
    let lines: Vec<_> = head.lines().filter(is_candidate).take(LINES_TRIED).collect();
    let count = |regex: &Regex| lines.iter().filter(|line| regex.is_match(line)).count();
    let starts_early = |regex: &Regex| lines.iter().take(FIRST_LINES).any(|line| regex.is_match(line));
    let compile = |pattern: &str| Regex::new(pattern).ok().filter(starts_early);

    let whole = WHOLE_LINES.iter().filter_map(|&(pattern, format)| Some((compile(pattern)?, format, None)));
    let times = TIMES.iter().filter(|(time, _)| compile(time).is_some());
    let times: Vec<_> = times.map(|&(time, format)| (with_zone(time, format, &lines), format)).collect();
    let starts = (0..=MOST_WORDS_BEFORE_TIME).flat_map(|words| {
        let before: String = (1..=words).map(|nth| format!(r"(?<word_{nth}>\S+)\s+")).collect();
        times.iter().filter_map(move |(time, format)| {
            let start = format!(r"^{before}\[?(?<ts>{time}){AFTER_TIME}");
            Some((compile(&start)?, *format, Some(start)))
        })
    });
    let (regex, format, start) = whole.chain(starts).min_by_key(|(regex, ..)| Reverse(count(regex)))?;
    let matched = count(&regex);
    if 5 * matched < lines.len() || matched < lines.len().min(2) && !regex.is_match(lines[0]) {
        return None;
    }
    let pattern = match start {
        Some(start) => Regex::new(&format!("{start}{}(?<message>.*)", details(&regex, &lines))).ok()?,
        None => regex,
    };
    let mut numbered = head.lines().enumerate();
    let (line, first) = numbered.find_map(|(number, line)| Some((number, pattern.captures(line)?)))?;
    let has_further_lines = pattern.capture_names().any(|name| name == Some("message"))
        && numbered.any(|(_, line)| !line.trim().is_empty() && !pattern.is_match(line));
    Some(Log { line, time: first["ts"].into(), pattern, format, has_further_lines })
}

/// A word in capitals after the time is taken for its zone only if each such word is one.
fn with_zone(time: &str, format: Option<&str>, lines: &[&str]) -> String {
    let Some(named) = Regex::new(&format!(r"{time}\b({ABBREVIATION}\b)?")).ok().filter(|_| format.is_none()) else {
        return time.into();
    };
    let is_zone = |word: &str| zone_abbreviations().any(|(name, _)| name.eq_ignore_ascii_case(word.trim()));
    let mut found = lines.iter().filter_map(|line| named.captures(line)).peekable();
    let has_zones = found.peek().is_some() && found.all(|time| time.get(1).is_some_and(|word| is_zone(word.as_str())));
    format!("{time}{}", if has_zones { ABBREVIATION } else { OFFSET })
}

/// Those that show a level in the most lines, if that is at least two thirds of them.
fn details(start: &Regex, lines: &[&str]) -> String {
    let rests: Vec<_> = lines.iter().filter_map(|line| Some(&line[start.find(line)?.end()..])).collect();
    let count = |details: &str| {
        let Ok(regex) = Regex::new(&format!("^{details}")) else { return 0 };
        rests.iter().filter(|rest| regex.captures(rest).is_some_and(|found| is_level(&found["level"]))).count()
    };
    let best = DETAILS.iter().map(|details| (Reverse(count(details)), details)).min_by_key(|(count, _)| *count);
    let best = best.filter(|(Reverse(count), _)| 3 * count >= 2 * rests.len());
    best.map_or(String::new(), |(_, details)| format!("(?:{details})?"))
}

impl Log {
    pub fn has_levels(&self) -> bool {
        self.pattern.capture_names().any(|name| name == Some("level"))
    }

    pub fn outline(self) -> Outline {
        let place = |name| Place { format: self.format.filter(|_| name == "ts"), ..Place::new(name, FoundBy::AnyCase) };
        let places = self.pattern.capture_names().flatten().map(place).collect();
        let mut options = vec![("pattern", self.pattern.as_str().into())];
        options.extend(self.has_further_lines.then(|| ("multiline", "true".into())));
        Outline { places, options, ..Outline::default() }
    }
}
