//! The grammar of a scenario: a step starts at the left margin, and the indented lines under it are its body.

use epzilla_sql::{Diagnostic, Severity};

use super::markdown::{self, indentation};
use super::page::Page;

const KEYWORDS: [&str; 8] = ["test", "rules", "send", "change", "advance", "silence", "end", "expect"];
const REASONS: [&str; 5] = ["malformed", "late", "error", "limit", "withdrawn"];

pub struct Script<'a> {
    pub name: &'a str,
    /// The line that starts it.
    pub at: &'a str,
    /// The shared steps, and then its own.
    pub steps: Vec<Step<'a>>,
}

#[derive(Clone)]
pub struct Step<'a> {
    /// Its first line.
    pub at: &'a str,
    pub kind: Kind<'a>,
}

#[derive(Clone)]
pub enum Kind<'a> {
    Rules { sql: &'a str },
    Include { path: &'a str },
    ExpectDiagnostic { severity: Severity, words: &'a str },
    Act(Action<'a>),
    Expect(Expectation<'a>),
}

#[derive(Clone)]
pub enum Action<'a> {
    Send { name: &'a str, lines: Vec<&'a str>, is_late: bool },
    Silence { length: &'a str },
    Change { sql: &'a str },
    Advance { stream: Option<&'a str>, time: &'a str },
    End,
}

#[derive(Clone)]
pub enum Expectation<'a> {
    Nothing,
    Alerts { trigger: &'a str, lines: Vec<&'a str> },
    Reject(ExpectedReject<'a>),
}

/// What is empty fits every reject.
#[derive(Clone, Copy)]
pub struct ExpectedReject<'a> {
    pub reason: &'a str,
    pub subject: &'a str,
    pub words: &'a str,
}

/// The tests of a file, or all mistakes in its grammar.
pub fn parse<'a>(page: &Page<'a>, is_markdown: bool) -> Result<Vec<Script<'a>>, Vec<Diagnostic>> {
    let (text, mut parser) = (&page.source.text, Parser { page, scripts: Vec::new(), mistakes: Vec::new() });
    if is_markdown {
        for fenced in markdown::scenarios(text) {
            parser.scenario(fenced.heading.unwrap_or_default(), fenced.opening, &fenced.lines);
        }
    } else {
        let lines: Vec<_> = text.lines().collect();
        parser.scenario("", lines.first().unwrap_or(&text.as_str()), &lines);
    }
    if parser.mistakes.is_empty() { Ok(parser.scripts) } else { Err(parser.mistakes) }
}

struct Parser<'p, 'a> {
    page: &'p Page<'a>,
    scripts: Vec<Script<'a>>,
    mistakes: Vec<Diagnostic>,
}

impl<'a> Parser<'_, 'a> {
    /// If it has no `test` step, it is one test with this `name`.
    fn scenario(&mut self, name: &'a str, at: &'a str, lines: &[&'a str]) {
        let known_mistakes = self.mistakes.len();
        let (mut shared, mut tests) = (Script { name, at, steps: Vec::new() }, Vec::<Script>::new());
        let is_body = |line: &str| indentation(line) > 0 || line.trim().is_empty();
        for group in lines.chunk_by(|_, next| is_body(next)) {
            let (at, is_step) = (group[0].trim_end(), !is_body(group[0]) && !group[0].starts_with('#'));
            let body: Vec<_> = group.iter().copied().filter(|line| is_body(line) && !line.trim().is_empty()).collect();
            let (keyword, rest) = first_word(at);
            let outcome = if !is_step {
                self.no_body(&body)
            } else if keyword.eq_ignore_ascii_case("test") {
                tests.push(Script { name: rest, at, steps: Vec::new() });
                self.no_body(&body)
            } else {
                let steps = &mut tests.last_mut().unwrap_or(&mut shared).steps;
                self.step(at, body, steps).map(|kind| steps.push(Step { at, kind }))
            };
            self.mistakes.extend(outcome.err());
        }
        tests.iter_mut().for_each(|test| _ = test.steps.splice(..0, shared.steps.iter().cloned()));
        if tests.is_empty() {
            tests.push(shared);
        }
        if self.mistakes.len() == known_mistakes {
            let expects = |step: &Step| matches!(step.kind, Kind::Expect(_) | Kind::ExpectDiagnostic { .. });
            self.mistakes.extend(tests.iter().filter(|test| !test.steps.iter().any(expects)).map(|test| {
                let help = "add a step such as `expect TRIGGER` or `expect nothing`";
                self.page.mistake(test.at, "this tests nothing").help(help)
            }));
        }
        self.scripts.extend(tests);
    }

    fn step(&self, at: &'a str, body: Vec<&'a str>, earlier: &[Step]) -> Result<Kind<'a>, Diagnostic> {
        let (keyword, rest) = first_word(at);
        let sql = body.first().zip(body.last()).map(|(first, last)| self.page.between(first, last));
        let usage = |form: &str| Err(self.page.mistake(at, "this step is not complete, or has too much").help(form));
        match (keyword.to_ascii_lowercase().as_str(), rest, sql) {
            ("rules", ..) if earlier.iter().any(|step| matches!(step.kind, Kind::Act(_))) => {
                let help = "move them up, or start another `test`";
                Err(self.page.mistake(at, "rules cannot change during a test").help(help))
            }
            ("rules", "", Some(sql)) => Ok(Kind::Rules { sql }),
            ("rules", path, None) if !path.is_empty() => Ok(Kind::Include { path }),
            ("rules", ..) => usage("write `rules PATH`, or `rules` with indented SQL under it"),
            ("send", name, Some(_)) if !name.is_empty() => {
                let late =
                    Some(first_word(name)).filter(|(word, rest)| word.eq_ignore_ascii_case("late") && !rest.is_empty());
                Ok(Kind::Act(Action::Send {
                    name: late.map_or(name, |(_, name)| name),
                    lines: body,
                    is_late: late.is_some(),
                }))
            }
            ("silence", length, None) if !length.is_empty() => Ok(Kind::Act(Action::Silence { length })),
            ("silence", ..) => usage("write `silence` and a length of time, such as `silence 30s`"),
            ("send", ..) => usage("write `send NAME` with indented rows under it"),
            ("change", "", Some(sql)) => Ok(Kind::Act(Action::Change { sql })),
            ("change", ..) => usage("write `change` with an indented INSERT or DELETE under it"),
            ("advance", _, None) if let Some(action) = advance(rest) => Ok(Kind::Act(action)),
            ("advance", ..) => usage("write `advance to TIME` or `advance STREAM to TIME`"),
            ("end", "", None) => Ok(Kind::Act(Action::End)),
            ("end", ..) => usage("write `end` alone"),
            ("expect", "", _) => usage("write `expect TRIGGER` with an indented table under it"),
            ("expect", trigger, Some(_)) => Ok(Kind::Expect(Expectation::Alerts { trigger, lines: body })),
            ("expect", _, None) => self.expectation_without_body(rest),
            ("create" | "drop" | "insert" | "delete" | "select" | "--", ..) => {
                Err(self.page.mistake(keyword, "SQL cannot stand at the margin").help("indent it under `rules`"))
            }
            _ => Err(self.page.unknown("step", keyword, KEYWORDS.into_iter())),
        }
    }

    fn expectation_without_body(&self, text: &'a str) -> Result<Kind<'a>, Diagnostic> {
        let (head, words) = text.split_once(':').map_or((text, ""), |(head, words)| (head, words.trim()));
        let (what, rest) = first_word(head);
        match (what.to_ascii_lowercase().as_str(), rest, words) {
            ("nothing", "", "") => Ok(Kind::Expect(Expectation::Nothing)),
            ("error", "", _) => Ok(Kind::ExpectDiagnostic { severity: Severity::Error, words }),
            ("warning", "", _) => Ok(Kind::ExpectDiagnostic { severity: Severity::Warning, words }),
            ("reject", ..) => match first_word(rest) {
                (reason, subject) if reason.is_empty() || REASONS.contains(&reason) => {
                    Ok(Kind::Expect(Expectation::Reject(ExpectedReject { reason, subject, words })))
                }
                (reason, _) => Err(self.page.unknown("reason", reason, REASONS.into_iter())),
            },
            _ => Err(self
                .page
                .mistake(text, "no table of alerts is indented under this")
                .help("add one, or expect `nothing`, `reject REASON NAME: WORDS`, `error: WORDS` or `warning: WORDS`")),
        }
    }

    fn no_body(&self, body: &[&str]) -> Result<(), Diagnostic> {
        body.first().map_or(Ok(()), |line| {
            let help = "start steps and `#` comments at the left margin";
            Err(self.page.mistake(line.trim(), "this indented line belongs to no step").help(help))
        })
    }
}

fn advance(text: &str) -> Option<Action<'_>> {
    let after_to = |text| Some(first_word(text)).filter(|(to, time)| to.eq_ignore_ascii_case("to") && !time.is_empty());
    let (stream, rest) = first_word(text);
    let of_one = after_to(rest).map(|(_, time)| Action::Advance { stream: Some(stream), time });
    of_one.or_else(|| after_to(text).map(|(_, time)| Action::Advance { stream: None, time }))
}

fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()));
    (word, rest.trim())
}
