//! A `pattern` for a server's log.
//!
//! Nearly every log line is a few words, a time, some *details* such as a level and a thread, and a message. So the
//! pattern is put together: the time that the most lines have in one place, and then the details that the most have
//! after it. The details are optional in the result, so a line without them still has its time and its message.

use std::cmp::Reverse;

use epzilla_model::read::quote;
use regex::Regex;

use super::endings::{self, WholeTime};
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
        r#"^(?<client>\S+) \S+ (?<user>-|[^-\s][^\[]*?) \[(?<ts>[^\]]+)\] "(?<request>(?:[^"\\]|\\.)*)" (?<status>\d+) (?<bytes>\S+) "(?<referer>(?:[^"\\]|\\.)*)" "(?<agent>(?:[^"\\]|\\.)*)""#,
        None,
    ),
    (
        r#"^(?<client>\S+) \S+ (?<user>-|[^-\s][^\[]*?) \[(?<ts>[^\]]+)\] "(?<request>(?:[^"\\]|\\.)*)" (?<status>\d+) (?<bytes>\S+)"#,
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

const TIMES: [Layout; 11] = [
    (r"\d{4}[-/.]\d\d[-/.]\d\d[T ]+\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?", None),
    (r"(?:[A-Z][a-z]{2} )?[A-Z][a-z]{2} +\d\d?,?(?: \d{4})? \d\d?:\d\d:\d\d(?:[.,]\d+)?(?: (?:19|20)\d\d\b)?", None),
    (r"\d\d?[-/ ][A-Z][a-z]{2}[-/ ]\d{4}[ :]\d\d:\d\d:\d\d(?:[.,]\d+)?", None),
    (r"\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2},? \d\d?:\d\d:\d\d(?:\.\d+)?", None),
    (r"\d{6} \d{6}\b", Some("%y%m%d %H%M%S")),
    (r"\d{6} +\d\d?:\d\d:\d\d", Some("%y%m%d %H:%M:%S")),
    (r"\d{8}-\d\d?:\d\d?:\d\d?:\d{1,3}\b", Some("%Y%m%d-%H:%M:%S:%-g")),
    (r"\d{8}-\d\d?:\d\d?:\d\d?", Some("%Y%m%d-%H:%M:%S")),
    (r"\d\d-\d\d \d\d:\d\d:\d\d(?:\.\d+)?", Some("%m-%d %H:%M:%S%.f")),
    (r"\d\d\.\d\d \d\d:\d\d:\d\d", Some("%m.%d %H:%M:%S")),
    (r"1\d{9}(?:\.\d+|\d{3})?\b", None),
];
const AFTER_TIME: &str = r"(?:\]?[,:]?\s+|[\]:|])";

/// The more telling ones come first.
const DETAILS: [&str; 15] = [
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
    // Elasticsearch and the JVM
    r"\[(?<level>\w+) *\]\[(?<logger>[^\]]*?) *\] ?",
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
    format: Option<String>,
    has_further_lines: bool,
    doubts: Vec<String>,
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
    let all_lines: Vec<_> = head.lines().filter(is_candidate).collect();
    let times = TIMES.iter().filter(|(time, _)| compile(time).is_some());
    let times: Vec<_> = times.map(|&(time, format)| endings::complete(time, format, &all_lines)).collect();
    let starts = (0..=MOST_WORDS_BEFORE_TIME).flat_map(|words| {
        let before: String = (1..=words).map(|nth| format!(r"(?<word_{nth}>\S+)\s+")).collect();
        times.iter().filter_map(move |time| {
            // Cisco marks the time of a clock that is not set with a star.
            let start = format!(r"^{before}[\[*]?(?<ts>{})", time.regex);
            Some((compile(&format!(r"{start}(?:{AFTER_TIME}|\[)"))?, time.format.as_deref(), Some((start, time))))
        })
    });
    let (regex, format, start) = whole.chain(starts).min_by_key(|(regex, ..)| Reverse(count(regex)))?;
    let matched = count(&regex);
    if 5 * matched < lines.len() || matched < lines.len().min(2) && !regex.is_match(lines[0]) {
        return None;
    }
    let (pattern, mut doubts) = match start {
        Some((start, WholeTime { doubts, .. })) => {
            // If anything had to follow the time, a line without that would match with a part of its time.
            let start = Regex::new(&format!("{start}{AFTER_TIME}?")).ok()?;
            (Regex::new(&format!("{start}{}(?<message>.*)", details(&start, &lines))).ok()?, doubts.clone())
        }
        None => (regex, Vec::new()),
    };
    let mut numbered = head.lines().enumerate();
    let (line, first) = numbered.find_map(|(number, line)| Some((number, pattern.captures(line)?)))?;
    let others: Vec<_> = numbered.filter(|(_, line)| !line.trim().is_empty() && !pattern.is_match(line)).collect();
    let has_further_lines =
        pattern.capture_names().any(|name| name == Some("message")) && are_further_lines(&others, &mut doubts);
    let mut time = &first["ts"];
    // In `08:00:00,5,a` the number is a cell, and no fraction.
    if first.name("message").is_some_and(|message| message.as_str().starts_with(',')) {
        time = time.split(',').next().unwrap_or(time);
    }
    Some(Log { line, time: time.into(), pattern, format: format.map(String::from), has_further_lines, doubts })
}

/// Whether any of the lines that do not match, each with its number, is part of the record before it. One that has a
/// time near its start is rather a record in another layout, which is better rejected than hidden in a message.
fn are_further_lines(others: &[(usize, &str)], doubts: &mut Vec<String>) -> bool {
    let Ok(timed) = Regex::new(r"^(?:\S.{0,60})?\d:\d\d:\d\d") else { return !others.is_empty() };
    let records: Vec<_> = others.iter().filter(|(_, line)| timed.is_match(line)).collect();
    let has_further_lines = records.len() < others.len();
    if let Some((number, line)) = records.first().filter(|_| has_further_lines) {
        doubts.push(format!(
            "`multiline` adds lines with a time in another layout to the record before them: {} at the start of the \
             file, from line {}, {}; widen the `pattern` if they are records",
            records.len(),
            number + 1,
            quote(line)
        ));
    }
    has_further_lines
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
    /// Whether it is a log even if its lines split into cells: it has levels, or milliseconds as only logs write them.
    pub fn is_evident(&self) -> bool {
        self.pattern.capture_names().any(|name| name == Some("level"))
            || self.format.as_ref().is_some_and(|format| format.ends_with("%-g"))
    }

    pub fn outline(self) -> Outline {
        let place =
            |name| Place { format: self.format.clone().filter(|_| name == "ts"), ..Place::new(name, FoundBy::AnyCase) };
        let places = self.pattern.capture_names().flatten().map(place).collect();
        let mut options = vec![("pattern", self.pattern.as_str().into())];
        options.extend(self.has_further_lines.then(|| ("multiline", "true".into())));
        Outline { places, options, doubts: self.doubts, ..Outline::default() }
    }
}
